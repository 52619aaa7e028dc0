// The last argument names a scenario.
#include "device.h"

static void last_work(void) {
    step();
    puts("exit handler");
}

static void *outlive_main(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    // Long enough for the library to look at its threads twice.
    sleep(2);
    step();
    puts("last thread");
    return NULL;
}

static void leave_main(int has_heir) {
    static pthread_t self, heir;
    self = pthread_self();
    step();
    atexit(last_work);
    if (has_heir)
        pthread_create(&heir, NULL, outlive_main, &self);
    pthread_exit(NULL);
}

// None of the driver's calls is a cancellation point.
static void *work_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    for (int round = 0; round < 2000; round++)
        step();
    *(int *)unused = !cuStreamDestroy_v2(stream) && !cuDevicePrimaryCtxRelease_v2(0);
    pthread_testcancel();
    return NULL;
}

static void cancel(void) {
    pthread_t thread;
    void *result;
    int is_done = 0;
    pthread_create(&thread, NULL, work_while_cancelled, &is_done);
    pthread_join(thread, &result);
    printf("done %d, cancelled %d\n", is_done, result == PTHREAD_CANCELED);
}

static void *read_for_ever(void *ends) {
    char byte;
    return (void *)read(*(int *)ends, &byte, 1);
}

static void *wait_for_ever(void *unused) {
    sigset_t none;
    int number;
    sigemptyset(&none);
    sigwait(&none, &number);
    return unused;
}

// The C library's calls that the library stands before are still cancellation points.
static void cancel_waits(void) {
    void *(*const bodies[])(void *) = {read_for_ever, wait_for_ever};
    int ends[2];
    REQUIRE(!pipe(ends));
    step();
    for (size_t i = 0; i < COUNT(bodies); i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, bodies[i], ends);
        REQUIRE(!pthread_cancel(thread) && !pthread_join(thread, &result));
        printf("cancelled %d\n", result == PTHREAD_CANCELED);
    }
}

#define KEEPS_ERRNO(call) (errno = 12345, REQUIRE(!(call) && errno == 12345))

static void keep_errno(void) {
    KEEPS_ERRNO(cuDevicePrimaryCtxRetain(&context, 0));
    KEEPS_ERRNO(cuStreamCreate(&stream, 1));
    for (int round = 0; round < 20000; round++) {
        KEEPS_ERRNO(launch());
        KEEPS_ERRNO(round % 2 ? cuStreamSynchronize(stream) : cuCtxSynchronize());
    }
    KEEPS_ERRNO(cuStreamDestroy_v2(stream));
    KEEPS_ERRNO(cuDevicePrimaryCtxRelease_v2(0));
    KEEPS_ERRNO(cuDevicePrimaryCtxRelease_v2(0));
}

int main(int argc, char **argv) {
    const char *name = argv[argc - 1];
    open_device();
    if (!strcmp(name, "errno"))
        keep_errno();
    else if (!strcmp(name, "cancel"))
        cancel();
    else if (!strcmp(name, "cancel-waits"))
        cancel_waits();
    else
        leave_main(!strcmp(name, "heir"));
}

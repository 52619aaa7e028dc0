// Leaves a launch by unwinding, in the way that its argument names. On the way out, and afterwards, it launches
// again. Those two count as commands only if the hook's destructors have run. It needs detour.c.
#include <pthread.h>

#include "launch.h"

static launcher *launch_kernel;
static void (**detour)(void);

static void cancel_self(void) {
    pthread_cancel(pthread_self());
    pause();
}

static void exit_thread(void) {
    pthread_exit(PTHREAD_CANCELED);
}

static void clean_up(void *unused) {
    (void)unused;
    launch(launch_kernel);
    puts("cleaned up");
}

static void leave_launch(void (*how)(void)) {
    pthread_cleanup_push(clean_up, NULL);
    *detour = how;
    launch(launch_kernel);
    pthread_cleanup_pop(0);
}

static void *in_thread(void *how) {
    enter_context();
    leave_launch(strcmp((char *)how, "cancel") ? exit_thread : cancel_self);
    return NULL;
}

int main(int argc, char **argv) {
    open_device();
    launch_kernel = (launcher *)dlsym(RTLD_DEFAULT, "cuLaunchKernel");
    detour = (void (**)(void))dlsym(RTLD_DEFAULT, "detour");
    if (!strcmp(argv[argc - 1], "throw")) {
#ifdef __cplusplus
        try {
            leave_launch([] { throw 7; });
        } catch (int thrown) {
            REQUIRE(thrown == 7);
        }
#endif
    } else {
        pthread_t thread;
        void *result;
        REQUIRE(!pthread_create(&thread, NULL, in_thread, argv[argc - 1]) && !pthread_join(thread, &result));
        REQUIRE(result == PTHREAD_CANCELED);
    }
    launch(launch_kernel);
    return 0;
}

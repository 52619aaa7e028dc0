// A program that links the CUDA driver. Its last argument names a scenario.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "late.h"

typedef void *handle;
typedef int launcher(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle,
                     void **, void **);

launcher cuLaunchKernel, cuLaunchKernel_ptsz;
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(handle *, int);
int cuCtxSetCurrent(handle);
int cuCtxSynchronize(void);
int cuModuleLoadData(handle *, const char *);
int cuModuleGetFunction(handle *, handle, const char *);
int cuStreamCreate(handle *, unsigned);
int cuStreamSynchronize(handle);
int cuStreamDestroy_v2(handle);

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d failed\n", __LINE__), _exit(1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char PTX[] = ".version 6.3\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";
static handle context, kernel;

static void load_kernel(void) {
    handle module;
    REQUIRE(!cuCtxSetCurrent(context) && !cuModuleLoadData(&module, PTX));
    REQUIRE(!cuModuleGetFunction(&kernel, module, "empty"));
}

static void open_device(void) {
    REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0));
    load_kernel();
}

static int launch(launcher *form, handle stream) {
    return form(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static void round_trip(handle stream) {
    REQUIRE(!launch(cuLaunchKernel, stream) && !cuStreamSynchronize(stream));
}

static void both_forms(void) {
    open_device();
    round_trip(NULL);
    REQUIRE(!launch(cuLaunchKernel_ptsz, NULL) && !cuCtxSynchronize());
}

// Makes its handles with the driver's own functions, which the C library's own dlsym finds.
static void unseen_handles(void) {
    __typeof__(&dlvsym) versioned = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlvsym");
    __typeof__(&dlsym) find = versioned(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    if (!find)
        find = versioned(RTLD_DEFAULT, "dlsym", "GLIBC_2.17");
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define HIDDEN(function) ((typeof(function) *)find(driver, #function))
    handle stream;
    REQUIRE(!HIDDEN(cuInit)(0) && !HIDDEN(cuDevicePrimaryCtxRetain)(&context, 0));
    load_kernel();
    REQUIRE(!HIDDEN(cuStreamCreate)(&stream, 1));
    round_trip(stream);
    REQUIRE(!cuStreamDestroy_v2(stream));
}

// The driver's threads start with the signals blocked. The first launch comes while they are not, so a
// thread that it starts must block them by itself, or it takes one and the process dies.
static void signals(void) {
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    open_device();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    round_trip(NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        sigset_t blocked;
        pthread_sigmask(SIG_BLOCK, NULL, &blocked);
        if (!sigaction(number, NULL, &action) && (action.sa_handler != SIG_DFL || sigismember(&blocked, number)))
            printf("signal %d is taken\n", number);
    }
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int number;
        kill(getpid(), numbers[i]);
        round_trip(NULL);
        REQUIRE(!sigwait(&set, &number) && number == numbers[i]);
    }
}

// A real driver may have shut down by now, so this prints what it answers.
static void late_work(void *when) {
    int current = cuCtxSetCurrent(context), legacy = launch(cuLaunchKernel, NULL);
    int per_thread = launch(cuLaunchKernel_ptsz, NULL);
    printf("%s: %d %d %d %d\n", (char *)when, current, legacy, per_thread, cuCtxSynchronize());
}

static void first_work(void) {
    round_trip(NULL);
}

static void destructors(void) {
    open_device();
    work_in_destructors();
}

// The library exports a hook of this name, and the stand-in driver has no such function.
static void probe(void) {
    open_device();
    round_trip(NULL);
    const char *names[] = {"cuMemcpy2D_v2", "cuLaunchKernel"};
    for (size_t i = 0; i < COUNT(names); i++) {
        dlerror();
        int found = dlsym(RTLD_DEFAULT, names[i]) != NULL;
        printf("%s: found %d, error %d\n", names[i], found, dlerror() != NULL);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"both-forms", both_forms}, {"unseen-handles", unseen_handles}, {"signals", signals},
                     {"destructors", destructors}, {"probe", probe}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < COUNT(scenarios); i++)
        if (!strcmp(scenarios[i].name, argv[argc - 1])) {
            scenarios[i].run();
            return 0;
        }
    return 2;
}

// Launches two kernels, and then does what its argument names. With -DLINKED it links the launch call, and
// otherwise it looks that up. With -DOPTIONS it has default options for the address sanitizer.
#include <pthread.h>
#include <sys/wait.h>

#include "launch.h"

#ifdef LINKED
launcher cuLaunchKernel;
#else
#define cuLaunchKernel ((launcher *)dlsym(driver, "cuLaunchKernel"))
#endif

#ifdef OPTIONS
const char *__asan_default_options(void) {
    return OPTIONS;
}
#endif

static char *volatile block;

int entry(void) {
    open_device();
    launch(cuLaunchKernel);
    launch(cuLaunchKernel);
    REQUIRE(!DRIVERS(cuCtxSynchronize, void)());
    return 0;
}

static void *leak(void *unused) {
    block = malloc(77);
    block = NULL;
    return unused;
}

int main(int argc, char **argv) {
    const char *then = argv[argc - 1];
    pthread_t thread;
    entry();
    if (!strcmp(then, "overflow")) {
        block = malloc(4);
        block[4] = 0;
    } else if (!strcmp(then, "leak")) {
        REQUIRE(!pthread_create(&thread, NULL, leak, NULL) && !pthread_join(thread, NULL));
    } else if (!strcmp(then, "fork")) {
        if (!fork())
            exit(entry());
        // The stand-in driver leaks in the child, so its status tells nothing.
        REQUIRE(wait(NULL) > 0);
    }
    return 0;
}

// A preload to come after the library. Its launch first calls `detour` once, as a driver may call back.
// With BREAK_RANDOM set it also makes the library panic, since Rust does when it cannot seed a hash table.
#include <errno.h>
#include <sys/syscall.h>

#include "launch.h"

void (*detour)(void);

int cuLaunchKernel(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, handle stream, void **params, void **extra) {
    void (*once)(void) = detour;
    detour = NULL;
    if (once)
        once();
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    return ((launcher *)dlsym(driver, "cuLaunchKernel"))(function, gx, gy, gz, bx, by, bz, shared, stream, params,
                                                         extra);
}

ssize_t getrandom(void *bytes, size_t count, unsigned flags) {
    static int has_failed;
    Dl_info caller;
    if (getenv("BREAK_RANDOM") && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "libxsched") && !has_failed++)
        return errno = EIO, -1;
    return syscall(SYS_getrandom, bytes, count, flags);
}

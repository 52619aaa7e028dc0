// The least of CUDA with which to launch a kernel. The includer declares cuLaunchKernel, or looks it up.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d failed\n", __LINE__), exit(1)))

typedef void *handle;
typedef int launcher(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle,
                     void **, void **);

static handle driver, context, kernel;

#define DRIVERS(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

static inline void enter_context(void) {
    REQUIRE(!DRIVERS(cuCtxSetCurrent, handle)(context));
}

static inline void open_device(void) {
    static const char ptx[] = ".version 6.3\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";
    handle module;
    REQUIRE(driver || (driver = dlopen("libcuda.so.1", RTLD_NOW)));
    REQUIRE(!DRIVERS(cuInit, unsigned)(0) && !DRIVERS(cuDevicePrimaryCtxRetain, handle *, int)(&context, 0));
    enter_context();
    REQUIRE(!DRIVERS(cuModuleLoadData, handle *, const char *)(&module, ptx));
    REQUIRE(!DRIVERS(cuModuleGetFunction, handle *, handle, const char *)(&kernel, module, "empty"));
}

static inline void launch(launcher *function) {
    REQUIRE(!function(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

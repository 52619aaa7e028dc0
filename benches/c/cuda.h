/* An empty CUDA kernel, through a driver that is found by `dlopen` and `dlsym`. */
#pragma once
#include "bench.h"

#include <dlfcn.h>

typedef void *Queue;

static struct {
    void *kernel;
    int (*create)(Queue *, unsigned);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Queue, void **,
                  void **);
    int (*synchronize)(Queue);
} cuda;

static inline void *find(void *driver, const char *name) {
    void *function = dlsym(driver, name);
    TRY(!function);
    return function;
}

static inline void open_device(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module;
    TRY(!driver);
    int (*init)(unsigned) = find(driver, "cuInit");
    int (*retain)(void **, int) = find(driver, "cuDevicePrimaryCtxRetain");
    int (*make_current)(void *) = find(driver, "cuCtxSetCurrent");
    int (*load)(void **, const char *) = find(driver, "cuModuleLoadData");
    int (*get_function)(void **, void *, const char *) = find(driver, "cuModuleGetFunction");
    cuda.create = find(driver, "cuStreamCreate");
    cuda.launch = find(driver, "cuLaunchKernel");
    cuda.synchronize = find(driver, "cuStreamSynchronize");
    TRY(init(0));
    TRY(retain(&context, 0));
    TRY(make_current(context));
    TRY(load(&module, ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }"));
    TRY(get_function(&cuda.kernel, module, "empty"));
}

static inline Queue new_queue(void) {
    const unsigned non_blocking = 1;
    Queue stream;
    TRY(cuda.create(&stream, non_blocking));
    return stream;
}

static inline void launch(Queue stream) { TRY(cuda.launch(cuda.kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL)); }

static inline void finish(Queue stream) { TRY(cuda.synchronize(stream)); }

// What the programs here share: one CUDA stream, and a step of work on it.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *handle;
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(handle *, int);
int cuDevicePrimaryCtxRelease_v2(int);
int cuCtxSetCurrent(handle);
int cuCtxSynchronize(void);
int cuModuleLoadData(handle *, const char *);
int cuModuleGetFunction(handle *, handle, const char *);
int cuLaunchKernel(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **,
                   void **);
int cuStreamCreate(handle *, unsigned);
int cuStreamSynchronize(handle);
int cuStreamDestroy_v2(handle);

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), _exit(1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static handle context, kernel, stream;

static inline void open_device(void) {
    static const char PTX[] = ".version 6.3\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";
    handle module;
    setvbuf(stdout, NULL, _IOLBF, 0);
    REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    REQUIRE(!cuModuleLoadData(&module, PTX) && !cuModuleGetFunction(&kernel, module, "empty"));
    REQUIRE(!cuStreamCreate(&stream, 1));
}

static inline int launch(void) {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static inline void step(void) {
    REQUIRE(!launch() && !cuStreamSynchronize(stream));
}

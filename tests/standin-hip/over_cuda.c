// A HIP runtime on top of CUDA's driver, which it calls like any program. Each of its commands passes two hooks.
#include <stddef.h>

typedef void *Handle;
typedef struct { unsigned x, y, z; } Dim3;

int cuInit(unsigned), cuDevicePrimaryCtxRetain(Handle *, int), cuCtxSetCurrent(Handle);
int cuDeviceGetName(char *, int, int), cuDeviceGetPCIBusId(char *, int, int), cuDeviceGetUuid(void *, int);
int cuModuleLoadData(Handle *, const void *), cuModuleGetFunction(Handle *, Handle, const char *);
int cuLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                   void **, void **);
int cuMemAlloc_v2(void **, size_t), cuMemHostAlloc(void **, size_t, unsigned);
int cuMemFree_v2(void *), cuMemAllocManaged(void **, size_t, unsigned), cuMemGetInfo_v2(size_t *, size_t *);
int cuDeviceTotalMem_v2(size_t *, int), cuDeviceGetMemPool(Handle *, int), cuMemPoolGetAttribute(Handle, int, void *);
int cuMemAllocAsync(void **, size_t, Handle), cuMemFreeAsync(void *, Handle), cuMemPoolTrimTo(Handle, size_t);
int cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *), cuGraphLaunch(Handle, Handle);
int cuGraphInstantiateWithFlags(Handle *, Handle, size_t), cuDeviceGetGraphMemAttribute(int, int, void *);
int cuMemcpyAsync(void *, const void *, size_t, Handle), cuMemsetD8Async(void *, unsigned char, size_t, Handle);
int cuStreamCreate(Handle *, unsigned), cuStreamDestroy_v2(Handle), cuStreamSynchronize(Handle), cuStreamQuery(Handle);
int cuStreamWaitEvent(Handle, Handle, unsigned), cuStreamIsCapturing(Handle, int *);
int cuStreamWaitValue32_v2(Handle, void *, unsigned, unsigned), cuThreadExchangeStreamCaptureMode(int *);
int cuEventCreate(Handle *, unsigned), cuEventRecord(Handle, Handle), cuEventQuery(Handle);

// It has one device at a time, and one registered kernel.
static int chosen;
static Handle context, kernel;
static __thread int last_error;

#define FORWARD(name, parameters, call) \
    int name parameters { \
        cuCtxSetCurrent(context); \
        int answer = call; \
        return answer ? last_error = answer : 0; \
    }
#define UNUSED __attribute__((unused))

int hipSetDevice(int device) {
    cuInit(0);
    return cuDevicePrimaryCtxRetain(&context, chosen = device);
}

void __hipRegisterFunction(UNUSED void *modules, UNUSED void *host_function, UNUSED const char *name) {}

int hipGetStreamDeviceId(UNUSED Handle stream) { return chosen; }

int hipPeekAtLastError(void) { return last_error; }

int hipGetLastError(void) {
    int error = last_error;
    last_error = 0;
    return error;
}

static int launch(Dim3 grid, Dim3 block, void **params, Handle stream) {
    return cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, stream, params, NULL);
}

FORWARD(hipGetDevice, (int *device), (*device = chosen, 0))
FORWARD(hipDeviceGetName, (char *name, int room, int device), cuDeviceGetName(name, room, device))
FORWARD(hipDeviceGetPCIBusId, (char *text, int room, int device), cuDeviceGetPCIBusId(text, room, device))
FORWARD(hipDeviceGetUuid, (void *uuid, int device), cuDeviceGetUuid(uuid, device))
FORWARD(hipDeviceGetAttribute, (int *value, UNUSED int attribute, UNUSED int device), (*value = 1, 0))
FORWARD(hipModuleLoadData, (Handle *module, const void *image), cuModuleLoadData(module, image))
FORWARD(hipModuleGetFunction, (Handle *function, Handle module, const char *name),
        cuModuleGetFunction(&kernel, module, name) ?: (*function = kernel, 0))
FORWARD(hipModuleLaunchKernel,
        (Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
         unsigned shared, Handle stream, void **params, void **extra),
        cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra))
FORWARD(hipLaunchKernel,
        (UNUSED void *function, Dim3 grid, Dim3 block, void **params, UNUSED size_t shared, Handle stream),
        launch(grid, block, params, stream))
FORWARD(hipLaunchCooperativeKernel,
        (UNUSED void *function, Dim3 grid, Dim3 block, void **params, UNUSED unsigned shared, Handle stream),
        launch(grid, block, params, stream))
FORWARD(hipMalloc, (void **at, size_t bytes), cuMemAlloc_v2(at, bytes))
FORWARD(hipMallocManaged, (void **at, size_t bytes, unsigned flags), cuMemAllocManaged(at, bytes, flags))
FORWARD(hipFree, (void *at), cuMemFree_v2(at))
FORWARD(hipMemGetInfo, (size_t *free, size_t *total), cuMemGetInfo_v2(free, total))
FORWARD(hipDeviceTotalMem, (size_t *total, int device), cuDeviceTotalMem_v2(total, device))
FORWARD(hipMallocAsync, (void **at, size_t bytes, Handle stream), cuMemAllocAsync(at, bytes, stream))
FORWARD(hipFreeAsync, (void *at, Handle stream), cuMemFreeAsync(at, stream))
FORWARD(hipDeviceGetMemPool, (Handle *pool, int device), cuDeviceGetMemPool(pool, device))
FORWARD(hipMemPoolGetAttribute, (Handle pool, int attribute, void *value), cuMemPoolGetAttribute(pool, attribute, value))
FORWARD(hipMemPoolTrimTo, (Handle pool, size_t keep), cuMemPoolTrimTo(pool, keep))
FORWARD(hipStreamBeginCapture, (Handle stream, int mode), cuStreamBeginCapture_v2(stream, mode))
FORWARD(hipStreamEndCapture, (Handle stream, Handle *graph), cuStreamEndCapture(stream, graph))
FORWARD(hipGraphInstantiateWithFlags, (Handle *executable, Handle graph, size_t flags),
        cuGraphInstantiateWithFlags(executable, graph, flags))
FORWARD(hipGraphLaunch, (Handle executable, Handle stream), cuGraphLaunch(executable, stream))
FORWARD(hipDeviceGetGraphMemAttribute, (int device, int attribute, void *value),
        cuDeviceGetGraphMemAttribute(device, attribute, value))
FORWARD(hipHostMalloc, (void **at, size_t bytes, unsigned flags), cuMemHostAlloc(at, bytes, flags))
FORWARD(hipExtMallocWithFlags, (void **at, size_t bytes, unsigned flags),
        flags == 2 ? cuMemHostAlloc(at, bytes, 2) : cuMemAlloc_v2(at, bytes))
FORWARD(hipMemcpyAsync, (void *to, const void *from, size_t bytes, UNUSED int kind, Handle stream),
        cuMemcpyAsync(to, from, bytes, stream))
FORWARD(hipMemsetAsync, (void *to, int value, size_t count, Handle stream), cuMemsetD8Async(to, value, count, stream))
FORWARD(hipStreamCreateWithFlags, (Handle *stream, unsigned flags), cuStreamCreate(stream, flags))
FORWARD(hipStreamDestroy, (Handle stream), cuStreamDestroy_v2(stream))
FORWARD(hipStreamSynchronize, (Handle stream), cuStreamSynchronize(stream))
FORWARD(hipStreamQuery, (Handle stream), cuStreamQuery(stream))
FORWARD(hipStreamWaitEvent, (Handle stream, Handle event, unsigned flags), cuStreamWaitEvent(stream, event, flags))
FORWARD(hipStreamWaitValue32, (Handle stream, void *at, unsigned value, unsigned flags, UNUSED unsigned mask),
        cuStreamWaitValue32_v2(stream, at, value, flags))
FORWARD(hipStreamIsCapturing, (Handle stream, int *status), cuStreamIsCapturing(stream, status))
FORWARD(hipThreadExchangeStreamCaptureMode, (int *mode), cuThreadExchangeStreamCaptureMode(mode))
FORWARD(hipEventCreateWithFlags, (Handle *event, unsigned flags), cuEventCreate(event, flags))
FORWARD(hipEventRecord, (Handle event, Handle stream), cuEventRecord(event, stream))
FORWARD(hipEventQuery, (Handle event), cuEventQuery(event))

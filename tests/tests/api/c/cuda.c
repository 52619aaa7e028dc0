// The device is CUDA's, with the kernels of kernels.ptx.
#include <xsched/cuda/hal.h>

#include "device.h"

#define CU(call) COMPARE(call, ==, 0)

typedef void *handle;
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(handle *, int);
int cuCtxSetCurrent(handle);
int cuCtxGetCurrent(handle *);
int cuCtxSynchronize(void);
int cuModuleLoadData(handle *, const char *);
int cuModuleGetFunction(handle *, handle, const char *);
int cuMemHostAlloc(void **, size_t, unsigned);
int cuStreamCreate(handle *, unsigned);
int cuStreamQuery(handle);
int cuStreamSynchronize(handle);
int cuStreamWaitEvent(handle, handle, unsigned);
int cuStreamDestroy_v2(handle);
int cuEventCreate(handle *, unsigned);
int cuEventRecord(handle, handle);
int cuEventSynchronize(handle);
int cuLaunchKernel(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void **,
                   void **);

enum { NON_BLOCKING = 1, MAPPED = 2, NO_TIMING = 2, NOT_READY = 600, ROUNDS_PER_MICROSECOND = 100 };

__asm__(".pushsection .rodata\nPTX: .incbin \"kernels.ptx\"\n.byte 0\n.popsection");
extern const char PTX[] __attribute__((visibility("hidden")));

static handle context, churn, await_flag;

static void open_device(void) {
    handle module;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuModuleLoadData(&module, PTX));
    CU(cuModuleGetFunction(&churn, module, "churn"));
    CU(cuModuleGetFunction(&await_flag, module, "await_flag"));
}

static void open_queue(struct queue *queue) {
    CU(cuCtxSetCurrent(context));
    CU(cuStreamCreate(&queue->native, NON_BLOCKING));
    CU(cuMemHostAlloc((void **)&queue->words, sizeof *queue->words, MAPPED));
    memset(queue->words, 0, sizeof *queue->words);
}

static void close_queue(struct queue *queue) {
    CU(cuStreamDestroy_v2(queue->native));
}

static XResult make_hw_queue(struct queue *queue, HwQueueHandle *hwq) {
    return CudaQueueCreate(hwq, queue->native);
}

// A callback finds the stream's context current.
static void launch(struct queue *queue, handle kernel, void **arguments) {
    handle current;
    CU(cuCtxGetCurrent(&current));
    REQUIRE(current == context);
    CU(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, queue->native, arguments, NULL));
}

static void launch_step(struct queue *queue, unsigned salt, unsigned micros) {
    void *hash = &queue->words->hash, *finished = &queue->words->finished;
    unsigned rounds = micros * ROUNDS_PER_MICROSECOND ?: 1;
    launch(queue, churn, (void *[]){&hash, &salt, &rounds, &finished});
}

static void launch_blocker(struct queue *queue) {
    void *flag = &queue->words->flag, *seen = &queue->words->seen;
    unsigned limit_ms = 20000;
    launch(queue, await_flag, (void *[]){&flag, &seen, &limit_ms});
}

static void wait_natively(struct queue *queue) {
    CU(cuStreamSynchronize(queue->native));
}

static handle record(struct queue *queue) {
    handle event;
    CU(cuEventCreate(&event, NO_TIMING));
    CU(cuEventRecord(event, queue->native));
    return event;
}

// Later work on `waiter` waits for the work that `first` has now.
static void follow(struct queue *waiter, struct queue *first) {
    CU(cuStreamWaitEvent(waiter->native, record(first), 0));
}

static void adopt_thread(void) {
    CU(cuCtxSetCurrent(context));
}

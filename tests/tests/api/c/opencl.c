// The device is OpenCL's. Native kernels need no compiler, and can wait without burning a core.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <xsched/opencl/cmdq.h>
#include <xsched/opencl/hal.h>

#include "device.h"

#define CL(call) COMPARE(call, ==, CL_SUCCESS)

static cl_device_id device;
static cl_context context;

static void open_device(void) {
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    REQUIRE(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
}

static void open_queue(struct queue *queue) {
    REQUIRE(queue->native = clCreateCommandQueue(context, device, 0, NULL));
    queue->words = calloc(1, sizeof *queue->words);
}

static void close_queue(struct queue *queue) {
    CL(clReleaseCommandQueue(queue->native));
}

static XResult make_hw_queue(struct queue *queue, HwQueueHandle *hwq) {
    return OclQueueCreate(hwq, queue->native);
}

static void launch_job(struct queue *queue, struct job job) {
    CL(clEnqueueNativeKernel(queue->native, run_job, &job, sizeof job, 0, NULL, NULL, 0, NULL, NULL));
    CL(clFlush(queue->native));
}

static void launch_step(struct queue *queue, unsigned salt, unsigned micros) {
    launch_job(queue, (struct job){queue->words, salt, micros, false});
}

static void launch_blocker(struct queue *queue) {
    launch_job(queue, (struct job){queue->words, .blocks = true});
}

static void wait_natively(struct queue *queue) {
    CL(clFinish(queue->native));
}

// Later work on `waiter` waits for the work that `first` has now.
static void follow(struct queue *waiter, struct queue *first) {
    cl_event event;
    CL(clEnqueueMarkerWithWaitList(first->native, 0, NULL, &event));
    CL(clFlush(first->native));
    CL(clEnqueueBarrierWithWaitList(waiter->native, 1, &event, NULL));
    CL(clReleaseEvent(event));
}

static void adopt_thread(void) {}

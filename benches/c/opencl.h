/* An OpenCL kernel of one work item that counts its launches, on the first device. */
#pragma once
#include "bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

typedef cl_command_queue Queue;

static struct {
    cl_device_id device;
    cl_context context;
    cl_kernel kernel;
    cl_mem counter;
} opencl;

static inline void open_device(void) {
    const char *source = "kernel void count(global uint *counter) { ++*counter; }";
    cl_platform_id platform;
    cl_uint zero = 0;
    cl_int status;
    TRY(clGetPlatformIDs(1, &platform, NULL));
    TRY(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &opencl.device, NULL));
    opencl.context = clCreateContext(NULL, 1, &opencl.device, NULL, NULL, &status);
    TRY(status);
    cl_program program = clCreateProgramWithSource(opencl.context, 1, &source, NULL, &status);
    TRY(status);
    TRY(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    opencl.kernel = clCreateKernel(program, "count", &status);
    TRY(status);
    opencl.counter = clCreateBuffer(opencl.context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, &status);
    TRY(status);
    TRY(clSetKernelArg(opencl.kernel, 0, sizeof opencl.counter, &opencl.counter));
}

static inline Queue new_queue_with(cl_command_queue_properties properties) {
    cl_int status;
    Queue queue = clCreateCommandQueue(opencl.context, opencl.device, properties, &status);
    TRY(status);
    return queue;
}

static inline Queue new_queue(void) { return new_queue_with(0); }

/* Either event may be null. */
static inline void launch_after(Queue queue, const cl_event *condition, cl_event *done) {
    const size_t one = 1;
    TRY(clEnqueueNDRangeKernel(queue, opencl.kernel, 1, NULL, &one, &one, condition != NULL, condition, done));
}

static inline void launch(Queue queue) { launch_after(queue, NULL, NULL); }

static inline void finish(Queue queue) { TRY(clFinish(queue)); }

static inline long launches_run(Queue queue) {
    cl_uint count;
    TRY(clEnqueueReadBuffer(queue, opencl.counter, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
    return count;
}

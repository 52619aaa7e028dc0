// Adds one vector to another many times on an OpenCL device, and suspends the queue midway.
//
//     cc vector_add.c -o vector_add -lOpenCL $(pkg-config --cflags --libs xsched)
//     xsched run -- ./vector_add enqueue    # plain OpenCL calls, which the preload schedules
//     ./vector_add submit                   # commands of the C API, which need no preload
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xsched/opencl/hal.h>
#include <xsched/xsched.h>

enum { ELEMENTS = 4096, LAUNCHES = 1000 };

static const char *SOURCE = "kernel void add(global const uint *a, global const uint *b, global uint *sum) {"
                            "    size_t i = get_global_id(0);"
                            "    sum[i] = a[i] + b[i];"
                            "}";

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static XQueueHandle xq;

static void check(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n%s\n", what, XGetLastError());
        exit(1);
    }
}

// OpenCL and xsched both return 0 for success.
#define CHECK(call) check((call) == 0, #call)

static void open_device(void) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "add", NULL);
    CHECK(clReleaseProgram(program));
}

static void add_by_enqueue(cl_mem a, cl_mem b, cl_mem sum, cl_event *event) {
    size_t size = ELEMENTS;
    CHECK(clSetKernelArg(kernel, 0, sizeof a, &a));
    CHECK(clSetKernelArg(kernel, 1, sizeof b, &b));
    CHECK(clSetKernelArg(kernel, 2, sizeof sum, &sum));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, event));
    CHECK(clFlush(queue));
}

// The command takes a copy of the arguments, so it does not matter that they are gone when it is launched.
static void add_by_submit(cl_mem a, cl_mem b, cl_mem sum, cl_event *event) {
    size_t size = ELEMENTS;
    KernelArgument args[] = {{0, sizeof a, &a}, {1, sizeof b, &b}, {2, sizeof sum, &sum}};
    HwCommandHandle command;
    CHECK(OpenclKernelCommandCreate(&command, kernel, 1, NULL, &size, NULL, 0, NULL, event, 3, args));
    CHECK(XQueueSubmit(xq, command));
}

// A command that has not been launched has no event yet.
static bool has_started(cl_event event) {
    cl_int status = CL_QUEUED;
    if (event)
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status <= CL_RUNNING;
}

int main(int argc, char **argv) {
    if (argc != 2 || (strcmp(argv[1], "enqueue") && strcmp(argv[1], "submit"))) {
        fprintf(stderr, "usage: %s enqueue|submit\n", argv[0]);
        return 2;
    }
    bool submits = !strcmp(argv[1], "submit");
    int32_t preloaded;
    CHECK(XIsPreloaded(&preloaded));
    check(submits || preloaded, "plain enqueues are scheduled only under `xsched run`");

    HwQueueHandle hwq;
    open_device();
    CHECK(OpenclQueueCreate(&hwq, queue));
    CHECK(XQueueCreate(&xq, hwq, kPreemptLevelBlock, kQueueCreateFlagNone));

    static cl_uint values[ELEMENTS], steps[ELEMENTS];
    for (cl_uint i = 0; i < ELEMENTS; i++)
        values[i] = i, steps[i] = 2 * i + 1;
    cl_mem step = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof steps, steps, NULL);
    cl_mem input = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_mem output = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);

    cl_event first_held = NULL;
    for (int launch = 0; launch < LAUNCHES; launch++) {
        bool is_midway = launch == LAUNCHES / 2;
        if (is_midway)
            CHECK(XQueueSuspend(xq, kQueueSuspendFlagWaitAll));
        (submits ? add_by_submit : add_by_enqueue)(input, step, output, is_midway ? &first_held : NULL);
        cl_mem result = output;
        output = input, input = result;
    }
    usleep(100000);
    check(!has_started(first_held), "a suspended queue runs nothing");
    printf("suspended after %d launches\n", LAUNCHES / 2);

    CHECK(XQueueResume(xq, kQueueResumeFlagNone));
    CHECK(XQueueWaitAll(xq));
    check(has_started(first_held), "a resumed queue runs on");
    CHECK(clEnqueueReadBuffer(queue, input, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    for (cl_uint i = 0; i < ELEMENTS; i++)
        check(values[i] == i + LAUNCHES * steps[i], "every element is right");
    printf("all %d elements are right after %d launches\n", ELEMENTS, LAUNCHES);

    CHECK(XQueueDestroy(xq));
    CHECK(HwQueueDestroy(hwq));
    CHECK(clReleaseEvent(first_held));
    CHECK(clReleaseMemObject(step) || clReleaseMemObject(input) || clReleaseMemObject(output));
    CHECK(clReleaseKernel(kernel) || clReleaseCommandQueue(queue) || clReleaseContext(context));
}

// A user's program, in what C and C++ share: it sends a number to the device and back through an XQueue.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xsched/opencl/hal.h>
#include <xsched/xsched.h>

// Both interfaces have 0 for success.
#define CHECK(call) check((int)(call), #call)

static void check(int status, const char *call) {
    if (status != 0) {
        fprintf(stderr, "%s gave %d: %s\n", call, status, XGetLastError());
        exit(1);
    }
}

static int count_ours(struct dl_phdr_info *library, size_t size, void *count) {
    const char *name = library->dlpi_name;
    (void)size;
    *(int *)count += strstr(name, "/libxsched.so") || strstr(name, "/libpreempt") || strstr(name, "/libhal") ||
                     strstr(name, "/libshim");
    return 0;
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    int sent = 42, received = 0, copies = 0;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof sent, NULL, NULL);

    HwQueueHandle hwq;
    XQueueHandle xq;
    HwCommandHandle there, back;
    CHECK(OclQueueCreate(&hwq, queue));
    CHECK(XQueueCreate(&xq, hwq, kPreemptLevelBlock, kQueueCreateFlagNone));
    CHECK(OpenclWriteCommandCreate(&there, buffer, CL_FALSE, 0, sizeof sent, &sent, 0, NULL, NULL));
    CHECK(OpenclReadCommandCreate(&back, buffer, CL_FALSE, 0, sizeof sent, &received, 0, NULL, NULL));
    CHECK(XQueueSubmit(xq, there));
    CHECK(XQueueSubmit(xq, back));
    CHECK(XQueueWaitAll(xq));
    CHECK(XQueueDestroy(xq));
    dl_iterate_phdr(count_ours, &copies);
    printf("received %d, copies %d\n", received, copies);
    return 0;
}

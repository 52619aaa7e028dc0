// A layer that gives PoCL what it lacks of memory: pipes, imports, Intel's unified shared memory, and AMD's query of
// what is free. By that only the LAYER_OUTSIDERS MiB are not, as with a driver that gets memory at its first use. With
// LAYER_DISCRETE the device's memory is not the host's, and LAYER_VENDOR is its vendor's number. With LAYER_INTEL the
// platform is Intel's, and a destructor callback of xsched's ends the program.
#define _GNU_SOURCE
#include "layer.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdlib.h>

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *written) {
    if (name == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD && size >= 2 * sizeof(cl_ulong)) {
        cl_ulong *sizes = value;
        cl_int status = next->clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof *sizes, sizes, NULL);
        sizes[1] = sizes[0] = sizes[0] / 1024 - 1024 * atol(getenv("LAYER_OUTSIDERS") ?: "0");
        return status;
    }
    cl_int status = next->clGetDeviceInfo(device, name, size, value, written);
    if (!status && value && name == CL_DEVICE_HOST_UNIFIED_MEMORY && getenv("LAYER_DISCRETE"))
        *(cl_bool *)value = CL_FALSE;
    if (!status && value && name == CL_DEVICE_VENDOR_ID && getenv("LAYER_VENDOR"))
        *(cl_uint *)value = strtol(getenv("LAYER_VENDOR"), NULL, 0);
    return status;
}

static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void *value, size_t *written) {
    cl_int status = next->clGetPlatformInfo(platform, name, size, value, written);
    if (!status && value && name == CL_PLATFORM_VENDOR && getenv("LAYER_INTEL"))
        strncpy(value, "Intel(R) Corporation", size);
    return status;
}

static cl_int watch(cl_mem object, void (*callback)(cl_mem, void *), void *data) {
    Dl_info from;
    if (getenv("LAYER_INTEL") && dladdr((void *)callback, &from) && strstr(from.dli_fname, "libxsched"))
        abort();
    return next->clSetMemObjectDestructorCallback(object, callback, data);
}

// It has no room for a buffer of 13 MiB.
static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    if (size != 13 << 20)
        return next->clCreateBuffer(context, flags, size, host, status);
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static cl_mem create_with(cl_context context, const cl_mem_properties *list, cl_mem_flags flags, size_t size,
                          void *host, cl_int *status) {
    int is_import = list && *list == CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR;
    return next->clCreateBufferWithProperties(context, is_import ? NULL : list, flags, size, host, status);
}

static cl_mem create_pipe(cl_context context, cl_mem_flags flags, cl_uint size, cl_uint packets,
                          const cl_pipe_properties *list, cl_int *status) {
    (void)list;
    return next->clCreateBuffer(context, flags, (size_t)size * packets, NULL, status);
}

static void *allocate(cl_context context, cl_device_id device, const void *list, size_t size, cl_uint alignment,
                      cl_int *status) {
    (void)context, (void)device, (void)list;
    void *made = alignment & (alignment - 1) ? NULL : malloc(size);
    *status = made ? CL_SUCCESS : CL_INVALID_VALUE;
    return made;
}

static cl_int release(cl_context context, void *address) {
    (void)context;
    free(address);
    return CL_SUCCESS;
}

static void *look_up(cl_platform_id platform, const char *name) {
    (void)platform;
    return strstr(name, "MemAllocINTEL") ? (void *)allocate : strstr(name, "FreeINTEL") ? (void *)release : NULL;
}

static const struct _cl_icd_dispatch ours = {
    .clGetDeviceInfo = device_info,
    .clGetPlatformInfo = platform_info,
    .clSetMemObjectDestructorCallback = watch,
    .clCreateBuffer = create_buffer,
    .clCreateBufferWithProperties = create_with,
    .clCreatePipe = create_pipe,
    .clGetExtensionFunctionAddressForPlatform = look_up,
};

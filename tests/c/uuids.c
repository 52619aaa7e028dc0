// An OpenCL layer that gives each device a UUID by its place on its platform. PoCL's have none, and one name.
#include "layer.h"

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                          size_t *written) {
    if (name != CL_DEVICE_UUID_KHR || size != CL_UUID_SIZE_KHR)
        return next->clGetDeviceInfo(device, name, size, value, written);
    cl_platform_id platform;
    cl_device_id first;
    next->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    next->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL);
    memset(value, device == first ? 1 : 2, size);
#ifdef FIRST_UUID
    if (device == first)
        memcpy(value, (unsigned char[]){FIRST_UUID}, size);
#endif
    if (written)
        *written = size;
    return CL_SUCCESS;
}

static const struct _cl_icd_dispatch ours = {.clGetDeviceInfo = device_info};

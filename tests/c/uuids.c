// An OpenCL layer that gives each device a UUID by its place on its platform. PoCL's have none, and one name.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

static const struct _cl_icd_dispatch *next;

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

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *written) {
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (written)
        *written = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint offered, const struct _cl_icd_dispatch *below, cl_uint *count,
                   const struct _cl_icd_dispatch **table) {
    static const struct _cl_icd_dispatch ours = {.clGetDeviceInfo = device_info};
    cl_uint known = sizeof ours / sizeof(void *);
    next = below;
    *count = offered < known ? offered : known;
    *table = &ours;
    return CL_SUCCESS;
}

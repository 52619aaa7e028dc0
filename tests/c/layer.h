// What makes a library an OpenCL layer. It defines the table `ours`, and passes calls on through `next`.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

static const struct _cl_icd_dispatch ours, *next;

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
    cl_uint known = sizeof ours / sizeof(void *);
    next = below;
    *count = offered < known ? offered : known;
    *table = &ours;
    return CL_SUCCESS;
}

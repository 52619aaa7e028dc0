// What the thin libcuda answers by itself.
#include <string.h>

#include "thin.h"

enum { SUCCESS = 0, NO_DEVICE = 100, NOT_FOUND = 500 };

const char soname[] = "libcuda.so.1";

static int no_device(void) { return NO_DEVICE; }

static int not_found(void) { return NOT_FOUND; }

static int get_error_name(int error, const char **name) {
    *name = error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
    return SUCCESS;
}

static int get_error_string(int error, const char **text) {
    *text = error == NO_DEVICE ? "no CUDA driver is installed" : "unknown error";
    return SUCCESS;
}

void *refusal(const char *name, int has_driver) {
    if (has_driver)
        return not_found;
    if (!strcmp(name, "cuGetErrorName"))
        return get_error_name;
    if (!strcmp(name, "cuGetErrorString"))
        return get_error_string;
    return no_device;
}

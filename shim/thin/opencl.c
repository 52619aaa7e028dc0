// What the thin libOpenCL answers by itself. Without a loader, that is what one without drivers says.
#include <string.h>

#include "thin.h"

enum { INVALID_PLATFORM = -32, INVALID_OPERATION = -59, PLATFORM_NOT_FOUND = -1001 };

const char soname[] = "libOpenCL.so.1";

static int no_status(void) { return INVALID_OPERATION; }

static void *no_object(void) { return NULL; }

static int get_platform_ids(unsigned room, void *platforms, unsigned *count) {
    (void)room, (void)platforms;
    if (count)
        *count = 0;
    return PLATFORM_NOT_FOUND;
}

// The one call that makes an object without being given one.
static void *create_context_from_type(void *properties, long type, void *notify, void *data, int *status) {
    (void)properties, (void)type, (void)notify, (void)data;
    if (status)
        *status = INVALID_PLATFORM;
    return NULL;
}

static int returns_pointer(const char *name) {
    if (strstr(name, "SubDevices") || strstr(name, "KernelsInProgram"))
        return 0;
    return strstr(name, "clCreate") || strstr(name, "clClone") || strstr(name, "clLink") ||
           strstr(name, "clEnqueueMap") || strstr(name, "Alloc") || strstr(name, "FunctionAddress");
}

void *refusal(const char *name, int has_driver) {
    (void)has_driver;
    if (!strcmp(name, "clGetPlatformIDs"))
        return get_platform_ids;
    if (!strcmp(name, "clCreateContextFromType"))
        return create_context_from_type;
    return returns_pointer(name) ? (void *)no_object : (void *)no_status;
}

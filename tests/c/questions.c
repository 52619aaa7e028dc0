// A layer that counts how often the status of a user event is asked for, and prints the count at exit.
#include "layer.h"

#include <stdatomic.h>
#include <stdio.h>

static atomic_long questions;

static cl_int get_info(cl_event event, cl_event_info name, size_t size, void *value, size_t *written) {
    cl_command_type type = 0;
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS)
        next->clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    questions += type == CL_COMMAND_USER;
    return next->clGetEventInfo(event, name, size, value, written);
}

__attribute__((destructor)) static void report(void) { printf("%ld\n", (long)questions); }

static const struct _cl_icd_dispatch ours = {.clGetEventInfo = get_info};

// A layer that makes each failure take a while to spread, and ends the program if another thread sets an event meanwhile.
#include "layer.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int spreading;

static cl_int set_status(cl_event event, cl_int status) {
    spreading += status < 0;
    if (status >= 0 && spreading) {
        fputs("an event was completed while a failure spread\n", stderr);
        _exit(1);
    }
    cl_int answer = next->clSetUserEventStatus(event, status);
    if (status < 0) {
        usleep(10000);
        spreading--;
    }
    return answer;
}

static const struct _cl_icd_dispatch ours = {.clSetUserEventStatus = set_status};

/* Steers code that makes its own OpenCL queues onto a shared one. May be included before, after or without CL/cl.h. */
#ifndef XSCHED_OPENCL_CMDQ_H
#define XSCHED_OPENCL_CMDQ_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct _cl_command_queue *cl_command_queue;

/* From now on every creation of a command queue in this process gives the queue in slot `idx`, retained. If the
 * slot is empty, the first one fills it. Needs the preload. A negative `idx` gives kXSchedErrorInvalidValue. */
XResult SetOverrideCommandQueue(int32_t idx);

/* Lets creations make new queues again. The slots keep theirs. */
XResult UnsetOverrideCommandQueue(void);

/* Gives the slot's queue, without retaining it. An empty slot gives kXSchedErrorNotFound. */
XResult GetOverrideCommandQueue(int32_t idx, cl_command_queue *queue);

/* Releases the slot's queue, and empties the slot. */
XResult DeleteOverrideCommandQueue(int32_t idx);

#ifdef __cplusplus
}
#endif

#endif

/* HwQueues and commands of OpenCL. May be included before, after or without CL/cl.h. */
#ifndef XSCHED_OPENCL_HAL_H
#define XSCHED_OPENCL_HAL_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t cl_uint;
typedef cl_uint cl_bool;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_event *cl_event;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_mem *cl_mem;

/* Waits for the command queue, and gives its HwQueue: the same one on each call. The queue stays the caller's.
 * A null queue gives kXSchedErrorInvalidValue. */
XResult OclQueueCreate(HwQueueHandle *hwq, cl_command_queue queue);

/* The same, but does not wait. */
XResult OpenclQueueCreate(HwQueueHandle *hwq, cl_command_queue queue);

/* The arguments of one call of clSetKernelArg. A null `value` asks for `size` bytes of local memory. */
typedef struct KernelArgument {
    cl_uint index;
    size_t size;
    void *value;
} KernelArgument;

/* The commands below take the arguments of the matching clEnqueue function, and go to XQueueSubmit or
 * HwQueueLaunch. `wait_list` is read and `*event` is written at launch, so both must stay valid until then. A
 * command can thus wait for the event of an earlier one. Read `*event` yourself only after XQueueWait. */

/* Makes a command that sets `args` and enqueues the kernel. The sizes and the bytes of `args` are copied now, and
 * the kernel's other arguments are what they are at launch. `global_offset` and `local_size` may be null. */
XResult OpenclKernelCommandCreate(HwCommandHandle *hw_cmd, cl_kernel kernel, cl_uint work_dim,
                                  const size_t *global_offset, const size_t *global_size, const size_t *local_size,
                                  cl_uint num_events, const cl_event *wait_list, cl_event *event, size_t num_args,
                                  const KernelArgument *args);

/* Makes a command that reads a buffer into `ptr`, which must stay valid until the command has ended. Even if
 * `blocking` is true, XQueueSubmit returns at once. */
XResult OpenclReadCommandCreate(HwCommandHandle *hw_cmd, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                                void *ptr, cl_uint num_events, const cl_event *wait_list, cl_event *event);

/* Makes a command that writes to a buffer. The data at `ptr` is not copied: leave it until the command has ended. */
XResult OpenclWriteCommandCreate(HwCommandHandle *hw_cmd, cl_mem buffer, cl_bool blocking, size_t offset,
                                 size_t size, const void *ptr, cl_uint num_events, const cl_event *wait_list,
                                 cl_event *event);

#ifdef __cplusplus
}
#endif

#endif

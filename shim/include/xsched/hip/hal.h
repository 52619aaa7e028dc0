/* HwQueues of HIP streams. May be included before, after or without hip/hip_runtime_api.h. */
#ifndef XSCHED_HIP_HAL_H
#define XSCHED_HIP_HAL_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ihipStream_t *hipStream_t;

/* Waits for the stream, and gives its HwQueue: the same one on each call. The stream stays the caller's.
 * The null stream gives kXSchedErrorNotSupported. */
XResult HipQueueCreate(HwQueueHandle *hwq, hipStream_t stream);

#ifdef __cplusplus
}
#endif

#endif

/* HwQueues of CUDA streams. May be included before, after or without cuda.h. */
#ifndef XSCHED_CUDA_HAL_H
#define XSCHED_CUDA_HAL_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CUstream_st *CUstream; /* the same as cudaStream_t */

/* Waits for the stream, and gives its HwQueue: the same one on each call. The stream stays the caller's.
 * The null stream gives kXSchedErrorNotSupported. */
XResult CudaQueueCreate(HwQueueHandle *hwq, CUstream stream);

/* Finds the HwQueue that the stream already has. */
XResult CudaQueueGet(HwQueueHandle *hwq, CUstream stream);

#ifdef __cplusplus
}
#endif

#endif

/* The C API of xsched, for C99 and C++11 or later. Link with -lxsched.
 *
 *     HwQueueHandle hwq;
 *     XQueueHandle xq;
 *     CudaQueueCreate(&hwq, stream);            // from xsched/cuda/hal.h
 *     XQueueCreate(&xq, hwq, kPreemptLevelBlock, kQueueCreateFlagNone);
 *     XHintPriority(xq, 10);
 *
 * Any thread may call any function, and none of them ends the process. A stale, null or foreign handle gives
 * kXSchedErrorNotFound, and a null out-pointer kXSchedErrorInvalidValue. XGetLastError() says more. */
#ifndef XSCHED_XSCHED_H
#define XSCHED_XSCHED_H

#include "hint.h"
#include "job.h"
#include "types.h"
#include "xqueue.h"

#endif

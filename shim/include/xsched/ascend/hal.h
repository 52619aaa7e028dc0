/* HwQueues of Ascend streams. May be included before, after or without acl/acl.h. */
#ifndef XSCHED_ASCEND_HAL_H
#define XSCHED_ASCEND_HAL_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef void *aclrtStream;

/* Gives the stream's HwQueue: the same one on each call. The stream stays the caller's.
 * The null stream gives kXSchedErrorInvalidValue. */
XResult AclQueueCreate(HwQueueHandle *hwq, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif

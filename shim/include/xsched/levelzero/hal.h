/* HwQueues of Level Zero queues and lists. May be included before, after or without ze_api.h. */
#ifndef XSCHED_LEVELZERO_HAL_H
#define XSCHED_LEVELZERO_HAL_H

#include "../types.h"

/* C99 lets a typedef be repeated only in a system header. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct _ze_device_handle_t *ze_device_handle_t;
typedef struct _ze_command_queue_handle_t *ze_command_queue_handle_t;
typedef struct _ze_command_list_handle_t *ze_command_list_handle_t;

/* Waits for the command queue, and gives its HwQueue: the same one on each call. The queue stays the caller's.
 * A null argument gives kXSchedErrorInvalidValue. */
XResult ZeQueueCreate(HwQueueHandle *hwq, ze_device_handle_t device, ze_command_queue_handle_t queue);

/* The same for an immediate command list. */
XResult ZeListCreate(HwQueueHandle *hwq, ze_device_handle_t device, ze_command_list_handle_t list);

/* ZeListCreate, as XSched 1.2 spells it. */
XResult ZeListreate(HwQueueHandle *hwq, ze_device_handle_t device, ze_command_list_handle_t list);

#ifdef __cplusplus
}
#endif

#endif

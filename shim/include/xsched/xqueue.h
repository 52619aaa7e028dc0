/* Queues and commands.
 *
 * An HwQueue stands for a driver's stream or queue; each platform's hal.h has the constructor. An XQueue wraps one
 * and schedules two kinds of work in the order given: commands from XQueueSubmit, and, if the library is
 * preloaded, the program's plain launches on the native queue. */
#ifndef XSCHED_XQUEUE_H
#define XSCHED_XQUEUE_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last call failed, or "" if it succeeded. Never null. The text is valid until the thread's next
 * call of this API. */
const char *XGetLastError(void);

/* Sets `*preloaded` to 1 if the program's calls of a driver pass through xsched, and otherwise to 0. Without that,
 * only commands from XQueueSubmit are scheduled. */
XResult XIsPreloaded(int32_t *preloaded);

/* Wraps `hwq`, with a threshold of 16 and a batch size of 8. If it is wrapped already, gives that XQueue.
 * `level` is an XPreemptLevel from 1 to 3, and may be more than the device can do. `flags` is kQueueCreateFlagNone. */
XResult XQueueCreate(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags);

/* Resumes the queue, waits for its commands and frees it. The HwQueue stays. */
XResult XQueueDestroy(XQueueHandle xq);

/* Finds the XQueue that wraps `hwq`. */
XResult XQueueGet(XQueueHandle *xq, HwQueueHandle hwq);

/* Sets how far a suspension of this queue reaches. */
XResult XQueueSetPreemptLevel(XQueueHandle xq, XPreemptLevel level);

/* Sets the most commands in flight on the device, and how many of them share one check for completion. Smaller
 * values make a suspension take effect sooner, and cost throughput. A value of 0 or less keeps the old one.
 * A batch size above the threshold gives kXSchedErrorInvalidValue; a threshold given alone lowers it as needed. */
XResult XQueueSetLaunchConfig(XQueueHandle xq, int64_t threshold, int64_t batch_size);

/* Appends a command, and returns at once. The queue now owns it: the handle is good only for XQueueWait. */
XResult XQueueSubmit(XQueueHandle xq, HwCommandHandle hw_cmd);

/* Waits until a command that was submitted to `xq` has ended or has been dropped. If a launch has failed since the
 * last wait, returns that failure. */
XResult XQueueWait(XQueueHandle xq, HwCommandHandle hw_cmd);

/* The same for all commands so far. On a suspended queue, the wait lasts until another thread resumes it. */
XResult XQueueWaitAll(XQueueHandle xq);

/* Tells whether the queue has unfinished commands. Never waits. */
XResult XQueueQuery(XQueueHandle xq, XQueueState *state);

/* Holds the queue's work back until XQueueResume. Other queues run on. A plain launch on this one still returns,
 * unless it follows a command from XQueueSubmit that has yet to be launched, or the driver has no gates, as on Ascend.
 * Calls are not counted. `flags` is a combination of XQueueSuspendFlag; on a queue that is suspended already, only
 * kQueueSuspendFlagSyncHwQueue waits. */
XResult XQueueSuspend(XQueueHandle xq, int64_t flags);

/* Ends a suspension, if there is one. `flags` is a combination of XQueueResumeFlag. kQueueResumeFlagDropCommands
 * is ignored at level 1, and never drops what the driver already has. */
XResult XQueueResume(XQueueHandle xq, int64_t flags);

/* Gives the number of commands that the queue has taken since it was made. */
XResult XQueueProfileHwCommandCount(XQueueHandle xq, int64_t *count);

/* Makes a queue of a device that xsched has no back end for. Its work is callback commands. Queues with the same
 * `device` name compete, also across processes. `synchronize` is called with `data`, from any thread, until
 * HwQueueDestroy. Give null if a command's work has ended by the time that its callback returns. */
XResult HwQueueCreateCustom(HwQueueHandle *hwq, const char *device, SynchronizeCallback synchronize, void *data);

/* Frees the handle, but not the native queue. Gives kXSchedErrorNotAllowed while an XQueue wraps it. */
XResult HwQueueDestroy(HwQueueHandle hwq);

/* Launches a command on this thread, unscheduled, and frees it. Returns what its callback returned.
 * The driver still runs it after earlier work, so also after plain launches that a suspension keeps back. */
XResult HwQueueLaunch(HwQueueHandle hwq, HwCommandHandle hw_cmd);

/* Waits for what has been launched on the native queue, but not for commands that an XQueue still keeps, nor for
 * what lies behind those. */
XResult HwQueueSynchronize(HwQueueHandle hwq);

/* Makes a command that calls `launch(hwq, data)` when its turn comes, on a thread of the library. `data` must
 * stay valid until then, which may be at exit. The callback must not throw, end its thread or wait for its own XQueue. */
XResult HwCommandCreateCallback(HwCommandHandle *hw_cmd, LaunchCallback launch, void *data);

/* The same, and `finalize(data)` runs exactly once: after `launch` has returned, or when the command is dropped or
 * destroyed. It does not run if this call fails. `finalize` may be null. */
XResult HwCommandCreateCallbackEx(HwCommandHandle *hw_cmd, LaunchCallback launch, FinalizeCallback finalize,
                                  void *data);

/* Frees a command that has been neither submitted nor launched. */
XResult HwCommandDestroy(HwCommandHandle hw_cmd);

#ifdef __cplusplus
}
#endif

#endif

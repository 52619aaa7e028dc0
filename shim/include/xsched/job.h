/* The job that this process belongs to: all that one `xsched run` has started, or a Slurm job, or a pod.
 *
 * These do what `xsched set`, `pause`, `resume` and `focus` do with the job's name. A change reaches the job's other
 * processes, and those that it starts later. A value out of range gives kXSchedErrorInvalidValue, and one that root has
 * set cannot be changed: kXSchedErrorNotAllowed. One above a ceiling of the machine's rules is lowered, with a warning. */
#ifndef XSCHED_JOB_H
#define XSCHED_JOB_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Room for any job's name and id, with the zero at their end. */
#define XSCHED_JOB_NAME_SIZE 193
#define XSCHED_JOB_ID_SIZE 14
/* The same for an amount of memory. */
#define XSCHED_MEMORY_TEXT_SIZE 24

/* The job's weight, in place of XSCHED_SHARE: 0 to 100. */
XResult XSetJobShare(Utilization share);
XResult XGetJobShare(Utilization *share);

/* The most of a device's time that the job gets, in place of XSCHED_CAP: 1 to 100 percent. */
XResult XSetJobCap(int32_t percent);
XResult XGetJobCap(int32_t *percent);

/* The most that the job may hold of each device's memory, in place of XSCHED_MEMORY, and how much of each is kept for it, in
 * place of XSCHED_RESERVE. An amount is written as in those: "4g", "1048576B", "50%" or "none". The getters give one of the
 * last three forms. */
XResult XSetJobMemoryLimit(const char *amount);
XResult XGetJobMemoryLimit(char *amount, size_t size);
XResult XSetJobMemoryReserve(const char *amount);
XResult XGetJobMemoryReserve(char *amount, size_t size);

/* A device's memory, in bytes. */
typedef struct {
    uint64_t device;       /* its id, which the command shows in hexadecimal */
    uint64_t total;        /* all that it has, whatever the job's limit */
    uint64_t process_held; /* what this process holds */
    uint64_t job_held;     /* what all the job's processes hold */
    uint64_t job_peak;     /* the most that they have held at once */
    uint64_t job_limit;    /* UINT64_MAX if there is none */
    uint64_t job_reserve;  /* 0 if there is none */
} XMemoryUsage;

/* Gives the `count` of devices whose memory this process has used, and fills in the first `room` of them, in the order of
 * their first use. With a `room` of 0, `usage` may be null. */
XResult XGetMemoryUsage(XMemoryUsage *usage, size_t room, size_t *count);

/* What the job is called, in place of XSCHED_NAME: 1 to 192 bytes of UTF-8. A buffer of `size` bytes that is too small for
 * the text gives kXSchedErrorInvalidValue. */
XResult XSetJobName(const char *name);
XResult XGetJobName(char *name, size_t size);

/* The job's id, as the command shows and takes it. */
XResult XGetJobId(char *id, size_t size);

/* Keeps the job off its devices until it is resumed, by any of its threads or by the command. Both return at once. */
XResult XPauseJob(void);
XResult XResumeJob(void);
/* Gives 1 if this process is paused, with its job or by itself, and otherwise 0. */
XResult XIsPaused(int32_t *paused);

/* Makes the job the active one, which goes first under the policy AWF. */
XResult XFocusJob(void);

#ifdef __cplusplus
}
#endif

#endif

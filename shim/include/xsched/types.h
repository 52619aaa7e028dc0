/* The handles, constants and results of xsched's C API. */
#ifndef XSCHED_TYPES_H
#define XSCHED_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A queue that can be scheduled. No valid handle is 0, and a handle needs all of its 64 bits. */
typedef uint64_t XQueueHandle;
/* A driver's stream or queue, whose pointer is the handle's value, or a queue of a custom device. */
typedef uint64_t HwQueueHandle;
/* Work that has been described but not yet launched. */
typedef uint64_t HwCommandHandle;

/* A PCI address: domain << 16 | bus << 8 | device << 3 | function. 0 for a device without one. */
typedef uint32_t XDeviceId;
/* XDeviceType << 32 | XDeviceId. */
typedef uint64_t XDevice;

/* Larger wins. */
typedef int32_t Priority;
#define PRIORITY_NO_EXECUTE (-256) /* never runs, even on an idle device */
#define PRIORITY_MIN (-255)
#define PRIORITY_DEFAULT 0
#define PRIORITY_MAX 255

/* A share of a device's time: a weight among the shares of the others. */
typedef int32_t Utilization;
#define UTILIZATION_MIN 0
#define UTILIZATION_DEFAULT 100
#define UTILIZATION_MAX 100

/* The length of turns, in microseconds. */
typedef int64_t Timeslice;
#define TIMESLICE_MIN 100
#define TIMESLICE_DEFAULT 5000
#define TIMESLICE_MAX 10000000
#define TIMESLICE_UNLIMITED UINT64_MAX

/* How long a ready queue can afford to wait, in microseconds. */
typedef int64_t Laxity;
#define NO_LAXITY (-1)

/* How soon after becoming ready a queue should be done, in microseconds. */
typedef int64_t Deadline;
#define NO_DEADLINE (-1)

typedef enum {
    kXSchedSuccess = 0,
    kXSchedErrorHardware = 1,     /* the driver failed */
    kXSchedErrorInvalidValue = 2, /* a null pointer, or a number out of range */
    kXSchedErrorNotFound = 3,     /* no such handle, or not any more */
    kXSchedErrorNotAllowed = 4,   /* not in the object's present state */
    kXSchedErrorNotSupported = 5, /* not with this device, driver or flag */
    kXSchedErrorBadResponse = 6,
    kXSchedErrorUnknown = 999
} XResult;

typedef enum {
    kPlatformUnknown = 0,
    kPlatformVPI = 1,
    kPlatformCUDA = 2,
    kPlatformCUDLA = 3,
    kPlatformHIP = 4,
    kPlatformAscend = 5,
    kPlatformOpenCL = 6,
    kPlatformLevelZero = 7
} XPlatform;

typedef enum {
    kDeviceTypeUnknown = 0,
    kDeviceTypeCPU = 1,
    kDeviceTypeGPU = 2,
    kDeviceTypeNPU = 3,
    kDeviceTypeFPGA = 4,
    kDeviceTypeASIC = 5,
    kDeviceTypeMCA = 6
} XDeviceType;

/* How far a suspension reaches. Each level includes those below it. */
typedef enum {
    kPreemptLevelUnknown = 0,
    kPreemptLevelBlock = 1,      /* commands that have not been launched */
    kPreemptLevelDeactivate = 2, /* commands that have been launched, but have not started */
    kPreemptLevelInterrupt = 3,  /* the running command, which later goes on where it was */
    kPreemptLevelMax = 4         /* one past the last level */
} XPreemptLevel;

typedef enum {
    kQueueStateUnknown = 0,
    kQueueStateIdle = 1, /* all of its commands have ended */
    kQueueStateReady = 2 /* it has unfinished commands, whether it is suspended or not */
} XQueueState;

typedef enum {
    kQueueFeatureNone = 0,
    kQueueFeatureAsyncSubmit = 1,
    kQueueFeatureDynamicLevel = 2,
    kQueueFeatureDynamicThreshold = 4,
    kQueueFeatureDynamicBatchSize = 8,
    kQueueFeatureSyncSuspend = 16,
    kQueueFeatureResumeDropCommands = 32,
    kQueueFeatureMaskAll = -1
} XQueueFeature;

typedef enum {
    kQueueCreateFlagNone = 0,
    kQueueCreateFlagBlockingSubmit = 1, /* gives kXSchedErrorNotSupported */
    kQueueCreateFlagMaskAll = -1
} XQueueCreateFlag;

typedef enum {
    kQueueSuspendFlagNone = 0,
    kQueueSuspendFlagSyncHwQueue = 1, /* afterwards, wait for what still runs */
    kQueueSuspendFlagWaitAll = 2,     /* first wait for the commands submitted so far */
    kQueueSuspendFlagWaitIdle = 4,    /* first wait until the queue is idle; includes WaitAll */
    kQueueSuspendFlagMaskAll = -1
} XQueueSuspendFlag;

typedef enum {
    kQueueResumeFlagNone = 0,
    kQueueResumeFlagDropCommands = 1, /* discard submitted commands that have not been launched */
    kQueueResumeFlagMaskAll = -1
} XQueueResumeFlag;

typedef enum {
    kSchedulerUnknown = 0,
    kSchedulerAppManaged = 1, /* the program suspends and resumes its queues; other processes do not count */
    kSchedulerLocal = 2,      /* a policy among the queues of this process */
    kSchedulerGlobal = 3,     /* a policy among all processes of the domain; the default */
    kSchedulerMax = 4         /* one past the last scheduler */
} XSchedulerType;

typedef enum {
    kPolicyUnknown = 0,
    kPolicyHighestPriorityFirst = 1,              /* HPF, or "priority"; the default */
    kPolicyHeterogeneousHighestPriorityFirst = 2, /* HHPF */
    kPolicyCPUHighestPriorityFirst = 3,           /* CHPF */
    kPolicyUtilizationPartition = 4,              /* UP */
    kPolicyProcessUtilizationPartition = 5,       /* PUP, or "share" */
    kPolicyStrictProcessUtilizationPartition = 6, /* SPUP */
    kPolicyKEarliestDeadlineFirst = 7,            /* KEDF, or "deadline" */
    kPolicyLaxity = 8,                            /* LAX */
    kPolicyActiveWindowFirst = 9,                 /* AWF */
    kPolicyCompletelyFairScheduler = 10,          /* CFS, or "fair" */
    kPolicyMultiLevelFeedbackQueue = 11,          /* MLFQ */
    kPolicyMax = 12                               /* one past the last policy */
} XPolicyType;

/* Issues a command's work to the native queue. */
typedef XResult (*LaunchCallback)(HwQueueHandle hwq, void *data);
/* Releases whatever a command's `data` owns. */
typedef void (*FinalizeCallback)(void *data);
/* Returns once all work that has been launched on a custom queue has ended. */
typedef XResult (*SynchronizeCallback)(HwQueueHandle hwq, void *data);

#ifdef __cplusplus
}
#endif

#endif

"""The types and constants of xsched/types.h."""

from __future__ import annotations

from enum import IntEnum
from typing import Final, NamedTuple

XQueueHandle = int
HwQueueHandle = int
HwCommandHandle = int
XDeviceId = int
XDevice = int
Priority = int
Utilization = int
Timeslice = int
Laxity = int
Deadline = int

PRIORITY_NO_EXECUTE: Final = -256
PRIORITY_MIN: Final = -255
PRIORITY_DEFAULT: Final = 0
PRIORITY_MAX: Final = 255
UTILIZATION_MIN: Final = 0
UTILIZATION_DEFAULT: Final = 100
UTILIZATION_MAX: Final = 100
TIMESLICE_MIN: Final = 100
TIMESLICE_DEFAULT: Final = 5000
TIMESLICE_MAX: Final = 10_000_000
TIMESLICE_UNLIMITED: Final = 2**64 - 1
NO_LAXITY: Final = -1
NO_DEADLINE: Final = -1


class XResult(IntEnum):
    """What a call came to. `XSched.XGetLastError` says why it failed."""

    kXSchedSuccess = 0
    kXSchedErrorHardware = 1
    kXSchedErrorInvalidValue = 2
    kXSchedErrorNotFound = 3
    kXSchedErrorNotAllowed = 4
    kXSchedErrorNotSupported = 5
    kXSchedErrorBadResponse = 6
    kXSchedErrorUnknown = 999


class XPlatform(IntEnum):
    """A vendor's programming interface."""

    kPlatformUnknown = 0
    kPlatformVPI = 1
    kPlatformCUDA = 2
    kPlatformCUDLA = 3
    kPlatformHIP = 4
    kPlatformAscend = 5
    kPlatformOpenCL = 6
    kPlatformLevelZero = 7


class XDeviceType(IntEnum):
    """The upper half of an `XDevice`."""

    kDeviceTypeUnknown = 0
    kDeviceTypeCPU = 1
    kDeviceTypeGPU = 2
    kDeviceTypeNPU = 3
    kDeviceTypeFPGA = 4
    kDeviceTypeASIC = 5
    kDeviceTypeMCA = 6


class XPreemptLevel(IntEnum):
    """How far a suspension reaches: to commands not launched, not started, or running."""

    kPreemptLevelUnknown = 0
    kPreemptLevelBlock = 1
    kPreemptLevelDeactivate = 2
    kPreemptLevelInterrupt = 3
    kPreemptLevelMax = 4


class XQueueState(IntEnum):
    """Whether a queue has unfinished commands."""

    kQueueStateUnknown = 0
    kQueueStateIdle = 1
    kQueueStateReady = 2


class XQueueFeature(IntEnum):
    """What a queue can do."""

    kQueueFeatureNone = 0
    kQueueFeatureAsyncSubmit = 1
    kQueueFeatureDynamicLevel = 2
    kQueueFeatureDynamicThreshold = 4
    kQueueFeatureDynamicBatchSize = 8
    kQueueFeatureSyncSuspend = 16
    kQueueFeatureResumeDropCommands = 32
    kQueueFeatureMaskAll = -1


class XQueueCreateFlag(IntEnum):
    """For `XSched.XQueueCreate`."""

    kQueueCreateFlagNone = 0
    kQueueCreateFlagBlockingSubmit = 1
    kQueueCreateFlagMaskAll = -1


class XQueueSuspendFlag(IntEnum):
    """What `XSched.XQueueSuspend` waits for. Combine them with `|`."""

    kQueueSuspendFlagNone = 0
    kQueueSuspendFlagSyncHwQueue = 1
    kQueueSuspendFlagWaitAll = 2
    kQueueSuspendFlagWaitIdle = 4
    kQueueSuspendFlagMaskAll = -1


class XQueueResumeFlag(IntEnum):
    """For `XSched.XQueueResume`."""

    kQueueResumeFlagNone = 0
    kQueueResumeFlagDropCommands = 1
    kQueueResumeFlagMaskAll = -1


class XSchedulerType(IntEnum):
    """With whom a process's queues are scheduled."""

    kSchedulerUnknown = 0
    kSchedulerAppManaged = 1
    kSchedulerLocal = 2
    kSchedulerGlobal = 3
    kSchedulerMax = 4


class XPolicyType(IntEnum):
    """The rule that decides who runs."""

    kPolicyUnknown = 0
    kPolicyHighestPriorityFirst = 1
    kPolicyHeterogeneousHighestPriorityFirst = 2
    kPolicyCPUHighestPriorityFirst = 3
    kPolicyUtilizationPartition = 4
    kPolicyProcessUtilizationPartition = 5
    kPolicyStrictProcessUtilizationPartition = 6
    kPolicyKEarliestDeadlineFirst = 7
    kPolicyLaxity = 8
    kPolicyActiveWindowFirst = 9
    kPolicyCompletelyFairScheduler = 10
    kPolicyMultiLevelFeedbackQueue = 11
    kPolicyMax = 12


class MemoryUsage(NamedTuple):
    """A device's memory, in bytes."""

    device: str
    """Its id, as the command shows it."""
    total: int
    process_held: int
    job_held: int
    job_peak: int
    job_limit: int | None
    job_reserve: int

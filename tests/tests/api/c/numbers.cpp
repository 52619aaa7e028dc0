// What programs that were compiled against XSched's own headers have built in.
template <int... values> struct List;
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

static_assert(same<XQueueHandle, uint64_t> && same<HwQueueHandle, uint64_t> && same<HwCommandHandle, uint64_t>);
static_assert(same<XDevice, uint64_t> && same<XDeviceId, uint32_t>);
static_assert(same<Priority, int32_t> && same<Utilization, int32_t>);
static_assert(same<Timeslice, int64_t> && same<Laxity, int64_t> && same<Deadline, int64_t>);
static_assert(same<LaunchCallback, XResult (*)(uint64_t, void *)>);
static_assert(offsetof(KernelArgument, size) == 8 && offsetof(KernelArgument, value) == 16);
static_assert(TIMESLICE_UNLIMITED == UINT64_MAX);

static_assert(same<List<PRIORITY_NO_EXECUTE, PRIORITY_MIN, PRIORITY_DEFAULT, PRIORITY_MAX>, List<-256, -255, 0, 255>>);
static_assert(same<List<UTILIZATION_MIN, UTILIZATION_DEFAULT, UTILIZATION_MAX>, List<0, 100, 100>>);
static_assert(same<List<TIMESLICE_MIN, TIMESLICE_DEFAULT, TIMESLICE_MAX>, List<100, 5000, 10000000>>);
static_assert(same<List<NO_LAXITY, NO_DEADLINE>, List<-1, -1>>);
static_assert(same<List<kXSchedSuccess, kXSchedErrorHardware, kXSchedErrorInvalidValue, kXSchedErrorNotFound,
                        kXSchedErrorNotAllowed, kXSchedErrorNotSupported, kXSchedErrorBadResponse, kXSchedErrorUnknown>,
                   List<0, 1, 2, 3, 4, 5, 6, 999>>);
static_assert(same<List<kPlatformUnknown, kPlatformVPI, kPlatformCUDA, kPlatformCUDLA, kPlatformHIP, kPlatformAscend,
                        kPlatformOpenCL, kPlatformLevelZero>,
                   List<0, 1, 2, 3, 4, 5, 6, 7>>);
static_assert(same<List<kDeviceTypeUnknown, kDeviceTypeCPU, kDeviceTypeGPU, kDeviceTypeNPU, kDeviceTypeFPGA,
                        kDeviceTypeASIC, kDeviceTypeMCA>,
                   List<0, 1, 2, 3, 4, 5, 6>>);
static_assert(same<List<kPreemptLevelUnknown, kPreemptLevelBlock, kPreemptLevelDeactivate, kPreemptLevelInterrupt,
                        kPreemptLevelMax>,
                   List<0, 1, 2, 3, 4>>);
static_assert(same<List<kQueueStateUnknown, kQueueStateIdle, kQueueStateReady>, List<0, 1, 2>>);
static_assert(same<List<kQueueFeatureNone, kQueueFeatureAsyncSubmit, kQueueFeatureDynamicLevel,
                        kQueueFeatureDynamicThreshold, kQueueFeatureDynamicBatchSize, kQueueFeatureSyncSuspend,
                        kQueueFeatureResumeDropCommands, kQueueFeatureMaskAll>,
                   List<0, 1, 2, 4, 8, 16, 32, -1>>);
static_assert(same<List<kQueueCreateFlagNone, kQueueCreateFlagBlockingSubmit, kQueueCreateFlagMaskAll>, List<0, 1, -1>>);
static_assert(same<List<kQueueSuspendFlagNone, kQueueSuspendFlagSyncHwQueue, kQueueSuspendFlagWaitAll,
                        kQueueSuspendFlagWaitIdle, kQueueSuspendFlagMaskAll>,
                   List<0, 1, 2, 4, -1>>);
static_assert(same<List<kQueueResumeFlagNone, kQueueResumeFlagDropCommands, kQueueResumeFlagMaskAll>, List<0, 1, -1>>);
static_assert(same<List<kSchedulerUnknown, kSchedulerAppManaged, kSchedulerLocal, kSchedulerGlobal, kSchedulerMax>,
                   List<0, 1, 2, 3, 4>>);
static_assert(same<List<kPolicyUnknown, kPolicyHighestPriorityFirst, kPolicyHeterogeneousHighestPriorityFirst,
                        kPolicyCPUHighestPriorityFirst, kPolicyUtilizationPartition,
                        kPolicyProcessUtilizationPartition, kPolicyStrictProcessUtilizationPartition,
                        kPolicyKEarliestDeadlineFirst, kPolicyLaxity, kPolicyActiveWindowFirst,
                        kPolicyCompletelyFairScheduler, kPolicyMultiLevelFeedbackQueue, kPolicyMax>,
                   List<0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12>>);

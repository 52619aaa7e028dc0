// The part of client.c that appends every kind of command, also those that its header is too old to know.

enum { NEWEST = ZE_MAKE_VERSION(1, 17) };

static void *newer(const char *getter, int index, const char *name) {
    if (!by_tables)
        return dlsym(loader, name);
    void *table[64];
    ze_result_t (*get)(uint32_t, void *) = dlsym(loader, getter);
    OK(get(NEWEST, table));
    return table[index];
}

// Calls the function that has this name, and this index in its table. The arguments must have its types.
#define NEWER(table, index, name, ...)                                                                       \
    ((ze_result_t(*)())newer("zeGet" #table "ProcAddrTable", index, #name))(__VA_ARGS__)

static ze_command_list_handle_t *one_kernel(void) {
    OK(zeCommandListAppendLaunchKernel(new_list(), churn, &ONE, NULL, 0, NULL));
    OK(zeCommandListClose(lists[list_count - 1]));
    return &lists[list_count - 1];
}

static void nothing(void *unused) { (void)unused; }

static int appended;

// Appends the command with the number `only`, which signals the next event. Returns how many there are.
static int append_each(long only) {
    ze_command_list_handle_t to = list();
    uint32_t one = 1, salt = 1, *other = data + 4;
    size_t word = 4;
    void *arguments[] = {&data, &salt, &one, &finished};
    int count = 0;
    set_arguments(1);
#define SIGNAL events[appended++], 0, NULL
#define OLD(name, ...)                                                                                       \
    if (count++ == only)                                                                                     \
    OK((by_tables ? ze.CommandList.pfnAppend##name : zeCommandListAppend##name)(to, __VA_ARGS__, SIGNAL))
#define NEW(table, index, name, ...)                                                                         \
    if (dlsym(loader, #name) && count++ == only)                                                             \
    OK(NEWER(table, index, name, to, __VA_ARGS__, SIGNAL))
    OLD(LaunchKernel, churn, &ONE);
    OLD(LaunchCooperativeKernel, churn, &ONE);
    OLD(LaunchKernelIndirect, churn, &ONE);
    OLD(LaunchMultipleKernelsIndirect, 1, &churn, &one, &ONE);
    OLD(MemoryCopy, other, data, word);
    OLD(MemoryFill, other, &one, word, word);
    OLD(MemoryCopyRegion, other, NULL, 0, 0, data, NULL, 0, 0);
    OLD(MemoryCopyFromContext, other, context, data, word);
    OLD(ImageCopy, NULL, NULL);
    OLD(ImageCopyRegion, NULL, NULL, NULL, NULL);
    OLD(ImageCopyToMemory, other, NULL, NULL);
    OLD(ImageCopyFromMemory, NULL, data, NULL);
    OLD(ImageCopyToMemoryExt, other, NULL, NULL, 0, 0);
    OLD(ImageCopyFromMemoryExt, NULL, data, NULL, 0, 0);
    NEW(CommandList, 36, zeCommandListAppendLaunchKernelWithParameters, churn, &ONE, NULL);
    NEW(CommandList, 37, zeCommandListAppendLaunchKernelWithArguments, churn, ONE, ONE, arguments, NULL);
    NEW(CommandList, 38, zeCommandListAppendMemoryCopyWithParameters, other, data, word, NULL);
    NEW(CommandList, 39, zeCommandListAppendMemoryFillWithParameters, other, &one, word, word, NULL);
    NEW(CommandList, 40, zeCommandListImmediateAppendCommandListsWithParameters, 1, one_kernel(), NULL);
    NEW(CommandListExp, 1, zeCommandListImmediateAppendCommandListsExp, 1, one_kernel());
    NEW(RTASBuilder, 3, zeRTASBuilderCommandListAppendCopyExt, other, data, word);
    // Those that take no time.
    OLD(WriteGlobalTimestamp, (uint64_t *)other);
    OLD(MemoryRangesBarrier, 0, NULL, NULL);
    OLD(QueryKernelTimestamps, 0, NULL, other, NULL);
    NEW(CommandList, 34, zeCommandListAppendSignalExternalSemaphoreExt, 0, NULL, NULL);
    NEW(CommandList, 35, zeCommandListAppendWaitExternalSemaphoreExt, 0, NULL, NULL);
    NEW(CommandList, 51, zeCommandListAppendHostFunction, nothing, NULL, NULL);
    return count;
}

static int count_signalled(void) {
    int count = 0;
    for (int index = 0; index < appended; index++)
        count += zeEventQueryStatus(events[index]) == ZE_RESULT_SUCCESS;
    return count;
}

static void *graph;

// Programs ask the driver itself for the functions of graphs.
static ze_result_t (*extension(const char *name))() {
    void *function;
    OK(zeDriverGetExtensionFunctionAddress(driver, name, &function));
    return function;
}

static void capture(bool begins) {
    if (begins) {
        OK(extension("zeCommandListBeginGraphCaptureExt")(list(), NULL));
        return;
    }
    OK(extension("zeCommandListEndGraphCaptureExt")(list(), NULL, &graph));
    OK(extension("zeGraphInstantiateExt")(graph, NULL, &graph));
}

static void replay(void) { OK(extension("zeCommandListAppendGraphExt")(list(), graph, NULL, NULL, 0, NULL)); }

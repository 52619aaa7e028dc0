// client KIND ROUTE: a Level Zero program that runs the steps on each line of stdin, which have commas between
// them, and then prints what they had to say, or "ok". A step that fails ends it.
//
// KIND is queue, ordered or unordered (immediate lists), or one of the first two after "synchronous-".
// ROUTE says how it finds the functions: linked, dlsym or tables.
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call)                                                                                             \
    do {                                                                                                     \
        ze_result_t status = (call);                                                                         \
        if (status)                                                                                          \
            exit(fprintf(stderr, "%s: %#x\n", #call, status) > 0);                                           \
    } while (0)
#define DESC(kind, type, ...) (&(kind){.stype = ZE_STRUCTURE_TYPE_##type, __VA_ARGS__})
#define ROUTED(X)                                                                                            \
    X(CommandQueue, Create) X(CommandQueue, Destroy) X(CommandQueue, ExecuteCommandLists)                    \
    X(CommandQueue, Synchronize) X(CommandList, Create) X(CommandList, CreateImmediate)                      \
    X(CommandList, Destroy) X(CommandList, AppendLaunchKernel) X(CommandList, AppendBarrier)                 \
    X(EventPool, Create) X(Event, Create) X(Event, Destroy) X(Event, HostSignal) X(Event, HostReset)         \
    X(Event, HostSynchronize) X(Fence, HostSynchronize) X(Fence, Reset) X(Fence, Destroy)

enum { IN_ORDER = 2, QUEUES = 3, EVENTS = 64, HIDDEN = EVENTS - 1, MOST_LISTS = 4096, THREADS = 4, SHARE = 40 };

static ze_dditable_t ze;
static void *loader;
static bool is_immediate, by_tables;
static ze_driver_handle_t driver;
static ze_device_handle_t devices[2];
static ze_context_handle_t context;
static ze_kernel_handle_t churn;
static ze_event_pool_handle_t pools[2];
// The last is not visible to the host, and the one before it serves `drain`.
static ze_event_handle_t events[EVENTS];
static ze_command_list_handle_t lists[MOST_LISTS];
static int list_count;
static uint32_t *data;
static volatile uint32_t *finished;
// The last is on the second device. `list` is the immediate one, or the regular one that is being recorded.
static struct queue {
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t list;
    ze_fence_handle_t fence;
    ze_device_handle_t device;
} queues[QUEUES], *current = queues;
static const ze_group_count_t ONE = {1, 1, 1};

static ze_command_list_handle_t new_list(void) {
    OK(ze.CommandList.pfnCreate(context, current->device, DESC(ze_command_list_desc_t, COMMAND_LIST_DESC),
                                &lists[list_count]));
    return lists[list_count++];
}

static ze_command_list_handle_t list(void) {
    return current->list ? current->list : (current->list = new_list());
}

static ze_event_handle_t event(long index) { return index < 0 ? NULL : events[index]; }

static void set_arguments(long micros) {
    uint32_t salt = 1, rounds = 100 * micros;
    OK(zeKernelSetArgumentValue(churn, 0, sizeof data, &data));
    OK(zeKernelSetArgumentValue(churn, 1, sizeof salt, &salt));
    OK(zeKernelSetArgumentValue(churn, 2, sizeof rounds, &rounds));
    OK(zeKernelSetArgumentValue(churn, 3, sizeof finished, &finished));
}

static void submit(ze_fence_handle_t fence) {
    if (is_immediate)
        return;
    OK(zeCommandListClose(list()));
    OK(ze.CommandQueue.pfnExecuteCommandLists(current->queue, 1, &current->list, fence));
    current->list = NULL;
}

static void launch(long micros, long wait, long signal) {
    set_arguments(micros);
    ze_event_handle_t awaited = event(wait);
    OK(ze.CommandList.pfnAppendLaunchKernel(list(), churn, &ONE, event(signal), wait >= 0, &awaited));
}

static void drain(void) {
    if (!is_immediate) {
        OK(ze.CommandQueue.pfnSynchronize(current->queue, UINT64_MAX));
        return;
    }
    OK(ze.CommandList.pfnAppendBarrier(list(), events[HIDDEN - 1], 0, NULL));
    OK(ze.Event.pfnHostSynchronize(events[HIDDEN - 1], UINT64_MAX));
    OK(ze.Event.pfnHostReset(events[HIDDEN - 1]));
}

static void *execute_share(void *share) {
    for (int index = 0; index < SHARE; index++)
        OK(ze.CommandQueue.pfnExecuteCommandLists(current->queue, 1, (ze_command_list_handle_t *)share + index,
                                                  NULL));
    return NULL;
}

// Several threads execute lists of one kernel on one command queue.
static void crowd(void) {
    pthread_t threads[THREADS];
    ze_command_list_handle_t *first = &lists[list_count];
    for (int index = 0; index < THREADS * SHARE; index++, current->list = NULL) {
        launch(50, -1, -1);
        OK(zeCommandListClose(list()));
    }
    for (int index = 0; index < THREADS; index++)
        OK(pthread_create(&threads[index], NULL, execute_share, first + index * SHARE));
    for (int index = 0; index < THREADS; index++)
        OK(pthread_join(threads[index], NULL));
}

static void find(const char *route) {
    loader = dlopen("libze_loader.so.1", RTLD_NOW);
    by_tables = !strcmp(route, "tables");
#define FIND(table, name)                                                                                    \
    if (by_tables)                                                                                           \
        OK(zeGet##table##ProcAddrTable(ZE_API_VERSION_CURRENT, &ze.table));                                  \
    else                                                                                                     \
        ze.table.pfn##name = strcmp(route, "dlsym") ? ze##table##name : dlsym(loader, "ze" #table #name);
    ROUTED(FIND)
}

static void start(const char *kind, const char *route) {
    OK(zeInit(0));
    find(route);
    OK(zeDriverGet(&(uint32_t){1}, &driver));
    OK(zeDeviceGet(driver, &(uint32_t){2}, devices));
    OK(zeContextCreate(driver, DESC(ze_context_desc_t, CONTEXT_DESC), &context));
    ze_module_handle_t module;
    static const uint8_t code[] = {SPIR_V};
    OK(zeModuleCreate(context, devices[0],
                      DESC(ze_module_desc_t, MODULE_DESC, .inputSize = sizeof code, .pInputModule = code),
                      &module, NULL));
    OK(zeKernelCreate(module, DESC(ze_kernel_desc_t, KERNEL_DESC, .pKernelName = "churn"), &churn));
    OK(zeMemAllocHost(context, DESC(ze_host_mem_alloc_desc_t, HOST_MEM_ALLOC_DESC), 64, 4, (void **)&data));
    finished = data + 15;
    for (int hidden = 0; hidden < 2; hidden++) {
        uint32_t flags = hidden ? 0 : ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
        ze_event_pool_desc_t *desc = DESC(ze_event_pool_desc_t, EVENT_POOL_DESC, .flags = flags);
        desc->count = EVENTS;
        OK(ze.EventPool.pfnCreate(context, desc, 0, NULL, &pools[hidden]));
    }
    for (uint32_t index = 0; index < EVENTS; index++)
        OK(ze.Event.pfnCreate(pools[index == HIDDEN], DESC(ze_event_desc_t, EVENT_DESC, .index = index),
                              &events[index]));
    is_immediate = !strstr(kind, "queue");
    ze_command_queue_desc_t *desc = DESC(ze_command_queue_desc_t, COMMAND_QUEUE_DESC);
    bool waits = strstr(kind, "synchronous");
    desc->mode = waits ? ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS : ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
    desc->flags = is_immediate && !strstr(kind, "unordered") ? IN_ORDER : 0;
    for (struct queue *queue = queues; queue < queues + QUEUES; queue++) {
        queue->device = devices[queue == &queues[QUEUES - 1]];
        if (is_immediate) {
            OK(ze.CommandList.pfnCreateImmediate(context, queue->device, desc, &queue->list));
            continue;
        }
        OK(ze.CommandQueue.pfnCreate(context, queue->device, desc, &queue->queue));
        OK(zeFenceCreate(queue->queue, DESC(ze_fence_desc_t, FENCE_DESC), &queue->fence));
    }
}

// Destroys every object, which shows the driver whether xsched has left any of its own behind.
static void tidy(void) {
    for (current = queues; current < queues + QUEUES; current++) {
        if (is_immediate) {
            OK(ze.CommandList.pfnDestroy(current->list));
            continue;
        }
        OK(ze.Fence.pfnDestroy(current->fence));
        OK(ze.CommandQueue.pfnDestroy(current->queue));
    }
    while (list_count)
        OK(ze.CommandList.pfnDestroy(lists[--list_count]));
    for (int index = 0; index < EVENTS; index++)
        OK(ze.Event.pfnDestroy(events[index]));
    OK(zeEventPoolDestroy(pools[0]));
    OK(zeEventPoolDestroy(pools[1]));
    OK(zeContextDestroy(context));
}

#include "commands.c"
#include "xqueue.c"

static char said[1024];

static void say(unsigned number) { sprintf(said + strlen(said), *said ? " %u" : "%u", number); }

// Numbers that are left out are -1, which for an event means none, and for a timeout in nanoseconds for ever.
static void take(char *step) {
    char verb[32] = "";
    long a = -1, b = -1, c = -1, d = -1;
    sscanf(step, "%31s %ld %ld %ld %ld", verb, &a, &b, &c, &d);
#define ON(name) else if (!strcmp(verb, name))
    if (!*verb) return;
    ON("use") current = &queues[a];
    // On a command queue, these are only recorded until `submit`.
    ON("launch") launch(a, b, c);
    ON("await") OK(zeCommandListAppendWaitOnEvents(list(), 1, &events[a]));
    ON("raise") OK(zeCommandListAppendSignalEvent(list(), events[a]));
    ON("clear") OK(zeCommandListAppendEventReset(list(), events[a]));
    ON("submit") submit(NULL);
    ON("defer-fenced") OK(XSCHED(XQueueSubmit, xqueue, callback(current->fence)));
    ON("submit-fenced") submit(current->fence);
    ON("kernels") for (; a > 0; a--, submit(NULL)) launch(b, c, d);
    ON("cooperative") {
        set_arguments(1);
        OK(zeCommandListAppendLaunchCooperativeKernel(list(), churn, &ONE, NULL, 0, NULL));
    }
    ON("crowd") crowd();
    ON("signal") OK(ze.Event.pfnHostSignal(events[a]));
    ON("reset") OK(ze.Event.pfnHostReset(events[a]));
    ON("reset-fence") OK(ze.Fence.pfnReset(current->fence));
    ON("event") say(ze.Event.pfnHostSynchronize(events[a], b));
    ON("fence") say(ze.Fence.pfnHostSynchronize(current->fence, a));
    ON("queue") say(ze.CommandQueue.pfnSynchronize(current->queue, a));
    ON("list") say(NEWER(CommandList, 28, zeCommandListHostSynchronize, list(), a));
    ON("finished") say(*finished);
    ON("drain") drain();
    ON("tidy") tidy();
    ON("each") say(append_each(a));
    ON("signalled") say(count_signalled());
    ON("capture") capture(a);
    ON("replay") replay();
    ON("construct") say(construct(a));
    ON("manage") manage();
    ON("adopt") say(XSCHED(XQueueGet, &xqueue, native()));
    ON("priority") OK(XSCHED(XHintPriority, xqueue, (int32_t)a));
    ON("suspend") OK(XSCHED(XQueueSuspend, xqueue, 0L));
    ON("resume") OK(XSCHED(XQueueResume, xqueue, 0L));
    ON("defer") while (a--) OK(XSCHED(XQueueSubmit, xqueue, callback(NULL)));
    ON("wait-all") say(XSCHED(XQueueWaitAll, xqueue));
    ON("bypass") OK(XSCHED(HwQueueLaunch, hwqueue, callback(NULL)) || XSCHED(HwQueueSynchronize, hwqueue));
    else exit(fprintf(stderr, "there is no step %s\n", verb) > 0);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    start(argv[1], argv[2]);
    setlinebuf(stdout);
    for (char line[1024]; fgets(line, sizeof line, stdin); *said = 0) {
        for (char *rest = line, *step; (step = strsep(&rest, ","));)
            take(step);
        puts(*said ? said : "ok");
    }
}

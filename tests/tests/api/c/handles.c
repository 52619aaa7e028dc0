// Handles that are no good, and the messages about them.
#include "work.h"

static void require_no_xqueue(XQueueHandle xq, HwCommandHandle command) {
    XQueueState state;
    int64_t count;
    NOT_FOUND(XQueueSetPreemptLevel(xq, kPreemptLevelBlock));
    NOT_FOUND(XQueueSetLaunchConfig(xq, 4, 2));
    NOT_FOUND(XQueueSubmit(xq, command));
    NOT_FOUND(XQueueWait(xq, command));
    NOT_FOUND(XQueueWaitAll(xq));
    NOT_FOUND(XQueueQuery(xq, &state));
    NOT_FOUND(XQueueSuspend(xq, kQueueSuspendFlagNone));
    NOT_FOUND(XQueueResume(xq, kQueueResumeFlagNone));
    NOT_FOUND(XQueueProfileHwCommandCount(xq, &count));
    NOT_FOUND(XHintPriority(xq, 1));
    NOT_FOUND(XHintUtilization(xq, 1));
    NOT_FOUND(XHintLaxity(xq, 1, 1, 1));
    NOT_FOUND(XHintDeadline(xq, 1));
    NOT_FOUND(XQueueDestroy(xq));
}

static void require_no_hw_queue(HwQueueHandle hwq, HwCommandHandle command) {
    XQueueHandle xq;
    NOT_FOUND(XQueueCreate(&xq, hwq, 1, kQueueCreateFlagNone));
    NOT_FOUND(XQueueGet(&xq, hwq));
    NOT_FOUND(HwQueueLaunch(hwq, command));
    NOT_FOUND(HwQueueSynchronize(hwq));
    NOT_FOUND(HwQueueDestroy(hwq));
}

static void require_no_command(HwCommandHandle command, struct queue *queue) {
    NOT_FOUND(XQueueSubmit(queue->xq, command));
    NOT_FOUND(HwQueueLaunch(queue->hwq, command));
    NOT_FOUND(HwCommandDestroy(command));
}

static struct {
    struct queue *live, *stale;
    HwCommandHandle live_command, stale_command;
} samples;

static void *try_bad_handles(void *) {
    struct queue *live = samples.live, *stale = samples.stale;
    const uint64_t of_this_process = live->xq, of_another = of_this_process ^ 1ULL << 48;
    const uint64_t handles[] = {
        0,         1,          UINT64_MAX,           (uintptr_t)&samples, of_another,
        stale->xq, stale->hwq, samples.stale_command, live->xq,           live->hwq,
        samples.live_command,
    };
    for (size_t i = 0; i < COUNT(handles); i++) {
        if (handles[i] != live->xq)
            require_no_xqueue(handles[i], samples.live_command);
        if (handles[i] != live->hwq)
            require_no_hw_queue(handles[i], samples.live_command);
        if (handles[i] != samples.live_command)
            require_no_command(handles[i], live);
        if (handles[i] != samples.live_command && handles[i] != samples.stale_command)
            NOT_FOUND(XQueueWait(live->xq, handles[i]));
    }
    return NULL;
}

SCENARIO(stale_null_and_foreign_handles_are_not_found) {
    struct queue *stale = samples.stale = new_queue(1);
    OK(HwCommandDestroy(samples.stale_command = new_step(stale, 0, 0)));
    OK(XQueueDestroy(stale->xq));
    OK(HwQueueDestroy(stale->hwq));
    struct queue *live = samples.live = new_queue(1);
    samples.live_command = new_step(live, next_salt(live), 0);
    on_four_threads(try_bad_handles, NULL);
    OK(XQueueSubmit(live->xq, samples.live_command));
    OK(XQueueWaitAll(live->xq));
    REQUIRE_ALL_RAN(live);
}

SCENARIO(null_pointers_are_invalid) {
    struct queue *queue = new_queue(1);
    HwCommandHandle command;
    INVALID(XQueueCreate(NULL, queue->hwq, 1, kQueueCreateFlagNone));
    INVALID(XQueueGet(NULL, queue->hwq));
    INVALID(XQueueQuery(queue->xq, NULL));
    INVALID(XQueueProfileHwCommandCount(queue->xq, NULL));
    INVALID(HwCommandCreateCallback(NULL, give_result, NULL));
    INVALID(HwCommandCreateCallback(&command, NULL, NULL));
    INVALID(XGetProcessPriority(NULL));
    INVALID(XIsPreloaded(NULL));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

static void fail_while_the_thread_ends(void *) {
    COMPARE(XQueueWaitAll(0), ==, kXSchedErrorNotFound);
    REQUIRE(XGetLastError());
}

static void *fail_on_a_new_thread(void *) {
    REQUIRE(!strcmp(XGetLastError(), ""));
    NOT_FOUND(HwQueueDestroy(0xfeed));
    REQUIRE(strstr(XGetLastError(), "feed"));
    pthread_key_t key;
    pthread_key_create(&key, fail_while_the_thread_ends);
    pthread_setspecific(key, "set");
    return NULL;
}

SCENARIO(the_last_error_is_the_threads_own_and_says_why) {
    struct queue *queue = new_queue(1);
    INVALID(XQueueSetLaunchConfig(queue->xq, 41, 57));
    on_four_threads(fail_on_a_new_thread, NULL);
    REQUIRE(strstr(XGetLastError(), "41") && strstr(XGetLastError(), "57"));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

static atomic_uint accepted, destructions;

// Whatever is accepted runs, and whatever is refused is still the caller's.
static void *use_until_destroyed(void *data) {
    struct queue *queue = data;
    for (int i = 0;; i++) {
        HwCommandHandle command = new_step(queue, 0, 0);
        XResult result = XQueueSubmit(queue->xq, command);
        if (result != kXSchedSuccess) {
            COMPARE(result, ==, kXSchedErrorNotFound);
            OK(HwCommandDestroy(command));
            return NULL;
        }
        if (++accepted >= 20)
            result = XQueueDestroy(queue->xq), destructions += result == kXSchedSuccess;
        else if (i % 3 == 0)
            result = XQueueWait(queue->xq, command);
        else if (i % 3 == 1)
            result = XHintPriority(queue->xq, i);
        else
            result = XQueueSuspend(queue->xq, 0) ?: XQueueResume(queue->xq, 0);
        REQUIRE(result == kXSchedSuccess || result == kXSchedErrorNotFound);
    }
}

SCENARIO(a_queue_may_be_destroyed_while_threads_use_it) {
    struct queue *queue = new_queue(1);
    for (unsigned round = 1; round <= 40; round++) {
        unsigned before = finished(queue);
        accepted = 0;
        OK(XQueueCreate(&queue->xq, queue->hwq, 1 + round % 2, kQueueCreateFlagNone));
        on_four_threads(use_until_destroyed, queue);
        COMPARE(destructions, ==, round);
        COMPARE(finished(queue) - before, ==, accepted);
        COMPARE(queue->finalized, ==, finished(queue) + 4 * round);
    }
}

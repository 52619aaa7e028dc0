// What only a custom device has.
#include "work.h"

static XResult fail_to_synchronize(HwQueueHandle, void *) {
    return kXSchedErrorHardware;
}

SCENARIO(a_custom_queue_needs_a_name_and_reports_failures) {
    struct queue *queue = new_native_queue();
    INVALID(HwQueueCreateCustom(NULL, "abacus", NULL, NULL));
    INVALID(HwQueueCreateCustom(&queue->hwq, NULL, NULL, NULL));
    INVALID(HwQueueCreateCustom(&queue->hwq, "", NULL, NULL));
    OK(HwQueueCreateCustom(&queue->hwq, "abacus", fail_to_synchronize, NULL));
    GIVES(kXSchedErrorHardware, HwQueueSynchronize(queue->hwq));
    OK(XQueueCreate(&queue->xq, queue->hwq, 1, kQueueCreateFlagNone));
    submit(queue, 40);
    GIVES(kXSchedErrorHardware, XQueueWaitAll(queue->xq));
    XQueueDestroy(queue->xq);
    OK(HwQueueDestroy(queue->hwq));
}

SCENARIO(a_destroyed_queue_is_never_synchronized) {
    struct queue *queue = new_queue(1);
    struct engine *engine = queue->native;
    submit_slow(queue, 20);
    OK(XQueueDestroy(queue->xq));
    OK(HwQueueDestroy(queue->hwq));
    unsigned waits = engine->waits;
    let_work_escape();
    COMPARE(engine->waits, ==, waits);
}

// The child has none of its parent's handles, and makes its own.
SCENARIO(a_child_starts_afresh) {
    struct queue *busy = new_queue(1), *held = new_queue(1);
    keep_busy(busy);
    OK(XQueueSuspend(held->xq, kQueueSuspendFlagNone));
    submit(held, 5);
    HwCommandHandle command = new_step(held, 0, 0);
    for (int i = 0; i < 5; i++) {
        advance(busy, 1);
        int status;
        pid_t child = fork();
        if (!child) {
            struct queue *own = new_queue(1);
            HwCommandHandle last = submit(own, 20);
            NOT_FOUND(XQueueWaitAll(busy->xq));
            NOT_FOUND(XQueueResume(held->xq, kQueueResumeFlagNone));
            NOT_FOUND(HwQueueSynchronize(busy->hwq));
            NOT_FOUND(XQueueSubmit(own->xq, command));
            OK(XQueueWait(own->xq, last));
            REQUIRE_ALL_RAN(own);
            COMPARE(held->finalized, ==, 0);
            exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    stop(busy);
    OK(XQueueDestroy(held->xq));
    REQUIRE_ALL_RAN(held);
}

// With an argument, another queue then loses its place while it is suspended, and the library warns.
SCENARIO(a_refused_hint_changes_nothing) {
    struct queue *queue = new_queue(1), *last = new_queue(1);
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    OK(XQueueWait(last->xq, submit(last, 1)));
    OK(XQueueSuspend(new_queue(1)->xq, kQueueSuspendFlagNone));
    OK(XHintPriority(last->xq, 1));
    // With the suspended queue and the last one, these are the 255 units that a process may have beside its main one.
    for (int priority = 2; priority < 255; priority++) {
        HwQueueHandle native;
        XQueueHandle filler;
        OK(HwQueueCreateCustom(&native, "abacus", NULL, NULL));
        OK(XQueueCreate(&filler, native, kPreemptLevelBlock, kQueueCreateFlagNone));
        OK(XHintPriority(filler, priority));
    }
    GIVES(kXSchedErrorNotAllowed, XHintPriority(queue->xq, -1));
    OK(XQueueSetPreemptLevel(queue->xq, kPreemptLevelDeactivate));
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    if (given[0]) {
        OK(XQueueSuspend(last->xq, kQueueSuspendFlagNone));
        OK(XHintPriority(queue->xq, -1));
        OK(XQueueResume(last->xq, kQueueResumeFlagNone));
        OK(XQueueWait(last->xq, submit(last, 1)));
    }
}

static atomic_uint is_asleep, finalized, destructed;

static XResult sleep_until_cancelled(HwQueueHandle, void *) {
    for (is_asleep = 1;;)
        pause();
    return kXSchedSuccess;
}

static void note_finalizer(void *) {
    finalized++;
}

static void *launch_sleeper(void *data) {
    struct queue *queue = data;
    HwCommandHandle command;
    OK(HwCommandCreateCallbackEx(&command, sleep_until_cancelled, note_finalizer, NULL));
    getenv("XSCHED_DISABLE") ? XQueueSubmit(queue->xq, command) : HwQueueLaunch(queue->hwq, command);
    return NULL;
}

static XResult cancel_own_thread(HwQueueHandle, void *) {
    pthread_cancel(pthread_self());
    usleep(1000);
    return kXSchedSuccess;
}

static void *call_though_cancelled(void *data) {
    struct queue *queue = data;
    pthread_cancel(pthread_self());
    if (!getenv("XSCHED_DISABLE")) {
        submit_slow(queue, 5);
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagMaskAll));
        OK(XQueueDestroy(queue->xq));
    }
    pthread_testcancel();
    return NULL;
}

SCENARIO(a_thread_may_be_cancelled_in_a_call_or_a_callback) {
    struct queue *queue = new_queue(1);
    void *result;
    pthread_t thread = start_thread(launch_sleeper, queue);
    UNTIL(is_asleep);
    pthread_cancel(thread);
    REQUIRE(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && finalized == 1);
    if (!getenv("XSCHED_DISABLE"))
        OK(XQueueWait(queue->xq, submit_callback(queue, cancel_own_thread, NULL)));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    REQUIRE(!pthread_join(start_thread(call_though_cancelled, queue), &result) && result == PTHREAD_CANCELED);
}

static pthread_mutex_t destructors_lock = PTHREAD_MUTEX_INITIALIZER;

static void destruct(void *) {
    given[0] ? pthread_mutex_lock(&destructors_lock) : usleep(2500000);
    destructed = 1;
}

static XResult keep_in_thread(HwQueueHandle, void *) {
    pthread_key_t key;
    REQUIRE(!pthread_key_create(&key, destruct) && !pthread_setspecific(key, "set"));
    return kXSchedSuccess;
}

// With an argument, the destructor needs a lock that the destroying thread holds.
SCENARIO(destroying_a_queue_waits_for_its_threads_destructors_unless_they_wait_for_it) {
    struct queue *queue = new_queue(1);
    submit_callback(queue, keep_in_thread, NULL);
    pthread_mutex_lock(&destructors_lock);
    OK(XQueueDestroy(queue->xq));
    COMPARE(destructed, ==, !given[0]);
}

SCENARIO(a_callback_that_never_returns) {
    struct queue *queue = new_queue(1);
    submit_callback(queue, sleep_until_cancelled, NULL);
    submit(queue, 1);
}

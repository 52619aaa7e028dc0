// Submitting, launching and waiting for commands.
#include "work.h"

SCENARIO(commands_run_once_and_in_order) {
    struct queue *queue = new_queue(given[0] ?: 1);
    OK(XQueueWaitAll(queue->xq));
    submit(queue, 200);
    COMPARE(count_of(queue), ==, 200);
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
    COMPARE(state_of(queue), ==, kQueueStateIdle);
    COMPARE(count_of(queue), ==, 200);
}

SCENARIO(a_queue_becomes_idle_though_nobody_waits) {
    struct queue *queue = new_queue(1);
    submit_blocker(queue);
    submit(queue, 3);
    let_work_escape();
    COMPARE(state_of(queue), ==, kQueueStateReady);
    unblock(queue);
    UNTIL(state_of(queue) == kQueueStateIdle);
    REQUIRE_ALL_RAN(queue);
}

static void *submit_and_wait(void *data) {
    struct queue *queue = data;
    for (int i = 0; i < 50; i++) {
        unsigned before = finished(queue);
        OK(XQueueWait(queue->xq, submit_step(queue, 0, 0)));
        COMPARE(finished(queue), >, before);
    }
    return NULL;
}

SCENARIO(threads_share_a_queue) {
    struct queue *queue = new_queue(2);
    on_four_threads(submit_and_wait, queue);
    COMPARE(finished(queue), ==, 200);
}

SCENARIO(a_wait_for_one_command_ignores_later_ones) {
    struct queue *queue = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    HwCommandHandle first = submit_step(queue, 0, 20000);
    submit_blocker(queue);
    HwCommandHandle last = submit(queue, 1);
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    OK(XQueueWait(queue->xq, first));
    COMPARE(finished(queue), ==, 1);
    unblock(queue);
    OK(XQueueWait(queue->xq, last));
    COMPARE(finished(queue), ==, 2);
}

SCENARIO(a_submitted_handle_is_good_only_for_waiting) {
    struct queue *queue = new_queue(1), *other = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    HwCommandHandle command = submit(queue, 1);
    for (int has_ended = 0; has_ended < 2; has_ended++) {
        NOT_FOUND(XQueueSubmit(queue->xq, command));
        NOT_FOUND(XQueueSubmit(other->xq, command));
        NOT_FOUND(HwQueueLaunch(queue->hwq, command));
        NOT_FOUND(HwCommandDestroy(command));
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        OK(XQueueWait(queue->xq, command));
        REQUIRE_ALL_RAN(queue);
    }
    OK(XQueueWait(queue->xq, submit(queue, 3000)));
    OK(XQueueWait(queue->xq, command));
    REQUIRE(XQueueWait(queue->xq, new_step(queue, 0, 0)) != kXSchedSuccess);
}

SCENARIO(a_long_history_hides_no_foreign_command) {
    struct queue *queue = new_queue(1);
    HwCommandHandle own = submit(queue, 1);
    struct queue *other = new_queue(1);
    OK(XQueueSuspend(other->xq, kQueueSuspendFlagNone));
    HwCommandHandle foreign = submit(other, 1), unsubmitted = new_step(queue, 0, 0);
    OK(XQueueWait(queue->xq, submit(queue, 1500)));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    OK(XQueueWait(queue->xq, own));
    NOT_FOUND(XQueueWait(queue->xq, foreign));
    NOT_FOUND(XQueueWait(queue->xq, unsubmitted));
    NOT_FOUND(XQueueWait(queue->xq, other->hwq));
    OK(XQueueResume(other->xq, kQueueResumeFlagNone));
    OK(XQueueWait(other->xq, foreign));
    OK(HwCommandDestroy(unsubmitted));
    OK(XQueueWait(other->xq, submit(other, 1500)));
    OK(XQueueWait(other->xq, submit(other, 1)));
    OK(XQueueWait(other->xq, foreign));
    NOT_FOUND(XQueueWait(queue->xq, foreign));
    NOT_FOUND(XQueueWait(queue->xq, unsubmitted));
    NOT_FOUND(XQueueWait(other->xq, own + 1500));
    REQUIRE_ALL_RAN(other);
}

static XResult note_thread(HwQueueHandle, void *thread) {
    *(pthread_t *)thread = pthread_self();
    return kXSchedSuccess;
}

SCENARIO(a_direct_launch_is_unscheduled_and_on_this_thread) {
    struct queue *queue = new_queue(1);
    HwCommandHandle command = new_step(queue, 0, 20000);
    OK(HwQueueLaunch(queue->hwq, command));
    NOT_FOUND(HwQueueLaunch(queue->hwq, command));
    OK(HwQueueSynchronize(queue->hwq));
    COMPARE(finished(queue), ==, 1);

    pthread_t thread = pthread_self();
    OK(XQueueWait(queue->xq, submit_callback(queue, note_thread, &thread)));
    REQUIRE(!pthread_equal(thread, pthread_self()));
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    submit(queue, 1);
    OK(HwCommandCreateCallback(&command, note_thread, &thread));
    OK(HwQueueLaunch(queue->hwq, command));
    REQUIRE(pthread_equal(thread, pthread_self()));
    OK(HwQueueLaunch(queue->hwq, new_step(queue, 0, 0)));
    OK(HwQueueSynchronize(queue->hwq));
    COMPARE(finished(queue), ==, 2);

    OK(HwCommandCreateCallback(&command, give_result, (void *)kXSchedErrorBadResponse));
    GIVES(kXSchedErrorBadResponse, HwQueueLaunch(queue->hwq, command));
}

SCENARIO(the_next_wait_returns_a_failure) {
    struct queue *queue = new_queue(1);
    submit(queue, 2);
    submit_callback(queue, give_result, (void *)kXSchedErrorHardware);
    submit(queue, 2);
    GIVES(kXSchedErrorHardware, XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
    OK(XQueueWaitAll(queue->xq));
    HwCommandHandle failing = submit_callback(queue, give_result, (void *)kXSchedErrorNotAllowed);
    GIVES(kXSchedErrorNotAllowed, XQueueWait(queue->xq, failing));
    GIVES((XResult)-30, XQueueWait(queue->xq, submit_callback(queue, give_result, (void *)-30)));
    REQUIRE(strstr(XGetLastError(), "returned -30"));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

static XResult count_in_thread(HwQueueHandle, void *count) {
    static _Thread_local unsigned own;
    *(unsigned *)count = ++own;
    return kXSchedSuccess;
}

static atomic_bool has_thread_ended;

static void note_thread_end(void *) {
    has_thread_ended = true;
}

static XResult await_thread_end(HwQueueHandle, void *) {
    static pthread_key_t key;
    REQUIRE(!pthread_key_create(&key, note_thread_end) && !pthread_setspecific(key, &key));
    return kXSchedSuccess;
}

SCENARIO(callbacks_share_one_thread_that_ends_with_the_queue) {
    struct queue *queue = new_queue(1);
    unsigned count = 0;
    submit_callback(queue, await_thread_end, NULL);
    for (unsigned round = 1; round <= 2; round++) {
        OK(XQueueWait(queue->xq, submit_callback(queue, count_in_thread, &count)));
        COMPARE(count, ==, round);
        let_work_escape();
    }
    REQUIRE(!has_thread_ended);
    OK(XQueueDestroy(queue->xq));
    REQUIRE(has_thread_ended);
}

SCENARIO(a_failure_that_no_wait_returned) {
    struct queue *queue = new_queue(1);
    submit_callback(queue, give_result, (void *)kXSchedErrorHardware);
    OK(XQueueDestroy(queue->xq));
}

static void count_up(void *count) {
    ++*(atomic_uint *)count;
}

static XResult fail_before_finalizer(HwQueueHandle, void *count) {
    COMPARE(*(atomic_uint *)count, ==, 0);
    return kXSchedErrorHardware;
}

SCENARIO(a_finalizer_runs_exactly_once) {
    struct queue *queue = new_queue(2);
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    COMPARE(queue->finalized, ==, 1);
    OK(HwQueueLaunch(queue->hwq, new_step(queue, 0, 0)));
    COMPARE(queue->finalized, ==, 2);

    // A command that is refused stays the caller's.
    HwCommandHandle command = new_step(queue, 0, 0);
    NOT_FOUND(XQueueSubmit(0, command));
    NOT_FOUND(HwQueueLaunch(0, command));
    COMPARE(queue->finalized, ==, 2);
    OK(HwCommandDestroy(command));
    NOT_FOUND(HwCommandDestroy(command));
    COMPARE(queue->finalized, ==, 3);

    atomic_uint count = 0;
    INVALID(HwCommandCreateCallbackEx(NULL, give_result, count_up, &count));
    INVALID(HwCommandCreateCallbackEx(&command, NULL, count_up, &count));
    OK(HwCommandCreateCallbackEx(&command, fail_before_finalizer, count_up, &count));
    OK(XQueueSubmit(queue->xq, command));
    GIVES(kXSchedErrorHardware, XQueueWaitAll(queue->xq));
    OK(HwCommandCreateCallbackEx(&command, give_result, NULL, NULL));
    OK(XQueueSubmit(queue->xq, command));
    OK(XQueueDestroy(queue->xq));
    COMPARE(count, ==, 1);
    COMPARE(queue->finalized, ==, 3);
    COMPARE(queue->launched, ==, 2);
}

static XResult use_own_queue(HwQueueHandle, void *data) {
    struct queue *queue = data;
    COMPARE(state_of(queue), ==, kQueueStateReady);
    GIVES(kXSchedErrorNotAllowed, XQueueWaitAll(queue->xq));
    GIVES(kXSchedErrorNotAllowed, XQueueDestroy(queue->xq));
    GIVES(kXSchedErrorNotAllowed, XQueueSuspend(queue->xq, kQueueSuspendFlagWaitAll));
    OK(XHintPriority(queue->xq, 1));
    submit(queue, 1);
    return kXSchedSuccess;
}

static void submit_another(void *queue) {
    submit(queue, 1);
}

SCENARIO(callbacks_may_use_the_api_but_not_wait_for_themselves) {
    struct queue *queue = new_queue(2);
    OK(XQueueWait(queue->xq, submit_callback(queue, use_own_queue, queue)));
    OK(XQueueWaitAll(queue->xq));
    HwCommandHandle command;
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    OK(HwCommandCreateCallbackEx(&command, use_own_queue, submit_another, queue));
    OK(XQueueSubmit(queue->xq, command));
    OK(XQueueResume(queue->xq, kQueueResumeFlagDropCommands));
    UNTIL(finished(queue) == 2);
    REQUIRE_ALL_RAN(queue);
}

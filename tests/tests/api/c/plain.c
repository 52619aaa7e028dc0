// Queues of a driver that the library knows, and the program's own calls on them.
#include "work.h"

SCENARIO(a_constructor_waits_and_gives_the_native_pointer) {
    struct queue *queue = new_native_queue();
    HwQueueHandle again;
    INVALID(make_hw_queue(queue, NULL));
    launch_step(queue, 0, 30000);
    OK(make_hw_queue(queue, &queue->hwq));
    COMPARE(finished(queue), ==, 1);
    OK(make_hw_queue(queue, &again));
    REQUIRE(queue->hwq == (uintptr_t)queue->native && again == queue->hwq);
    OK(HwQueueDestroy(queue->hwq));
    NOT_FOUND(HwQueueSynchronize(queue->hwq));
    OK(make_hw_queue(queue, &again));
    OK(XQueueCreate(&queue->xq, again, 1, kQueueCreateFlagNone));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

SCENARIO(level_2_stops_launched_commands) {
    struct queue *queue = new_queue(2);
    OK(XQueueSetLaunchConfig(queue->xq, 16, 1));
    submit_blocker(queue);
    submit(queue, 10);
    let_work_escape();
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    unblock(queue);
    let_work_escape();
    COMPARE(finished(queue), <=, 2);
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

// The argument says whether the work goes round the library, by HwQueueLaunch.
SCENARIO(a_suspension_waits_for_work_that_was_not_submitted) {
    struct queue *queue = new_queue(2);
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    for (int i = 0; i < 2; i++) {
        if (given[0])
            OK(HwQueueLaunch(queue->hwq, new_step(queue, 0, 60000)));
        else
            launch_step(queue, 0, 60000);
        if (given[0] && i)
            submit(queue, 1);
        usleep(10000);
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagSyncHwQueue));
        unsigned at_suspension = finished(queue);
        usleep(100000);
        COMPARE(finished(queue), ==, at_suspension);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        OK(XQueueWaitAll(queue->xq));
    }
}

// The scenarios from here on need the hooks.

SCENARIO(plain_and_submitted_commands_keep_their_order) {
    struct queue *queue = new_queue(given[0] ?: 1);
    for (int i = 0; i < 30; i++) {
        submit(queue, 3);
        launch_plainly(queue, 2);
    }
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
    COMPARE(count_of(queue), ==, 150);
}

SCENARIO(a_plain_launch_on_a_suspended_queue_returns_and_is_held) {
    for (int level = 1; level <= 3; level++) {
        struct queue *queue = new_queue(level), *sibling = new_native_queue();
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
        launch_plainly(queue, 50);
        COMPARE(state_of(queue), ==, kQueueStateReady);
        launch_plainly(sibling, 50);
        wait_natively(sibling);
        REQUIRE_ALL_RAN(sibling);
        REQUIRE_STANDS_STILL(queue, 0);
        OK(XQueueResume(queue->xq, level > 1 ? kQueueResumeFlagDropCommands : kQueueResumeFlagNone));
        OK(XQueueWaitAll(queue->xq));
        REQUIRE_ALL_RAN(queue);
    }
}

SCENARIO(suspension_flags_wait_for_plain_launches) {
    struct queue *queue = new_queue(1);
    for (unsigned round = 1; round <= 2; round++) {
        launch_step(queue, 0, 30000);
        OK(XQueueSuspend(queue->xq, round == 1 ? kQueueSuspendFlagWaitAll : kQueueSuspendFlagWaitIdle));
        COMPARE(finished(queue), ==, round);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    }
}

static atomic_bool is_over;
static atomic_uint launches;

static void *launch_and_wait(void *queue) {
    adopt_thread();
    while (!is_over) {
        for (int i = 0; i < 100; i++, launches++)
            launch_step(queue, 0, 0);
        wait_natively(queue);
    }
    return NULL;
}

// Where two calls overlap, the driver may put a command that needed no gate behind one that got one.
SCENARIO(a_suspension_that_waits_ends_while_threads_launch) {
    struct queue *queue = new_queue(2);
    pthread_t threads[] = {start_thread(launch_and_wait, queue), start_thread(launch_and_wait, queue)};
    for (int round = 0; round < 100; round++) {
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagSyncHwQueue));
        unsigned at_suspension = finished(queue);
        usleep(2000);
        COMPARE(finished(queue), ==, at_suspension);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        usleep(200);
    }
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    COMPARE(finished(queue), ==, launches);
}

static void *launch_some(void *queue) {
    adopt_thread();
    for (int i = 0; i < 40; i++)
        launch_step(queue, 0, 0);
    return NULL;
}

static void *unblock_late(void *queue) {
    usleep(1300000);
    unblock(queue);
    return NULL;
}

// The argument says whether the queue is suspended already.
SCENARIO(a_suspension_waits_for_a_long_kernel_after_threads_have_launched) {
    struct queue *queue = new_queue(2);
    launch_blocker(queue);
    on_four_threads(launch_some, queue);
    let_work_escape();
    if (given[0])
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    pthread_t unblocker = start_thread(unblock_late, queue);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagSyncHwQueue));
    unsigned seen = queue->words->seen, at_suspension = finished(queue);
    pthread_join(unblocker, NULL);
    REQUIRE_STANDS_STILL(queue, at_suspension);
    COMPARE(queue->words->seen, ==, seen);
    OK(XQueueDestroy(queue->xq));
    COMPARE(finished(queue), ==, 160);
}

// The argument says whether the other queue is suspended before the wait for it is made.
SCENARIO(a_suspension_does_not_wait_for_a_suspended_sibling) {
    struct queue *first = new_queue(2), *waiter = new_queue(2);
    for (int i = 0; i < 20; i++) {
        launch_plainly(waiter, 3);
        OK(XQueueWaitAll(waiter->xq));
    }
    if (given[0])
        OK(XQueueSuspend(first->xq, kQueueSuspendFlagNone));
    for (int i = 0; i < 20; i++)
        launch_step(first, 0, 10000);
    launch_plainly(waiter, 1);
    follow(waiter, first);
    launch_plainly(waiter, 2);
    OK(XQueueSuspend(first->xq, kQueueSuspendFlagSyncHwQueue));
    OK(XQueueSuspend(waiter->xq, kQueueSuspendFlagSyncHwQueue));
    unsigned at_suspension = finished(waiter);
    OK(XQueueDestroy(first->xq));
    REQUIRE_STANDS_STILL(waiter, at_suspension);
    OK(XQueueDestroy(waiter->xq));
    REQUIRE_ALL_RAN(waiter);
}

SCENARIO(the_drivers_wait_includes_submitted_commands) {
    struct queue *queue = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    submit(queue, 40);
    pthread_t resumer = start_thread(resume_soon, queue);
    wait_natively(queue);
    REQUIRE_ALL_RAN(queue);
    pthread_join(resumer, NULL);
}

SCENARIO(an_urgent_queue_may_wait_for_a_lower_one) {
    struct queue *urgent = new_queue(1), *low = new_queue(1);
    OK(XHintPriority(urgent->xq, 10));
    OK(XHintPriority(low->xq, -10));
    for (unsigned round = 1; round <= 5; round++) {
        for (int i = 0; i < 20; i++)
            launch_step(low, 0, 1000);
        follow(urgent, low);
        launch_plainly(urgent, 1);
        wait_natively(urgent);
        COMPARE(finished(low), ==, 20 * round);
    }
    REQUIRE_ALL_RAN(urgent);
}

static void *launch_one_plainly(void *queue) {
    adopt_thread();
    launch_plainly(queue, 1);
    wait_natively(queue);
    return NULL;
}

SCENARIO(a_priority_holds_plain_launches_on_other_queues) {
    struct queue *urgent = new_queue(1), *unwrapped = new_native_queue();
    OK(XHintPriority(urgent->xq, 10));
    keep_busy(urgent);
    advance(urgent, 5);
    pthread_t launcher = start_thread(launch_one_plainly, unwrapped);
    advance(urgent, 50);
    COMPARE(finished(unwrapped), ==, 0);
    stop(urgent);
    pthread_join(launcher, NULL);
    REQUIRE_ALL_RAN(unwrapped);
}

SCENARIO(a_new_queue_has_no_xqueue) {
    struct queue *queue = new_native_queue();
    launch_plainly(queue, 1);
    wait_natively(queue);
    NOT_FOUND(XQueueGet(&queue->xq, (uintptr_t)queue->native));
}

// With XSCHED_AUTO_XQUEUE. The argument is the threshold that the environment names.
SCENARIO(a_new_queue_has_an_xqueue) {
    struct queue *queue = new_native_queue();
    queue->hwq = (uintptr_t)queue->native;
    OK(XQueueGet(&queue->xq, queue->hwq));
    submit_slow(queue, 40);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagWaitAll));
    COMPARE(queue->most_in_flight, <=, given[0]);
    launch_plainly(queue, 1);
    REQUIRE_STANDS_STILL(queue, 40);
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    wait_natively(queue);
    COMPARE(finished(queue), ==, 41);
    checkpoint("idle");
    close_queue(queue);
    NOT_FOUND(XQueueGet(&queue->xq, queue->hwq));
}

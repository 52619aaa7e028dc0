// Suspending and resuming.
#include "work.h"

SCENARIO(a_suspended_queue_launches_nothing) {
    for (int level = 1; level <= 3; level++) {
        struct queue *queue = new_queue(level);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
        COMPARE(state_of(queue), ==, kQueueStateIdle);
        OK(XQueueWaitAll(queue->xq));
        submit(queue, 40);
        REQUIRE_STANDS_STILL(queue, 0);
        COMPARE(queue->launched, ==, 0);
        COMPARE(state_of(queue), ==, kQueueStateReady);
        pthread_t resumer = start_thread(resume_soon, queue);
        OK(XQueueWaitAll(queue->xq));
        REQUIRE_ALL_RAN(queue);
        pthread_join(resumer, NULL);
    }
}

// Others that are held get a turn after a second in which nothing finishes.
SCENARIO(a_suspension_gets_no_relief) {
    struct queue *stuck = new_queue(1), *queue = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    submit(queue, 1);
    submit_blocker(stuck);
    usleep(1500000);
    COMPARE(queue->launched, ==, 0);
    unblock(stuck);
    OK(XQueueDestroy(stuck->xq));
    OK(XQueueDestroy(queue->xq));
}

SCENARIO(each_flag_waits_for_what_it_names) {
    enum { STEPS = 30, WAITS = kQueueSuspendFlagWaitAll | kQueueSuspendFlagWaitIdle };
    const int64_t all_flags[] = {0, 1, 2, 3, 4, 7, kQueueSuspendFlagMaskAll};
    for (int level = 1; level <= 3; level++) {
        struct queue *queue = new_queue(level);
        for (size_t i = 0; i < COUNT(all_flags); i++) {
            unsigned goal = finished(queue) + STEPS;
            submit_slow(queue, STEPS);
            UNTIL(finished(queue) > goal - STEPS);
            OK(XQueueSuspend(queue->xq, all_flags[i]));
            if (all_flags[i] & WAITS)
                COMPARE(finished(queue), ==, goal);
            submit_slow(queue, 1);
            if (all_flags[i] == kQueueSuspendFlagSyncHwQueue && level == 1)
                COMPARE(finished(queue), ==, queue->launched);
            if (all_flags[i] == kQueueSuspendFlagSyncHwQueue || all_flags[i] == kQueueSuspendFlagMaskAll)
                REQUIRE_STANDS_STILL(queue, finished(queue));
            OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
            OK(XQueueWaitAll(queue->xq));
            COMPARE(finished(queue), ==, goal + 1);
        }
    }
}

static void *stop_soon(void *data) {
    struct queue *queue = data;
    advance(queue, 100);
    queue->keeps_busy = false;
    return NULL;
}

SCENARIO(only_wait_idle_waits_for_later_commands) {
    struct queue *queue = new_queue(1);
    keep_busy(queue);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagWaitAll));
    COMPARE(finished(queue), >=, 40);
    COMPARE(state_of(queue), ==, kQueueStateReady);
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    pthread_t stopper = start_thread(stop_soon, queue);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagWaitIdle));
    COMPARE(state_of(queue), ==, kQueueStateIdle);
    COMPARE(finished(queue), ==, count_of(queue));
    pthread_join(stopper, NULL);
}

SCENARIO(no_command_is_lost_among_many_suspensions) {
    struct queue *queue = new_queue(given[0] ?: 2);
    for (int i = 0; i < 100; i++) {
        submit(queue, 3);
        OK(XQueueSuspend(queue->xq, i % 3 ? kQueueSuspendFlagNone : kQueueSuspendFlagSyncHwQueue));
        submit(queue, 2);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        usleep(i % 4 * 100);
    }
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

// The argument is the level.
SCENARIO(commands_are_dropped_above_level_1) {
    int level = given[0];
    struct queue *queue = new_queue(level);
    submit(queue, 20);
    OK(XQueueResume(queue->xq, kQueueResumeFlagDropCommands));
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagWaitAll));
    REQUIRE_ALL_RAN(queue);
    HwCommandHandle last = submit(queue, 10);
    OK(XQueueResume(queue->xq, kQueueResumeFlagDropCommands));
    OK(XQueueWait(queue->xq, last));
    UNTIL(state_of(queue) == kQueueStateIdle);
    COMPARE(finished(queue), ==, level == 1 ? 30 : 20);
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    COMPARE(finished(queue), ==, level == 1 ? 31 : 21);
    COMPARE(queue->finalized, ==, 31);
}

SCENARIO(a_drop_midway_leaves_what_was_launched) {
    struct queue *queue = new_queue(2);
    OK(XQueueSetLaunchConfig(queue->xq, 4, 2));
    submit_slow(queue, 5000);
    advance(queue, 5);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    OK(XQueueResume(queue->xq, kQueueResumeFlagMaskAll));
    OK(XQueueWaitAll(queue->xq));
    COMPARE(finished(queue), ==, queue->launched);
    COMPARE(finished(queue), <, 5000);
    COMPARE(queue->finalized, ==, 5000);
}

SCENARIO(siblings_of_a_suspended_queue_run_on) {
    for (int level = 1; level <= 3; level++) {
        struct queue *queue = new_queue(level), *sibling = new_queue(level);
        keep_busy(queue);
        keep_busy(sibling);
        advance(queue, 2);
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagSyncHwQueue));
        unsigned at_suspension = finished(queue), launched = queue->launched;
        advance(sibling, 60);
        COMPARE(queue->launched, ==, launched);
        if (level == 1)
            COMPARE(finished(queue), ==, at_suspension);
        stop(sibling);
        OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
        stop(queue);
    }
}

// Hints, within a process and between processes.
#include "work.h"

// The arguments, if there are any, are a scheduler and a policy.
static void choose_scheduler(void) {
    if (given[0])
        OK(XHintSetScheduler(given[0], given[1]));
}

static void require_goes_first(struct queue *winner, struct queue *loser) {
    keep_busy(winner);
    advance(winner, 5);
    unsigned before = finished(loser);
    submit_slow(loser, 5);
    advance(winner, 40);
    COMPARE(finished(loser), ==, before);
    stop(winner);
    OK(XQueueWaitAll(loser->xq));
    COMPARE(finished(loser), ==, before + 5);
}

static void require_run_together(struct queue *one, struct queue *other) {
    keep_busy(one);
    keep_busy(other);
    advance(one, 45);
    advance(other, 45);
    other->keeps_busy = false;
    stop(one);
    stop(other);
}

// The queues are older than the choice of scheduler.
SCENARIO(queues_have_their_own_priorities) {
    struct queue *first = new_queue(1), *second = new_queue(1);
    OK(XHintPriority(first->xq, 2));
    choose_scheduler();
    require_goes_first(first, second);
    OK(XHintPriority(second->xq, 3));
    require_goes_first(second, first);
    OK(XHintPriority(first->xq, 3));
    require_run_together(first, second);
}

SCENARIO(a_queue_without_a_hint_follows_its_process) {
    Priority priority;
    OK(XGetProcessPriority(&priority));
    COMPARE(priority, ==, given[0]);
    struct queue *hinted = new_queue(1), *plain = new_queue(1);
    OK(XHintPriority(hinted->xq, 5));
    OK(XSetProcessPriority(9));
    INVALID(XSetProcessPriority(256));
    OK(XGetProcessPriority(&priority));
    COMPARE(priority, ==, 9);
    require_goes_first(plain, hinted);
    OK(XSetProcessPriority(-9));
    require_goes_first(hinted, plain);
}

SCENARIO(no_execute_never_runs) {
    struct queue *queue = new_queue(1);
    OK(XHintPriority(queue->xq, PRIORITY_NO_EXECUTE));
    submit(queue, 3);
    REQUIRE_STANDS_STILL(queue, 0);
    OK(XHintPriority(queue->xq, PRIORITY_MIN));
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

// The bounds are wide: they tell shares from no shares, and the benchmark measures the rest.
SCENARIO(queues_have_their_own_shares) {
    choose_scheduler();
    struct queue *large = new_queue(1), *small = new_queue(1);
    OK(XQueueSetLaunchConfig(large->xq, 2, 1));
    OK(XQueueSetLaunchConfig(small->xq, 2, 1));
    OK(XHintUtilization(large->xq, 90));
    OK(XHintUtilization(small->xq, 10));
    OK(XHintTimeslice(20000));
    keep_busy(large);
    keep_busy(small);
    advance(small, 60);
    COMPARE(finished(large), >, 2 * finished(small));
    small->keeps_busy = false;
    stop(large);
    stop(small);
}

SCENARIO(queues_have_their_own_deadlines) {
    enum { MINUTE = 60000000 };
    choose_scheduler();
    struct queue *first = new_queue(1), *second = new_queue(1);
    OK(XHintDeadline(first->xq, MINUTE));
    OK(XHintDeadline(second->xq, 10 * MINUTE));
    require_goes_first(first, second);
    OK(XHintDeadline(first->xq, NO_DEADLINE));
    require_goes_first(second, first);
    OK(XHintDeadline(first->xq, MINUTE));
    OK(XHintKDeadline(2));
    require_run_together(first, second);
}

SCENARIO(a_queue_turns_critical_after_its_laxity) {
    choose_scheduler();
    struct queue *lax = new_queue(1), *plain = new_queue(1);
    OK(XHintLaxity(lax->xq, 600000000, -5, 5));
    require_goes_first(plain, lax);
    OK(XHintLaxity(lax->xq, 600000000, 5, -5));
    require_goes_first(lax, plain);
    OK(XHintLaxity(lax->xq, 20000, -5, 5));
    keep_busy(plain);
    advance(plain, 5);
    OK(XQueueWait(lax->xq, submit(lax, 3)));
    stop(plain);
}

SCENARIO(schedulers_and_policies_are_checked) {
    INVALID(XHintSetScheduler(kSchedulerUnknown, kPolicyHighestPriorityFirst));
    INVALID(XHintSetScheduler(kSchedulerMax, kPolicyHighestPriorityFirst));
    OK(XHintSetScheduler(kSchedulerAppManaged, kPolicyUnknown));
    OK(XHintSetScheduler(kSchedulerGlobal, kPolicyUnknown));
    struct queue *queue = new_queue(1);
    for (XPolicyType policy = kPolicyHighestPriorityFirst; policy < kPolicyMax; policy++)
        for (XSchedulerType scheduler = kSchedulerGlobal; scheduler >= kSchedulerLocal; scheduler--) {
            submit(queue, 10);
            OK(XHintSetScheduler(scheduler, policy));
        }
    INVALID(XHintSetScheduler(kSchedulerLocal, kPolicyMax));
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

SCENARIO(hints_out_of_range_succeed) {
    struct queue *queue = new_queue(1);
    OK(XHintPriority(queue->xq, INT32_MAX));
    OK(XHintUtilization(queue->xq, -1));
    OK(XHintUtilization(queue->xq, 101));
    OK(XHintTimeslice(0));
    OK(XHintTimeslice((Timeslice)TIMESLICE_UNLIMITED));
    OK(XHintLaxity(queue->xq, INT64_MAX, INT32_MIN, INT32_MAX));
    OK(XHintLaxity(queue->xq, NO_LAXITY, 0, 0));
    OK(XHintDeadline(queue->xq, INT64_MIN));
    OK(XHintDeadline(queue->xq, INT64_MAX));
    OK(XHintKDeadline(0));
    OK(XHintKDeadline(SIZE_MAX));
    OK(XHintPriority(queue->xq, -1000));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

// Does as the test says, one line at a time, and answers each with the number of steps that have finished.
SCENARIO(obeys) {
    struct queue *queue = new_queue(1);
    char line[64], verb[16];
    for (int a = 0, b = 0; fgets(line, sizeof line, stdin); printf("%u\n", finished(queue))) {
        sscanf(line, "%15s %d %d", verb, &a, &b);
        if (!strcmp(verb, "scheduler"))
            OK(XHintSetScheduler(a, b));
        else if (!strcmp(verb, "priority"))
            OK(XHintPriority(queue->xq, a));
        else if (!strcmp(verb, "share"))
            OK(XHintUtilization(queue->xq, a));
        else if (!strcmp(verb, "process"))
            OK(XSetProcessPriority(a));
        else if (!strcmp(verb, "busy"))
            keep_busy(queue);
        else if (!strcmp(verb, "advance"))
            advance(queue, a);
        else if (!strcmp(verb, "submit"))
            submit(queue, a);
        else if (!strcmp(verb, "stop"))
            stop(queue);
        else
            REQUIRE(!strcmp(verb, "count"));
    }
}

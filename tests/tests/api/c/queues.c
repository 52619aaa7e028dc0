// Making, configuring and destroying queues.
#include <signal.h>
#include <sys/mman.h>

#include "work.h"

SCENARIO(a_queue_is_made_found_and_destroyed) {
    struct queue *queue = new_native_queue();
    XQueueHandle found;
    OK(make_hw_queue(queue, &queue->hwq));
    NOT_FOUND(XQueueGet(&found, queue->hwq));
    const int64_t bad_levels[] = {0, 4, -1, (1LL << 32) + 1};
    for (size_t i = 0; i < COUNT(bad_levels); i++)
        INVALID(XQueueCreate(&found, queue->hwq, bad_levels[i], kQueueCreateFlagNone));
    GIVES(kXSchedErrorNotSupported, XQueueCreate(&found, queue->hwq, 1, kQueueCreateFlagBlockingSubmit));
    NOT_FOUND(XQueueGet(&found, queue->hwq));

    for (int level = 1; level <= 3; level++) {
        XQueueHandle earlier = queue->xq;
        OK(XQueueCreate(&queue->xq, queue->hwq, level, kQueueCreateFlagNone));
        REQUIRE(queue->xq && queue->xq != earlier);
        OK(XQueueCreate(&found, queue->hwq, 1, kQueueCreateFlagNone));
        REQUIRE(found == queue->xq);
        OK(XQueueGet(&found, queue->hwq));
        REQUIRE(found == queue->xq);
        COMPARE(count_of(queue), ==, 0);
        COMPARE(state_of(queue), ==, kQueueStateIdle);
        GIVES(kXSchedErrorNotAllowed, HwQueueDestroy(queue->hwq));

        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
        submit(queue, 30);
        OK(XQueueDestroy(queue->xq));
        REQUIRE_ALL_RAN(queue);
        COMPARE(queue->finalized, ==, queue->steps);
        NOT_FOUND(XQueueGet(&found, queue->hwq));
    }
    OK(HwQueueDestroy(queue->hwq));
    launch_plainly(queue, 1);
    wait_natively(queue);
    REQUIRE_ALL_RAN(queue);
    close_queue(queue);
}

SCENARIO(levels_and_launch_configs_are_checked) {
    struct queue *queue = new_queue(1);
    INVALID(XQueueSetPreemptLevel(queue->xq, kPreemptLevelUnknown));
    INVALID(XQueueSetPreemptLevel(queue->xq, kPreemptLevelMax));
    for (XPreemptLevel level = kPreemptLevelInterrupt; level >= kPreemptLevelBlock; level--) {
        submit(queue, 20);
        OK(XQueueSetPreemptLevel(queue->xq, level));
    }
    INVALID(XQueueSetLaunchConfig(queue->xq, 0, 17));
    OK(XQueueSetLaunchConfig(queue->xq, -1, 16));
    INVALID(XQueueSetLaunchConfig(queue->xq, 4, 5));
    OK(XQueueSetLaunchConfig(queue->xq, 0, 16));
    OK(XQueueSetLaunchConfig(queue->xq, 2, 0));
    INVALID(XQueueSetLaunchConfig(queue->xq, 0, 3));
    OK(XQueueSetLaunchConfig(queue->xq, 0, 0));
    submit(queue, 20);
    OK(XQueueSetLaunchConfig(queue->xq, INT64_MAX, INT64_MAX));
    submit(queue, 20);
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

// A threshold of 0 leaves the default.
static unsigned most_in_flight(int threshold, int batch_size) {
    struct queue *queue = new_queue(1);
    OK(XQueueSetLaunchConfig(queue->xq, threshold, batch_size));
    submit_slow(queue, 60);
    OK(XQueueWaitAll(queue->xq));
    COMPARE(finished(queue), ==, 60);
    return queue->most_in_flight;
}

SCENARIO(the_threshold_bounds_what_is_in_flight) {
    COMPARE(most_in_flight(1, 1), ==, 1);
    COMPARE(most_in_flight(3, 0), <=, 3);
    COMPARE(most_in_flight(5, 2), <=, 5);
    COMPARE(most_in_flight(0, 0), <=, 16);
}

SCENARIO(a_program_may_exit_with_commands_held) {
    struct queue *busy = new_queue(1), *held = new_queue(2);
    submit(held, 1);
    OK(XQueueSuspend(held->xq, kQueueSuspendFlagWaitAll));
    submit(held, 10);
    OK(XQueueSuspend(busy->xq, kQueueSuspendFlagNone));
    keep_busy(busy);
}

static struct queue *left_at_exit;

static void require_nothing_lost(void) {
    COMPARE(finished(left_at_exit), ==, 50);
    COMPARE(left_at_exit->finalized, ==, 50);
}

// The argument is the priority of the process. Another queue has no end of commands.
SCENARIO(submitted_commands_run_at_exit) {
    struct queue *endless = new_queue(1);
    left_at_exit = new_queue(1);
    atexit(require_nothing_lost);
    OK(XSetProcessPriority(given[0]));
    submit_slow(left_at_exit, 50);
    keep_busy(endless);
}

static char *guarded;

static void allow_writing(int number) {
    (void)number;
    mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

static XResult write_guarded(HwQueueHandle hwq, void *unused) {
    (void)hwq, (void)unused;
    *guarded = 7;
    return kXSchedSuccess;
}

// As a garbage collector's write barrier does.
SCENARIO(a_callback_may_count_on_the_handler_of_a_fault) {
    struct queue *queue = new_queue(1);
    HwCommandHandle command;
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, allow_writing);
    OK(HwCommandCreateCallback(&command, write_guarded, NULL));
    OK(XQueueSubmit(queue->xq, command));
    OK(XQueueWaitAll(queue->xq));
    COMPARE(*guarded, ==, 7);
}

static pthread_key_t worker_key;
static volatile int has_worker_ended;

static void note_end(void *unused) {
    (void)unused;
    has_worker_ended = 1;
}

static XResult set_worker_key(HwQueueHandle hwq, void *data) {
    (void)hwq;
    return pthread_setspecific(worker_key, data) ? kXSchedErrorUnknown : kXSchedSuccess;
}

static void destroy_late(void) {
    OK(XQueueDestroy(left_at_exit->xq));
    COMPARE(has_worker_ended, ==, 1);
}

// The handler is older than the library's, as a global object's destructor is.
SCENARIO(a_queue_may_be_destroyed_after_the_librarys_exit) {
    HwCommandHandle command;
    atexit(destroy_late);
    left_at_exit = new_queue(1);
    pthread_key_create(&worker_key, note_end);
    OK(HwCommandCreateCallback(&command, set_worker_key, &worker_key));
    OK(XQueueSubmit(left_at_exit->xq, command));
    OK(XQueueWaitAll(left_at_exit->xq));
}

SCENARIO(says_whether_it_is_preloaded) {
    int32_t preloaded = -1;
    OK(XIsPreloaded(&preloaded));
    printf("%d\n", preloaded);
}

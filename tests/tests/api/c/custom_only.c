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

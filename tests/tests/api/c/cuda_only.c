// What only CUDA has.
#include "work.h"

SCENARIO(cuda_queues_are_looked_up_and_the_null_stream_is_refused) {
    struct queue *queue = new_native_queue();
    HwQueueHandle found;
    GIVES(kXSchedErrorNotSupported, CudaQueueCreate(&found, NULL));
    GIVES(kXSchedErrorNotSupported, CudaQueueGet(&found, NULL));
    NOT_FOUND(CudaQueueGet(&found, queue->native));
    INVALID(CudaQueueGet(NULL, queue->native));
    CU(cuCtxSetCurrent(NULL));
    OK(CudaQueueCreate(&queue->hwq, queue->native));
    OK(CudaQueueGet(&found, queue->native));
    REQUIRE(found == queue->hwq);
    OK(XQueueCreate(&queue->xq, queue->hwq, 1, kQueueCreateFlagNone));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
    handle current;
    CU(cuCtxGetCurrent(&current));
    REQUIRE(!current);
}

SCENARIO(queries_events_and_context_waits_include_submitted_commands) {
    struct queue *queue = new_queue(1);
    for (int by_event = 0; by_event < 2; by_event++) {
        OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
        submit(queue, 40);
        COMPARE(cuStreamQuery(queue->native), ==, NOT_READY);
        pthread_t resumer = start_thread(resume_soon, queue);
        CU(by_event ? cuEventSynchronize(record(queue)) : cuCtxSynchronize());
        REQUIRE_ALL_RAN(queue);
        pthread_join(resumer, NULL);
    }
}

// The argument says whether the queue with the long kernel is suspended last.
SCENARIO(level_3_stops_a_kernel_once_all_busy_queues_are_held) {
    struct queue *queue = new_queue(3), *sibling = new_queue(3), *idle = new_queue(3);
    OK(XQueueWait(idle->xq, submit(idle, 1)));
    submit_blocker(queue);
    submit(queue, 1);
    UNTIL(queue->launched);
    keep_busy(sibling);
    advance(sibling, 10);
    OK(XQueueSuspend((given[0] ? sibling : queue)->xq, kQueueSuspendFlagNone));
    if (given[0])
        let_work_escape();
    else
        advance(sibling, 40);
    checkpoint("one is suspended");

    OK(XQueueSuspend((given[0] ? queue : sibling)->xq, kQueueSuspendFlagSyncHwQueue));
    OK(HwQueueSynchronize(queue->hwq));
    checkpoint("both are suspended");
    unblock(queue);
    let_work_escape();
    REQUIRE(!queue->words->seen);

    OK(XQueueWait(idle->xq, submit(idle, 1)));
    OK(XQueueResume(sibling->xq, kQueueResumeFlagNone));
    stop(sibling);
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    OK(XQueueWaitAll(queue->xq));
    REQUIRE(queue->words->seen);
}

SCENARIO(below_level_3_a_kernel_runs_to_its_end) {
    struct queue *queue = new_queue(2);
    submit_blocker(queue);
    submit(queue, 1);
    UNTIL(queue->launched);
    let_work_escape();
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    let_work_escape();
    unblock(queue);
    UNTIL(queue->words->seen);
    OK(XQueueDestroy(queue->xq));
}

SCENARIO(a_queue_launches_as_far_ahead_as_its_threshold) {
    struct queue *queue = new_queue(1);
    OK(XQueueSetLaunchConfig(queue->xq, 32, 4));
    submit_blocker(queue);
    submit(queue, 31);
    UNTIL(queue->launched == 31);
    unblock(queue);
    OK(XQueueWaitAll(queue->xq));
    REQUIRE_ALL_RAN(queue);
}

SCENARIO(a_native_queue_takes_its_handles_with_it) {
    struct queue *queue = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    submit(queue, 20);
    close_queue(queue);
    UNTIL(finished(queue) == 20);
    REQUIRE_ALL_RAN(queue);
    NOT_FOUND(XQueueWaitAll(queue->xq));
    NOT_FOUND(HwQueueSynchronize(queue->hwq));
}

SCENARIO(the_default_stream_and_frees_wait_for_submitted_commands) {
    int cuMemFreeHost(void *);
    struct queue *apart = new_queue(1), *blocking = new_native_queue();
    CU(cuStreamCreate(&blocking->native, 0));
    OK(make_hw_queue(blocking, &blocking->hwq));
    OK(XQueueCreate(&blocking->xq, blocking->hwq, 1, kQueueCreateFlagNone));
    struct queue *queues[] = {blocking, apart};
    for (int index = 0; index < 2; index++) {
        OK(XQueueSuspend(queues[index]->xq, kQueueSuspendFlagNone));
        submit(queues[index], 10);
    }
    for (int index = 0; index < 2; index++) {
        void *memory;
        CU(cuMemHostAlloc(&memory, 4, 0));
        pthread_t resumer = start_thread(resume_soon, queues[index]);
        CU(index ? cuMemFreeHost(memory) : cuStreamSynchronize(NULL));
        COMPARE(queues[index]->launched, ==, 10);
        pthread_join(resumer, NULL);
    }
}

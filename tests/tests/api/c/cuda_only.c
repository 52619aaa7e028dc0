// What only CUDA has.
#include <dlfcn.h>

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

int cuStreamWriteValue32_v2(handle, void *, unsigned, unsigned), cuStreamBeginCapture_v2(handle, int);
int cuStreamEndCapture(handle, handle *), cuGraphGetNodes(handle, handle *, size_t *), cuEventQuery(handle);

SCENARIO(a_value_is_written_after_submitted_commands) {
    struct queue *queue = new_queue(1);
    submit_slow(queue, 40);
    CU(cuStreamWriteValue32_v2(queue->native, &queue->words->flag, 1, 0));
    UNTIL(queue->words->flag);
    COMPARE(finished(queue), ==, 40);
}

SCENARIO(a_wait_is_exact_while_another_stream_captures) {
    struct queue *queue = new_queue(2), *capturing = new_native_queue();
    handle graph;
    for (int i = 0; i < 20; i++)
        OK(XQueueWait(queue->xq, submit(queue, 8)));
    CU(cuStreamBeginCapture_v2(capturing->native, 2));
    OK(XQueueWait(queue->xq, submit_step(queue, 0, 300000)));
    COMPARE(finished(queue), ==, 161);
    CU(cuStreamEndCapture(capturing->native, &graph));
}

// The argument chooses the kind of capture. A queue with a handle has a gate before all that is not captured.
SCENARIO(a_capture_has_exactly_the_programs_commands) {
    int (*begin_again)(handle, int, handle, void *, void *) = dlsym(RTLD_DEFAULT, "cuStreamBeginRecaptureToGraph");
    int (*begin_cig)(handle, void *) = dlsym(RTLD_DEFAULT, "cuStreamBeginCaptureToCig");
    int (*end_cig)(handle) = dlsym(RTLD_DEFAULT, "cuStreamEndCaptureToCig");
    struct queue *queue = new_queue(2), *joining = new_queue(2);
    handle graph = NULL;
    size_t nodes;
    submit(queue, 5);
    CU(given[0] == 2   ? begin_cig(queue->native, &graph)
       : given[0] == 1 ? begin_again(queue->native, 2, NULL, NULL, NULL)
                       : cuStreamBeginCapture_v2(queue->native, 2));
    launch_plainly(queue, 2);
    follow(joining, queue);
    launch_plainly(joining, 2);
    follow(queue, joining);
    let_work_escape();
    submit(queue, 3);
    CU(given[0] == 2 ? end_cig(queue->native) : cuStreamEndCapture(queue->native, &graph));
    CU(cuGraphGetNodes(graph, NULL, &nodes));
    COMPARE(nodes, ==, 7);
    COMPARE(count_of(joining), ==, 0);
    OK(XQueueSuspend(joining->xq, kQueueSuspendFlagNone));
    launch_plainly(joining, 1);
    REQUIRE_STANDS_STILL(joining, 0);
    OK(XQueueDestroy(joining->xq));
    OK(XQueueDestroy(queue->xq));
    COMPARE(finished(queue), ==, 5);
}

// Keeps the device busy, and until the test has had enough asks about an event that happened long ago.
// With an argument, it polls for the end of each step instead.
SCENARIO(polls) {
    struct queue *queue = new_native_queue();
    launch_plainly(queue, 1);
    handle old = record(queue);
    wait_natively(queue);
    if (!given[0])
        launch_blocker(queue);
    checkpoint("ready");
    for (; !feof(stdin); checkpoint("done"))
        for (int i = 0; i < 100; i++) {
            launch_step(queue, 0, given[0]);
            handle event = given[0] ? record(queue) : old;
            if (!given[0])
                usleep(500);
            while (cuEventQuery(event) == NOT_READY) {}
        }
    unblock(queue);
    wait_natively(queue);
}

static void *replace_queue(void *place) {
    struct queue **queue = place;
    OK(XQueueDestroy((*queue)->xq));
    OK(HwQueueDestroy((*queue)->hwq));
    close_queue(*queue);
    *queue = new_native_queue();
    OK(make_hw_queue(*queue, &(*queue)->hwq));
    OK(XQueueCreate(&(*queue)->xq, (*queue)->hwq, 2, kQueueCreateFlagNone));
    return NULL;
}

// A thread remembers up to 64 streams. The argument says how many it goes round.
SCENARIO(a_launch_counts_on_its_own_stream_among_many_that_come_and_go) {
    struct queue *queues[100];
    for (int i = 0; i < given[0]; i++)
        queues[i] = new_queue(2);
    for (int round = 0; round < 4; round++) {
        for (int pass = 0; pass < 3; pass++)
            for (int i = 0; i < given[0]; i++)
                for (int extra = 0; extra <= i % 2; extra++, queues[i]->steps++)
                    launch_step(queues[i], 0, 0);
        for (int i = 0; i < given[0]; i++) {
            int64_t count;
            wait_natively(queues[i]);
            OK(XQueueProfileHwCommandCount(queues[i]->xq, &count));
            COMPARE(count, ==, queues[i]->steps);
        }
        if (round % 2)
            replace_queue(&queues[round]);
        else
            pthread_join(start_thread(replace_queue, &queues[round]), NULL);
    }
}

// Queues and commands for the scenarios, on whichever device was chosen.
#pragma once
#include "device.h"

// A queue that has only its native part.
static inline struct queue *new_native_queue(void) {
    struct queue *queue = calloc(1, sizeof *queue);
    open_queue(queue);
    return queue;
}

static inline struct queue *new_queue(int level) {
    struct queue *queue = new_native_queue();
    OK(make_hw_queue(queue, &queue->hwq));
    OK(XQueueCreate(&queue->xq, queue->hwq, level, kQueueCreateFlagNone));
    return queue;
}

static inline XQueueState state_of(struct queue *queue) {
    XQueueState state;
    OK(XQueueQuery(queue->xq, &state));
    return state;
}

static inline int64_t count_of(struct queue *queue) {
    int64_t count;
    OK(XQueueProfileHwCommandCount(queue->xq, &count));
    return count;
}

static inline unsigned finished(struct queue *queue) {
    return queue->words->finished;
}

static inline unsigned next_salt(struct queue *queue) {
    queue->hash = mixed(queue->hash, ++queue->steps);
    return queue->steps;
}

// Every step has run, once and in order.
#define REQUIRE_ALL_RAN(queue)                                                                               \
    do {                                                                                                     \
        COMPARE(finished(queue), ==, (queue)->steps);                                                        \
        COMPARE((queue)->words->hash, ==, (queue)->hash);                                                    \
    } while (0)

#define REQUIRE_STANDS_STILL(queue, at)                                                                      \
    do {                                                                                                     \
        unsigned at_ = (at);                                                                                 \
        let_work_escape();                                                                                   \
        COMPARE(finished(queue), ==, at_);                                                                   \
    } while (0)

struct step {
    struct queue *queue;
    unsigned salt, micros;
};

static inline HwCommandHandle submit_step(struct queue *queue, unsigned salt, unsigned micros);

static inline XResult launch_submitted_step(HwQueueHandle hwq, void *data) {
    struct step *step = data;
    struct queue *queue = step->queue;
    REQUIRE(hwq == queue->hwq);
    unsigned in_flight = ++queue->launched - finished(queue);
    if ((int)in_flight > (int)queue->most_in_flight)
        queue->most_in_flight = in_flight;
    launch_step(queue, step->salt, step->micros);
    if (queue->keeps_busy)
        submit_step(queue, 0, step->micros);
    return kXSchedSuccess;
}

static inline void finalize_step(void *data) {
    struct step *step = data;
    step->queue->finalized++;
    free(step);
}

static inline HwCommandHandle new_step(struct queue *queue, unsigned salt, unsigned micros) {
    HwCommandHandle command;
    struct step *step = malloc(sizeof *step);
    *step = (struct step){queue, salt, micros};
    OK(HwCommandCreateCallbackEx(&command, launch_submitted_step, finalize_step, step));
    return command;
}

static inline HwCommandHandle submit_step(struct queue *queue, unsigned salt, unsigned micros) {
    HwCommandHandle command = new_step(queue, salt, micros);
    OK(XQueueSubmit(queue->xq, command));
    return command;
}

// Submits steps that take no time, and returns the last.
static inline HwCommandHandle submit(struct queue *queue, unsigned count) {
    HwCommandHandle last = 0;
    while (count--)
        last = submit_step(queue, next_salt(queue), 0);
    return last;
}

// Submits steps of a millisecond.
static inline void submit_slow(struct queue *queue, unsigned count) {
    while (count--)
        submit_step(queue, 0, 1000);
}

// Launches steps as a program does that knows nothing of xsched.
static inline void launch_plainly(struct queue *queue, unsigned count) {
    while (count--)
        launch_step(queue, next_salt(queue), 0);
}

static inline HwCommandHandle submit_callback(struct queue *queue, LaunchCallback callback, void *data) {
    HwCommandHandle command;
    OK(HwCommandCreateCallback(&command, callback, data));
    OK(XQueueSubmit(queue->xq, command));
    return command;
}

static inline XResult launch_submitted_blocker(HwQueueHandle, void *queue) {
    launch_blocker(queue);
    return kXSchedSuccess;
}

static inline HwCommandHandle submit_blocker(struct queue *queue) {
    return submit_callback(queue, launch_submitted_blocker, queue);
}

static inline void unblock(struct queue *queue) {
    queue->words->flag = 1;
}

// Until `stop`, each step submits another as it is launched, so the queue is never idle.
static inline void keep_busy(struct queue *queue) {
    queue->keeps_busy = true;
    submit_slow(queue, 40);
}

static inline void stop(struct queue *queue) {
    queue->keeps_busy = false;
    UNTIL(state_of(queue) == kQueueStateIdle);
}

// Waits until a busy queue has finished `steps` more.
static inline void advance(struct queue *queue, unsigned steps) {
    unsigned goal = finished(queue) + steps;
    UNTIL(finished(queue) >= goal);
}

// Returns `data`, which is an XResult, and launches nothing.
static inline XResult give_result(HwQueueHandle, void *data) {
    return (XResult)(intptr_t)data;
}

static inline void *resume_soon(void *queue) {
    let_work_escape();
    OK(XQueueResume(((struct queue *)queue)->xq, kQueueResumeFlagNone));
    return NULL;
}

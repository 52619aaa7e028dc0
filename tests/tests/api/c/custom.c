// A device that the library knows nothing about: a thread for each queue, which reads jobs from a pipe.
// With -DSYNCHRONOUS a launch does the work itself.
#include "device.h"

struct engine {
    int pipe[2];
    pthread_t thread;
    atomic_uint given, done, waits;
};

static void *run_engine(void *data) {
    struct engine *engine = data;
    for (struct job job; read(engine->pipe[0], &job, sizeof job) == sizeof job; engine->done++)
        run_job(&job);
    return NULL;
}

static void launch_job(struct queue *queue, struct job job) {
#ifdef SYNCHRONOUS
    (void)queue;
    run_job(&job);
#else
    struct engine *engine = queue->native;
    engine->given++;
    REQUIRE(write(engine->pipe[1], &job, sizeof job) == sizeof job);
#endif
}

static void open_device(void) {}

static void open_queue(struct queue *queue) {
    struct engine *engine = queue->native = calloc(1, sizeof *engine);
    queue->words = calloc(1, sizeof *queue->words);
    REQUIRE(!pipe(engine->pipe));
    engine->thread = start_thread(run_engine, engine);
}

static void close_queue(struct queue *queue) {
    struct engine *engine = queue->native;
    close(engine->pipe[1]);
    pthread_join(engine->thread, NULL);
    close(engine->pipe[0]);
}

static void wait_natively(struct queue *queue) {
    struct engine *engine = queue->native;
    engine->waits++;
    for (unsigned given = engine->given; engine->done < given;)
        usleep(100);
}

static inline XResult synchronize(HwQueueHandle hwq, void *data) {
    struct queue *queue = data;
    REQUIRE(!queue->hwq || hwq == queue->hwq);
    wait_natively(queue);
    return kXSchedSuccess;
}

static XResult make_hw_queue(struct queue *queue, HwQueueHandle *hwq) {
    const char *name = getenv("DEVICE_NAME") ?: "abacus";
#ifdef SYNCHRONOUS
    return HwQueueCreateCustom(hwq, name, NULL, queue);
#else
    return HwQueueCreateCustom(hwq, name, synchronize, queue);
#endif
}

static void launch_step(struct queue *queue, unsigned salt, unsigned micros) {
    launch_job(queue, (struct job){queue->words, salt, micros, false});
}

static void launch_blocker(struct queue *queue) {
    launch_job(queue, (struct job){queue->words, .blocks = true});
}

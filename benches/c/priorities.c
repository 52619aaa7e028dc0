/* priorities COUNT EACH: makes COUNT XQueues on a custom device, each with a priority of its own. It submits EACH
 * empty commands to every one, waits for them, and destroys the queues. After each stage it answers, and waits for a
 * line on stdin, so that the runner can count its threads and slots. */
#include "bench.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <xsched/xsched.h>

enum { LOWEST_PRIORITY = -255 };

typedef struct {
    HwQueueHandle native;
    XQueueHandle handle;
} Queue;

static atomic_long commands_run, most_threads;

static XResult count_command(HwQueueHandle native, void *data) {
    (void)native, (void)data;
    /* This folder has a link for each thread, and two more. */
    struct stat tasks;
    TRY(stat("/proc/self/task", &tasks));
    long threads = tasks.st_nlink - 2, most = most_threads;
    while (threads > most && !atomic_compare_exchange_weak(&most_threads, &most, threads)) {}
    commands_run++;
    return kXSchedSuccess;
}

static Queue create(void) {
    Queue queue;
    TRY(HwQueueCreateCustom(&queue.native, "bench", NULL, NULL));
    TRY(XQueueCreate(&queue.handle, queue.native, kPreemptLevelBlock, kQueueCreateFlagNone));
    return queue;
}

static void submit(Queue queue) {
    HwCommandHandle command;
    TRY(HwCommandCreateCallback(&command, count_command, NULL));
    TRY(XQueueSubmit(queue.handle, command));
}

static void destroy(Queue queue) {
    TRY(XQueueDestroy(queue.handle));
    TRY(HwQueueDestroy(queue.native));
}

static void end_stage(const char *answer) {
    puts(answer);
    fflush(stdout);
    for (int read = 0; read != '\n' && read != EOF;) read = getchar();
}

int main(int argc, char **argv) {
    TRY(argc != 3);
    const int count = atoi(argv[1]), each = atoi(argv[2]);
    Queue *queues = calloc(count, sizeof *queues);
    TRY(!queues);
    /* This starts the threads that a process has whatever its queues. */
    Queue plain = create();
    submit(plain);
    destroy(plain);
    end_stage("{}");

    for (int index = 0; index < count; index++) {
        queues[index] = create();
        TRY(XHintPriority(queues[index].handle, LOWEST_PRIORITY + index));
    }
    end_stage("{}");

    const double began = now(), cpu_before = cpu_seconds();
    for (int index = 0; index < count * each; index++) submit(queues[index % count]);
    for (int index = 0; index < count; index++) TRY(XQueueWaitAll(queues[index].handle));
    const double time = now() - began, cpu = cpu_seconds() - cpu_before;
    TRY(commands_run != 1 + count * each);
    printf("{\"seconds\": %g, \"cpu\": %g, \"threads\": %ld", time, cpu, (long)most_threads);
    end_stage("}");

    for (int index = 0; index < count; index++) destroy(queues[index]);
    printf("{\"commands\": {\"%d\": %ld}", getpid(), (long)commands_run);
    end_stage("}");
}

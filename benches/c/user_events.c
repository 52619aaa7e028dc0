/* user_events COUNT: enqueues that many kernels on an out-of-order queue, each behind a user event of its own.
 * Then it sets the events one by one, and waits for each kernel before it sets the next. */
#include "opencl.h"

int main(int argc, char **argv) {
    TRY(argc != 2);
    const long count = atol(argv[1]);
    struct { cl_event condition, done; } *tasks = calloc(count, sizeof *tasks);
    TRY(!tasks);
    open_device();
    /* The driver compiles the kernel at its first launch. */
    Queue first = new_queue();
    launch(first);
    finish(first);

    Queue queue = new_queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    const double before = cpu_seconds();
    for (long index = 0; index < count; index++) {
        cl_int status;
        tasks[index].condition = clCreateUserEvent(opencl.context, &status);
        TRY(status);
        launch_after(queue, &tasks[index].condition, &tasks[index].done);
    }
    for (long index = 0; index < count; index++) {
        TRY(clSetUserEventStatus(tasks[index].condition, CL_COMPLETE));
        TRY(clWaitForEvents(1, &tasks[index].done));
    }
    const double cpu = cpu_seconds() - before;
    TRY(launches_run(first) != count + 1);
    answer_cost(cpu, count, count + 1);
}

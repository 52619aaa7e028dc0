/* PROGRAM IDLE COUNT: uses IDLE queues once each and keeps them. Then it launches COUNT kernels on one more, and
 * waits for each. Include cuda.h or opencl.h first. */
int main(int argc, char **argv) {
    TRY(argc != 3);
    const long idle = atol(argv[1]), count = atol(argv[2]);
    open_device();
    Queue measured = new_queue();
    for (long index = 0; index <= idle; index++) {
        Queue queue = index ? new_queue() : measured;
        launch(queue);
        finish(queue);
    }
    const double before = cpu_seconds();
    for (long index = 0; index < count; index++) {
        launch(measured);
        finish(measured);
    }
    answer_cost(cpu_seconds() - before, count, 1 + idle + count);
}

/* launches COUNT: launches that many empty kernels on one stream, as fast as it can. */
#include "cuda.h"

/* Launches that are not measured: the first ones set things up. */
enum { WARM_UP = 10000 };

int main(int argc, char **argv) {
    TRY(argc != 2);
    const long count = atol(argv[1]);
    open_device();
    Queue stream = new_queue();
    for (long index = 0; index < WARM_UP; index++) launch(stream);
    const double before = cpu_seconds();
    for (long index = 0; index < count; index++) launch(stream);
    const double cpu = cpu_seconds() - before;
    finish(stream);
    answer_cost(cpu, count, WARM_UP + count);
}

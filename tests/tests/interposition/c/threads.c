// Two threads make 20 round trips each, on queues of their own. With an argument they also race.
#include <pthread.h>

#include "client.h"

static volatile int racy;

static void *work(void *races) {
    if (races)
        racy++;
    cl_command_queue queue = new_queue(0);
    for (int i = 0; i < 20; i++)
        round_trip(queue);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    open_device();
    for (size_t i = 0; i < COUNT(threads); i++)
        REQUIRE(!pthread_create(&threads[i], NULL, work, argc > 1 ? argv : NULL));
    for (size_t i = 0; i < COUNT(threads); i++)
        REQUIRE(!pthread_join(threads[i], NULL));
    return 0;
}

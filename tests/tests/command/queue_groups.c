// Uses three queues, and gives two of them priorities of their own. It ends with its input.
#include "client.h"

#include <stdint.h>

#define API(name, ...) ((int (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

int main(void) {
    open_device();
    round_trip(new_queue(0));
    for (int32_t priority = 5; priority <= 6; priority++) {
        cl_command_queue native = new_queue(0);
        uint64_t hardware, queue;
        REQUIRE(!API(OclQueueCreate, uint64_t *, cl_command_queue)(&hardware, native));
        REQUIRE(!API(XQueueCreate, uint64_t *, uint64_t, int64_t, int64_t)(&queue, hardware, 1, 0));
        REQUIRE(!API(XHintPriority, uint64_t, int32_t)(queue, priority));
        round_trip(native);
    }
    do
        puts("ok");
    while (next_request());
    return 0;
}

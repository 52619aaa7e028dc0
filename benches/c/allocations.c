/* allocations BYTES ORDERED: times allocations of that size with their frees, stream-ordered ones if ORDERED is 1.
 * It answers each line {"live": L, "pairs": P} with the CPU time of a pair, once it holds L small blocks besides. */
#include "cuda.h"

typedef unsigned long long Address;

enum { LIVE_BYTES = 512 };

static int (*allocate_plain)(Address *, size_t), (*free_plain)(Address);
static int (*allocate_ordered)(Address *, size_t, Queue), (*free_ordered)(Address, Queue);
/* Null for plain allocations. */
static Queue order;

static inline Address allocate(size_t bytes) {
    Address block;
    TRY(order ? allocate_ordered(&block, bytes, order) : allocate_plain(&block, bytes));
    return block;
}

static inline void release(Address block) { TRY(order ? free_ordered(block, order) : free_plain(block)); }

int main(int argc, char **argv) {
    TRY(argc != 3);
    const size_t bytes = atol(argv[1]);
    open_device();
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    allocate_plain = find(driver, "cuMemAlloc_v2");
    free_plain = find(driver, "cuMemFree_v2");
    allocate_ordered = find(driver, "cuMemAllocAsync");
    free_ordered = find(driver, "cuMemFreeAsync");
    Queue stream = new_queue();
    order = atoi(argv[2]) ? stream : NULL;
    launch(stream);
    finish(stream);

    char line[128];
    long held = 0, live, pairs;
    while (fgets(line, sizeof line, stdin)) {
        TRY(sscanf(line, "{\"live\": %ld, \"pairs\": %ld", &live, &pairs) != 2);
        for (; held < live; held++) allocate(LIVE_BYTES);
        /* The first may have to grow a pool. */
        release(allocate(bytes));
        const double before = seconds(CLOCK_THREAD_CPUTIME_ID);
        for (long index = 0; index < pairs; index++) release(allocate(bytes));
        const double cpu = seconds(CLOCK_THREAD_CPUTIME_ID) - before;
        finish(stream);
        answer_cost(cpu, pairs, 1);
        fflush(stdout);
    }
}

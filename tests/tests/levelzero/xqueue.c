// The part of client.c that uses xsched's C API, on the current queue.

static uint64_t hwqueue, xqueue;

// The arguments must have the function's types.
#define XSCHED(name, ...) ((int (*)())dlsym(RTLD_DEFAULT, #name))(__VA_ARGS__)

static void *native(void) { return is_immediate ? (void *)current->list : current->queue; }

// Spoils the call in one of three ways, or in none.
static int construct(long way) {
    void *device = way == 1 ? NULL : current->device, *queue = way == 2 ? NULL : native();
    uint64_t other = 0;
    if (way == 3)
        return XSCHED(ZeListCreate, &other, device, is_immediate ? (void *)new_list() : queue);
    if (!is_immediate)
        return XSCHED(ZeQueueCreate, &hwqueue, device, queue);
    int result = XSCHED(ZeListreate, &hwqueue, device, queue);
    bool is_alike = result == XSCHED(ZeListCreate, &other, device, queue) && (result || other == hwqueue);
    return is_alike ? result : -1;
}

static void manage(void) {
    OK(construct(0));
    OK(XSCHED(XQueueCreate, &xqueue, hwqueue, 2L, 0L));
}

static int launch_later(uint64_t queue, void *fence) {
    launch(1000, -1, -1);
    submit(fence);
    return queue != (uint64_t)native();
}

static uint64_t callback(void *fence) {
    uint64_t command;
    OK(XSCHED(HwCommandCreateCallback, &command, launch_later, fence));
    return command;
}

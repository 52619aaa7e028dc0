// graphs SHAPE ORDER QUEUES in-order|out-of-order COUNT: enqueues COUNT groups of commands, each behind a user event,
// on QUEUES queues in turn. It then sets the events in ORDER, and after each waits for what can run by then.
#include "client.h"

enum { MOST_QUEUES = 4000 };

static cl_command_queue queues[MOST_QUEUES];
static int queue_count, count, fills;
// For each group: its user event, the event of its last command, and a buffer that its commands fill.
static cl_event *users, *lasts;
static cl_mem *buffers;

static cl_command_queue last_queue(void) { return queues[fills % queue_count]; }

static cl_event fill(int group, cl_uint waits, const cl_event *list) {
    cl_event event;
    fills++;
    CALL(clEnqueueFillBuffer, last_queue(), buffers[group], &group, sizeof group, 0, sizeof group, waits, list, &event);
    return event;
}

static cl_event own(int group) { return fill(group, 1, &users[group]); }

static cl_event shared(int group) { return fill(group, 1, &users[0]); }

static cl_event chain(int group) {
    return group ? fill(group, 2, (cl_event[]){users[group], lasts[group - 1]}) : own(group);
}

static cl_event diamond(int group) {
    cl_event top = own(group), sides[] = {fill(group, 1, &top), fill(group, 1, &top)};
    return fill(group, 2, sides);
}

static cl_event barrier(int group) {
    cl_event event = own(group);
    CALL(clEnqueueBarrierWithWaitList, last_queue(), 0, NULL, NULL);
    return event;
}

static cl_event marker(int group) {
    cl_event event = own(group);
    CALL(clEnqueueMarkerWithWaitList, last_queue(), 0, NULL, &event);
    return event;
}

// The last command waits for all the others.
static cl_event gather(int group) {
    lasts[group] = own(group);
    return group == count - 1 ? fill(group, count, lasts) : lasts[group];
}

static const struct shape {
    const char *name;
    cl_event (*enqueue)(int group);
    // Whether, out of order, a group can end before the earlier ones.
    bool is_independent;
} shapes[] = {
    {"own", own, true},          {"shared", shared, false}, {"chain", chain, false},   {"diamond", diamond, true},
    {"barrier", barrier, false}, {"marker", marker, false}, {"gather", gather, false},
};

// "forward", "reverse" or "random". "at-once" is forward with no waits in between.
static int *new_order(const char *name) {
    int *order = calloc(count, sizeof *order);
    for (int i = 0; i < count; i++) {
        int place = strcmp(name, "random") ? i : random() % (i + 1);
        order[i] = order[place];
        order[place] = strcmp(name, "reverse") ? i : count - 1 - i;
    }
    return order;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 6);
    const struct shape *shape = shapes;
    while (strcmp(shape->name, argv[1]))
        REQUIRE(++shape < shapes + COUNT(shapes));
    queue_count = atoi(argv[3]), count = atoi(argv[5]);
    REQUIRE(queue_count > 0 && queue_count <= MOST_QUEUES && count > 0);
    bool in_order = !strcmp(argv[4], "in-order"), waits = strcmp(argv[2], "at-once");
    bool *is_set = calloc(count, sizeof *is_set);
    int *order = new_order(argv[2]), first_unset = 0;
    users = calloc(count, sizeof *users), lasts = calloc(count, sizeof *lasts);
    buffers = calloc(count, sizeof *buffers);

    open_device();
    for (int i = 0; i < queue_count; i++)
        queues[i] = new_queue(in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    for (int group = 0; group < count; group++) {
        buffers[group] = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){-1});
        users[group] = MAKE(clCreateUserEvent, context);
        lasts[group] = shape->enqueue(group);
    }
    for (int i = 0; i < count; i++) {
        int group = order[i];
        CALL(clSetUserEventStatus, users[group], CL_COMPLETE);
        for (is_set[group] = true; first_unset < count && is_set[first_unset];)
            first_unset++;
        int runnable = shape->is_independent && !in_order ? group : first_unset - 1;
        if (waits && runnable >= 0)
            CALL(clWaitForEvents, 1, &lasts[runnable]);
    }
    for (int i = 0; i < queue_count; i++)
        CALL(clFinish, queues[i]);
    for (int group = 0; group < count; group += 1 + count / 50) {
        int value;
        CALL(clEnqueueReadBuffer, queues[0], buffers[group], CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
        REQUIRE(value == group);
    }
    puts("ok");
}

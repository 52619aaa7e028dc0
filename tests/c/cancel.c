// cancel SCENARIO ROUNDS: cancels commands through a user event with a negative status, and then uses their queues
// again. It prints "cancelled" when it has first seen them fail. At the end nothing may refer to its context.
#include "client.h"

#include <pthread.h>
#include <semaphore.h>

enum { QUEUES = 3, MOST_EVENTS = 256, LARGE = 1 << 24 };

// The last is out of order.
static cl_command_queue queues[QUEUES];
static cl_mem buffers[QUEUES];
// Those of this round. PoCL needs them until it is over.
static cl_event events[MOST_EVENTS];
static size_t count;

static cl_event user_event(void) { return events[count++] = MAKE(clCreateUserEvent, context); }

// Writes `letter` to the buffer of a queue, after the events that are not null.
static cl_event fill(int queue, char letter, cl_event first, cl_event second) {
    cl_event waits[] = {first, second};
    CALL(clEnqueueFillBuffer, queues[queue], buffers[queue], &letter, 1, 0, 1, !!first + !!second,
         first ? waits : NULL, &events[count]);
    return events[count++];
}

static cl_event doomed(int queue, cl_event first, cl_event second) { return fill(queue, '!', first, second); }

static void cancel(cl_event user) { CALL(clSetUserEventStatus, user, -1000); }

static void see_fail(cl_event event) {
    static bool has_said;
    REQUIRE(clWaitForEvents(1, &event) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST && status_of(event) < 0);
    if (!has_said)
        puts("cancelled");
    has_said = true;
}

static char letter_of(int queue) {
    char letter;
    CALL(clEnqueueReadBuffer, queues[queue], buffers[queue], CL_TRUE, 0, 1, &letter, 0, NULL, NULL);
    return letter;
}

// No cancelled command has run, and every queue works.
static void use_queues(void) {
    for (int queue = 0; queue < QUEUES; queue++) {
        REQUIRE(letter_of(queue) != '!');
        char letter = 'a' + random() % 26;
        cl_event filled = fill(queue, letter, NULL, NULL);
        CALL(clWaitForEvents, 1, &filled);
        REQUIRE(letter_of(queue) == letter);
    }
}

static void one(void) {
    cl_event user = user_event(), command = doomed(0, user, NULL);
    cancel(user);
    see_fail(command);
}

static void chain(void) {
    cl_event user = user_event(), last = doomed(0, user, NULL);
    CALL(clEnqueueMarkerWithWaitList, queues[0], 0, NULL, &events[count++]);
    for (int i = 0; i < 20; i++)
        last = doomed(0, NULL, NULL);
    cancel(user);
    see_fail(last);
}

static void across_queues(void) {
    cl_event user = user_event(), last = user;
    for (int i = 0; i < 9; i++)
        last = doomed(i % QUEUES, last, i % 2 ? user : NULL);
    cancel(user);
    see_fail(last);
}

static void out_of_order(void) {
    cl_event user = user_event(), last = NULL;
    for (int i = 0; i < 8; i++)
        doomed(2, user, NULL);
    CALL(clEnqueueBarrierWithWaitList, queues[2], 0, NULL, &events[count++]);
    for (int i = 0; i < 8; i++)
        last = doomed(2, NULL, NULL);
    cancel(user);
    see_fail(last);
}

// The other event is only set when the queues have been used again.
static void two_events(void) {
    cl_event other = user_event(), user = user_event(), command = doomed(0, other, user);
    cl_event follower = doomed(1, other, command);
    cancel(user);
    see_fail(follower);
    use_queues();
    CALL(clSetUserEventStatus, other, CL_COMPLETE);
}

// A window moves through other work meanwhile.
static void beside_work(void) {
    cl_event user = user_event(), command = doomed(0, user, NULL);
    for (int i = 0; i < 100; i++)
        fill(1, 'w', NULL, NULL);
    cancel(user);
    see_fail(command);
}

static sem_t returned;

static void CL_CALLBACK cancel_on_end(cl_event event, cl_int status, void *user) {
    (void)event, (void)status;
    cancel(user);
    sem_post(&returned);
}

static void from_callback(void) {
    sem_init(&returned, 0, 0);
    cl_event user = user_event(), command = doomed(0, user, NULL);
    CALL(clSetEventCallback, fill(1, 'c', NULL, NULL), CL_COMPLETE, cancel_on_end, user);
    see_fail(command);
    sem_wait(&returned);
}

static void *cancel_sleeper(void *user) {
    // PoCL does not survive a failure during the enqueue itself, so the main thread must be in its wait.
    for (int asleep = 0; asleep < 20; usleep(1000)) {
        char state = 0;
        cl_uint references;
        FILE *stat = fopen("/proc/self/stat", "r");
        REQUIRE(stat && fscanf(stat, "%*d %*s %c", &state) == 1 && !fclose(stat));
        CALL(clGetMemObjectInfo, buffers[0], CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
        asleep = state == 'S' && references > 1 ? asleep + 1 : 0;
    }
    cancel(user);
    return NULL;
}

static void blocking(void) {
    cl_event user = user_event();
    pthread_t thread;
    pthread_create(&thread, NULL, cancel_sleeper, user);
    clEnqueueWriteBuffer(queues[0], buffers[0], CL_TRUE, 0, 1, "!", 1, &user, NULL);
    pthread_join(thread, NULL);
    see_fail(user);
}

// The driver's dispatch table is a way to its functions that no interposer sees.
static void unseen(void) {
    enum { clSetUserEventStatus_at = 85 };
    cl_event user = user_event(), command = doomed(0, user, NULL);
    REQUIRE(!((__typeof__(&clSetUserEventStatus))(*(void ***)context)[clSetUserEventStatus_at])(user, -1));
    see_fail(command);
}

// For a held program: the command before the cancelled one has not run, as it soon would have otherwise.
static void behind_held_work(void) {
    cl_mem large = new_buffer(LARGE);
    cl_event user = user_event(), marker;
    char last;
    CALL(clEnqueueFillBuffer, queues[0], large, "x", 1, 0, LARGE, 0, NULL, NULL);
    CALL(clEnqueueMarkerWithWaitList, queues[0], 1, &user, &marker);
    cancel(user);
    see_fail(marker);
    CALL(clReleaseEvent, marker);
    CALL(clEnqueueReadBuffer, queues[0], large, CL_FALSE, LARGE - 1, 1, &last, 0, NULL, &events[count++]);
    puts("queued");
    CALL(clFinish, queues[0]);
    REQUIRE(last == 'x');
    CALL(clReleaseMemObject, large);
}

// It runs after the library's own handler. If failures are slow, it takes longer than that keeps its gates closed.
static void cancel_at_exit(void) {
    for (size_t i = 0; i < count; i += 2)
        cancel(events[i]);
    for (size_t i = 0; i < count; i += 2)
        see_fail(events[i + 1]);
    use_queues();
}

static void at_exit(void) {
    atexit(cancel_at_exit);
    while (count < 200)
        doomed(2, user_event(), NULL);
    exit(0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"one", one},
        {"chain", chain},
        {"across-queues", across_queues},
        {"out-of-order", out_of_order},
        {"two-events", two_events},
        {"beside-work", beside_work},
        {"from-callback", from_callback},
        {"blocking", blocking},
        {"unseen", unseen},
        {"behind-held-work", behind_held_work},
        {"at-exit", at_exit},
    };
    REQUIRE(argc == 3);
    open_device();
    for (int queue = 0; queue < QUEUES; queue++) {
        queues[queue] = new_queue(queue == QUEUES - 1 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
        buffers[queue] = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, 1, "a");
    }
    for (int round = atoi(argv[2]); round > 0; round--) {
        REQUIRE(!run_scenario(scenarios, COUNT(scenarios), argv[1]));
        use_queues();
        while (count)
            CALL(clReleaseEvent, events[--count]);
    }

    cl_command_queue idle = new_queue(0);
    for (int queue = 0; queue < QUEUES; queue++) {
        CALL(clReleaseMemObject, buffers[queue]);
        CALL(clReleaseCommandQueue, queues[queue]);
    }
    // Every event refers to the context, by itself or through its queue. A leak keeps this from ending.
    for (cl_uint references = 0; references != 2; usleep(1000)) {
        CALL(clFinish, idle);
        CALL(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references, NULL);
    }
    puts("ok");
}

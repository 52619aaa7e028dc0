// OpenCL's commands, and the shared queues of cmdq.h.
#include "work.h"

enum { ITEMS = 8 };

static cl_mem new_buffer(void) {
    cl_uint zeros[ITEMS] = {0};
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
}

static cl_kernel new_kernel(void) {
    const char *source = "kernel void run(global uint *words, uint factor, uint add, local uint *scratch) {"
                         "    scratch[get_local_id(0)] = add;"
                         "    size_t i = get_global_id(0);"
                         "    words[i] = words[i] * factor + scratch[get_local_id(0)];"
                         "}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 1, &device, "", NULL, NULL));
    return clCreateKernel(program, "run", NULL);
}

static struct queue *new_opencl_queue(void) {
    struct queue *queue = new_native_queue();
    OK(OpenclQueueCreate(&queue->hwq, queue->native));
    OK(XQueueCreate(&queue->xq, queue->hwq, 2, kQueueCreateFlagNone));
    return queue;
}

static void read_back(struct queue *queue, cl_mem buffer, cl_uint words[ITEMS]) {
    HwCommandHandle read;
    OK(OpenclReadCommandCreate(&read, buffer, CL_FALSE, 0, ITEMS * sizeof *words, words, 0, NULL, NULL));
    OK(XQueueSubmit(queue->xq, read));
    OK(XQueueWait(queue->xq, read));
}

static cl_uint references_to(cl_mem buffer) {
    cl_uint count;
    CL(clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

SCENARIO(both_constructors_give_one_queue) {
    struct queue *queue = new_native_queue();
    HwQueueHandle same;
    INVALID(OclQueueCreate(&same, NULL));
    INVALID(OpenclQueueCreate(&same, NULL));
    INVALID(OpenclQueueCreate(NULL, queue->native));
    launch_blocker(queue);
    OK(OpenclQueueCreate(&queue->hwq, queue->native));
    unblock(queue);
    OK(OclQueueCreate(&same, queue->native));
    REQUIRE(same == queue->hwq);
    OK(XQueueCreate(&queue->xq, same, 1, kQueueCreateFlagNone));
    OK(XQueueWait(queue->xq, submit(queue, 1)));
}

SCENARIO(an_hw_queue_keeps_its_command_queue_alive) {
    struct queue *queue = new_queue(1);
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    submit(queue, 20);
    close_queue(queue);
    OK(XQueueDestroy(queue->xq));
    REQUIRE_ALL_RAN(queue);
    OK(HwQueueDestroy(queue->hwq));
}

SCENARIO(a_kernel_command_captures_its_arguments) {
    struct queue *queue = new_opencl_queue();
    cl_kernel kernel = new_kernel();
    cl_mem buffers[] = {new_buffer(), new_buffer()}, buffer;
    cl_uint factor = 3, add, words[ITEMS], wanted[2][ITEMS] = {0};
    size_t offset, size, local = 2;
    KernelArgument args[3];
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    for (cl_uint i = 0; i < 6; i++) {
        HwCommandHandle command;
        buffer = buffers[i % 2], add = i + 1, offset = i / 2 * 2, size = ITEMS - offset;
        args[0] = (KernelArgument){2, sizeof add, &add};
        args[1] = (KernelArgument){0, sizeof buffer, &buffer};
        args[2] = (KernelArgument){3, local * sizeof add, NULL};
        OK(OpenclKernelCommandCreate(&command, kernel, 1, offset ? &offset : NULL, &size, &local, 0, NULL, NULL,
                                     COUNT(args), args));
        OK(XQueueSubmit(queue->xq, command));
        for (size_t item = offset; item < ITEMS; item++)
            wanted[i % 2][item] = wanted[i % 2][item] * factor + add;
    }
    buffer = NULL, add = offset = size = local = 0;
    memset(args, 0xff, sizeof args);
    // An argument that the commands do not name is read at launch, and they keep the kernel alive.
    CL(clSetKernelArg(kernel, 1, sizeof factor, &factor));
    CL(clReleaseKernel(kernel));
    OK(XQueueResume(queue->xq, kQueueResumeFlagNone));
    for (int i = 0; i < 2; i++) {
        read_back(queue, buffers[i], words);
        REQUIRE(!memcmp(words, wanted[i], sizeof words));
    }
}

SCENARIO(copies_use_host_memory_and_events_at_launch) {
    struct queue *queue = new_opencl_queue();
    cl_mem buffer = new_buffer();
    cl_event gate = clCreateUserEvent(context, NULL), wait_list[] = {NULL}, written = NULL;
    cl_uint source[2] = {0}, target[3] = {9, 9, 9};
    HwCommandHandle write, read;
    OK(OpenclWriteCommandCreate(&write, buffer, CL_FALSE, 8, sizeof source, source, 1, wait_list, &written));
    OK(OpenclReadCommandCreate(&read, buffer, CL_TRUE, 4, sizeof target, target, 1, &written, NULL));
    source[0] = 4, source[1] = 5, wait_list[0] = gate;
    OK(XQueueSubmit(queue->xq, write));
    OK(XQueueSubmit(queue->xq, read));
    let_work_escape();
    COMPARE(target[0], ==, 9);
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(XQueueWait(queue->xq, read));
    REQUIRE(target[0] == 0 && target[1] == 4 && target[2] == 5);
    CL(clWaitForEvents(1, &written));
    CL(clReleaseEvent(written));

    OK(OpenclReadCommandCreate(&read, buffer, CL_TRUE, 12, 4, target, 0, NULL, NULL));
    OK(HwQueueLaunch(queue->hwq, read));
    COMPARE(target[0], ==, 5);
}

SCENARIO(commands_that_never_launch_release_their_objects) {
    struct queue *queue = new_opencl_queue();
    cl_mem buffer = new_buffer();
    cl_uint word = 7, words[ITEMS];
    HwCommandHandle destroyed, dropped;
    OK(OpenclWriteCommandCreate(&destroyed, buffer, CL_FALSE, 0, sizeof word, &word, 0, NULL, NULL));
    OK(OpenclWriteCommandCreate(&dropped, buffer, CL_FALSE, 0, sizeof word, &word, 0, NULL, NULL));
    OK(HwCommandDestroy(destroyed));
    OK(XQueueSuspend(queue->xq, kQueueSuspendFlagNone));
    OK(XQueueSubmit(queue->xq, dropped));
    OK(XQueueResume(queue->xq, kQueueResumeFlagDropCommands));
    UNTIL(references_to(buffer) == 1);
    read_back(queue, buffer, words);
    COMPARE(words[0], ==, 0);
}

SCENARIO(bad_opencl_commands_give_errors) {
    struct queue *queue = new_opencl_queue();
    cl_kernel kernel = new_kernel();
    cl_mem buffer = new_buffer();
    cl_uint words[ITEMS];
    size_t size[4] = {1, 1, 1, 1};
    HwCommandHandle command;
    INVALID(OpenclKernelCommandCreate(NULL, kernel, 1, NULL, size, NULL, 0, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, NULL, 1, NULL, size, NULL, 0, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, kernel, 0, NULL, size, NULL, 0, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, kernel, 4, NULL, size, NULL, 0, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, kernel, 1, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, kernel, 1, NULL, size, NULL, 1, NULL, NULL, 0, NULL));
    INVALID(OpenclKernelCommandCreate(&command, kernel, 1, NULL, size, NULL, 0, NULL, NULL, 1, NULL));
    INVALID(OpenclReadCommandCreate(NULL, buffer, CL_TRUE, 0, 4, words, 0, NULL, NULL));
    INVALID(OpenclReadCommandCreate(&command, NULL, CL_TRUE, 0, 4, words, 0, NULL, NULL));
    INVALID(OpenclWriteCommandCreate(&command, buffer, CL_TRUE, 0, 4, NULL, 0, NULL, NULL));

    // What only the driver can tell comes with the wait: CL_INVALID_KERNEL_ARGS, then CL_INVALID_VALUE.
    OK(OpenclKernelCommandCreate(&command, kernel, 1, NULL, size, NULL, 0, NULL, NULL, 0, NULL));
    OK(XQueueSubmit(queue->xq, command));
    GIVES(kXSchedErrorHardware, XQueueWait(queue->xq, command));
    REQUIRE(strstr(XGetLastError(), "-52"));
    OK(OpenclReadCommandCreate(&command, buffer, CL_TRUE, 1000, 4, words, 0, NULL, NULL));
    GIVES(kXSchedErrorHardware, HwQueueLaunch(queue->hwq, command));
    REQUIRE(strstr(XGetLastError(), "-30"));

    HwQueueHandle custom;
    OK(HwQueueCreateCustom(&custom, "abacus", NULL, NULL));
    OK(OpenclReadCommandCreate(&command, buffer, CL_TRUE, 0, 4, words, 0, NULL, NULL));
    REQUIRE(HwQueueLaunch(custom, command) != kXSchedSuccess);
    read_back(queue, buffer, words);
}

SCENARIO(queue_creations_can_be_overridden) {
    cl_command_queue found;
    INVALID(SetOverrideCommandQueue(-1));
    INVALID(GetOverrideCommandQueue(-1, &found));
    NOT_FOUND(GetOverrideCommandQueue(3, &found));
    NOT_FOUND(DeleteOverrideCommandQueue(3));

    OK(SetOverrideCommandQueue(3));
    struct queue *first = new_native_queue(), *second = new_native_queue();
    cl_int status = -1;
    cl_command_queue third = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    REQUIRE(second->native == first->native && third == first->native && status == CL_SUCCESS);
    OK(SetOverrideCommandQueue(INT32_MAX));
    REQUIRE(new_native_queue()->native != third);
    OK(UnsetOverrideCommandQueue());
    REQUIRE(new_native_queue()->native != third);

    // The slot has a reference of its own, and so has each creation.
    close_queue(first);
    close_queue(second);
    CL(clReleaseCommandQueue(third));
    INVALID(GetOverrideCommandQueue(3, NULL));
    OK(GetOverrideCommandQueue(3, &found));
    REQUIRE(found == third);
    OK(SetOverrideCommandQueue(3));
    struct queue *last = new_native_queue();
    REQUIRE(last->native == third);
    OK(DeleteOverrideCommandQueue(3));
    NOT_FOUND(GetOverrideCommandQueue(3, &found));
    launch_plainly(last, 1);
    wait_natively(last);
    REQUIRE_ALL_RAN(last);
    close_queue(last);
}

// Passes a picture through every kind of command, and checks each copy that comes back.
//
//   in-order       one queue, no events
//   out-of-order   one queue, each command waiting for the event of the one before
//   apart          a queue for each command, from each creation call in turn; nothing is ordered or checked
//
// It prints "queued" once all is enqueued, answers each line of input with the commands that have run,
// and finishes at the end of the input.
#include "client.h"

enum { SIDE = 16, PIXELS = SIDE * SIDE, ROW = SIDE * sizeof(cl_uint), BYTES = SIDE * ROW };
static const size_t origin[3] = {0}, all_pixels[3] = {SIDE, SIDE, 1}, all_bytes[3] = {ROW, SIDE, 1};
static const cl_uint pattern = 0x07070707;

static enum { IN_ORDER, OUT_OF_ORDER, APART } mode;
static struct command {
    const char *name;
    cl_command_queue queue;
    cl_event event;
} commands[64];
static size_t count;

static cl_uint source[PIXELS], expected[PIXELS];
static cl_uint from_image[PIXELS], from_rect[PIXELS], from_buffer[PIXELS], from_svm[PIXELS];
static bool native_ran;

static cl_command_queue next_queue(void) {
    if (count && mode != APART)
        return commands[0].queue;
    cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    if (mode == OUT_OF_ORDER || count % 3 == 2)
        return MAKE(clCreateCommandQueueWithProperties, context, device, unordered);
    return count % 3 ? MAKE(clCreateCommandQueueWithProperties, context, device, NULL) : new_queue(0);
}

// Adds the queue before the arguments, and the wait list and the event after them.
#define ENQUEUE_BY(how, name, ...)                                                                           \
    ({                                                                                                       \
        commands[count] = (struct command){#name, next_queue(), NULL};                                       \
        bool chained = mode == OUT_OF_ORDER && count;                                                        \
        struct command *this = &commands[count++];                                                           \
        how(name, this->queue, ##__VA_ARGS__, chained, chained ? &this[-1].event : NULL,                     \
            mode == IN_ORDER ? NULL : &this->event);                                                         \
    })
#define ENQUEUE(...) ENQUEUE_BY(CALL, __VA_ARGS__)
#define MAP(...) ENQUEUE_BY(MAKE, __VA_ARGS__)

// An array of one, which the program overwrites as soon as the call has returned.
static void *volatile lent;
#define LENT(value) (lent = (value), (void *)&lent)

static void take_back(void) {
    lent = (void *)8;
}

static bool device_has(cl_device_info info, cl_bitfield bit) {
    cl_bitfield bits = 0;
    return CL(clGetDeviceInfo)(device, info, sizeof bits, &bits, NULL) == CL_SUCCESS && bits & bit;
}

static void expect_row(size_t row, const cl_uint *values) {
    for (size_t x = 0; x < SIDE; x++)
        expected[row * SIDE + x] = values ? values[x] : pattern;
}

static void through_buffers(cl_mem a, cl_mem b) {
    cl_kernel all = new_kernel("kernel void run(global uint *v) { v[get_global_id(0)] *= 3; }", a);
    cl_kernel first = new_kernel("kernel void run(global uint *v) { v[0] += 1; }", b);
    ENQUEUE(clEnqueueWriteBuffer, a, CL_FALSE, 0, BYTES, source);
    ENQUEUE(clEnqueueNDRangeKernel, all, 1, NULL, &(size_t){PIXELS}, NULL);
    ENQUEUE(clEnqueueCopyBuffer, a, b, 0, 0, BYTES);
    ENQUEUE(clEnqueueTask, first);
    ENQUEUE(clEnqueueFillBuffer, b, &pattern, sizeof pattern, ROW, ROW);
    ENQUEUE(clEnqueueCopyBufferRect, b, a, origin, origin, all_bytes, ROW, 0, ROW, 0);
    const size_t third_row[3] = {0, 2, 0}, one_row[3] = {ROW, 1, 1};
    ENQUEUE(clEnqueueWriteBufferRect, a, CL_FALSE, third_row, origin, one_row, ROW, 0, ROW, 0, source);
    ENQUEUE(clEnqueueMigrateMemObjects, 1, LENT(a), 0);
    take_back();
    for (size_t i = 0; i < PIXELS; i++)
        expected[i] = source[i] * 3 + (i == 0);
    expect_row(1, NULL);
    expect_row(2, source);
}

static void through_images(cl_mem from, cl_mem to) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem a = MAKE(clCreateImage, context, CL_MEM_READ_WRITE, &format, &shape, NULL);
    cl_mem b = MAKE(clCreateImage, context, CL_MEM_READ_WRITE, &format, &shape, NULL);
    const size_t fourth_row[3] = {0, 3, 0}, fifth_row[3] = {0, 4, 0}, one_row[3] = {SIDE, 1, 1};
    static const cl_uint colour[4] = {7, 7, 7, 7};
    size_t pitch;
    ENQUEUE(clEnqueueCopyBufferToImage, from, a, 0, origin, all_pixels);
    ENQUEUE(clEnqueueFillImage, a, colour, fourth_row, one_row);
    ENQUEUE(clEnqueueWriteImage, a, CL_FALSE, fifth_row, one_row, 0, 0, source);
    ENQUEUE(clEnqueueCopyImage, a, b, origin, origin, all_pixels);
    void *mapped = MAP(clEnqueueMapImage, b, CL_FALSE, CL_MAP_READ, origin, all_pixels, &pitch, NULL);
    ENQUEUE(clEnqueueUnmapMemObject, b, mapped);
    ENQUEUE(clEnqueueReadImage, b, CL_FALSE, origin, all_pixels, 0, 0, from_image);
    ENQUEUE(clEnqueueCopyImageToBuffer, b, to, origin, all_pixels, 0);
    expect_row(3, NULL);
    expect_row(4, source);
}

static void through_svm(void) {
    void *svm = CL(clSVMAlloc)(context, CL_MEM_READ_WRITE, BYTES, 0);
    REQUIRE(svm);
    ENQUEUE(clEnqueueSVMMemcpy, CL_FALSE, svm, source, BYTES);
    ENQUEUE(clEnqueueSVMMemFill, svm, &pattern, sizeof pattern, ROW);
    ENQUEUE(clEnqueueSVMMap, CL_FALSE, CL_MAP_READ, svm, BYTES);
    ENQUEUE(clEnqueueSVMUnmap, svm);
    ENQUEUE(clEnqueueSVMMigrateMem, 1, LENT(svm), NULL, 0);
    take_back();
    ENQUEUE(clEnqueueSVMMemcpy, CL_FALSE, from_svm, svm, BYTES);
    void *unused = CL(clSVMAlloc)(context, CL_MEM_READ_WRITE, BYTES, 0);
    ENQUEUE(clEnqueueSVMFree, 1, LENT(unused), NULL, NULL);
    take_back();
}

static void native_kernel(void *arguments) {
    (void)arguments;
    native_ran = true;
}

static void order_only(void) {
    cl_event marker;
    ENQUEUE(clEnqueueMarkerWithWaitList);
    ENQUEUE(clEnqueueBarrierWithWaitList);
    CALL(clEnqueueMarker, commands[0].queue, &marker);
    CALL(clEnqueueBarrier, commands[0].queue);
}

static void print_those_that_ran(void) {
    printf("ran:");
    for (size_t i = 0; i < count; i++)
        if (commands[i].event && status_of(commands[i].event) <= CL_RUNNING)
            printf(" %s", commands[i].name);
    puts("");
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    mode = !strcmp(argv[1], "apart") ? APART : !strcmp(argv[1], "out-of-order") ? OUT_OF_ORDER : IN_ORDER;
    open_device();
    bool svm = device_has(CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    bool native = device_has(CL_DEVICE_EXECUTION_CAPABILITIES, CL_EXEC_NATIVE_KERNEL);
    for (size_t i = 0; i < PIXELS; i++)
        source[i] = (cl_uint)random();

    cl_mem a = new_buffer(BYTES), b = new_buffer(BYTES);
    through_buffers(a, b);
    if (mode != APART)
        order_only();
    through_images(a, b);
    if (svm)
        through_svm();
    if (native)
        ENQUEUE(clEnqueueNativeKernel, native_kernel, NULL, 0, 0, NULL, NULL);
    ENQUEUE(clEnqueueReadBufferRect, b, CL_FALSE, origin, origin, all_bytes, ROW, 0, ROW, 0, from_rect);
    ENQUEUE(clEnqueueReadBuffer, b, CL_FALSE, 0, BYTES, from_buffer);
    void *mapped = MAP(clEnqueueMapBuffer, b, CL_FALSE, CL_MAP_READ, 0, BYTES);
    for (size_t i = 0; i < count; i++)
        CALL(clFlush, commands[i].queue);
    puts("queued");

    while (next_request())
        print_those_that_ran();
    for (size_t i = 0; i < count; i++)
        CALL(clFinish, commands[i].queue);
    if (mode != APART) {
        const void *copies[] = {from_image, from_rect, from_buffer, mapped};
        for (size_t i = 0; i < COUNT(copies); i++)
            REQUIRE(!memcmp(copies[i], expected, BYTES));
        for (size_t i = 0; svm && i < PIXELS; i++)
            REQUIRE(from_svm[i] == (i < SIDE ? pattern : source[i]));
        REQUIRE(native_ran == native);
    }
    printf("finished %zu\n", count);
    return 0;
}

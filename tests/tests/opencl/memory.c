// taker [DEVICES]: takes OpenCL's memory, as taker.h says. The context has the first device, or is for "all" of them, or
// has the "parts" of the first. Sizes are whole MiB.
#include "client.h"
#include "taker.h"

#include <CL/cl_ext.h>
#include <sys/wait.h>

#define EXTENSION(name) ((name##_fn)CL(clGetExtensionFunctionAddressForPlatform)(platform, #name))

static cl_platform_id platform;
static cl_command_queue own_queue;
static cl_event gate;
static char host[64 * MIB] __attribute__((aligned(4096)));
// The sizes that the driver gives for the objects that it has not destroyed, and those of the addresses.
static atomic_size_t books;

static const cl_image_format FLOATS = {CL_RGBA, CL_FLOAT}, SHORTS = {CL_RGBA, CL_UNSIGNED_INT16},
                             BYTES = {CL_R, CL_UNORM_INT8};

static void start(char **arguments) {
    open_device();
    CALL(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    if (!*arguments)
        return;
    CALL(clReleaseContext, context);
    if (IS(*arguments, "all")) {
        cl_context_properties list[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
        context = MAKE(clCreateContextFromType, list, CL_DEVICE_TYPE_ALL, NULL, NULL);
        return;
    }
    cl_device_id parts[2];
    cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    CALL(clCreateSubDevices, device, equally, COUNT(parts), parts, NULL);
    context = MAKE(clCreateContext, NULL, COUNT(parts), parts, NULL, NULL);
    device = parts[0];
}

static cl_command_queue queue(void) { return own_queue ? own_queue : (own_queue = new_queue(0)); }

static cl_event closed_gate(void) { return gate ? gate : (gate = MAKE(clCreateUserEvent, context)); }

static void destroyed(cl_mem object, void *bytes) { (void)object, books -= (size_t)bytes; }

static void free_each(cl_command_queue queue, cl_uint count, void **addresses, void *data) {
    (void)queue, (void)data;
    while (count--)
        CL(clSVMFree)(context, addresses[count]);
}

static cl_mem image(cl_image_format format, cl_image_desc desc, cl_int *status) {
    return CL(clCreateImage)(context, 0, &format, &desc, NULL, status);
}

static cl_mem object(const char *kind, size_t bytes, cl_int *status) {
    size_t count = bytes / MIB;
    cl_image_desc desc = {.image_width = 256, .image_height = 256, .image_depth = count, .image_array_size = count};
#define ON(name, made) if (IS(kind, name)) return made
#define OF(type) (desc.image_type = CL_MEM_OBJECT_##type, desc)
    ON("buffer", CL(clCreateBuffer)(context, 0, bytes, NULL, status));
    ON("copied", CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, bytes, host, status));
    ON("pinned", CL(clCreateBuffer)(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, status));
    ON("lent", CL(clCreateBuffer)(context, CL_MEM_USE_HOST_PTR, bytes, host, status));
    ON("over-last", CL(clCreateBuffer)(context, CL_MEM_USE_HOST_PTR, bytes, slots[slot_count - 1].made, status));
    ON("listed", CL(clCreateBufferWithProperties)(context, NULL, 0, bytes, NULL, status));
    cl_mem_properties import[] = {CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, 0, 0};
    ON("imported", CL(clCreateBufferWithProperties)(context, import, 0, bytes, NULL, status));
    ON("pipe", CL(clCreatePipe)(context, 0, 1024, bytes / 1024, NULL, status));
    ON("old-2d", CL(clCreateImage2D)(context, 0, &SHORTS, 4096, 32 * count, 0, NULL, status));
    ON("old-3d", CL(clCreateImage3D)(context, 0, &BYTES, 1024, 512, 2 * count, 0, 0, NULL, status));
    ON("3d", image(FLOATS, OF(IMAGE3D), status));
    ON("2d-array", image(FLOATS, OF(IMAGE2D_ARRAY), status));
    desc.image_width = 8192, desc.image_height = desc.image_array_size = 8 * count;
    ON("1d-array", image(FLOATS, OF(IMAGE1D_ARRAY), status));
    desc.image_type = CL_MEM_OBJECT_IMAGE2D;
    ON("listed-2d", CL(clCreateImageWithProperties)(context, NULL, 0, &FLOATS, &desc, NULL, status));
    REQUIRE(IS(kind, "2d"));
    return image(FLOATS, desc, status);
}

static long take(struct slot *slot) {
    cl_int status;
    size_t bytes = slot->bytes;
    if (strstr(slot->kind, "svm")) {
        status = !(slot->made = CL(clSVMAlloc)(context, CL_MEM_READ_WRITE, bytes, 0));
    } else if (strstr(slot->kind, "usm")) {
        bool is_shared = IS(slot->kind, "shared-usm");
        slot->made = (is_shared ? EXTENSION(clSharedMemAllocINTEL) : EXTENSION(clDeviceMemAllocINTEL))(
            context, device, NULL, bytes, 0, &status);
    } else if ((slot->made = object(slot->kind, bytes, &status))) {
        CALL(clGetMemObjectInfo, slot->made, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
        CALL(clSetMemObjectDestructorCallback, slot->made, destroyed, (void *)bytes);
    }
    REQUIRE(!slot->made == !!status);
    books += status ? 0 : bytes;
    return status;
}

static void give(struct slot *slot) {
    if (!strstr(slot->kind, "svm") && !strstr(slot->kind, "usm"))
        return CALL(clReleaseMemObject, slot->made);
    books -= slot->bytes;
    if (IS(slot->kind, "svm"))
        CL(clSVMFree)(context, slot->made);
    else if (IS(slot->kind, "usm"))
        REQUIRE(!EXTENSION(clMemFreeINTEL)(context, slot->made));
    else if (IS(slot->kind, "shared-usm"))
        REQUIRE(!EXTENSION(clMemBlockingFreeINTEL)(context, slot->made));
    else
        CALL(clEnqueueSVMFree, queue(), 1, &slot->made, IS(slot->kind, "own-svm") ? free_each : NULL, NULL, 0, NULL, NULL);
}

static void try_bad_arguments(void) {
    size_t bytes = sizeof host;
    cl_int status;
#define TRY(name, ...) printf("%d ", CL(name)(__VA_ARGS__, &status) ? 0 : status)
    TRY(clCreateBuffer, NULL, 0, bytes, NULL);
    TRY(clCreateBuffer, context, 0, 0, NULL);
    TRY(clCreateBuffer, context, 0, SIZE_MAX, NULL);
    TRY(clCreateBuffer, context, 0, 512 * MIB, NULL);
    TRY(clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, bytes, NULL);
    TRY(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, bytes, NULL);
    TRY(clCreateBuffer, context, 0, bytes, host);
    TRY(clCreateBufferWithProperties, context, (cl_mem_properties[]){1, 1, 0}, 0, bytes, NULL);
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 2048, .image_height = 2048};
    TRY(clCreateImage, context, 0, NULL, &desc, NULL);
    TRY(clCreateImage, context, 0, &FLOATS, NULL, NULL);
    TRY(clCreateImage, context, CL_MEM_COPY_HOST_PTR, &FLOATS, &desc, NULL);
    TRY(clCreateImage, context, 0, &(cl_image_format){CL_RGB, CL_FLOAT}, &desc, NULL);
    TRY(clCreateImage2D, context, 0, &FLOATS, 4, 1 << 20, 0, NULL);
    TRY(clCreateImage3D, context, 0, &FLOATS, 1 << 16, 8, 8, 0, 0, NULL);
    TRY(clCreateImage3D, context, 0, &FLOATS, SIZE_MAX, SIZE_MAX, 2, 0, 0, NULL);
    TRY(clCreatePipe, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 1024, bytes / 1024, NULL);
    TRY(clCreateContext, NULL, 1, NULL, NULL, NULL);
    printf("%d ", EXTENSION(clDeviceMemAllocINTEL)(context, device, NULL, bytes, 3, &status) ? 0 : status);
    printf("%d ", !CL(clCreateBuffer)(context, 0, bytes, host, NULL));
    printf("%d ", !CL(clSVMAlloc)(context, CL_MEM_READ_WRITE, bytes, 3));
    printf("%d ", CL(clGetDeviceInfo)(device, CL_DEVICE_GLOBAL_MEM_SIZE, 4, host, NULL));
    printf("%d", CL(clReleaseMemObject)(NULL));
    CL(clSVMFree)(context, NULL);
}

static cl_ulong size_named(cl_device_info name) {
    cl_ulong sizes[2] = {0};
    CALL(clGetDeviceInfo, device, name, sizeof sizes, sizes, NULL);
    REQUIRE(sizes[1] == (name == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD ? sizes[0] : 0));
    return sizes[0];
}

static void fill(cl_mem buffer, cl_event after) {
    CALL(clEnqueueFillBuffer, queue(), buffer, "x", 1, 0, MIB, !!after, after ? &after : NULL, NULL);
}

// Each buffer is released with its command still queued, and the next is made at once, or after a wait for that.
static void churn(size_t bytes, int rounds) {
    for (int round = 0; round < rounds; round++) {
        cl_mem buffer = new_buffer(bytes);
        fill(buffer, NULL);
        CALL(clReleaseMemObject, buffer);
        if (round % 2)
            CALL(clFinish, queue());
    }
}

// The child releases what is in the slot, and takes as much. It ends at the next line of input.
static void fork_and_take(struct slot slot) {
    pid_t child = fork();
    if (!child) {
        give(&slot);
        REQUIRE(!take(&slot));
        printf("%d\n", getpid());
        _exit(!next_request());
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && !status);
}

static bool answer(const char *verb, const char *word, long number) {
    struct slot *slot = &slots[atoi(word) % COUNT(slots)];
    cl_buffer_region region = {0, MIB};
    cl_image_desc view = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 4096, .buffer = slot->made};
#undef ON
#define ON(name) else if (IS(verb, name))
    if (IS(verb, "bad")) try_bad_arguments();
    ON("card") printf("%lu %lu %lu", size_named(CL_DEVICE_GLOBAL_MEM_SIZE), size_named(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                      size_named(CL_DEVICE_GLOBAL_FREE_MEMORY_AMD) * 1024);
    ON("books") printf("%zu", books);
    // These three make another slot that keeps a buffer alive.
    ON("retain") CALL(clRetainMemObject, slot->made), keep(*slot);
    ON("part") keep((struct slot){.made = MAKE(clCreateSubBuffer, slot->made, 0, CL_BUFFER_CREATE_TYPE_REGION, &region)});
    ON("view") keep((struct slot){.made = MAKE(clCreateImage, context, 0, &FLOATS, &view, NULL)});
    // A command that uses the buffer, and so every later one, waits until `go`.
    ON("park") fill(slot->made, closed_gate());
    ON("go") {
        CALL(clSetUserEventStatus, closed_gate(), CL_COMPLETE);
        CALL(clFinish, queue());
        CALL(clReleaseEvent, gate), gate = NULL;
    }
    ON("use") fill(slot->made, NULL), CALL(clFinish, queue());
    ON("churn") churn(atol(word), number);
    ON("fork") fork_and_take(*slot);
    ON("end") CALL(clReleaseContext, context);
    else return false;
    return true;
}

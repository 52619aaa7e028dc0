// extensions ROUTE [reuse]: calls each enqueue of extensions.h, and prints "queued". It answers each line with "waiting",
// and finishes at the end of the input. ROUTE is linked, dlsym, lookup or platform-lookup. With "reuse" it overwrites
// the arrays after each call.
#include "client.h"
#include "extensions.h"

#define DECLARE(name, shape) extension clEnqueue##name;
EXTENSIONS(DECLARE)

static extension *find(const char *route, const char *name, extension *linked) {
    cl_platform_id platform;
    CALL(clGetPlatformIDs, 1, &platform, NULL);
    return !strcmp(route, "linked")   ? linked
           : !strcmp(route, "dlsym")  ? dlsym(RTLD_DEFAULT, name)
           : !strcmp(route, "lookup") ? clGetExtensionFunctionAddress(name)
                                      : clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_command_queue queues[64];
static cl_event events[64];
static size_t count;

// Each has a queue of its own, but for the wait for semaphores: only what is before it keeps that back.
static void call(extension *function, const char *shape, bool is_wait, cl_event start, bool reuses) {
    static uintptr_t arrays[64][MOST_WORDS][LENGTH];
    queues[count] = is_wait ? queues[count - 1] : new_queue(0);
    uintptr_t words[MOST_WORDS] = {(uintptr_t)queues[count]}, *word = words + 1;
    for (size_t at = 0; shape[at]; at++) {
        uintptr_t value = 1000 * count + 10 * at, *array = arrays[count][at];
        for (int i = 0; i < LENGTH; i++)
            array[i] = value + i;
        *word++ = shape[at] == 'a' ? (uintptr_t)array : shape[at] == 'n' ? LENGTH : shape[at] == 'b' ? 0 : value;
    }
    // Every other one has a wait list and an event.
    if (count % 2) {
        word[0] = 1;
        word[1] = (uintptr_t)&start;
        word[2] = (uintptr_t)&events[count];
    }
    REQUIRE(function);
    REQUIRE(!function(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], words[8]));
    if (reuses)
        memset(arrays[count], 0, sizeof *arrays);
    count++;
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    open_device();
    cl_event start = MAKE(clCreateUserEvent, context);
#define ENQUEUE(name, shape)                                                                                 \
    call(find(argv[1], "clEnqueue" #name, clEnqueue##name), shape, strstr(#name, "Wait"), start, argc > 2);
    EXTENSIONS(ENQUEUE)
    CALL(clSetUserEventStatus, start, CL_COMPLETE);
    puts("queued");
    while (next_request())
        puts("waiting");
    for (size_t i = 0; i < count; i++) {
        CALL(clFinish, queues[i]);
        REQUIRE(i % 2 == 0 || status_of(events[i]) == CL_COMPLETE);
    }
}

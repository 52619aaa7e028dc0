// A layer that gives the driver every extension of extensions.h. Each command prints its name and arguments when it
// runs, and only then reads its arrays, as NVIDIA's driver may.
#include "extensions.h"
#include "layer.h"

#include <stdio.h>

struct call {
    const char *name, *shape;
    uintptr_t words[MOST_WORDS];
};

static void run(void *arguments) {
    const struct call *call = arguments;
    char line[256], *end = line + sprintf(line, "%s", call->name);
    for (size_t at = 0; call->shape[at]; at++) {
        uintptr_t word = call->words[1 + at];
        for (int i = 0; i < (call->shape[at] == 'a' ? LENGTH : 1); i++)
            end += sprintf(end, " %u", (unsigned)(call->shape[at] == 'a' ? ((uintptr_t *)word)[i] : word));
    }
    puts(line);
}

static cl_int enqueue(struct call call) {
    const uintptr_t *last = call.words + 1 + strlen(call.shape);
    return next->clEnqueueNativeKernel((void *)call.words[0], run, &call, sizeof call, 0, NULL, NULL, last[0],
                                       (void *)last[1], (void *)last[2]);
}

#define DEFINE(name, shape)                                                                                  \
    static int32_t own##name(WORDS) { return enqueue((struct call){#name, shape, {a, b, c, d, e, f, g, h, i}}); } \
    extension exported##name __asm__("clEnqueue" #name) __attribute__((alias("own" #name)));
EXTENSIONS(DEFINE)

static void *look_up(const char *wanted) {
#define OFFER(name, shape)                                                                                   \
    if (!strcmp(wanted, "clEnqueue" #name))                                                                  \
        return own##name;
    EXTENSIONS(OFFER)
    return NULL;
}

static void *look_up_for(cl_platform_id platform, const char *wanted) {
    (void)platform;
    return look_up(wanted);
}

static const struct _cl_icd_dispatch ours = {.clGetExtensionFunctionAddress = look_up,
                                             .clGetExtensionFunctionAddressForPlatform = look_up_for};

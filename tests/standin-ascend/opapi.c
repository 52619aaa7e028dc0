// A stand-in for libopapi.so. An operator is planned by one call and launched by a second, through the runtime.
// Each here takes the arguments of the kernel `churn` in place of tensors.
#include <stdint.h>
#include <stdlib.h>

typedef struct {
    void *data;
    uint32_t salt, rounds;
    void *finished;
} Arguments;

typedef struct {
    Arguments arguments;
    uint32_t blocks;
} Executor;

enum { NULL_PARAMETER = 161001 };

int aclrtBinaryLoadFromFile(const char *, void *, void **);
int aclrtBinaryGetFunction(void *, const char *, void **);
int aclrtLaunchKernelWithHostArgs(void *, uint32_t, void *, void *, void *, size_t, void *, size_t);

static int plan(const Arguments *arguments, uint32_t blocks, uint64_t *workspace_bytes, Executor **executor) {
    *workspace_bytes = 0;
    *executor = malloc(sizeof **executor);
    **executor = (Executor){*arguments, blocks};
    return 0;
}

// An executor serves for one launch.
static int launch(Executor *executor, void *stream) {
    if (!executor) return NULL_PARAMETER;
    void *binary, *function;
    int status = aclrtBinaryLoadFromFile("operators.o", NULL, &binary)
        ?: aclrtBinaryGetFunction(binary, "churn", &function)
        ?: aclrtLaunchKernelWithHostArgs(function, executor->blocks, stream, NULL, &executor->arguments,
                                         sizeof(Arguments), NULL, 0);
    free(executor);
    return status;
}

#define OPERATOR(name) \
    int name##GetWorkspaceSize(const Arguments *arguments, uint32_t blocks, uint64_t *bytes, Executor **executor) { \
        return plan(arguments, blocks, bytes, executor); \
    } \
    int name(void *workspace, uint64_t bytes, Executor *executor, void *stream) { \
        return bytes && !workspace ? NULL_PARAMETER : launch(executor, stream); \
    }

// One of Huawei's, and one that a user might have written.
OPERATOR(aclnnAdd)
OPERATOR(aclnnChurnCustom)

// Named like an operator, but it runs on the host and has other parameters.
int aclnnTransQuantParam(const float *scales, uint64_t scale_count, const float *offsets, uint64_t offset_count,
                         uint64_t **packed, uint64_t *packed_count) {
    if (!scales || (offset_count && !offsets)) return NULL_PARAMETER;
    *packed = calloc(scale_count, sizeof **packed);
    *packed_count = scale_count;
    return 0;
}

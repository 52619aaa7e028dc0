// A stand-in for libopapi.so with one operator. It checks its tensors, and takes as long as 100 TFLOPS would.
#include <stdint.h>
#include <stdlib.h>

typedef struct {
    int64_t rows, columns;
    void *data;
} Tensor;

typedef struct {
    void *data;
    uint32_t salt, rounds;
    void *finished;
} Executor;

enum { FLOAT16 = 1, FORMAT_ND = 2, WORKSPACE = 4096, INVALID = 161002, OPERATIONS_PER_ROUND = 1000000 };

int aclrtBinaryLoadFromFile(const char *, void *, void **);
int aclrtBinaryGetFunction(void *, const char *, void **);
int aclrtLaunchKernel(void *, uint32_t, void *, size_t, void *);

Tensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int type, const int64_t *strides, int64_t offset,
                        int format, const int64_t *stored, uint64_t stored_rank, void *data) {
    if (rank != 2 || stored_rank != 2 || type != FLOAT16 || format != FORMAT_ND || offset || !data ||
        strides[0] != shape[1] || strides[1] != 1 || stored[0] != shape[0] || stored[1] != shape[1])
        return NULL;
    Tensor *tensor = malloc(sizeof *tensor);
    *tensor = (Tensor){shape[0], shape[1], data};
    return tensor;
}

int aclDestroyTensor(Tensor *tensor) {
    free(tensor);
    return 0;
}

int aclnnMatmulGetWorkspaceSize(const Tensor *left, const Tensor *right, Tensor *result, int8_t precision,
                                uint64_t *bytes, Executor **executor) {
    if (precision || left->columns != right->rows || result->rows != left->rows ||
        result->columns != right->columns)
        return INVALID;
    *bytes = WORKSPACE;
    *executor = malloc(sizeof **executor);
    uint32_t rounds = 2 * left->rows * left->columns * right->columns / OPERATIONS_PER_ROUND;
    **executor = (Executor){result->data, 1, rounds, left->data};
    return 0;
}

int aclnnMatmul(void *workspace, uint64_t bytes, Executor *executor, void *stream) {
    static void *binary, *function;
    if (!workspace || bytes != WORKSPACE)
        return INVALID;
    if (!function && !aclrtBinaryLoadFromFile("operators.o", NULL, &binary))
        aclrtBinaryGetFunction(binary, "churn", &function);
    int status = aclrtLaunchKernel(function, 1, executor, sizeof *executor, stream);
    free(executor);
    return status;
}

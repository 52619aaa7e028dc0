// What swap_llama.py needs of llama.cpp. Its structs change between releases, so ctypes must not know them.
#include <llama.h>
#include <stddef.h>

struct llama_context *load(const char *path) {
    ggml_backend_load_all();
    llama_backend_init();
    struct llama_model_params for_model = llama_model_default_params();
    for_model.n_gpu_layers = 999;
    struct llama_model *model = llama_model_load_from_file(path, for_model);
    struct llama_context_params for_context = llama_context_default_params();
    for_context.n_ctx = 256;
    for_context.n_threads = for_context.n_threads_batch = 1;
    // A build without code for this card has the driver compile each kernel, and these take longest.
    for_context.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    return model ? llama_init_from_model(model, for_context) : NULL;
}

void forget(struct llama_context *context) { llama_memory_clear(llama_get_memory(context), true); }

// The logits after the last of the tokens, or null.
float *decode(struct llama_context *context, llama_token *tokens, int count) {
    return llama_decode(context, llama_batch_get_one(tokens, count)) ? NULL : llama_get_logits_ith(context, -1);
}

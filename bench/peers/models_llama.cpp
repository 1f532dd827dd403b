// Greedy generation with llama.cpp. Prints the ids and the speeds as one JSON object.
#include <llama.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "stopwatch.hpp"

namespace {

using Tokens = std::vector<llama_token>;

struct Generation {
    Tokens ids;
    double prefill_seconds, decode_seconds;
};

// Feeds `tokens` from `position` on, and returns the likeliest next token.
llama_token next_token(llama_context* context, llama_batch_ext* batch, const Tokens& tokens, llama_pos position) {
    llama_batch_ext_clear(batch);
    for (const llama_token token : tokens) {
        llama_batch_ext_set_pos(batch, llama_batch_ext_add_token(batch, 0, token), &position);
        ++position;
    }
    llama_batch_ext_set_output_logits(batch, tokens.size() - 1, true);
    if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) throw std::runtime_error("decoding failed");
    const float* logits = llama_get_logits_ith(context, -1);
    const int32_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    return std::max_element(logits, logits + vocabulary) - logits;
}

Generation generate(llama_context* context, const Tokens& prompt, size_t count) {
    const std::shared_ptr<llama_batch_ext> batch(llama_batch_ext_init(context), llama_batch_ext_free);
    llama_memory_clear(llama_get_memory(context), false);
    const Stopwatch prefill;
    Tokens ids{next_token(context, batch.get(), prompt, 0)};
    const double prefill_seconds = prefill.seconds();
    const Stopwatch decode;
    while (ids.size() < count) {
        ids.push_back(next_token(context, batch.get(), {ids.back()}, prompt.size() + ids.size() - 1));
    }
    return {ids, prefill_seconds, decode.seconds()};
}

void log_errors(ggml_log_level level, const char* message, void*) {
    if (level == GGML_LOG_LEVEL_ERROR) std::cerr << message;
}

} // namespace

int main(int argc, char** argv) {
    if (argc < 6) {
        std::cerr << "usage: " << argv[0] << " GGUF THREADS flash|plain TOKENS PROMPT_ID...\n";
        return 2;
    }
    const size_t count = std::stoul(argv[4]);
    Tokens prompt;
    for (int i = 5; i < argc; ++i) prompt.push_back(std::stoi(argv[i]));

    llama_log_set(log_errors, nullptr);
    llama_backend_init();
    llama_model_params model_settings = llama_model_default_params();
    // Weights that are read, not mapped, can sit on huge pages.
    model_settings.load_mode = LLAMA_LOAD_MODE_NONE;
    const std::shared_ptr<llama_model> model(llama_model_load_from_file(argv[1], model_settings), llama_model_free);
    if (!model) return 1;
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = prompt.size() + count;
    settings.n_threads = settings.n_threads_batch = std::stoi(argv[2]);
    settings.flash_attn_type =
        std::string(argv[3]) == "flash" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    const std::shared_ptr<llama_context> context(llama_init_from_model(model.get(), settings), llama_free);
    if (!context) return 1;

    generate(context.get(), prompt, 4); // Warms up.
    const Generation timed = generate(context.get(), prompt, count);
    std::cout << R"({"prefill_tokens_per_s":)" << prompt.size() / timed.prefill_seconds << R"(,"decode_tokens_per_s":)"
              << (count - 1) / timed.decode_seconds << R"(,"ids":[)";
    for (size_t i = 0; i < timed.ids.size(); ++i) std::cout << (i ? "," : "") << timed.ids[i];
    std::cout << "]}\n";
}

// ggml, and the sampler of llama.cpp, in the dense suite.
#include <llama.h>

#include <numeric>

#include "ggml_support.hpp"
#include "shapes.hpp"

namespace {

Job matmul(const Request& request, Arena& arena) {
    const MatmulShape s(request);
    if (!s.w_is_n_by_k || s.x_stride != s.k) throw Declined("both operands must be contiguous along k");
    if (request.flag("bias_gelu")) throw Declined("no fused epilogue");
    const ggml_type type = ggml_type_of(request.text("dtype"));
    Graphs graphs(request, arena);
    ggml_tensor* x = graphs.load("x", type, {s.k, s.m, s.batch});
    const Copies w = arena.load_copies("w", s.batch * s.n * s.k * ggml_type_size(type), request.integer("copies"));
    return graphs.finish(
        [&](int64_t copy) { return ggml_mul_mat(graphs.context, graphs.wrap(w[copy], type, {s.k, s.n, s.batch}), x); });
}

Job attention(const Request& request, Arena& arena) {
    const AttentionShape s(request);
    const std::string& dtype = request.text("dtype");
    const ggml_type type = ggml_type_of(dtype);
    Graphs graphs(request, arena);
    // Flash attention takes its queries in f32.
    const int64_t q_count = s.heads * s.queries * s.dim;
    const auto q_element = element_reader(arena.load("q", q_count * element_size(dtype)), dtype);
    auto* q_data = reinterpret_cast<float*>(arena.allocate(q_count * sizeof(float)));
    for (int64_t i = 0; i < q_count; ++i) q_data[i] = q_element(i);
    ggml_tensor* q = graphs.wrap(q_data, GGML_TYPE_F32, {s.dim, s.queries, s.heads});
    ggml_tensor* mask =
        s.masked() ? graphs.wrap(s.causal_mask<_Float16>(arena), GGML_TYPE_F16, {s.keys, s.queries}) : nullptr;
    const int64_t kv_bytes = s.kv_heads * s.keys * s.dim * element_size(dtype), copies = request.integer("copies");
    const Copies k = arena.load_copies("k", kv_bytes, copies), v = arena.load_copies("v", kv_bytes, copies);
    const Graphs::Extents kv{s.dim, s.keys, s.kv_heads};
    Job job = graphs.finish([&](int64_t copy) {
        return ggml_flash_attn_ext(graphs.context, q, graphs.wrap(k[copy], type, kv), graphs.wrap(v[copy], type, kv),
                                   mask, s.scale(), 0, 0);
    });
    // The result has tokens outermost, where the probes have heads.
    job.output = [s, by_token = job.output](int64_t index) {
        const int64_t head = index / s.dim / s.queries, query = index / s.dim % s.queries;
        return by_token((query * s.heads + head) * s.dim + index % s.dim);
    };
    return job;
}

Job rope(const Request& request, Arena& arena) {
    const int64_t tokens = request.integer("tokens"), dim = request.integer("dim");
    Graphs graphs(request, arena);
    ggml_tensor* x = graphs.load("x", ggml_type_of(request.text("dtype")), {dim, request.integer("heads"), tokens});
    auto* positions = reinterpret_cast<int32_t*>(arena.allocate(tokens * sizeof(int32_t)));
    std::iota(positions, positions + tokens, request.integer("first_position"));
    const int mode = request.flag("interleaved") ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
    return graphs.finish(ggml_rope_ext(graphs.context, x, graphs.wrap(positions, GGML_TYPE_I32, {tokens}), nullptr, dim,
                                       mode, 0, request.real("base"), 1, 0, 1, 0, 0));
}

Job sample(const Request& request, Arena& arena) {
    const int64_t rows = request.integer("rows"), vocabulary = request.integer("columns");
    const auto* logits = reinterpret_cast<float*>(arena.load("x", rows * vocabulary * sizeof(float)));
    auto* candidates = reinterpret_cast<llama_token_data*>(arena.allocate(vocabulary * sizeof(llama_token_data)));
    auto* tokens = reinterpret_cast<int32_t*>(arena.allocate(rows * sizeof(int32_t)));
    const std::shared_ptr<llama_sampler> chain(llama_sampler_chain_init({.no_perf = true}), llama_sampler_free);
    // Top-k goes first because it leaves the least work for the rest.
    llama_sampler_chain_add(chain.get(), llama_sampler_init_top_k(request.integer("top_k")));
    llama_sampler_chain_add(chain.get(), llama_sampler_init_temp(request.real("temperature")));
    llama_sampler_chain_add(chain.get(), llama_sampler_init_top_p(request.real("top_p"), 1));
    llama_sampler_chain_add(chain.get(), llama_sampler_init_dist(1));
    const auto run = [=](int64_t) {
        for (int64_t row = 0; row < rows; ++row) {
            for (llama_token id = 0; id < vocabulary; ++id) candidates[id] = {id, logits[row * vocabulary + id], 0};
            llama_token_data_array remaining{candidates, static_cast<size_t>(vocabulary), -1, false};
            llama_sampler_apply(chain.get(), &remaining);
            tokens[row] = remaining.data[remaining.selected].id;
        }
    };
    return {run, element_reader(tokens, "i32"), 0, "sampler chain"};
}

Job matrix_operator(const Request& request, Arena& arena) {
    const std::string& op = request.text("op");
    const int64_t rows = request.integer("rows"), columns = request.integer("columns");
    if (request.text("dtype") != "f32") throw Declined("activations must be f32");
    Graphs graphs(request, arena);
    ggml_context* context = graphs.context;
    const auto load = [&](const char* name, const Graphs::Extents& extents) {
        return graphs.load(name, GGML_TYPE_F32, extents);
    };
    const auto times_weight = [&](ggml_tensor* node) {
        return ggml_mul_inplace(context, graphs.place(node), load("weight", {columns}));
    };
    ggml_tensor* x = load("x", {columns, rows});

    if (op == "softmax") return graphs.finish(ggml_soft_max(context, x));
    if (op == "rms_norm") return graphs.finish(times_weight(ggml_rms_norm(context, x, request.real("epsilon"))));
    if (op == "layer_norm") {
        ggml_tensor* scaled = times_weight(ggml_norm(context, x, request.real("epsilon")));
        return graphs.finish(ggml_add_inplace(context, scaled, load("bias", {columns})));
    }
    if (op == "gelu") return graphs.finish(ggml_gelu_erf(context, x));
    if (op == "swiglu") return graphs.finish(ggml_swiglu_split(context, x, load("other", {columns, rows})));
    if (op == "add") return graphs.finish(ggml_add(context, x, load("other", {columns, rows})));
    if (op == "scale_shift") {
        ggml_tensor* scaled = graphs.place(ggml_mul(context, x, load("weight", {columns})));
        return graphs.finish(ggml_add_inplace(context, scaled, load("bias", {1, rows})));
    }
    if (op == "cast") return graphs.finish(ggml_cast(context, x, GGML_TYPE_BF16));
    if (op == "sum" && request.text("axis") == "last") return graphs.finish(ggml_sum_rows(context, x));
    if (op == "argmax") return graphs.finish(ggml_argmax(context, x));
    if (op == "gather") {
        return graphs.finish(ggml_get_rows(context, x, graphs.load("ids", GGML_TYPE_I32, {request.integer("count")})));
    }
    throw Declined("no " + op);
}

Job prepare(const Request& request, Arena& arena) {
    const std::string& op = request.text("op");
    if (op == "matmul") return matmul(request, arena);
    if (op == "attention") return attention(request, arena);
    if (op == "rope") return rope(request, arena);
    if (op == "sample") return sample(request, arena);
    return matrix_operator(request, arena);
}

} // namespace

int main() {
    ggml_cpu_init();
    Contestant(prepare).serve();
}

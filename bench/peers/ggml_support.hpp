// Builds and runs ggml graphs whose tensors live in an arena.
#pragma once

#include <ggml-cpu.h>
#include <ggml.h>

#include <memory>

#include "protocol.hpp"

inline ggml_type ggml_type_of(const std::string& dtype) {
    if (dtype == "f32") return GGML_TYPE_F32;
    if (dtype == "bf16") return GGML_TYPE_BF16;
    if (dtype == "f16") return GGML_TYPE_F16;
    throw Declined("no " + dtype);
}

// One graph for each copy of the rotated operands, all writing to the same output.
class Graphs {
public:
    // ggml lists the innermost axis first.
    using Extents = std::vector<int64_t>;

    Graphs(const Request& request, Arena& arena)
        : arena(arena), copies(request.integer("copies")), threads(request.integer("threads")) {
        const size_t per_copy = ggml_graph_overhead_custom(max_nodes, false) + max_nodes * ggml_tensor_overhead();
        const size_t bytes = (copies + 1) * per_copy;
        context = ggml_init({.mem_size = bytes, .mem_buffer = arena.allocate(bytes), .no_alloc = true});
    }
    Graphs(const Graphs&) = delete;
    Graphs& operator=(const Graphs&) = delete;
    // The context's memory belongs to the arena, so its tensors outlive it.
    ~Graphs() { ggml_free(context); }

    ggml_tensor* wrap(void* data, ggml_type type, const Extents& extents) {
        ggml_tensor* tensor = ggml_new_tensor(context, type, extents.size(), extents.data());
        tensor->data = data;
        return tensor;
    }

    ggml_tensor* load(const std::string& name, ggml_type type, const Extents& extents) {
        ggml_tensor* tensor = wrap(nullptr, type, extents);
        tensor->data = arena.load(name, ggml_nbytes(tensor));
        return tensor;
    }

    // Gives a node its memory. In-place nodes inherit it, so they must be built afterwards.
    ggml_tensor* place(ggml_tensor* node) {
        if (!output) output = arena.allocate(ggml_nbytes(node));
        node->data = output;
        return node;
    }

    // `build` returns the result node for one copy.
    Job finish(const std::function<ggml_tensor*(int64_t)>& build) {
        std::vector<ggml_cgraph*> graphs;
        ggml_tensor* result = nullptr;
        for (int64_t copy = 0; copy < copies; ++copy) {
            result = build(copy);
            if (!result->data) place(result);
            graphs.push_back(ggml_new_graph_custom(context, max_nodes, false));
            ggml_build_forward_expand(graphs.back(), result);
        }
        const Stopwatch planning;
        ggml_threadpool_params settings = ggml_threadpool_params_default(threads);
        const std::shared_ptr<ggml_threadpool> pool(ggml_threadpool_new(&settings), ggml_threadpool_free);
        ggml_cplan plan = ggml_graph_plan(graphs[0], threads, pool.get());
        const double setup_seconds = planning.seconds();
        plan.work_data = reinterpret_cast<uint8_t*>(arena.allocate(plan.work_size));
        const auto run = [graphs, pool, plan](int64_t copy) mutable { ggml_graph_compute(graphs[copy], &plan); };
        return {run, element_reader(result->data, ggml_type_name(result->type)), setup_seconds, ggml_op_desc(result)};
    }

    Job finish(ggml_tensor* result) {
        return finish([=](int64_t) { return result; });
    }

    ggml_context* context;

private:
    static constexpr size_t max_nodes = 16;
    Arena& arena;
    int64_t copies;
    int threads;
    void* output = nullptr;
};

// Attention in oneDNN, composed of three primitives or fused by the graph API.
#pragma once

#include <array>
#include <oneapi/dnnl/dnnl_graph.hpp>

#include "onednn_support.hpp"
#include "shapes.hpp"

struct AttentionOperands {
    AttentionOperands(const Request& request, Arena& arena)
        : shape(request), type(data_type(request.text("dtype"))), copies(request.integer("copies")) {
        const int64_t token_bytes = shape.dim * element_size(request.text("dtype"));
        q = arena.load("q", shape.heads * shape.queries * token_bytes);
        k = arena.load_copies("k", shape.kv_heads * shape.keys * token_bytes, copies);
        v = arena.load_copies("v", shape.kv_heads * shape.keys * token_bytes, copies);
        y = arena.allocate(shape.heads * shape.queries * token_bytes);
    }

    AttentionShape shape;
    DataType type;
    int64_t copies;
    char *q, *y;
    Copies k, v;
};

// The heads of a group are rows of one product, which reads their keys only once.
inline Job composed_attention(const Request& request, Arena& arena) {
    const AttentionOperands operands(request, arena);
    const AttentionShape& s = operands.shape;
    const int64_t rows = s.group() * s.queries;
    const Desc q = row_major({1, s.kv_heads, rows, s.dim}, operands.type);
    const Desc v = row_major({1, s.kv_heads, s.keys, s.dim}, operands.type), k = v.permute_axes({0, 1, 3, 2});
    const auto mask = wrap(row_major({1, 1, rows, s.keys}, DataType::f32), s.causal_mask<float>(arena, s.group()));
    const Dims score_dims{1, s.kv_heads, rows, s.keys};
    const auto scores = allocate(arena, row_major(score_dims, DataType::f32));
    const auto weights =
        operands.type == DataType::f32 ? scores : allocate(arena, row_major(score_dims, operands.type));
    dnnl::post_ops scale_and_mask;
    scale_and_mask.append_eltwise(dnnl::algorithm::eltwise_linear, s.scale(), 0);
    if (s.masked()) scale_and_mask.append_binary(dnnl::algorithm::binary_add, mask.get_desc());

    const Stopwatch planning;
    const auto score =
        create_tuned(dnnl::matmul::primitive_desc(cpu, q, k, scores.get_desc(), with_post_ops(scale_and_mask)));
    const auto normalise = create_tuned(dnnl::softmax_forward::primitive_desc(
        cpu, dnnl::prop_kind::forward_inference, dnnl::algorithm::softmax_accurate, scores.get_desc(),
        weights.get_desc(), 3));
    const auto mix = create_tuned(dnnl::matmul::primitive_desc(cpu, weights.get_desc(), v, q));
    const double setup_seconds = planning.seconds();

    std::vector<std::array<BoundPrimitive, 3>> calls;
    for (int64_t copy = 0; copy < operands.copies; ++copy) {
        Arguments score_arguments{
            {DNNL_ARG_SRC, wrap(q, operands.q)}, {DNNL_ARG_WEIGHTS, wrap(k, operands.k[copy])}, {DNNL_ARG_DST, scores}};
        if (s.masked()) score_arguments[post_op_operand(1)] = mask;
        const Arguments mix_arguments{{DNNL_ARG_SRC, weights},
                                      {DNNL_ARG_WEIGHTS, wrap(v, operands.v[copy])},
                                      {DNNL_ARG_DST, wrap(q, operands.y)}};
        calls.push_back({BoundPrimitive(score, score_arguments),
                         BoundPrimitive(normalise, {{DNNL_ARG_SRC, scores}, {DNNL_ARG_DST, weights}}),
                         BoundPrimitive(mix, mix_arguments)});
    }
    const auto run = [=](int64_t copy) {
        for (const BoundPrimitive& step : calls[copy]) step.run();
    };
    return {run, element_reader(operands.y, request.text("dtype")), setup_seconds, "matmul, softmax, matmul"};
}

// The mask is additive, since the graph's implicit causal mask is several times slower on a CPU.
inline Job fused_attention(const Request& request, Arena& arena) {
    using namespace dnnl::graph;
    const AttentionOperands operands(request, arena);
    const AttentionShape& s = operands.shape;
    // Without a mask the heads of a group can be rows of one product here too.
    const int64_t groups = s.masked() ? s.group() : 1, rows = s.masked() ? s.queries : s.group();
    const Dims q_dims{1, s.kv_heads, groups, rows, s.dim}, kv_dims{1, s.kv_heads, 1, s.keys, s.dim};
    const Dims score_dims{1, s.kv_heads, groups, rows, s.keys}, mask_dims{1, 1, 1, s.queries, s.keys};
    const auto f32 = logical_tensor::data_type::f32;
    const auto type = operands.type == DataType::f32 ? f32 : logical_tensor::data_type::bf16;
    size_t next_id = 0;
    const auto value = [&](logical_tensor::data_type element, const Dims& dims) {
        return logical_tensor(next_id++, element, dims, logical_tensor::layout_type::strided);
    };
    const auto q = value(type, q_dims), y = value(type, q_dims);
    const auto k = value(type, kv_dims), v = value(type, kv_dims);
    const auto scale = value(f32, {1}), mask = value(f32, mask_dims);
    const auto products = value(f32, score_dims), scaled = value(f32, score_dims);
    const auto masked = value(f32, score_dims), weights = value(type, score_dims);

    const Stopwatch planning;
    graph attention(dnnl::engine::kind::cpu);
    attention.add_op(op(next_id++, op::kind::MatMul, {q, k}, {products}).set_attr<bool>(op::attr::transpose_b, true));
    attention.add_op(op(next_id++, op::kind::Multiply, {products, scale}, {scaled}));
    attention.add_op(op(next_id++, op::kind::Add, {scaled, mask}, {masked}));
    attention.add_op(op(next_id++, op::kind::SoftMax, {masked}, {weights}).set_attr<int64_t>(op::attr::axis, -1));
    attention.add_op(op(next_id++, op::kind::MatMul, {weights, v}, {y}));
    attention.finalize();
    const std::vector<partition> partitions = attention.get_partitions();
    if (partitions.size() != 1 || !partitions[0].is_supported()) throw Declined("the graph was not fused");
    const compiled_partition compiled = partitions[0].compile({q, k, scale, mask, v}, {y}, cpu);
    const double setup_seconds = planning.seconds();

    auto* scale_data = new (arena.allocate(sizeof(float))) float(s.scale());
    float* mask_data = s.causal_mask<float>(arena);
    std::vector<std::vector<tensor>> inputs;
    for (int64_t copy = 0; copy < operands.copies; ++copy) {
        inputs.push_back({tensor(q, cpu, operands.q), tensor(k, cpu, operands.k[copy]), tensor(scale, cpu, scale_data),
                          tensor(mask, cpu, mask_data), tensor(v, cpu, operands.v[copy])});
    }
    const std::vector<tensor> outputs{tensor(y, cpu, operands.y)};
    return {[=](int64_t copy) { compiled.execute(cpu_stream, inputs[copy], outputs); },
            element_reader(operands.y, request.text("dtype")), setup_seconds, "fused graph"};
}

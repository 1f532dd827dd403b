// Matrix products in oneDNN.
#pragma once

#include "onednn_support.hpp"
#include "shapes.hpp"

inline Job matmul(const Request& request, Arena& arena) {
    const MatmulShape s(request);
    const DataType type = data_type(request.text("dtype"));
    const bool bias_gelu = request.flag("bias_gelu");
    // oneDNN packs only weights that have no batch axis.
    const auto batched = [&](Dims matrix, int64_t leading) {
        if (s.batch > 1) matrix.insert(matrix.begin(), leading);
        return matrix;
    };
    const Dims w_dims = batched({s.k, s.n}, s.batch);
    const Desc x_desc(batched({s.m, s.k}, s.batch), type, batched({s.x_stride, 1}, s.m * s.x_stride));
    const Desc w_desc(w_dims, type, batched(s.w_is_n_by_k ? Dims{1, s.k} : Dims{s.n, 1}, s.n * s.k));
    const Desc bias_desc = bias_gelu ? row_major(batched({1, s.n}, 1), type) : Desc();
    const Desc y_desc = row_major(batched({s.m, s.n}, s.batch), type);
    dnnl::post_ops epilogue;
    if (bias_gelu) epilogue.append_eltwise(dnnl::algorithm::eltwise_gelu_erf, 0, 0);
    const bool may_pack = request.text("weights") == "packed";

    const Stopwatch planning;
    const dnnl::matmul::primitive_desc descriptor(cpu, x_desc,
                                                  may_pack ? Desc(w_dims, type, dnnl::memory::format_tag::any) : w_desc,
                                                  bias_desc, y_desc, with_post_ops(epilogue));
    const dnnl::primitive primitive = create_tuned(descriptor);
    double setup_seconds = planning.seconds();

    dnnl::memory w = load(arena, "w", w_desc);
    if (may_pack) {
        dnnl::memory packed = allocate(arena, descriptor.weights_desc());
        const Stopwatch packing;
        dnnl::reorder(w, packed).execute(cpu_stream, w, packed);
        setup_seconds += packing.seconds();
        w = packed;
    }

    Arguments arguments{{DNNL_ARG_SRC, load(arena, "x", x_desc)}, {DNNL_ARG_DST, allocate(arena, y_desc)}};
    if (bias_gelu) arguments[DNNL_ARG_BIAS] = load(arena, "bias", bias_desc);
    const int64_t copies = request.integer("copies");
    const Copies weights = arena.replicate(w.get_data_handle(), w.get_desc().get_size(), copies);
    std::vector<BoundPrimitive> calls;
    for (int64_t copy = 0; copy < copies; ++copy) {
        arguments[DNNL_ARG_WEIGHTS] = wrap(w.get_desc(), weights[copy]);
        calls.emplace_back(primitive, arguments);
    }
    return {[=](int64_t copy) { calls[copy].run(); },
            element_reader(arguments[DNNL_ARG_DST].get_data_handle(), request.text("dtype")), setup_seconds,
            descriptor.impl_info_str()};
}

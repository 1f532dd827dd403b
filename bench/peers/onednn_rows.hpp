// oneDNN's primitives for the operators that take one matrix `x`.
#pragma once

#include "onednn_support.hpp"

class MatrixOperators {
public:
    MatrixOperators(const Request& request, Arena& arena)
        : request(request), arena(arena), rows(request.integer("rows")), columns(request.integer("columns")),
          dtype(request.text("dtype")), type(data_type(dtype)), x(row_major({rows, columns}, type)) {}

    Job prepare() {
        const std::string& op = request.text("op");
        if (op == "softmax") return softmax();
        if (op == "layer_norm") return norm(dnnl::normalization_flags::use_shift, {{DNNL_ARG_SHIFT, "bias", feature}});
        if (op == "rms_norm") return norm(dnnl::normalization_flags::rms_norm, {});
        if (op == "gelu") return eltwise(dnnl::algorithm::eltwise_gelu_erf, {}, {});
        if (op == "swiglu") return swiglu();
        if (op == "add") return binary(dnnl::algorithm::binary_add, {}, {{DNNL_ARG_SRC_1, "other", x}});
        if (op == "scale_shift") return scale_shift();
        if (op == "cast") return reorder(row_major({rows, columns}, DataType::bf16), "bf16");
        if (op == "transpose") return reorder(Desc({rows, columns}, type, Dims{1, rows}), dtype);
        if (op == "sum") return sum(request.text("axis"));
        throw Declined("no " + op);
    }

private:
    struct Input {
        int slot;
        std::string name;
        Desc desc;
    };
    using Inputs = std::vector<Input>;
    static constexpr auto inference = dnnl::prop_kind::forward_inference;

    Job softmax() {
        const auto algorithm = dnnl::algorithm::softmax_accurate;
        return bind(dnnl::softmax_forward::primitive_desc(cpu, inference, algorithm, x, x, 1), {}, dtype);
    }

    Job norm(dnnl::normalization_flags flags, Inputs inputs) {
        // The scale and shift of a norm must be f32 for the tuned kernel, whatever the type of the data.
        if (type != DataType::f32) throw Declined("norm weights in " + dtype);
        inputs.push_back({DNNL_ARG_SCALE, "weight", feature});
        flags |= dnnl::normalization_flags::use_scale;
        const float epsilon = request.real("epsilon");
        return bind(dnnl::layer_normalization_forward::primitive_desc(cpu, inference, x, x, epsilon, flags), inputs,
                    dtype);
    }

    Job eltwise(dnnl::algorithm algorithm, const dnnl::post_ops& then, const Inputs& inputs) {
        return bind(dnnl::eltwise_forward::primitive_desc(cpu, inference, algorithm, x, x, 1, 0, with_post_ops(then)),
                    inputs, dtype);
    }

    // The element-wise primitive has no tuned binary post-op, so the gate goes through a binary one: max(x, x).
    Job swiglu() {
        dnnl::post_ops then;
        then.append_eltwise(dnnl::algorithm::eltwise_swish, 1, 0);
        then.append_binary(dnnl::algorithm::binary_mul, x);
        return binary(dnnl::algorithm::binary_max, then, {{DNNL_ARG_SRC_1, "x", x}, {post_op_operand(1), "other", x}});
    }

    Job scale_shift() {
        const Desc scale = row_major({1, columns}, type), shift = row_major({rows, 1}, type);
        dnnl::post_ops then;
        then.append_binary(dnnl::algorithm::binary_add, shift);
        return binary(dnnl::algorithm::binary_mul, then,
                      {{DNNL_ARG_SRC_1, "weight", scale}, {post_op_operand(0), "bias", shift}});
    }

    // The first of `inputs` is the right-hand operand.
    Job binary(dnnl::algorithm algorithm, const dnnl::post_ops& then, const Inputs& inputs) {
        return bind(dnnl::binary::primitive_desc(cpu, algorithm, x, inputs[0].desc, x, with_post_ops(then)), inputs,
                    dtype);
    }

    Job reorder(const Desc& y, const std::string& y_dtype) {
        return bind(dnnl::reorder::primitive_desc(cpu, x, cpu, y), {}, y_dtype);
    }

    Job sum(const std::string& axis) {
        const Desc y = row_major({axis == "last" ? rows : 1, axis == "first" ? columns : 1}, type);
        return bind(dnnl::reduction::primitive_desc(cpu, dnnl::algorithm::reduction_sum, x, y, 0, 0), {}, dtype);
    }

    Job bind(const dnnl::primitive_desc_base& descriptor, const Inputs& inputs, const std::string& y_dtype) {
        const dnnl::primitive primitive = create_tuned(descriptor);
        const double setup_seconds = planning.seconds();
        const dnnl::memory source = load(arena, "x", x), y = allocate(arena, descriptor.dst_desc(0));
        Arguments arguments{{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, y}};
        for (const auto& [slot, name, desc] : inputs) arguments[slot] = name == "x" ? source : load(arena, name, desc);
        return {[call = BoundPrimitive(primitive, arguments)](int64_t) { call.run(); },
                element_reader(y.get_data_handle(), y_dtype), setup_seconds, descriptor.impl_info_str()};
    }

    const Request& request;
    Arena& arena;
    const int64_t rows, columns;
    const std::string dtype;
    const DataType type;
    const Desc x;
    const Desc feature = row_major({columns}, DataType::f32);
    const Stopwatch planning;
};

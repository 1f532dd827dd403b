// What every oneDNN case needs: descriptors, and primitives bound to their arguments.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "protocol.hpp"

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using DataType = dnnl::memory::data_type;

inline const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
inline dnnl::stream cpu_stream(cpu);

inline DataType data_type(const std::string& dtype) {
    if (dtype == "f32") return DataType::f32;
    if (dtype == "bf16") return DataType::bf16;
    if (dtype == "f16") return DataType::f16;
    throw Declined("no " + dtype + " on the CPU");
}

inline Desc row_major(const Dims& dims, DataType type) {
    Dims strides(dims.size(), 1);
    for (size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
    return {dims, type, strides};
}

inline dnnl::memory wrap(const Desc& desc, void* data) { return {desc, cpu, data}; }

inline dnnl::memory load(Arena& arena, const std::string& name, const Desc& desc) {
    return wrap(desc, arena.load(name, desc.get_size()));
}

inline dnnl::memory allocate(Arena& arena, const Desc& desc) { return wrap(desc, arena.allocate(desc.get_size())); }

inline dnnl::primitive_attr with_post_ops(const dnnl::post_ops& post_ops) {
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(post_ops);
    return attributes;
}

// The argument slot of the second operand of the binary post-op at `position`.
constexpr int post_op_operand(int position) { return DNNL_ARG_ATTR_MULTIPLE_POST_OP(position) | DNNL_ARG_SRC_1; }

// Creates the primitive, unless oneDNN would run its reference code, which is never worth timing.
inline dnnl::primitive create_tuned(const dnnl::primitive_desc_base& descriptor) {
    const std::string kernel = descriptor.impl_info_str();
    if (kernel.starts_with("ref")) throw Declined("only reference code: " + kernel);
    return dnnl::primitive(descriptor.get());
}

using Arguments = std::map<int, dnnl::memory>;

// A primitive with its arguments. It runs through the C API, since the C++ one allocates on every call.
class BoundPrimitive {
public:
    BoundPrimitive(const dnnl::primitive& primitive, const Arguments& arguments)
        : primitive(primitive), arguments(arguments) {
        for (const auto& [slot, memory] : arguments) handles.push_back({slot, memory.get()});
    }

    void run() const {
        const auto status = dnnl_primitive_execute(primitive.get(), cpu_stream.get(), handles.size(), handles.data());
        dnnl::error::wrap_c_api(status, "cannot run a primitive");
    }

private:
    dnnl::primitive primitive;
    Arguments arguments;
    std::vector<dnnl_exec_arg_t> handles;
};

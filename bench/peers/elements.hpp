// Element types, as requests name them.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

inline int64_t element_size(const std::string& dtype) {
    if (dtype == "f64") return 8;
    if (dtype == "f32" || dtype == "i32") return 4;
    if (dtype == "bf16" || dtype == "f16") return 2;
    throw std::runtime_error("unknown element type " + dtype);
}

// A function that widens the element at a flat index of `data`.
inline std::function<double(int64_t)> element_reader(const void* data, const std::string& dtype) {
    return [=](int64_t index) -> double {
        if (dtype == "f64") return static_cast<const double*>(data)[index];
        if (dtype == "f32") return static_cast<const float*>(data)[index];
        if (dtype == "i32") return static_cast<const int32_t*>(data)[index];
        if (dtype == "f16") return static_cast<const _Float16*>(data)[index];
        return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[index]} << 16);
    };
}

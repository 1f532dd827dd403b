// The operands and results of the sparse suite, as files in the working folder.
#pragma once

#include "protocol.hpp"

struct Csr {
    int rows, columns;
    int* offsets;
    int* indices;
    double* values;

    int entries() const { return offsets[rows]; }
};

struct Coo {
    int rows, columns, entries;
    int* row_indices;
    int* column_indices;
    double* values;
};

template <typename T> T* allocate(Arena& arena, int64_t count) {
    return reinterpret_cast<T*>(arena.allocate(count * sizeof(T)));
}

template <typename T> T* load(Arena& arena, const std::string& name, int64_t count) {
    return reinterpret_cast<T*>(arena.load(name, count * sizeof(T)));
}

inline Csr load_csr(const Request& request, Arena& arena) {
    const int rows = request.integer("rows"), columns = request.integer("columns");
    const int entries = request.integer("entries");
    return {rows, columns, load<int>(arena, "offsets", rows + 1), load<int>(arena, "columns", entries),
            load<double>(arena, "values", entries)};
}

inline Coo load_coo(const Request& request, Arena& arena) {
    const int rows = request.integer("rows"), columns = request.integer("columns");
    const int entries = request.integer("entries");
    return {rows,
            columns,
            entries,
            load<int>(arena, "rows", entries),
            load<int>(arena, "columns", entries),
            load<double>(arena, "values", entries)};
}

template <typename T> void save(const std::string& name, const T* elements, int64_t count) {
    std::ofstream file("result/" + name, std::ios::binary);
    if (!file.write(reinterpret_cast<const char*>(elements), count * sizeof(T))) {
        throw std::runtime_error("cannot write the result " + name);
    }
}

inline void save(const Csr& matrix) {
    save("offsets", matrix.offsets, matrix.rows + 1);
    save("columns", matrix.indices, matrix.entries());
    save("values", matrix.values, matrix.entries());
}

inline Job job_with_saved_result(auto call, std::function<void()> save_result) {
    return {.run = [=](int64_t) { call(); }, .output = nullptr, .save = std::move(save_result)};
}

// A job whose `call` fills the `count` elements of `y`.
inline Job job_with_dense_result(auto call, const double* y, int64_t count) {
    return job_with_saved_result(call, [=] { save("values", y, count); });
}

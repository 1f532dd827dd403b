// MKL's sparse handles, and the ways in which it can hold one matrix.
#pragma once

#include <mkl.h>

#include <memory>
#include <type_traits>

#include "sparse_operands.hpp"

using Handle = std::shared_ptr<std::remove_pointer_t<sparse_matrix_t>>;

constexpr auto plain = SPARSE_OPERATION_NON_TRANSPOSE;
constexpr matrix_descr general{SPARSE_MATRIX_TYPE_GENERAL, SPARSE_FILL_MODE_FULL, SPARSE_DIAG_NON_UNIT};
constexpr matrix_descr mirrored{SPARSE_MATRIX_TYPE_SYMMETRIC, SPARSE_FILL_MODE_UPPER, SPARSE_DIAG_NON_UNIT};
constexpr matrix_descr lower{SPARSE_MATRIX_TYPE_TRIANGULAR, SPARSE_FILL_MODE_LOWER, SPARSE_DIAG_NON_UNIT};
constexpr matrix_descr unit_lower{SPARSE_MATRIX_TYPE_TRIANGULAR, SPARSE_FILL_MODE_LOWER, SPARSE_DIAG_UNIT};
constexpr matrix_descr upper{SPARSE_MATRIX_TYPE_TRIANGULAR, SPARSE_FILL_MODE_UPPER, SPARSE_DIAG_NON_UNIT};

inline void check(sparse_status_t status) {
    if (status == SPARSE_STATUS_NOT_SUPPORTED) throw Declined("not supported");
    if (status != SPARSE_STATUS_SUCCESS) throw std::runtime_error("MKL's status is " + std::to_string(status));
}

// Owns what `create` writes through its argument.
inline Handle own(const auto& create) {
    sparse_matrix_t handle = nullptr;
    check(create(&handle));
    return {handle, mkl_sparse_destroy};
}

inline Handle borrow(const Csr& a) {
    return own([&](auto out) {
        return mkl_sparse_d_create_csr(out, SPARSE_INDEX_BASE_ZERO, a.rows, a.columns, a.offsets, a.offsets + 1,
                                       a.indices, a.values);
    });
}

inline Csr arrays_of(const Handle& handle) {
    Csr a;
    sparse_index_base_t base;
    int* ends;
    check(mkl_sparse_d_export_csr(handle.get(), &base, &a.rows, &a.columns, &a.offsets, &ends, &a.indices, &a.values));
    return a;
}

// The entries of `a` in the block diagonal and on one side of it, so that MKL need not read the rest and skip it.
class Triangle {
public:
    Triangle(const Csr& a, sparse_fill_mode_t side, int block) : rows(a.rows), offsets(a.rows + 1) {
        indices.reserve(a.entries());
        values.reserve(a.entries());
        for (int row = 0; row < rows; ++row) {
            const int first = row / block * block;
            for (int entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry) {
                const int column = a.indices[entry];
                if (side == SPARSE_FILL_MODE_UPPER ? column < first : column >= first + block) continue;
                indices.push_back(column);
                values.push_back(a.values[entry]);
            }
            offsets[row + 1] = indices.size();
        }
    }

    Csr csr() { return {rows, rows, offsets.data(), indices.data(), values.data()}; }

private:
    int rows;
    std::vector<int> offsets, indices;
    std::vector<double> values;
};

// One way to hold a matrix.
struct Mode {
    matrix_descr description;
    // Whether the triangle that `description` names is copied out.
    bool extracted = false;
    // Above 1, the matrix is converted to BSR.
    int block = 1;
    bool optimised = false;

    std::string name() const {
        return std::string(description.type == SPARSE_MATRIX_TYPE_SYMMETRIC ? "symmetric " : "") +
               (extracted ? "half " : "") + (block > 1 ? "BSR" : "CSR") + (optimised ? " optimised" : "");
    }
};

// A matrix that is ready for products with `width` columns, or for solves if its mode is triangular.
class Operator {
public:
    Operator(const Csr& a, const Mode& mode, int width, int expected_calls) : mode(mode), width(width) {
        if (mode.extracted) triangle = std::make_shared<Triangle>(a, mode.description.mode, mode.block);
        handle = borrow(triangle ? triangle->csr() : a);
        if (mode.block > 1) {
            handle =
                own([&](auto out) { return mkl_sparse_convert_bsr(handle.get(), mode.block, layout, plain, out); });
        }
        if (mode.optimised) optimise(expected_calls);
    }

    void operator()(const double* x, double* y) const {
        const auto a = handle.get();
        check(solves()     ? mkl_sparse_d_trsv(plain, 1, a, mode.description, x, y)
              : width == 1 ? mkl_sparse_d_mv(plain, 1, a, mode.description, x, 0, y)
                           : mkl_sparse_d_mm(plain, 1, a, mode.description, layout, x, width, width, 0, y, width));
    }

private:
    static constexpr auto layout = SPARSE_LAYOUT_ROW_MAJOR;

    bool solves() const { return mode.description.type == SPARSE_MATRIX_TYPE_TRIANGULAR; }

    void optimise(int calls) {
        const auto a = handle.get();
        check(solves()     ? mkl_sparse_set_sv_hint(a, plain, mode.description, calls)
              : width == 1 ? mkl_sparse_set_mv_hint(a, plain, mode.description, calls)
                           : mkl_sparse_set_mm_hint(a, plain, mode.description, layout, width, calls));
        check(mkl_sparse_set_memory_hint(a, SPARSE_MEMORY_AGGRESSIVE));
        check(mkl_sparse_optimize(a));
    }

    Mode mode;
    int width;
    std::shared_ptr<Triangle> triangle;
    Handle handle;
};

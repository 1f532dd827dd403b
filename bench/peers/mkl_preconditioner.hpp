// Preconditioners from MKL's parts.
#pragma once

#include "mkl_matrix.hpp"

// Maps the first vector into the second.
using Apply = std::function<void(const double*, double*)>;

// ILU(0) of one matrix. `dcsrilu0` counts from 1, and its user would hold the matrix so: that copy is not timed.
class Ilu0 {
public:
    Ilu0(const Csr& a, Arena& arena)
        : a(a), offsets(from_one(a.offsets, a.rows + 1, arena)), indices(from_one(a.indices, a.entries(), arena)),
          values(allocate<double>(arena, a.entries())), between(allocate<double>(arena, a.rows)) {}

    void factorise() const {
        // All zero: no messages, and a zero pivot is an error.
        const int integer_settings[128]{};
        const double real_settings[128]{};
        int status;
        dcsrilu0(&a.rows, a.values, offsets, indices, values, integer_settings, real_settings, &status);
        if (status != 0) throw std::runtime_error("dcsrilu0's status is " + std::to_string(status));
    }

    // L and U in one array.
    Csr factors() const { return {a.rows, a.columns, a.offsets, a.indices, values}; }

    Apply inverse(const Mode& forward, const Mode& backward, int expected_calls) const {
        const Operator l(factors(), forward, 1, expected_calls), u(factors(), backward, 1, expected_calls);
        return [l, u, between = between](const double* x, double* y) {
            l(x, between);
            u(between, y);
        };
    }

private:
    static int* from_one(const int* from_zero, int count, Arena& arena) {
        int* shifted = allocate<int>(arena, count);
        std::transform(from_zero, from_zero + count, shifted, [](int index) { return index + 1; });
        return shifted;
    }

    Csr a;
    int *offsets, *indices;
    double *values, *between;
};

// `reciprocals` is room for the inverse of the diagonal.
inline Apply jacobi(const Csr& a, double* reciprocals) {
#pragma omp parallel for
    for (int row = 0; row < a.rows; ++row) {
        const int* diagonal = std::lower_bound(a.indices + a.offsets[row], a.indices + a.offsets[row + 1], row);
        reciprocals[row] = 1 / a.values[diagonal - a.indices];
    }
    return [n = a.rows, reciprocals](const double* x, double* y) {
#pragma omp parallel for
        for (int row = 0; row < n; ++row) y[row] = reciprocals[row] * x[row];
    };
}

// OpenBLAS in the dense suite: matrix products and transposes.
#include <cblas.h>

#include "protocol.hpp"
#include "shapes.hpp"

namespace {

template <typename T> Job matmul(const Request& request, Arena& arena, auto gemm, auto gemv) {
    if (request.flag("bias_gelu")) throw Declined("no fused epilogue");
    MatmulShape s(request);
    const auto* x = reinterpret_cast<T*>(arena.load("x", s.batch * s.m * s.x_stride * sizeof(T)));
    const int64_t w_bytes = s.batch * s.n * s.k * sizeof(T);
    auto* source = reinterpret_cast<T*>(arena.load("w", w_bytes));
    // OpenBLAS cannot pack ahead of time, but its small kernels are faster on k by n weights.
    if (request.text("weights") == "packed" && s.batch == 1 && s.m > 16) {
        auto* turned = reinterpret_cast<T*>(arena.allocate(w_bytes));
        for (int64_t i = 0; i < s.n * s.k; ++i) turned[i % s.k * s.n + i / s.k] = source[i];
        source = turned;
        s.w_is_n_by_k = false;
    }
    const Copies weights = arena.replicate(source, w_bytes, request.integer("copies"));
    auto* y = reinterpret_cast<T*>(arena.allocate(s.batch * s.m * s.n * sizeof(T)));
    const auto run = [=](int64_t copy) {
        const auto* w = reinterpret_cast<T*>(weights[copy]);
        if (s.batch == 1 && s.m == 1 && s.w_is_n_by_k) {
            gemv(CblasRowMajor, CblasNoTrans, s.n, s.k, 1, w, s.k, x, 1, 0, y, 1);
            return;
        }
        for (int64_t i = 0; i < s.batch; ++i) {
            gemm(CblasRowMajor, CblasNoTrans, s.w_is_n_by_k ? CblasTrans : CblasNoTrans, s.m, s.n, s.k, 1,
                 x + i * s.m * s.x_stride, s.x_stride, w + i * s.n * s.k, s.w_is_n_by_k ? s.k : s.n, 0,
                 y + i * s.m * s.n, s.n);
        }
    };
    return {run, [=](int64_t index) { return y[index]; }, 0, openblas_get_corename()};
}

Job transpose(const Request& request, Arena& arena) {
    const int64_t rows = request.integer("rows"), columns = request.integer("columns");
    const auto* x = reinterpret_cast<float*>(arena.load("x", rows * columns * sizeof(float)));
    auto* y = reinterpret_cast<float*>(arena.allocate(rows * columns * sizeof(float)));
    const auto run = [=](int64_t) {
        cblas_somatcopy(CblasRowMajor, CblasTrans, rows, columns, 1, x, columns, y, rows);
    };
    return {run, element_reader(y, "f32"), 0, openblas_get_corename()};
}

Job prepare(const Request& request, Arena& arena) {
    const std::string &op = request.text("op"), &dtype = request.text("dtype");
    if (op == "matmul" && dtype == "f64") return matmul<double>(request, arena, cblas_dgemm, cblas_dgemv);
    if (op == "matmul" && dtype == "f32") return matmul<float>(request, arena, cblas_sgemm, cblas_sgemv);
    if (op == "transpose" && dtype == "f32") return transpose(request, arena);
    throw Declined("no " + op + " in " + dtype);
}

} // namespace

int main() { Contestant(prepare).serve(); }

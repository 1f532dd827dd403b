// Krylov methods on MKL's BLAS. Each starts from zero, preconditions on the right, and returns its count of iterations.
#pragma once

#include <cmath>
#include <utility>

#include "mkl_preconditioner.hpp"

class Krylov {
public:
    Krylov(const Request& request, Arena& arena)
        : method(request.text("method")), n(request.integer("rows")), stride((n + 7) / 8 * 8),
          limit(request.integer("iterations")), restart(request.integer("restart")),
          tolerance(request.real("tolerance")),
          workspace(allocate<double>(arena, int64_t{stride} * (method == "gmres" ? restart + 3 : 5))) {}

    int solve(const Apply& a, const Apply& m, const double* b, double* x) const {
        std::fill_n(x, n, 0.0);
        const double goal = tolerance * norm(b);
        if (method == "cg") return cg(a, m, b, x, goal);
        return method == "bicgstab" ? bicgstab(a, m, b, x, goal) : gmres(a, m, b, x, goal);
    }

private:
    double* vector(int index) const { return workspace + int64_t{index} * stride; }
    double dot(const double* x, const double* y) const { return cblas_ddot(n, x, 1, y, 1); }
    // Faster than `dnrm2`, which guards against overflow.
    double norm(const double* x) const { return std::sqrt(dot(x, x)); }
    void copy(const double* x, double* y) const { cblas_dcopy(n, x, 1, y, 1); }
    void axpy(double alpha, const double* x, double* y) const { cblas_daxpy(n, alpha, x, 1, y, 1); }
    void axpby(double alpha, const double* x, double beta, double* y) const {
        cblas_daxpby(n, alpha, x, 1, beta, y, 1);
    }

    int cg(const Apply& a, const Apply& m, const double* b, double* x, double goal) const {
        double *r = vector(0), *p = vector(1), *z = vector(2);
        copy(b, r);
        m(r, p);
        double rho = dot(r, p);
        for (int iteration = 1;; ++iteration) {
            a(p, z);
            const double alpha = rho / dot(p, z);
            axpy(alpha, p, x);
            axpy(-alpha, z, r);
            if (norm(r) <= goal || iteration == limit) return iteration;
            m(r, z);
            const double previous = std::exchange(rho, dot(r, z));
            axpby(1, z, rho / previous, p);
        }
    }

    // The shadow residual is `b`.
    int bicgstab(const Apply& a, const Apply& m, const double* b, double* x, double goal) const {
        double *r = vector(0), *p = vector(1), *v = vector(2), *z = vector(3), *t = vector(4);
        copy(b, r);
        copy(b, p);
        double rho = dot(b, r);
        for (int iteration = 1;; ++iteration) {
            m(p, z);
            a(z, v);
            const double alpha = rho / dot(b, v);
            axpy(alpha, z, x);
            axpy(-alpha, v, r);
            if (norm(r) <= goal) return iteration;
            m(r, z);
            a(z, t);
            const double omega = dot(t, r) / dot(t, t);
            axpy(omega, z, x);
            axpy(-omega, t, r);
            if (norm(r) <= goal || iteration == limit) return iteration;
            const double previous = std::exchange(rho, dot(b, r));
            axpy(-omega, v, p);
            axpby(1, r, rho / previous * alpha / omega, p);
        }
    }

    int gmres(const Apply& a, const Apply& m, const double* b, double* x, double goal) const {
        copy(b, vector(0));
        for (int iterations = 0;;) {
            const double residual = norm(vector(0));
            if (residual <= goal || iterations >= limit) return iterations;
            iterations += gmres_cycle(a, m, x, residual, goal);
            a(x, vector(0));
            axpby(1, b, -1, vector(0));
        }
    }

    // Classical Gram-Schmidt, in one pass: two calls of `dgemv` are the fastest way to orthogonalise with a BLAS.
    int gmres_cycle(const Apply& a, const Apply& m, double* x, double residual, double goal) const {
        double *basis = vector(0), *z = vector(restart + 1), *step = vector(restart + 2);
        const int height = restart + 1;
        std::vector<double> hessenberg(height * restart), cosines(restart), sines(restart), weights(height);
        weights[0] = residual;
        cblas_dscal(n, 1 / residual, basis, 1);
        int size = 0;
        while (size < restart && std::abs(weights[size]) > goal) {
            const int last = size++;
            double *w = vector(size), *h = &hessenberg[last * height];
            m(vector(last), z);
            a(z, w);
            cblas_dgemv(CblasColMajor, CblasTrans, n, size, 1, basis, stride, w, 1, 0, h, 1);
            cblas_dgemv(CblasColMajor, CblasNoTrans, n, size, -1, basis, stride, h, 1, 1, w, 1);
            h[size] = norm(w);
            cblas_dscal(n, 1 / h[size], w, 1);
            for (int i = 0; i < last; ++i) cblas_drot(1, h + i, 1, h + i + 1, 1, cosines[i], sines[i]);
            cblas_drotg(h + last, h + size, &cosines[last], &sines[last]);
            cblas_drot(1, &weights[last], 1, &weights[size], 1, cosines[last], sines[last]);
        }
        cblas_dtrsv(CblasColMajor, CblasUpper, CblasNoTrans, CblasNonUnit, size, hessenberg.data(), height,
                    weights.data(), 1);
        cblas_dgemv(CblasColMajor, CblasNoTrans, n, size, 1, basis, stride, weights.data(), 1, 0, step, 1);
        m(step, z);
        axpy(1, z, x);
        return size;
    }

    std::string method;
    int n, stride, limit, restart;
    double tolerance;
    double* workspace;
};

// Eigen in the sparse suite.
#include <Eigen/Sparse>
#include <memory>
#include <unsupported/Eigen/IterativeSolvers>
#include <unsupported/Eigen/SparseExtra>

#include "sparse_operands.hpp"

namespace {

using ByRows = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using ByColumns = Eigen::SparseMatrix<double, Eigen::ColMajor>;
using Vector = Eigen::Map<Eigen::VectorXd, Eigen::Aligned64>;
using Jacobi = Eigen::DiagonalPreconditioner<double>;
using Cholesky = Eigen::IncompleteCholesky<double, Eigen::Lower, Eigen::NaturalOrdering<int>>;

Eigen::Map<ByRows> load_matrix(const Request& request, Arena& arena) {
    const Csr a = load_csr(request, arena);
    return {a.rows, a.columns, a.entries(), a.offsets, a.indices, a.values};
}

template <int Width> Job product(const Request& request, Arena& arena) {
    using Dense = Eigen::Matrix<double, Eigen::Dynamic, Width, Width == 1 ? Eigen::ColMajor : Eigen::RowMajor>;
    using Operand = Eigen::Map<Dense, Eigen::Aligned64>;
    const auto a = load_matrix(request, arena);
    const int64_t width = request.integer("width");
    const Operand x(load<double>(arena, "x", a.cols() * width), a.cols(), width);
    double* y = allocate<double>(arena, a.rows() * width);
    return job_with_dense_result([=] { Operand(y, a.rows(), width).noalias() = a * x; }, y, a.rows() * width);
}

// A width that is known at compile time unrolls the inner loop.
Job product_of_any_width(const Request& request, Arena& arena) {
    const int64_t width = request.integer("width");
    if (width == 1) return product<1>(request, arena);
    if (width == 8) return product<8>(request, arena);
    if (width == 16) return product<16>(request, arena);
    if (width == 32) return product<32>(request, arena);
    if (width == 64) return product<64>(request, arena);
    return product<Eigen::Dynamic>(request, arena);
}

Job lower_solve(const Request& request, Arena& arena) {
    const auto a = load_matrix(request, arena);
    const Vector x(load<double>(arena, "x", a.rows()), a.rows());
    double* y = allocate<double>(arena, a.rows());
    return job_with_dense_result([=] { Vector(y, a.rows()) = a.triangularView<Eigen::Lower>().solve(x); }, y, a.rows());
}

// It is given the lower triangle by columns, which is how it works.
Job incomplete_cholesky(const Request& request, Arena& arena) {
    const auto a = std::make_shared<ByColumns>(load_matrix(request, arena).triangularView<Eigen::Lower>());
    const Vector x(load<double>(arena, "x", a->rows()), a->rows());
    const auto factor = std::make_shared<Cholesky>();
    const auto save_applied = [=] {
        const Eigen::VectorXd y = factor->solve(x);
        save("values", y.data(), y.size());
    };
    return job_with_saved_result([=] { factor->compute(*a); }, save_applied);
}

// A job whose result is the matrix that `fill` fills.
Job sparse_result(auto fill) {
    const auto c = std::make_shared<ByRows>();
    const auto save_matrix = [=] {
        save(Csr{int(c->rows()), int(c->cols()), c->outerIndexPtr(), c->innerIndexPtr(), c->valuePtr()});
    };
    return job_with_saved_result([=] { fill(*c); }, save_matrix);
}

Job square(const Request& request, Arena& arena) {
    return sparse_result([a = load_matrix(request, arena)](ByRows& c) { c = a * a; });
}

Job compress(const Request& request, Arena& arena) {
    const Coo a = load_coo(request, arena);
    auto* triplets = allocate<Eigen::Triplet<double>>(arena, a.entries);
    for (int i = 0; i < a.entries; ++i) triplets[i] = {a.row_indices[i], a.column_indices[i], a.values[i]};
    return sparse_result([=](ByRows& c) {
        c.resize(a.rows, a.columns);
        c.setFromTriplets(triplets, triplets + a.entries);
    });
}

Job read(const Request& request) {
    if (request.text("file").ends_with(".gz")) throw Declined("no gzip");
    return sparse_result([file = request.text("file")](ByRows& c) { Eigen::loadMarket(c, file); });
}

template <typename Solver> Job solve_with(const Request& request, Arena& arena) {
    const auto a = load_matrix(request, arena);
    const Vector b(load<double>(arena, "b", a.rows()), a.rows());
    double* x = allocate<double>(arena, a.rows());
    const auto solver = std::make_shared<Solver>();
    solver->setTolerance(request.real("tolerance")).setMaxIterations(request.integer("iterations"));
    if constexpr (requires { solver->set_restart(0); }) solver->set_restart(request.integer("restart"));
    Job job = job_with_dense_result([=] { Vector(x, a.rows()) = solver->compute(a).solve(b); }, x, a.rows());
    job.iterations = [=] { return solver->iterations(); };
    return job;
}

// CG runs on several threads only when it is given both triangles by rows.
template <typename Preconditioner>
using Cg = Eigen::ConjugateGradient<ByRows, Eigen::Lower | Eigen::Upper, Preconditioner>;

Job solve(const Request& request, Arena& arena) {
    const std::string solver = request.text("preconditioner") + " " + request.text("method");
    if (solver == "jacobi cg") return solve_with<Cg<Jacobi>>(request, arena);
    if (solver == "ic0 cg") return solve_with<Cg<Cholesky>>(request, arena);
    if (solver == "jacobi gmres") return solve_with<Eigen::GMRES<ByRows, Jacobi>>(request, arena);
    throw Declined("no " + solver);
}

Job prepare(const Request& request, Arena& arena) {
    const std::string& op = request.text("op");
    if (op == "product") return product_of_any_width(request, arena);
    if (op == "lower_solve") return lower_solve(request, arena);
    if (op == "ic0") return incomplete_cholesky(request, arena);
    if (op == "square") return square(request, arena);
    if (op == "compress") return compress(request, arena);
    if (op == "read") return read(request);
    if (op == "solve") return solve(request, arena);
    throw Declined("no " + op);
}

} // namespace

int main() { Contestant(prepare).serve(); }

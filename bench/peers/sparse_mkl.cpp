// MKL in the sparse suite. With the argument `intel`, it runs the kernels that it keeps for Intel's processors.
#include <dlfcn.h>

#include "mkl_krylov.hpp"
#include "mkl_trials.hpp"

namespace {

bool claims_intel = false;

Job fastest_kernel(const Request& request, Arena& arena, const std::vector<Mode>& modes, int64_t width) {
    const Csr a = load_csr(request, arena);
    const double* x = load<double>(arena, "x", a.columns * width);
    double* y = allocate<double>(arena, a.rows * width);
    const Trial best = fastest(a, modes, width, endless_calls, x, y);
    Job job = job_with_dense_result([=] { best.apply(x, y); }, y, a.rows * width);
    job.setup_seconds = best.setup_seconds;
    job.kernel = best.mode.name();
    return job;
}

Job incomplete_lu(const Request& request, Arena& arena) {
    const Csr a = load_csr(request, arena);
    const Ilu0 ilu(a, arena);
    const double* x = load<double>(arena, "x", a.rows);
    double* y = allocate<double>(arena, a.rows);
    const auto save_applied = [=] {
        ilu.inverse({unit_lower}, {upper}, 1)(x, y);
        save("values", y, a.rows);
    };
    Job job = job_with_saved_result([=] { ilu.factorise(); }, save_applied);
    job.kernel = "dcsrilu0";
    return job;
}

// A job whose result is the matrix that `create` makes, with its columns sorted.
Job sorted_result(auto create) {
    const auto result = std::make_shared<Handle>();
    const auto call = [=] {
        result->reset();
        *result = own(create);
        check(mkl_sparse_order(result->get()));
    };
    return job_with_saved_result(call, [=] { save(arrays_of(*result)); });
}

Job square(const Request& request, Arena& arena) {
    const Handle a = borrow(load_csr(request, arena));
    return sorted_result([=](auto out) { return mkl_sparse_spmm(plain, a.get(), a.get(), out); });
}

Job compress(const Request& request, Arena& arena) {
    const Coo a = load_coo(request, arena);
    return sorted_result([=](auto out) {
        const Handle coo = own([&](auto created) {
            return mkl_sparse_d_create_coo(created, SPARSE_INDEX_BASE_ZERO, a.rows, a.columns, a.entries, a.row_indices,
                                           a.column_indices, a.values);
        });
        return mkl_sparse_convert_csr(coo.get(), plain, out);
    });
}

// Set-up is part of a solve, so a first solve counts the calls, and each kernel gets the mode that pays for that many.
// MKL has no IC(0), but ILU(0) of a symmetric matrix is the same preconditioner.
Job solve(const Request& request, Arena& arena) {
    const Csr a = load_csr(request, arena);
    const double* b = load<double>(arena, "b", a.rows);
    double *x = allocate<double>(arena, a.rows), *reciprocals = allocate<double>(arena, a.rows);
    const Krylov krylov(request, arena);
    std::optional<Ilu0> ilu;
    if (request.text("preconditioner") != "jacobi") ilu.emplace(a, arena);

    struct Settings {
        Mode product{general}, forward{unit_lower, true}, backward{upper, true};
        int calls = 0;
    };
    const auto solve_with = [=](const Settings& settings) {
        if (ilu) ilu->factorise();
        const Apply m =
            ilu ? ilu->inverse(settings.forward, settings.backward, settings.calls) : jacobi(a, reciprocals);
        return krylov.solve(Operator(a, settings.product, 1, settings.calls), m, b, x);
    };

    Settings best;
    best.calls = solve_with(best) * (request.text("method") == "bicgstab" ? 2 : 1);
    best.product = fastest(a, product_modes(request), 1, best.calls, b, x).mode;
    std::string kernel = best.product.name();
    if (ilu) {
        for (Mode* mode : {&best.forward, &best.backward}) {
            const auto modes = with_and_without_optimising({{mode->description}, {mode->description, true}});
            *mode = fastest(ilu->factors(), modes, 1, best.calls, b, x).mode;
            kernel += ", " + mode->name();
        }
    }

    const auto iterations = std::make_shared<int>();
    Job job = job_with_dense_result([=] { *iterations = solve_with(best); }, x, a.rows);
    job.iterations = [=] { return *iterations; };
    job.kernel = kernel;
    return job;
}

Job prepare(const Request& request, Arena& arena) {
    const std::string& op = request.text("op");
    if (op == "product") {
        const auto modes = request.flag("planned") ? product_modes(request) : std::vector<Mode>{{general}};
        return fastest_kernel(request, arena, modes, request.integer("width"));
    }
    if (op == "lower_solve") {
        return fastest_kernel(request, arena, with_and_without_optimising({{lower}}), 1);
    }
    if (op == "ilu0" || op == "ic0") return incomplete_lu(request, arena);
    if (op == "square") return square(request, arena);
    if (op == "compress") return compress(request, arena);
    if (op == "solve") return solve(request, arena);
    throw Declined("no " + op);
}

} // namespace

// MKL calls what this returns to learn whether the processor is Intel's. A program's definition hides the library's.
extern "C" int (*mkl_serv_get_cpu_true())() {
    if (claims_intel) return [] { return 1; };
    return reinterpret_cast<decltype(&mkl_serv_get_cpu_true)>(dlsym(RTLD_NEXT, __func__))();
}

int main(int argc, char** argv) {
    claims_intel = argc > 1 && std::string(argv[1]) == "intel";
    Contestant(prepare).serve();
}

//! Who takes part in each dense case.

use super::case::{Case, DType, Matmul, Matrix, MatrixOp, Problem, Weights};
use super::cases::{OVERHEAD, ROW_ONE};
use super::work::Work;
use crate::compare::Options;
use crate::compare::entrant::{Entrant, Library};

/// The peers for a case. Each may still decline it.
pub fn peers_for(case: &Case, options: &Options) -> Vec<Entrant> {
    use Library::{Ggml, OneDnn, OneDnnFused, OpenBlas};
    let native: &[Library] = match case.problem {
        Problem::Matmul(_) => &[OneDnn, OpenBlas, Ggml],
        Problem::Attention(_) => &[OneDnn, OneDnnFused, Ggml],
        Problem::Rope(_) => &[Ggml],
        Problem::Matrix(Matrix { op: MatrixOp::Transpose, .. }) => &[OneDnn, OpenBlas],
        Problem::Matrix(_) => &[OneDnn, Ggml],
    };
    let thread_settings: &[bool] =
        if options.threads.get() > 1 && Work::of(case).is_small() { &[false, true] } else { &[false] };
    let settings = |&library| thread_settings.iter().map(move |&one_thread| Entrant { library, one_thread });
    // PyTorch keeps small work on one thread by itself.
    let pytorch = pytorch_can_win(case).then_some(Entrant::PYTORCH);
    native.iter().flat_map(settings).chain(pytorch).collect()
}

/// PyTorch takes seconds to start, so it sits out where it is never the best peer: tiny calls, on which it spends a
/// microsecond, and the products that it hands to MKL or to an older oneDNN with unpacked weights.
fn pytorch_can_win(case: &Case) -> bool {
    match case.problem {
        _ if [ROW_ONE, OVERHEAD].contains(&case.family) => false,
        Problem::Matmul(Matmul { batch, m, weights, .. }) => {
            let own_vector_kernel = m == 1 && (case.dtype == DType::F16 || weights == Weights::Transposed);
            let mkl_competes = (batch > 1 || case.dtype == DType::F64) && !Work::of(case).is_small();
            own_vector_kernel || mkl_competes
        }
        _ => true,
    }
}

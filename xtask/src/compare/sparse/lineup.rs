//! Who takes part in each sparse case.

use super::case::{Case, Method, Operation, Preconditioner};
use super::matrices::{PLAIN_FILE, Source};
use crate::compare::Options;
use crate::compare::entrant::Entrant;
use crate::compare::entrant::Library::{self, Eigen, Faer, Mkl, MklIntel, SciPy};

pub fn peers_for(case: &Case, options: &Options) -> Vec<Entrant> {
    if options.alone || case.smaller.is_some() {
        return Vec::new();
    }
    let (is_threaded, is_small) = (options.threads.get() > 1, matches!(case.source, Source::File(_)));
    // The products of SciPy and faer run on one thread. On large matrices they take twice as long as the best peer or
    // more, and loading the matrix for them would take much of the suite's time.
    let is_products = matches!(case.operation, Operation::Product { .. } | Operation::Solve { .. });
    let is_outrun = |library| is_threaded && !is_small && is_products && matches!(library, SciPy | Faer);
    // SuperLU needs many seconds to take in a large triangle, and then solves it slowly.
    let is_swamped = |library| !is_small && case.operation == Operation::LowerSolve && library == SciPy;
    let libraries = libraries(case).iter().copied().filter(|&library| !is_outrun(library) && !is_swamped(library));

    // On a small matrix, starting a second thread might cost MKL more than it gains.
    let retried = libraries.clone().filter(|library| is_threaded && is_small && matches!(library, Mkl | MklIntel));
    libraries.map(Entrant::of).chain(retried.map(|library| Entrant { library, one_thread: true })).collect()
}

/// Those that have the operation.
fn libraries(case: &Case) -> &'static [Library] {
    const ALL: &[Library] = &[Mkl, MklIntel, Eigen, SciPy, Faer];
    match case.operation {
        Operation::Product { planned: false, .. } | Operation::Ilu0 => &[Mkl, MklIntel],
        Operation::Product { .. } | Operation::LowerSolve | Operation::Square | Operation::Compress => ALL,
        // On a symmetric matrix, MKL's ILU(0) is the same preconditioner.
        Operation::Ic0 => &[Mkl, MklIntel, Eigen],
        Operation::Solve { preconditioner, method, .. } => match (preconditioner, method) {
            (Preconditioner::Jacobi, Method::Cg) => ALL,
            (Preconditioner::Jacobi, Method::Gmres) => &[Mkl, MklIntel, Eigen, SciPy],
            (Preconditioner::Ic0, Method::Cg) => &[Mkl, MklIntel, Eigen],
            _ => &[Mkl, MklIntel],
        },
        // Only the GPU suite has these.
        Operation::SampledProduct { .. } | Operation::CgSteps { .. } => &[],
        // Eigen's reader knows neither gzip, nor symmetry, nor patterns.
        Operation::Read { file: PLAIN_FILE } if !case.source.needs_files() => &[SciPy, Eigen],
        Operation::Read { .. } => &[SciPy],
    }
}

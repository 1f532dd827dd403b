//! Sparse kernels at their seams, and solver iterations as graphs.

use polykern::Device;
use polykern::solve::{Method, Preconditioner};

use super::{Setup, counts};
use crate::common::fallback::Fallback;
use crate::common::sparse::{self, METHODS, factors_for, solve};
use crate::gate;

#[test]
fn the_kernels_are_exact_at_their_seams() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().run(|| {
        let device = &Device::open("cuda")?;
        sparse::check_rows_at_the_seams_of_tiles(device)?;
        sparse::check_wide_and_narrow_levels(device)?;
        sparse::check_indices_beyond_32_bits(device)
    });
}

/// A recording that held a fallback would not become a graph.
#[test]
fn each_iteration_of_cg_and_bicgstab_is_one_graph() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().allow(Fallback::FOR_FACTORS).run(|| {
        let device = &Device::open("cuda")?;
        for method in METHODS {
            for preconditioner in [Preconditioner::Jacobi, factors_for(method)] {
                let (before, report) = (counts().graphs, solve(device, method, preconditioner)?);
                let expected = if method == Method::GMRES { 0 } else { report.iterations as u64 };
                assert_eq!(counts().graphs - before, expected, "{report:?}");
            }
        }
        Ok(())
    });
}

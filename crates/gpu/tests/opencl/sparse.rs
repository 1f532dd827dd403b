//! Sparse kernels at their seams, and whole solves.

use polykern::solve::Preconditioner;

use crate::common::fallback::Fallback;
use crate::common::sparse::{self, METHODS, factors_for, solve};
use crate::harness::prove;

#[test]
fn the_kernels_are_exact_at_their_seams() {
    prove(0, 1, Fallback::DENIED, |device, _| {
        sparse::check_rows_at_the_seams_of_tiles(device)?;
        sparse::check_wide_and_narrow_levels(device)?;
        sparse::check_indices_beyond_32_bits(device)
    });
}

#[test]
fn each_method_solves_with_jacobi_and_no_fallback() {
    prove(0, 1, Fallback::DENIED, |device, _| {
        METHODS.into_iter().try_for_each(|method| {
            let (first, second) =
                (solve(device, method, Preconditioner::Jacobi)?, solve(device, method, Preconditioner::Jacobi)?);
            assert_eq!(first.history, second.history, "{method} gave other bits the second time");
            Ok(())
        })
    });
}

#[test]
fn incomplete_factors_fall_back_only_to_be_made() {
    prove(0, 1, Fallback::FOR_FACTORS, |device, _| {
        METHODS.into_iter().try_for_each(|method| {
            let (factored, plain) =
                (solve(device, method, factors_for(method))?, solve(device, method, Preconditioner::Jacobi)?);
            assert!(factored.iterations < plain.iterations, "{factored:?} against {plain:?}");
            Ok(())
        })
    });
}

//! Spot checks of a contestant's result, made before it is timed.

use anyhow::{Result, ensure};

use super::case::{Case, DType, Matrix, MatrixOp, Problem};
use super::inputs::Inputs;
use super::reference::{self, Expected};
use crate::compare::random::Random;

const RANDOM_PROBES: usize = 30;

pub struct SpotCheck {
    probes: Vec<(usize, Expected)>,
    tolerance: f64,
    /// The root mean square of the expected values. An element that cancels to almost nothing is judged against it.
    typical: f64,
}

impl SpotCheck {
    pub fn new(case: &Case, inputs: &Inputs, random: &mut Random) -> Self {
        let count = reference::output_count(case.problem);
        // The last element is in the tail of every loop.
        let mut indices: Vec<_> = (0..RANDOM_PROBES).map(|_| random.within(0..count)).chain([0, count - 1]).collect();
        indices.sort_unstable();
        indices.dedup();
        let probes: Vec<_> =
            indices.into_iter().map(|index| (index, reference::element(case.problem, inputs, index))).collect();
        let square = |(_, expected): &(_, _)| if let Expected::Near(value) = *expected { value * value } else { 0.0 };
        let typical = (probes.iter().map(square).sum::<f64>() / probes.len() as f64).sqrt();
        Self { probes, tolerance: tolerance(case), typical }
    }

    /// The indices to report, separated by commas.
    pub fn indices(&self) -> String {
        self.probes.iter().map(|(index, _)| index.to_string()).collect::<Vec<_>>().join(",")
    }

    pub fn verify(&self, values: &[f64]) -> Result<()> {
        ensure!(values.len() == self.probes.len(), "{} values came for {} probes", values.len(), self.probes.len());
        for ((index, expected), &value) in self.probes.iter().zip(values) {
            match expected {
                Expected::Near(exact) => ensure!(
                    (value - exact).abs() <= self.tolerance * (exact.abs() + self.typical),
                    "wrong result: element {index} is {value}, expected {exact}"
                ),
                Expected::OneOf(allowed) => ensure!(
                    allowed.iter().any(|&token| token as f64 == value),
                    "wrong result: row {index} chose {value}, which is not among its best {}",
                    allowed.len()
                ),
            }
        }
        Ok(())
    }
}

/// Wide enough for any order of summation. For f32 products it is too narrow for arithmetic in bf16 or TF32.
fn tolerance(case: &Case) -> f64 {
    match (case.problem, case.dtype) {
        (_, DType::Bf16) | (Problem::Matrix(Matrix { op: MatrixOp::Cast, .. }), _) => 2e-2,
        // ggml finds its angles by repeated multiplication in f32, and long sums cancel.
        (_, DType::F16) | (Problem::Rope(_) | Problem::Matrix(Matrix { op: MatrixOp::Sum { .. }, .. }), _) => 5e-3,
        (_, DType::F32) => 5e-5,
        (_, DType::F64) => 1e-12,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_missing_and_nan_results_are_refused() {
        let probes = vec![(0, Expected::Near(2.0)), (1, Expected::OneOf(vec![4, 7]))];
        let check = SpotCheck { probes, tolerance: 1e-3, typical: 1.0 };
        assert!(check.verify(&[2.001, 7.0]).is_ok());
        for values in [&[2.1, 7.0][..], &[2.0, 5.0], &[f64::NAN, 7.0], &[2.0]] {
            assert!(check.verify(values).is_err(), "{values:?}");
        }
    }
}

//! Checks of a contestant's whole result, made before it is timed.

use std::path::Path;

use anyhow::{Result, ensure};

use super::case::{Case, Operation};
use super::matrices::{Csr, arrays};
use super::reference::{self, Bounded, distance, norm};
use crate::compare::dense::inputs::Pattern;
use crate::compare::entrant::{Entrant, Library};

pub enum Expectation {
    /// A dense result.
    Product(Bounded),
    /// A sparse result with sorted rows, known by what it makes of `x`.
    Matrix { x: Vec<f64>, product: Bounded },
    /// A vector that the matrix takes to `x`, up to rounding.
    Preimage { x: Vec<f64> },
    /// A vector that many dependent steps lead to, so that only its distance can be bounded.
    Near(Vec<f64>),
    /// A vector whose residual is at most `tolerance`, for a `b` of length 1.
    Solution { b: Vec<f64>, tolerance: f64 },
}

impl Expectation {
    pub fn new(case: &Case, a: &Csr, [x, y]: &[Pattern; 2]) -> Self {
        let dense = |pattern: &Pattern, rows| Vec::from_iter((0..rows * case.width()).map(|index| pattern.at(index)));
        let x = dense(x, a.width);
        let product = |width| Bounded::exact(&x).multiplied_by(a, width);
        match case.operation {
            Operation::Product { width, .. } => Self::Product(product(width)),
            Operation::SampledProduct { width } => Self::Product(Bounded::sampled(a, &dense(y, a.rows()), &x, width)),
            Operation::CgSteps { iterations } => Self::Near(reference::cg(a, x, iterations)),
            Operation::LowerSolve => Self::Preimage { x },
            Operation::Ilu0 | Operation::Ic0 => Self::Near(reference::apply_ilu0(a, x)),
            Operation::Square => Self::Matrix { product: product(1).multiplied_by(a, 1), x },
            Operation::Compress | Operation::Read { .. } => Self::Matrix { product: product(1), x },
            // With that length, a peer that takes the tolerance as absolute stops at the same point.
            Operation::Solve { tolerance, .. } => {
                let length = norm(&x);
                Self::Solution { b: x.iter().map(|element| element / length).collect(), tolerance }
            }
        }
    }

    pub fn verify(&self, a: &Csr, result: &Path, entrant: Entrant) -> Result<()> {
        let vector = || {
            let vector: Vec<f64> = arrays::read(&result.join("values"))?;
            ensure!(vector.len() == a.rows(), "{} elements came for {} rows", vector.len(), a.rows());
            Ok(vector)
        };
        match self {
            Self::Product(expected) => expected.verify(&arrays::read(&result.join("values"))?),
            Self::Matrix { x, product } => {
                let matrix = Csr::load_with_width(result, a.width)?;
                product.verify(&reference::product(&matrix, x))
            }
            Self::Preimage { x } => Bounded::exact(&vector()?).multiplied_by(a, 1).verify(x),
            Self::Near(expected) => {
                // Eigen keeps as many entries as IC(0), but the largest ones rather than those of the pattern.
                let tolerance = if entrant.library == Library::Eigen { 0.5 } else { 1e-9 };
                let error = distance(&vector()?, expected) / norm(expected);
                ensure!(error <= tolerance, "the vector is off by {error:.1e} of its length");
                Ok(())
            }
            Self::Solution { b, tolerance } => {
                // The peers stop by a residual that they update, or precondition, and so a little early.
                let slack = if entrant == Entrant::POLYKERN { 1.001 } else { 2.0 };
                let residual = distance(&reference::product(a, &vector()?), b);
                ensure!(residual <= slack * tolerance, "the true residual is {residual:.2e}");
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::super::case::{Method, Preconditioner};
    use super::super::matrices::Source;
    use super::*;
    use crate::compare::dense::case::DType;
    use crate::compare::dense::cases::family;
    use crate::compare::random::Random;

    #[test]
    fn each_operation_accepts_its_answer_and_no_other() {
        let doubling = Csr::from_entries([2, 2], vec![(0, 0, 2.0), (1, 1, 2.0)]);
        let patterns = ["x", "y"].map(|name| Pattern::normal(&mut Random::new(1, name), DType::F64, 1.0));
        let x = [0, 1].map(|index| patterns[0].at(index));
        let (method, preconditioner) = (Method::Cg, Preconditioner::Jacobi);
        let solve = Operation::Solve { method, preconditioner, tolerance: 1e-8, iterations: 9, restart: 9 };
        let answers = [
            (Operation::Product { width: 1, planned: true }, x.map(|x| 2.0 * x)),
            (Operation::SampledProduct { width: 1 }, [0, 1].map(|index| patterns[1].at(index) * x[index])),
            (Operation::CgSteps { iterations: 1 }, x.map(|x| x / 2.0)),
            (Operation::LowerSolve, x.map(|x| x / 2.0)),
            (Operation::Ilu0, x.map(|x| x / 2.0)),
            (Operation::Square, [4.0; 2]),
            (Operation::Compress, [2.0; 2]),
            (solve, x.map(|element| element / 2.0 / norm(&x))),
        ];
        for (operation, [first, last]) in answers {
            let case = Case::new(family("test", 1.0), operation, Source::File("test"));
            let accepts = |values: &[f64]| {
                let result = TempDir::new().unwrap();
                doubling.save(result.path()).unwrap();
                arrays::write(&result.path().join("values"), values).unwrap();
                Expectation::new(&case, &doubling, &patterns)
                    .verify(&doubling, result.path(), Entrant::POLYKERN)
                    .is_ok()
            };
            assert!(accepts(&[first, last]));
            assert!(!accepts(&[first, last + 1e-6]) && !accepts(&[first, f64::NAN]) && !accepts(&[first]));
        }
    }
}

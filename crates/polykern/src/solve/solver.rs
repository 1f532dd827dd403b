//! A solver's settings, and its two entry points.

use std::fmt;
use std::ops::ControlFlow;

use polykern_core::{DType, Result, ensure, error};

use super::choice::{Attempt, Chooser, check_enough_entries};
use super::restarts::Solution;
use super::space::{Inverse, Space};
use super::{LinearOperator, Report, Stop};
use crate::operator::device_of;
use crate::ops::check;
use crate::sparse::Matrix;
use crate::{Device, Tensor, TensorRef};

/// A Krylov method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Conjugate gradients, for a Hermitian positive definite matrix and preconditioner.
    Cg,
    /// BiCGStab, for any matrix. Each iteration multiplies twice.
    BiCgStab,
    /// GMRES, for any matrix. It is the slowest and the most dependable.
    Gmres {
        /// The iterations between restarts, from 1 to 1000. It keeps a vector for each.
        restart: usize,
    },
}

impl Method {
    /// GMRES that restarts every 30 iterations.
    pub const GMRES: Self = Self::Gmres { restart: 30 };
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cg => f.write_str("CG"),
            Self::BiCgStab => f.write_str("BiCGStab"),
            Self::Gmres { restart } => write!(f, "GMRES({restart})"),
        }
    }
}

/// An approximate inverse that speeds a method up. BiCGStab and GMRES apply it on the right.
#[derive(Clone, Copy)]
pub enum Preconditioner<'a> {
    /// None.
    None,
    /// The inverse of the diagonal.
    Jacobi,
    /// [`Ic0`](crate::sparse::Ic0).
    Ic0,
    /// [`Ilu0`](crate::sparse::Ilu0).
    Ilu0,
    /// Any other, or a factorisation that serves many solves.
    Custom(&'a dyn LinearOperator),
}

impl Preconditioner<'_> {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Jacobi => "jacobi",
            Self::Ic0 => "ic0",
            Self::Ilu0 => "ilu0",
            Self::Custom(_) => "custom",
        }
    }
}

type Progress<'a> = &'a dyn Fn(usize, f64) -> ControlFlow<()>;

/// The settings of a solve. What is not set is chosen from the matrix.
///
/// A Hermitian matrix with a positive diagonal gets CG, and any other BiCGStab; if one fails, BiCGStab or GMRES goes on
/// from the best solution so far. The preconditioner is IC(0) or ILU(0), or Jacobi where those cost more than they save
/// or meet a bad pivot.
#[derive(Clone, Copy, Default)]
pub struct Solver<'a> {
    pub(super) method: Option<Method>,
    pub(super) preconditioner: Option<Preconditioner<'a>>,
    pub(super) tolerance: Option<f64>,
    pub(super) max_iterations: Option<usize>,
    pub(super) guess: Option<&'a TensorRef>,
    pub(super) progress: Option<Progress<'a>>,
}

impl<'a> Solver<'a> {
    /// With everything left to choose.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this method alone.
    #[must_use]
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// Uses this preconditioner alone.
    #[must_use]
    pub fn preconditioner(self, preconditioner: Preconditioner<'a>) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// The relative residual to reach. By default it is 1e-8, or 1e-5 in single precision.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The most iterations in all. By default each method gets ten for each row, from 1,000 up to 100,000.
    #[must_use]
    pub fn max_iterations(self, count: usize) -> Self {
        Self { max_iterations: Some(count), ..self }
    }

    /// Starts from this vector rather than from zero.
    #[must_use]
    pub fn guess(self, guess: &'a TensorRef) -> Self {
        Self { guess: Some(guess), ..self }
    }

    /// Calls `progress` with each entry of [`Report::history`] as it comes. It can end the solve.
    #[must_use]
    pub fn progress(self, progress: &'a dyn Fn(usize, f64) -> ControlFlow<()>) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Solves on the matrix's device, for a vector `b` of its type. It plans the matrix, unless that is done already.
    ///
    /// A matrix that is not square, has a row or a column of zeros, or is not finite is an error. So is a bad pivot in
    /// a preconditioner that was asked for.
    pub fn solve(&self, a: &Matrix<'_>, b: &TensorRef) -> Result<(Tensor, Report)> {
        let solved = || {
            let [n, cols] = a.shape();
            ensure!(n == cols, Shape, "expected a square matrix, got one of {n} by {cols}");
            ensure!(b.shape() == [n], Shape, "expected b to have {n} elements, as the matrix has rows, got {b:?}");
            ensure!(b.dtype() == a.dtype(), Type, "expected b to be {}, as the matrix is, got {b:?}", a.dtype());
            check_enough_entries(a)?;
            let (space, a) = (self.space(a.device(), b)?, a.planned()?);
            let (chooser, mut solution) = (Chooser::new(&a)?, Solution::start(self, &space, &a, b)?);
            for Attempt { method, preconditioners } in chooser.attempts(self)? {
                let Some((name, inverse)) = chooser.first_usable(&preconditioners, &mut solution)? else { continue };
                if solution.report.iterations > 0
                    && (method, name) == (solution.report.method, solution.report.preconditioner)
                {
                    continue;
                }
                solution.improve(method, name, &inverse)?;
                if solution.is_final() {
                    break;
                }
            }
            Ok(solution.finish())
        };
        solved().map_err(|error: crate::Error| error.within("solve"))
    }

    /// Solves with any operator, on the device of `b`. The method is by default GMRES, and the preconditioner, if there
    /// is one, is [`Custom`](Preconditioner::Custom).
    pub fn solve_operator(&self, a: &dyn LinearOperator, b: &TensorRef) -> Result<(Tensor, Report)> {
        let solved = || {
            let preconditioner = self.preconditioner.unwrap_or(Preconditioner::None);
            let inverse = match preconditioner {
                Preconditioner::None => Inverse::Identity,
                Preconditioner::Custom(operator) => Inverse::Borrowed(operator),
                _ => return Err(error!(Argument, "the preconditioner {} needs a matrix", preconditioner.name())),
            };
            let space = self.space(device_of([b].into_iter())?, b)?;
            let mut solution = Solution::start(self, &space, a, b)?;
            solution.improve(self.method.unwrap_or(Method::GMRES), preconditioner.name(), &inverse)?;
            Ok(solution.finish())
        };
        solved().map_err(|error: crate::Error| error.within("solve"))
    }

    /// Checks the settings and the vectors.
    fn space(&self, device: &Device, b: &TensorRef) -> Result<Space> {
        check::field("b", b.desc())?;
        ensure!(b.rank() == 1, Shape, "expected b to be a vector, got {b:?}");
        for (name, vector) in [("b", Some(b)), ("the guess", self.guess)] {
            let Some(vector) = vector else { continue };
            ensure!(vector.is_usable_on(device), Device, "expected {name} on {device}, got {vector:?}");
            ensure!(vector.shape() == b.shape(), Shape, "expected {name} to be like b, {b:?}, got {vector:?}");
            ensure!(vector.dtype() == b.dtype(), Type, "expected {name} to be like b, {b:?}, got {vector:?}");
        }
        let tolerance = self.tolerance_for(b.dtype());
        ensure!(
            (0.0..f64::INFINITY).contains(&tolerance),
            Argument,
            "expected a tolerance of 0 or more, got {tolerance}"
        );
        if let Some(Method::Gmres { restart }) = self.method {
            ensure!(
                (1..=1000).contains(&restart),
                Argument,
                "expected GMRES to restart after 1 to 1000, got {restart}"
            );
        }
        Space::new(device, b.dtype(), b.len())
    }

    pub(super) fn tolerance_for(&self, dtype: DType) -> f64 {
        self.tolerance.unwrap_or(if dtype.real() == DType::F32 { 1e-5 } else { 1e-8 })
    }
}

impl Solution<'_> {
    /// Whether another method would be of no use.
    fn is_final(&self) -> bool {
        let Report { stop, iterations, .. } = self.report;
        matches!(stop, Stop::Converged | Stop::Cancelled) || self.solver.max_iterations == Some(iterations)
    }
}

//! What a solve says about itself.

use std::fmt;

use super::Method;

/// Why a solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The true residual is within the tolerance.
    Converged,
    /// The iterations are used up.
    IterationLimit,
    /// The true residual no longer falls.
    Stagnated,
    /// CG met a direction of curvature that is not positive.
    Indefinite,
    /// The method would have had to divide by zero.
    Breakdown,
    /// The iteration overflowed, or met NaN.
    Diverged,
    /// The progress function asked for it.
    Cancelled,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "reached the limit of iterations",
            Self::Stagnated => {
                "stagnated: the matrix is singular, or too ill-conditioned for this method and tolerance"
            }
            Self::Indefinite => "broke down: the matrix or the preconditioner is singular or not positive definite",
            Self::Breakdown => "broke down: the matrix is singular, or does not suit this method",
            Self::Diverged => "diverged: the matrix is singular, or does not suit this method",
            Self::Cancelled => "was cancelled",
        })
    }
}

/// How a solve went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Why it ended.
    pub stop: Stop,
    /// The number of iterations, of all the methods that were tried.
    pub iterations: usize,
    /// `|b - A x| / |b|` in the Euclidean norm, computed from the solution that is returned. It is 0 if `b` is.
    pub residual: f64,
    /// The last method that ran.
    pub method: Method,
    /// Its preconditioner: `none`, `jacobi`, `ic0`, `ilu0` or `custom`.
    pub preconditioner: &'static str,
    /// What the user should know: a shift that IC(0) needed, or a choice that had to be given up.
    pub notes: Vec<String>,
    /// Iterations, each with the method's own estimate of the residual after it. A GPU reports only every few.
    pub history: Vec<(usize, f64)>,
}

impl Report {
    /// Whether the true residual is within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stop, iterations, residual, method, preconditioner, .. } = self;
        write!(
            f,
            "{method} with preconditioner {preconditioner} {stop}; iterations {iterations}, residual {residual:.2e}"
        )?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

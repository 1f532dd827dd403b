//! Iterative solvers for `A x = b`, which run on the device of their operands.
//!
//! ```
//! use polykern::View;
//! use polykern::solve::Solver;
//! use polykern::sparse::Matrix;
//!
//! let a = Matrix::csr([2, 2], &[0, 2, 4], &[0, 1, 0, 1], &[4.0, 1.0, 1.0, 3.0])?;
//! let (x, report) = Solver::new().solve(&a, &View::new(&[6.0, 7.0], [2])?)?;
//! assert!(report.converged() && report.residual <= 1e-8);
//! assert!((x.to_vec::<f64>()?[1] - 2.0).abs() < 1e-8);
//! # Ok::<(), polykern::Error>(())
//! ```
//!
//! A method runs until its own estimate of the residual is small enough. Then `b - A x` is computed, and if that denies
//! it, the method starts again from there. So a [`Report`] gives the true residual. The solution is the best that was
//! checked, or the last if CG was cut short. Failing to converge is not an error: see [`Report::stop`].

mod bicgstab;
mod cg;
mod choice;
mod gmres;
mod operator;
mod report;
mod restarts;
mod solver;
mod space;

pub use operator::LinearOperator;
pub use report::{Report, Stop};
pub use solver::{Method, Preconditioner, Solver};

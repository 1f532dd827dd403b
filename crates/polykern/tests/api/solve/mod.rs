//! Iterative solvers. Every report is checked against a residual that is computed here.

mod converging;
mod failing;
mod settings;

use polykern::solve::{Method, Preconditioner, Report, Solver};
use polykern::{Complex64, DType, Device, Result, TensorRef};

use crate::support::plain::{Plain, distance, epsilon, norm, numbers, seeded_numbers, tensor};

const METHODS: [Method; 3] = [Method::Cg, Method::BiCgStab, Method::GMRES];
const PRECONDITIONERS: [Preconditioner; 4] =
    [Preconditioner::None, Preconditioner::Jacobi, Preconditioner::Ic0, Preconditioner::Ilu0];

fn default_tolerance(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { 1e-5 } else { 1e-8 }
}

/// A system whose elements every type holds exactly.
struct System {
    a: Plain,
    b: Vec<Complex64>,
    dtype: DType,
}

impl System {
    fn new(a: Plain, dtype: DType) -> Self {
        Self { b: seeded_numbers(1, dtype, a.shape[0]), a, dtype }
    }

    /// Diffusion on a grid whose rows differ in scale, which preconditioners can make up for.
    fn positive_definite(dtype: DType) -> Self {
        let turn = if dtype.is_complex() { 0.25 } else { 0.0 };
        let scale = |i: usize| (1 + i % 5) as f64;
        let element = |i: usize, j: usize| match i.cmp(&j) as i8 {
            0 => Complex64::from(4.5),
            side => Complex64::new(-1.0, turn * f64::from(side)),
        };
        Self::new(Plain::grid([10, 12], |i, j| element(i, j) * scale(i) * scale(j)), dtype)
    }

    /// As that, with a flow along the rows.
    fn unsymmetric(dtype: DType) -> Self {
        let a = Self::positive_definite(dtype).a;
        Self::new(
            a.map(|[i, j], value| {
                value
                    * if j < i {
                        1.25
                    } else if j > i {
                        0.75
                    } else {
                        1.0
                    }
            }),
            dtype,
        )
    }

    fn solve(&self, device: &Device, solver: Solver<'_>) -> Result<Report> {
        let b = tensor(device, self.dtype, &self.b, &[self.b.len()])?;
        let (x, report) = solver.solve(&self.a.csr(device, self.dtype)?, &b)?;
        assert_eq!(x.device(), Some(device));
        self.assert_truthful(&x, &report);
        Ok(report)
    }

    /// Asserts that the report's residual is that of `x`, to within the roundings of computing one.
    #[track_caller]
    fn assert_truthful(&self, x: &TensorRef, report: &Report) {
        let (x, b_norm) = (numbers(x).unwrap(), norm(&self.b));
        let residual = distance(&self.a.dot(&x), &self.b) / b_norm;
        let sizes = self.a.map(|_, value| value.norm()).dot(&Vec::from_iter(x.iter().map(|x| x.norm().into())));
        let rounding = 2.0 * epsilon(self.dtype) * (norm(&sizes) / b_norm + 4.0 * residual);
        assert!((report.residual - residual).abs() <= rounding, "the residual is {residual:e}, but: {report}");
    }

    #[track_caller]
    fn assert_converges(&self, device: &Device, solver: Solver<'_>) -> Report {
        let report = self.solve(device, solver).unwrap();
        assert!(report.converged() && report.residual <= default_tolerance(self.dtype), "{}: {report}", self.dtype);
        report
    }
}

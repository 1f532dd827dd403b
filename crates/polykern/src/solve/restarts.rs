//! The loop around every method: checking the true residual, and starting again from it.
//!
//! A method is always given a residual of norm 1, and finds the correction for that. So it starts from zero, and its
//! dot products stay in range whatever the size of `b`.

use polykern_core::{Result, Scalar, ensure};

use super::bicgstab::BiCgStab;
use super::cg::Cg;
use super::gmres::Gmres;
use super::space::{Inverse, Space, System};
use super::{LinearOperator, Method, Report, Solver, Stop};
use crate::ops::{Map, Update};
use crate::{Expr, Operator, Recording, Stream, Tensor, TensorRef};

/// On a device that works in the background, the host looks at the residual once in this many iterations.
const UNWATCHED_ITERATIONS: usize = 8;
/// A run that leaves more than this share of the true residual is the last.
const LEAST_PROGRESS: f64 = 0.999;
/// A residual that has grown this much has lost its digits.
const MOST_GROWTH: f64 = 1e12;

/// A Krylov method, part of the way through one run.
pub trait Iteration {
    /// Starts a run, from zero, for this right-hand side of norm 1.
    fn start(&mut self, rhs: &TensorRef) -> Result<()>;

    /// One iteration.
    fn step(&mut self, stream: &Stream) -> Result<()>;

    /// Whether every step makes the same calls on its stream and does nothing else.
    fn repeats_itself(&self) -> bool {
        true
    }

    /// Its estimate of the residual's norm, and why the run must end, if it must.
    fn status(&self) -> Result<(f64, Option<Stop>)>;

    /// The solution of the run.
    fn solution(&mut self) -> Result<&TensorRef>;
}

/// The best solution so far.
pub struct Solution<'a> {
    pub solver: &'a Solver<'a>,
    pub report: Report,
    space: &'a Space,
    matrix: &'a dyn LinearOperator,
    b: &'a TensorRef,
    b_norm: f64,
    x: Tensor,
    /// Room for a residual, and for a solution that may be better.
    residual: Tensor,
    candidate: Tensor,
    /// Whether `residual` is that of `x`.
    is_current: bool,
}

impl<'a> Solution<'a> {
    pub fn start(
        solver: &'a Solver<'a>,
        space: &'a Space,
        matrix: &'a dyn LinearOperator,
        b: &'a TensorRef,
    ) -> Result<Self> {
        let residual = space.device().upload(b)?;
        let b_norm = space.norm(&residual)?;
        let (dtype, fits) = (space.dtype, Scalar::from(b_norm).cast(space.dtype.real()).to::<f64>().is_finite());
        ensure!(fits, Argument, "expected b to be finite, and its norm to fit {dtype}, but that is {b_norm:e}");
        let report = Report {
            stop: Stop::IterationLimit,
            iterations: 0,
            residual: if b_norm == 0.0 { 0.0 } else { 1.0 },
            method: Method::GMRES,
            preconditioner: "none",
            notes: Vec::new(),
            history: Vec::new(),
        };
        let (x, candidate) = (space.vector()?, space.vector()?);
        let mut solution = Self { solver, report, space, matrix, b, b_norm, x, residual, candidate, is_current: true };
        if let Some(guess) = solver.guess.filter(|_| b_norm > 0.0) {
            solution.candidate.copy_from(guess)?;
            solution.report.residual = solution.measure_candidate()?;
            ensure!(solution.report.residual.is_finite(), Argument, "the residual of the guess is not finite");
            std::mem::swap(&mut solution.x, &mut solution.candidate);
        }
        Ok(solution)
    }

    /// Computes the candidate's residual, and gives its relative norm.
    ///
    /// The product with a huge `x`, as a singular matrix can give, is mostly rounding, and may equal `b` by luck. So a
    /// residual that would end the solve must be confirmed by a product that rounds another way.
    fn measure_candidate(&mut self) -> Result<f64> {
        const FACTOR: f64 = std::f64::consts::FRAC_1_SQRT_2;
        let (space, [product, b]) = (self.space, Expr::inputs());
        let measure = |residual: &mut Tensor, x: &Tensor, difference: Expr| {
            self.matrix.apply(&space.stream, residual, x)?;
            Map::new(difference).in_place().run(&space.stream, &mut [residual], &[self.b])?;
            space.norm(residual).map(|norm| norm / self.b_norm)
        };
        let (first, tolerance) =
            (measure(&mut self.residual, &self.candidate, &b - &product)?, self.solver.tolerance_for(space.dtype));
        if first > tolerance || first.is_nan() {
            return Ok(first);
        }
        let mut scaled = space.vector()?;
        space.assign(&mut scaled, &product * FACTOR, &[&self.candidate])?;
        let second = measure(&mut self.residual, &scaled, b - product / FACTOR)?;
        Ok(if second <= 4.0 * tolerance + 64.0 * space.precision() { first } else { second })
    }

    /// Runs a method until it converges or gets no further.
    pub fn improve(&mut self, method: Method, preconditioner: &'static str, inverse: &Inverse<'_>) -> Result<()> {
        let (space, report) = (self.space, &mut self.report);
        if report.iterations > 0 {
            let Report { method, preconditioner, stop, iterations, .. } = *report;
            report
                .notes
                .push(format!("by iteration {iterations}, {method} with preconditioner {preconditioner} {stop}"));
        }
        (report.method, report.preconditioner) = (method, preconditioner);
        let allowance = space.len.saturating_mul(10).clamp(1000, 100_000);
        let limit = self.solver.max_iterations.unwrap_or(report.iterations + allowance);

        let system = System { space, matrix: self.matrix, inverse };
        let mut iteration: Box<dyn Iteration> = match method {
            Method::Cg => Box::new(Cg::new(system)?),
            Method::BiCgStab => Box::new(BiCgStab::new(system)?),
            Method::Gmres { restart } => Box::new(Gmres::new(system, restart)?),
        };
        let records = !space.device().is_synchronous() && iteration.repeats_itself();
        let records = records && self.matrix.is_recordable() && inverse.is_recordable();
        let recording = records.then(|| space.stream.record(|stream| iteration.step(stream))).transpose()?;

        let tolerance = self.solver.tolerance_for(space.dtype);
        let mut verdict = None;
        self.report.stop = loop {
            match verdict {
                _ if self.report.residual <= tolerance => break Stop::Converged,
                Some(stop) => break stop,
                None if self.report.iterations >= limit => break Stop::IterationLimit,
                None => {}
            }
            let before = self.report.residual;
            let ended = self.run(&mut *iteration, recording.as_ref(), limit, tolerance)?;
            verdict = match ended {
                Some(Stop::Cancelled | Stop::IterationLimit | Stop::Indefinite) => ended,
                _ if self.report.residual < LEAST_PROGRESS * before => None,
                _ => ended.or(Some(Stop::Stagnated)),
            };
        };
        Ok(())
    }

    /// One run of the method, whose result is kept if it is better. It says why it ended, unless that was by its
    /// estimate.
    fn run(
        &mut self,
        iteration: &mut dyn Iteration,
        recording: Option<&Recording>,
        limit: usize,
        tolerance: f64,
    ) -> Result<Option<Stop>> {
        let (space, before, [vector, factor, x]) = (self.space, self.report.residual, Expr::inputs());
        if !self.is_current {
            self.candidate.copy_from(&self.x)?;
            self.measure_candidate()?;
        }
        let norm = space.number(before * self.b_norm)?;
        Update::new([&vector / &factor]).run(&space.stream, &mut [&mut self.residual], &[&norm])?;
        iteration.start(&self.residual)?;

        let ended = loop {
            let count = if recording.is_some() { UNWATCHED_ITERATIONS.min(limit - self.report.iterations) } else { 1 };
            for _ in 0..count {
                recording.map_or_else(|| iteration.step(&space.stream), |recording| recording.replay(&space.stream))?;
            }
            self.report.iterations += count;
            let ((share, fault), iterations) = (iteration.status()?, self.report.iterations);
            self.report.history.push((iterations, share * before));
            if self.solver.progress.is_some_and(|progress| progress(iterations, share * before).is_break()) {
                break Some(Stop::Cancelled);
            }
            // The margin spares a second run when the true residual is a rounding above the estimate. Below the type's
            // precision the estimate means nothing.
            match fault {
                _ if share * before <= 0.99 * tolerance || share <= space.precision() => break None,
                _ if share.is_nan() || share > MOST_GROWTH => break Some(Stop::Diverged),
                _ if iterations >= limit => break Some(Stop::IterationLimit),
                Some(stop) => break Some(stop),
                None => {}
            }
        };

        space.assign(&mut self.candidate, vector * factor + x, &[iteration.solution()?, &norm, &self.x])?;
        let after = self.measure_candidate()?;
        // The error of CG falls at every step even while its residual rises, so a run that was cut short is progress.
        let is_cut_short = matches!(ended, Some(Stop::IterationLimit | Stop::Cancelled)) && after.is_finite();
        self.is_current = after < before || is_cut_short && self.report.method == Method::Cg;
        if self.is_current {
            std::mem::swap(&mut self.x, &mut self.candidate);
            self.report.residual = after;
        }
        Ok(ended)
    }

    pub fn finish(self) -> (Tensor, Report) {
        (self.x, self.report)
    }
}

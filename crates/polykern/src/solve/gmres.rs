//! GMRES. The basis stays on the device, and the small least-squares problem is the host's.

use polykern_core::{Complex64, Result};

use super::restarts::Iteration;
use super::space::{Space, Step, System, read, read_all};
use super::{LinearOperator, Stop};
use crate::ops::{Matmul, Reduce, Sub, Update};
use crate::{Expr, Operator, Reduction, Stream, Tensor, TensorRef};

/// A vector that orthogonalisation shrinks below this share is mostly rounding, and is orthogonalised again.
const CANCELLATION: f64 = 0.01;

pub struct Gmres<'a> {
    system: System<'a>,
    /// A row for each step.
    basis: Tensor,
    /// The next vector of the basis, before it is divided by its norm.
    next: Tensor,
    norm: f64,
    spare: Tensor,
    coefficients: Tensor,
    square: Tensor,
    dot: Step<Update>,
    problem: LeastSquares,
}

impl<'a> Gmres<'a> {
    pub fn new(system: System<'a>, restart: usize) -> Result<Self> {
        let (space, steps) = (system.space, restart.min(system.space.len).max(1));
        Ok(Self {
            system,
            basis: space.device().zeros(space.dtype, [steps, space.len])?,
            next: space.vector()?,
            norm: 1.0,
            spare: space.vector()?,
            coefficients: space.device().zeros(space.dtype, [steps])?,
            square: space.number(0.0)?,
            dot: Step::new(Update::new([]).dot(0, 0)),
            problem: LeastSquares::default(),
        })
    }

    /// Takes out of `next` what lies along the first `count` vectors of the basis, and says how much of each that was.
    fn orthogonalise(&mut self, count: usize) -> Result<Vec<Complex64>> {
        let Self { system: System { space, .. }, next, spare, square, .. } = self;
        let (stream, basis) = (&space.stream, self.basis.slice(0, ..count)?);
        let mut coefficients = self.coefficients.view_mut().slice(0, ..count)?;
        if space.dtype.is_complex() {
            let products = Reduce::new(Reduction::Sum, 1).of(Expr::input(0).conj() * Expr::input(1));
            products.run(stream, &mut [&mut coefficients], &[&basis, next])?;
            combine(space, spare, &coefficients, &basis)?;
            Sub.in_place().run(stream, &mut [next], &[spare])?;
        } else {
            Matmul::new().run(stream, &mut [&mut coefficients], &[next, &basis.t()])?;
            Matmul::new().alpha(-1.0).beta(1.0).run(stream, &mut [next], &[&coefficients, &basis])?;
        }
        self.dot.run(stream, &mut [square], &[next])?;
        self.norm = read(square)?.sqrt();
        read_all(&coefficients)
    }
}

/// The sum of the rows of `basis`, each times its coefficient.
fn combine(space: &Space, sum: &mut TensorRef, coefficients: &TensorRef, basis: &TensorRef) -> Result<()> {
    if !space.dtype.is_complex() {
        return Matmul::new().run(&space.stream, &mut [sum], &[coefficients, basis]);
    }
    let products = Reduce::new(Reduction::Sum, 0).of(Expr::input(0) * Expr::input(1));
    products.run(&space.stream, &mut [sum], &[&coefficients.unsqueeze(1)?, basis])
}

impl Iteration for Gmres<'_> {
    fn start(&mut self, rhs: &TensorRef) -> Result<()> {
        (self.norm, self.problem) = (1.0, LeastSquares::default());
        self.system.space.stream.copy(&mut self.next, rhs)
    }

    fn step(&mut self, stream: &Stream) -> Result<()> {
        let (System { space, matrix, inverse }, step) = (self.system, self.problem.columns.len());
        let mut vector = self.basis.view_mut().select(0, step)?;
        crate::ops::Mul.run(stream, &mut [&mut vector], &[&self.next, &space.number(self.norm.recip())?])?;
        inverse.apply(stream, &mut self.spare, &vector)?;
        matrix.apply(stream, &mut self.next, &self.spare)?;

        let mut column = self.orthogonalise(step + 1)?;
        if self.norm < CANCELLATION * column.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt() {
            column.iter_mut().zip(self.orthogonalise(step + 1)?).for_each(|(sum, more)| *sum += more);
        }
        self.problem.add(column, self.norm, space.precision());
        Ok(())
    }

    fn repeats_itself(&self) -> bool {
        false
    }

    fn status(&self) -> Result<(f64, Option<Stop>)> {
        let is_full = self.problem.columns.len() == self.basis.shape()[0];
        let stop = if self.problem.is_singular { Some(Stop::Breakdown) } else { is_full.then_some(Stop::Stagnated) };
        Ok((self.problem.rest.norm(), stop))
    }

    fn solution(&mut self) -> Result<&TensorRef> {
        let (System { space, inverse, .. }, coefficients) = (self.system, self.problem.solve());
        combine(space, &mut self.spare, &space.numbers(&coefficients)?, &self.basis.slice(0, ..coefficients.len())?)?;
        inverse.apply(&space.stream, &mut self.next, &self.spare)?;
        Ok(&self.next)
    }
}

/// The Hessenberg matrix and the first unit vector, after the plane rotations that make the matrix triangular.
struct LeastSquares {
    columns: Vec<Vec<Complex64>>,
    /// Each rotation's cosine and sine.
    rotations: Vec<(Complex64, f64)>,
    rhs: Vec<Complex64>,
    /// The element of the right-hand side that no column reaches.
    rest: Complex64,
    /// Whether a column was refused, since the earlier ones make it.
    is_singular: bool,
}

impl Default for LeastSquares {
    fn default() -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), rhs: Vec::new(), rest: Complex64::ONE, is_singular: false }
    }
}

impl LeastSquares {
    /// Adds a column, whose element under the diagonal is `below`.
    fn add(&mut self, mut column: Vec<Complex64>, below: f64, precision: f64) {
        let size = column.iter().map(|element| element.norm()).fold(below, f64::hypot);
        for (row, &(cos, sin)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[row], column[row + 1]);
            (column[row], column[row + 1]) = (cos.conj() * upper + sin * lower, cos * lower - sin * upper);
        }
        let diagonal = &mut column[self.rotations.len()];
        let radius = diagonal.norm().hypot(below);
        if radius <= precision * size {
            self.is_singular = true;
            return;
        }
        let (cos, sin) = (*diagonal / radius, below / radius);
        *diagonal = radius.into();
        self.rhs.push(cos.conj() * self.rest);
        self.rest *= -sin;
        self.rotations.push((cos, sin));
        self.columns.push(column);
    }

    fn solve(&self) -> Vec<Complex64> {
        let mut solution = self.rhs.clone();
        for (step, column) in self.columns.iter().enumerate().rev() {
            let value = solution[step] / column[step].re;
            solution.iter_mut().zip(&column[..step]).for_each(|(rest, element)| *rest -= element * value);
            solution[step] = value;
        }
        solution
    }
}

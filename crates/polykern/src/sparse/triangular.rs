//! Triangular solves.

use std::sync::Arc;

use polykern_core::primitive::sparse::{Purpose, Triangle, TriangularSolve};
use polykern_core::primitive::{self, Operand};
use polykern_core::{Desc, Result, ensure, error};
use polykern_sparse::Value;
use smallvec::SmallVec;

use super::Matrix;
use super::prepared::{Known, Prepared};
use super::product::{as_columns, staged};
use super::rows::{Rows, compressed, with_csr};
use crate::operator::{Lower, needs_output};
use crate::ops::check;
use crate::plan::{Program, Target};
use crate::{Stream, Tensor, TensorRef};

const NAME: &str = "triangular solve";

/// One triangle of a square matrix, analysed for solving with it.
///
/// The rest of the matrix is ignored, so one matrix can serve as both `L` and `U`. The triangle is that of the matrix
/// as it is given: to solve with the transpose of a lower one, pass `l.t()` and [`Triangle::Upper`]. Right-hand sides
/// are a vector or the columns of a matrix.
///
/// ```
/// use polykern::View;
/// use polykern::sparse::{Matrix, Triangle, Triangular};
///
/// let l = Matrix::coo([2, 2], &[0, 1, 1], &[0, 0, 1], &[2.0, 1.0, 4.0])?;
/// let x = Triangular::new(&l, Triangle::Lower)?.solve(&View::new(&[2.0, 9.0], [2])?)?;
/// assert_eq!(x.to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone)]
pub struct Triangular<'a> {
    prepared: Arc<Prepared<'a>>,
    triangle: Triangle,
}

pub(super) fn check_square(name: &str, matrix: &Matrix<'_>) -> Result<()> {
    ensure!(matrix.shape()[0] == matrix.shape()[1], Shape, "{name}: expected a square matrix, got {matrix:?}");
    Ok(())
}

impl<'a> Triangular<'a> {
    /// Analyses a triangle. Unless that is a unit one, a diagonal element that is missing or zero is an error of kind
    /// [`Singular`](crate::ErrorKind::Singular), which names the row.
    pub fn new(matrix: &Matrix<'a>, triangle: Triangle) -> Result<Self> {
        Self::of(Self::checked(matrix, triangle)?, triangle, None)
    }

    /// The same triangle of a matrix with the same pattern and other values. It reuses the analysis.
    pub fn updated<'b>(&self, matrix: &Matrix<'b>) -> Result<Triangular<'b>> {
        let rows = Triangular::checked(matrix, self.triangle)?;
        check_successor(NAME, &self.prepared.rows, &rows)?;
        Triangular::of(rows, self.triangle, Some(self))
    }

    fn checked(matrix: &Matrix<'a>, triangle: Triangle) -> Result<Rows<'a>> {
        check_square(NAME, matrix)?;
        let rows = matrix.as_rows()?.scalar()?;
        if triangle.is_unit() {
            return Ok(rows);
        }
        let bad = with_csr!(rows, csr => (0..csr.rows).find_map(|row| match csr.get(row, row) {
            None => Some((row, "missing")),
            Some(pivot) => (pivot == Value::of(0.0)).then_some((row, "zero")),
        }));
        bad.map_or(Ok(rows), |(row, fault)| Err(error!(Singular, "{NAME}: the pivot of row {row} is {fault}")))
    }

    /// The rows meet the primitive's conditions, and have the pattern of `earlier`'s.
    pub(super) fn of(rows: Rows<'a>, triangle: Triangle, earlier: Option<&Triangular<'_>>) -> Result<Self> {
        let prepared = Prepared::new(rows, Purpose::Solve(triangle), earlier.map(|earlier| &*earlier.prepared));
        Ok(Self { prepared: Arc::new(prepared.map_err(|error| error.within(NAME))?), triangle })
    }

    /// The solution for `b`.
    pub fn solve(&self, b: &TensorRef) -> Result<Tensor> {
        // SAFETY: the solve writes every element, or fails and the tensor is dropped.
        let mut x = unsafe { Tensor::uninit(&self.prepared.rows.device, &Desc::new(b.dtype(), b.shape())?)? };
        self.solve_into(&mut x, b)?;
        Ok(x)
    }

    /// As [`solve`](Self::solve), into `x`.
    pub fn solve_into(&self, x: &mut TensorRef, b: &TensorRef) -> Result<()> {
        self.launch(Target::device(&self.prepared.rows.device), x, Some(b))
    }

    /// Solves on a stream of the matrix's device, into `x`. Without `b`, the right-hand sides are what `x` holds.
    pub fn run(&self, stream: &Stream, x: &mut TensorRef, b: Option<&TensorRef>) -> Result<()> {
        let (here, there) = (&self.prepared.rows.device, stream.device());
        ensure!(here == there, Device, "{NAME}: expected a stream of the matrix's {here}, got one of {there}");
        self.launch(Target::stream(stream), x, b)
    }

    /// The schedule that the device chose.
    pub fn explain(&self) -> String {
        self.prepared.explain()
    }

    fn launch(&self, target: Target<'_>, x: &mut TensorRef, b: Option<&TensorRef>) -> Result<()> {
        let Prepared { rows, analysis, table, plans } = &*self.prepared;
        let (rows, outputs) = (rows.for_target(target)?, &mut [x]);
        let solve = Solve { n: rows.shape[0], triangle: self.triangle, analysis: analysis.clone() };
        let operands: SmallVec<[_; 5]> = rows.arrays().into_iter().chain([&**table]).chain(b).collect();
        plans.get(&solve, &rows.device, Some(outputs), &operands)?.run_checked(target, outputs, &operands)
    }
}

/// Checks that `new` can reuse an analysis of `old`.
pub(super) fn check_successor(name: &str, old: &Rows<'_>, new: &Rows<'_>) -> Result<()> {
    let (dtype, device) = (old.values.dtype(), &old.device);
    ensure!(new.values.dtype() == dtype, Type, "{name}: expected values of {dtype} as before, got {:?}", new.values);
    ensure!(
        new.device == *device,
        Device,
        "{name}: expected a matrix on {device} as before, got one on {}",
        new.device
    );
    ensure!(new.has_pattern_of(old)?, Argument, "{name}: the matrix has another pattern than was analysed");
    Ok(())
}

/// Inputs: the matrix's arrays, the analysis's table, and the right-hand sides unless they are in the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Solve {
    n: usize,
    triangle: Triangle,
    analysis: Option<Known>,
}

impl Lower for Solve {
    fn name(&self) -> &'static str {
        NAME
    }

    fn infer(&self, _: &[Operand]) -> Result<Vec<Desc>> {
        needs_output()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (&Self { n, triangle, .. }, x) = (self, &outputs[0]);
        let (matrix, b) = (compressed([n, n], inputs), inputs.get(4).unwrap_or(x));
        ensure!(
            (1..=2).contains(&b.rank()) && b.shape()[0] == n,
            Shape,
            "expected b to be [{n}] or [{n}, k], got {}",
            b.desc
        );
        ensure!(x.shape() == b.shape(), Shape, "expected an output of shape {:?}, got {}", b.shape(), x.desc);
        check::same_type("b, as the matrix has it,", b, matrix.values.dtype())?;
        check::same_type("the output", x, b.dtype())?;

        let (rhs, (x, fits)) = (staged(program, b)?, as_columns(x)?);
        let output = if fits { x } else { program.temporary(x.dtype(), x.shape())? };
        let prepared = self.analysis.as_ref().map(|analysis| analysis.with_table(&inputs[3]));
        program.push(TriangularSolve { output, matrix, triangle, rhs, prepared })?;
        if fits { Ok(()) } else { program.push(primitive::Copy { output: x, input: output }) }
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

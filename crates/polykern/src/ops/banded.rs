//! Tridiagonal and pentadiagonal systems.

use polykern_core::primitive::{Operand, sparse};
use polykern_core::{Desc, Dims, Result, broadcast_shapes, ensure};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Operator, Tensor, TensorRef};

/// Solves tridiagonal or pentadiagonal systems, with partial pivoting.
///
/// Inputs: the right-hand sides, and then three or five diagonals from the lowest up. Each diagonal is `[n]` or
/// `[batch, n]`; its element `i` lies in row `i`, and those that would lie outside the matrix are ignored. The
/// right-hand sides are `[n]` or `[batch, n]` too, or with [`columns`](Self::columns) have one more axis at the end.
/// The batch axis broadcasts, and any strides serve, so interleaved batches are a transposed view.
///
/// It can work in place. A singular system is an error of kind [`Singular`](crate::ErrorKind::Singular).
///
/// ```
/// use polykern::View;
///
/// let (side, middle) = (View::new(&[1.0, 1.0], [2])?, View::new(&[2.0, 2.0], [2])?);
/// let x = polykern::solve_tridiagonal([&side, &middle, &side], &View::new(&[4.0, 5.0], [2])?)?;
/// assert_eq!(x.to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BandedSolve {
    columns: bool,
}

impl BandedSolve {
    /// One right-hand side for each system.
    pub fn new() -> Self {
        Self::default()
    }

    /// Several for each: the columns of `[n, k]` or `[batch, n, k]`.
    #[must_use]
    pub fn columns(self) -> Self {
        Self { columns: true }
    }

    /// The shape of the solution, without any axis of columns.
    fn systems(&self, inputs: &[Operand]) -> Result<Dims> {
        let count = inputs.len();
        ensure!(
            count == 4 || count == 6,
            Argument,
            "expected right-hand sides and 3 or 5 diagonals, got {count} inputs"
        );
        let (rhs, diagonals) = (&inputs[0], &inputs[1..]);
        check::field("the right-hand sides", rhs)?;
        let sides = &rhs.shape()[..rhs.rank().saturating_sub(self.columns.into())];
        let axes = if self.columns { "[n, k] or [batch, n, k]" } else { "[n] or [batch, n]" };
        ensure!((1..=2).contains(&sides.len()), Shape, "expected right-hand sides of shape {axes}, got {}", rhs.desc);
        for diagonal in diagonals {
            check::same_type("a diagonal", diagonal, rhs.dtype())?;
            let (n, fits) = (sides[sides.len() - 1], diagonal.rank() <= 2 && diagonal.shape().last() == sides.last());
            ensure!(fits, Shape, "expected each diagonal to be [{n}] or [batch, {n}], got {}", diagonal.desc);
        }
        broadcast_shapes(diagonals.iter().map(|diagonal| diagonal.shape()).chain([sides]))
    }
}

impl Operator for BandedSolve {}

impl Lower for BandedSolve {
    fn name(&self) -> &'static str {
        "banded solve"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let mut shape = self.systems(inputs)?;
        if self.columns {
            shape.push(inputs[0].shape()[inputs[0].rank() - 1])?;
        }
        Ok(vec![Desc::new(inputs[0].dtype(), shape)?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        check::same_type("the output", &outputs[0], inputs[0].dtype())?;
        let with_columns = |x: &Operand| if self.columns { Ok(*x) } else { x.view(|desc| desc.unsqueeze(desc.rank())) };
        let (output, shape) = check::with_rank::<3>("the output", &with_columns(&outputs[0])?, 2)?;
        let diagonals = inputs[1..].iter().map(|diagonal| diagonal.broadcast(&shape[..2])).collect::<Result<_>>()?;
        program.push(sparse::BandedSolve { output, diagonals, rhs: with_columns(&inputs[0])?.broadcast(&shape)? })
    }

    fn in_place_output(&self) -> Option<usize> {
        Some(0)
    }
}

/// Solves systems with these three diagonals, the lowest first. See [`BandedSolve`].
pub fn solve_tridiagonal(diagonals: [&TensorRef; 3], rhs: &TensorRef) -> Result<Tensor> {
    BandedSolve::new().call(&[&[rhs], &diagonals[..]].concat())
}

/// Solves systems with these five diagonals, the lowest first. See [`BandedSolve`].
pub fn solve_pentadiagonal(diagonals: [&TensorRef; 5], rhs: &TensorRef) -> Result<Tensor> {
    BandedSolve::new().call(&[&[rhs], &diagonals[..]].concat())
}

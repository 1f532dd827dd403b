//! Direct solves and incomplete factorisations.

use super::{Compressed, Operand, Prepared};
use crate::Scalar;

/// The part of a square matrix that a solve uses. It ignores all else that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, with ones on it.
    UnitLower,
    /// What is above the diagonal, with ones on it.
    UnitUpper,
}

impl Triangle {
    /// Whether it lies below the diagonal.
    pub fn is_lower(self) -> bool {
        matches!(self, Self::Lower | Self::UnitLower)
    }

    /// Whether its diagonal is ones.
    pub fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }
}

/// Solves `triangle @ output = rhs`. The two are laid out as the operands of a [`SparseProduct`](super::SparseProduct).
#[derive(Clone, Debug)]
pub struct TriangularSolve {
    /// `[n, k]`. It may be `rhs`.
    pub output: Operand,
    /// Square and canonical, with blocks of one element. Unless the triangle is unit, every diagonal element is stored
    /// and is not zero.
    pub matrix: Compressed,
    /// Which part of it.
    pub triangle: Triangle,
    /// `[n, k]`.
    pub rhs: Operand,
    /// The matrix's analysis for this triangle.
    pub prepared: Option<Prepared>,
}

/// What an incomplete LU factorisation does with small pivots.
#[derive(Clone, Copy, Debug)]
pub struct Boost {
    /// A pivot of at most this magnitude is replaced.
    pub tolerance: f64,
    /// What replaces it.
    pub value: Scalar,
}

/// A factorisation whose product equals the matrix wherever an element is stored.
#[derive(Clone, Copy, Debug)]
pub enum Factorization {
    /// `L U`. `L` has a unit diagonal and is stored below the diagonal, and `U` on and above it. A pivot is bad if,
    /// after any boost, it is zero or not finite.
    Lu(Option<Boost>),
    /// `L L^H`, of the matrix with its diagonal multiplied by `1 + shift`. It reads the lower triangle alone, and only
    /// the real part of the diagonal; elements above the diagonal are copied. A pivot is bad unless it is positive and
    /// finite.
    Cholesky {
        /// Not negative.
        shift: f64,
    },
}

/// ILU(0) or IC(0). Blocks change nothing: the result is that for the same elements stored one by one.
#[derive(Clone, Debug)]
pub struct Factorize {
    /// Laid out as the matrix's values. If there is a bad pivot, it is unspecified.
    pub output: Operand,
    /// One `i64`: the first row, counted in elements, whose pivot is bad or is not stored; or else -1.
    pub bad_row: Operand,
    /// Square and canonical, with square blocks.
    pub matrix: Compressed,
    /// Which one.
    pub kind: Factorization,
}

/// Solves a batch of tridiagonal or pentadiagonal systems by elimination with partial pivoting. Operands have any
/// strides. A pivot of zero is reported as [`ErrorKind::Singular`](crate::ErrorKind::Singular), with the first system
/// that has one, and leaves the output unspecified.
#[derive(Clone, Debug)]
pub struct BandedSolve {
    /// `[batch, n, k]`. It may be `rhs`.
    pub output: Operand,
    /// Three or five of `[batch, n]`, from the lowest diagonal up. Element `i` of each is in row `i`, and those that
    /// would lie outside the matrix are ignored.
    pub diagonals: Vec<Operand>,
    /// `[batch, n, k]`.
    pub rhs: Operand,
}

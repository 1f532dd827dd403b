//! Sparse primitives whose result is dense, or has a pattern that is already known.

use super::{Compressed, Operand, Prepared};
use crate::primitive::Epilogue;

/// `output = epilogue(matrix @ dense)`. Only stored entries count: an infinity in `dense` reaches just the rows that
/// have an entry for it.
///
/// Within each row of `output` and of `dense` the elements are adjacent, and with one column the operands are
/// contiguous.
#[derive(Clone, Debug)]
pub struct SparseProduct {
    /// `[m, k]`, of the values' type even with an epilogue.
    pub output: Operand,
    /// `m` by `n` elements, or if `transposed`, `n` by `m`. Here `n` may be 0.
    pub matrix: Compressed,
    /// Whether to multiply by the transpose. Only devices that compute in host memory are asked to.
    pub transposed: bool,
    /// `[n, k]`.
    pub dense: Operand,
    /// What is done to the product.
    pub epilogue: Option<Epilogue>,
    /// The matrix's analysis for [`Purpose::Product`](super::Purpose::Product).
    pub prepared: Option<Prepared>,
}

/// Sets each stored element `(i, j)` to the sum over `l` of `left[i, l] * right[j, l]`.
#[derive(Clone, Debug)]
pub struct SampledProduct {
    /// `m` by `n` elements. Its values are the output.
    pub matrix: Compressed,
    /// `[m, k]`, with adjacent elements in each row. `k` may be 0.
    pub left: Operand,
    /// `[n, k]`, likewise.
    pub right: Operand,
}

/// The softmax of each row's stored elements. As in the dense one, a row that holds NaN or plus infinity, or
/// only minus infinity, becomes NaN.
#[derive(Clone, Debug)]
pub struct SparseSoftmax {
    /// Laid out as the matrix's values.
    pub output: Operand,
    /// Canonical and real.
    pub matrix: Compressed,
}

/// The main diagonal, with 0 where nothing is stored.
#[derive(Clone, Debug)]
pub struct Diagonal {
    /// Contiguous, with as many elements as the matrix's shorter side.
    pub output: Operand,
    /// Any matrix.
    pub matrix: Compressed,
}

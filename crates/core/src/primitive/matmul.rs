//! Matrix products, and the packed form of their right-hand side.

use super::Operand;
use crate::expr::Formula;

/// Which shortcuts a kernel may take with 16-bit floats. `f32` and `f64` operands are never narrowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MathMode {
    /// Where both factors are `bf16`, subnormals may be flushed to zero and attention weights rounded to `bf16`.
    #[default]
    Fast,
    /// Neither: 16-bit floats are widened, and all arithmetic is IEEE `f32`.
    Strict,
}

/// Element-wise work on a product, before it is stored.
#[derive(Clone, Debug)]
pub struct Epilogue {
    /// It has one result. Its input 0 is the product, and input `i + 1` is `inputs[i]`.
    pub formula: Formula,
    /// They have the output's shape, and may be the output itself, which gives its old value.
    pub inputs: Vec<Operand>,
}

/// `output = epilogue(a @ b)` for each index of the leading axes, which all operands share.
///
/// Either both factors are `f64` and so is the product, or each is `f32`, `f16` or `bf16` and the product is `f32`.
#[derive(Clone, Debug)]
pub struct Matmul {
    /// `[.., m, n]`. Without an epilogue it has the product's type.
    pub output: Operand,
    /// `[.., m, k]`, where `k` may be 0.
    pub a: Operand,
    /// `[.., k, n]`, strided or packed (and then not transposed).
    pub b: Operand,
    /// What is done to the product.
    pub epilogue: Option<Epilogue>,
    /// The shortcuts allowed.
    pub mode: MathMode,
}

/// Writes `[.., k, n]` matrices into packed storage of the same shape and type.
#[derive(Clone, Debug)]
pub struct Pack {
    /// Packed, and not transposed.
    pub output: Operand,
    /// The values.
    pub input: Operand,
}

/// Reads packed `[.., k, n]` matrices, or chosen columns of them.
#[derive(Clone, Debug)]
pub struct Unpack {
    /// `[.., k, n]`, or `[.., k, c]` with `columns`. It has the input's type.
    pub output: Operand,
    /// Packed, and not transposed.
    pub input: Operand,
    /// `[c]`: which column each output column is. A bad one is reported before anything is written.
    pub columns: Option<Operand>,
}

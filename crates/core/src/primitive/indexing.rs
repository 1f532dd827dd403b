//! Primitives that address elements through indices held in a tensor.
//!
//! The indexed tensor has the shape of `indices`, except along `axis`. With zero strides this one form covers both
//! looking up whole rows and indexing each element. A bad index is reported before anything is written.

use super::Operand;

/// `output[i] = source[j]` for every index `i`, where `j` is `i` with `indices[i]` in place of `i[axis]`.
#[derive(Clone, Debug)]
pub struct Gather {
    /// It has the shape of `indices` and the type of `source`.
    pub output: Operand,
    /// The indexed tensor.
    pub source: Operand,
    /// Positions along `axis` of `source`.
    pub indices: Operand,
    /// The axis indexed.
    pub axis: usize,
}

/// `target[j] = updates[i]`, with `j` as in [`Gather`]. Where updates collide, they apply in row-major order of `i`.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// The indexed tensor. It may have zero strides.
    pub target: Operand,
    /// It has the shape of `indices` and the type of `target`.
    pub updates: Operand,
    /// Positions along `axis` of `target`.
    pub indices: Operand,
    /// The axis indexed.
    pub axis: usize,
    /// Whether each update is added, in the target's type, rather than stored. Never on bools or 16-bit floats.
    pub add: bool,
}

//! Primitives that visit every element alike.

use super::Operand;
use crate::expr::Formula;

/// Evaluates a formula at every index. All operands have one shape, and an output may be one of the inputs.
#[derive(Clone, Debug)]
pub struct Map {
    /// It has one result per output.
    pub formula: Formula,
    /// At least one.
    pub outputs: Vec<Operand>,
    /// What the formula's inputs read.
    pub inputs: Vec<Operand>,
}

/// How a [`Reduce`] combines values.
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum, 0 over no values. Integers wrap.
    Sum,
    /// The sum divided by the count, NaN over no values. Not on integers.
    Mean,
    /// The largest value, or NaN if there is one. Not on complex numbers, nor over no values.
    Max,
    /// As `Max`.
    Min,
    /// The position of the first NaN or else of the first largest value, counted row-major over the reduced axes.
    ArgMax,
    /// As `ArgMax`.
    ArgMin,
}

/// Evaluates a formula at every index, and combines the values along some axes.
#[derive(Clone, Debug)]
pub struct Reduce {
    /// How values are combined.
    pub reduction: Reduction,
    /// It has one result, which is `f32`, `f64`, `i64`, `u64` or `c64`.
    pub prologue: Formula,
    /// The inputs' shape with each reduced axis made 1. The combined value is cast to its type.
    pub output: Operand,
    /// At least one, all of one shape.
    pub inputs: Vec<Operand>,
}

/// Copies between two layouts of one shape and type, keeping every bit.
#[derive(Clone, Debug)]
pub struct Copy {
    /// The destination.
    pub output: Operand,
    /// The source.
    pub input: Operand,
}

/// One pass over vectors of one length, which may be 0: a map, and then dot products that see its results. It is the
/// step of an iterative solver.
///
/// Vectors are contiguous, and they and the dot products have one type: `f32`, `f64`, `c32` or `c64`. The map's inputs
/// may also be single values with stride 0; none of those is the output of a dot product.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// No result reads the output of an earlier one, so they may be computed together or in turn. None reads an index.
    pub map: Option<Map>,
    /// There may be none, if there is a map.
    pub dots: Vec<Dot>,
}

/// The sum of `conj(left) * right * weight` in a [`Sweep`].
#[derive(Clone, core::marker::Copy, Debug)]
#[allow(missing_docs)]
pub struct Dot {
    /// One element.
    pub output: Operand,
    pub left: Operand,
    pub right: Operand,
    pub weight: Option<Operand>,
}

//! Sparse primitives that make a new pattern.

use std::ops::{Range, RangeInclusive};

use super::{Compressed, Operand};
use crate::Scalar;

/// A canonical [`Compressed`] result, whose size is not known in advance: one launch counts it, and another, with the
/// same inputs, fills it.
#[derive(Clone, Debug)]
pub struct Assembly {
    /// `[rows + 1]`.
    pub offsets: Operand,
    /// Which launch this is.
    pub stage: Stage,
}

/// A step in an [`Assembly`]. Values are `[entries, r, c]` and contiguous.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Stage {
    /// Writes the offsets. A total that does not fit their signed type is reported as
    /// [`ErrorKind::Overflow`](crate::ErrorKind::Overflow).
    Count,
    /// Reads the offsets, and writes the rest. Only [`SparseMatmul`] is asked for indices without values.
    Fill { indices: Operand, values: Option<Operand> },
    /// Reads the offsets and the indices, and writes the values. Only [`SparseMatmul`] is asked for this.
    Refill { indices: Operand, values: Operand },
}

impl Assembly {
    pub(in crate::primitive) fn written(&self) -> Vec<&Operand> {
        match &self.stage {
            Stage::Count => vec![&self.offsets],
            Stage::Fill { indices, values } => [indices].into_iter().chain(values).collect(),
            Stage::Refill { values, .. } => vec![values],
        }
    }

    pub(in crate::primitive) fn read(&self) -> Vec<&Operand> {
        match &self.stage {
            Stage::Count => Vec::new(),
            Stage::Fill { .. } => vec![&self.offsets],
            Stage::Refill { indices, .. } => vec![&self.offsets, indices],
        }
    }
}

/// `alpha * a + beta * b`, with an entry wherever either has one.
#[derive(Clone, Debug)]
pub struct SparseSum {
    /// It has their shape and block.
    pub output: Assembly,
    /// `a` and `b`: canonical, with one shape and one block.
    pub terms: [Compressed; 2],
    /// `alpha` and `beta`. A term whose factor is 0 gives its pattern and is not read, and 1 multiplies nothing.
    pub factors: [Scalar; 2],
}

/// `a @ b`, with an entry wherever two stored ones meet, even if the sum is zero.
#[derive(Clone, Debug)]
pub struct SparseMatmul {
    /// Its blocks have the rows of `a`'s and the columns of `b`'s.
    pub output: Assembly,
    /// It has as many columns as `b` has rows, and so have its blocks.
    pub a: Compressed,
    /// Canonical.
    pub b: Compressed,
}

/// Where a [`Convert`] reads elements.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)] // As for `Primitive`.
pub enum Source {
    /// Every element of every stored block.
    Compressed(Compressed),
    /// ELL: both are `[rows, width]`, with any strides. A column with all bits set marks padding.
    Padded { columns: Operand, values: Operand },
    /// Every element of a matrix with any strides.
    Dense(Operand),
}

/// Where a [`Convert`] writes them.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)] // As for `Primitive`.
pub enum Sink {
    /// Each block that holds any, with zeros in the rest of it. The last blocks may reach past the shape.
    Compressed { block: [usize; 2], assembly: Assembly },
    /// As [`Source::Padded`], with the padding last and its values zero. [`Keep::positions`] makes the rows fit.
    Padded { columns: Operand, values: Operand },
    /// A matrix with any strides, and zeros where there is no element.
    Dense(Operand),
}

/// Which elements a [`Convert`] passes on: those that meet all of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Keep {
    /// The magnitude is above this, or is NaN.
    pub above: Option<f64>,
    /// The column less the row is within this.
    pub diagonals: RangeInclusive<i64>,
    /// Among the elements of its row that meet the other two, its number is within this.
    pub positions: Range<usize>,
}

impl Keep {
    /// Everything.
    pub const ALL: Self = Self { above: None, diagonals: i64::MIN..=i64::MAX, positions: 0..usize::MAX };
}

/// Moves a matrix between layouts. Each row's elements are sorted by column, those at one position are added in their
/// stored order, and then some are dropped.
#[derive(Clone, Debug)]
pub struct Convert {
    /// Rows and columns, counted in elements.
    pub shape: [usize; 2],
    /// The input. It and the output are not both dense.
    pub from: Source,
    /// What is not dropped.
    pub keep: Keep,
    /// The output.
    pub to: Sink,
}

impl Convert {
    pub(in crate::primitive) fn written(&self) -> Vec<&Operand> {
        match &self.to {
            Sink::Compressed { assembly, .. } => assembly.written(),
            Sink::Padded { columns, values } => vec![columns, values],
            Sink::Dense(matrix) => vec![matrix],
        }
    }

    pub(in crate::primitive) fn read(&self) -> Vec<&Operand> {
        let mut read = match &self.from {
            Source::Compressed(matrix) => matrix.operands().to_vec(),
            Source::Padded { columns, values } => vec![columns, values],
            Source::Dense(matrix) => vec![matrix],
        };
        if let Sink::Compressed { assembly, .. } = &self.to {
            read.extend(assembly.read());
        }
        read
    }
}

/// Each entry's row, or each entry's column.
#[derive(Clone, Copy, Debug)]
pub enum Coordinate {
    /// `[entries]`.
    Listed(Operand),
    /// As [`Compressed::offsets`]: the entries are in the order of this coordinate.
    Offsets(Operand),
}

impl Coordinate {
    /// The array, of either kind.
    pub fn operand(&self) -> &Operand {
        let (Self::Listed(operand) | Self::Offsets(operand)) = self;
        operand
    }
}

/// Sorts entries by row and then by column, and keeps the order of those at one position. That makes COO into CSR,
/// sorts a CSR matrix, and transposes one.
#[derive(Clone, Debug)]
pub struct Arrange {
    /// All three of its operands are written.
    pub output: Compressed,
    /// `[entries]`: where each entry of the output was in the input.
    pub sources: Option<Operand>,
    /// One `i64`: how many entries of the output have the position of the one before.
    pub repeats: Operand,
    /// The rows and the columns. At most one is given by offsets.
    pub coordinates: [Coordinate; 2],
    /// Laid out as the output's values.
    pub values: Operand,
}

/// Lists the row of each entry.
#[derive(Clone, Debug)]
pub struct Expand {
    /// `[entries]`.
    pub output: Operand,
    /// As [`Compressed::offsets`].
    pub offsets: Operand,
}

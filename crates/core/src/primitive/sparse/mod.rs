//! Sparse primitives.
//!
//! Unlike other indices, those of a sparse matrix are trusted: they were validated once, when the matrix was made.
//! All index operands of one primitive are contiguous integers of one width, 32 or 64 bits, signed or not. They and
//! every count fit the signed type of that width. All values of one primitive have one type: `f32`, `f64`, `c32` or
//! `c64`. No output aliases an input, unless said otherwise.

mod analysis;
mod assembly;
mod products;
mod solves;

pub use analysis::{Analysed, Analysis, Prepared, Purpose, Study};
pub use assembly::{
    Arrange, Assembly, Convert, Coordinate, Expand, Keep, Sink, Source, SparseMatmul, SparseSum, Stage,
};
pub use products::{Diagonal, SampledProduct, SparseProduct, SparseSoftmax};
pub use solves::{BandedSolve, Boost, Factorization, Factorize, Triangle, TriangularSolve};

use super::Operand;

/// A matrix as compressed rows of dense blocks. That is BSR, and with blocks of one element, CSR.
///
/// It is *canonical* if the indices rise strictly within each row. Otherwise they come in any order, and entries at
/// one position add up.
#[derive(Clone, Copy, Debug)]
pub struct Compressed {
    /// Rows and columns, counted in blocks.
    pub shape: [usize; 2],
    /// `[rows + 1]`: where each row's entries start. They run from 0 to the number of entries, and never fall.
    pub offsets: Operand,
    /// `[entries]`: each entry's column.
    pub indices: Operand,
    /// `[entries, r, c]`. Blocks follow one another without gaps, all row-major or all column-major.
    pub values: Operand,
}

impl Compressed {
    /// The rows and columns of a block.
    pub fn block(&self) -> [usize; 2] {
        [self.values.shape()[1], self.values.shape()[2]]
    }

    /// The number of stored blocks.
    pub fn entries(&self) -> usize {
        self.indices.len()
    }

    /// Rows and columns, counted in elements.
    pub fn full_shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.shape[axis] * self.block()[axis])
    }

    pub(super) fn operands(&self) -> [&Operand; 3] {
        [&self.offsets, &self.indices, &self.values]
    }
}

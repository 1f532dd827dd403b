//! Two-dimensional pieces of tensors: cutting operands into them, and moving them between layouts and types.

mod convert;
mod copy;
mod grid;
mod lanes;
mod transfer;

pub use convert::convert;
pub use copy::{copy, stream, stream_transposed};
pub use grid::{Grid, Tile};
pub use lanes::{each_vector, highest, sum_of, write_row};
use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
pub use polykern_core::walk::{Axis, Walk, byte_stride};
use polykern_simd::prefetch;
pub use transfer::Transfer;

use crate::memory::LINE;

/// Rows and columns of elements in memory. The steps are in bytes; the counts and the type travel beside it.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub start: Address,
    pub row: isize,
    pub col: isize,
}

impl Block {
    pub const EMPTY: Self = Self { start: Address::EMPTY, row: 0, col: 0 };

    /// Rows of adjacent elements of `size` bytes, which start `row_bytes` apart.
    #[inline(always)]
    pub fn rows(start: Address, row_bytes: usize, size: usize) -> Self {
        Self { start, row: row_bytes as isize, col: size as isize }
    }

    /// The last two axes of `operand`, with the start still to be set by [`moved_to`](Self::moved_to).
    pub fn matrix(operand: &Operand) -> Self {
        let rank = operand.rank();
        let size = operand.dtype().size() as isize;
        // Calling a lone column adjacent spares every kernel the special case.
        let col = if operand.shape()[rank - 1] == 1 { size } else { byte_stride(operand, rank - 1) };
        Self { start: Address::EMPTY, row: byte_stride(operand, rank - 2), col }
    }

    #[inline(always)]
    pub fn moved_to(self, start: Address) -> Self {
        Self { start, ..self }
    }

    /// The part that starts at this row and column.
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        self.moved_to(self.start.offset(row as isize * self.row + col as isize * self.col))
    }

    #[inline(always)]
    pub fn t(self) -> Self {
        Self { start: self.start, row: self.col, col: self.row }
    }

    /// The first element of a row.
    #[inline(always)]
    pub fn row<T>(&self, row: usize) -> *mut T {
        self.start.offset(row as isize * self.row).0.cast()
    }

    /// Starts bringing these rows and columns into the cache, if they are adjacent in either direction.
    #[inline]
    pub fn prefetch(self, rows: usize, cols: usize, size: usize) {
        let (block, rows, cols) = if self.is_dense(size) { (self, rows, cols) } else { (self.t(), cols, rows) };
        for row in (0..rows).take_while(|_| block.is_dense(size)) {
            let start = block.row::<u8>(row);
            (0..cols * size + start.addr() % LINE).step_by(LINE).for_each(|at| prefetch(start.wrapping_add(at)));
        }
    }

    /// Whether the columns are adjacent elements of `size` bytes.
    #[inline(always)]
    pub fn is_dense(&self, size: usize) -> bool {
        self.col == size as isize
    }
}

/// One element-wise pass: `(to, [a, b, c], rows, cols)`. It ignores the sources that it has no use for.
///
/// The caller vouches that the instruction set which the function was chosen for is present, that the blocks hold
/// `rows` by `cols` elements of its types, and that `to` either is a source or overlaps none.
pub type Pass = unsafe fn(&Block, [&Block; 3], usize, usize);

/// A pass, and if there is one, its twin that writes with streaming stores. A fence follows that before the task ends.
#[derive(Clone, Copy)]
pub struct Passes {
    pub plain: Pass,
    pub streaming: Option<Pass>,
}

impl From<Pass> for Passes {
    fn from(plain: Pass) -> Self {
        Self { plain, streaming: None }
    }
}

/// The element of `operand` at `index`, which may leave out trailing zeros.
#[inline]
pub fn element(operand: &Operand, slots: &[Address], index: &[usize]) -> Address {
    let offset: isize = index.iter().zip(operand.strides()).map(|(&i, stride)| i as isize * stride).sum();
    operand.address(slots).offset(offset * operand.dtype().size() as isize)
}

/// The value of that element.
///
/// # Safety
/// `slots` are those of a launch, and the index is within the operand's shape.
#[inline]
pub unsafe fn value(operand: &Operand, slots: &[Address], index: &[usize]) -> polykern_core::Scalar {
    // SAFETY: the caller's contract.
    unsafe { polykern_core::host::read(operand.dtype(), element(operand, slots, index).0) }
}

/// Where an operand's first element is found at launch, without its layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Slot(usize, isize),
    /// Nowhere: the operand is an index, and its "addresses" are its values.
    Zero,
}

impl Origin {
    pub fn of(operand: &Operand) -> Self {
        Self::Slot(operand.slot, operand.offset)
    }

    #[inline(always)]
    pub fn address(self, slots: &[Address]) -> Address {
        match self {
            Self::Slot(slot, offset) => slots[slot].offset(offset),
            Self::Zero => Address(std::ptr::null_mut()),
        }
    }
}

//! The shape of a matrix's entries. For CSR it is known when compiling, and every loop over a block disappears.

use std::ops::Range;

use polykern_core::primitive::Operand;

/// The rows and columns of a dense block, and their order in memory.
pub trait Block: Copy + Send + Sync {
    fn rows(self) -> usize;
    fn cols(self) -> usize;
    fn is_row_major(self) -> bool;

    #[inline(always)]
    fn len(self) -> usize {
        self.rows() * self.cols()
    }

    /// Where an element is within the block.
    #[inline(always)]
    fn at(self, row: usize, col: usize) -> usize {
        if self.is_row_major() { row * self.cols() + col } else { col * self.rows() + row }
    }

    /// Where the values of these entries are.
    #[inline(always)]
    fn span(self, entries: Range<usize>) -> Range<usize> {
        entries.start * self.len()..entries.end * self.len()
    }

    /// Calls `visit` with each row and column, row by row.
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(usize, usize)) {
        for row in 0..self.rows() {
            for col in 0..self.cols() {
                visit(row, col);
            }
        }
    }
}

/// A column-major square.
#[derive(Clone, Copy)]
pub struct Square<const SIZE: usize>;

/// A single element.
pub type Unit = Square<1>;

impl<const SIZE: usize> Block for Square<SIZE> {
    #[inline(always)]
    fn rows(self) -> usize {
        SIZE
    }

    #[inline(always)]
    fn cols(self) -> usize {
        SIZE
    }

    #[inline(always)]
    fn is_row_major(self) -> bool {
        false
    }
}

/// Any block.
#[derive(Clone, Copy)]
pub struct Rectangle {
    pub rows: usize,
    pub cols: usize,
    pub is_row_major: bool,
}

impl Rectangle {
    /// Of values that are `[entries, r, c]`. A single row or column counts as running along its length.
    pub fn of(values: &Operand) -> Self {
        Self { rows: values.shape()[1], cols: values.shape()[2], is_row_major: values.strides()[2] == 1 }
    }
}

impl Block for Rectangle {
    #[inline(always)]
    fn rows(self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn cols(self) -> usize {
        self.cols
    }

    #[inline(always)]
    fn is_row_major(self) -> bool {
        self.is_row_major
    }
}

/// Evaluates `$body` with each `$block` made a [`Unit`] if all of them are one element.
macro_rules! with_blocks {
    ($($block:ident),+ => $body:expr) => {
        if $($crate::block::Block::len($block) == 1)&&+ {
            $(let $block: $crate::block::Unit = $crate::block::Square;)+
            $body
        } else {
            $body
        }
    };
}

pub(crate) use with_blocks;

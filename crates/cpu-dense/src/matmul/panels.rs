//! The packed layout of a right-hand side.
//!
//! Columns are grouped into panels as wide as a register tile, and each panel holds its rows one after another, so a
//! tile reads memory strictly in order. The last panel is only as many vectors wide as it needs. In `bf16`, two
//! neighbouring rows are interleaved, so that each lane holds a pair. No result depends on the padding.

use std::ops::Range;

use polykern_core::DType;
use polykern_core::backend::Address;
use polykern_simd::{Single, Vector, with_vectors};

use super::engine::panel_vectors;
use crate::blocks::{self, Block, Pass, each_vector};
use crate::cpu::Cpu;

/// The layout of one packed `[k, n]` matrix, and the passes that write and read it.
#[derive(Clone, Copy)]
pub struct Panels {
    /// The columns of a whole panel: a power of two.
    pub width: usize,
    lanes: usize,
    /// The size of one element.
    size: usize,
    /// The rows that one step holds: 1, or 2 for pairs.
    step: usize,
    k: usize,
    n: usize,
    copy: Pass,
    copy_pairs: Pass,
    interleave: Pass,
}

impl Panels {
    pub fn new(cpu: &Cpu, dtype: DType, k: usize, n: usize) -> Self {
        let (lanes, size) = (cpu.lanes(dtype), dtype.size());
        let (vectors, interleave) =
            with_vectors!(cpu.isa, S, D => (panel_vectors(S::REGISTERS), interleave::<S> as Pass));
        let (copy, copy_pairs) = (blocks::copy(cpu.isa, size), blocks::copy(cpu.isa, 4));
        let step = if dtype == DType::BF16 { 2 } else { 1 };
        Self { width: vectors * lanes, lanes, size, step, k, n, copy, copy_pairs, interleave }
    }

    /// The same kind of layout for a matrix of another size.
    #[inline]
    pub fn resized(&self, k: usize, n: usize) -> Self {
        Self { k, n, ..*self }
    }

    /// The bytes that one column takes.
    #[inline]
    pub fn column_bytes(&self) -> usize {
        (self.k + (self.k & (self.step - 1))) * self.size
    }

    /// The bytes that the matrix takes, saturating.
    pub fn bytes(&self) -> usize {
        self.column_bytes().saturating_mul(self.n.next_multiple_of(self.lanes))
    }

    /// The part of a panel from row `k`, which starts a step, and column `col` on. Its rows are steps.
    #[inline]
    pub fn panel(&self, matrix: Address, k: usize, col: usize) -> Block {
        let first = col & !(self.width - 1);
        let width = self.width.min((self.n - first + self.lanes - 1) & !(self.lanes - 1));
        let lane_bytes = self.size * self.step;
        let start = matrix.offset((first * self.column_bytes() + k * width * self.size) as isize);
        Block::rows(start, width * lane_bytes, lane_bytes).at(0, col - first)
    }

    /// `cols` in the pieces that lie in one panel each.
    #[inline]
    pub fn pieces(&self, cols: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (mut start, width) = (cols.start, self.width);
        std::iter::from_fn(move || {
            let piece = start..cols.end.min((start | (width - 1)) + 1);
            start = piece.end;
            (!piece.is_empty()).then_some(piece)
        })
    }

    /// Calls `visit` with strided blocks of the matrix and of `plain` that together cover these rows and columns, and
    /// with their sizes. `plain` starts at the first of them.
    #[inline]
    fn each_block(
        &self,
        matrix: Address,
        plain: Block,
        rows: Range<usize>,
        cols: Range<usize>,
        visit: impl Fn(&Block, &Block, usize, usize),
    ) {
        for piece in self.pieces(cols.clone()) {
            for k in rows.clone().take(self.step) {
                let within = k & (self.step - 1);
                let panel = self.panel(matrix, k - within, piece.start);
                let packed = panel.moved_to(panel.start.offset((within * self.size) as isize));
                let plain =
                    Block { row: plain.row * self.step as isize, ..plain.at(k - rows.start, piece.start - cols.start) };
                visit(&packed, &plain, (rows.end - k).div_ceil(self.step), piece.len());
            }
        }
    }

    /// Copies these rows and columns out to `to`.
    ///
    /// # Safety
    /// They lie within the matrix, and `to` has room for them.
    pub unsafe fn read(&self, to: Block, matrix: Address, rows: Range<usize>, cols: Range<usize>) {
        // SAFETY: the caller's contract.
        self.each_block(matrix, to, rows, cols, |packed, plain, rows, cols| unsafe {
            (self.copy)(plain, [packed; 3], rows, cols)
        });
    }

    /// Sets these rows and columns to the values in `from`.
    ///
    /// # Safety
    /// They lie within the matrix, and `from` holds them.
    pub unsafe fn write(&self, matrix: Address, from: Block, rows: Range<usize>, cols: Range<usize>) {
        let singly = |part: Range<usize>| {
            let from = from.at(part.start - rows.start, 0);
            // SAFETY: the caller's contract.
            self.each_block(matrix, from, part, cols.clone(), |packed, plain, rows, cols| unsafe {
                (self.copy)(packed, [plain; 3], rows, cols)
            });
        };
        let paired = rows.start.next_multiple_of(2)..rows.end / 2 * 2;
        if self.step == 1 || paired.is_empty() || !(from.is_dense(2) || from.t().is_dense(2)) {
            return singly(rows.clone());
        }
        singly(rows.start..paired.start);
        for piece in self.pieces(cols.clone()) {
            let even = from.at(paired.start - rows.start, piece.start - cols.start);
            let (even, odd) = (Block { row: 2 * from.row, ..even }, Block { row: 2 * from.row, ..even.at(1, 0) });
            // Where a pair is already adjacent, it moves as one element of four bytes.
            let pass = if from.t().is_dense(2) { self.copy_pairs } else { self.interleave };
            // SAFETY: the caller's contract.
            unsafe {
                pass(&self.panel(matrix, paired.start, piece.start), [&even, &odd, &odd], paired.len() / 2, piece.len())
            };
        }
        singly(paired.end..rows.end);
    }
}

/// Makes each lane of `to` a pair of 16-bit values, one from each source.
unsafe fn interleave<S: Single>(to: &Block, [even, odd, _]: [&Block; 3], rows: usize, cols: usize) {
    let (to, even, odd) = (*to, *even, *odd);
    // SAFETY: the contract of a `Pass`.
    unsafe {
        vectorized!(S, {
            for row in 0..rows {
                let (to, even, odd) = (to.row::<f32>(row), even.row::<u16>(row), odd.row::<u16>(row));
                each_vector::<S>(
                    cols,
                    #[inline(always)]
                    |at, n| {
                        let (low, high) = (S::load_halves(even.add(at), n), S::load_halves(odd.add(at), n));
                        (S::from_bf16(low).shift_right(16) | S::from_bf16(high)).store_some(to.add(at), n);
                    },
                );
            }
        });
    }
}

//! A sparse matrix times the columns of a dense one, with a strip of each row's sums in registers.

use std::ops::Range;

use polykern_cpu_dense::memory::LINE;
use polykern_cpu_dense::pieces_of;
use polykern_simd::{Isa, Vector, prefetch, prefetch_ahead};
use polykern_sparse::Index;

use super::Operands;
use crate::block::{Block, Square};
use crate::line::{Line, Number, Sum};

/// Every strip of these many rows is done before the next rows, so that their entries are read from memory once.
const ROWS_AT_ONCE: usize = 32;
/// A dense operand of this size is beyond the second-level cache, and its rows are asked for some entries ahead.
const PREFETCHED_FROM_BYTES: usize = 1 << 20;
const LINES_AHEAD: usize = 48;

/// `N` lines of adjacent columns, of which the last may be short.
#[derive(Clone, Copy)]
pub struct Strip<const N: usize> {
    pub start: usize,
    last: usize,
}

impl<const N: usize> Strip<N> {
    #[inline(always)]
    pub fn of<T: Number>(cols: Range<usize>) -> Self {
        Self { start: cols.start, last: cols.len() - (N - 1) * T::PER_LINE }
    }

    /// Line number `line` of the strip, in the row that starts at `row`.
    #[inline(always)]
    pub unsafe fn load<V: Vector, T: Number>(self, row: *const T, line: usize) -> Line<V, T> {
        // SAFETY: the caller vouches for the instruction set and the row.
        unsafe {
            let from = row.add(self.start + line * T::PER_LINE);
            if line + 1 < N { Line::load(from) } else { Line::load_first(from, self.last) }
        }
    }

    #[inline(always)]
    pub unsafe fn store<V: Vector, T: Number>(self, row: *mut T, line: usize, values: Line<V, T>, streamed: bool) {
        // SAFETY: the caller vouches for the row, and that it starts on a cache line if it is streamed.
        unsafe {
            let (to, count) =
                (row.add(self.start + line * T::PER_LINE), if line + 1 < N { T::PER_LINE } else { self.last });
            if streamed && count == T::PER_LINE { values.stream(to) } else { values.store_first(to, count) }
        }
    }

    /// The sum of the strips of `len` rows, each times a factor. `term` gives each row and its factor.
    #[inline(always)]
    pub unsafe fn combine<V: Vector, T: Number>(
        self,
        len: usize,
        term: impl Fn(usize) -> (*const T, T),
    ) -> [Line<V, T>; N] {
        // SAFETY: the caller vouches for the instruction set and the rows.
        unsafe {
            // A narrow strip has too few sums to keep the multipliers busy, so it takes even and odd rows apart.
            let (mut sums, mut next) = ([[Sum::<V, T>::zero(); N]; 2], 0);
            let is_narrow = N * LINE / size_of::<V>() <= 2;
            macro_rules! add {
                ($chain:literal) => {
                    let (row, factor) = term(next);
                    for (line, sum) in sums[$chain].iter_mut().enumerate() {
                        *sum = sum.with(Line::splat(factor), self.load(row, line));
                    }
                    next += 1;
                };
            }
            while is_narrow && next + 2 <= len {
                add!(0);
                add!(1);
            }
            while next < len {
                add!(0);
            }
            let mut totals = [Line::zero(); N];
            for (line, total) in totals.iter_mut().enumerate() {
                let first = sums[0][line].finish();
                *total = if is_narrow { first.plus(sums[1][line].finish()) } else { first };
            }
            totals
        }
    }
}

/// The most lines whose sums fit in half the registers.
#[inline(always)]
pub const fn most_lines<V: Vector, T: Number>() -> usize {
    V::REGISTERS / 2 * size_of::<V>() / LINE / if T::IS_COMPLEX { 2 } else { 1 }
}

/// Evaluates `$body` for each [`Strip`] of `$cols` columns, with as many lines as fit from among those listed.
macro_rules! each_strip {
    ($V:ty, $T:ty, $cols:expr, [$($lines:literal)+], $strip:ident => $body:expr) => {{
        let mut start = 0;
        while start < $cols {
            let lines = ($cols - start).div_ceil(<$T>::PER_LINE);
            $(if const { $lines <= $crate::product::columns::most_lines::<$V, $T>() } && lines >= $lines {
                let end = $cols.min(start + $lines * <$T>::PER_LINE);
                let $strip = $crate::product::columns::Strip::<$lines>::of::<$T>(start..end);
                $body;
                start = end;
                continue;
            })+
        }
    }};
}

pub(crate) use each_strip;

/// # Safety
/// The instruction set is present, and the operands are valid. The rows are counted in elements.
pub unsafe fn multiply<T: Number, I: Index>(isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
    let Operands { csr, block, x, .. } = operands;
    let is_far = csr.cols * block.cols * x.cols * size_of::<T>() >= PREFETCHED_FROM_BYTES;
    // SAFETY: the caller's contract.
    unsafe {
        on_vectors!(isa, T, V => for rows in pieces_of(rows, ROWS_AT_ONCE) {
            if block.len() > 1 {
                each_strip!(V!(), T, x.cols, [4 2 1], strip => multiply_strip::<V!(), T, I, _, false>(operands, block, rows.clone(), strip));
            } else if is_far {
                each_strip!(V!(), T, x.cols, [8 6 5 4 3 2 1], strip => multiply_strip::<V!(), T, I, _, true>(operands, Square::<1>, rows.clone(), strip));
            } else {
                each_strip!(V!(), T, x.cols, [8 6 5 4 3 2 1], strip => multiply_strip::<V!(), T, I, _, false>(operands, Square::<1>, rows.clone(), strip));
            }
        })
    }
}

#[inline(always)]
unsafe fn multiply_strip<V: Vector, T: Number, I: Index, const N: usize, const PREFETCH: bool>(
    Operands { csr, x, y, streamed, .. }: Operands<T, I>,
    block: impl Block,
    rows: Range<usize>,
    strip: Strip<N>,
) {
    let (indices, values, last) = (csr.indices.as_ptr(), csr.values.as_ptr(), csr.entries().wrapping_sub(1));
    for row in rows {
        // SAFETY: the caller's contract, and the offsets and indices are valid.
        unsafe {
            let (ends, within) = (csr.offsets.as_ptr().add(row / block.rows()), row % block.rows());
            let (first, len) = ((*ends).get(), (*ends.add(1)).get() - (*ends).get());
            let mut totals = [Line::zero(); N];
            for col in 0..block.cols() {
                let sums = strip.combine::<V, T>(
                    len,
                    #[inline(always)]
                    |number| {
                        let entry = first + number;
                        if PREFETCH {
                            let later = x
                                .row((*indices.add(last.min(entry + LINES_AHEAD / N))).get())
                                .wrapping_add(strip.start);
                            (0..N).for_each(|line| prefetch(later.wrapping_add(line * T::PER_LINE)));
                        }
                        (
                            x.row((*indices.add(entry)).get() * block.cols() + col).cast_const(),
                            *values.add(entry * block.len() + block.at(within, col)),
                        )
                    },
                );
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total = if col == 0 { sum } else { total.plus(sum) };
                }
            }
            prefetch_ahead(values.add(first * block.len()));
            for (line, total) in totals.into_iter().enumerate() {
                strip.store(y.row(row), line, total, streamed);
            }
        }
    }
}

//! A sparse matrix times the columns of a dense one, with a strip of each row's sums in registers.
//!
//! One kernel takes CSR with 32-bit indices. Other matrices, and the triangular solve, list their rows that way a few
//! at a time.

use std::ops::Range;

use polykern_cpu_dense::memory::LINE;
use polykern_cpu_dense::{pieces_of, vectorized};
use polykern_simd::{Isa, Vector, prefetch_ahead, prefetch_near};
use polykern_sparse::Index;

use super::Operands;
use crate::block::Block;
use crate::line::{Line, Number, Sum};
use crate::sharing::{Dense, samples};

/// About this many terms are listed at a time.
const TERMS_AT_ONCE: usize = 1024;
/// Every strip of these many rows is done before the next rows, so that their terms come from memory once.
const ROWS_AT_ONCE: usize = 96;
/// Rows of `x` that are this far from where the last row of the matrix looked will not be in the cache.
const NEAR_BYTES: usize = 2 << 20;
const LINES_AHEAD: usize = 48;

/// Which rows of `x` are asked for ahead of their use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefetch {
    Nothing,
    /// Those after each row's last, which is how a banded matrix moves on.
    Frontier,
    /// All.
    Everything,
}

/// Some rows of the output, each a sum of rows of `x` times factors.
#[derive(Clone, Copy)]
pub struct Terms<'a, T> {
    /// Where each row's terms start, and last where they all end.
    pub offsets: &'a [u32],
    pub sources: &'a [u32],
    pub factors: *const T,
    pub x: Dense<T>,
    pub prefetch: Prefetch,
}

/// Some columns of the output's rows from `first_row` on.
struct Strip<T> {
    y: Dense<T>,
    first_row: usize,
    cols: Range<usize>,
    streamed: bool,
}

impl<T> Terms<'_, T> {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    fn of(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Whether row `row + later` exists, and has the sources of `row`.
    #[inline(always)]
    fn repeats(&self, row: usize, later: usize) -> bool {
        row + later < self.rows() && {
            let [own, other] = [row, row + later].map(|row| &self.sources[self.of(row)]);
            own.len() == other.len() && own.first() == other.first() && own == other
        }
    }

    fn often_repeat(&self) -> bool {
        samples(self.rows(), 8).filter(|&row| self.repeats(row, 1)).count() > 1
    }
}

/// Writes the sums to the rows of `y` from `first_row` on.
///
/// # Safety
/// The instruction set is present, and the terms and rows are valid. If `streamed`, every row starts on a cache line.
pub unsafe fn combine<T: Number>(isa: Isa, terms: Terms<T>, y: Dense<T>, first_row: usize, streamed: bool) {
    let mut start = 0;
    while start < y.cols {
        let lines = (y.cols - start).div_ceil(T::PER_LINE);
        macro_rules! widest_strip {
            ($V:ty: $($lines:literal)+) => {
                $(if const { has_strip::<$V, T>($lines) } && lines >= $lines {
                    let end = y.cols.min(start + $lines * T::PER_LINE);
                    let strip = Strip { y, first_row, cols: start..end, streamed };
                    if terms.prefetch == Prefetch::Everything {
                        vectorized!($V, combine_apart::<$V, T, $lines, true>(terms, strip));
                    } else if const { size_of::<$V>() == LINE && !T::IS_COMPLEX } && terms.often_repeat() {
                        vectorized!($V, combine_together::<$V, T, $lines>(terms, strip));
                    } else {
                        vectorized!($V, combine_apart::<$V, T, $lines, false>(terms, strip));
                    }
                    end
                } else)+ {
                    unreachable!("every instruction set has a strip of one line")
                }
            };
        }
        // SAFETY: the caller's contract.
        start = unsafe { polykern_simd::with_vectors!(isa, S, D => widest_strip!(T::Vector<S, D>: 8 6 5 4 3 2 1)) };
    }
}

/// Whether the sums of this many lines fit in half the registers.
const fn has_strip<V: Vector, T: Number>(lines: usize) -> bool {
    lines * if T::IS_COMPLEX { 2 } else { 1 } <= V::REGISTERS / 2 * size_of::<V>() / LINE
        && (lines <= 4 || !T::IS_COMPLEX)
}

#[inline(always)]
unsafe fn combine_apart<V: Vector, T: Number, const N: usize, const FETCH: bool>(terms: Terms<T>, strip: Strip<T>) {
    for (row, ends) in terms.offsets.windows(2).enumerate() {
        // SAFETY: the caller's contract.
        unsafe { combine_rows::<V, T, N, 1, FETCH>(terms, ends[0] as usize..ends[1] as usize, &strip, row) };
    }
}

/// Rows with the same sources, as those of one node of a mesh have, share their loads.
#[inline(always)]
unsafe fn combine_together<V: Vector, T: Number, const N: usize>(terms: Terms<T>, strip: Strip<T>) {
    let mut row = 0;
    while row < terms.rows() {
        let own = terms.of(row);
        // SAFETY: the caller's contract, and rows that repeat one another have terms that follow one another.
        row += unsafe {
            if !terms.repeats(row, 1) {
                combine_rows::<V, T, N, 1, false>(terms, own, &strip, row)
            } else if terms.repeats(row, 2) {
                combine_rows::<V, T, N, 3, false>(terms, own, &strip, row)
            } else {
                combine_rows::<V, T, N, 2, false>(terms, own, &strip, row)
            }
        };
    }
}

/// Computes `N` lines, of which the last may be short, of `R` rows, of which the first has the terms `own`. It gives
/// `R`.
#[inline(always)]
unsafe fn combine_rows<V: Vector, T: Number, const N: usize, const R: usize, const FETCH: bool>(
    terms: Terms<T>,
    own: Range<usize>,
    &Strip { y, first_row, ref cols, streamed }: &Strip<T>,
    row: usize,
) -> usize {
    let (last, sources, mut next) = (cols.len() - (N - 1) * T::PER_LINE, terms.sources.as_ptr(), own.start);
    // SAFETY: only terms that exist are asked for.
    let source = |term: usize| terms.x.row(unsafe { *sources.add(term) } as usize);
    // SAFETY: the caller's contract.
    unsafe {
        let (mut sums, mut others) = ([[Sum::<V, T>::zero(); N]; R], [[Sum::<V, T>::zero(); N]; R]);
        macro_rules! ask_for {
            ($row:expr) => {
                for line in 0..N {
                    prefetch_near($row.wrapping_add(cols.start + line * T::PER_LINE));
                }
                if FETCH && (last < T::PER_LINE || !$row.addr().is_multiple_of(LINE)) {
                    // A row that does not start on a line reaches into one more.
                    prefetch_near($row.wrapping_add(cols.end - 1));
                }
            };
        }
        macro_rules! add_next {
            ($sums:ident) => {
                if FETCH {
                    let later = source((next + LINES_AHEAD / N).min(terms.sources.len() - 1));
                    ask_for!(later);
                }
                let (from, mut factors) = (source(next).add(cols.start), [Line::zero(); R]);
                for (within, factor) in factors.iter_mut().enumerate() {
                    *factor = Line::splat(*terms.factors.add(next + within * own.len()));
                }
                for line in 0..N {
                    let from = from.add(line * T::PER_LINE);
                    let values = if line + 1 < N { Line::load(from) } else { Line::load_first(from, last) };
                    for within in 0..R {
                        $sums[within][line] = $sums[within][line].with(factors[within], values);
                    }
                }
                next += 1;
            };
        }
        // A narrow strip has too few sums to keep the multipliers busy, so it takes even and odd terms apart.
        if const { N * LINE <= 3 * size_of::<V>() } {
            while next + 2 <= own.end {
                add_next!(sums);
                add_next!(others);
            }
        }
        while next < own.end {
            add_next!(sums);
        }
        if terms.prefetch != Prefetch::Nothing {
            prefetch_ahead(sources.wrapping_add(own.start));
            for line in 0..(R * own.len()).div_ceil(T::PER_LINE) {
                prefetch_ahead(terms.factors.wrapping_add(own.start + line * T::PER_LINE));
            }
        }
        for within in 0..R {
            let row = y.row(first_row + row + within);
            if terms.prefetch == Prefetch::Frontier && !own.is_empty() {
                ask_for!(source(own.end - 1).wrapping_add(LINES_AHEAD * T::PER_LINE + within * cols.len()));
            }
            if terms.prefetch != Prefetch::Nothing && !streamed {
                ask_for!(row.wrapping_add(LINES_AHEAD * T::PER_LINE));
            }
            for line in 0..N {
                let mut total = sums[within][line].finish();
                if const { N * LINE <= 3 * size_of::<V>() } {
                    total = total.plus(others[within][line].finish());
                }
                let (to, count) =
                    (row.add(cols.start + line * T::PER_LINE), if line + 1 < N { T::PER_LINE } else { last });
                if streamed && count == T::PER_LINE { total.stream(to) } else { total.store_first(to, count) }
            }
        }
    }
    R
}

/// What to prefetch for these rows, from a few of them.
fn prefetch_for<T: Number, I: Index>(Operands { csr, block, x, .. }: Operands<T, I>, rows: &Range<usize>) -> Prefetch {
    let row_bytes = block.cols * x.cols * size_of::<T>();
    if csr.cols * row_bytes < 2 * NEAR_BYTES {
        return Prefetch::Nothing;
    }
    let jumps = |number: usize| {
        let row = (rows.start + number) / block.rows;
        let [own, next] = [row, (row + 1).min(csr.rows - 1)].map(|row| csr.columns(row).get(csr.row(row).len() / 2));
        Some(own?.get().abs_diff(next?.get()) * row_bytes > NEAR_BYTES)
    };
    let (far, seen) = samples(rows.len(), 32)
        .filter_map(jumps)
        .fold((0, 0), |(far, seen), jumps| (far + usize::from(jumps), seen + 1));
    if 4 * far >= seen { Prefetch::Everything } else { Prefetch::Frontier }
}

/// # Safety
/// The instruction set is present, and the operands are valid. The rows are counted in elements.
pub unsafe fn multiply<T: Number, I: Index>(isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
    let (Operands { csr, block, x, y, streamed }, prefetch) = (operands, prefetch_for(operands, &rows));

    let rows_at_once = ROWS_AT_ONCE * if y.cols <= 8 * T::PER_LINE { 8 } else { 1 };
    if size_of::<I>() == 4 && block.len() == 1 {
        // SAFETY: indices of this width are `u32`; and the caller's contract.
        return pieces_of(rows, rows_at_once).for_each(|rows| unsafe {
            let [offsets, sources] =
                [&csr.offsets[rows.start..=rows.end], csr.indices].map(|indices| indices.align_to().1);
            combine(
                isa,
                Terms { offsets, sources, factors: csr.values.as_ptr(), x, prefetch },
                y,
                rows.start,
                streamed,
            );
        });
    }
    let (mut offsets, mut sources, mut factors) = (vec![0], Vec::new(), Vec::new());
    for row in rows.clone() {
        let (entries, within) = (csr.row(row / block.rows), row % block.rows);
        let elements = entries.flat_map(|entry| (0..block.cols).map(move |col| (entry, col)));
        let terms = elements.map(|(entry, col)| {
            (csr.indices[entry].get() * block.cols + col, csr.values[entry * block.len() + block.at(within, col)])
        });
        if csr.cols * block.cols > u32::LIMIT {
            // SAFETY: the caller's contract, and the indices are valid.
            unsafe {
                let sums = std::slice::from_raw_parts_mut(y.row(row), y.cols);
                sums.fill(T::ZERO);
                for (source, factor) in terms {
                    sums.iter_mut().enumerate().for_each(|(col, sum)| *sum += factor * *x.row(source).add(col));
                }
            }
            continue;
        }
        terms.for_each(|(source, factor)| {
            sources.push(source as u32);
            factors.push(factor);
        });
        offsets.push(sources.len() as u32);
        if row + 1 == rows.end
            || within + 1 == block.rows && sources.len() >= TERMS_AT_ONCE
            || sources.len() >= 16 * TERMS_AT_ONCE
        {
            let terms = Terms { offsets: &offsets, sources: &sources, factors: factors.as_ptr(), x, prefetch };
            // SAFETY: the caller's contract, and the indices are valid.
            unsafe { combine(isa, terms, y, row + 1 - terms.rows(), streamed) };
            offsets.truncate(1);
            sources.clear();
            factors.clear();
        }
    }
}

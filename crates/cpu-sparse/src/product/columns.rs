//! A sparse matrix times the columns of a dense one, with a strip of each row's sums in registers.
//!
//! Rows are first listed as terms, a few at a time. That takes the multiplications for addresses out of the kernel, and
//! lets it serve every index type, block and caller.

use std::ops::Range;

use polykern_cpu_dense::memory::LINE;
use polykern_simd::{Isa, Vector, prefetch, prefetch_ahead};
use polykern_sparse::Index;

use super::Operands;
use crate::block::Block;
use crate::line::{Line, Number, Sum};
use crate::sharing::Dense;

/// About this many terms are listed at a time.
const TERMS_AT_ONCE: usize = 512;
/// A dense operand of this size is beyond the second-level cache, and its rows are asked for some terms ahead.
const PREFETCHED_FROM_BYTES: usize = 1 << 20;
const LINES_AHEAD: usize = 48;

/// Some rows of the output, each a sum of rows of `x` times factors.
#[derive(Clone, Copy)]
pub struct Terms<'a, T> {
    /// Where each row's terms end.
    pub ends: &'a [usize],
    /// The rows of `x`. If they are prefetched, there are [`LINES_AHEAD`] more than terms.
    pub sources: &'a [*const T],
    pub factors: *const T,
    pub is_prefetched: bool,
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
                    polykern_cpu_dense::vectorized!($V, combine_strip::<$V, T, $lines>(terms, y, first_row, start..end, streamed));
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

/// Of `N` lines of columns, the last may be short.
#[inline(always)]
unsafe fn combine_strip<V: Vector, T: Number, const N: usize>(
    terms: Terms<T>,
    y: Dense<T>,
    first_row: usize,
    cols: Range<usize>,
    streamed: bool,
) {
    let (last, sources, mut next) = (cols.len() - (N - 1) * T::PER_LINE, terms.sources.as_ptr(), 0);
    for (row, &end) in terms.ends.iter().enumerate() {
        // SAFETY: the caller's contract.
        unsafe {
            let (mut sums, mut others) = ([Sum::<V, T>::zero(); N], [Sum::<V, T>::zero(); N]);
            macro_rules! add_next {
                ($sums:ident) => {
                    if terms.is_prefetched {
                        let later = (*sources.add(next + LINES_AHEAD / N)).wrapping_add(cols.start);
                        for line in 0..N {
                            prefetch(later.wrapping_add(line * T::PER_LINE));
                        }
                    }
                    let (factor, from) = (Line::splat(*terms.factors.add(next)), (*sources.add(next)).add(cols.start));
                    for line in 0..N - 1 {
                        $sums[line] = $sums[line].with(factor, Line::load(from.add(line * T::PER_LINE)));
                    }
                    $sums[N - 1] = $sums[N - 1].with(factor, Line::load_first(from.add((N - 1) * T::PER_LINE), last));
                    next += 1;
                };
            }
            // A narrow strip has too few sums to keep the multipliers busy, so it takes even and odd terms apart.
            if const { N * LINE <= 3 * size_of::<V>() } {
                while next + 2 <= end {
                    add_next!(sums);
                    add_next!(others);
                }
            }
            while next < end {
                add_next!(sums);
            }
            prefetch_ahead(terms.factors.add(next));
            for line in 0..N {
                let mut total = sums[line].finish();
                if const { N * LINE <= 3 * size_of::<V>() } {
                    total = total.plus(others[line].finish());
                }
                let (to, count) = (
                    y.row(first_row + row).add(cols.start + line * T::PER_LINE),
                    if line + 1 < N { T::PER_LINE } else { last },
                );
                if streamed && count == T::PER_LINE { total.stream(to) } else { total.store_first(to, count) }
            }
        }
    }
}

/// # Safety
/// The instruction set is present, and the operands are valid. The rows are counted in elements.
pub unsafe fn multiply<T: Number, I: Index>(
    isa: Isa,
    Operands { csr, block, x, y, streamed }: Operands<T, I>,
    rows: Range<usize>,
) {
    let is_prefetched = csr.cols * block.cols * x.cols * size_of::<T>() >= PREFETCHED_FROM_BYTES;
    let (mut ends, mut sources, mut factors) =
        (Vec::with_capacity(TERMS_AT_ONCE), Vec::with_capacity(2 * TERMS_AT_ONCE), Vec::new());
    let mut row = rows.start;
    while row < rows.end {
        ends.clear();
        sources.clear();
        let factors = if block.len() == 1 {
            let (first, offsets) = (csr.offsets[row].get(), &csr.offsets[row + 1..=rows.end.min(row + TERMS_AT_ONCE)]);
            let count = offsets.partition_point(|end| end.get() <= first + TERMS_AT_ONCE).max(1);
            ends.extend(offsets[..count].iter().map(|end| end.get() - first));
            let listed = csr.entries().min(first + ends[count - 1] + if is_prefetched { LINES_AHEAD } else { 0 });
            let (columns, sources) = (&csr.indices[first..listed], &mut sources);
            // SAFETY: the caller vouches for the instruction set.
            unsafe { list_rows(isa, x, columns, sources) };
            csr.values[first..].as_ptr()
        } else {
            factors.clear();
            for within in 0..block.rows {
                for entry in csr.row(row / block.rows) {
                    sources.extend(
                        (0..block.cols).map(|col| x.row(csr.indices[entry].get() * block.cols + col).cast_const()),
                    );
                    factors.extend((0..block.cols).map(|col| csr.values[entry * block.len() + block.at(within, col)]));
                }
                ends.push(sources.len());
            }
            factors.as_ptr()
        };
        if is_prefetched {
            sources.resize(ends[ends.len() - 1] + LINES_AHEAD, x.row(0));
        }
        // SAFETY: the caller's contract, and the indices are valid.
        unsafe { combine(isa, Terms { ends: &ends, sources: &sources, factors, is_prefetched }, y, row, streamed) };
        row += ends.len();
    }
}

/// Lists these rows of `x`.
unsafe fn list_rows<T: Copy, I: Index>(isa: Isa, x: Dense<T>, rows: &[I], list: &mut Vec<*const T>) {
    list.reserve(rows.len());
    let room = &mut list.spare_capacity_mut()[..rows.len()];
    // SAFETY: the caller vouches for the instruction set, and the room is filled.
    unsafe {
        on_vectors!(isa, f32, V => for at in 0..rows.len() {
            room[at].write(x.row(rows[at].get()));
        });
        list.set_len(rows.len());
    }
}

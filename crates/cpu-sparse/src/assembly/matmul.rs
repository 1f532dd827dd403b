//! The product of two sparse matrices, row by row.
//!
//! A row's columns are collected in a bit set, from `b`'s rows as words of bits. That takes fewer steps than there are
//! products, and reading the set gives the columns in order, so they are never sorted.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{SparseMatmul, Stage};
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, pieces_of};
use polykern_simd::Isa;
use polykern_sparse::{Csr, Index, Pattern};

use super::Output;
use crate::block::{Block, Rectangle, Square, with_blocks};
use crate::line::Number;
use crate::sharing::{by_rows, room, tasks_for, try_each};

/// Rows differ much in their work, so threads take them in many shares as they become free.
const SHARES_PER_THREAD: usize = 32;

/// The columns of this many rows are found, and then their values, while what they read is still in the cache.
const ROWS_AT_ONCE: usize = 32;

/// 64 columns, of which `bits` are present.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Word<I> {
    number: I,
    bits: u64,
}

/// A pattern's rows as words. Each row's start where its entries do.
struct Words<I: Copy> {
    words: Buffer<Word<I>>,
    spans: Buffer<[I; 2]>,
}

impl<I: Index> Words<I> {
    fn of(cpu: &Cpu, pattern: &Pattern<I>) -> Result<Self> {
        // SAFETY: each row's span, and the words in it, are written by one task.
        unsafe {
            let ((words, all_words), (spans, all_spans)) =
                (room::<Word<I>>(pattern.entries())?, room::<[I; 2]>(pattern.rows)?);
            by_rows(cpu, pattern, 1.0, |rows| {
                let mut end = pattern.span(rows.clone()).start;
                for row in rows {
                    let (start, mut number, mut bits) = (end, usize::MAX, 0);
                    for col in pattern.columns(row).iter().map(|col| col.get()) {
                        let is_new = col / 64 != number;
                        (end, number, bits) =
                            (end + usize::from(is_new), col / 64, if is_new { 0 } else { bits } | 1 << (col % 64));
                        all_words.at(end - 1).write(Word { number: I::of(number), bits });
                    }
                    all_spans.at(row).write([I::of(start), I::of(end)]);
                }
            });
            Ok(Self { words, spans })
        }
    }
}

/// One row's columns. It is empty between rows.
struct ColumnSet {
    bits: Buffer<u64>,
    /// The first `len` are the words that are not zero.
    touched: Buffer<usize>,
    len: usize,
    /// A bit for each word, to put many of them in order.
    summary: Buffer<u64>,
}

impl ColumnSet {
    fn new(cols: usize) -> Result<Self> {
        let words = cols.div_ceil(64);
        let (bits, touched, summary) =
            (Buffer::filled(words, 0)?, Buffer::filled(words + 1, 0)?, Buffer::filled(words.div_ceil(64), 0)?);
        Ok(Self { bits, touched, len: 0, summary })
    }

    /// # Safety
    /// The words have as many columns as the set, and `rows` are among theirs.
    #[inline(always)]
    unsafe fn unite<I: Index>(&mut self, words: &Words<I>, rows: &[I]) {
        let (bits, touched, mut len) = (self.bits.as_mut_ptr(), self.touched.as_mut_ptr(), 0);
        for row in rows {
            // SAFETY: the caller's contract. A word is listed only once, and there is room for one more than all.
            unsafe {
                let [start, end] = *words.spans.get_unchecked(row.get());
                for &Word { number, bits: more } in words.words.get_unchecked(start.get()..end.get()) {
                    let before = *bits.add(number.get());
                    (*bits.add(number.get()), *touched.add(len)) = (before | more, number.get());
                    len += usize::from(before == 0);
                }
            }
        }
        self.len = len;
    }

    #[inline(always)]
    fn drain_count(&mut self) -> usize {
        self.touched[..self.len].iter().map(|&word| std::mem::take(&mut self.bits[word]).count_ones() as usize).sum()
    }

    #[inline(always)]
    fn drain_in_order(&mut self, mut visit: impl FnMut(usize)) {
        let (touched, bits) = (&mut self.touched[..self.len], &mut *self.bits);
        let (low, high) =
            touched.iter().fold((usize::MAX, 0), |(low, high), &word| (low.min(word / 64), high.max(word / 64)));
        let mut drain = |word: usize| {
            each_bit(
                std::mem::take(&mut bits[word]),
                #[inline(always)]
                |bit| visit(word * 64 + bit),
            )
        };
        if high.saturating_sub(low) > 8 * touched.len() {
            touched.sort_unstable();
            return touched.iter().for_each(|&word| drain(word));
        }
        touched.iter().for_each(|&word| self.summary[word / 64] |= 1 << (word % 64));
        for group in low..high + 1 {
            each_bit(
                std::mem::take(&mut self.summary[group]),
                #[inline(always)]
                |bit| drain(group * 64 + bit),
            );
        }
    }
}

#[inline(always)]
fn each_bit(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

/// For a matrix with far more columns than entries: the columns that occur, and its indices into that list.
fn relabelled<I: Index>(pattern: &Pattern<I>) -> Option<(Vec<I>, Vec<I>)> {
    (pattern.cols > 8 * pattern.entries() + 1024).then(|| {
        let mut labels = pattern.indices.to_vec();
        labels.sort_unstable();
        labels.dedup();
        let indices = pattern.indices.iter().map(|col| I::of(labels.partition_point(|label| label < col))).collect();
        (labels, indices)
    })
}

pub unsafe fn matmul<T: Number, I: Index>(cpu: &Cpu, matmul: &SparseMatmul, slots: &[Address]) -> Result<()> {
    // SAFETY: the launch's contract.
    let [a, mut b] = [&matmul.a, &matmul.b].map(|factor| unsafe { Csr::<T, I>::of(factor, slots) });
    let relabelled = relabelled(&b);
    if let Some((labels, indices)) = &relabelled {
        b.pattern = Pattern { cols: labels.len(), indices, ..b.pattern };
    }
    let words = if let Stage::Refill { .. } = matmul.output.stage { None } else { Some(Words::of(cpu, &b)?) };
    let (labels, output) =
        (relabelled.as_ref().map(|(labels, _)| &labels[..]), Output::<T, I>::of(&matmul.output, slots));
    let (left, right) = (Rectangle::of(&matmul.a.values), Rectangle::of(&matmul.b.values));
    let block = Rectangle { rows: left.rows, cols: right.cols, is_row_major: true };
    let nanoseconds = (left.len() * (1 + b.values.len() / (b.rows * right.rows).max(1))) as f64;
    let threads = tasks_for(cpu, &a, nanoseconds).min(cpu.pool.threads());
    let (shares, next) = (if threads == 1 { 1 } else { threads * SHARES_PER_THREAD }, &AtomicUsize::new(0));
    try_each(cpu, threads, &|_| {
        let mut set = ColumnSet::new(b.cols)?;
        let mut sums = Buffer::filled(output.values.map_or(0, |_| b.cols * block.len()), T::ZERO)?;
        let claimed =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&share| share < shares);
        for rows in claimed.flat_map(|share| pieces_of(a.share(shares, share), ROWS_AT_ONCE)) {
            // SAFETY: the launch's contract. Each share is claimed once, and the set and the sums have `b`'s columns.
            unsafe {
                if let Some(words) = &words {
                    find_columns(cpu.isa, a.pattern, words, rows.clone(), &mut set, output.pattern_only(), labels);
                }
                if output.values.is_some() {
                    with_blocks!(left, right, block => fill_values([a, b], [left, right, block], rows, &mut sums, output, labels));
                }
            }
        }
        Ok(())
    })?;
    // SAFETY: the launch's contract.
    unsafe { output.finish() }
}

/// Counts these rows' columns, or writes them.
unsafe fn find_columns<I: Index>(
    isa: Isa,
    a: Pattern<I>,
    words: &Words<I>,
    rows: Range<usize>,
    set: &mut ColumnSet,
    output: Output<(), I>,
    labels: Option<&[I]>,
) {
    // SAFETY: the caller's contract. The indices are valid, and a row has the entries that were counted.
    unsafe {
        on_vectors!(isa, f32, V => for row in rows {
            set.unite(words, a.columns(row));
            if output.is_counting() {
                output.count(row, set.drain_count());
                continue;
            }
            let (indices, mut next) = (output.row(row, Square::<1>).0, 0);
            set.drain_in_order(#[inline(always)] |col| {
                *indices.get_unchecked_mut(next) = I::of(col);
                next += 1;
            });
            if let Some(labels) = labels {
                indices.iter_mut().for_each(|col| *col = labels[col.get()]);
            }
        })
    }
}

/// Writes these rows' values, once their columns are known. `sums` is all zeros before and after.
unsafe fn fill_values<T: Number, I: Index, B: Block>(
    [a, b]: [Csr<T, I>; 2],
    [left, right, block]: [B; 3],
    rows: Range<usize>,
    sums: &mut [T],
    output: Output<T, I>,
    labels: Option<&[I]>,
) {
    let (Some(indices), Some(values)) = (output.indices, output.values) else { return };
    for row in rows {
        // SAFETY: the caller's contract, and the indices are valid.
        unsafe {
            for (inner, factors) in a.columns(row).iter().zip(a.values[left.span(a.row(row))].chunks_exact(left.len()))
            {
                let entries =
                    b.offsets.get_unchecked(inner.get()).get()..b.offsets.get_unchecked(inner.get() + 1).get();
                let blocks = b.values.get_unchecked(right.span(entries.clone())).chunks_exact(right.len());
                for (col, values) in b.indices.get_unchecked(entries).iter().zip(blocks) {
                    let sums = sums.get_unchecked_mut(block.span(col.get()..col.get() + 1));
                    left.each(|r, inner| {
                        (0..block.cols()).for_each(|c| {
                            sums[block.at(r, c)] += factors[left.at(r, inner)] * values[right.at(inner, c)]
                        })
                    });
                }
            }
            let entries = output.entries(row);
            for (&col, to) in
                indices.view(entries.clone()).iter().zip(values.part(block.span(entries)).chunks_exact_mut(block.len()))
            {
                let col = labels.map_or(col.get(), |labels| labels.partition_point(|&label| label < col));
                to.iter_mut()
                    .zip(sums.get_unchecked_mut(block.span(col..col + 1)))
                    .for_each(|(to, sum)| *to = std::mem::take(sum));
            }
        }
    }
}

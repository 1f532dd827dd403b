//! The product of two sparse matrices, row by row.
//!
//! A row's columns are collected in a bit set, from `b`'s rows as words of bits. That takes fewer steps than there are
//! products, and reading the set gives the columns in order, so they are never sorted.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{SparseMatmul, Stage};
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, pieces_of};
use polykern_simd::{Isa, prefetch_ahead};
use polykern_sparse::{Csr, Index, Pattern};

use super::Output;
use crate::block::{Block, Rectangle, Square, with_blocks};
use crate::line::Number;
use crate::sharing::{by_rows, room, tasks_for, try_each};

/// Rows differ much in their work, so threads take them in many shares as they become free.
const SHARES_PER_THREAD: usize = 32;

/// The columns of this many rows are found, and then their values, while what they read is still in the cache.
const ROWS_AT_ONCE: usize = 128;

/// Words are copied this many at a time, whether or not a row has them, which spares a branch that is hard to predict.
const COPIED_AT_ONCE: usize = 8;

/// 64 columns, of which `bits` are present.
#[derive(Clone, Copy)]
struct Word {
    number: usize,
    bits: u64,
}

/// A pattern's rows as words. Each row's start where its entries do.
struct Words<I: Copy> {
    words: Buffer<MaybeUninit<Word>>,
    spans: Buffer<[I; 2]>,
    /// Whether each row is the one before it, moved one column on.
    shifted: Buffer<bool>,
}

impl<I: Index> Words<I> {
    fn of(cpu: &Cpu, pattern: &Pattern<I>) -> Result<Self> {
        // SAFETY: each row's span, and the words in it, are written by one task.
        unsafe {
            let ((words, all_words), (spans, all_spans)) =
                (room::<MaybeUninit<Word>>(pattern.entries() + COPIED_AT_ONCE)?, room::<[I; 2]>(pattern.rows)?);
            let (shifted, all_shifted) = room::<bool>(pattern.rows)?;
            by_rows(cpu, pattern, 1.0, |rows| {
                let mut end = pattern.span(rows.clone()).start;
                for row in rows {
                    let (start, mut number, mut bits) = (end, usize::MAX, 0);
                    for col in pattern.columns(row).iter().map(|col| col.get()) {
                        let is_new = col / 64 != number;
                        (end, number, bits) =
                            (end + usize::from(is_new), col / 64, if is_new { 0 } else { bits } | 1 << (col % 64));
                        all_words.at(end - 1).write(MaybeUninit::new(Word { number, bits }));
                    }
                    all_shifted.at(row).write(row > 0 && distance_from_last(pattern, row) == Some(1));
                    all_spans.at(row).write([I::of(start), I::of(end)]);
                }
            });
            Ok(Self { words, spans, shifted })
        }
    }
}

/// How far a row's columns are from those of the row before, if that is the same for all of them.
#[inline(always)]
fn distance_from_last<I: Index>(pattern: &Pattern<I>, row: usize) -> Option<usize> {
    let (last, own) = (pattern.columns(row - 1), pattern.columns(row));
    let distance = own.first().filter(|_| own.len() == last.len())?.get().checked_sub(last[0].get())?;
    (distance <= 1 && last.iter().zip(own).fold(true, |all, (last, &own)| all & (I::of(last.get() + distance) == own)))
        .then_some(distance)
}

/// One row's columns. It is empty between rows.
struct ColumnSet {
    bits: Buffer<u64>,
    /// A bit for each word, to find those that are not zero in order.
    summary: Buffer<u64>,
    /// The words of the rows that are united.
    listed: Vec<Word>,
    columns: Vec<usize>,
}

impl ColumnSet {
    fn new(cols: usize) -> Result<Self> {
        let (bits, summary) =
            (Buffer::filled(cols.div_ceil(64 * 64) * 64, 0)?, Buffer::filled(cols.div_ceil(64 * 64), 0)?);
        Ok(Self { bits, summary, listed: Vec::new(), columns: Vec::new() })
    }

    /// Lists the words of these rows.
    ///
    /// # Safety
    /// Here and below, the words have as many columns as the set, and `rows` are among theirs.
    #[inline(always)]
    unsafe fn list<I: Index>(&mut self, words: &Words<I>, rows: &[I]) {
        self.listed.clear();
        for row in rows {
            // SAFETY: the caller's contract. Both sides have room for a copy that overshoots.
            unsafe {
                let ([start, end], len) = (words.spans.get_unchecked(row.get()).map(|at| at.get()), self.listed.len());
                self.listed.reserve(end - start + COPIED_AT_ONCE);
                let (from, to) = (words.words.as_ptr().add(start), self.listed.spare_capacity_mut().as_mut_ptr());
                from.copy_to_nonoverlapping(to, COPIED_AT_ONCE);
                if end - start > COPIED_AT_ONCE {
                    from.copy_to_nonoverlapping(to, end - start);
                }
                self.listed.set_len(len + end - start);
            }
        }
    }

    /// The number of different columns that are listed.
    #[inline(always)]
    unsafe fn count(&mut self) -> usize {
        let (bits, mut count) = (self.bits.as_mut_ptr(), 0);
        // SAFETY: the caller's contract.
        unsafe {
            for word in &self.listed {
                count += (word.bits & !*bits.add(word.number)).count_ones() as usize;
                *bits.add(word.number) |= word.bits;
            }
            self.listed.iter().for_each(|word| *bits.add(word.number) = 0);
        }
        count
    }

    /// Those columns, of which there are `count`, in order.
    #[inline(always)]
    unsafe fn sorted(&mut self, count: usize) -> &[usize] {
        self.columns.resize(self.columns.len().max(count + 4), 0);
        let (bits, summary, mut next) = (self.bits.as_mut_ptr(), self.summary.as_mut_ptr(), self.columns.as_mut_ptr());
        // SAFETY: the caller's contract. Columns are written four at a time, for which there is room.
        unsafe {
            let (mut low, mut high) = (usize::MAX, 0);
            for &Word { number, bits: more } in &self.listed {
                *bits.add(number) |= more;

                (low, high) = (low.min(number / 64), high.max(number / 64));
            }
            // Setting a bit for each listed word makes a chain of stores to one place. Few groups are quicker to look through.
            if 4 * high.saturating_sub(low) + 4 <= self.listed.len() {
                for group in low..high + 1 {
                    let words = &*bits.add(64 * group).cast::<[u64; 64]>();
                    *summary.add(group) =
                        words.iter().enumerate().fold(0, |set, (at, &word)| set | u64::from(word != 0) << at);
                }
            } else {
                self.listed.iter().for_each(|word| *summary.add(word.number / 64) |= 1 << (word.number % 64));
            }
            macro_rules! drain {
                ($group:expr) => {
                    let mut words = summary.add($group).replace(0);
                    while words != 0 {
                        let number = $group * 64 + words.trailing_zeros() as usize;
                        let mut word = bits.add(number).replace(0);
                        let end = next.add(word.count_ones() as usize);
                        while next < end {
                            for _ in 0..4 {
                                next.write(number * 64 + word.trailing_zeros() as usize);
                                (word, next) = (word & word.wrapping_sub(1), next.add(1));
                            }
                        }
                        (words, next) = (words & (words - 1), end);
                    }
                };
            }
            if high.saturating_sub(low) <= 16 * self.listed.len() {
                for group in low..high + 1 {
                    drain!(group);
                }
            } else {
                self.listed.sort_unstable_by_key(|word| word.number);
                for word in &self.listed {
                    drain!(word.number / 64);
                }
            }
        }
        &self.columns[..count]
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
        on_vectors!(isa, f32, V => for row in rows.clone() {
            // In a stencil most rows have the last one's columns moved on by one, and in a matrix of blocks the same ones.
            let moves_along = |distance: &usize| *distance == 0 || labels.is_none() && a.columns(row).iter().all(|inner| words.shifted[inner.get()]);
            if let Some(distance) = (row > rows.start).then(|| distance_from_last(&a, row)).flatten().filter(moves_along) {
                if output.is_counting() {
                    output.count(row, (*output.offsets.at(row)).get());
                } else {
                    let [last, own] = [row - 1, row].map(|row| output.row(row, Square::<1>).0);
                    own.iter_mut().zip(last).for_each(|(own, last)| *own = I::of(last.get() + distance));
                }
                continue;
            }
            set.list(words, a.columns(row));
            if output.is_counting() {
                output.count(row, set.count());
                continue;
            }
            let indices = output.row(row, Square::<1>).0;
            for (&col, to) in set.sorted(indices.len()).iter().zip(&mut *indices) {
                *to = I::of(col);
            }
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
                // A copy stays in a register, where the stores to the sums would have it loaded again.
                let only = factors[0];
                for (col, values) in b.indices.get_unchecked(entries).iter().zip(blocks) {
                    let sums = sums.get_unchecked_mut(block.span(col.get()..col.get() + 1));
                    left.each(|r, inner| {
                        (0..block.cols()).for_each(|c| {
                            sums[block.at(r, c)] += if left.len() == 1 { only } else { factors[left.at(r, inner)] }
                                * values[right.at(inner, c)]
                        })
                    });
                }
            }
            let entries = output.entries(row);
            block.span(entries.clone()).step_by(T::PER_LINE).for_each(|at| prefetch_ahead(values.at(at)));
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

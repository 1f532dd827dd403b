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
use polykern_simd::{Isa, prefetch_ahead};
use polykern_sparse::{Csr, Index, Pattern};

use super::Output;
use super::column_set::{ColumnSet, Words, distance_from_last};
use crate::block::{Block, Rectangle, Square, with_blocks};
use crate::line::Number;
use crate::sharing::{tasks_for, try_each};

/// Rows differ much in their work, so threads take them in many shares as they become free.
const SHARES_PER_THREAD: usize = 32;

/// The columns of this many rows are found, and then their values, while what they read is still in the cache.
const ROWS_AT_ONCE: usize = 128;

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
            // In a stencil most rows have the last one's columns moved on by one, and among blocks the same ones.
            let moves_along = |distance: &usize| {
                *distance == 0 || labels.is_none() && a.columns(row).iter().all(|inner| words.shifted[inner.get()])
            };
            let distance = (row > rows.start).then(|| distance_from_last(&a, row)).flatten();
            if let Some(distance) = distance.filter(moves_along) {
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

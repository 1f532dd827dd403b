//! The sum of two matrices, by merging their rows.

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::SparseSum;
use polykern_cpu_dense::Cpu;
use polykern_sparse::{Csr, Index, Pattern};

use super::Output;
use crate::block::{Block, Rectangle, with_blocks};
use crate::line::Number;
use crate::sharing::by_rows;

/// Calls `visit` with each column that either has in a row, and each one's entry there.
#[inline(always)]
fn merge<I: Index>([a, b]: [&Pattern<I>; 2], row: usize, mut visit: impl FnMut(I, [Option<usize>; 2])) {
    let (mut left, mut right) = (a.row(row), b.row(row));
    while !left.is_empty() || !right.is_empty() {
        let heads = [(a, &left), (b, &right)]
            .map(|(term, rest)| if rest.is_empty() { I::PADDING } else { term.indices[rest.start] });
        let col = heads[0].min(heads[1]);
        visit(col, [(heads[0] == col).then_some(left.start), (heads[1] == col).then_some(right.start)]);
        left.start += usize::from(heads[0] == col);
        right.start += usize::from(heads[1] == col);
    }
}

pub unsafe fn sum<T: Number, I: Index>(cpu: &Cpu, sum: &SparseSum, slots: &[Address]) -> Result<()> {
    let (output, factors) = (Output::<T, I>::of(&sum.output, slots), sum.factors.map(|factor| factor.to::<T>()));
    let [left, right] = sum.terms.each_ref().map(|term| Rectangle::of(&term.values));
    let block = Rectangle { is_row_major: true, ..left };
    // SAFETY: the launch's contract, and tasks have different rows.
    unsafe {
        let terms = sum.terms.each_ref().map(|term| Csr::<T, I>::of(term, slots));
        let patterns = [&terms[0].pattern, &terms[1].pattern];
        let leader = std::cmp::max_by_key(patterns[0], patterns[1], |pattern| pattern.entries());
        with_blocks!(left, right, block => by_rows(cpu, leader, 2.0 * block.len() as f64, |rows| for row in rows {
            let mut next = 0;
            if output.is_counting() {
                merge(patterns, row, |_, _| next += 1);
                output.count(row, next);
                continue;
            }
            let (indices, values) = output.row(row, block);
            merge(patterns, row, |col, entries| {
                block.each(|r, c| {
                    let scaled = |term: usize, within: usize| {
                        let (entry, factor) = (entries[term].filter(|_| factors[term] != T::ZERO)?, factors[term]);
                        let value = terms[term].values[entry * block.len() + within];
                        Some(if factor == T::ONE { value } else { factor * value })
                    };
                    values[next * block.len() + block.at(r, c)] = match (scaled(0, left.at(r, c)), scaled(1, right.at(r, c))) {
                        (Some(a), Some(b)) => a + b,
                        (a, b) => a.or(b).unwrap_or(T::ZERO),
                    };
                });
                indices[next] = col;
                next += 1;
            });
        }));
        output.finish()
    }
}

//! The dense product at a pattern's entries.

use std::ops::Range;

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::SampledProduct;
use polykern_cpu_dense::Cpu;
use polykern_simd::{Vector, prefetch};
use polykern_sparse::{Index, Pattern};

use crate::block::{Block, Rectangle, with_blocks};
use crate::line::{Line, Number, dot};
use crate::sharing::{Dense, Shared, by_rows};

/// How many entries ahead a row of the right factor is asked for.
const LOOK_AHEAD: usize = 8;

pub unsafe fn run<T: Number, I: Index>(cpu: &Cpu, sampled: &SampledProduct, slots: &[Address]) -> Result<()> {
    let SampledProduct { matrix, left, right } = sampled;
    let (factors, output) =
        ([left, right].map(|factor| Dense::<T>::of(factor, slots)), Shared::of(&matrix.values, slots));
    let block = Rectangle::of(&matrix.values);
    let nanoseconds = block.len() as f64 * (1.0 + 0.3 * (factors[0].cols / T::PER_LINE) as f64);
    // SAFETY: the launch's contract, and rows have different entries.
    unsafe {
        let pattern = Pattern::<I>::of(matrix, slots);
        by_rows(cpu, &pattern, nanoseconds, |rows| {
            with_blocks!(block => on_vectors!(cpu.isa, T, V => sample::<V!(), T, I>(pattern, block, rows, factors, output)));
        });
    }
    Ok(())
}

#[inline(always)]
unsafe fn sample<V: Vector, T: Number, I: Index>(
    pattern: Pattern<I>,
    block: impl Block,
    rows: Range<usize>,
    [left, right]: [Dense<T>; 2],
    output: Shared<T>,
) {
    for row in rows {
        for (entry, col) in pattern.row(row).zip(pattern.columns(row)) {
            if let Some(later) = pattern.indices.get(entry + LOOK_AHEAD) {
                let later = right.row(later.get() * block.cols());
                (0..left.cols).step_by(T::PER_LINE).take(8).for_each(|at| prefetch(later.wrapping_add(at)));
            }
            // SAFETY: the caller vouches for the instruction set and the operands, and the indices are valid.
            block.each(
                #[inline(always)]
                |r, c| unsafe {
                    let (a, b) = (left.row(row * block.rows() + r), right.row(col.get() * block.cols() + c));
                    let sum = match left.cols {
                        1 => *a * *b,
                        len => dot::<V, T>(
                            len,
                            #[inline(always)]
                            |at, count| [Line::load_first(a.add(at), count), Line::load_first(b.add(at), count)],
                        ),
                    };
                    output.at(entry * block.len() + block.at(r, c)).write(sum);
                },
            );
        }
    }
}

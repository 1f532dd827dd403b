//! Dense blocks times a vector.

use std::ops::Range;

use polykern_cpu_dense::pieces_of;
use polykern_simd::{Isa, Vector, prefetch_ahead};
use polykern_sparse::Index;

use super::Operands;
use crate::block::Block;
use crate::line::{Line, Number, Sum};

/// The sizes of square that have kernels of their own, the most useful first.
pub const SIZES: [usize; 4] = [6, 4, 3, 2];

/// Evaluates `$body` with `$block` made a [`Square`](crate::block::Square) if it is real and of one of the [`SIZES`],
/// and on the narrowest vectors that hold a side of it: a wide load of a few values straddles cache lines for nothing.
macro_rules! on_block_vectors {
    ($isa:expr, $T:ty, $V:ident, $block:ident => $body:expr) => {{
        let isa = if $block.rows.max($block.cols) * size_of::<$T>() <= 32 { $isa.min(polykern_simd::Isa::Avx2) } else { $isa };
        on_block_vectors!(@ isa, $T, $V, $block, $body, 6 4 3 2)
    }};
    (@ $isa:ident, $T:ty, $V:ident, $block:ident, $body:expr, $($size:literal)+) => {
        $(if !<$T>::IS_COMPLEX && ($block.rows, $block.cols) == ($size, $size) {
            let $block = $crate::block::Square::<$size>;
            on_vectors!($isa, $T, $V => $body)
        } else)+ {
            on_vectors!($isa, $T, $V => $body)
        }
    };
}

pub(crate) use on_block_vectors;

/// # Safety
/// The instruction set is present, and the operands are vectors for the matrix, whose block rows these are.
pub unsafe fn multiply<T: Number, I: Index>(isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
    let Operands { csr, block, x, y, .. } = operands;
    let (is_row_major, x, y) = (block.is_row_major, x.row(0).cast_const(), y.row(0));
    // SAFETY: the caller's contract, and the indices are valid.
    unsafe {
        on_block_vectors!(isa, T, V, block => for row in rows {
            let entries = csr.row(row).map(#[inline(always)] |entry| {
                let values = csr.values.as_ptr().add(entry * block.len());
                prefetch_block(block, values);
                (values, x.add(csr.indices.get_unchecked(entry).get() * block.cols()))
            });
            let store = |within: usize, sum| y.wrapping_add(row * block.rows() + within).write(sum);
            if is_row_major { by_rows::<V!(), T>(block, entries, store) } else { by_columns::<V!(), T>(block, entries, store) }
        })
    }
}

#[inline(always)]
pub fn prefetch_block<T: Number>(block: impl Block, values: *const T) {
    (0..block.len().div_ceil(T::PER_LINE).min(8))
        .for_each(|line| prefetch_ahead(values.wrapping_add(line * T::PER_LINE)));
}

/// Gives `deliver` each row's sum over column-major blocks. An entry is a block and the part of `x` that it multiplies.
///
/// # Safety
/// The instruction set is present, and the entries are valid.
#[inline(always)]
pub unsafe fn by_columns<V: Vector, T: Number>(
    block: impl Block,
    entries: impl Iterator<Item = (*const T, *const T)> + Clone,
    mut deliver: impl FnMut(usize, T),
) {
    const CHAINS: usize = 3;
    for strip in pieces_of(0..block.rows(), T::PER_LINE) {
        // SAFETY: the caller's contract.
        unsafe {
            let mut sums = [Sum::<V, T>::zero(); CHAINS];
            for (values, x) in entries.clone() {
                for group in pieces_of(0..block.cols(), CHAINS) {
                    for (chain, sum) in sums.iter_mut().enumerate() {
                        let col = group.start + chain;
                        if col < group.end {
                            let column = Line::load_first(values.add(col * block.rows() + strip.start), strip.len());
                            *sum = sum.with(column, Line::splat(*x.add(col)));
                        }
                    }
                }
            }
            let totals = sums[0].finish().plus(sums[1].finish()).plus(sums[2].finish()).values();
            strip.zip(totals).for_each(|(row, total)| deliver(row, total));
        }
    }
}

/// As [`by_columns`], for row-major blocks.
///
/// # Safety
/// As for [`by_columns`].
#[inline(always)]
pub unsafe fn by_rows<V: Vector, T: Number>(
    block: impl Block,
    entries: impl Iterator<Item = (*const T, *const T)> + Clone,
    mut deliver: impl FnMut(usize, T),
) {
    const ROWS_AT_ONCE: usize = 6;
    for group in pieces_of(0..block.rows(), ROWS_AT_ONCE) {
        // SAFETY: the caller's contract.
        unsafe {
            let mut sums = [Sum::<V, T>::zero(); ROWS_AT_ONCE];
            for (values, x) in entries.clone() {
                for strip in pieces_of(0..block.cols(), T::PER_LINE) {
                    let factors = Line::load_first(x.add(strip.start), strip.len());
                    for (within, sum) in sums.iter_mut().enumerate() {
                        let row = group.start + within;
                        if row < group.end {
                            *sum = sum.with(
                                factors,
                                Line::load_first(values.add(row * block.cols() + strip.start), strip.len()),
                            );
                        }
                    }
                }
            }
            for (within, sum) in sums.into_iter().enumerate() {
                if within < group.len() {
                    deliver(group.start + within, sum.finish().total(block.cols().min(T::PER_LINE)));
                }
            }
        }
    }
}

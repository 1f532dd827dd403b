//! Dense blocks times a vector.

use std::ops::Range;

use polykern_cpu_dense::vectorized;
use polykern_simd::{Isa, Vector, prefetch_ahead, with_vectors};
use polykern_sparse::{Csr, Index};

use crate::block::{Block, Rectangle, Square};
use crate::line::{Line, Number, Sum};

/// The sizes of square that have kernels of their own, the most useful first.
pub const SIZES: [usize; 4] = [6, 4, 3, 2];

/// Compressed rows of blocks.
#[derive(Clone, Copy)]
pub struct Blocks<'a, T, I> {
    pub csr: Csr<'a, T, I>,
    pub block: Rectangle,
}

/// Whether there is a kernel for squares of this size in these vectors. A wide load of a few values straddles cache
/// lines for nothing, so they get the narrowest that hold a side.
const fn has_square<V: Vector, T: Number, I>(size: usize) -> bool {
    let suits = match size_of::<V>() {
        64 => size * size_of::<T>() > 32,
        32 => true,
        _ => cfg!(target_arch = "aarch64"),
    };
    suits && !T::IS_COMPLEX && size_of::<I>() == 4
}

/// # Safety
/// The instruction set is present, the matrix is valid and has these block rows, and `x` and `y` are vectors for it.
pub unsafe fn multiply<T: Number, I: Index>(
    isa: Isa,
    matrix: Blocks<T, I>,
    rows: Range<usize>,
    x: *const T,
    y: *mut T,
) {
    let block = matrix.block;
    let isa = if block.rows.max(block.cols) * size_of::<T>() <= 32 { isa.min(Isa::Avx2) } else { isa };
    macro_rules! by_size {
        ($V:ty: $($size:literal)+) => {
            $(if const { has_square::<$V, T, I>($size) } && (block.rows, block.cols) == ($size, $size) {
                vectorized!($V, multiply_rows::<$V, T, I>(matrix, Square::<$size>, rows, x, y))
            } else)+ {
                vectorized!($V, multiply_rows::<$V, T, I>(matrix, block, rows, x, y))
            }
        };
    }
    // SAFETY: the caller's contract.
    unsafe { with_vectors!(isa, S, D => by_size!(T::Vector<S, D>: 6 4 3 2)) }
}

#[inline(always)]
unsafe fn multiply_rows<V: Vector, T: Number, I: Index>(
    matrix: Blocks<T, I>,
    block: impl Block,
    rows: Range<usize>,
    x: *const T,
    y: *mut T,
) {
    let Blocks { csr, block: Rectangle { is_row_major, .. } } = matrix;
    for row in rows {
        let (entries, y) = (csr.row(row), y.wrapping_add(row * block.rows()));
        prefetch_ahead(csr.indices.as_ptr().wrapping_add(entries.start));
        // SAFETY: the caller's contract.
        unsafe {
            let entry = |at: usize| {
                let values = csr.values.as_ptr().add((entries.start + at) * block.len());
                prefetch_block(block, values);
                (values, x.add(csr.indices.get_unchecked(entries.start + at).get() * block.cols()))
            };
            if is_row_major {
                by_rows::<V, T>(block, entries.len(), y, entry)
            } else {
                by_columns::<V, T>(block, entries.len(), y, entry)
            }
        }
    }
}

#[inline(always)]
pub fn prefetch_block<T: Number>(block: impl Block, values: *const T) {
    for line in 0..block.len().div_ceil(T::PER_LINE).min(8) {
        prefetch_ahead(values.wrapping_add(line * T::PER_LINE));
    }
}

/// Writes each row's sum over `count` column-major blocks. An entry is a block and the part of `x` that it multiplies.
#[inline(always)]
unsafe fn by_columns<V: Vector, T: Number>(
    block: impl Block,
    count: usize,
    y: *mut T,
    entry: impl Fn(usize) -> (*const T, *const T),
) {
    const CHAINS: usize = 3;
    for strip in 0..block.rows().div_ceil(T::PER_LINE) {
        let (first, len) = (strip * T::PER_LINE, T::PER_LINE.min(block.rows() - strip * T::PER_LINE));
        // SAFETY: the caller vouches for the instruction set, the entries and `y`.
        unsafe {
            let mut sums = [Sum::<V, T>::zero(); CHAINS];
            for at in 0..count {
                let (values, x) = entry(at);
                for group in 0..block.cols().div_ceil(CHAINS) {
                    for (chain, sum) in sums.iter_mut().enumerate() {
                        let col = group * CHAINS + chain;
                        if col < block.cols() {
                            *sum = sum.with(
                                Line::splat(*x.add(col)),
                                Line::load_first(values.add(col * block.rows() + first), len),
                            );
                        }
                    }
                }
            }
            let totals = sums[0].finish().plus(sums[1].finish()).plus(sums[2].finish()).values();
            y.add(first).copy_from_nonoverlapping(totals.as_ptr(), len);
        }
    }
}

/// As [`by_columns`], for row-major blocks.
#[inline(always)]
unsafe fn by_rows<V: Vector, T: Number>(
    block: impl Block,
    count: usize,
    y: *mut T,
    entry: impl Fn(usize) -> (*const T, *const T),
) {
    const ROWS_AT_ONCE: usize = 3;
    for group in 0..block.rows().div_ceil(ROWS_AT_ONCE) {
        // SAFETY: as in `by_columns`.
        unsafe {
            let mut sums = [Sum::<V, T>::zero(); ROWS_AT_ONCE];
            for at in 0..count {
                let (values, x) = entry(at);
                for strip in 0..block.cols().div_ceil(T::PER_LINE) {
                    let (first, len) = (strip * T::PER_LINE, T::PER_LINE.min(block.cols() - strip * T::PER_LINE));
                    let factors = Line::load_first(x.add(first), len);
                    for (within, sum) in sums.iter_mut().enumerate() {
                        let row = group * ROWS_AT_ONCE + within;
                        if row < block.rows() {
                            *sum = sum.with(factors, Line::load_first(values.add(row * block.cols() + first), len));
                        }
                    }
                }
            }
            for (within, sum) in sums.iter().enumerate() {
                if group * ROWS_AT_ONCE + within < block.rows() {
                    *y.add(group * ROWS_AT_ONCE + within) = sum.finish().total(block.cols().min(T::PER_LINE));
                }
            }
        }
    }
}

//! Sorting one row's entries by column.

use std::mem::MaybeUninit;

use polykern_simd::{Float, Vector};
use polykern_sparse::Index;

use crate::line::MOST_PER_LINE;

/// Up to this length, a row is sorted by counting each entry's lesser ones, which takes no branch.
pub const LONGEST_RANKED: usize = 128;
/// That takes columns for the bits of floats, and so needs them to be fewer than this.
pub const RANKED_COLUMNS: usize = 1 << 29;

/// Calls `place` with the position of each of the first `len` columns and its position once they are sorted, and counts
/// the repeats. With a high bit set, columns compare as floats of their width do.
///
/// # Safety
/// The instruction set is present, lanes are as wide as `I`, and there is a vector more of columns to read.
#[inline(always)]
pub unsafe fn rank<V: Vector, I: Index>(columns: &[I], len: usize, place: impl Fn(usize, usize)) -> usize {
    let mut ranks = [MaybeUninit::<I>::uninit(); LONGEST_RANKED + MOST_PER_LINE];
    let (keys, ranks) = (columns.as_ptr().cast::<V::Elem>(), ranks.as_mut_ptr().cast::<I>());
    // SAFETY: the caller's contract. Every rank is written before it is read.
    unsafe {
        let (high_bit, one) = (V::zero().constant(2.0), V::zero().constant(1.0));
        // Counting on from here leaves the count in the lowest bits.
        let start = one.constant((1u64 << V::Elem::FRACTION_BITS) as f64);
        for first in (0..len.div_ceil(V::LANES)).map(|vector| vector * V::LANES) {
            let (own, mut lesser) = (V::load(keys.add(first)) | high_bit, start);
            for other in 0..len {
                lesser = (lesser + one).select((V::splat(*keys.add(other)) | high_bit).lt(own), lesser);
            }
            (lesser ^ start).store(ranks.add(first).cast());
        }
        let mut total = 0;
        for from in 0..len {
            place(from, (*ranks.add(from)).get());
            total += (*ranks.add(from)).get();
        }
        if 2 * total == len * len.saturating_sub(1) {
            return 0;
        }
        // Equal columns have one rank, and take the places from it on.
        let (mut taken, mut repeats) = ([0u8; LONGEST_RANKED], 0);
        for from in 0..len {
            let rank = (*ranks.add(from)).get();
            place(from, rank + usize::from(taken[rank]));
            repeats += usize::from(taken[rank] > 0);
            taken[rank] += 1;
        }
        repeats
    }
}

/// As [`rank`], for any row.
#[inline(never)]
pub fn sort<I: Index>(columns: &[I], order: &mut Vec<[I; 2]>, place: &dyn Fn(usize, usize)) -> usize {
    order.clear();
    order.extend(columns.iter().enumerate().map(|(at, &col)| [I::of(at), col]));
    if size_of::<I>() == 4 {
        order.sort_unstable_by_key(|[at, col]| (col.get() as u64) << 32 | at.get() as u64);
    } else {
        order.sort_by_key(|[_, col]| *col);
    }
    order.iter().enumerate().for_each(|(to, [from, _])| place(from.get(), to));
    order.windows(2).filter(|pair| pair[0][1] == pair[1][1]).count()
}

//! Loops along one row, a vector at a time. The closures that they are given must be `#[inline(always)]`.
//!
//! Each closure is given a position and a count of lanes. For whole vectors the count is a constant, so
//! [`Vector::load_some`] and [`Vector::store_some`] cost nothing there.

use polykern_simd::{Float, Vector};

/// Independent sums, enough to hide the latency of an addition.
const CHAINS: usize = 4;
/// Terms that are summed in the vector's own precision, before going into an `f64`.
const RUN: usize = 4096;

/// Calls `body` for each vector of a row of `len`.
#[inline(always)]
pub fn each_vector<V: Vector>(len: usize, mut body: impl FnMut(usize, usize)) {
    let mut at = 0;
    while at + V::LANES <= len {
        body(at, V::LANES);
        at += V::LANES;
    }
    if at < len {
        body(at, len - at);
    }
}

/// Combines `start..end` into one vector, in an order that depends only on the length.
#[inline(always)]
fn fold<V: Vector>(
    (start, end): (usize, usize),
    neutral: V,
    mut step: impl FnMut(V, usize, usize) -> V,
    merge: impl Fn(V, V) -> V,
) -> V {
    let (mut chains, mut at) = ([neutral; CHAINS], start);
    while at + CHAINS * V::LANES <= end {
        for chain in &mut chains {
            *chain = step(*chain, at, V::LANES);
            at += V::LANES;
        }
    }
    let mut all = merge(merge(chains[0], chains[1]), merge(chains[2], chains[3]));
    each_vector::<V>(
        end - at,
        #[inline(always)]
        |offset, count| {
            let stepped = step(all, at + offset, count);
            all = if count == V::LANES { stepped } else { stepped.first_or(count, all) };
        },
    );
    all
}

/// The sum over a row of `len`, where `add` adds one vector's terms to the sums so far. Lanes past the count are ignored.
///
/// # Safety
/// `V`'s instruction set is present.
#[inline(always)]
pub unsafe fn sum_of<V: Vector>(len: usize, mut add: impl FnMut(V, usize, usize) -> V) -> f64 {
    // SAFETY: the caller's contract.
    let zero = unsafe { V::zero() };
    let (mut total, mut start) = (0.0, 0);
    while start < len {
        let end = len.min(start + RUN);
        let sums = fold(
            (start, end),
            zero,
            #[inline(always)]
            #[allow(clippy::redundant_closure)] // A call through `&mut add` need not be inlined.
            |sums, at, count| add(sums, at, count),
            #[inline(always)]
            |a, b| a + b,
        );
        (total, start) = (total + sums.sum().into(), end);
    }
    total
}

/// The largest value in a row, ignoring NaN; minus infinity if there is none.
///
/// # Safety
/// `V`'s instruction set is present, and `row` holds `len` elements.
#[inline(always)]
pub unsafe fn highest<V: Vector>(row: *const V::Elem, len: usize) -> V::Elem {
    // SAFETY: the caller's contract.
    unsafe {
        fold(
            (0, len),
            V::splat(V::Elem::of(f64::NEG_INFINITY)),
            #[inline(always)]
            |highest, at, count| highest.at_least(V::load_some(row.add(at), count)),
            #[inline(always)]
            |a, b| a.at_least(b),
        )
        .highest()
    }
}

/// Stores what `value` gives along a row of `len`. If `streamed`, the caller issues a fence before the task ends.
///
/// # Safety
/// `to` has room for `len` elements.
#[inline(always)]
pub unsafe fn write_row<V: Vector>(
    to: *mut V::Elem,
    len: usize,
    streamed: bool,
    mut value: impl FnMut(usize, usize) -> V,
) {
    // SAFETY: every store is within the row, and streaming ones start at a multiple of the vector's size.
    unsafe {
        let mut at = 0;
        if streamed && to.is_aligned() {
            at = to.align_offset(size_of::<V>()).min(len);
            if at > 0 {
                value(0, at).store_first(to, at);
            }
            while at + V::LANES <= len {
                value(at, V::LANES).stream(to.add(at));
                at += V::LANES;
            }
        }
        each_vector::<V>(
            len - at,
            #[inline(always)]
            |offset, count| value(at + offset, count).store_some(to.add(at + offset), count),
        );
    }
}

//! The ways to read a right-hand side into vectors and multiply by it.

use std::marker::PhantomData;

use polykern_simd::{Single, Vector};

/// One storage format of the right-hand side. A *step* along `k` is one lane's worth of it: one value, or a pair.
///
/// Callers of the unsafe functions vouch for the instruction set and for `count` lanes.
pub trait Factor: 'static {
    type Vector: Vector;
    /// The bytes that one lane takes.
    const LANE_BYTES: usize;
    /// Whether a lane holds a pair. Pairs only come in padded panels, where whole vectors can be read.
    const PAIRS: bool = false;
    /// The multiply-adds per step, each with its own lane-sized value from the left-hand side.
    const PARTS: usize = 1;

    /// Reads `count` lanes for one part of a step. The other lanes are zero.
    unsafe fn load(from: *const u8, count: usize, part: usize) -> Self::Vector;

    #[inline(always)]
    unsafe fn multiply_add(sums: Self::Vector, left: Self::Vector, right: Self::Vector) -> Self::Vector {
        left.mul_add(right, sums)
    }

    /// The two sides of the half step that ends an odd `k`, where the second value of each pair is to have no effect.
    #[inline(always)]
    unsafe fn half_step(left: *const u8, right: Self::Vector) -> (Self::Vector, Self::Vector) {
        // SAFETY: the caller vouches for one value of the left-hand side.
        (unsafe { Self::Vector::splat(left.cast::<<Self::Vector as Vector>::Elem>().read()) }, right)
    }
}

/// The vector's own type.
pub struct Native<V>(PhantomData<V>);

impl<V: Vector> Factor for Native<V> {
    type Vector = V;
    const LANE_BYTES: usize = size_of::<V::Elem>();

    #[inline(always)]
    unsafe fn load(from: *const u8, count: usize, _: usize) -> V {
        // SAFETY: the caller's contract.
        unsafe { V::load_some(from.cast(), count) }
    }
}

/// 16-bit floats, widened as they are read.
pub struct Widened<S, const BF16: bool>(PhantomData<S>);

impl<S: Single, const BF16: bool> Factor for Widened<S, BF16> {
    type Vector = S;
    const LANE_BYTES: usize = 2;

    #[inline(always)]
    unsafe fn load(from: *const u8, count: usize, _: usize) -> S {
        // SAFETY: the caller's contract.
        unsafe {
            let halves = S::load_halves(from.cast(), count);
            if BF16 { S::from_bf16(halves) } else { S::from_f16(halves) }
        }
    }
}

/// Pairs of `bf16` from neighbouring `k`, widened one after the other to meet an `f32` left-hand side.
pub struct WidenedPairs<S>(PhantomData<S>);

impl<S: Single> Factor for WidenedPairs<S> {
    type Vector = S;
    const LANE_BYTES: usize = 4;
    const PARTS: usize = 2;
    const PAIRS: bool = true;

    #[inline(always)]
    unsafe fn load(from: *const u8, count: usize, part: usize) -> S {
        // SAFETY: the caller's contract.
        let pairs = unsafe { S::load_some(from.cast(), count) };
        if part == 0 { pairs.shift_left(16) } else { pairs & pairs.constant_bits(0xffff_0000) }
    }
}

/// The same pairs, multiplied as they are by pairs from a `bf16` left-hand side.
#[cfg(target_arch = "x86_64")]
pub struct DotPairs<S>(PhantomData<S>);

#[cfg(target_arch = "x86_64")]
impl<S: Single> Factor for DotPairs<S> {
    type Vector = S;
    const LANE_BYTES: usize = 4;
    const PAIRS: bool = true;

    #[inline(always)]
    unsafe fn load(from: *const u8, count: usize, _: usize) -> S {
        // SAFETY: the caller's contract.
        unsafe { S::load_some(from.cast(), count) }
    }

    #[inline(always)]
    unsafe fn multiply_add(sums: S, left: S, right: S) -> S {
        // SAFETY: this factor is only chosen where the instruction is present.
        unsafe { sums.dot_pairs(left, right) }
    }

    #[inline(always)]
    unsafe fn half_step(left: *const u8, right: S) -> (S, S) {
        // SAFETY: the caller vouches for one value of the left-hand side.
        (right.constant_bits(unsafe { left.cast::<u16>().read() }.into()), right & right.constant_bits(0xffff))
    }
}

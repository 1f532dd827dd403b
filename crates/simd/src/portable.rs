//! Vectors in plain Rust, for any processor. The compiler turns most of this into its baseline vector instructions.

use std::array::from_fn;

use half::f16;

use crate::{Float, Single, Vector};

/// `N` lanes of `T`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Portable<T, const N: usize>([T; N]);

impl<T: Float, const N: usize> Portable<T, N> {
    #[inline(always)]
    fn each(self, function: impl Fn(T) -> T) -> Self {
        Self(from_fn(|lane| function(self.0[lane])))
    }
}

macro_rules! lane_operators {
    (|$a:ident, $b:ident| $($Trait:ident $method:ident $body:expr;)+) => {$(
        impl<T: Float, const N: usize> std::ops::$Trait for Portable<T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..N {
                    let ($a, $b) = (self.0[lane], other.0[lane]);
                    self.0[lane] = $body;
                }
                self
            }
        }
    )+};
}

lane_operators! {
    |a, b|
    Add add a + b;
    Sub sub a - b;
    Mul mul a * b;
    Div div a / b;
    BitAnd bitand T::from_bits(a.to_bits() & b.to_bits());
    BitOr bitor T::from_bits(a.to_bits() | b.to_bits());
    BitXor bitxor T::from_bits(a.to_bits() ^ b.to_bits());
}

impl<T: Float, const N: usize> Vector for Portable<T, N> {
    type Elem = T;
    type Mask = [bool; N];
    const REGISTERS: usize = 16;

    #[inline(never)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        self.each(T::sqrt)
    }

    #[inline(always)]
    fn floor(self) -> Self {
        self.each(T::floor)
    }

    #[inline(always)]
    fn round(self) -> Self {
        // Without SSE4, `round_ties_even` is a call for each lane. From `whole` up there is no room for a fraction.
        let (magnitude, whole) = (self.abs(), self.constant((1u64 << T::FRACTION_BITS) as f64));
        ((magnitude + whole - whole) | (self & self.constant(-0.0))).select(magnitude.lt(whole), self)
    }

    #[inline(always)]
    fn lt(self, other: Self) -> [bool; N] {
        from_fn(|lane| self.0[lane] < other.0[lane])
    }

    #[inline(always)]
    fn eq(self, other: Self) -> [bool; N] {
        from_fn(|lane| self.0[lane] == other.0[lane])
    }

    #[inline(always)]
    fn mask_bits(self, mask: [bool; N]) -> u32 {
        mask.iter().rev().fold(0, |bits, &set| bits << 1 | u32::from(set))
    }

    #[inline(always)]
    fn select(self, mask: [bool; N], other: Self) -> Self {
        Self(from_fn(|lane| if mask[lane] { self.0[lane] } else { other.0[lane] }))
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        self.each(|lane| T::from_bits(lane.to_bits() << bits))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        self.each(|lane| T::from_bits(lane.to_bits() >> bits))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let from = |first: usize| Self(from_fn(|lane| [self, other][lane % 2].0[first + lane / 2]));
        (from(0), from(N / 2))
    }

    #[inline(always)]
    fn swap_pairs(self) -> Self {
        Self(from_fn(|lane| self.0[lane ^ 1]))
    }
}

impl<const N: usize> Single for Portable<f32, N> {
    type Halves = [u16; N];

    #[inline(always)]
    unsafe fn from_f16(halves: [u16; N]) -> Self {
        // A call, since this is long enough to bloat every matrix tile.
        #[inline(never)]
        fn widen<const N: usize>(halves: [u16; N]) -> [f32; N] {
            halves.map(|bits| f16::from_bits(bits).to_f32())
        }
        Self(widen(halves))
    }

    #[inline(always)]
    unsafe fn from_bf16(halves: [u16; N]) -> Self {
        Self(halves.map(|bits| f32::from_bits(u32::from(bits) << 16)))
    }

    #[inline(always)]
    fn to_f16(self) -> [u16; N] {
        self.0.map(|lane| f16::from_f32(lane).to_bits())
    }

    #[inline(always)]
    fn upper_halves(self) -> [u16; N] {
        self.0.map(|lane| (lane.to_bits() >> 16) as u16)
    }

    #[inline(always)]
    fn add_bits(self, other: Self) -> Self {
        Self(from_fn(|lane| f32::from_bits(self.0[lane].to_bits().wrapping_add(other.0[lane].to_bits()))))
    }
}

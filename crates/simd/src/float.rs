//! The two types that vectors hold.

use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::math::Coefficients;

/// `f32` or `f64`.
#[allow(missing_docs)] // The methods are those of the same name in `std`.
pub trait Float:
    Copy
    + Debug
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Into<f64>
    + Coefficients
    + Send
    + Sync
{
    /// The number of stored bits in the significand.
    const FRACTION_BITS: u32;
    /// What is added to an exponent to store it.
    const EXPONENT_BIAS: u32;
    /// The largest finite value.
    const LARGEST: f64;

    /// The nearest value.
    fn of(value: f64) -> Self;
    /// The value with these low bits.
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
}

macro_rules! floats {
    ($($float:ident),+) => {$(
        impl Float for $float {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = $float::MAX_EXP as u32 - 1;
            const LARGEST: f64 = $float::MAX as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as _
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $float::from_bits(bits as _)
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                $float::to_bits(self).into()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                $float::sqrt(self)
            }

            #[inline(always)]
            fn floor(self) -> Self {
                $float::floor(self)
            }
        }
    )+};
}

floats!(f32, f64);

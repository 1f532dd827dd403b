//! The types of indices and of values.

use std::hash::Hash;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use polykern_core::{Complex, Element};

/// `u32` or `u64`. Valid indices fit the signed type of the same width, so signed arrays are read as these too.
pub trait Index: Element + Ord + Hash {
    /// The largest index or count.
    const LIMIT: usize;
    /// What marks padding in ELL.
    const PADDING: Self;

    /// The index of this number, which is at most [`LIMIT`](Self::LIMIT).
    fn of(number: usize) -> Self;
    /// The number.
    fn get(self) -> usize;
}

macro_rules! indices {
    ($($unsigned:ty, $signed:ty;)+) => {$(
        impl Index for $unsigned {
            const LIMIT: usize = <$signed>::MAX as usize;
            const PADDING: Self = Self::MAX;

            #[inline(always)]
            fn of(number: usize) -> Self {
                number as Self
            }

            #[inline(always)]
            fn get(self) -> usize {
                self as usize
            }
        }
    )+};
}

indices!(u32, i32; u64, i64;);

/// `f32`, `f64`, or a complex number of either.
pub trait Value:
    Element + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self> + AddAssign + SubAssign
{
    /// Whether it has two parts.
    const IS_COMPLEX: bool;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// The nearest value to a real number.
    fn of(real: f64) -> Self;
    /// The real part.
    fn real(self) -> f64;
    /// The complex conjugate.
    fn conj(self) -> Self;
    /// The magnitude.
    fn magnitude(self) -> f64;
    /// Whether no part is infinite or NaN.
    fn is_finite(self) -> bool;
    /// The quotient. A complex one does not overflow in its intermediate steps.
    fn over(self, divisor: Self) -> Self;
    /// The representation, by which zeros differ in sign and NaN equals itself.
    fn bits(self) -> [u64; 2];
}

macro_rules! values {
    ($($real:ty),+) => {$(
        impl Value for $real {
            const IS_COMPLEX: bool = false;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            values! { @inline
                fn of(real: f64) -> Self { real as Self }
                fn real(self) -> f64 { self.into() }
                fn conj(self) -> Self { self }
                fn magnitude(self) -> f64 { self.abs().into() }
                fn is_finite(self) -> bool { <$real>::is_finite(self) }
                fn over(self, divisor: Self) -> Self { self / divisor }
                fn bits(self) -> [u64; 2] { [self.to_bits().into(), 0] }
            }
        }

        impl Value for Complex<$real> {
            const IS_COMPLEX: bool = true;
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);

            values! { @inline
                fn of(real: f64) -> Self { Self::new(real as $real, 0.0) }
                fn real(self) -> f64 { self.re.into() }
                fn conj(self) -> Self { Self::new(self.re, -self.im) }
                fn magnitude(self) -> f64 { f64::from(self.re).hypot(self.im.into()) }
                fn is_finite(self) -> bool { self.re.is_finite() && self.im.is_finite() }
                fn over(self, divisor: Self) -> Self {
                    let scale = divisor.re.abs().max(divisor.im.abs());
                    let unit = divisor.unscale(scale);
                    (self.unscale(scale) * Value::conj(unit)).unscale(unit.norm_sqr())
                }
                fn bits(self) -> [u64; 2] { [self.re.to_bits().into(), self.im.to_bits().into()] }
            }
        }
    )+};
    (@inline $(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)+) => {
        $(#[inline(always)] fn $name($($parameters)*) -> $result $body)+
    };
}

values!(f32, f64);

/// Evaluates `$body` with `$I` standing for the [`Index`] that is as wide as `$dtype`.
#[macro_export]
macro_rules! with_index {
    ($dtype:expr, $I:ident => $body:expr) => {
        if $dtype.size() == 4 {
            type $I = u32;
            $body
        } else {
            type $I = u64;
            $body
        }
    };
}

/// Evaluates `$body` with `$T` standing for the [`Value`] that `$dtype` names.
#[macro_export]
macro_rules! with_value {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            polykern_core::DType::F32 => $crate::with_value!(@ $T = f32 => $body),
            polykern_core::DType::F64 => $crate::with_value!(@ $T = f64 => $body),
            polykern_core::DType::C32 => $crate::with_value!(@ $T = polykern_core::Complex32 => $body),
            _ => $crate::with_value!(@ $T = polykern_core::Complex64 => $body),
        }
    };
    (@ $T:ident = $type:ty => $body:expr) => {{
        type $T = $type;
        $body
    }};
}

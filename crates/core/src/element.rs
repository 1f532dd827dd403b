//! The Rust types behind each [`DType`], and single values of any of them.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Complex, Complex64, DType, bf16, f16, with_element};

/// An `f64` that compares and hashes by its bits, so that settings which hold one can key a cache.
#[derive(Clone, Copy, Debug)]
pub struct Real(pub f64);

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// One value, held exactly in the widest type of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(Real),
    Complex(Real, Real),
}

impl Scalar {
    /// The value as an element. This defines every cast in Polykern: floats round to nearest even, integers wrap,
    /// a float becomes an integer by truncating and saturating (NaN gives 0), a complex number becomes real by
    /// dropping its imaginary part, and anything but zero is true.
    #[inline(always)]
    pub fn to<T: Element>(self) -> T {
        T::from_scalar(self)
    }

    /// The value that a cast to `dtype` leaves.
    pub fn cast(self, dtype: DType) -> Self {
        with_element!(dtype, T => self.to::<T>().to_scalar())
    }
}

impl<T: Element> From<T> for Scalar {
    #[inline(always)]
    fn from(value: T) -> Self {
        value.to_scalar()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Uint(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{:?}", value.0),
            Self::Complex(..) => self.to::<Complex64>().fmt(f),
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold.
pub trait Element: Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static + sealed::Sealed {
    /// The run-time name of this type.
    const DTYPE: DType;

    /// The value, exactly.
    fn to_scalar(self) -> Scalar;

    /// The cast that [`Scalar::to`] describes.
    fn from_scalar(value: Scalar) -> Self;
}

macro_rules! element {
    ($rust:ty, $dtype:ident, |$element:ident| $to:expr, |$scalar:ident| $from:expr) => {
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                let $element = self;
                $to
            }

            #[inline(always)]
            fn from_scalar($scalar: Scalar) -> Self {
                $from
            }
        }
    };
}

macro_rules! primitive_elements {
    ($($rust:ty, $dtype:ident, |$element:ident| $to:expr;)+) => {$(
        element!($rust, $dtype, |$element| $to, |value| match value {
            Scalar::Bool(x) => u8::from(x) as $rust,
            Scalar::Int(x) => x as $rust,
            Scalar::Uint(x) => x as $rust,
            Scalar::Float(x) | Scalar::Complex(x, _) => x.0 as $rust,
        });
    )+};
}

primitive_elements! {
    u8, U8, |x| Scalar::Uint(x.into());
    u16, U16, |x| Scalar::Uint(x.into());
    u32, U32, |x| Scalar::Uint(x.into());
    u64, U64, |x| Scalar::Uint(x);
    i8, I8, |x| Scalar::Int(x.into());
    i16, I16, |x| Scalar::Int(x.into());
    i32, I32, |x| Scalar::Int(x.into());
    i64, I64, |x| Scalar::Int(x);
    f32, F32, |x| Scalar::Float(Real(x.into()));
    f64, F64, |x| Scalar::Float(Real(x));
}

element!(bool, Bool, |x| Scalar::Bool(x), |value| value.to::<Complex64>() != Complex64::ZERO);
element!(f16, F16, |x| x.to_f32().to_scalar(), |value| f16::from_f32(round_to_odd(value.to())));
element!(bf16, BF16, |x| x.to_f32().to_scalar(), |value| bf16::from_f32(round_to_odd(value.to())));
element!(Complex<f32>, C32, |x| Scalar::Complex(Real(x.re.into()), Real(x.im.into())), |value| complex(value));
element!(Complex<f64>, C64, |x| Scalar::Complex(Real(x.re), Real(x.im)), |value| complex(value));

#[inline(always)]
fn complex<T: Element>(value: Scalar) -> Complex<T> {
    match value {
        Scalar::Complex(_, imaginary) => Complex::new(value.to(), Scalar::Float(imaginary).to()),
        _ => Complex::new(value.to(), T::default()),
    }
}

/// Narrows so that rounding the result once more, to 16 bits, gives what rounding `x` directly would.
#[inline(always)]
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(toward_zero | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_to_16_bits_rounds_once() {
        let just_above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(Scalar::from(just_above_a_tie).to::<f16>().to_f64(), 1.0 + 2f64.powi(-10));
        assert_eq!(Scalar::from(1e300).to::<bf16>(), bf16::INFINITY);
        assert_eq!(Scalar::from(-1e-300).to::<bf16>().to_bits(), bf16::NEG_ZERO.to_bits());
    }

    #[test]
    fn floats_saturate_and_integers_wrap() {
        assert_eq!(Scalar::from(300.7).to::<u8>(), 255);
        assert_eq!(Scalar::from(f32::NAN).to::<i32>(), 0);
        assert_eq!(Scalar::from(300).to::<u8>(), 44);
        assert!(Scalar::from(f32::NAN).to::<bool>());
    }
}

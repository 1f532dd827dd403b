//! Element types as run-time values, and how they combine.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, error};

/// The type of a tensor's elements. The codes are stable, and new types are appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    /// A complex number made of two `f32`.
    C32,
    /// A complex number made of two `f64`.
    C64,
}

use DType::*;

impl DType {
    /// Every type.
    pub const ALL: [Self; 15] = [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C32, C64];

    /// The size of one element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 | C32 => 8,
            C64 => 16,
        }
    }

    /// The name that [`Display`](fmt::Display) prints and [`FromStr`] reads.
    pub const fn name(self) -> &'static str {
        ["bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "c32", "c64"]
            [self as usize]
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, C32 | C64)
    }

    /// The type that arithmetic on this one is done in: `f32` for the 16-bit floats, otherwise the type itself.
    pub const fn compute(self) -> Self {
        match self {
            F16 | BF16 => F32,
            other => other,
        }
    }

    /// The type of the parts of a complex type; any other type itself.
    pub const fn real(self) -> Self {
        match self {
            C32 => F32,
            C64 => F64,
            other => other,
        }
    }

    /// The type that a quotient or a function such as `exp` has for arguments of this type.
    pub const fn inexact(self) -> Self {
        match self {
            Bool | U8 | I8 | U16 | I16 => F32,
            U32 | I32 | U64 | I64 => F64,
            other => other,
        }
    }

    /// Orders the kinds of number: bool, integer, float, complex.
    pub(crate) const fn category(self) -> u8 {
        self.is_integer() as u8 + 2 * self.is_float() as u8 + 3 * self.is_complex() as u8
    }

    /// Whether a value may be stored as `to` with no explicit cast: rounding is allowed, a lower kind is not.
    pub const fn can_store_as(self, to: Self) -> bool {
        self.category() <= to.category()
    }

    /// The smallest type that holds values of both, by NumPy's rules. `f16` with `bf16` gives `f32`.
    pub fn promote(self, other: Self) -> Self {
        let (low, high) = if (self as u8) < other as u8 { (self, other) } else { (other, self) };
        match (low, high) {
            _ if low == high || low == Bool => high,
            (U64, I8 | I16 | I32 | I64) => F64,
            (U32, I8 | I16 | I32) => I64,
            (U16, I8 | I16) => I32,
            (U8, I8) => I16,
            (U8 | I8, _) => high,
            _ if high.is_integer() => high,
            (_, F16 | BF16 | F32) => low.inexact().compute(),
            (_, C32) if low.inexact() == F64 => C64,
            _ => high,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            error!(Type, "unknown element type {name:?}; expected one of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// Evaluates `$body` with `$T` standing for the Rust type of a [`DType`].
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!($dtype, $T => $body; Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16,
            I32 i32, I64 i64, F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64, C32 $crate::Complex32,
            C64 $crate::Complex64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $rust:ty),+) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })+
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_follows_numpy() {
        let table = [
            (Bool, I8, I8),
            (U8, I8, I16),
            (U8, I32, I32),
            (U32, I16, I64),
            (U64, I8, F64),
            (U16, U64, U64),
            (I8, F16, F16),
            (I16, F16, F32),
            (I32, F32, F64),
            (F16, BF16, F32),
            (BF16, F64, F64),
            (F64, C32, C64),
            (I16, C32, C32),
        ];
        for (a, b, expected) in table {
            assert_eq!((a.promote(b), b.promote(a)), (expected, expected), "{a} with {b}");
        }
    }

    #[test]
    fn names_and_sizes_match_the_rust_types() {
        for dtype in DType::ALL {
            assert_eq!(dtype.name().parse(), Ok(dtype));
            assert_eq!(
                with_element!(dtype, T => (<T as crate::Element>::DTYPE, size_of::<T>())),
                (dtype, dtype.size())
            );
        }
    }
}

//! The two kinds of number that linear algebra is done in.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use polykern_core::{Complex64, Element};

/// `f64` or `c64`. Real values cannot be computed as complex ones, since an infinity times their zero part is NaN.
pub trait Number: Element + From<f64> + Sum + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn complex(self) -> Complex64 {
        self.to_scalar().to()
    }

    fn conj(self) -> Self {
        Complex64::conj(&self.complex()).to_scalar().to()
    }

    fn magnitude(self) -> f64 {
        self.complex().norm()
    }

    /// The quotient.
    fn over(self, divisor: Self) -> Self;
}

impl Number for f64 {
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Number for Complex64 {
    /// Both are first scaled, exactly, so that the square of the divisor stays in range.
    fn over(self, divisor: Self) -> Self {
        let (_, exponent) = libm::frexp(divisor.re.abs().max(divisor.im.abs()));
        let scaled = |z: Self| Self::new(libm::scalbn(z.re, -exponent), libm::scalbn(z.im, -exponent));
        scaled(self) / scaled(divisor)
    }
}

/// The instance of a generic function for the kind of number that `$operand` holds.
macro_rules! in_kind_of {
    ($operand:expr, $($function:ident)::+) => {
        if $operand.dtype().is_complex() { $($function)::+::<polykern_core::Complex64> } else { $($function)::+::<f64> }
    };
}

pub(crate) use in_kind_of;

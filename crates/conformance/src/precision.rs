//! The constants that error bounds are made of.

use polykern::DType;

/// What arithmetic is done in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn of(dtype: DType) -> Self {
        if dtype.real() == DType::F64 { Self::Double } else { Self::Single }
    }

    /// The unit roundoff, which the operators' documentation calls `u`. A unit in the last place is at most `2 * u`.
    pub fn unit(self) -> f64 {
        match self {
            Self::Single => f64::from(f32::EPSILON) / 2.0,
            Self::Double => f64::EPSILON / 2.0,
        }
    }

    /// The smallest subnormal: what one operation can lose to underflow.
    pub fn underflow(self) -> f64 {
        match self {
            Self::Single => f32::from_bits(1).into(),
            Self::Double => f64::from_bits(1),
        }
    }

    /// The magnitude below which the results of `exp` and its kin have no relative bound.
    pub fn tiny(self) -> f64 {
        match self {
            Self::Single => 1e-35,
            Self::Double => 1e-300,
        }
    }

    /// The error of a sum of `count` random terms in any order, relative to the sum of their magnitudes. Roundings
    /// cancel like a random walk, and this is over six standard deviations of it. The worst case, `count * u`, would
    /// hide a dropped term in a long row.
    pub fn summing(self, count: usize) -> f64 {
        2.0 * (count as f64).sqrt() * self.unit()
    }
}

/// As [`Precision::summing`], for `count` products of `dtype`. Each part of a complex product is a sum of two.
pub fn summing_products(dtype: DType, count: usize) -> f64 {
    Precision::of(dtype).summing(if dtype.is_complex() { 2 * count } else { count })
}

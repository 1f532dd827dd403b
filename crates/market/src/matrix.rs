//! Matrices as plain arrays.

use std::fmt;
use std::ops::AddAssign;

use polykern_core::Complex64;

use crate::{Field, Symmetry};

/// A matrix as a list of entries, in the order of its file.
///
/// An entry that the symmetry implies comes right after its original. Stored zeros and duplicates are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Entries {
    /// Rows and columns.
    pub shape: [usize; 2],
    /// Where each entry is.
    pub indices: Indices,
    /// What each entry is.
    pub values: Values,
}

/// A matrix with all its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    /// Rows and columns.
    pub shape: [usize; 2],
    /// Column by column.
    pub values: Values,
}

/// Rows and columns, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Indices {
    /// Both sizes and the number of entries fit 32 bits.
    I32 { rows: Vec<i32>, cols: Vec<i32> },
    /// One of them may not.
    I64 { rows: Vec<i64>, cols: Vec<i64> },
}

/// The values of a matrix.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// From a real, integer or pattern file.
    Real(Vec<f64>),
    /// From a complex file.
    Complex(Vec<Complex64>),
}

/// `i32` or `i64`.
pub trait Index: Copy + Send + Sync + Default + fmt::Display + TryInto<usize> {
    /// The same number, which the caller knows to fit.
    fn narrow(index: usize) -> Self;

    /// Forgets the type.
    fn wrap(rows: Vec<Self>, cols: Vec<Self>) -> Indices;
}

macro_rules! index {
    ($type:ty, $variant:ident) => {
        impl Index for $type {
            #[inline]
            fn narrow(index: usize) -> Self {
                index as Self
            }

            fn wrap(rows: Vec<Self>, cols: Vec<Self>) -> Indices {
                Indices::$variant { rows, cols }
            }
        }
    };
}

index!(i32, I32);
index!(i64, I64);

/// `f64` or `Complex64`.
pub trait Value: Copy + Send + Sync + AddAssign + Default + PartialEq + Into<Complex64> {
    /// The field that holds any value of this type.
    const FIELD: Field;

    /// The same number, whose imaginary part the caller knows to be zero if this type has none.
    fn narrow(value: Complex64) -> Self;

    /// Forgets the type.
    fn wrap(values: Vec<Self>) -> Values;

    /// The value on the other side of the diagonal.
    #[inline]
    fn mirrored(self, symmetry: Symmetry) -> Self {
        let Complex64 { re, im } = self.into();
        // Subtraction, because negation would turn each stored zero into -0.
        match symmetry {
            Symmetry::General | Symmetry::Symmetric => self,
            Symmetry::SkewSymmetric => Self::narrow(Complex64::new(0.0 - re, 0.0 - im)),
            Symmetry::Hermitian => Self::narrow(Complex64::new(re, 0.0 - im)),
        }
    }
}

impl Value for f64 {
    const FIELD: Field = Field::Real;

    #[inline]
    fn narrow(value: Complex64) -> Self {
        value.re
    }

    fn wrap(values: Vec<Self>) -> Values {
        Values::Real(values)
    }
}

impl Value for Complex64 {
    const FIELD: Field = Field::Complex;

    #[inline]
    fn narrow(value: Complex64) -> Self {
        value
    }

    fn wrap(values: Vec<Self>) -> Values {
        Values::Complex(values)
    }
}

//! Expressions that carry their own error bound.
//!
//! Each operation passes on the error of its arguments, as far as it can magnify it, and adds what
//! [`Map`](polykern::ops::Map) documents for it. The bound is an expression too, which the reference evaluates.

use std::ops;

use polykern::{DType, Expr, Result};

use crate::array::Array;
use crate::oracle;
use crate::precision::Precision;

#[derive(Clone)]
pub struct Bounded {
    pub value: Expr,
    /// How far a device's value can be from the exact one. `None` if it is exact.
    error: Option<Expr>,
    /// Whether the only error is that of rounding the last operation correctly, as the reference does too.
    rounded_once: bool,
    precision: Precision,
}

macro_rules! functions {
    ($($name:ident: $ulps:literal, $steepest:literal;)+) => {$(
        pub fn $name(&self) -> Self {
            self.function(self.value.$name(), $ulps.into(), |error| error * $steepest)
        }
    )+};
}

impl Bounded {
    pub fn exact(value: Expr, precision: Precision) -> Self {
        Self { value, error: None, rounded_once: false, precision }
    }

    pub fn with_error(value: Expr, error: Expr, precision: Precision) -> Self {
        Self { error: Some(error), ..Self::exact(value, precision) }
    }

    /// The first `count` inputs.
    pub fn inputs(count: usize, precision: Precision) -> Vec<Self> {
        (0..count).map(|input| Self::exact(Expr::input(input), precision)).collect()
    }

    /// An exact value to go with this one.
    pub fn beside(&self, value: impl Into<Expr>) -> Self {
        Self::exact(value.into(), self.precision)
    }

    /// The bound of each element, as an expression.
    pub fn error(&self) -> Expr {
        self.error.clone().unwrap_or_else(|| 0.0.into())
    }

    /// How far from the reference's each element of a result may be.
    pub fn bounds(&self, shape: &[usize], inputs: &[&Array]) -> Result<Vec<f64>> {
        match &self.error {
            Some(error) if !self.rounded_once => oracle::map(error, shape, inputs),
            _ => Ok(vec![0.0; shape.iter().product()]),
        }
    }

    // The units in the last place that each is documented to be within, and the largest slope that it has.
    functions! {
        tanh: 4.0, 1.0;
        erf: 4.0, 1.13;
        sigmoid: 4.0, 0.25;
        silu: 5.0, 1.1;
        gelu: 10.0, 1.13;
    }

    pub fn exp(&self) -> Self {
        self.function(self.value.exp(), 2.0.into(), |error| magnitude(&self.value.exp()) * error * error.exp())
    }

    pub fn log(&self) -> Self {
        self.function(self.value.log(), 2.0.into(), |error| error / (magnitude(&self.value) - error))
    }

    /// This is `x * sigmoid(z)`, as accurate as `silu` but for the roundings of the cubic `z`. Those come to three
    /// units, which the negative tail magnifies by `|z|`.
    pub fn gelu_tanh(&self) -> Self {
        let tail = magnitude(&self.value.min(0));
        let z = 1.6 * &tail + 0.0714 * &tail * &tail * &tail;
        self.function(self.value.gelu_tanh(), 6.0 + 3.0 * z, |error| error * 1.13)
    }

    pub fn sqrt(&self) -> Self {
        let root = self.value.sqrt();
        self.arithmetic(root.clone(), [self.error.as_ref().map(|error| error / magnitude(&root).max(error.sqrt()))])
    }

    pub fn abs(&self) -> Self {
        Self { value: self.value.abs(), ..self.clone() }
    }

    pub fn max(&self, other: &Self) -> Self {
        self.one_of(other, self.value.max(&other.value))
    }

    pub fn min(&self, other: &Self) -> Self {
        self.one_of(other, self.value.min(&other.value))
    }

    pub fn relu(&self) -> Self {
        self.max(&self.beside(0))
    }

    /// This value where `condition` holds, which must be exact, and `other` elsewhere.
    pub fn or_unless(&self, condition: &Expr, other: &Self) -> Self {
        self.one_of(other, condition.select(&self.value, &other.value))
    }

    fn one_of(&self, other: &Self, value: Expr) -> Self {
        let error = [&self.error, &other.error].into_iter().flatten().cloned().reduce(|a, b| a.max(b));
        Self { error, ..self.beside(value) }
    }

    /// A correctly rounded operation, and what its arguments' errors become.
    fn arithmetic<const N: usize>(&self, value: Expr, passed_on: [Option<Expr>; N]) -> Self {
        let rounded_once = passed_on.iter().all(Option::is_none);
        let rounding = magnitude(&value) * self.precision.unit() + self.precision.underflow();
        let error = passed_on.into_iter().flatten().fold(rounding, |sum, error| sum + error);
        Self { rounded_once, ..Self::with_error(value, error, self.precision) }
    }

    fn function(&self, value: Expr, ulps: Expr, pass_on: impl FnOnce(&Expr) -> Expr) -> Self {
        let (size, tiny) = (magnitude(&value), self.precision.tiny());
        let own = size.le(tiny).select(tiny, &size * ulps * (2.0 * self.precision.unit()));
        let error = self.error.as_ref().map_or(own.clone(), |error| &own + pass_on(error));
        Self::with_error(value, error, self.precision)
    }
}

fn magnitude(value: &Expr) -> Expr {
    value.cast(DType::F64).abs()
}

macro_rules! operators {
    ($($Trait:ident $method:ident |$a:ident, $b:ident| $passed_on:expr;)+) => {$(
        impl ops::$Trait<&Bounded> for &Bounded {
            type Output = Bounded;

            fn $method(self, other: &Bounded) -> Bounded {
                let ($a, $b) = (self, other);
                self.arithmetic(ops::$Trait::$method(&self.value, &other.value), $passed_on)
            }
        }

        impl ops::$Trait<&Bounded> for Bounded {
            type Output = Bounded;

            fn $method(self, other: &Bounded) -> Bounded {
                ops::$Trait::$method(&self, other)
            }
        }

        impl ops::$Trait<f64> for &Bounded {
            type Output = Bounded;

            fn $method(self, constant: f64) -> Bounded {
                ops::$Trait::$method(self, &self.beside(constant))
            }
        }
    )+};
}

operators! {
    Add add |a, b| [a.error.clone(), b.error.clone()];
    Sub sub |a, b| [a.error.clone(), b.error.clone()];
    Mul mul |a, b| [
        a.error.as_ref().map(|error| error * (magnitude(&b.value) + b.error())),
        b.error.as_ref().map(|error| error * magnitude(&a.value)),
    ];
    Div div |a, b| {
        let least = magnitude(&b.value) - b.error();
        let quotient = magnitude(&(&a.value / &b.value));
        [a.error.as_ref().map(|error| error / &least), b.error.as_ref().map(|error| error * quotient / &least)]
    };
}

impl ops::Neg for &Bounded {
    type Output = Bounded;

    fn neg(self) -> Bounded {
        Bounded { value: -&self.value, ..self.clone() }
    }
}

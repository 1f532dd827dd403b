//! The named element-wise operators. Each is one line: its type, its two functions, and its expression.

use polykern_core::expr::Expr;
use polykern_core::primitive::Operand;
use polykern_core::{DType, Desc, Result};

use super::{Map, check};
use crate::Operator;
use crate::operator::Lower;
use crate::plan::Program;

/// Makes `$Operator` stand for a [`Map`] of `$expr`, which is built only when planning.
macro_rules! lower_to_map {
    ($Operator:ident $name:ident |$this:pat_param, $($input:ident),+| $expr:expr) => {
        impl $Operator {
            fn map(&self, inputs: &[Operand]) -> Result<Map> {
                check::inputs(inputs, [$(stringify!($input)),+])?;
                let ($this, [$($input),+]) = (self, Expr::inputs());
                Ok(Map::new($expr))
            }
        }

        impl Operator for $Operator {}

        impl Lower for $Operator {
            fn name(&self) -> &'static str {
                stringify!($name)
            }

            fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
                self.map(inputs)?.infer(inputs)
            }

            fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
                program.lower(&self.map(inputs)?, outputs, inputs)
            }

            fn checks_outputs(&self) -> bool {
                true
            }

            fn in_place_output(&self) -> Option<usize> {
                Some(0)
            }
        }
    };
}

macro_rules! elementwise {
    ($($(#[$doc:meta])* $Operator:ident $name:ident $into:ident |$($input:ident),+| $expr:expr;)+) => {
        pub mod operators {
            use super::*;

            /// Converts every element to a type, as [`Scalar::to`](crate::Scalar::to) describes.
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub struct Cast(pub DType);

            lower_to_map!(Cast cast |Cast(dtype), x| x.cast(*dtype));

            $(
                $(#[$doc])*
                #[doc = concat!("\n\nInputs: ", stringify!($($input),+), ". In all else it is a [`Map`].")]
                #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
                pub struct $Operator;

                lower_to_map!($Operator $name |_, $($input),+| $expr);
            )+
        }

        pub mod functions {
            $(shorthand!($(#[$doc])* $name, $into ($($input),+) => super::operators::$Operator);)+
        }
    };
}

elementwise! {
    /// `a + b`, element by element.
    Add add add_into |a, b| a + b;
    /// `a - b`, element by element.
    Sub sub sub_into |a, b| a - b;
    /// `a * b`, element by element.
    Mul mul mul_into |a, b| a * b;
    /// `a / b`, element by element. Integers give floats.
    Div div div_into |a, b| a / b;
    /// The smaller of each pair, or NaN if either is.
    Minimum minimum minimum_into |a, b| a.min(b);
    /// The larger of each pair, or NaN if either is.
    Maximum maximum maximum_into |a, b| a.max(b);
    /// `a == b`, element by element.
    Equal equal equal_into |a, b| a.equal(b);
    /// `a != b`, element by element.
    NotEqual not_equal not_equal_into |a, b| a.not_equal(b);
    /// `a < b`, element by element.
    Less less less_into |a, b| a.lt(b);
    /// `a <= b`, element by element.
    LessEqual less_equal less_equal_into |a, b| a.le(b);
    /// `a > b`, element by element.
    Greater greater greater_into |a, b| a.gt(b);
    /// `a >= b`, element by element.
    GreaterEqual greater_equal greater_equal_into |a, b| a.ge(b);
    /// `a` where `condition` is not zero, otherwise `b`.
    Select select select_into |condition, a, b| condition.select(a, b);
    /// `x` limited to `low..=high`. NaN stays NaN.
    Clamp clamp clamp_into |x, low, high| x.clamp(low, high);
    /// `-x`.
    Neg neg neg_into |x| -x;
    /// The magnitude of each element.
    Abs abs abs_into |x| x.abs();
    /// The square root of each element.
    Sqrt sqrt sqrt_into |x| x.sqrt();
    /// `e^x`.
    Exp exp exp_into |x| x.exp();
    /// The natural logarithm of each element.
    Log log log_into |x| x.log();
    /// The hyperbolic tangent of each element.
    Tanh tanh tanh_into |x| x.tanh();
    /// The error function of each element.
    Erf erf erf_into |x| x.erf();
    /// `1 / (1 + e^-x)`.
    Sigmoid sigmoid sigmoid_into |x| x.sigmoid();
    /// `max(x, 0)`. NaN stays NaN.
    Relu relu relu_into |x| x.relu();
    /// GELU in its exact form, with `erf`.
    Gelu gelu gelu_into |x| x.gelu();
    /// GELU in its `tanh` approximation.
    GeluTanh gelu_tanh gelu_tanh_into |x| x.gelu_tanh();
    /// `x * sigmoid(x)`.
    Silu silu silu_into |x| x.silu();
    /// `silu(gate) * up`.
    Swiglu swiglu swiglu_into |gate, up| gate.swiglu(up);
}

//! What dense and sparse products do to their sums before storing them.

use polykern_core::expr::{self, Expr};
use polykern_core::primitive::{Epilogue, Operand};
use polykern_core::{Complex64, DType, Real, Result, Scalar};

use super::check;

/// `steps(alpha * sum + beta * output, ..)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finish {
    pub alpha: Scalar,
    pub beta: Scalar,
    /// Its input 0 is the scaled sum, and the others are the extra inputs.
    pub steps: Option<Expr>,
    pub extra_inputs: usize,
}

fn is(factor: Scalar, value: f64) -> bool {
    factor.to::<Complex64>() == value.into()
}

impl Finish {
    pub const NOTHING: Self =
        Self { alpha: Scalar::Float(Real(1.0)), beta: Scalar::Float(Real(0.0)), steps: None, extra_inputs: 0 };

    pub fn reads_output(&self) -> bool {
        !is(self.beta, 0.0)
    }

    /// All of it as one formula, for sums of type `product`; `None` if they are stored as they are.
    pub fn bind(&self, product: DType, output: &Operand, extras: &[Operand]) -> Result<Option<Epilogue>> {
        if is(self.alpha, 1.0) && !self.reads_output() && self.steps.is_none() && output.dtype() == product {
            return Ok(None);
        }
        let extras = extras.iter().map(|input| check::broadcast("an epilogue input", input, output.shape()));
        let mut extras = extras.collect::<Result<Vec<_>>>()?;
        let scaled = |input, factor| if is(factor, 1.0) { Expr::input(input) } else { Expr::input(input) * factor };
        let mut sum = scaled(0, self.alpha);
        if self.reads_output() {
            extras.push(*output);
            sum = sum + scaled(extras.len(), self.beta);
        }
        let result = match &self.steps {
            Some(steps) => steps.substitute(|input| if input == 0 { sum.clone() } else { Expr::input(input) }),
            None => sum,
        };
        let types: Vec<_> = [product].into_iter().chain(extras.iter().map(|extra| extra.dtype())).collect();
        let formula = expr::bind([(&result, output.dtype())], &types, output.rank())?;
        Ok(Some(Epilogue { formula, inputs: extras }))
    }
}

/// The builder methods of an operator with a field `finish`, whose factors are given as `$Factor`.
macro_rules! finish_methods {
    ($Factor:ty) => {
        /// Scales the product.
        #[must_use]
        pub fn alpha(mut self, alpha: $Factor) -> Self {
            self.finish.alpha = alpha.into();
            self
        }

        /// Adds this multiple of what the output held. With 0, the default, the output is not read, even if it is NaN.
        #[must_use]
        pub fn beta(mut self, beta: $Factor) -> Self {
            self.finish.beta = beta.into();
            self
        }

        /// Adds one more input, usually a row with a value for each of the output's columns.
        #[must_use]
        pub fn bias(self) -> Self {
            self.with(|y, bias| y + bias)
        }

        /// Adds one more input, usually of the output's shape. To add onto the output itself, use [`beta`](Self::beta).
        #[must_use]
        pub fn residual(self) -> Self {
            self.bias()
        }

        /// Applies a function to the result so far.
        #[must_use]
        pub fn then(mut self, function: impl FnOnce(Expr) -> Expr) -> Self {
            self.finish.steps = Some(function(self.finish.steps.unwrap_or_else(|| Expr::input(0))));
            self
        }

        /// Combines the result so far with one more input, which broadcasts to the output.
        #[must_use]
        pub fn with(mut self, function: impl FnOnce(Expr, Expr) -> Expr) -> Self {
            self.finish.extra_inputs += 1;
            let input = Expr::input(self.finish.extra_inputs);
            self.then(|y| function(y, input))
        }
    };
}

pub(crate) use finish_methods;

//! Softmax.

use polykern_core::primitive::{self, Operand};
use polykern_core::{Desc, Result, ensure};

use super::check;
use crate::Operator;
use crate::operator::Lower;
use crate::plan::Program;

/// `exp(x) / sum(exp(x))` along one axis, or its logarithm, without overflow. A row that holds NaN or plus infinity,
/// or only minus infinity, becomes all NaN.
///
/// Inputs: `x`. Outputs: one. It can work in place. A probability's relative error is a few `u` times one
/// more than the distance of its score from the row's highest, plus about `sqrt(n) * u` from summing `n` of them.
///
/// ```
/// use polykern::{Operator, View, ops::Softmax};
///
/// let weights = Softmax::causal().call(&[&View::new(&[0.0f32; 4], [2, 2])?])?;
/// assert_eq!(weights.to_vec::<f32>()?, [1.0, 0.0, 0.5, 0.5]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    axis: isize,
    log: bool,
    causal: bool,
}

impl Softmax {
    /// Along `axis`.
    pub fn new(axis: isize) -> Self {
        Self { axis, log: false, causal: false }
    }

    /// Along the last axis of `[.., queries, keys]` scores, where the queries are the last of the keys and each sees
    /// none after itself. Unseen scores have no effect, and get probability 0 even in a row that is NaN.
    pub fn causal() -> Self {
        Self { causal: true, ..Self::new(-1) }
    }

    /// Gives logarithms of the probabilities.
    #[must_use]
    pub fn log(self) -> Self {
        Self { log: true, ..self }
    }
}

impl Operator for Softmax {}

impl Lower for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let [x] = check::inputs(inputs, ["x"])?;
        Ok(vec![Desc::new(x.dtype(), x.shape())?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (x, output) = (&inputs[0], &outputs[0]);
        check::one_precision([("x", Some(x)), ("the output", Some(output))])?;
        let square_or_wide = matches!(x.shape(), [.., queries, keys] if queries <= keys);
        ensure!(!self.causal || square_or_wide, Shape, "expected no more queries than keys, got {}", x.desc);
        let axis = x.axis(self.axis)?;
        let axis_last = |desc: &Desc| desc.swap_axes(axis, desc.rank() - 1);
        let (output, input) = (output.view(axis_last)?, x.view(axis_last)?);
        program.push(primitive::Softmax { log: self.log, causal: self.causal, output, input })
    }

    fn in_place_output(&self) -> Option<usize> {
        Some(0)
    }
}

shorthand! {
    /// Softmax along `axis`. See [`Softmax`].
    softmax, softmax_into (x; axis: isize) => Softmax::new(axis)
}

shorthand! {
    /// The logarithm of softmax along `axis`. See [`Softmax`].
    log_softmax, log_softmax_into (x; axis: isize) => Softmax::new(axis).log()
}

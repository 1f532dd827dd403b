//! RMS norm and layer norm.

use polykern_core::primitive::{self, Norm, Operand, Residual};
use polykern_core::{Desc, Real, Result, ensure, error};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Operator, Tensor, TensorRef};

/// Normalises each row along the last axis: `norm(x + addend) * weight + bias`, where all but `x` are optional.
///
/// Inputs: `x`, then whichever of addend, weight and bias are asked for, in that order; they broadcast to `x`.
/// Outputs: the result, then with an addend the sum. In place, `x` becomes the result, or with an addend the sum.
///
/// Operands are all `f64`, or any mix of `f32`, `f16` and `bf16`. The variance is taken about the mean, in a second
/// pass, so a large offset costs no accuracy beyond its own rounding. A row of `n` values adds the error of its
/// sums, about `sqrt(n) * u`, to a few `u` of each result.
///
/// ```
/// use polykern::View;
///
/// let y = polykern::rms_norm(&View::new(&[2.0f32, -2.0], [1, 2])?, &View::new(&[1.0f32, 3.0], [2])?, 0.0)?;
/// assert_eq!(y.to_vec::<f32>()?, [1.0, -3.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Normalize {
    norm: Norm,
    epsilon: Real,
    addend: bool,
    weight: bool,
    bias: bool,
}

impl Normalize {
    /// `x / sqrt(mean(x^2) + epsilon)`.
    pub fn rms(epsilon: f64) -> Self {
        Self { norm: Norm::Rms, epsilon: Real(epsilon), addend: false, weight: false, bias: false }
    }

    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`.
    pub fn layer(epsilon: f64) -> Self {
        Self { norm: Norm::Layer, ..Self::rms(epsilon) }
    }

    /// Adds another input to `x` first, and stores that sum as a second output.
    #[must_use]
    pub fn residual(self) -> Self {
        Self { addend: true, ..self }
    }

    /// Multiplies the normalised values by an input.
    #[must_use]
    pub fn weight(self) -> Self {
        Self { weight: true, ..self }
    }

    /// Adds an input last.
    #[must_use]
    pub fn bias(self) -> Self {
        Self { bias: true, ..self }
    }

    fn inputs(&self, inputs: &[Operand]) -> Result<[Option<Operand>; 4]> {
        let roles = [("x", true), ("addend", self.addend), ("weight", self.weight), ("bias", self.bias)];
        let mut operands = check::optional_inputs(inputs, roles)?;
        inputs[0].axis(-1)?;
        for ((name, _), operand) in roles.iter().zip(&mut operands) {
            *operand = operand.map(|operand| check::broadcast(name, &operand, inputs[0].shape())).transpose()?;
        }
        Ok(operands)
    }
}

impl Operator for Normalize {}

impl Lower for Normalize {
    fn name(&self) -> &'static str {
        if self.norm == Norm::Rms { "rms_norm" } else { "layer_norm" }
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        self.inputs(inputs)?;
        Ok(vec![Desc::new(inputs[0].dtype(), inputs[0].shape())?; 1 + usize::from(self.addend)])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let [x, addend, weight, bias] = self.inputs(inputs)?;
        let epsilon = self.epsilon.0;
        ensure!(
            epsilon >= 0.0 && epsilon.is_finite(),
            Argument,
            "expected a finite epsilon of at least 0, got {epsilon}"
        );
        check::one_precision([
            ("x", x.as_ref()),
            ("addend", addend.as_ref()),
            ("weight", weight.as_ref()),
            ("bias", bias.as_ref()),
            ("the output", outputs.first()),
            ("the sum", outputs.get(1)),
        ])?;
        let residual = addend.map(|addend| Residual { addend, sum: outputs[1] });
        let (output, input) = (outputs[0], inputs[0]);
        program.push(primitive::Normalize { norm: self.norm, epsilon, output, input, residual, weight, bias })
    }

    fn in_place_output(&self) -> Option<usize> {
        Some(usize::from(self.addend))
    }
}

shorthand! {
    /// RMS norm along the last axis. See [`Normalize`].
    rms_norm, rms_norm_into (x, weight; epsilon: f64) => Normalize::rms(epsilon).weight()
}

shorthand! {
    /// Layer norm along the last axis. See [`Normalize`].
    layer_norm, layer_norm_into (x, weight, bias; epsilon: f64) => Normalize::layer(epsilon).weight().bias()
}

/// The RMS norm of `x + addend` along the last axis, and that sum. See [`Normalize`].
pub fn add_rms_norm(x: &TensorRef, addend: &TensorRef, weight: &TensorRef, epsilon: f64) -> Result<[Tensor; 2]> {
    let outputs = Normalize::rms(epsilon).residual().weight().call_all(&[x, addend, weight])?;
    outputs.try_into().map_err(|outputs| error!(Backend, "rms_norm: expected 2 outputs, got {outputs:?}"))
}

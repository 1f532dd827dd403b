//! Rotary position embedding.

use polykern_core::primitive::{self, Operand, Pairing};
use polykern_core::{DType, Desc, Result, ensure};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Device, Operator, Tensor};

/// Turns pairs of each head's values by angles that depend on the token's position.
///
/// Inputs: `x` as `[batch, tokens, heads, d]` or `[tokens, heads, d]`; integer positions that broadcast to
/// `[batch, tokens]`; and tables of cosines and of sines, `[positions, pairs]`, as [`rope_tables`](crate::rope_tables)
/// makes them. Values after the first `2 * pairs` are copied. Outputs: one. It can work in place.
///
/// A position outside the tables is an error. Each result is within `3 * u` of the length of its pair.
///
/// ```
/// use polykern::{Device, Pairing, View};
///
/// let [cos, sin] = polykern::rope_tables(&Device::cpu()?, 128, &polykern::rope_frequencies(2, 10_000.0))?;
/// let x = View::new(&[1.0f32, 0.0], [1, 1, 2])?;
/// let turned = polykern::rope(&x, &View::new(&[1u32], [1])?, &cos, &sin, Pairing::Halves)?;
/// assert_eq!(turned.to_vec::<f32>()?, [1f64.cos() as f32, 1f64.sin() as f32]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rope(pub Pairing);

impl Operator for Rope {}

impl Lower for Rope {
    fn name(&self) -> &'static str {
        "rope"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let [x, ..] = check::inputs(inputs, ["x", "positions", "cos", "sin"])?;
        Ok(vec![Desc::new(x.dtype(), x.shape())?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (cos, sin) = (inputs[2], inputs[3]);
        let (input, shape @ [batch, tokens, _, d]) = check::with_rank("x", &inputs[0], 3)?;
        let output = outputs[0].broadcast(&shape)?;
        check::one_precision([
            ("x", Some(&input)),
            ("cos", Some(&cos)),
            ("sin", Some(&sin)),
            ("the output", Some(&output)),
        ])?;
        let fits = matches!(cos.shape(), [_, pairs] if *pairs <= d / 2) && cos.shape() == sin.shape();
        ensure!(
            fits,
            Shape,
            "expected two tables of [positions, at most {}], got {} and {}",
            d / 2,
            cos.desc,
            sin.desc
        );
        let positions = check::integers("the positions", &inputs[1], &[batch, tokens])?;
        program.push(primitive::Rotary { pairing: self.0, output, input, positions, cos, sin })
    }

    fn in_place_output(&self) -> Option<usize> {
        Some(0)
    }
}

shorthand! {
    /// Rotary position embedding. See [`Rope`].
    rope, rope_into (x, positions, cos, sin; pairing: Pairing) => Rope(pairing)
}

/// The usual angle per position of each of `width / 2` pairs: `base^(-2 * i / width)`.
pub fn rope_frequencies(width: usize, base: f64) -> Vec<f64> {
    (0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64)).collect()
}

/// The `f32` tables of cosines and sines that [`Rope`] takes, for `positions` positions. Angles are computed in `f64`.
pub fn rope_tables(device: &Device, positions: usize, frequencies: &[f64]) -> Result<[Tensor; 2]> {
    let table = |function: fn(f64) -> f64| {
        let mut table = Device::cpu()?.zeros(DType::F32, [positions, frequencies.len()])?;
        let angles = (0..positions).flat_map(|position| frequencies.iter().map(move |step| position as f64 * step));
        table.as_mut_slice()?.iter_mut().zip(angles).for_each(|(entry, angle)| *entry = function(angle) as f32);
        device.upload(&table)
    };
    Ok([table(f64::cos)?, table(f64::sin)?])
}

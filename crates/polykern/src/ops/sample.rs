//! Drawing tokens from logits.

use polykern_core::primitive::{self, Operand};
use polykern_core::{DType, Desc, Result, Scalar, ensure};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Device, Operator, Stream, Tensor, TensorRef};

/// Draws one token from each row of logits, with settings that are tensors. [`Sampler`] is the easy way to call it,
/// and [`Sampling`] says what the settings mean.
///
/// Inputs: logits as `[rows, tokens]` or `[tokens]`; then float temperature, integer top-k, float top-p, integer seed
/// and integer step, each broadcast to the rows. Outputs: one integer per row, `i64` by default.
///
/// The draw is a function of the seed and the step alone, so there is no state to advance: pass a step that differs
/// from one token to the next, such as its position. NaN logits count as minus infinity, and ties go to the lower index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sample;

impl Operator for Sample {}

impl Lower for Sample {
    fn name(&self) -> &'static str {
        "sample"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let [logits, ..] = check::inputs(inputs, ["logits", "temperature", "top-k", "top-p", "seed", "step"])?;
        Ok(vec![Desc::new(DType::I64, &logits.shape()[..logits.axis(-1)?])?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (logits, [rows, tokens]) = check::with_rank("the logits", &inputs[0], 1)?;
        check::float("the logits", &logits)?;
        ensure!(tokens > 0, Shape, "expected at least one token, got {}", inputs[0].desc);
        let output = check::integers("the output", &outputs[0], &[rows])?;
        let last = tokens as u64 - 1;
        let wide_enough = Scalar::from(last).cast(output.dtype()).to::<u64>() == last;
        ensure!(wide_enough, Type, "expected an output that holds token {last}, got {}", output.desc);
        let floats =
            |name, operand| check::float(name, operand).and_then(|()| check::broadcast(name, operand, &[rows]));
        program.push(primitive::Sample {
            output,
            logits,
            temperature: floats("the temperature", &inputs[1])?,
            top_k: check::integers("top-k", &inputs[2], &[rows])?,
            top_p: floats("top-p", &inputs[3])?,
            seed: check::integers("the seed", &inputs[4], &[rows])?,
            step: check::integers("the step", &inputs[5], &[rows])?,
        })
    }
}

/// How the tokens of one row are drawn. The default draws from the plain softmax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// What logits are divided by. Zero always gives the likeliest token.
    pub temperature: f32,
    /// Only this many of the likeliest tokens can be drawn. Zero allows all.
    pub top_k: u32,
    /// Of those, only the fewest likeliest that hold this share of their probability can be drawn.
    pub top_p: f32,
    /// Names the sequence of random numbers.
    pub seed: u64,
}

impl Sampling {
    /// Always the likeliest token.
    pub const GREEDY: Self = Self { temperature: 0.0, top_k: 0, top_p: 1.0, seed: 0 };
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 1.0, ..Self::GREEDY }
    }
}

/// [`Sample`] with its settings already on a device.
///
/// ```
/// use polykern::{Device, Sampler, Sampling};
///
/// let device = Device::best()?;
/// let sampler = Sampler::new(&device, &[Sampling::GREEDY, Sampling { top_k: 1, ..Sampling::default() }])?;
/// let logits = device.tensor(&[0.0f32, 2.0, 1.0, 5.0, 2.0, 1.0], [2, 3])?;
/// assert_eq!(sampler.sample(&logits, 0)?.to_vec::<i64>()?, [1, 0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Debug)]
pub struct Sampler {
    device: Device,
    settings: [Tensor; 4],
}

impl Sampler {
    /// Takes one [`Sampling`] for each row, or a single one for all.
    pub fn new(device: &Device, rows: &[Sampling]) -> Result<Self> {
        fn column<T: crate::Element>(device: &Device, rows: &[Sampling], get: fn(&Sampling) -> T) -> Result<Tensor> {
            device.tensor(&Vec::from_iter(rows.iter().map(get)), [rows.len()])
        }
        for row in rows {
            primitive::Sample::check_settings(row.temperature.into(), row.top_k.into(), row.top_p.into())?;
        }
        let settings = [
            column(device, rows, |row| row.temperature)?,
            column(device, rows, |row| row.top_k)?,
            column(device, rows, |row| row.top_p)?,
            column(device, rows, |row| row.seed)?,
        ];
        Ok(Self { device: device.clone(), settings })
    }

    /// Draws each row's token for `step`.
    pub fn sample(&self, logits: &TensorRef, step: u64) -> Result<Tensor> {
        let [temperature, top_k, top_p, seed] = &self.settings;
        Sample.call(&[logits, temperature, top_k, top_p, seed, &self.device.tensor(&[step], [])?.view()])
    }

    /// Draws into `tokens` on a stream, with the step of each row in a tensor, so that the call can be recorded.
    pub fn run(&self, stream: &Stream, tokens: &mut TensorRef, logits: &TensorRef, steps: &TensorRef) -> Result<()> {
        let [temperature, top_k, top_p, seed] = &self.settings;
        Sample.run(stream, &mut [tokens], &[logits, temperature, top_k, top_p, seed, steps])
    }
}

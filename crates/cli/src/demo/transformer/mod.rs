//! One block of a language model: a prompt, and then decode steps that replay one recording.

mod block;

use std::time::Duration;

use polykern::ops::Map;
use polykern::{DType, Device, Expr, Operator, Recording, Result, Stream, Tensor};

use super::{Outcome, Stage, Timing};
use crate::random::{Random, positions};
use crate::speed::{self, Speed};
use block::{Block, Size};

const LLAMA_3_2_1B: Size = Size { heads: 32, kv_heads: 8, head_width: 64, mlp_width: 8192, prompt: 256, steps: 8 };
/// The reference finishes this in a moment. Its lengths leave tiles partly filled.
const SMALL: Size = Size { heads: 6, kv_heads: 2, head_width: 24, mlp_width: 331, prompt: 37, steps: 3 };
/// With the error allowed: a few roundings of `bf16` may fall differently on two devices.
const TYPES: [(DType, f64); 2] = [(DType::F32, 1e-5), (DType::BF16, 2e-2)];

pub fn run(stage: &Stage) -> Result<Outcome> {
    let (size, kind) = if stage.small { (SMALL, "small") } else { (LLAMA_3_2_1B, "as in Llama 3.2 1B") };
    let Size { heads, mlp_width, prompt, .. } = size;
    let title = format!("A transformer block, {kind}: width {}, {heads} heads, MLP {mlp_width}", size.width());
    let (mut timings, mut checks) = (Vec::new(), Vec::new());
    for (dtype, tolerance) in TYPES {
        let [prefill, decode] = Sequence::new(&stage.device, size, dtype)?.time(stage)?;
        timings.push(Timing { name: format!("{dtype} prefill, {prompt} tokens"), speed: prefill });
        timings.push(Timing { name: format!("{dtype} decode, 1 token"), speed: decode });

        let [ours, expected] = [&stage.device, &stage.reference].map(|on| Sequence::new(on, SMALL, dtype)?.results());
        for ((phase, result), expected) in ["prefill", "decode"].iter().zip(ours?).zip(expected?) {
            checks.push(stage.check(format!("{dtype} {phase}"), &result, &expected, tolerance)?);
        }
    }
    Ok(Outcome { title, timings, checks })
}

/// A block, ready to run a random prompt and to continue it.
struct Sequence {
    size: Size,
    dtype: DType,
    stream: Stream,
    prefill: Recording,
    prefill_output: Tensor,
    /// Goes back to the end of the prompt.
    rewind: Recording,
    /// Passes `token` through the block, and moves on by one position.
    decode_step: Recording,
    token: Tensor,
}

impl Sequence {
    fn new(device: &Device, size: Size, dtype: DType) -> Result<Self> {
        let (stream, mut random) = (device.stream()?, Random::new(device));
        let mut block = Block::new(device, &mut random, size, dtype)?;

        let prompt = random.uniform(DType::F32, &[size.prompt, size.width()], 1.0)?;
        let mut prefill_output = device.zeros(DType::F32, prompt.shape())?;
        let (all, length) = (positions(device, 0, size.prompt)?, positions(device, size.prompt, 1)?);
        let prefill = stream.record(|stream| {
            stream.copy(&mut prefill_output, &prompt)?;
            block.run(stream, &mut prefill_output, &all, &length)
        })?;

        let mut token = random.uniform(DType::F32, &[1, size.width()], 1.0)?;
        // The token's position, and the length of the sequence with it.
        let (mut cursor, start) = (device.zeros(DType::I64, [2])?, positions(device, size.prompt, 2)?);
        let rewind = stream.record(|stream| stream.copy(&mut cursor, &start))?;
        let decode_step = stream.record(|stream| {
            block.run(stream, &mut token, &cursor.slice(0, ..1)?, &cursor.slice(0, 1..)?)?;
            Map::new(Expr::input(0) + 1).in_place().run(stream, &mut [&mut cursor], &[])
        })?;
        Ok(Self { size, dtype, stream, prefill, prefill_output, rewind, decode_step, token })
    }

    /// The outputs for the prompt, and of the last decode step.
    fn results(self) -> Result<[Tensor; 2]> {
        self.prefill.replay(&self.stream)?;
        self.decode()?;
        Ok([self.prefill_output, self.token])
    }

    /// The speeds of the prompt and of one decode step.
    fn time(&self, stage: &Stage) -> Result<[Speed; 2]> {
        let (stream, budget) = (&self.stream, Duration::from_millis(if stage.small { 20 } else { 300 }));
        let Size { prompt, steps, .. } = self.size;
        let prefill = speed::median_time(stream, budget, || self.prefill.replay(stream))?;
        let decode = speed::median_time(stream, budget, || self.decode())? / steps as f64;
        let judge = |work, seconds| Speed::new(work, self.dtype, seconds, stage.ceilings.as_ref());
        Ok([
            judge(self.size.work(self.dtype, 0, prompt), prefill),
            judge(self.size.work(self.dtype, prompt, 1), decode),
        ])
    }

    /// Takes all the decode steps that follow the prompt.
    fn decode(&self) -> Result<()> {
        self.rewind.replay(&self.stream)?;
        (0..self.size.steps).try_for_each(|_| self.decode_step.replay(&self.stream))
    }
}

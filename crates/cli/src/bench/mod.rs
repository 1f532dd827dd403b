//! `polykern bench`. Each operator has a struct of options that sets up a [`Workload`].

mod attention;
mod elementwise;
mod matmul;
mod movement;
mod rows;
mod sizes;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use polykern::{DType, ErrorKind, Operator, Recording, Stream, Tensor, TensorRef};
use serde::Serialize;

use crate::DeviceOption;
use crate::random::Random;
use crate::report::{BadUsage, DeviceSummary, Report};
use crate::speed::{self, Speed, Work};

#[derive(clap::Args)]
#[command(subcommand_value_name = "OP", subcommand_help_heading = "Operators")]
pub struct Options {
    #[command(subcommand)]
    operator: Op,
    #[command(flatten)]
    device: DeviceOption,
    /// The element type, such as f64, f32, f16 or bf16.
    #[arg(long, visible_alias = "type", global = true, value_name = "TYPE", default_value = "f32")]
    dtype: DType,
    /// How long to keep timing.
    #[arg(long, global = true, default_value = "0.5", value_parser = parse_seconds)]
    seconds: Duration,
}

#[derive(clap::Subcommand)]
enum Op {
    /// A matrix product.
    Matmul(matmul::Product),
    /// Fused attention, for a prompt or for one new token.
    Attention(attention::Attend),
    /// Storing keys and values in a packed cache.
    CacheWrite(attention::Store),
    /// Rotary position embedding.
    Rope(attention::Rotate),
    /// An element-wise function.
    Map(elementwise::Function),
    /// A reduction along one axis.
    Reduce(elementwise::Combine),
    /// RMS norm of each row, with a weight.
    #[command(alias = "rms_norm")]
    RmsNorm(rows::Norm),
    /// Layer norm of each row, with a weight and a bias.
    #[command(alias = "layer_norm")]
    LayerNorm(rows::Norm),
    /// Softmax of each row.
    Softmax(rows::Probabilities),
    /// Drawing a token from each row of logits.
    Sample(rows::Draw),
    /// A contiguous copy.
    Copy(movement::Whole),
    /// A copy with the last two axes exchanged.
    Transpose(movement::Whole),
    /// Reading random slices along the first axis.
    Gather(movement::Slices),
    /// Writing random slices along the first axis.
    Scatter(movement::Slices),
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// What workloads are set up with.
struct Bench<'a> {
    stream: &'a Stream,
    dtype: DType,
    random: Random<'a>,
}

/// One call of an operator. The recording keeps its tensors alive.
struct Workload {
    call: Recording,
    operands: Vec<String>,
    work: Work,
}

impl Bench<'_> {
    fn input(&mut self, shape: &[usize]) -> polykern::Result<Tensor> {
        // Integers would all be 0 between -1 and 1.
        self.random.uniform(self.dtype, shape, if self.dtype.is_integer() { 100.0 } else { 1.0 })
    }

    /// A call into new outputs, which reads each input once and writes each output once.
    fn call(&self, operator: &impl Operator, inputs: &[&TensorRef]) -> polykern::Result<Workload> {
        let mut outputs = operator.call_all(inputs)?;
        let mut outputs: Vec<&mut TensorRef> = outputs.iter_mut().map(|output| &mut **output).collect();
        let bytes_written = outputs.iter().map(|output| speed::bytes(&[output])).sum();
        let work = Work { flops: 0.0, bytes_read: speed::bytes(inputs), bytes_written };
        self.record(inputs, work, |stream| operator.run(stream, &mut outputs, inputs))
    }

    fn record(
        &self,
        inputs: &[&TensorRef],
        work: Work,
        call: impl FnOnce(&Stream) -> polykern::Result<()>,
    ) -> polykern::Result<Workload> {
        let operands = inputs.iter().map(|input| input.desc().to_string()).collect();
        Ok(Workload { call: self.stream.record(call)?, operands, work })
    }
}

#[derive(Serialize)]
pub struct Measurement {
    device: DeviceSummary,
    inputs: Vec<String>,
    explain: String,
    #[serde(flatten)]
    speed: Speed,
}

pub fn run(options: &Options) -> Result<Measurement> {
    let device = options.device.open()?;
    let stream = device.stream()?;
    let bench = &mut Bench { stream: &stream, dtype: options.dtype, random: Random::new(&device) };
    // A GPU finds a bad setting only as it runs.
    let workload = set_up(&options.operator, bench).and_then(|workload| device.synchronize().map(|()| workload));
    let Workload { call, operands, work } = workload.map_err(|error| match error.kind() {
        // The options chose every shape, type and setting.
        ErrorKind::Shape | ErrorKind::Type | ErrorKind::Argument | ErrorKind::Overflow => {
            anyhow::Error::new(BadUsage(error.to_string()))
        }
        _ => error.into(),
    })?;

    // A short call is timed in batches of about a millisecond, so that reading the clock does not count.
    let time_one = || speed::time(&stream, || call.replay(&stream));
    // The first call is slow for reasons of its own.
    let once = time_one()?.min(time_one()?);
    let repeats = (1e-3 / once).clamp(1.0, 1000.0) as u32;
    let batch = stream.record(|stream| (0..repeats).try_for_each(|_| call.replay(stream)))?;
    let seconds = speed::median_time(&stream, options.seconds, || batch.replay(&stream))? / f64::from(repeats);

    let speed = Speed::new(work, options.dtype, seconds, speed::ceilings(&device)?.as_ref());
    Ok(Measurement { device: (&device).into(), inputs: operands, explain: call.explain(), speed })
}

fn set_up(operator: &Op, bench: &mut Bench) -> polykern::Result<Workload> {
    match operator {
        Op::Matmul(options) => options.set_up(bench),
        Op::Attention(options) => options.set_up(bench),
        Op::CacheWrite(options) => options.set_up(bench),
        Op::Rope(options) => options.set_up(bench),
        Op::Map(options) => options.set_up(bench),
        Op::Reduce(options) => options.set_up(bench),
        Op::RmsNorm(options) => options.rms(bench),
        Op::LayerNorm(options) => options.layer(bench),
        Op::Softmax(options) => options.set_up(bench),
        Op::Sample(options) => options.set_up(bench),
        Op::Copy(options) => options.copy(bench),
        Op::Transpose(options) => options.transpose(bench),
        Op::Gather(options) => options.gather(bench),
        Op::Scatter(options) => options.scatter(bench),
    }
}

impl Report for Measurement {}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "device  {}", self.device)?;
        writeln!(f, "inputs  {}", self.inputs.join("; "))?;
        writeln!(f, "plan    {}", self.explain.replace('\n', "\n        "))?;
        writeln!(f, "speed   {}", self.speed)
    }
}

//! Operators that work along the last axis.

use polykern::ops::{Normalize, Softmax};
use polykern::{DType, Result, Sampler, Sampling, TensorRef};

use super::sizes::{Array, Shape};
use super::{Bench, Workload};
use crate::speed::{self, Work};

const EPSILON: f64 = 1e-5;

#[derive(clap::Args)]
pub struct Norm {
    #[command(flatten)]
    array: Array,
    /// Add a second array first, and store that sum too.
    #[arg(long)]
    residual: bool,
}

impl Norm {
    pub fn rms(&self, bench: &mut Bench) -> Result<Workload> {
        self.set_up(bench, Normalize::rms(EPSILON).weight(), 1)
    }

    pub fn layer(&self, bench: &mut Bench) -> Result<Workload> {
        self.set_up(bench, Normalize::layer(EPSILON).weight().bias(), 2)
    }

    fn set_up(&self, bench: &mut Bench, norm: Normalize, vectors: usize) -> Result<Workload> {
        let shape = &self.array.shape[..];
        let shapes = [vec![shape; 1 + usize::from(self.residual)], vec![&shape[shape.len() - 1..]; vectors]].concat();
        let inputs = shapes.into_iter().map(|shape| bench.input(shape)).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&TensorRef> = inputs.iter().map(|input| &**input).collect();
        bench.call(&if self.residual { norm.residual() } else { norm }, &inputs)
    }
}

#[derive(clap::Args)]
pub struct Probabilities {
    #[command(flatten)]
    array: Array,
    /// Give their logarithms.
    #[arg(long)]
    log: bool,
}

impl Probabilities {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let x = bench.input(&self.array.shape)?;
        bench.call(&if self.log { Softmax::new(-1).log() } else { Softmax::new(-1) }, &[&x])
    }
}

#[derive(clap::Args)]
pub struct Draw {
    /// The rows and the vocabulary.
    #[arg(long, default_value = "1x128256")]
    shape: Shape,
    /// What logits are divided by; 0 takes the likeliest token.
    #[arg(long, default_value_t = 0.7)]
    temperature: f32,
    /// Draw only from this many of the likeliest tokens; 0 allows all.
    #[arg(long, default_value_t = 40)]
    top_k: u32,
    /// Of those, draw only from the likeliest that hold this share of the probability.
    #[arg(long, default_value_t = 0.9)]
    top_p: f32,
}

impl Draw {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let Self { ref shape, temperature, top_k, top_p } = *self;
        let device = bench.stream.device();
        let sampler = Sampler::new(device, &[Sampling { temperature, top_k, top_p, seed: 0 }])?;
        let logits = bench.random.uniform(bench.dtype, shape, 10.0)?;
        let (mut tokens, step) = (device.zeros(DType::I64, &shape[..shape.len() - 1])?, device.zeros(DType::U64, [])?);
        let work = Work { bytes_read: speed::bytes(&[&logits]), ..Work::default() };
        bench.record(&[&logits], work, |stream| sampler.run(stream, &mut tokens, &logits, &step))
    }
}

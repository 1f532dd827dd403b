//! Attention and a gated MLP, with random weights.

use polykern::ops::{Attention, Matmul, Normalize, Rope};
use polykern::{DType, Device, KvCache, Operator, Pairing, Result, Stream, Tensor, TensorRef};

use crate::random::Random;
use crate::speed::Work;

#[derive(Clone, Copy)]
pub struct Size {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub mlp_width: usize,
    /// The tokens of the prompt.
    pub prompt: usize,
    /// The decode steps after it.
    pub steps: usize,
}

impl Size {
    pub fn width(self) -> usize {
        self.heads * self.head_width
    }

    fn qkv_width(self) -> usize {
        (self.heads + 2 * self.kv_heads) * self.head_width
    }

    /// What `tokens` new tokens cost after `earlier` ones.
    pub fn work(self, dtype: DType, earlier: usize, tokens: usize) -> Work {
        let weights = self.width() * (self.qkv_width() + self.width() + 3 * self.mlp_width);
        let scores = tokens * earlier + tokens * (tokens + 1) / 2;
        let cached = 2 * self.kv_heads * self.head_width * (earlier + tokens);
        Work {
            flops: (2 * tokens * weights + 4 * scores * self.width()) as f64,
            bytes_read: ((weights + cached) * dtype.size()) as f64,
            bytes_written: (tokens * self.width() * DType::F32.size()) as f64,
        }
    }
}

pub struct Block {
    size: Size,
    dtype: DType,
    norm_weight: Tensor,
    qkv: Tensor,
    output: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    rope_tables: [Tensor; 2],
    cache: KvCache,
}

impl Block {
    pub fn new(device: &Device, random: &mut Random, size: Size, dtype: DType) -> Result<Self> {
        let (width, capacity) = (size.width(), size.prompt + size.steps);
        let norm_weight = random.uniform(DType::F32, &[width], 2.0)?;
        // This bound makes a product's outputs as large as its inputs.
        let mut weights = |k: usize, n: usize| device.pack(&random.uniform(dtype, &[k, n], (3.0 / k as f32).sqrt())?);
        let frequencies = polykern::rope_frequencies(size.head_width, 500_000.0);
        Ok(Self {
            size,
            dtype,
            norm_weight,
            qkv: weights(width, size.qkv_width())?,
            output: weights(width, width)?,
            gate: weights(width, size.mlp_width)?,
            up: weights(width, size.mlp_width)?,
            down: weights(size.mlp_width, width)?,
            rope_tables: polykern::rope_tables(device, capacity, &frequencies)?,
            cache: KvCache::new(device, dtype, [1, size.kv_heads, capacity, size.head_width])?,
        })
    }

    /// Updates `x`, which has a row for each of `positions`. Record this: the activations are then allocated once, and
    /// belong to the recording.
    pub fn run(&mut self, stream: &Stream, x: &mut TensorRef, positions: &TensorRef, length: &TensorRef) -> Result<()> {
        let (Size { heads, kv_heads, head_width, mlp_width, .. }, tokens) = (self.size, positions.len());
        let activations = |width: usize| stream.device().zeros(self.dtype, [tokens, width]);
        let (norm, product, add_product) = (Normalize::rms(1e-5).weight(), Matmul::new(), Matmul::new().beta(1.0));

        let (mut normed, mut qkv) = (activations(self.size.width())?, activations(self.size.qkv_width())?);
        norm.run(stream, &mut [&mut normed], &[x, &self.norm_weight])?;
        product.run(stream, &mut [&mut qkv], &[&normed, &self.qkv])?;
        let mut qkv = qkv.into_shape([tokens, heads + 2 * kv_heads, head_width])?;
        let ([cos, sin], mut qk) = (&self.rope_tables, qkv.view_mut().slice(1, ..heads + kv_heads)?);
        Rope(Pairing::Halves).in_place().run(stream, &mut [&mut qk], &[positions, cos, sin])?;

        let by_head = |first: usize, count: usize| qkv.transpose(0, 1)?.slice(0, first..first + count);
        let (q, k, v) = (by_head(0, heads)?, by_head(heads, kv_heads)?, by_head(heads + kv_heads, kv_heads)?);
        self.cache.write(stream, &k, &v, positions)?;
        let mut attended = activations(self.size.width())?;
        let mut by_head = attended.view_mut().reshape([tokens, heads, head_width])?.transpose(0, 1)?;
        let inputs = [&q, self.cache.keys(), self.cache.values(), length];
        Attention::new().causal().lengths().run(stream, &mut [&mut by_head], &inputs)?;
        add_product.run(stream, &mut [x], &[&attended, &self.output])?;

        let (mut gate, mut hidden) = (activations(mlp_width)?, activations(mlp_width)?);
        norm.run(stream, &mut [&mut normed], &[x, &self.norm_weight])?;
        product.run(stream, &mut [&mut gate], &[&normed, &self.gate])?;
        product.with(|up, gate| gate.swiglu(up)).run(stream, &mut [&mut hidden], &[&normed, &self.up, &gate])?;
        add_product.run(stream, &mut [x], &[&hidden, &self.down])
    }
}

//! The forward pass. The same code runs a prompt and, through a recording, every decode step.

use std::ops::Range;

use polykern::ops::{Attention, Cast, Gather, Matmul, Normalize, Rope};
use polykern::{DType, Device, KvCache, Operator, Pairing, Result, Stream, Tensor, TensorRef};

use crate::config::Config;
use crate::model::{Layer, Linear, Model};

/// A run of tokens, in device memory so that a recording sees them change.
pub struct Tokens<'a> {
    pub ids: &'a TensorRef,
    pub positions: &'a TensorRef,
    /// One more than the last position.
    pub length: &'a TensorRef,
}

/// All that running one sequence writes. Activations have a row for each token of a chunk.
pub struct Forward<'a> {
    model: &'a Model,
    norm: Normalize,
    caches: Vec<KvCache>,
    rope_tables: [Tensor; 2],
    /// The residual stream is `f32`. The other activations have the weights' type, since they are factors of products.
    residual: Tensor,
    normed: Tensor,
    qkv: Tensor,
    attended: Tensor,
    gate: Tensor,
    hidden: Tensor,
    logits: Tensor,
}

impl<'a> Forward<'a> {
    /// Makes room for a sequence of `capacity` tokens, of which one pass takes at most `rows`.
    pub fn new(model: &'a Model, device: &Device, capacity: usize, rows: usize) -> Result<Self> {
        let Config { vocabulary, width, mlp_width, heads, kv_heads, head_width, .. } = model.config;
        let cache = |_| KvCache::new(device, model.dtype(), [1, kv_heads, capacity, head_width]);
        let activations = |width: usize| device.zeros(model.dtype(), [rows, width]);
        Ok(Self {
            model,
            norm: Normalize::rms(model.config.epsilon).weight(),
            caches: model.layers.iter().map(cache).collect::<Result<_>>()?,
            rope_tables: polykern::rope_tables(device, capacity, &model.config.rope_frequencies)?,
            residual: device.zeros(DType::F32, [rows, width])?,
            normed: activations(width)?,
            qkv: activations((heads + 2 * kv_heads) * head_width)?,
            attended: activations(heads * head_width)?,
            gate: activations(mlp_width)?,
            hidden: activations(mlp_width)?,
            logits: device.zeros(DType::F32, [1, vocabulary])?,
        })
    }

    /// Adds `tokens` to the sequence, and gives the logits of the token that follows them.
    pub fn run(&mut self, stream: &Stream, tokens: &Tokens) -> Result<&TensorRef> {
        let model = self.model;
        let count = tokens.ids.len();
        let (all, last) = (0..count, count - 1..count);

        let table = model.embedding.as_ref().map_or_else(|| model.head.t(), |embedding| embedding.view());
        let mut embedded = self.normed.view_mut().slice(0, ..count)?;
        Gather::slices(0).run(stream, &mut [&mut embedded], &[&table, tokens.ids])?;
        Cast(DType::F32).run(stream, &mut [&mut self.residual.view_mut().slice(0, ..count)?], &[&embedded])?;

        for (index, layer) in model.layers.iter().enumerate() {
            self.normalize(stream, &layer.attention_norm, &all)?;
            self.project_qkv(stream, index, tokens)?;
            // Once the final layer has cached their keys and values, nothing depends on the earlier tokens.
            let rows = if index + 1 == model.layers.len() { &last } else { &all };
            self.attend(stream, index, tokens, rows)?;
            self.normalize(stream, &layer.mlp_norm, rows)?;
            self.feed_forward(stream, layer, rows)?;
        }

        self.normalize(stream, &model.final_norm, &last)?;
        Matmul::new().run(stream, &mut [&mut self.logits], &[&self.normed.slice(0, last)?, &model.head])?;
        Ok(&self.logits)
    }

    fn normalize(&mut self, stream: &Stream, weight: &Tensor, rows: &Range<usize>) -> Result<()> {
        let mut normed = self.normed.view_mut().slice(0, rows.clone())?;
        self.norm.run(stream, &mut [&mut normed], &[&self.residual.slice(0, rows.clone())?, weight])
    }

    /// Computes queries, keys and values, and caches the last two.
    fn project_qkv(&mut self, stream: &Stream, index: usize, tokens: &Tokens) -> Result<()> {
        let Config { heads, kv_heads, head_width, .. } = self.model.config;
        let (layer, count) = (&self.model.layers[index], tokens.ids.len());
        let mut qkv = self.qkv.view_mut().slice(0, ..count)?;
        layer.qkv.store(stream, &mut qkv, &self.normed.slice(0, ..count)?)?;

        let mut qkv = qkv.reshape([count, heads + 2 * kv_heads, head_width])?;
        let mut qk = qkv.view_mut().slice(1, ..heads + kv_heads)?;
        if let Some(weight) = &layer.qk_norm {
            self.norm.in_place().run(stream, &mut [&mut qk], &[weight])?;
        }
        let [cos, sin] = &self.rope_tables;
        Rope(Pairing::Halves).in_place().run(stream, &mut [&mut qk], &[tokens.positions, cos, sin])?;

        let kv = qkv.view().transpose(0, 1)?.slice(0, heads..)?;
        self.caches[index].write(stream, &kv.slice(0, ..kv_heads)?, &kv.slice(0, kv_heads..)?, tokens.positions)
    }

    fn attend(&mut self, stream: &Stream, index: usize, tokens: &Tokens, rows: &Range<usize>) -> Result<()> {
        let Config { heads, head_width, .. } = self.model.config;
        let (cache, by_head) = (&self.caches[index], [rows.len(), heads, head_width]);
        let queries = self.qkv.slice(0, rows.clone())?.slice(1, ..heads * head_width)?.reshape(by_head)?;
        let mut attended = self.attended.view_mut().slice(0, rows.clone())?;
        Attention::new().causal().lengths().run(
            stream,
            &mut [&mut attended.view_mut().reshape(by_head)?.transpose(0, 1)?],
            &[&queries.transpose(0, 1)?, cache.keys(), cache.values(), tokens.length],
        )?;
        let mut residual = self.residual.view_mut().slice(0, rows.clone())?;
        self.model.layers[index].output.add(stream, &mut residual, &attended)
    }

    fn feed_forward(&mut self, stream: &Stream, layer: &Layer, rows: &Range<usize>) -> Result<()> {
        let normed = self.normed.slice(0, rows.clone())?;
        let mut gate = self.gate.view_mut().slice(0, rows.clone())?;
        let mut hidden = self.hidden.view_mut().slice(0, rows.clone())?;
        let mut residual = self.residual.view_mut().slice(0, rows.clone())?;
        layer.gate.store(stream, &mut gate, &normed)?;
        layer.up.store_gated(stream, &mut hidden, &normed, &gate)?;
        layer.down.add(stream, &mut residual, &hidden)
    }
}

/// Each of these is one launch: the bias, the sum and the activation are applied as the product is stored.
impl Linear {
    /// `y = x @ weight + bias`.
    fn store(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef) -> Result<()> {
        let (matmul, inputs) = self.product(x);
        matmul.run(stream, &mut [y], &inputs)
    }

    /// `y += x @ weight + bias`.
    fn add(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef) -> Result<()> {
        let (matmul, inputs) = self.product(x);
        matmul.beta(1.0).run(stream, &mut [y], &inputs)
    }

    /// `y = silu(gate) * (x @ weight + bias)`.
    fn store_gated(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef, gate: &TensorRef) -> Result<()> {
        let (matmul, mut inputs) = self.product(x);
        inputs.push(gate);
        matmul.with(|up, gate| gate.swiglu(up)).run(stream, &mut [y], &inputs)
    }

    fn product<'a>(&'a self, x: &'a TensorRef) -> (Matmul, Vec<&'a TensorRef>) {
        match &self.bias {
            Some(bias) => (Matmul::new().bias(), vec![x, &self.weight, bias]),
            None => (Matmul::new(), vec![x, &self.weight]),
        }
    }
}

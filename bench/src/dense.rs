//! The dense cases, written as a user of Polykern would write them.

use anyhow::{Result, bail};
use polykern::ops::{self, Attention, Gather, Map, Matmul, Normalize, Reduce, Rope, Softmax};
use polykern::{Axes, DType, Device, Expr, KvCache, Pairing, Reduction, TensorRef, View};

use crate::contest::Contest;
use crate::request::Request;

pub fn run(device: &Device, request: &Request) -> Result<()> {
    let contest = Contest::new(device, request)?;
    match request.text("op")? {
        "matmul" => matmul(contest),
        "attention" if request.get("packed")? => packed_attention(contest),
        "attention" => plain_attention(contest),
        "rope" => rope(contest),
        op => matrix_operator(contest, op),
    }
}

/// The parts of a tensor whose first axis counts copies.
fn unstack(stacked: &TensorRef) -> Result<Vec<View<'_>>> {
    (0..stacked.shape()[0]).map(|copy| Ok(stacked.select(0, copy)?)).collect()
}

fn matmul(mut contest: Contest) -> Result<()> {
    let (device, request) = (contest.device, contest.request);
    let [batch, m, n, k, x_stride, copies] = request.sizes(["batch", "m", "n", "k", "x_stride", "copies"])?;
    let matrices = |rows, columns| if batch > 1 { vec![batch, rows, columns] } else { vec![rows, columns] };
    let stack_of = |rows, columns| [vec![copies], matrices(rows, columns)].concat();
    let padded = contest.load("x", &matrices(m, x_stride))?;
    let x = padded.slice(-1, ..k)?;

    let (packed, stacked);
    let weights = match request.text("weights")? {
        "packed" => {
            let w = contest.load("w", &matrices(n, k))?;
            packed = contest.pack_copies(|| Ok(device.pack(&w.t())?))?;
            packed.iter().map(|w| w.view()).collect()
        }
        "transposed" => {
            stacked = contest.load("w", &stack_of(n, k))?;
            unstack(&stacked)?.into_iter().map(View::t).collect()
        }
        _ => {
            stacked = contest.load("w", &stack_of(k, n))?;
            unstack(&stacked)?
        }
    };

    let bias = request.get::<bool>("bias_gelu")?.then(|| contest.load("bias", &[n])).transpose()?;
    let operator = if bias.is_some() { Matmul::new().bias().then(|y| y.gelu()) } else { Matmul::new() };
    let inputs = weights.iter().map(|w| [&*x, w].into_iter().chain(bias.as_deref()).collect());
    contest.run_rotating(&operator, &Vec::from_iter(inputs))
}

/// The shapes of the queries, and of the keys or values.
fn attention_shapes(request: &Request) -> Result<[[usize; 4]; 2]> {
    let [heads, kv_heads, dim, queries, keys] = request.sizes(["heads", "kv_heads", "dim", "queries", "keys"])?;
    Ok([[1, heads, queries, dim], [1, kv_heads, keys, dim]])
}

fn packed_attention(mut contest: Contest) -> Result<()> {
    let (device, dtype) = (contest.device, contest.dtype);
    let [q_shape, kv_shape @ [_, _, keys, _]] = attention_shapes(contest.request)?;
    let (q, k, v) = (contest.load("q", &q_shape)?, contest.load("k", &kv_shape)?, contest.load("v", &kv_shape)?);
    let length = u32::try_from(keys)?;
    let (positions, length) = (device.tensor(&Vec::from_iter(0..length), [keys])?, device.tensor(&[length], [1])?);
    let stream = device.stream()?;
    let caches = contest.pack_copies(|| {
        let mut cache = KvCache::new(device, dtype, kv_shape)?;
        cache.write(&stream, &k, &v, &positions)?;
        stream.synchronize()?;
        Ok(cache)
    })?;
    let inputs = caches.iter().map(|cache| vec![&*q, cache.keys(), cache.values(), &length]);
    contest.run_rotating(&Attention::new().causal().lengths(), &Vec::from_iter(inputs))
}

fn plain_attention(contest: Contest) -> Result<()> {
    let [q_shape, kv_shape] = attention_shapes(contest.request)?;
    let stack = [&[contest.request.get("copies")?], &kv_shape[..]].concat();
    let (q, k, v) = (contest.load("q", &q_shape)?, contest.load("k", &stack)?, contest.load("v", &stack)?);
    let (keys, values) = (unstack(&k)?, unstack(&v)?);
    let inputs = keys.iter().zip(&values).map(|(k, v)| vec![&*q, k, v]);
    contest.run_rotating(&Attention::new().causal(), &Vec::from_iter(inputs))
}

fn rope(contest: Contest) -> Result<()> {
    let (device, request) = (contest.device, contest.request);
    let [tokens, heads, dim, first] = request.sizes(["tokens", "heads", "dim", "first_position"])?;
    let x = contest.load("x", &[tokens, heads, dim])?;
    let positions = device.tensor(&Vec::from_iter(u32::try_from(first)?..u32::try_from(first + tokens)?), [tokens])?;
    let frequencies = polykern::rope_frequencies(dim, request.get("base")?);
    let [cos, sin] = polykern::rope_tables(device, first + tokens, &frequencies)?;
    let pairing = if request.get("interleaved")? { Pairing::Adjacent } else { Pairing::Halves };
    contest.run(&Rope(pairing), &[&x, &positions, &cos, &sin])
}

fn matrix_operator(contest: Contest, op: &str) -> Result<()> {
    let request = contest.request;
    let shape @ [rows, columns] = request.sizes(["rows", "columns"])?;
    let x = contest.load("x", &shape)?;
    match op {
        "softmax" => contest.run(&Softmax::new(-1), &[&x]),
        "layer_norm" => {
            let (weight, bias) = (contest.load("weight", &[columns])?, contest.load("bias", &[columns])?);
            contest.run(&Normalize::layer(request.get("epsilon")?).weight().bias(), &[&x, &weight, &bias])
        }
        "rms_norm" => {
            let weight = contest.load("weight", &[columns])?;
            contest.run(&Normalize::rms(request.get("epsilon")?).weight(), &[&x, &weight])
        }
        "add_rms_norm" => {
            let (addend, weight) = (contest.load("other", &shape)?, contest.load("weight", &[columns])?);
            contest.run(&Normalize::rms(request.get("epsilon")?).residual().weight(), &[&x, &addend, &weight])
        }
        "swiglu" => {
            let up = contest.load("other", &shape)?;
            contest.run(&ops::Swiglu, &[&x, &up])
        }
        "gelu" => contest.run(&ops::Gelu, &[&x]),
        "copy" => contest.run(&ops::Copy, &[&x]),
        "transpose" => contest.run(&ops::Copy, &[&x.t()]),
        "add" => {
            let other = contest.load("other", &shape)?;
            contest.run(&ops::Add, &[&x, &other])
        }
        "scale_shift" => {
            let (scale, shift) = (contest.load("weight", &[columns])?, contest.load("bias", &[rows, 1])?);
            contest.run(&Map::new(Expr::input(0) * Expr::input(1) + Expr::input(2)), &[&x, &scale, &shift])
        }
        "cast" => contest.run(&ops::Cast(DType::BF16), &[&x]),
        "sum" => {
            let axes = match request.text("axis")? {
                "first" => Axes::from(0),
                "last" => Axes::from(-1),
                _ => Axes::from(..),
            };
            contest.run(&Reduce::new(Reduction::Sum, axes), &[&x])
        }
        "argmax" => contest.run(&Reduce::new(Reduction::ArgMax, -1), &[&x]),
        "gather" => {
            let ids = contest.load_as(DType::I32, "ids", &[request.get("count")?])?;
            contest.run(&Gather::slices(0), &[&x, &ids])
        }
        "sample" => sample(contest, &x),
        unknown => bail!("unknown operator {unknown}"),
    }
}

fn sample(contest: Contest, logits: &TensorRef) -> Result<()> {
    let (device, request) = (contest.device, contest.request);
    let temperature = device.tensor(&[request.get::<f32>("temperature")?], [1])?;
    let top_k = device.tensor(&[request.get::<u32>("top_k")?], [1])?;
    let top_p = device.tensor(&[request.get::<f32>("top_p")?], [1])?;
    let rows = logits.shape()[0];
    let (seeds, step) = (device.tensor(&Vec::from_iter(0..rows as u64), [rows])?, device.tensor(&[0u64], [1])?);
    contest.run(&ops::Sample, &[logits, &temperature, &top_k, &top_p, &seeds, &step])
}

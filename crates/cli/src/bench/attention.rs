//! Attention, and the operators that prepare its inputs.

use polykern::ops::{Attention, Rope};
use polykern::{Error, ErrorKind, KvCache, Pairing, Result};

use super::sizes::parse_size;
use super::{Bench, Workload};
use crate::random::positions;
use crate::speed::{self, Work};

#[derive(clap::Args)]
struct Heads {
    /// How many sequences.
    #[arg(long, default_value_t = 1, value_parser = parse_size)]
    batch: usize,
    /// The new tokens of each sequence: 1 for a decode step.
    #[arg(long, default_value_t = 1024, value_parser = parse_size)]
    tokens: usize,
    /// How many heads.
    #[arg(long, default_value_t = 32, value_parser = parse_size)]
    heads: usize,
    /// The width of a head.
    #[arg(long, default_value_t = 128, value_parser = parse_size)]
    head_dim: usize,
}

#[derive(clap::Args)]
pub struct Attend {
    #[command(flatten)]
    queries: Heads,
    /// How many heads the keys and values have [default: as many as the queries].
    #[arg(long, value_parser = parse_size)]
    kv_heads: Option<usize>,
    /// The keys of each sequence, those of the new tokens included [default: only those].
    #[arg(long, value_parser = parse_size)]
    keys: Option<usize>,
    /// Let every query see every key.
    #[arg(long)]
    not_causal: bool,
    /// Read keys and values from plain tensors instead of a packed cache.
    #[arg(long)]
    unpacked: bool,
}

impl Attend {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let Heads { batch, tokens, heads, head_dim } = self.queries;
        let length = self.keys.unwrap_or(tokens);
        if length < tokens && !self.not_causal {
            return Err(Error::new(ErrorKind::Argument, format!("expected --keys of at least --tokens ({tokens})")));
        }
        let shape = [batch, self.kv_heads.unwrap_or(heads), length, head_dim];
        let queries = bench.input(&[batch, heads, tokens, head_dim])?;
        let (keys, values) = (bench.input(&shape)?, bench.input(&shape)?);

        let attention = if self.not_causal { Attention::new() } else { Attention::new().causal() };
        let mut workload = if self.unpacked {
            bench.call(&attention, &[&queries, &keys, &values])?
        } else {
            let device = bench.stream.device();
            let mut cache = KvCache::new(device, bench.dtype, shape)?;
            cache.write(bench.stream, &keys, &values, &positions(device, 0, length)?)?;
            bench.call(&attention, &[&queries, cache.keys(), cache.values()])?
        };
        let mean_keys_seen = length as f64 - if self.not_causal { 0.0 } else { (tokens - 1) as f64 / 2.0 };
        workload.work.flops = 4.0 * queries.len() as f64 * mean_keys_seen;
        Ok(workload)
    }
}

#[derive(clap::Args)]
pub struct Store {
    #[command(flatten)]
    rows: Heads,
}

impl Store {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let Heads { batch, tokens, heads, head_dim } = self.rows;
        let (device, shape) = (bench.stream.device(), [batch, heads, tokens, head_dim]);
        let (keys, values, positions) = (bench.input(&shape)?, bench.input(&shape)?, positions(device, 0, tokens)?);
        let mut cache = KvCache::new(device, bench.dtype, shape)?;
        let bytes = speed::bytes(&[&keys, &values]);
        let work = Work { flops: 0.0, bytes_read: bytes, bytes_written: bytes };
        bench.record(&[&keys, &values, &positions], work, |stream| cache.write(stream, &keys, &values, &positions))
    }
}

#[derive(clap::Args)]
pub struct Rotate {
    #[command(flatten)]
    rows: Heads,
    /// Pair neighbouring values instead of those of the two halves.
    #[arg(long)]
    adjacent: bool,
}

impl Rotate {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let Heads { batch, tokens, heads, head_dim } = self.rows;
        let (device, x) = (bench.stream.device(), bench.input(&[batch, tokens, heads, head_dim])?);
        let [cos, sin] = polykern::rope_tables(device, tokens, &polykern::rope_frequencies(head_dim, 10_000.0))?;
        let precise = |table| polykern::cast(table, bench.dtype.compute());
        let (cos, sin, positions) = (precise(&cos)?, precise(&sin)?, positions(device, 0, tokens)?);
        let pairing = if self.adjacent { Pairing::Adjacent } else { Pairing::Halves };
        bench.call(&Rope(pairing), &[&x, &positions, &cos, &sin])
    }
}

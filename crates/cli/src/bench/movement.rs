//! Operators that only move elements.

use polykern::ops::{Copy, Gather, Scatter};
use polykern::{Operator, Result, Tensor};

use super::sizes::{Array, parse_size};
use super::{Bench, Workload};
use crate::speed::{self, Work};

#[derive(clap::Args)]
pub struct Whole {
    #[command(flatten)]
    array: Array,
}

impl Whole {
    pub fn copy(&self, bench: &mut Bench) -> Result<Workload> {
        let x = bench.input(&self.array.shape)?;
        bench.call(&Copy, &[&x])
    }

    pub fn transpose(&self, bench: &mut Bench) -> Result<Workload> {
        let x = bench.input(&self.array.shape)?;
        bench.call(&Copy, &[&*x.transpose(-2, -1)?])
    }
}

#[derive(clap::Args)]
pub struct Slices {
    #[command(flatten)]
    array: Array,
    /// How many slices to move [default: as many as there are].
    #[arg(long, value_parser = parse_size)]
    count: Option<usize>,
}

impl Slices {
    pub fn gather(&self, bench: &mut Bench) -> Result<Workload> {
        let ([table, indices, mut slices], work) = self.operands(bench)?;
        let inputs = [&*table, &indices];
        bench.record(&inputs, work, |stream| Gather::slices(0).run(stream, &mut [&mut slices], &inputs))
    }

    pub fn scatter(&self, bench: &mut Bench) -> Result<Workload> {
        let ([mut table, indices, slices], work) = self.operands(bench)?;
        let inputs = [&*indices, &slices];
        bench.record(&inputs, work, |stream| Scatter::slices(0).run(stream, &mut [&mut table], &inputs))
    }

    /// The table, the indices and the slices. Of the table, only what the indices name counts as work.
    fn operands(&self, bench: &mut Bench) -> Result<([Tensor; 3], Work)> {
        let shape = &self.array.shape;
        let count = self.count.unwrap_or(shape[0]);
        let (table, slices) = (bench.input(shape)?, bench.input(&[&[count], &shape[1..]].concat())?);
        let indices = bench.random.indices(count, shape[0])?;
        let (bytes_read, bytes_written) = (speed::bytes(&[&indices, &slices]), speed::bytes(&[&slices]));
        Ok(([table, indices, slices], Work { flops: 0.0, bytes_read, bytes_written }))
    }
}

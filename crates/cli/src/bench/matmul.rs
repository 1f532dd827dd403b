//! Matrix products.

use polykern::ops::Matmul;
use polykern::{Result, TensorRef};

use super::sizes::parse_size;
use super::{Bench, Workload};

#[derive(clap::Args)]
pub struct Product {
    /// The rows of A.
    #[arg(short, long, default_value_t = 1024, value_parser = parse_size)]
    m: usize,
    /// The columns of B.
    #[arg(short, long, default_value_t = 1024, value_parser = parse_size)]
    n: usize,
    /// The columns of A and the rows of B.
    #[arg(short, long, default_value_t = 1024, value_parser = parse_size)]
    k: usize,
    /// How many products, each with its own A and B.
    #[arg(long, default_value_t = 1, value_parser = parse_size)]
    batch: usize,
    /// Store A as its transpose.
    #[arg(long)]
    transpose_a: bool,
    /// Store B as its transpose.
    #[arg(long)]
    transpose_b: bool,
    /// Pack B beforehand, as a model's weights are.
    #[arg(long)]
    packed: bool,
    /// Add a bias and apply GELU as the product is stored.
    #[arg(long)]
    epilogue: bool,
}

impl Product {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let Self { m, n, k, batch, .. } = *self;
        let mut factor = |rows, columns, transposed| {
            let shape = if transposed { [batch, columns, rows] } else { [batch, rows, columns] };
            bench.input(&shape[usize::from(batch == 1)..])
        };
        let (a, b) = (factor(m, k, self.transpose_a)?, factor(k, n, self.transpose_b)?);
        let a = if self.transpose_a { a.t() } else { a.view() };
        let b = if self.transpose_b { b.t() } else { b.view() };
        let packed = self.packed.then(|| bench.stream.device().pack(&b)).transpose()?;
        let b: &TensorRef = packed.as_deref().unwrap_or(&b);

        let mut workload = if self.epilogue {
            let bias = bench.input(&[n])?;
            bench.call(&Matmul::new().bias().then(|y| y.gelu()), &[&a, b, &bias])?
        } else {
            bench.call(&Matmul::new(), &[&a, b])?
        };
        workload.work.flops = 2.0 * a.len() as f64 * n as f64;
        Ok(workload)
    }
}

//! The least work that a case needs, and the least time in which the machine can do it.

use serde::Deserialize;

use super::case::{Attention, Case, DType, Matmul, Matrix, MatrixOp, Problem};
use super::reference::output_count;
use crate::record::{Ceiling, Target};

/// Operands larger than this are taken to come from memory.
pub const CACHE_BYTES: usize = 64 << 20;

/// The measured limits of the machine, per second.
#[derive(Clone, Copy, Deserialize)]
pub struct Ceilings {
    pub f64_flops: f64,
    pub f32_flops: f64,
    pub bf16_flops: f64,
    pub read_bandwidth: f64,
    /// Bytes read plus bytes written.
    pub copy_bandwidth: f64,
}

pub struct Work {
    /// Multiplications and additions in matrix products.
    flops: usize,
    bytes_read: usize,
    bytes_written: usize,
    dtype: DType,
    comes_from_memory: bool,
}

impl Work {
    pub fn of(case: &Case) -> Self {
        let outputs = output_count(case.problem);
        let (flops, read, written) = match case.problem {
            Problem::Matmul(Matmul { batch, m, n, k, .. }) => (2 * outputs * k, batch * (m + n) * k, outputs),
            Problem::Attention(Attention { kv_heads, dim, queries, keys, .. }) => {
                // Masked scores are no work, so a query sees half of the other queries' keys on average.
                (2 * outputs * (2 * keys - queries + 1), outputs + 2 * kv_heads * keys * dim, outputs)
            }
            Problem::Rope(_) | Problem::Matrix(Matrix { op: MatrixOp::Gather { .. }, .. }) => (0, outputs, outputs),
            Problem::Matrix(Matrix { op: MatrixOp::Add | MatrixOp::Swiglu, .. }) => (0, 2 * outputs, outputs),
            Problem::Matrix(Matrix { op: MatrixOp::AddRmsNorm { .. }, .. }) => (0, 2 * outputs, 2 * outputs),
            Problem::Matrix(Matrix { op: MatrixOp::Cast, .. }) => (0, outputs, outputs / 2),
            Problem::Matrix(Matrix { rows, columns, .. }) => (0, rows * columns, outputs),
        };
        let size = case.dtype.size();
        let comes_from_memory =
            read * size * case.copies() >= CACHE_BYTES || matches!(case.family.target, Target::Bandwidth { .. });
        Self { flops, bytes_read: read * size, bytes_written: written * size, dtype: case.dtype, comes_from_memory }
    }

    /// Whether starting a second thread might cost a peer more than it gains.
    pub fn is_small(&self) -> bool {
        self.flops < 1 << 21 && self.bytes_read < 256 << 10
    }

    pub fn has_ceiling(&self) -> bool {
        self.flops > 0 || self.comes_from_memory
    }

    /// The ceiling that binds, and the time that it allows. Element-wise work in the cache has neither.
    pub fn least_seconds(&self, ceilings: &Ceilings) -> Option<(Ceiling, f64)> {
        let peak = match self.dtype {
            DType::F64 => ceilings.f64_flops,
            DType::F32 | DType::F16 => ceilings.f32_flops,
            DType::Bf16 => ceilings.bf16_flops,
        };
        let arithmetic = (self.flops > 0).then(|| (Ceiling::Arithmetic, self.flops as f64 / peak));
        let memory = self.comes_from_memory.then(|| {
            let moved = (self.bytes_read + self.bytes_written) as f64;
            // A small result stays in the cache.
            let only_reads = self.bytes_written * 8 < self.bytes_read;
            (Ceiling::Memory, moved / if only_reads { ceilings.read_bandwidth } else { ceilings.copy_bandwidth })
        });
        arithmetic.into_iter().chain(memory).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

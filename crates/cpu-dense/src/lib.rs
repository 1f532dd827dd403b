//! The dense kernels of the CPU back end, and the threads and memory that the sparse ones share with them.
//!
//! Kernels are generic over the vectors of `polykern-simd`, and planning picks the instance for the processor at hand.
//! Most of them cut their operands into two-dimensional blocks (`blocks`) and share those out over the thread pool.
//! How a sum is split depends on the problem alone, so results are the same at any thread count.

/// Runs a body compiled for the instruction set of the vector type `$V`. The caller vouches that it is present.
#[macro_export]
macro_rules! vectorized {
    ($V:ty, $body:expr) => {
        <$V as polykern_simd::Vector>::enable(
            #[inline(always)]
            move || $body,
        )
    };
}

/// The instance of a generic function for the vectors that `$dtype` is computed in.
macro_rules! instance {
    ($cpu:expr, $dtype:expr, $function:ident) => {
        polykern_simd::with_vectors!($cpu.isa, S, D => match $dtype {
            polykern_core::DType::F64 => $function::<D>,
            _ => $function::<S>,
        })
    };
}

mod attention;
mod blocks;
mod ceilings;
mod cpu;

mod eval;
mod indexing;
mod map;
mod matmul;
pub mod memory;
mod reduce;
mod row_map;
mod rows;

use std::sync::Arc;

pub use ceilings::measure as ceilings;
pub use cpu::{Cpu, part_of, pieces_of};
use polykern_core::DType;
use polykern_core::backend::Kernel;
use polykern_core::primitive::Primitive;
pub use row_map::RowMap;

/// The kernel for `primitive`, if it is a dense one.
pub fn plan(cpu: &Arc<Cpu>, primitive: &Primitive) -> Option<Box<dyn Kernel>> {
    Some(match primitive {
        Primitive::Map(map) => map::plan(cpu, map),
        Primitive::Copy(copy) => map::plan_copy(cpu, copy),
        Primitive::Reduce(reduce) => reduce::plan(cpu, reduce),
        Primitive::Gather(gather) => indexing::plan_gather(cpu, gather),
        Primitive::Scatter(scatter) => indexing::plan_scatter(cpu, scatter),
        Primitive::Matmul(product) => matmul::plan(cpu, product),
        Primitive::Pack(pack) => matmul::plan_pack(cpu, pack),
        Primitive::Unpack(unpack) => matmul::plan_unpack(cpu, unpack),
        Primitive::Normalize(normalize) => rows::plan_normalize(cpu, normalize),
        Primitive::Softmax(softmax) => rows::plan_softmax(cpu, softmax),
        Primitive::Rotary(rotary) => rows::plan_rotary(cpu, rotary),
        Primitive::Sample(sample) => rows::plan_sample(cpu, sample),
        Primitive::Attention(attention) => attention::plan(cpu, attention),
        Primitive::CacheWrite(write) => attention::plan_write(cpu, write),
        _ => return None,
    })
}

/// How many elements' room a packed `[k, n]` matrix takes.
pub fn packed_len(cpu: &Cpu, dtype: DType, k: usize, n: usize) -> usize {
    matmul::Panels::new(cpu, dtype, k, n).bytes() / dtype.size()
}

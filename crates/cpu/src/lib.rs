//! The CPU back end.
//!
//! Kernels are generic over the vectors of `polykern-simd`, and planning picks the instance for the processor at hand.
//! Most of them cut their operands into two-dimensional blocks (`blocks`) and share those out over the thread pool.
//! How a sum is split depends on the problem alone, so results are the same at any thread count.

/// Runs a body compiled for the instruction set of the vector type `$V`. The caller vouches that it is present.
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
mod device;
mod eval;
mod indexing;
mod map;
mod matmul;
mod memory;
mod reduce;
mod rows;

pub use device::{CpuBackend, CpuDriver, CpuOptions};
pub use polykern_simd::Isa;

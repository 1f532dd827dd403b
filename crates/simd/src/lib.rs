//! Vectors and vector math for the CPU kernels, written once for AVX-512, AVX2, NEON and plain Rust.
//!
//! A kernel is a function generic over [`Vector`] whose body runs inside [`Vector::enable`]. Everything that it calls,
//! closures included, must be `#[inline(always)]`: code that is not inlined there is compiled without the instruction
//! set, and still works but is some fifty times slower. [`with_vectors!`] picks the instance for a run-time [`Isa`].

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod float;
mod isa;
pub mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod vector;

pub use float::Float;
pub use isa::{Isa, prefetch, prefetch_ahead, prefetch_near, stream_fence};
pub use vector::{Single, Vector, transpose};

/// The vector types of each instruction set.
pub mod types {
    #[cfg(target_arch = "x86_64")]
    pub use crate::avx2::{F32x8, F64x4};
    #[cfg(target_arch = "x86_64")]
    pub use crate::avx512::{F32x16, F64x8};
    #[cfg(target_arch = "aarch64")]
    pub use crate::neon::{F32x4, F64x2};
    pub use crate::portable::Portable;
}

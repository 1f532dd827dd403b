//! The GPU back end.
//!
//! Each primitive has one kernel, in a subset of C that NVRTC, hipRTC and OpenCL all compile. `kernels` holds them, each
//! beside the Rust that plans it. `vendor` holds the three thin drivers, which are loaded at run time, so a program
//! starts normally where none is installed.

pub mod blas;
mod compiler;
mod device;
mod kernels;
mod launch;
mod queue;
pub mod vendor;

use std::sync::Arc;

pub use device::{GpuBackend, GpuDriver};
use polykern_core::backend::Backend;

/// The `cuda`, `hip` and `opencl` back ends, in order of preference.
pub fn backends() -> Vec<Arc<dyn Backend>> {
    vendor::all().into_iter().map(|vendor| Arc::new(GpuBackend(vendor)) as _).collect()
}

//! What the tests on OpenCL and those on the stand-in CUDA driver share.

pub mod fallback;
pub mod sparse;

//! The sparse kernels of the CPU back end.

use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::Primitive;
use polykern_core::primitive::sparse::{Analysis, Study};
use polykern_core::{Result, error};
use polykern_cpu_dense::Cpu;

/// The kernel for `primitive`, if it is a sparse one.
pub fn plan(_: &Arc<Cpu>, _: &Primitive) -> Option<Box<dyn Kernel>> {
    None
}

/// Looks at a matrix.
///
/// # Safety
/// As for `Driver::analyse`.
pub unsafe fn analyse(_: &Cpu, _: &Study<'_>) -> Result<Arc<dyn Analysis>> {
    Err(error!(Unsupported, "it has no analysis"))
}

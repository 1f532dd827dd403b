//! From an operator and some layouts to kernels that are ready to run.

mod cache;
mod compiled;
mod fallback;
mod program;

use std::fmt;
use std::sync::Arc;

pub(crate) use cache::PlanCache;
pub(crate) use compiled::{Compiled, Slots, Target};
use polykern_core::{Desc, Result, ensure};
pub(crate) use program::Program;

use crate::{Device, Stream, TensorRef};

/// An operator, checked and matched with kernels for one device and one set of layouts.
///
/// A plan is immutable, so threads can share it. It holds no tensors, and running it allocates nothing once the stream
/// and the device's threads have their working memory.
#[derive(Clone)]
pub struct Plan {
    compiled: Arc<Compiled>,
    device: Device,
}

impl Plan {
    pub(crate) fn new(device: &Device, compiled: Compiled) -> Self {
        Self { compiled: Arc::new(compiled), device: device.clone() }
    }

    /// Runs on `stream`, with tensors that have the planned types, shapes and strides.
    #[inline]
    pub fn run(&self, stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]) -> Result<()> {
        let (here, there) = (&self.device, stream.device());
        ensure!(here == there, Device, "{}: expected a stream of {here}, got one of {there}", self.compiled.operator());
        if !self.compiled.fits(Some(outputs), inputs) {
            return Err(self.compiled.misfit(outputs, inputs));
        }
        self.compiled.run_checked(Target::stream(stream), outputs, inputs)
    }

    /// What will run: for each kernel its method, instruction set, threads and working memory, and any fallback.
    pub fn explain(&self) -> String {
        self.compiled.explain()
    }

    /// The layouts of the outputs.
    pub fn outputs(&self) -> &[Desc] {
        self.compiled.outputs()
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain())
    }
}

//! The back end's face: a vendor's devices, and handing each primitive to its planner.

use std::ffi::c_void;
use std::sync::Arc;

use polykern_core::backend::{Address, Backend, Ceilings, DeviceInfo, Driver, Graph, Memory, Planned, Queue};
use polykern_core::primitive::Primitive;
use polykern_core::primitive::sparse::{Analysed, Study};
use polykern_core::{ErrorKind, Result};

use crate::compiler::Compiler;
use crate::kernels;
use crate::queue::{GpuGraph, GpuQueue};
use crate::vendor::{Context, Traits, Vendor};

/// The devices of one vendor.
pub struct GpuBackend(pub Box<dyn Vendor>);

impl Backend for GpuBackend {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn device_count(&self) -> Result<usize> {
        self.0.device_count()
    }

    fn preferred_device(&self) -> Option<usize> {
        self.0.preferred_device()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(GpuDriver::new(self.0.open(index)?)))
    }
}

/// One open device.
pub struct GpuDriver {
    pub(crate) context: Arc<dyn Context>,
    pub(crate) compiler: Compiler,
}

impl GpuDriver {
    /// The device behind a vendor's context.
    pub fn new(context: Arc<dyn Context>) -> Self {
        Self { compiler: Compiler::new(context.clone()), context }
    }

    pub(crate) fn traits(&self) -> &Traits {
        self.context.traits()
    }

    pub(crate) fn new_queue(&self) -> Result<GpuQueue> {
        // SAFETY: there is no foreign handle.
        Ok(GpuQueue::new(&self.context, unsafe { self.context.stream(None)? }))
    }
}

// SAFETY: memory comes from the vendor's allocator, and kernels check every index that they read from a tensor,
// except those of a sparse matrix, which are valid by contract.
unsafe impl Driver for GpuDriver {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo { host_memory: false, ..self.traits().info.clone() }
    }

    fn allocate(&self, bytes: usize, memory: Memory) -> Result<Address> {
        self.context.allocate(bytes, memory)
    }

    unsafe fn free(&self, address: Address, _: usize, memory: Memory) {
        // SAFETY: the caller's contract.
        unsafe { self.context.free(address, memory) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(self.new_queue()?))
    }

    unsafe fn foreign_queue(&self, handle: *mut c_void) -> Result<Box<dyn Queue>> {
        // SAFETY: the caller's contract.
        Ok(Box::new(GpuQueue::new(&self.context, unsafe { self.context.stream(Some(handle))? })))
    }

    fn capture(&self, launches: &dyn Fn(&dyn Queue) -> Result<()>) -> Result<Option<Box<dyn Graph>>> {
        GpuGraph::capture(&*self.context, &self.new_queue()?, launches)
    }

    fn plan(&self, primitive: &Primitive) -> Result<Planned> {
        match kernels::plan(self, primitive) {
            Ok(kernel) => Ok(Planned::Kernel(Box::new(kernel))),
            Err(reason) if reason.kind() == ErrorKind::Unsupported => Ok(Planned::Declined(reason.to_string())),
            Err(failure) => Err(failure),
        }
    }

    unsafe fn analyse(&self, study: &Study<'_>) -> Result<Option<Analysed>> {
        // SAFETY: the caller's contract.
        Ok(Some(unsafe { kernels::sparse::analyse(study) }))
    }

    fn ceilings(&self) -> Result<Ceilings> {
        kernels::ceilings(self)
    }
}

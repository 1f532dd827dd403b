//! The reference back end.
use polykern_core::backend::*;
use polykern_core::primitive::Primitive;
use polykern_core::{Result, host};
use std::sync::Arc;

/// The back end.
pub struct ReferenceBackend;

impl Backend for ReferenceBackend {
    fn name(&self) -> &str {
        "reference"
    }
    fn device_count(&self) -> Result<usize> {
        Ok(1)
    }
    fn open(&self, _: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(Self))
    }
}

// SAFETY: memory comes from the host's allocator.
unsafe impl Driver for ReferenceBackend {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo { host_memory: true, ..DeviceInfo::default() }
    }
    fn allocate(&self, bytes: usize, _: Memory) -> Result<Address> {
        host::allocate(bytes, 64)
    }
    unsafe fn free(&self, address: Address, bytes: usize, _: Memory) {
        // SAFETY: the caller's contract.
        unsafe { host::free(address, bytes, 64) }
    }
    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(host::HostQueue))
    }
    fn plan(&self, _: &Primitive) -> Result<Planned> {
        Ok(Planned::Declined("no kernel".into()))
    }
}

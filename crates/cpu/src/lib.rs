//! The CPU back end.
use polykern_core::backend::*;
use polykern_core::primitive::Primitive;
use polykern_core::{Result, host};
use std::sync::Arc;

/// The back end.
pub struct CpuBackend;

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        "cpu"
    }
    fn device_count(&self) -> Result<usize> {
        Ok(1)
    }
    fn open(&self, _: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(CpuDriver))
    }
}

// SAFETY: memory comes from the host's allocator.
unsafe impl Driver for CpuDriver {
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
/// One CPU device.
pub struct CpuDriver;
impl CpuDriver {
    /// Opens a device.
    pub fn new(_: CpuOptions) -> Result<Self> {
        Ok(Self)
    }
}
/// How a CPU device is set up. What is left `None` comes from the environment, or else from the machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuOptions {
    /// The number of threads.
    pub threads: Option<usize>,
    /// The highest instruction set to use.
    pub isa: Option<Isa>,
}
/// An instruction-set level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Isa {
    Scalar,
    Neon,
    Avx2,
    Avx512,
}
impl Isa {
    /// The levels that this machine can run, lowest first.
    pub fn available() -> Vec<Self> {
        vec![Self::Scalar]
    }
    /// The name that `POLYKERN_ISA` takes.
    pub fn name(self) -> &'static str {
        ["scalar", "neon", "avx2", "avx512"][self as usize]
    }
}

//! A device that runs nothing, and keeps the source of each kernel that it is asked to compile.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use polykern::Device;
use polykern_core::backend::{Address, DeviceInfo, Direction, Marker, Memory, Queue};
use polykern_core::{Result, error};
use polykern_gpu::GpuBackend;
use polykern_gpu::blas::{Blas, Gemm, Routine};
use polykern_gpu::vendor::{Compiled, Context, Function, Stream, Traits, Vendor};

pub const WARP: usize = 32;

static SOURCES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The sources that `work` needs, on a device without a vendor's library of products and on one with.
pub fn record(work: impl FnOnce(&[Device; 2])) -> BTreeSet<String> {
    polykern::register_backend(Arc::new(GpuBackend(Box::new(Inert)))).unwrap();
    work(&["recorder:0", "recorder:1"].map(|place| Device::open(place).unwrap()));
    std::mem::take(&mut SOURCES.lock().unwrap())
}

struct Recorder {
    traits: Traits,
    has_blas: bool,
}

impl Context for Recorder {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn allocate(&self, _: usize, _: Memory) -> Result<Address> {
        Ok(Address(std::ptr::without_provenance_mut(1 << 40)))
    }

    unsafe fn free(&self, _: Address, _: Memory) {}

    unsafe fn stream(&self, _: Option<*mut c_void>) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Inert))
    }

    fn compile(&self, source: &str) -> Result<Compiled> {
        SOURCES.lock().unwrap().insert(source.to_owned());
        Ok((Arc::new(Inert), None))
    }

    fn load(&self, _: &[u8]) -> Result<Arc<dyn Function>> {
        Err(error!(Backend, "the recorder has no binaries"))
    }

    fn blas(&self) -> Option<&dyn Blas> {
        self.has_blas.then_some(&Inert)
    }
}

/// Plays every other part, by doing nothing.
struct Inert;

impl Vendor for Inert {
    fn name(&self) -> &'static str {
        "recorder"
    }

    fn device_count(&self) -> Result<usize> {
        Ok(2)
    }

    fn preferred_device(&self) -> Option<usize> {
        None
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Context>> {
        let traits = Traits {
            info: DeviceInfo { compute_units: 132, memory: Some(1 << 30), ..DeviceInfo::default() },
            f64: true,
            warp: Some(WARP),
            emulated: false,
            argument_bytes: 4096,
            compiler: "recorder".to_owned(),
        };
        Ok(Arc::new(Recorder { traits, has_blas: index == 1 }))
    }
}

impl Function for Inert {}

impl Queue for Inert {
    fn is_synchronous(&self) -> bool {
        false
    }

    unsafe fn copy(&self, to: Address, _: Address, bytes: usize, direction: Direction) -> Result<()> {
        if direction == Direction::DeviceToHost {
            // SAFETY: the caller's contract.
            unsafe { to.0.write_bytes(0, bytes) };
        }
        Ok(())
    }

    unsafe fn fill(&self, _: Address, _: u8, _: usize) -> Result<()> {
        Ok(())
    }

    fn mark(&self) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Self))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn handle(&self) -> Option<*mut c_void> {
        Some(std::ptr::null_mut())
    }
}

impl Stream for Inert {
    unsafe fn launch(&self, _: &dyn Function, _: u32, _: &[Address], _: &[i64]) -> Result<()> {
        Ok(())
    }
}

impl Marker for Inert {
    fn is_reached(&self) -> Result<bool> {
        Ok(true)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn elapsed_since(&self, _: &dyn Marker) -> Result<Duration> {
        Ok(Duration::from_millis(1))
    }
}

impl Blas for Inert {
    fn name(&self) -> &'static str {
        "nothing"
    }

    fn plan(&self, _: &Gemm) -> Option<Box<dyn Routine>> {
        Some(Box::new(Self))
    }
}

impl Routine for Inert {
    fn workspace(&self) -> usize {
        0
    }

    unsafe fn run(&self, _: *mut c_void, _: [Address; 3], _: Address) -> Result<()> {
        Ok(())
    }
}

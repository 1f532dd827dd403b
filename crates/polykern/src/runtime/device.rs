//! An open device.

use std::collections::HashSet;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use polykern_core::backend::{Ceilings, DeviceInfo, Driver};
use polykern_core::{Place, Result, env};
use polykern_cpu::{CpuDriver, CpuOptions};

use super::allocator::Allocator;
use super::{Lane, LogLevel, Settings, Stream, lock, registry};
use crate::plan::PlanCache;

/// Something that holds tensors and runs operators. Clones refer to the same device.
///
/// There is no current device: a call runs where its tensors are, and on [`Device::cpu`] if they are all borrowed
/// slices. Nothing moves between devices unless asked to.
///
/// ```
/// use polykern::{Device, PlaceKind};
///
/// let device = Device::open("cpu:0")?;
/// assert_eq!(device.place().kind(), PlaceKind::Cpu);
/// println!("{device}: {}", device.info().name);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<State>);

struct State {
    place: Place,
    info: DeviceInfo,
    settings: Settings,
    plans: PlanCache,
    /// Runs the calls that name no stream.
    lane: Arc<Lane>,
    allocator: Allocator,
    warned: Mutex<HashSet<String>>,
    driver: Arc<dyn Driver>,
}

impl Device {
    pub(super) fn new(driver: Arc<dyn Driver>, place: Place) -> Result<Self> {
        let info = driver.describe();
        let kept_bytes = info.memory.filter(|_| !info.host_memory).map_or(64 << 20, |total| total as usize / 8);
        Ok(Self(Arc::new(State {
            place,
            info,
            settings: Settings::from_env()?,
            plans: PlanCache::default(),
            lane: Lane::new(driver.queue()?),
            allocator: Allocator::new(driver.clone(), kept_bytes),
            warned: Mutex::default(),
            driver,
        })))
    }

    /// Opens the device at a [`Place`] such as `"cpu"` or `"cuda:1"`. A pinned place gives the device that it serves.
    pub fn open(place: &str) -> Result<Self> {
        Self::at(&place.parse()?)
    }

    /// As [`open`](Self::open), for a place that is already parsed.
    pub fn at(place: &Place) -> Result<Self> {
        registry::open(place)
    }

    /// `cpu:0`.
    pub fn cpu() -> Result<Self> {
        Self::default_cpu().cloned()
    }

    /// The device that `POLYKERN_DEVICE` names, or else a GPU, or else the CPU. An OpenCL device that is itself only
    /// the processor is never chosen.
    pub fn best() -> Result<Self> {
        match env::read("POLYKERN_DEVICE", "a place", |value| Some(value.to_owned()))? {
            Some(place) => Self::open(&place).map_err(|error| error.within("POLYKERN_DEVICE")),
            None => registry::preferred().map_or_else(Self::cpu, Ok),
        }
    }

    /// A further CPU device with its own threads, apart from `cpu:0` although it has that place.
    pub fn cpu_with(options: CpuOptions) -> Result<Self> {
        Self::new(Arc::new(CpuDriver::new(options)?), Place::new("cpu", 0)?)
    }

    /// Where the device is.
    pub fn place(&self) -> &Place {
        &self.0.place
    }

    /// What it is.
    #[inline]
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Whether work is done by the time the call that queues it returns, as on the CPU. If not, a bad index in a tensor
    /// is reported by a later wait, and the call's outputs hold unspecified values.
    pub fn is_synchronous(&self) -> bool {
        self.lane().is_synchronous()
    }

    /// Measures its peak arithmetic and memory rates, which takes about a second.
    pub fn ceilings(&self) -> Result<Ceilings> {
        self.driver().ceilings()
    }

    /// Creates a stream.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(self, Lane::new(self.driver().queue()?), false))
    }

    /// A stream that queues its work on one that another library made: a `CUstream`, a `hipStream_t` or a
    /// `cl_command_queue`. Dropping it waits for that work.
    ///
    /// # Safety
    /// `handle` is an in-order queue of this device, and outlives the result.
    pub unsafe fn foreign_stream(&self, handle: *mut c_void) -> Result<Stream> {
        // SAFETY: the caller's contract; the queue is not used once the stream has been dropped.
        Ok(Stream::new(self, Lane::new(unsafe { self.driver().foreign_queue(handle)? }), true))
    }

    /// Blocks until the calls that named no stream are done, and reports a bad index that any of them met.
    pub fn synchronize(&self) -> Result<()> {
        self.lane().synchronize()
    }

    /// Gives freed memory back to the system. A GPU keeps up to an eighth of its memory for reuse, and releases it by
    /// itself when an allocation would otherwise fail.
    pub fn release_spare_memory(&self) {
        self.allocator().release_spare();
    }

    #[inline]
    pub(crate) fn default_cpu() -> Result<&'static Self> {
        static CPU: OnceLock<Device> = OnceLock::new();
        match CPU.get() {
            Some(device) => Ok(device),
            None => Self::open("cpu").map(|device| CPU.get_or_init(|| device)),
        }
    }

    pub(crate) fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.driver
    }

    pub(crate) fn settings(&self) -> Settings {
        self.0.settings
    }

    pub(crate) fn plans(&self) -> &PlanCache {
        &self.0.plans
    }

    #[inline]
    pub(crate) fn allocator(&self) -> &Allocator {
        &self.0.allocator
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Arc<Lane> {
        &self.0.lane
    }

    pub(crate) fn warn_once(&self, message: String) {
        if self.0.settings.log >= LogLevel::Warnings && lock(&self.0.warned).insert(message.clone()) {
            eprintln!("polykern: {message}");
        }
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

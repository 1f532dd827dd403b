//! What a back end implements: a few run-time calls, and one call that plans a primitive or declines it.
//!
//! Back ends validate nothing that the `polykern` crate can know in advance. They check only what is data (indices,
//! positions, lengths), and report failures that a caller cannot foresee.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::primitive::Primitive;
use crate::primitive::sparse::{Analysed, Study};
use crate::{DType, Result, error};

/// A location in some device's memory. Only that device's back end may look behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Address(pub *mut u8);

// SAFETY: an address is only a number until a back end uses it in an unsafe call, whose contract covers threads.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// Stands for memory of size zero. It is aligned for every element type.
    pub const EMPTY: Self = Self(NonNull::<u128>::dangling().as_ptr().cast());

    /// The address `bytes` further on.
    #[inline]
    #[must_use]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }
}

/// Which of a device's two kinds of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// What kernels work on.
    Device,
    /// Host memory that the device can copy from and to directly.
    Pinned,
}

/// Which ends of a copy are host memory, pinned or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

/// What a device says about itself.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    /// The product's name.
    pub name: String,
    /// Total memory in bytes, if known.
    pub memory: Option<u64>,
    /// Threads on a CPU, multiprocessors on a GPU.
    pub compute_units: usize,
    /// The instruction set that kernels use.
    pub instruction_set: String,
    /// Whether device memory is ordinary host memory, so that kernels can work on borrowed slices.
    pub host_memory: bool,
}

/// The measured limits of a device.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    /// Peak `f64` operations per second, counting a multiply-add as two.
    pub f64_flops: f64,
    /// The same for `f32`, in which `f16` is also computed.
    pub f32_flops: f64,
    /// The same for `bf16`.
    pub bf16_flops: f64,
    /// Bytes per second read from main memory.
    pub read_bandwidth: f64,
    /// Bytes per second read plus written, in a copy within main memory.
    pub copy_bandwidth: f64,
}

impl Ceilings {
    /// Peak operations per second for products of `dtype`.
    pub fn flops(&self, dtype: DType) -> f64 {
        match dtype {
            DType::F64 | DType::C64 => self.f64_flops,
            DType::BF16 => self.bf16_flops,
            _ => self.f32_flops,
        }
    }
}

/// A family of devices.
pub trait Backend: Send + Sync {
    /// The name that its places start with, in lower case.
    fn name(&self) -> &str;

    /// How many devices are present. If the back end cannot work, the error says what was looked for.
    fn device_count(&self) -> Result<usize>;

    /// A device that is faster than the CPU back end, if there is one. This is asked of every back end whenever a program
    /// wants the best device, so it should be cheap where there is none.
    fn preferred_device(&self) -> Option<usize> {
        None
    }

    /// Opens a device whose index is below the count. The registry calls this once per device.
    fn open(&self, index: usize) -> Result<Arc<dyn Driver>>;
}

/// One open device.
///
/// # Safety
/// Safe code relies on each method doing what it says: allocations are distinct and as large as asked, kernels touch
/// only their operands, and [`DeviceInfo::host_memory`] is true only if the host can use the addresses.
pub unsafe trait Driver: Send + Sync {
    /// Describes the device.
    fn describe(&self) -> DeviceInfo;

    /// Allocates `bytes` (never 0) of uninitialised memory, aligned to at least 64.
    fn allocate(&self, bytes: usize, memory: Memory) -> Result<Address>;

    /// Frees an allocation.
    ///
    /// # Safety
    /// The arguments are those of one `allocate` call on this driver, and nothing uses the memory any more.
    unsafe fn free(&self, address: Address, bytes: usize, memory: Memory);

    /// Creates a queue.
    fn queue(&self) -> Result<Box<dyn Queue>>;

    /// A queue on top of one that someone else made and keeps: a `CUstream`, a `hipStream_t` or a `cl_command_queue`.
    ///
    /// # Safety
    /// `handle` is an in-order queue of this device, and stays valid for as long as the result is used.
    unsafe fn foreign_queue(&self, _handle: *mut c_void) -> Result<Box<dyn Queue>> {
        Err(error!(Unsupported, "this device has no streams of its own kind"))
    }

    /// Turns the kernel launches that `launches` makes on the queue that it is given into a graph, without running them.
    /// `None` means that the device has no graphs, and replays launch each kernel again.
    fn capture(&self, _launches: &dyn Fn(&dyn Queue) -> Result<()>) -> Result<Option<Box<dyn Graph>>> {
        Ok(None)
    }

    /// How many elements' room one [packed](crate::Format::Packed) `[k, n]` matrix takes, saturating on overflow.
    /// `None` means that the device has no layout of its own for it, and the matrix stays strided. All-zero bytes
    /// must be a matrix of zeros.
    fn packed_len(&self, _dtype: DType, _k: usize, _n: usize) -> Option<usize> {
        None
    }

    /// Chooses a kernel for `primitive`, which is not [empty](Primitive::is_empty).
    fn plan(&self, primitive: &Primitive) -> Result<Planned>;

    /// Looks at a sparse matrix once, so that many launches go faster. `None` means that it has nothing to gain.
    ///
    /// # Safety
    /// During the call, the study's matrix is valid host memory that nothing writes.
    unsafe fn analyse(&self, _study: &Study<'_>) -> Result<Option<Analysed>> {
        Ok(None)
    }

    /// Measures the device's limits.
    fn ceilings(&self) -> Result<Ceilings> {
        Err(error!(Unsupported, "this device cannot measure its ceilings"))
    }
}

/// A back end's answer when asked to plan.
pub enum Planned {
    /// It runs the primitive with this kernel.
    Kernel(Box<dyn Kernel>),
    /// It does not, for this reason. Only this answer leads to a fallback; an error never does.
    Declined(String),
}

/// A planned primitive. It is immutable, and may be launched from several threads at once.
pub trait Kernel: Send + Sync {
    /// One line on the method, the instruction set, the threads and the scratch memory that it uses.
    fn explain(&self) -> String;

    /// The bytes of device memory that it needs during a launch. If there are any, the last slot is their address.
    fn workspace(&self) -> usize {
        0
    }

    /// Whether a launch only queues work, and so can be [captured](Driver::capture).
    fn is_capturable(&self) -> bool {
        true
    }

    /// Queues the work. Each [`Operand`](crate::primitive::Operand) finds its address in `slots`.
    ///
    /// # Safety
    /// `queue` belongs to the driver that planned this kernel. Until the work is done, every operand is valid device
    /// memory for its descriptor, nothing else writes an input or touches an output, and operands overlap only where
    /// the primitive allows it.
    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()>;
}

/// Captured launches. It may be dropped while a launch of it is still queued.
pub trait Graph: Send + Sync {
    /// Queues them all.
    ///
    /// # Safety
    /// The contract of [`Kernel::launch`] holds for each of them.
    unsafe fn launch(&self, queue: &dyn Queue) -> Result<()>;
}

/// An ordered line of work on a device. Several threads may queue on it at once.
pub trait Queue: Any + Send + Sync {
    /// Whether all work is done by the time the call that queues it returns.
    fn is_synchronous(&self) -> bool;

    /// Queues a copy.
    ///
    /// # Safety
    /// Until the copy is done, both ranges are valid memory of the kinds that `direction` names and are disjoint,
    /// and nothing else writes the source or touches the destination.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, direction: Direction) -> Result<()>;

    /// Queues setting each of `bytes` bytes of device memory to `value`.
    ///
    /// # Safety
    /// Until the fill is done, the range is valid and nothing else touches it.
    unsafe fn fill(&self, to: Address, value: u8, bytes: usize) -> Result<()>;

    /// Marks the point that the queue has been filled to.
    fn mark(&self) -> Result<Box<dyn Marker>>;

    /// Makes later work wait for `marker`, which may come from any device.
    fn wait(&self, marker: &dyn Marker) -> Result<()> {
        marker.synchronize()
    }

    /// Blocks until all queued work is done, or has failed for good. It reports, once, a bad value that a kernel found in
    /// its operands.
    fn synchronize(&self) -> Result<()>;

    /// The vendor's handle of this queue, if it has one.
    fn handle(&self) -> Option<*mut c_void> {
        None
    }
}

/// A point in a queue.
pub trait Marker: Any + Send + Sync {
    /// Whether the work before it is done.
    fn is_reached(&self) -> Result<bool>;

    /// Blocks until it is.
    fn synchronize(&self) -> Result<()>;

    /// The time from `earlier` to this marker. Both have been reached, and come from the same device.
    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration>;
}

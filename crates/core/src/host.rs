//! What back ends that compute in host memory, on the calling thread's time, have in common.

use std::alloc::{self, Layout};
use std::any::Any;
use std::time::{Duration, Instant};

use crate::backend::{Address, Direction, Marker, Queue};
use crate::{DType, Element, Error, Result, Scalar, error, with_element};

/// The error for an allocation that cannot be had.
pub fn out_of_memory(bytes: usize) -> Error {
    error!(OutOfMemory, "cannot allocate {bytes} bytes of host memory")
}

/// Allocates `bytes` (at least one) of uninitialised host memory.
pub fn allocate(bytes: usize, alignment: usize) -> Result<Address> {
    let layout = Layout::from_size_align(bytes.max(1), alignment).map_err(|_| out_of_memory(bytes))?;
    // SAFETY: the layout's size is not zero.
    let pointer = unsafe { alloc::alloc(layout) };
    if pointer.is_null() { Err(out_of_memory(bytes)) } else { Ok(Address(pointer)) }
}

/// Frees host memory.
///
/// # Safety
/// The arguments are those of one [`allocate`] call, and nothing uses the memory any more.
pub unsafe fn free(address: Address, bytes: usize, alignment: usize) {
    // SAFETY: `allocate` accepted this same layout.
    unsafe { alloc::dealloc(address.0, Layout::from_size_align_unchecked(bytes.max(1), alignment)) }
}

/// Reads one element of any type.
///
/// # Safety
/// `address` holds an aligned, initialised element of `dtype`.
#[inline]
pub unsafe fn read(dtype: DType, address: *const u8) -> Scalar {
    // SAFETY: the caller's contract.
    with_element!(dtype, T => unsafe { address.cast::<T>().read() }.to_scalar())
}

/// Writes one element of any type, casting `value` to it.
///
/// # Safety
/// `address` is aligned and writable for an element of `dtype`.
#[inline]
pub unsafe fn write(dtype: DType, address: *mut u8, value: Scalar) {
    // SAFETY: the caller's contract.
    with_element!(dtype, T => unsafe { address.cast::<T>().write(value.to()) })
}

/// Checks an integer that came from a tensor against `0..limit`. `what` names it in the error.
#[inline]
pub fn check_index(value: Scalar, limit: usize, what: &str) -> Result<usize> {
    let index = value.to::<u64>(); // Negative values wrap to above any limit.
    if index < limit as u64 {
        return Ok(index as usize);
    }
    Err(error!(Index, "expected {what} in 0..{limit}, got {value}"))
}

/// A queue that does everything at once.
pub struct HostQueue;

impl Queue for HostQueue {
    fn is_synchronous(&self) -> bool {
        true
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, _: Direction) -> Result<()> {
        // SAFETY: the caller vouches for both ranges, and device memory is host memory here.
        unsafe { to.0.copy_from_nonoverlapping(from.0, bytes) };
        Ok(())
    }

    unsafe fn fill(&self, to: Address, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: as in `copy`.
        unsafe { to.0.write_bytes(value, bytes) };
        Ok(())
    }

    fn mark(&self) -> Result<Box<dyn Marker>> {
        Ok(Box::new(HostMarker(Instant::now())))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

struct HostMarker(Instant);

impl Marker for HostMarker {
    fn is_reached(&self) -> Result<bool> {
        Ok(true)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration> {
        let earlier = (earlier as &dyn Any).downcast_ref::<Self>();
        let earlier = earlier.ok_or_else(|| error!(Device, "the events come from different devices"))?;
        self.0.checked_duration_since(earlier.0).ok_or_else(|| error!(Argument, "the start event is the later one"))
    }
}

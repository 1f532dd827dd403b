//! Devices, their memory, and the order in which work runs on them.

mod allocator;
mod buffer;
mod device;
mod lane;
mod recording;
mod registry;
mod settings;
mod stream;

pub(crate) use buffer::{Access, Buffer};
pub use device::Device;
pub(crate) use lane::{History, Lane};
pub use recording::Recording;
pub use registry::{BackendStatus, backends, device_count, register_backend};
pub(crate) use settings::{FallbackPolicy, LogLevel, Settings};
pub use stream::{Event, Stream};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose contents stay consistent even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

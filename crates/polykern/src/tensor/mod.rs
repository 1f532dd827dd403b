//! Tensors, owned and borrowed.

mod create;
mod reshaping;
mod transfer;
mod view;

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use polykern_core::backend::Address;
use polykern_core::{DType, Desc, Place, Result};

use crate::Device;
use crate::runtime::Buffer;
pub use view::{View, ViewMut};

/// What every kind of tensor consists of. Its holder keeps the memory and the buffer alive, and `desc` within bounds.
#[derive(Clone, Copy)]
struct Raw {
    desc: Desc,
    /// Of the first element.
    address: Address,
    /// Points into an `Arc`. It is `None` for borrowed host memory.
    buffer: Option<NonNull<Buffer>>,
}

// SAFETY: a `Raw` stands for a shared or exclusive borrow of plain elements and a shared one of a `Buffer`, which is
// `Sync`; the types that hold it enforce which.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

impl Raw {
    #[inline]
    fn as_ref(&self) -> &TensorRef {
        // SAFETY: `TensorRef` is a `Raw` followed by a slice that takes no room.
        unsafe { &*(std::ptr::slice_from_raw_parts(self, 0) as *const TensorRef) }
    }

    #[inline]
    fn as_mut(&mut self) -> &mut TensorRef {
        // SAFETY: as in `as_ref`.
        unsafe { &mut *(std::ptr::slice_from_raw_parts_mut(self, 0) as *mut TensorRef) }
    }
}

/// Any tensor, as [`str`] is any string: [`Tensor`], [`View`] and [`ViewMut`] dereference to it. `&TensorRef` may
/// read the elements, and `&mut TensorRef` may write them.
#[repr(C)]
pub struct TensorRef {
    raw: Raw,
    /// Having no size known at compile time stops `mem::swap` from exchanging an owned tensor with a borrowed one.
    unsized_tail: [()],
}

impl TensorRef {
    /// The element type, shape and strides.
    #[inline]
    pub fn desc(&self) -> &Desc {
        &self.raw.desc
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.desc().dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.desc().shape()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.desc().rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.desc().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.desc().is_empty()
    }

    /// The device that allocated the memory, or `None` for a borrowed slice.
    #[inline]
    pub fn device(&self) -> Option<&Device> {
        self.buffer().map(Buffer::device)
    }

    /// Where the memory is: its device's place, or that device's pinned place. `None` for a borrowed slice.
    pub fn place(&self) -> Option<Place> {
        self.buffer().map(|buffer| {
            let place = buffer.device().place();
            if buffer.is_pinned() { place.pinned() } else { place.clone() }
        })
    }

    /// The address of the first element, in its device's memory, for other libraries. Work on the tensor may still be
    /// queued, and what is done through the address is not tracked.
    pub fn as_ptr(&self) -> *mut std::ffi::c_void {
        self.raw.address.0.cast()
    }

    #[inline]
    pub(crate) fn address(&self) -> Address {
        self.raw.address
    }

    #[inline]
    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        // SAFETY: whatever holds this `Raw` keeps the buffer alive.
        self.raw.buffer.map(|buffer| unsafe { buffer.as_ref() })
    }

    pub(crate) fn share_buffer(&self) -> Option<Arc<Buffer>> {
        // SAFETY: the pointer came from an `Arc` that is still alive.
        self.raw.buffer.map(|buffer| unsafe {
            Arc::increment_strong_count(buffer.as_ptr());
            Arc::from_raw(buffer.as_ptr())
        })
    }

    /// The device whose own memory this is; `None` for borrowed and pinned memory, which are the host's.
    #[inline]
    pub(crate) fn home(&self) -> Option<&Device> {
        self.buffer().filter(|buffer| !buffer.is_pinned()).map(Buffer::device)
    }

    #[inline]
    pub(crate) fn is_usable_on(&self, device: &Device) -> bool {
        self.home().map_or(device.info().host_memory, |home| home == device)
    }
}

impl fmt::Debug for TensorRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => write!(f, "{} on {place}", self.desc()),
            None => write!(f, "{} borrowed", self.desc()),
        }
    }
}

/// A tensor that owns its memory on a device, and frees it when dropped.
///
/// Operators return one, and so do [`Device::tensor`], [`Device::zeros`], [`Device::upload`] and [`Device::pack`].
/// Its methods are those of [`TensorRef`].
pub struct Tensor {
    raw: Raw,
    _buffer: Arc<Buffer>,
}

impl Tensor {
    /// The same elements with another shape, in row-major order.
    pub fn into_shape(mut self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.raw.desc = self.raw.desc.reshape(shape.as_ref())?;
        Ok(self)
    }
}

macro_rules! tensor_like {
    ($($holder:ty),+; mut $($writable:ty),+) => {
        $(
            impl Deref for $holder {
                type Target = TensorRef;

                #[inline]
                fn deref(&self) -> &TensorRef {
                    self.raw.as_ref()
                }
            }

            impl fmt::Debug for $holder {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    (**self).fmt(f)
                }
            }
        )+
        $(impl DerefMut for $writable {
            #[inline]
            fn deref_mut(&mut self) -> &mut TensorRef {
                self.raw.as_mut()
            }
        })+
    };
}

tensor_like!(Tensor, View<'_>, ViewMut<'_>; mut Tensor, ViewMut<'_>);

//! Arrays that a kernel or an analysis owns.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use polykern_core::backend::Address;
use polykern_core::{Result, host};

/// A fixed number of `T`, aligned to a cache line and in huge pages if there are many. Running out of memory is an
/// error.
pub struct Buffer<T: Copy>(NonNull<[T]>);

// SAFETY: it owns its elements, as a `Box` does.
unsafe impl<T: Copy + Send> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + Sync> Sync for Buffer<T> {}

impl<T: Copy> Buffer<T> {
    /// Room for `len` elements.
    ///
    /// # Safety
    /// The caller reads no element that it has not written.
    pub unsafe fn uninit(len: usize) -> Result<Self> {
        let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize);
        let start = super::allocate(bytes.ok_or_else(|| host::out_of_memory(usize::MAX))?)?;
        // SAFETY: an allocation is never null.
        Ok(Self(NonNull::slice_from_raw_parts(unsafe { NonNull::new_unchecked(start.0.cast()) }, len)))
    }

    /// `len` copies of `value`.
    pub fn filled(len: usize, value: T) -> Result<Self> {
        // SAFETY: every element is written.
        let mut buffer = unsafe { Self::uninit(len)? };
        buffer.fill(value);
        Ok(buffer)
    }

    /// The first element, for threads that each write a part.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_ptr().cast()
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: it owns the elements.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Copy> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns the elements.
        unsafe { self.0.as_mut() }
    }
}

impl<T: Copy> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: these are the arguments of its allocation.
        unsafe { super::free(Address(self.0.as_ptr().cast()), self.0.len() * size_of::<T>()) }
    }
}

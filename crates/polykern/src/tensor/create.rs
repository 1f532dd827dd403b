//! Making tensors on a device.

use std::ptr::NonNull;
use std::sync::Arc;

use polykern_core::backend::{Address, Memory};
use polykern_core::{DType, Desc, Element, Result, ensure};

use super::{Raw, Tensor, TensorRef, View};
use crate::Device;
use crate::runtime::{Access, Buffer};

impl Tensor {
    /// A tensor of `len` elements' room, which `desc` must lie within.
    ///
    /// # Safety
    /// The caller writes every element before the tensor is read or handed out.
    #[inline]
    unsafe fn allocate(device: &Device, desc: &Desc, len: usize, memory: Memory) -> Result<Self> {
        Ok(Self::over(Buffer::new(device, len * desc.dtype().size(), memory)?, desc))
    }

    #[inline]
    fn over(buffer: Arc<Buffer>, desc: &Desc) -> Self {
        let raw = Raw { desc: *desc, address: buffer.address(), buffer: NonNull::new(Arc::as_ptr(&buffer).cast_mut()) };
        Self { raw, _buffer: buffer }
    }

    /// # Safety
    /// `desc` has no gaps and no negative strides, and the caller writes every element before the tensor is read or handed out.
    #[inline]
    pub(crate) unsafe fn uninit(device: &Device, desc: &Desc) -> Result<Self> {
        // Work in the background can fail after its output has been handed out, and stale bytes are no valid bools.
        if desc.dtype() == DType::Bool && !device.lane().is_synchronous() {
            return Self::zeroed(device, desc, desc.len());
        }
        // SAFETY: the caller's contract.
        unsafe { Self::allocate(device, desc, desc.len(), Memory::Device) }
    }

    fn zeroed(device: &Device, desc: &Desc, len: usize) -> Result<Self> {
        // SAFETY: the fill covers the whole allocation, which nothing else knows of yet.
        unsafe {
            let tensor = Self::allocate(device, desc, len, Memory::Device)?;
            if len > 0 {
                let uses = [(tensor._buffer.history(), Access::Write)].into_iter();
                device.lane().submit(uses, |queue| queue.fill(tensor.address(), 0, len * desc.dtype().size()))?;
            }
            Ok(tensor)
        }
    }

    /// Makes this tensor its own [`t`](TensorRef::t).
    pub(crate) fn into_transposed(mut self) -> Self {
        self.raw.desc = self.raw.desc.t();
        self
    }
}

impl Device {
    /// A copy of `data` on this device, as a row-major tensor.
    pub fn tensor<T: Element>(&self, data: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let view = View::new(data, shape)?;
        self.upload(&view)
    }

    /// A row-major tensor of zeros.
    pub fn zeros(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let desc = Desc::new(dtype, shape)?;
        Tensor::zeroed(self, &desc, desc.len())
    }

    /// A row-major tensor of zeros in pinned host memory, which this device can copy from and to directly. The host
    /// reaches it through [`as_mut_slice`](TensorRef::as_mut_slice), and any CPU device can compute on it.
    pub fn pinned(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let desc = Desc::new(dtype, shape)?;
        // SAFETY: pinned memory is host memory, and all of it is written here.
        unsafe {
            let tensor = Tensor::allocate(self, &desc, desc.len(), Memory::Pinned)?;
            tensor.address().0.write_bytes(0, desc.len() * dtype.size());
            Ok(tensor)
        }
    }

    /// A tensor over memory of this device that another library owns, with its first element at `address`. Dropping it
    /// waits for the work on it, and frees nothing.
    ///
    /// # Safety
    /// Every element that `desc` reaches is valid, aligned and initialised for as long as the tensor, or a recording that
    /// holds it, exists. Meanwhile the owner orders its own use of the memory with this library's, as by sharing a stream.
    pub unsafe fn foreign_tensor(&self, address: *mut std::ffi::c_void, desc: &Desc) -> Result<Tensor> {
        ensure!(!desc.is_packed(), Shape, "foreign_tensor: expected a strided layout, got {desc}");
        let address = if desc.is_empty() { Address::EMPTY } else { Address(address.cast()) };
        let usable = !address.0.is_null() && address.0.addr().is_multiple_of(desc.dtype().real().size());
        ensure!(
            usable,
            Argument,
            "foreign_tensor: expected an address aligned for {}, got {:p}",
            desc.dtype(),
            address.0
        );
        Ok(Tensor::over(Buffer::foreign(self, address), desc))
    }

    /// A row-major copy, on this device, of a tensor that may be anywhere.
    pub fn upload(&self, source: &TensorRef) -> Result<Tensor> {
        // SAFETY: the copy writes every element, or fails and the tensor is dropped.
        let mut tensor = unsafe { Tensor::uninit(self, &Desc::new(source.dtype(), source.shape())?)? };
        tensor.copy_from(source)?;
        Ok(tensor)
    }

    /// A copy of `[.., k, n]` float matrices in the layout that this device multiplies by fastest. It serves as the
    /// right-hand side of a product with any number of rows. For weights stored as `[n, k]`, pack `weights.t()`.
    ///
    /// [`copy_from`](TensorRef::copy_from) gives a packed tensor new values, and [`take`](crate::take) along its `n`
    /// axis looks up columns, so tied embeddings need no second copy.
    pub fn pack(&self, matrices: &TensorRef) -> Result<Tensor> {
        let zeros = self.packed_zeros(matrices.dtype(), matrices.shape(), true);
        let mut packed = zeros.map_err(|error| error.within("pack"))?;
        packed.copy_from(matrices)?;
        Ok(packed)
    }

    /// Where the device has no layout of its own, the matrices are strided: column by column if `by_columns`.
    pub(crate) fn packed_zeros(&self, dtype: DType, shape: &[usize], by_columns: bool) -> Result<Tensor> {
        let plain = Desc::new(dtype, shape)?;
        ensure!(dtype.is_float(), Type, "expected floats, got {plain}");
        let [batch @ .., k, n] = shape else {
            return Err(polykern_core::error!(Shape, "expected a matrix or a batch of them, got {plain}"));
        };
        match self.driver().packed_len(dtype, *k, *n).filter(|_| !plain.is_empty()) {
            Some(len) => Tensor::zeroed(self, &Desc::packed(dtype, shape, len)?, len * batch.iter().product::<usize>()),
            None if by_columns => Ok(self.zeros(dtype, plain.t().shape())?.into_transposed()),
            None => self.zeros(dtype, shape),
        }
    }
}

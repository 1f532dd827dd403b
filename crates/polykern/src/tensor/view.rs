//! Borrowed tensors.

use std::marker::PhantomData;

use polykern_core::backend::Address;
use polykern_core::{DType, Desc, Element, Result, ensure};

use super::{Raw, TensorRef};

/// A tensor that borrows its elements for reading, from a slice or from another tensor.
///
/// ```
/// use polykern::View;
///
/// let matrix = View::new(&[1, 2, 3, 4, 5, 6], [2, 3])?;
/// let last_columns = matrix.slice(1, 1..)?.t();
/// assert_eq!(last_columns.to_vec::<i32>()?, [2, 5, 3, 6]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) raw: Raw,
    borrow: PhantomData<&'a [u8]>,
}

/// A tensor that borrows its elements for writing, from a slice or from another tensor.
///
/// ```
/// use polykern::{View, ViewMut};
///
/// let mut sums = [0.0f32; 2];
/// polykern::sum_into(&mut ViewMut::new(&mut sums, [2])?, &View::new(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?, -1)?;
/// assert_eq!(sums, [3.0, 7.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
pub struct ViewMut<'a> {
    pub(super) raw: Raw,
    borrow: PhantomData<&'a mut [u8]>,
}

impl Raw {
    /// A row-major layout over exactly `len` elements.
    #[inline]
    fn contiguous(data: *mut u8, len: usize, dtype: DType, shape: &[usize]) -> Result<Self> {
        let desc = Desc::new(dtype, shape)?;
        ensure!(desc.len() == len, Shape, "expected {} elements for shape {shape:?}, got {len}", desc.len());
        Ok(Self { desc, address: Address(data), buffer: None })
    }

    /// Any layout that stays within `data`.
    fn strided<T: Element>(data: *mut [T], shape: &[usize], strides: &[isize], first: usize) -> Result<Self> {
        let desc = Desc::strided(T::DTYPE, shape, strides)?;
        let (span, len) = (desc.span(), data.len());
        let inside = first <= len && span.start.unsigned_abs() <= first && span.end as usize <= len - first;
        ensure!(inside, Index, "{desc}, starting at element {first}, reaches outside a slice of {len}");
        Ok(Self { desc, address: Address(data.cast::<T>().wrapping_add(first).cast()), buffer: None })
    }
}

impl<'a> View<'a> {
    /// Sees all of `data` as a row-major tensor.
    #[inline]
    pub fn new<T: Element>(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Raw::contiguous(data.as_ptr().cast_mut().cast(), data.len(), T::DTYPE, shape.as_ref()).map(Self::of)
    }

    /// Sees one value as a rank-0 tensor.
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        Self::of(Raw { desc: Desc::scalar(T::DTYPE), address: Address(std::ptr::from_ref(value) as _), buffer: None })
    }

    /// Sees `data` through any strides, counted in elements, with index zero at `data[first]`.
    pub fn strided<T: Element>(data: &'a [T], shape: &[usize], strides: &[isize], first: usize) -> Result<Self> {
        Raw::strided(std::ptr::from_ref(data).cast_mut(), shape, strides, first).map(Self::of)
    }

    /// Sees `bytes`, in the machine's byte order and aligned for `dtype`, as a row-major tensor.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (size, alignment) = (dtype.size(), dtype.real().size());
        ensure!(bytes.len().is_multiple_of(size), Shape, "expected whole {dtype} elements, got {} bytes", bytes.len());
        let start = if bytes.is_empty() { Address::EMPTY.0 } else { bytes.as_ptr().cast_mut() };
        ensure!(start.addr().is_multiple_of(alignment), Argument, "expected {dtype} data aligned to {alignment} bytes");
        ensure!(
            dtype != DType::Bool || bytes.iter().all(|&byte| byte <= 1),
            Argument,
            "expected each bool to be 0 or 1"
        );
        Raw::contiguous(start, bytes.len() / size, dtype, shape.as_ref()).map(Self::of)
    }

    #[inline]
    pub(super) fn of(raw: Raw) -> Self {
        Self { raw, borrow: PhantomData }
    }
}

impl<'a> ViewMut<'a> {
    /// Sees all of `data` as a row-major tensor.
    #[inline]
    pub fn new<T: Element>(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Raw::contiguous(data.as_mut_ptr().cast(), data.len(), T::DTYPE, shape.as_ref()).map(Self::of)
    }

    /// Sees `data` through any strides, counted in elements, with index zero at `data[first]`. Operators refuse to
    /// write to a view that overlaps itself.
    pub fn strided<T: Element>(data: &'a mut [T], shape: &[usize], strides: &[isize], first: usize) -> Result<Self> {
        Raw::strided(std::ptr::from_mut(data), shape, strides, first).map(Self::of)
    }

    #[inline]
    pub(super) fn of(raw: Raw) -> Self {
        Self { raw, borrow: PhantomData }
    }
}

impl TensorRef {
    /// Borrows the whole tensor for reading.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::of(self.raw)
    }

    /// Borrows the whole tensor for writing. The view can then be narrowed to the part that an operator should fill.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::of(self.raw)
    }
}

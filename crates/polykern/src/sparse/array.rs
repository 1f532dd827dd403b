//! The arrays that a sparse matrix is made of.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use polykern_core::primitive::{Operand, Primitive};
use polykern_core::{Complex32, Complex64, DType, Desc, Result, ensure};
use polykern_sparse::{Index, with_index};

use crate::plan::{Compiled, Target};
use crate::runtime::Access;
use crate::{Device, Tensor, TensorRef, View};

/// A tensor that is borrowed or shared, and that nothing changes. Slices, vectors, views and tensors all convert into
/// one without a copy.
#[derive(Clone)]
pub struct Array<'a> {
    /// If there is an owner, it is really borrowed from that, and so it is never handed out for `'a`.
    view: View<'a>,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Deref for Array<'_> {
    type Target = TensorRef;

    #[inline]
    fn deref(&self) -> &TensorRef {
        &self.view
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl<'a> From<View<'a>> for Array<'a> {
    fn from(view: View<'a>) -> Self {
        Self { view, owner: None }
    }
}

macro_rules! from_slices {
    ($($T:ty),+) => {$(
        impl<'a> From<&'a [$T]> for Array<'a> {
            fn from(slice: &'a [$T]) -> Self {
                View::new(slice, [slice.len()]).expect("a slice fits the address space").into()
            }
        }
    )+};
}

from_slices!(i32, u32, i64, u64, f32, f64, Complex32, Complex64);

impl<'a> From<&'a [usize]> for Array<'a> {
    fn from(slice: &'a [usize]) -> Self {
        #[cfg(target_pointer_width = "64")]
        type Word = u64;
        #[cfg(target_pointer_width = "32")]
        type Word = u32;
        // SAFETY: the two types have one size and alignment, and all bits are valid in both.
        unsafe { std::slice::from_raw_parts(slice.as_ptr().cast::<Word>(), slice.len()) }.into()
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for Array<'a>
where
    &'a [T]: Into<Self>,
{
    fn from(array: &'a [T; N]) -> Self {
        array.as_slice().into()
    }
}

impl<'a, T> From<&'a Vec<T>> for Array<'a>
where
    &'a [T]: Into<Self>,
{
    fn from(vector: &'a Vec<T>) -> Self {
        vector.as_slice().into()
    }
}

impl<'a> From<&'a TensorRef> for Array<'a> {
    fn from(tensor: &'a TensorRef) -> Self {
        tensor.view().into()
    }
}

impl<'a> From<&'a Tensor> for Array<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view().into()
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Array<'_>
where
    for<'v> &'v [T]: Into<Array<'v>>,
{
    fn from(vector: Vec<T>) -> Self {
        Self::owning(vector, |vector| vector.as_slice().into().view)
    }
}

impl From<Tensor> for Array<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::owning(tensor, |tensor| tensor.view())
    }
}

impl<'a> Array<'a> {
    fn owning<O: Any + Send + Sync>(owner: O, view: impl FnOnce(&O) -> View<'_>) -> Self {
        let owner = Arc::new(owner);
        // SAFETY: the owner is kept, shared and unmoved, for as long as the view.
        let view = unsafe { std::mem::transmute::<View<'_>, View<'a>>(view(&owner)) };
        Self { view, owner: Some(owner) }
    }

    /// Another view of the same elements.
    pub(super) fn viewed(&self, change: impl for<'v> FnOnce(View<'v>) -> Result<View<'v>>) -> Result<Self> {
        Ok(Self { view: change(self.view)?, owner: self.owner.clone() })
    }

    pub(super) fn t(&self) -> Self {
        Self { view: self.view.t(), owner: self.owner.clone() }
    }

    /// The same array, if kernels on `device` can use it, or else a copy there.
    pub(super) fn on(&self, device: &Device) -> Result<Self> {
        Ok(if self.is_usable_on(device) { self.clone() } else { device.upload(self)?.into() })
    }

    /// The same array, if the host can read it, or else a copy.
    pub(super) fn on_host(&self) -> Result<Self> {
        self.wait(Access::Read)?;
        Ok(if self.is_on_host() { self.clone() } else { Device::default_cpu()?.upload(self)?.into() })
    }

    /// The same array, if it is contiguous, or else a copy that is.
    pub(super) fn contiguous(&self, device: &Device) -> Result<Self> {
        Ok(if self.desc().is_contiguous() { self.clone() } else { device.upload(self)?.into() })
    }

    /// The same array, unless it borrows a tensor, whose owner may change it later; and then a copy.
    pub(super) fn detached(&self, device: &Device) -> Result<Self> {
        Ok(if self.owner.is_some() || self.device().is_none() { self.clone() } else { device.upload(self)?.into() })
    }

    /// The same array, if it has this type, or else a converted copy on `device`.
    pub(super) fn cast(&self, dtype: DType, device: &Device) -> Result<Self> {
        if self.dtype() == dtype {
            return Ok(self.clone());
        }
        self.mapped(&crate::Expr::input(0).cast(dtype), &[], device)
    }

    /// An expression of this array and of others that broadcast to it, computed on `device`.
    pub(super) fn mapped(&self, expr: &crate::Expr, others: &[&TensorRef], device: &Device) -> Result<Array<'static>> {
        let inputs = [&[&**self], others].concat();
        let types: Vec<_> = inputs.iter().map(|input| input.dtype()).collect();
        let desc = Desc::new(polykern_core::expr::result_type(expr, &types)?, self.shape())?;
        // SAFETY: the map writes every element, or fails and the tensor is dropped.
        let mut output = unsafe { Tensor::uninit(device, &desc)? };
        crate::Operator::call_into(&crate::ops::Map::new(expr), &mut [&mut output], &inputs)?;
        Ok(output.into())
    }

    /// The elements of a contiguous array of indices on the host, whatever their sign.
    pub(super) fn indices<I: Index>(&self) -> Result<&[I]> {
        ensure!(self.dtype().size() == size_of::<I>(), Type, "expected indices as wide as {}, got {self:?}", I::DTYPE);
        let start = crate::with_element!(self.dtype(), T => self.as_slice::<T>()?.as_ptr().cast());
        // SAFETY: indices are integers of this width, in which all bits are valid.
        Ok(unsafe { std::slice::from_raw_parts(start, self.len()) })
    }

    /// Whether two contiguous arrays of indices hold the same numbers in the same width.
    pub(super) fn has_same_indices(&self, other: &Array<'_>) -> Result<bool> {
        if self.len() != other.len() || self.dtype().size() != other.dtype().size() {
            return Ok(false);
        }
        if self.address() == other.address() && self.device() == other.device() {
            return Ok(true);
        }
        with_index!(self.dtype(), I => Ok(self.on_host()?.indices::<I>()? == other.on_host()?.indices::<I>()?))
    }
}

/// Runs one primitive on `device`.
pub(super) fn launch<P: Into<Primitive>>(
    name: &'static str,
    device: &Device,
    outputs: &mut [&mut TensorRef],
    inputs: &[&TensorRef],
    primitive: impl FnOnce(&[Operand], &[Operand]) -> P,
) -> Result<()> {
    let written = outputs.iter().map(|output| *output.desc()).collect();
    let read: Vec<_> = inputs.iter().map(|input| input.desc()).collect();
    let plan = Compiled::lowering(name, device, written, &read, |program, written, read| {
        program.push(primitive(written, read))
    })?;
    Arc::new(plan).run_checked(Target::device(device), outputs, inputs)
}

/// As [`launch`], into new arrays. Their layouts have no gaps, and the primitive writes them whole.
pub(super) fn produce<const N: usize, P: Into<Primitive>>(
    name: &'static str,
    device: &Device,
    outputs: [Desc; N],
    inputs: &[&TensorRef],
    primitive: impl FnOnce(&[Operand], &[Operand]) -> P,
) -> Result<[Array<'static>; N]> {
    // SAFETY: the primitive writes every element, or fails and the tensors are dropped.
    let tensors = outputs.iter().map(|desc| unsafe { Tensor::uninit(device, desc) });
    let mut tensors = tensors.collect::<Result<Vec<_>>>().map_err(|error| error.within(name))?;
    let mut borrowed: Vec<&mut TensorRef> = tensors.iter_mut().map(|tensor| &mut **tensor).collect();
    launch(name, device, &mut borrowed, inputs, primitive)?;
    let mut tensors = tensors.into_iter();
    Ok(std::array::from_fn(|_| tensors.next().expect("there is a tensor for each layout").into()))
}

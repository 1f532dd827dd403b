//! The description of a tensor without its data, and the views that can be taken of it.

use std::fmt;
use std::ops::Range;

use crate::{DType, Dims, Result, ensure, error};

/// How a tensor's elements are arranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Element `i` is at the sum of `i[axis] * strides[axis]`.
    Strided,
    /// The last two axes form matrices in a layout that only the back end knows, made to be the right-hand side of a
    /// product. The axes before them have ordinary strides; the last two have stride 0.
    Packed {
        /// Whether the matrices are seen as `[n, k]` rather than `[k, n]`, `k` being the axis summed over.
        transposed: bool,
    },
}

/// A tensor's element type, shape and strides. Strides count elements, and may be zero or negative.
///
/// The number of elements and the distance between any two of them, both in bytes, always fit an `isize`. An axis of
/// length 0 or 1 always has stride 0, so layouts that address the same elements compare equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Desc {
    dtype: DType,
    format: Format,
    shape: Dims,
    strides: Dims<isize>,
}

impl Desc {
    /// A contiguous row-major layout.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = Dims::new(shape.as_ref())?;
        check_size(dtype, &shape)?;
        let mut strides = Dims::zeros(shape.len())?;
        let mut stride = 1;
        for axis in (0..shape.len()).rev() {
            strides[axis] = if shape[axis] > 1 { stride as isize } else { 0 };
            stride *= shape[axis].max(1);
        }
        Ok(Self { dtype, format: Format::Strided, shape, strides })
    }

    /// A single element, of rank 0.
    pub fn scalar(dtype: DType) -> Self {
        Self { dtype, format: Format::Strided, shape: Dims::default(), strides: Dims::default() }
    }

    /// A layout with any strides.
    pub fn strided(dtype: DType, shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>) -> Result<Self> {
        let (shape, strides) = (Dims::new(shape.as_ref())?, Dims::new(strides.as_ref())?);
        ensure!(shape.len() == strides.len(), Shape, "expected one stride per axis of {shape:?}, got {strides:?}");
        check_size(dtype, &shape)?;
        let span = shape.iter().zip(strides.iter()).try_fold(1usize, |span, (&len, stride)| {
            span.checked_add(len.saturating_sub(1).checked_mul(stride.unsigned_abs())?)
        });
        ensure!(
            span.is_some_and(|span| span <= isize::MAX as usize / dtype.size()),
            Overflow,
            "shape {shape:?} with strides {strides:?} of {dtype} reaches past the address space"
        );
        let mut desc = Self { dtype, format: Format::Strided, shape, strides };
        (0..shape.len()).filter(|&axis| shape[axis] <= 1).for_each(|axis| desc.strides[axis] = 0);
        Ok(desc)
    }

    /// Packed `[.., k, n]` matrices, each taking the room of `matrix_len` elements.
    pub fn packed(dtype: DType, shape: impl AsRef<[usize]>, matrix_len: usize) -> Result<Self> {
        let mut desc = Self::new(dtype, shape)?;
        let rank = desc.rank();
        ensure!(rank >= 2, Shape, "expected a matrix or a batch of them, got {desc}");
        let mut storage = desc.shape;
        storage[rank - 2..].copy_from_slice(&[1, matrix_len]);
        desc.strides = Self::new(dtype, storage)?.strides;
        desc.strides[rank - 2..].fill(0);
        desc.format = Format::Packed { transposed: false };
        Ok(desc)
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether the layout is strided or packed.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether the layout is private to a back end.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.format != Format::Strided
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let dense = self.shape.iter().zip(self.strides.iter()).rev().all(|(&len, &stride)| {
            let fits = len == 1 || stride == expected;
            expected *= len as isize;
            fits
        });
        !self.is_packed() && (dense || self.is_empty())
    }

    /// The offsets, from the first element, that a strided layout reaches.
    pub fn span(&self) -> Range<isize> {
        if self.is_empty() {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(self.strides.iter()).map(|(&len, stride)| (len as isize - 1) * stride);
        reaches.fold(0..1, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }

    /// Whether two indices may name the same element. Layouts whose axes interleave count as overlapping.
    pub fn may_overlap(&self) -> bool {
        let strided_axes = self.rank() - if self.is_packed() { 2 } else { 0 };
        let axes = || (0..strided_axes).filter(|&axis| self.shape[axis] > 1);
        let step = |axis: usize| self.strides[axis].unsigned_abs();
        // Each axis must step over everything that the finer axes reach.
        let overlaps = axes().any(|axis| {
            let finer = axes().filter(|&other| other != axis && step(other) <= step(axis));
            step(axis) <= finer.map(|other| (self.shape[other] - 1) * step(other)).sum()
        });
        overlaps && !self.is_empty()
    }

    /// Resolves an axis number, where negative ones count from the end.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        let rank = self.rank() as isize;
        ensure!((-rank..rank).contains(&axis), Shape, "axis {axis} does not exist in {self}");
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The view with the last two axes exchanged. Below rank 2 it is the same view.
    #[must_use]
    pub fn t(&self) -> Self {
        let mut view = *self;
        if let Some(first) = self.rank().checked_sub(2) {
            view.shape.swap(first, first + 1);
            view.strides.swap(first, first + 1);
        }
        if let Format::Packed { transposed } = &mut view.format {
            *transposed = !*transposed;
        }
        view
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        self.require_strided("permuted")?;
        let complete = order.len() == self.rank() && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(complete, Shape, "expected an order of the axes of {self}, got {order:?}");
        let mut view = *self;
        for (to, &from) in order.iter().enumerate() {
            (view.shape[to], view.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok(view)
    }

    /// The view with two axes exchanged.
    pub fn swap_axes(&self, first: usize, second: usize) -> Result<Self> {
        self.require_strided_axis(first)?;
        self.require_strided_axis(second)?;
        let mut view = *self;
        view.shape.swap(first, second);
        view.strides.swap(first, second);
        Ok(view)
    }

    /// The view of the same elements, in row-major order, with another shape. It fails if no strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.require_strided("reshaped")?;
        let mut view = Self::new(self.dtype, shape)?;
        ensure!(view.len() == self.len(), Shape, "cannot reshape {self} to {shape:?}: the element counts differ");
        if self.is_contiguous() {
            return Ok(view);
        }
        // From the last axis back, cut each new axis out of a run of old axes that are evenly spaced.
        let mut old = self.shape.iter().zip(self.strides.iter()).rev().filter(|(len, _)| **len != 1);
        let (mut run, mut stride) = (1, 0isize);
        for axis in (0..shape.len()).rev() {
            while run % shape[axis] != 0 {
                let joins = |(_, next): &(_, &isize)| run == 1 || Some(**next) == stride.checked_mul(run as isize);
                let (len, next) = old.next().filter(joins).ok_or_else(|| {
                    error!(Shape, "cannot view {self} as {shape:?} without a copy; make it contiguous first")
                })?;
                (run, stride) = (run * len, if run == 1 { *next } else { stride });
            }
            view.strides[axis] = if shape[axis] == 1 { 0 } else { stride };
            (run, stride) = (run / shape[axis], stride.wrapping_mul(shape[axis] as isize));
        }
        Ok(view)
    }

    /// The view that repeats this one along new leading axes and along its axes of length 1.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mut view = Self { shape: Dims::new(shape)?, strides: Dims::zeros(shape.len())?, ..*self };
        check_size(self.dtype, shape)?;
        let fixed = if self.is_packed() { 2 } else { 0 };
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev()).enumerate();
        let fits = self.rank() <= shape.len() && pairs.all(|(i, (from, to))| from == to || (*from == 1 && i >= fixed));
        ensure!(fits, Shape, "cannot broadcast {self} to {shape:?}");
        let added = shape.len() - self.rank();
        view.strides[added..].copy_from_slice(&self.strides);
        Ok(view)
    }

    /// The view of every `step`-th index in `range` along `axis`, and the offset of its first element. A negative
    /// step starts at the end of the range.
    pub fn slice(&self, axis: usize, range: Range<usize>, step: isize) -> Result<(Self, isize)> {
        self.require_strided_axis(axis)?;
        let inside = range.start <= range.end && range.end <= self.shape[axis];
        ensure!(inside, Index, "range {range:?} is outside axis {axis} of {self}");
        ensure!(step != 0, Argument, "a slice's step must not be 0");
        let mut view = *self;
        view.shape[axis] = range.len().div_ceil(step.unsigned_abs());
        view.strides[axis] = if view.shape[axis] > 1 { self.strides[axis] * step } else { 0 };
        let first = if step > 0 { range.start } else { range.end.saturating_sub(1) };
        Ok((view, if view.is_empty() { 0 } else { first as isize * self.strides[axis] }))
    }

    /// The view at one `index` of `axis`, without that axis, and the offset of its first element.
    pub fn select(&self, axis: usize, index: usize) -> Result<(Self, isize)> {
        self.require_strided_axis(axis)?;
        ensure!(index < self.shape[axis], Index, "index {index} is outside axis {axis} of {self}");
        let (mut view, offset) = self.slice(axis, index..index + 1, 1)?;
        view.shape.remove(axis);
        view.strides.remove(axis);
        Ok((view, offset))
    }

    /// The view with a new axis of length 1 before `axis`.
    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        ensure!(axis <= self.rank(), Shape, "cannot add axis {axis} to {self}");
        if axis + 2 > self.rank() {
            self.require_strided("given an axis among its last two")?;
        }
        let mut view = *self;
        view.shape.insert(axis, 1)?;
        view.strides.insert(axis, 0)?;
        Ok(view)
    }

    fn require_strided(&self, change: &str) -> Result<()> {
        ensure!(!self.is_packed(), Shape, "{self} cannot be {change}");
        Ok(())
    }

    fn require_strided_axis(&self, axis: usize) -> Result<()> {
        ensure!(axis < self.rank(), Shape, "axis {axis} does not exist in {self}");
        if axis + 2 >= self.rank() {
            self.require_strided("changed along its last two axes, except by `t`")
        } else {
            Ok(())
        }
    }
}

/// Empty axes count as 1, so that no product of some of the lengths can overflow either.
#[inline]
fn check_size(dtype: DType, shape: &[usize]) -> Result<()> {
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len.max(1)));
    let fits = bytes.is_some_and(|bytes| bytes <= isize::MAX as usize);
    ensure!(fits, Overflow, "shape {shape:?} of {dtype} has more bytes than the address space");
    Ok(())
}

/// The shape that all of `shapes` broadcast to, by NumPy's rule.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Dims> {
    let mut common = Dims::default();
    for shape in shapes {
        let before = common;
        while common.len() < shape.len() {
            common.insert(0, 1)?;
        }
        for (to, &len) in common.iter_mut().rev().zip(shape.iter().rev()) {
            ensure!(*to == len || *to == 1 || len == 1, Shape, "shapes {before:?} and {shape:?} do not broadcast");
            *to = if len == 1 { *to } else { len };
        }
    }
    Ok(common)
}

impl fmt::Display for Desc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{:?}", if self.is_packed() { "packed " } else { "" }, self.dtype, self.shape)?;
        if self.is_packed() || self.is_contiguous() { Ok(()) } else { write!(f, " with strides {:?}", self.strides) }
    }
}

impl fmt::Debug for Desc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! Other views of the same elements. None of these copies.
//!
//! Each is declared once, for [`TensorRef`] by reference, and for the two views by value so that they can be chained.

use std::ops::{Bound, Range, RangeBounds};

use polykern_core::{Desc, Result};

use super::{Raw, TensorRef, View, ViewMut};

impl Raw {
    /// A view that lies within this one, `offset` elements further on.
    fn narrowed(&self, (desc, offset): (Desc, isize)) -> Self {
        Self { desc, address: self.address.offset(offset * desc.dtype().size() as isize), ..*self }
    }
}

fn slice(desc: &Desc, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<(Desc, isize)> {
    let axis = desc.axis(axis)?;
    desc.slice(axis, resolve(range, desc.shape()[axis]), step)
}

fn resolve(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    match range.end_bound() {
        Bound::Included(&last) => start..last.saturating_add(1),
        Bound::Excluded(&end) => start..end,
        Bound::Unbounded => start..len,
    }
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident($desc:ident $(, $parameter:ident: $type:ty)*) $body:block)+) => {
        impl TensorRef {
            /// The view with the last two axes exchanged. Below rank 2 it is the same view.
            pub fn t(&self) -> View<'_> {
                self.view().t()
            }

            $($(#[$doc])* pub fn $name(&self $(, $parameter: $type)*) -> Result<View<'_>> {
                self.view().$name($($parameter),*)
            })+
        }

        views!(@on View $($(#[$doc])* $name($desc $(, $parameter: $type)*) $body)+);
        views!(@on ViewMut $($(#[$doc])* $name($desc $(, $parameter: $type)*) $body)+);
    };
    (@on $View:ident $($(#[$doc:meta])* $name:ident($desc:ident $(, $parameter:ident: $type:ty)*) $body:block)+) => {
        impl $View<'_> {
            /// The view with the last two axes exchanged. Below rank 2 it is the same view.
            #[must_use]
            pub fn t(self) -> Self {
                Self::of(self.raw.narrowed((self.raw.desc.t(), 0)))
            }

            $($(#[$doc])* pub fn $name(self $(, $parameter: $type)*) -> Result<Self> {
                let $desc = &self.raw.desc;
                Ok(Self::of(self.raw.narrowed($body)))
            })+
        }
    };
}

views! {
    /// The view with two axes exchanged. Here and below, negative axes count from the end.
    transpose(desc, first: isize, second: isize) {
        (desc.swap_axes(desc.axis(first)?, desc.axis(second)?)?, 0)
    }
    /// The view whose axis `i` is this one's axis `order[i]`.
    permute(desc, order: impl AsRef<[usize]>) {
        (desc.permute(order.as_ref())?, 0)
    }
    /// The same elements, in row-major order, with another shape. It fails where that would take a copy.
    reshape(desc, shape: impl AsRef<[usize]>) {
        (desc.reshape(shape.as_ref())?, 0)
    }
    /// The view that repeats this one along new leading axes and along its axes of length 1.
    broadcast(desc, shape: impl AsRef<[usize]>) {
        (desc.broadcast(shape.as_ref())?, 0)
    }
    /// The part with indices in `range` along `axis`.
    slice(desc, axis: isize, range: impl RangeBounds<usize>) {
        slice(desc, axis, range, 1)?
    }
    /// Every `step`-th index along `axis`. A negative step starts at the end, so -1 reverses the axis.
    step_by(desc, axis: isize, step: isize) {
        slice(desc, axis, .., step)?
    }
    /// The part at one `index` of `axis`, without that axis.
    select(desc, axis: isize, index: usize) {
        desc.select(desc.axis(axis)?, index)?
    }
    /// The view with a new axis of length 1, which becomes axis number `axis`.
    unsqueeze(desc, axis: isize) {
        (desc.unsqueeze(desc.unsqueeze(0)?.axis(axis)?)?, 0)
    }
}

//! The ways that an operand lies in its storage.

use std::cmp::Reverse;
use std::fmt;

use fastrand::Rng;
use polykern::{Result, TensorRef, ViewMut, with_element};

use crate::array::Array;

/// How many elements lie before and after every operand. It keeps the operand aligned to 64 bytes.
const GUARD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Contiguous,
    /// Contiguous, and one element past an aligned address.
    Unaligned,
    /// With a gap after each row.
    Padded,
    /// The last two axes are stored in the other order.
    Transposed,
    /// With a gap after each element.
    Strided,
    /// Every stride is negative.
    Reversed,
    /// Every stride but the last is zero. Only for inputs.
    RepeatedRows,
    /// The last stride is zero. Only for inputs.
    RepeatedColumns,
    /// The axes are stored in this order, outermost first.
    Order(&'static [usize]),
    /// Each of these strides is at least the length times the stride of the next finer axis.
    Strides(&'static [isize]),
    /// A random order, gaps, signs and alignment, from this seed.
    Shuffled(u16),
}

use Layout::*;

impl Layout {
    /// The usual layouts other than the contiguous one that an output can have.
    pub const WRITABLE: [Self; 5] = [Unaligned, Padded, Transposed, Strided, Reversed];
    /// Likewise for an input.
    pub const READABLE: [Self; 7] = [Unaligned, Padded, Transposed, Strided, Reversed, RepeatedRows, RepeatedColumns];

    /// Half are contiguous, since most kernels take their fast path only if all their operands are.
    pub fn random_output(rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0..4 => Contiguous,
            4..6 => Self::WRITABLE[rng.usize(..Self::WRITABLE.len())],
            _ => Shuffled(rng.u16(..)),
        }
    }

    pub fn random_input(rng: &mut Rng) -> Self {
        match rng.u8(..16) {
            0 => RepeatedRows,
            1 => RepeatedColumns,
            _ => Self::random_output(rng),
        }
    }

    pub fn repeats(self) -> bool {
        matches!(self, RepeatedRows | RepeatedColumns)
    }

    pub fn place(self, shape: &[usize]) -> Placement {
        let rank = shape.len();
        let mut rng = Rng::with_seed(if let Shuffled(seed) = self { seed.into() } else { 0 });
        let mut order: Vec<usize> = (0..rank).collect();
        match self {
            Transposed if rank >= 2 => order.swap(rank - 2, rank - 1),
            RepeatedRows => order.retain(|axis| axis + 1 == rank),
            RepeatedColumns => order.truncate(rank.saturating_sub(1)),
            Order(given) => order = given.to_vec(),
            Shuffled(_) => rng.shuffle(&mut order),
            _ => {}
        }

        let mut strides = vec![0; rank];
        let mut room = 1;
        for (depth, &axis) in order.iter().rev().enumerate() {
            let (gap, backwards) = match self {
                Strided if depth == 0 => (1, false),
                Padded if depth == 1 => (3, false),
                Shuffled(_) => (rng.usize(..5).saturating_sub(2), rng.u8(..4) == 0),
                _ => (0, self == Reversed),
            };
            strides[axis] = (room + gap) as isize * if backwards { -1 } else { 1 };
            room = (room + gap) * shape[axis];
        }
        if let Strides(given) = self {
            strides = given.to_vec();
        }
        let shift = if matches!(self, Shuffled(_)) { rng.usize(..4) } else { usize::from(self == Unaligned) };
        Placement { shape: shape.to_vec(), strides, lowest: GUARD + shift }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RepeatedRows => f.write_str("repeated-rows"),
            RepeatedColumns => f.write_str("repeated-columns"),
            Order(order) => {
                f.write_str("order-").and_then(|()| order.iter().try_for_each(|axis| write!(f, "{axis:x}")))
            }
            Strides(strides) => {
                f.write_str("strides").and_then(|()| strides.iter().try_for_each(|s| write!(f, "-{s}")))
            }
            Shuffled(seed) => write!(f, "shuffled-{seed}"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

/// Where each element of a shape is in a flat storage.
pub struct Placement {
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// The offset of the element that comes first in memory.
    lowest: usize,
}

impl Placement {
    pub fn storage_len(&self) -> usize {
        self.lowest + self.axes().map(|(len, stride)| len * stride.unsigned_abs()).max().unwrap_or(1) + 1 + GUARD
    }

    /// Copies the elements of `array` to their places in `storage`.
    pub fn spread(&self, array: &Array, storage: &mut Array) {
        with_element!(array.dtype(), T => {
            let storage = storage.elements_mut::<T>();
            self.offsets().into_iter().zip(array.elements()).for_each(|(offset, &value)| storage[offset] = value);
        });
    }

    /// The reverse of [`spread`](Self::spread).
    pub fn collect(&self, storage: &Array, array: &mut Array) {
        with_element!(array.dtype(), T => {
            let storage = storage.elements::<T>();
            self.offsets().into_iter().zip(array.elements_mut()).for_each(|(offset, value)| *value = storage[offset]);
        });
    }

    /// How far an offset in the storage is from the element that comes first in memory.
    pub fn distance(&self, offset: usize) -> isize {
        offset as isize - self.lowest as isize
    }

    fn axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The offset of each element, in row-major order.
    fn offsets(&self) -> Vec<usize> {
        self.axes().fold(vec![self.lowest], |outer, (len, stride)| {
            let along = |i| if stride < 0 { len - 1 - i } else { i } * stride.unsigned_abs();
            let mut offsets = Vec::with_capacity(outer.len() * len);
            outer.into_iter().for_each(|start| offsets.extend((0..len).map(|i| start + along(i))));
            offsets
        })
    }

    /// The operand within its flat `storage`. A device's memory cannot be given strides directly, so the view is cut
    /// out one axis at a time, coarsest first.
    pub fn view<'a>(&self, storage: &'a mut TensorRef) -> Result<ViewMut<'a>> {
        let mut view = storage.view_mut().slice(0, self.lowest..)?;
        if self.shape.contains(&0) {
            return view.slice(0, ..0)?.reshape(&self.shape);
        }
        let all = 0..self.shape.len();
        let (mut stored, repeated): (Vec<_>, Vec<_>) = all.partition(|&i| self.shape[i] > 1 && self.strides[i] != 0);
        stored.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs()));

        for (done, &axis) in stored.iter().enumerate() {
            let (len, step) = (self.shape[axis], self.strides[axis].unsigned_abs());
            view = if done + 1 < stored.len() {
                let split = [&view.shape()[..done], &[len, step]].concat();
                view.slice(-1, ..len * step)?.reshape(split)?
            } else {
                view.slice(-1, ..=(len - 1) * step)?.step_by(-1, step as isize)?
            };
            view = view.step_by(done as isize, self.strides[axis].signum())?;
        }
        let mut order: Vec<usize> = (0..stored.len()).collect();
        order.sort_by_key(|&position| stored[position]);
        view = if stored.is_empty() { view.select(0, 0)? } else { view.permute(order)? };
        repeated.into_iter().try_fold(view, |view, axis| view.unsqueeze(axis as isize))?.broadcast(&self.shape)
    }
}

#[cfg(test)]
mod tests {
    use polykern::Device;

    use super::*;

    #[test]
    fn a_view_reaches_the_elements_that_the_offsets_name() -> Result<()> {
        let reference = Device::open("reference")?;
        for shape in [&[][..], &[5], &[3, 1], &[2, 0, 3], &[4, 3, 1, 5], &[2; 12]] {
            for layout in Layout::READABLE.into_iter().chain((0..20).map(Shuffled)) {
                let placement = layout.place(shape);
                let counting: Vec<u64> = (0..placement.storage_len() as u64).collect();
                let mut storage = reference.tensor(&counting, [counting.len()])?;
                let seen = placement.view(&mut storage)?.to_vec::<u64>()?;
                assert!(seen.iter().map(|&i| i as usize).eq(placement.offsets()), "{layout} {shape:?}");
                assert!(seen.iter().all(|&i| (GUARD..counting.len() - GUARD).contains(&(i as usize))));
            }
        }
        assert_eq!(Strides(&[1, 4]).place(&[2, 2]).offsets(), [64, 68, 65, 69]);
        Ok(())
    }
}

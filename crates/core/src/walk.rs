//! Loops over several operands at once.

use smallvec::SmallVec;

use crate::primitive::Operand;

/// The step along `axis` in bytes.
#[inline]
pub fn byte_stride(operand: &Operand, axis: usize) -> isize {
    operand.strides()[axis] * operand.dtype().size() as isize
}

/// A tile with at most this many elements costs more to find than to work on.
const TINY_TILE: usize = 16;
/// A loop of up to this length can be moved outside the tiles, although each of its turns is then a pass over memory.
const SHORT_LOOP: usize = 8;
/// The shortest loop that is worth taking instead.
const LONG_LOOP: usize = 64;

/// One loop: its length, and the step that each operand takes along it, in bytes.
#[derive(Clone)]
pub struct Axis {
    /// The number of iterations.
    pub len: usize,
    /// An index operand's step is 1 along its own axis, so that its offset is the index.
    pub steps: SmallVec<[isize; 6]>,
}

impl Axis {
    /// Axis number `axis`, which all the operands share. `indices` adds an index operand for each axis that it names.
    pub fn of(operands: &[&Operand], indices: &[usize], axis: usize) -> Self {
        let steps = operands.iter().map(|operand| byte_stride(operand, axis));
        let len = operands[0].shape()[axis];
        Self { len, steps: steps.chain(indices.iter().map(|&indexed| isize::from(indexed == axis))).collect() }
    }
}

/// Nested loops, outermost first.
#[derive(Clone)]
pub struct Walk {
    axes: Vec<Axis>,
    operands: usize,
}

impl Walk {
    /// Loops over `axes` in their order, as few as the layouts allow.
    pub fn new(operands: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes: Vec<_> = axes.into_iter().filter(|axis| axis.len != 1).collect();
        axes.dedup_by(|inner, outer| {
            let spans = inner.steps.iter().map(|step| step.checked_mul(inner.len as isize));
            let continues = spans.eq(outer.steps.iter().copied().map(Some));
            if continues {
                *outer = Axis { len: outer.len * inner.len, steps: std::mem::take(&mut inner.steps) };
            }
            continues
        });
        Self { axes, operands }
    }

    /// As [`new`](Self::new), in the order that goes through the memory of operand `leader`.
    pub fn in_memory_order(operands: usize, axes: impl IntoIterator<Item = Axis>, leader: usize) -> Self {
        let mut axes: SmallVec<[Axis; 4]> = axes.into_iter().collect();
        // A step of 0 wraps to the largest, which puts broadcast axes outermost.
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.steps[leader].unsigned_abs().wrapping_sub(1)));
        Self::new(operands, axes)
    }

    /// The loops.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of iterations.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// Takes out the innermost loop, or makes up one of length 1 if none is left.
    pub fn pop(&mut self) -> Axis {
        self.axes.pop().unwrap_or_else(|| Axis { len: 1, steps: SmallVec::from_elem(0, self.operands) })
    }

    /// Takes out the innermost loop that `suits`, or else the innermost.
    fn pop_preferring(&mut self, suits: impl Fn(&Axis) -> bool) -> Axis {
        match self.axes.iter().rposition(suits) {
            Some(axis) => self.axes.remove(axis),
            None => self.pop(),
        }
    }

    /// Takes out a loop to make tiles with one of length `other`. It is the one that `pop_preferring` gives, unless
    /// the tiles would be tiny and there is a long loop further out.
    pub fn pop_beside(&mut self, other: usize, suits: impl Fn(&Axis) -> bool) -> Axis {
        let usual = self.axes.iter().rfind(|axis| suits(axis)).or(self.axes.last());
        let tiny = usual.is_some_and(|axis| axis.len <= SHORT_LOOP && other <= TINY_TILE / axis.len.max(1));
        match self.axes.iter().rposition(|axis| tiny && axis.len >= LONG_LOOP) {
            Some(long) => self.axes.remove(long),
            None => self.pop_preferring(suits),
        }
    }

    /// Calls `advance` with each operand's number and with parts of its offset at `iteration`, which add up to it.
    #[inline]
    pub fn locate(&self, mut iteration: usize, mut advance: impl FnMut(usize, isize)) {
        for axis in self.axes.iter().rev() {
            let index = (iteration % axis.len) as isize;
            iteration /= axis.len;
            axis.steps.iter().enumerate().for_each(|(operand, step)| advance(operand, index * step));
        }
    }
}

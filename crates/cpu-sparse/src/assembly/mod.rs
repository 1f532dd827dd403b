//! Primitives that make a new pattern.

mod arrange;
mod column_set;
mod convert;
mod matmul;
mod row_sort;
mod sum;

use std::ops::Range;

pub use arrange::arrange;
pub use convert::instance as convert_instance;
pub use matmul::matmul;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{Assembly, Stage};
use polykern_core::{Result, ensure};
use polykern_sparse::Index;
pub use sum::sum;

use crate::block::Block;
use crate::sharing::Shared;

/// The arrays of an [`Assembly`] in one launch. Threads touch different rows of them.
#[derive(Clone, Copy)]
struct Output<T, I> {
    offsets: Shared<I>,
    rows: usize,
    indices: Option<Shared<I>>,
    values: Option<Shared<T>>,
}

impl<T: Copy, I: Index> Output<T, I> {
    fn of(assembly: &Assembly, slots: &[Address]) -> Self {
        let (indices, values) = match &assembly.stage {
            Stage::Count => (None, None),
            Stage::Fill { indices, values } => (Some(indices), values.as_ref()),
            Stage::Refill { indices, values } => (Some(indices), Some(values)),
        };
        Self {
            offsets: Shared::of(&assembly.offsets, slots),
            rows: assembly.offsets.len() - 1,
            indices: indices.map(|indices| Shared::of(indices, slots)),
            values: values.map(|values| Shared::of(values, slots)),
        }
    }

    fn pattern_only(&self) -> Output<(), I> {
        Output { offsets: self.offsets, rows: self.rows, indices: self.indices, values: None }
    }

    #[inline(always)]
    fn is_counting(&self) -> bool {
        self.indices.is_none()
    }

    /// Notes how many entries a row has, while counting.
    #[inline(always)]
    unsafe fn count(&self, row: usize, entries: usize) {
        // SAFETY: the caller vouches for the launch and the row.
        unsafe { self.offsets.at(row + 1).write(I::of(entries)) }
    }

    #[inline(always)]
    unsafe fn entries(&self, row: usize) -> Range<usize> {
        // SAFETY: the caller vouches for the launch and the row.
        unsafe { (*self.offsets.at(row)).get()..(*self.offsets.at(row + 1)).get() }
    }

    /// A row's indices and values, after counting. What the launch does not have is empty.
    #[inline(always)]
    unsafe fn row<'a>(&self, row: usize, block: impl Block) -> (&'a mut [I], &'a mut [T]) {
        // SAFETY: the caller vouches for the launch, and that the row is its alone.
        unsafe {
            let entries = self.entries(row);
            let indices = self.indices.map_or(&mut [][..], |indices| indices.part(entries.clone()));
            (indices, self.values.map_or(&mut [][..], |values| values.part(block.span(entries))))
        }
    }

    /// Ends a launch. If that was counting, the counts become offsets.
    unsafe fn finish(&self) -> Result<()> {
        if !self.is_counting() {
            return Ok(());
        }
        // SAFETY: the caller vouches for the launch, whose tasks are done.
        let (offsets, mut total) = (unsafe { self.offsets.part(0..self.rows + 1) }, 0usize);
        offsets[0] = I::of(0);
        for offset in offsets {
            total = total.saturating_add(offset.get());
            *offset = I::of(total);
        }
        let bits = 8 * size_of::<I>();
        ensure!(
            total <= I::LIMIT,
            Overflow,
            "the result's {total} entries overflow {bits}-bit indices, which reach {}",
            I::LIMIT
        );
        Ok(())
    }
}

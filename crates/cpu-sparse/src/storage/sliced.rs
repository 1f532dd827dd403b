//! Irregular rows, sorted by length within windows and multiplied a line of them at a time.
//!
//! That takes the loop over each short row, and its sum across a vector, out of the product. Columns are kept as 16-bit
//! offsets wherever a slice allows it.

use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::{Isa, Vector, prefetch, prefetch_ahead};
use polykern_sparse::{Csr, Index};

use super::pieces::{Pieces, in_order};
use super::windows::{Layout, Slice, WINDOW, Window, each_window, rows_of};
use super::{Chosen, Storage, Vectors, uniform_value, with_vectors_of};
use crate::block::Rectangle;
use crate::line::{Line, Number, Sum};
use crate::product::Operands;
use crate::sharing::room;

pub struct Sliced<T: Copy> {
    layout: Arc<Layout>,
    /// Whether every entry has one value.
    is_uniform: bool,
    values: Buffer<T>,
}

impl<T: Number> Sliced<T> {
    pub(super) fn find<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        let layout = Layout::new::<T, I>(cpu, csr)?;
        if 3 * layout.sliced < csr.entries() { Ok(None) } else { Self::fill(cpu, csr, Arc::new(layout)) }
    }

    fn fill<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, layout: Arc<Layout>) -> Result<Chosen<T, I>> {
        if let Some(value) = uniform_value(cpu, csr) {
            return Ok(Some(Box::new(Self { layout, is_uniform: true, values: Buffer::filled(T::PER_LINE, value)? })));
        }
        // SAFETY: each window's lines are written whole, by one task.
        let values = unsafe {
            let (values, shared) = room::<T>(layout.sliced)?;
            each_window(cpu, csr, |window| {
                let mut line = layout.windows[window].line;
                for (slice, places) in layout.slices_of::<T>(window) {
                    let lines = shared.part(line * T::PER_LINE..(line + usize::from(slice.longest)) * T::PER_LINE);
                    lines[if places.len() == T::PER_LINE { usize::from(slice.shortest) * T::PER_LINE } else { 0 }..]
                        .fill(T::ZERO);
                    for (place, &row) in places.iter().enumerate() {
                        let values = &csr.values[csr.row(window * WINDOW + usize::from(row))];
                        lines.chunks_exact_mut(T::PER_LINE).zip(values).for_each(|(line, &value)| line[place] = value);
                    }
                    line += usize::from(slice.longest);
                }
            });
            values
        };
        Ok(Some(Box::new(Self { layout, is_uniform: false, values })))
    }

    unsafe fn run(&self, isa: Isa, vectors: Vectors<T>, rows: Range<usize>) {
        // SAFETY: the caller's contract.
        unsafe {
            on_vectors!(isa, T, V => for window in rows.start / WINDOW..rows.end.div_ceil(WINDOW) {
                self.multiply_window::<V!()>(vectors, window);
            })
        }
    }

    #[inline(always)]
    unsafe fn multiply_window<V: Vector>(&self, Vectors { x, y, plain, is_large, .. }: Vectors<T>, window: usize) {
        let (layout, first) = (&*self.layout, window * WINDOW);
        let (y, Window { alone, word, line }) = (y.wrapping_add(first), layout.windows[window]);
        // One value is kept as one line of it, which is read again and again.
        let step = if self.is_uniform { 0 } else { T::PER_LINE };
        let mut values = self.values.as_ptr().wrapping_add(line * step);
        // SAFETY: the caller's contract. The words follow the slices, and every offset names a column of its slice.
        unsafe {
            for place in layout.order[first..first + alone].iter().map(|&place| usize::from(place)) {
                plain(first + place..first + place + 1);
            }
            let mut words = layout.words.as_ptr().add(word);
            let (places, mut slices) = (
                &layout.order[rows_of(window, layout.order.len())],
                layout.slices.as_ptr().add(window * WINDOW / T::PER_LINE),
            );
            let mut at = alone;
            while at < places.len() {
                let slice = *slices;
                if is_large {
                    prefetch_ahead(y.wrapping_add(at));
                    prefetch(x.wrapping_add(first + at).wrapping_offset(layout.reach));
                }
                let sums = match slice.is_wide {
                    true => slice_sums::<V, T, u32>(slice, words, x.add(slice.base as usize), values, step),
                    false => slice_sums::<V, T, u16>(slice, words, x.add(slice.base as usize), values, step),
                };
                (words, values) = (words.add(slice.words::<T>()), values.add(usize::from(slice.longest) * step));
                let sums = sums.values();
                for (number, &sum) in sums[..T::PER_LINE].iter().enumerate() {
                    // The last slice may have fewer rows.
                    if at + T::PER_LINE <= places.len() || at + number < places.len() {
                        y.add((*places.get_unchecked(at + number)).into()).write(sum);
                    }
                }
                (slices, at) = (slices.add(1), at + T::PER_LINE);
            }
        }
    }
}

#[inline(always)]
unsafe fn slice_sums<V: Vector, T: Number, O: Copy + Into<u32>>(
    slice: Slice,
    counts: *const u16,
    x: *const T,
    mut values: *const T,
    step: usize,
) -> Line<V, T> {
    // SAFETY: the caller vouches for the instruction set, and that these are the slice's words.
    unsafe {
        let ragged = usize::from(slice.longest - slice.shortest);
        let (mut sum, mut offsets) = (Sum::zero(), counts.add(ragged).cast::<O>());
        macro_rules! add_next {
            (|$line:ident| $masked:expr) => {
                let $line = Line::<V, T>::gather(
                    #[inline(always)]
                    |place| *x.add(offsets.add(place).read_unaligned().into() as usize),
                );
                prefetch_ahead(values);
                prefetch_ahead(offsets);
                sum = sum.with(Line::load(values), $masked);
                (offsets, values) = (offsets.add(T::PER_LINE), values.add(step));
            };
        }
        for _ in 0..slice.shortest {
            add_next!(|line| line);
        }
        for number in 0..ragged {
            add_next!(|line| line.first((*counts.add(number)).into()));
        }
        sum.finish()
    }
}

impl<T: Number, I: Index> Storage<T, I> for Sliced<T> {
    fn describe(&self) -> String {
        let (value, share) =
            (if self.is_uniform { " and one value" } else { "" }, 100 * self.layout.narrow / self.layout.sliced);
        let width = if share >= 50 { 16 } else { 32 };
        format!(
            "sliced rows with {width}-bit offsets{value}: the rows are irregular, and {share}% of the slices span under 65536 columns"
        )
    }

    fn bytes(&self) -> usize {
        let Layout { windows, order, slices, words, .. } = &*self.layout;
        size_of_val(&**windows)
            + order.len()
            + size_of_val(&**slices)
            + size_of_val(&**words)
            + size_of_val(&*self.values)
    }

    fn pieces(&self, csr: &Csr<T, I>) -> Pieces {
        Pieces::new(in_order(csr.rows, WINDOW), 0.25, |rows| csr.span(rows).len())
    }

    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        Self::fill(cpu, csr, self.layout.clone())
    }

    unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        // SAFETY: the caller's contract.
        unsafe { with_vectors_of(isa, operands, |vectors| self.run(isa, vectors, rows)) }
    }
}

//! Irregular rows, sorted by length within windows and multiplied a line of them at a time.
//!
//! That takes the loop over each short row, and its sum across a vector, out of the product. Columns are kept as 16-bit
//! offsets wherever a slice allows it.

use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, part_of};
use polykern_simd::{Isa, Vector, prefetch, prefetch_ahead};
use polykern_sparse::{Csr, Index, Pattern};

use super::pieces::{Pieces, in_order};
use super::{Chosen, Storage, Vectors, uniform_value, with_vectors_of};
use crate::block::Rectangle;
use crate::line::{Line, Number, Sum};
use crate::product::Operands;
use crate::sharing::{Shared, each, room, samples, tasks_for};

/// A row's place in its window fits a byte, and so does its length in a slice.
const WINDOW: usize = 256;
const LONGEST: usize = 255;
/// A row of at least this length is left to compressed rows if the slice that it would lead were less full than this.
const SHORTEST_ALONE: usize = 12;
const LEAST_FILL: f64 = 0.6;

#[derive(Clone, Copy, Default)]
struct Slice {
    /// What its columns are offsets from.
    base: u32,
    /// The lengths of its shortest row and of its longest. The steps between them are ragged.
    shortest: u8,
    longest: u8,
    /// Whether its offsets take 32 bits.
    is_wide: bool,
}

impl Slice {
    /// Its share of [`Layout::words`].
    fn words<T: Number>(self) -> usize {
        usize::from(self.longest - self.shortest)
            + ((usize::from(self.longest) * T::PER_LINE) << u8::from(self.is_wide))
    }
}

#[derive(Clone, Copy, Default)]
struct Window {
    /// How many of its rows, first in the order, are in no slice.
    alone: usize,
    /// Where its lines of values and its words start.
    line: usize,
    word: usize,
}

struct Layout {
    /// And a last one where they end.
    windows: Buffer<Window>,
    /// Each window's rows, the longest first.
    order: Buffer<u8>,
    /// Room for as many in each window as it could need.
    slices: Buffer<Slice>,
    /// For each slice: how many rows reach each ragged step, and then a line of offsets for each step.
    words: Buffer<u16>,
    /// The entries in slices, and of those the ones with 16-bit offsets.
    sliced: usize,
    narrow: usize,
    /// How far beyond a row `x` is asked for: past where most rows reach.
    reach: isize,
}

fn rows_of(window: usize, rows: usize) -> Range<usize> {
    window * WINDOW..rows.min((window + 1) * WINDOW)
}

/// Sorts a window's rows into `order` and describes its slices. It gives the rows that are left alone.
fn survey<T: Number, I: Index>(
    pattern: &Pattern<I>,
    rows: Range<usize>,
    order: &mut [u8],
    slices: &mut [Slice],
) -> usize {
    let len = |place: u8| pattern.row(rows.start + usize::from(place)).len();
    let rank = |place: usize| LONGEST + 1 - len(place as u8).min(LONGEST + 1);
    let mut starts = [0u16; LONGEST + 3];
    (0..rows.len()).for_each(|place| starts[rank(place) + 1] += 1);
    (1..starts.len()).for_each(|rank| starts[rank] += starts[rank - 1]);
    for place in 0..rows.len() {
        order[usize::from(starts[rank(place)])] = place as u8;
        starts[rank(place)] += 1;
    }

    let is_alone = |&at: &usize| {
        let (longest, entries) =
            (len(order[at]), order[at..].iter().take(T::PER_LINE).map(|&place| len(place)).sum::<usize>());
        longest > LONGEST || longest >= SHORTEST_ALONE && (entries as f64) < LEAST_FILL * (longest * T::PER_LINE) as f64
    };
    let alone = (0..rows.len()).take_while(is_alone).count();
    slices.fill(Slice::default());
    for (places, slice) in order[alone..].chunks(T::PER_LINE).zip(slices) {
        let columns = places.iter().map(|&place| pattern.columns(rows.start + usize::from(place)));
        let ends = columns.filter_map(|columns| Some((columns.first()?.get(), columns.last()?.get())));
        let (low, high) = ends.reduce(|(low, high), (first, last)| (low.min(first), high.max(last))).unwrap_or((0, 0));
        let (shortest, longest) = (len(places[places.len() - 1]) as u8, len(places[0]) as u8);
        *slice = Slice { base: low as u32, shortest, longest, is_wide: high - low > u16::MAX.into() };
    }
    alone
}

impl Layout {
    fn new<T: Number, I: Index>(cpu: &Cpu, pattern: &Pattern<I>) -> Result<Self> {
        let (count, per_window) = (pattern.rows.div_ceil(WINDOW), WINDOW / T::PER_LINE);
        let mut windows = Buffer::filled(count + 1, Window::default())?;
        // SAFETY: each window's part of every array is written whole, by one task.
        unsafe {
            let ((order, orders), (slices, all_slices)) =
                (room::<u8>(pattern.rows)?, room::<Slice>(count * per_window)?);
            let all_windows = Shared::over(&mut windows);
            each_window(cpu, pattern, |window| {
                let (rows, slices) =
                    (rows_of(window, pattern.rows), all_slices.part(window * per_window..(window + 1) * per_window));
                (*all_windows.at(window)).alone = survey::<T, I>(pattern, rows.clone(), orders.part(rows), slices);
            });
            let (mut sliced, mut narrow) = (0, 0);
            for (window, slices) in slices.chunks(per_window).enumerate() {
                let lines = |wide| {
                    slices
                        .iter()
                        .filter(|slice| slice.is_wide == wide)
                        .map(|slice| usize::from(slice.longest))
                        .sum::<usize>()
                };
                (sliced, narrow) = (sliced + lines(false) + lines(true), narrow + lines(false));
                windows[window + 1].line = sliced;
                windows[window + 1].word =
                    windows[window].word + slices.iter().map(|slice| slice.words::<T>()).sum::<usize>();
            }
            let (words, all_words) = room::<u16>(windows[count].word)?;
            let layout = Self {
                windows,
                order,
                slices,
                words,
                sliced: sliced * T::PER_LINE,
                narrow: narrow * T::PER_LINE,
                reach: reach(pattern),
            };
            each_window(cpu, pattern, |window| {
                let mut words = all_words.part(layout.windows[window].word..layout.windows[window + 1].word);
                for (slice, places) in layout.slices_of::<T>(window) {
                    let own;
                    (own, words) = words.split_at_mut(slice.words::<T>());
                    write_words::<T, I>(
                        slice,
                        places.iter().map(|&place| pattern.columns(window * WINDOW + usize::from(place))),
                        own,
                    );
                }
            });
            Ok(layout)
        }
    }

    /// A window's slices, each with its rows' places in the window.
    #[inline(always)]
    fn slices_of<T: Number>(&self, window: usize) -> impl Iterator<Item = (Slice, &[u8])> {
        let places = &self.order[rows_of(window, self.order.len())][self.windows[window].alone..];
        self.slices[window * (WINDOW / T::PER_LINE)..].iter().copied().zip(places.chunks(T::PER_LINE))
    }
}

fn reach<I: Index>(pattern: &Pattern<I>) -> isize {
    let reach = |row: usize| pattern.columns(row).last().map_or(0, |col| col.get() as isize - row as isize);
    samples(pattern.rows, 32).map(reach).max().unwrap_or(0).min(1 << 16) + 2 * WINDOW as isize
}

fn each_window<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, work: impl Fn(usize) + Sync) {
    let count = pattern.rows.div_ceil(WINDOW);
    let tasks = tasks_for(cpu, pattern, 1.0).min(count);
    each(cpu, tasks, &|task| part_of(count, tasks, task).for_each(&work));
}

fn write_words<'a, T: Number, I: Index>(slice: Slice, rows: impl Iterator<Item = &'a [I]>, words: &mut [u16]) {
    words.fill(0);
    let (counts, offsets) = words.split_at_mut((slice.longest - slice.shortest).into());
    for (place, columns) in rows.enumerate() {
        counts[..columns.len() - usize::from(slice.shortest)].iter_mut().for_each(|count| *count += 1);
        let columns = columns.iter().map(|col| col.get() as u32 - slice.base);
        if slice.is_wide {
            let halves =
                |col: u32| [0, 2].map(|at| u16::from_ne_bytes([col.to_ne_bytes()[at], col.to_ne_bytes()[at + 1]]));
            offsets
                .as_chunks_mut::<2>()
                .0
                .chunks_exact_mut(T::PER_LINE)
                .zip(columns)
                .for_each(|(line, col)| line[place] = halves(col));
        } else {
            offsets.chunks_exact_mut(T::PER_LINE).zip(columns).for_each(|(line, col)| line[place] = col as u16);
        }
    }
}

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

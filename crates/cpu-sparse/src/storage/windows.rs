//! Where sliced rows have their entries: windows of rows sorted by length, and the slices cut from them.

use std::ops::Range;

use polykern_core::Result;
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, part_of};
use polykern_sparse::{Index, Pattern};

use crate::line::Number;
use crate::sharing::{Shared, each, room, samples, tasks_for};

/// A row's place in its window fits a byte, and so does its length in a slice.
pub const WINDOW: usize = 256;
const LONGEST: usize = 255;
/// A row of at least this length is left to compressed rows if the slice that it would lead were less full than this.
const SHORTEST_ALONE: usize = 12;
const LEAST_FILL: f64 = 0.6;

#[derive(Clone, Copy, Default)]
pub struct Slice {
    /// What its columns are offsets from.
    pub base: u32,
    /// The lengths of its shortest row and of its longest. The steps between them are ragged.
    pub shortest: u8,
    pub longest: u8,
    /// Whether its offsets take 32 bits.
    pub is_wide: bool,
}

impl Slice {
    /// Its share of [`Layout::words`].
    pub fn words<T: Number>(self) -> usize {
        usize::from(self.longest - self.shortest)
            + ((usize::from(self.longest) * T::PER_LINE) << u8::from(self.is_wide))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Window {
    /// How many of its rows, first in the order, are in no slice.
    pub alone: usize,
    /// Where its lines of values and its words start.
    pub line: usize,
    pub word: usize,
}

pub struct Layout {
    /// And a last one where they end.
    pub windows: Buffer<Window>,
    /// Each window's rows, the longest first.
    pub order: Buffer<u8>,
    /// Room for as many in each window as it could need.
    pub slices: Buffer<Slice>,
    /// For each slice: how many rows reach each ragged step, and then a line of offsets for each step.
    pub words: Buffer<u16>,
    /// The entries in slices, and of those the ones with 16-bit offsets.
    pub sliced: usize,
    pub narrow: usize,
    /// How far beyond a row `x` is asked for: past where most rows reach.
    pub reach: isize,
}

pub fn rows_of(window: usize, rows: usize) -> Range<usize> {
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
    pub fn new<T: Number, I: Index>(cpu: &Cpu, pattern: &Pattern<I>) -> Result<Self> {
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
    pub fn slices_of<T: Number>(&self, window: usize) -> impl Iterator<Item = (Slice, &[u8])> {
        let places = &self.order[rows_of(window, self.order.len())][self.windows[window].alone..];
        self.slices[window * (WINDOW / T::PER_LINE)..].iter().copied().zip(places.chunks(T::PER_LINE))
    }
}

fn reach<I: Index>(pattern: &Pattern<I>) -> isize {
    let reach = |row: usize| pattern.columns(row).last().map_or(0, |col| col.get() as isize - row as isize);
    samples(pattern.rows, 32).map(reach).max().unwrap_or(0).min(1 << 16) + 2 * WINDOW as isize
}

pub fn each_window<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, work: impl Fn(usize) + Sync) {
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

//! A pattern as slices of one line of rows, each of which lies on a few diagonals.

use std::ops::Range;

use polykern_cpu_dense::{Cpu, part_of};
use polykern_sparse::{Csr, Index, Pattern};
use rustc_hash::FxHashMap;

use crate::line::{MOST_PER_LINE, Number, bits_of};
use crate::sharing::{collect, samples, tasks_for};

/// A slice is regular if its diagonals are at least this full, and a matrix if this much of it is in such slices.
const LEAST_FILL: f64 = 0.7;
const LEAST_REGULAR: f64 = 0.8;
const MOST_DIAGONALS: usize = 512;

/// A diagonal within a slice: its column less its row, and the rows that have an entry on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Diagonal {
    pub offset: i32,
    pub mask: u32,
}

/// Some consecutive items of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: u32,
    pub len: u32,
}

impl Span {
    /// Stands for a slice that is left to compressed rows.
    pub const IRREGULAR: Self = Self { first: u32::MAX, len: 0 };

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        if self.len == 0 { 0..0 } else { self.first as usize..(self.first + self.len) as usize }
    }

    pub fn moved_by(self, distance: usize) -> Self {
        if self == Self::IRREGULAR { self } else { Self { first: self.first + distance as u32, ..self } }
    }
}

/// A list in which equal runs are kept once.
pub struct Dictionary<K> {
    pub items: Vec<K>,
    known: FxHashMap<Box<[K]>, Span>,
}

impl<K: Copy + Eq + std::hash::Hash> Dictionary<K> {
    pub fn new() -> Self {
        Self { items: Vec::new(), known: FxHashMap::default() }
    }

    pub fn span_of(&mut self, run: &[K]) -> Span {
        self.known.get(run).copied().unwrap_or_else(|| {
            let span = Span { first: self.items.len() as u32, len: run.len() as u32 };
            self.items.extend_from_slice(run);
            self.known.insert(run.into(), span);
            span
        })
    }
}

pub struct Shapes {
    pub diagonals: Vec<Diagonal>,
    /// Each slice's diagonals. A last slice with too few rows is irregular.
    pub slices: Vec<Span>,
    /// The entries in regular slices.
    pub regular: usize,
}

impl Shapes {
    pub fn find<T: Number, I: Index>(cpu: &Cpu, pattern: &Pattern<I>) -> Option<Self> {
        let (count, entries_in) =
            (pattern.rows.div_ceil(T::PER_LINE), |slice| entries_in::<T, I>(pattern, slice).len());
        let (sampled, mut found) = (samples(count, 32), Vec::new());
        let regular: usize =
            sampled.clone().filter(|&slice| merge::<T, I>(pattern, slice, &mut found)).map(entries_in).sum();
        if (regular as f64) < 0.9 * LEAST_REGULAR * sampled.map(entries_in).sum::<usize>() as f64 {
            return None;
        }

        let tasks = tasks_for(cpu, pattern, 1.0).min(count);
        let parts = collect(cpu, tasks, |task| {
            let (mut dictionary, mut slices, mut found, mut regular) = (Dictionary::new(), Vec::new(), Vec::new(), 0);
            for slice in part_of(count, tasks, task) {
                let span = match slices.last() {
                    Some(&last) if repeats_last::<T, I>(pattern, slice) => last,
                    _ if merge::<T, I>(pattern, slice, &mut found) => dictionary.span_of(&found),
                    _ => Span::IRREGULAR,
                };
                regular += if span == Span::IRREGULAR { 0 } else { entries_in(slice) };
                slices.push(span);
            }
            (dictionary.items, slices, regular)
        });

        let (mut dictionary, mut slices, mut regular) = (Dictionary::new(), Vec::with_capacity(count), 0);
        for (diagonals, spans, entries) in parts {
            let mut renumbered = FxHashMap::default();
            let mut last = (Span::IRREGULAR, Span::IRREGULAR);
            slices.extend(spans.into_iter().map(|span| {
                if span != last.0 {
                    let shared =
                        || if span == Span::IRREGULAR { span } else { dictionary.span_of(&diagonals[span.range()]) };
                    last = (span, *renumbered.entry((span.first, span.len)).or_insert_with(shared));
                }
                last.1
            }));
            regular += entries;
        }
        let suits = regular as f64 >= LEAST_REGULAR * pattern.entries() as f64;
        suits.then_some(Self { diagonals: dictionary.items, slices, regular })
    }

    /// Writes a regular slice's values as one line for each diagonal, with zeros where there is no entry.
    #[inline]
    pub fn spread<T: Number, I: Index>(&self, csr: &Csr<T, I>, slice: usize, lines: &mut [T]) {
        let (diagonals, values) =
            (&self.diagonals[self.slices[slice].range()], &csr.values[entries_in::<T, I>(csr, slice)]);
        let lines = &mut lines[..diagonals.len() * T::PER_LINE];
        if values.len() == lines.len() {
            for (number, line) in lines.chunks_exact_mut(T::PER_LINE).enumerate() {
                line.iter_mut().enumerate().for_each(|(place, to)| *to = values[place * diagonals.len() + number]);
            }
            return;
        }
        let mut values = values.iter();
        for place in 0..T::PER_LINE {
            for (line, diagonal) in lines.chunks_exact_mut(T::PER_LINE).zip(diagonals) {
                let value = if diagonal.mask & bits_of::<T>(place) == 0 { None } else { values.next() };
                line[place] = value.copied().unwrap_or(T::ZERO);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.diagonals) + size_of_val(&*self.slices)
    }
}

/// Room for the lines of any slice.
pub fn lines_for_a_slice<T: Number>() -> Vec<T> {
    vec![T::ZERO; MOST_DIAGONALS * T::PER_LINE]
}

#[inline]
pub fn entries_in<T: Number, I: Index>(pattern: &Pattern<I>, slice: usize) -> Range<usize> {
    pattern.span(slice * T::PER_LINE..pattern.rows.min((slice + 1) * T::PER_LINE))
}

/// Whether a slice is the one before it, moved along the diagonal.
#[inline]
fn repeats_last<T: Number, I: Index>(pattern: &Pattern<I>, slice: usize) -> bool {
    let Some(offsets) = pattern.offsets.get((slice - 1) * T::PER_LINE..=(slice + 1) * T::PER_LINE) else {
        return false;
    };
    let apart = |earlier: &[I], later: &[I], distance: usize| {
        earlier.iter().zip(later).fold(true, |all, (&earlier, &later)| all & (I::of(earlier.get() + distance) == later))
    };
    let [start, middle, end] = [0, 1, 2].map(|number| offsets[number * T::PER_LINE].get());
    apart(offsets, &offsets[T::PER_LINE..], middle - start)
        && apart(&pattern.indices[start..middle], &pattern.indices[middle..end], T::PER_LINE)
}

/// Lists a slice's diagonals, and says whether it is regular.
fn merge<T: Number, I: Index>(pattern: &Pattern<I>, slice: usize, diagonals: &mut Vec<Diagonal>) -> bool {
    let first = slice * T::PER_LINE;
    diagonals.clear();
    if first + T::PER_LINE > pattern.rows {
        return false;
    }
    let most =
        ((entries_in::<T, I>(pattern, slice).len() as f64 / LEAST_FILL) as usize / T::PER_LINE + 1).min(MOST_DIAGONALS);
    let mut rest = [&pattern.indices[..0]; MOST_PER_LINE];
    rest.iter_mut().take(T::PER_LINE).zip(first..).for_each(|(rest, row)| *rest = pattern.columns(row));
    let head =
        |columns: &[I], place: usize| columns.first().map_or(i32::MAX, |col| col.get() as i32 - (first + place) as i32);
    let mut heads: [i32; MOST_PER_LINE] = std::array::from_fn(|place| head(rest[place], place));
    loop {
        let (offset, mut mask) = (heads[..T::PER_LINE].iter().copied().fold(i32::MAX, i32::min), 0);
        if offset == i32::MAX || diagonals.len() == most {
            return offset == i32::MAX;
        }
        for place in 0..T::PER_LINE {
            if heads[place] == offset {
                rest[place] = &rest[place][1..];
                (heads[place], mask) = (head(rest[place], place), mask | bits_of::<T>(place));
            }
        }
        diagonals.push(Diagonal { offset, mask });
    }
}

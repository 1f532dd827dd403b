//! Large graphs: tall panels of rows, whose entries are sorted by column.
//!
//! Row by row, nearly every load of `x` would miss the cache. A panel instead sweeps `x` once, in order, and scatters
//! into its own part of `y`, which is small enough to stay near.

use std::ops::Range;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::{Isa, prefetch_ahead, prefetch_near};
use polykern_sparse::{Csr, Index, Pattern};

use super::pieces::Pieces;
use super::{Chosen, Storage, uniform_value};
use crate::block::Rectangle;
use crate::line::Number;
use crate::product::Operands;
use crate::sharing::{collect, room, samples};

/// A panel's part of `y`, and the part of `x` around a row that counts as near.
const PANEL_BYTES: usize = 384 << 10;
const NEAR_BYTES: usize = 1 << 20;
/// Panels pay once this share of the loads of `x` would be of a new line that is not near.
const LEAST_SCATTERED: f64 = 0.25;
const FEWEST_PANELS: usize = 16;
/// The columns that 16 bits tell apart.
const TILE: usize = 1 << 16;
/// Entries are sorted only into buckets of columns, at most this many.
const MOST_BUCKETS: usize = 1 << 14;

const ENTRIES_AHEAD: usize = 128;

struct Panel {
    rows: Range<usize>,
    /// Each run of entries within one tile of columns: its first column, and where it ends.
    tiles: Vec<(usize, usize)>,
}

pub struct Panels<T: Copy> {
    panels: Vec<Panel>,
    /// Each entry's row within its panel, and column within its tile.
    places: Buffer<[u16; 2]>,
    /// If there is one, there are no `values`.
    uniform: Option<T>,
    values: Buffer<T>,
    scattered: f64,
}

/// The share of some runs of entries that load a line of `x` of their own, far from most of the run's.
fn scattered_share<T: Number, I: Index>(pattern: &Pattern<I>) -> f64 {
    const RUN: usize = 512;
    let (mut scattered, mut seen) = (0, 0);
    for start in samples(pattern.entries(), 16) {
        let mut lines: Vec<_> = pattern.indices[start..].iter().take(RUN).map(|col| col.get() / T::PER_LINE).collect();
        lines.sort_unstable();
        let middle = lines[lines.len() / 2];
        seen += lines.len();
        lines.dedup();
        scattered += lines.iter().filter(|line| line.abs_diff(middle) * 64 > NEAR_BYTES / 2).count();
    }
    scattered as f64 / seen as f64
}

impl<T: Number> Panels<T> {
    pub(super) fn find<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        if csr.cols * size_of::<T>() <= NEAR_BYTES || csr.cols > TILE * MOST_BUCKETS || csr.cols > 16 * csr.entries() {
            return Ok(None);
        }
        let scattered = scattered_share::<T, I>(csr);
        if scattered < LEAST_SCATTERED { Ok(None) } else { Self::fill(cpu, csr, scattered) }
    }

    fn fill<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, scattered: f64) -> Result<Chosen<T, I>> {
        let (uniform, tallest) = (uniform_value(cpu, csr), (PANEL_BYTES / size_of::<T>()).min(TILE));
        let shares = (0..FEWEST_PANELS).map(|share| csr.share(FEWEST_PANELS, share));
        let cut = |rows: Range<usize>| {
            polykern_cpu_dense::pieces_of(rows.clone(), rows.len().div_ceil(rows.len().div_ceil(tallest).max(1)))
        };
        let ranges: Vec<_> = shares.flat_map(cut).collect();
        let shift = csr.cols.div_ceil(MOST_BUCKETS).next_power_of_two().ilog2();
        // SAFETY: a panel's entries take the places that its rows have in the matrix, and each is written once.
        unsafe {
            let (places, all_places) = room::<[u16; 2]>(csr.entries())?;
            let (values, all_values) = room::<T>(if uniform.is_some() { 0 } else { csr.entries() })?;
            let panels = collect(cpu, ranges.len(), |panel| {
                let (rows, mut next) = (ranges[panel].clone(), vec![0u32; csr.cols.div_ceil(1 << shift)]);
                let entries = csr.span(rows.clone());
                csr.indices[entries.clone()].iter().for_each(|col| next[col.get() >> shift] += 1);
                next.iter_mut().fold(entries.start as u32, |start, next| start + std::mem::replace(next, start));
                for row in rows.clone() {
                    for (col, &value) in csr.columns(row).iter().zip(&csr.values[csr.row(row)]) {
                        let at = next[col.get() >> shift] as usize;
                        next[col.get() >> shift] += 1;
                        all_places.at(at).write([(row - rows.start) as u16, col.get() as u16]);
                        if uniform.is_none() {
                            all_values.at(at).write(value);
                        }
                    }
                }
                let ends = next.chunks(TILE >> shift).map(|buckets| buckets[buckets.len() - 1] as usize);
                let mut tiles: Vec<_> = (0..).step_by(TILE).zip(ends).collect();
                tiles.dedup_by_key(|(_, end)| *end);
                Panel { rows, tiles }
            });
            Ok(Some(Box::new(Self { panels, places, uniform, values, scattered })))
        }
    }

    #[inline(always)]
    unsafe fn scatter(&self, entries: Range<usize>, x: *const T, y: *mut T, value: impl Fn(usize) -> T) {
        // SAFETY: the caller vouches for the entries, and for the panel's part of `y` and the tile's of `x`.
        let add = |entry: usize| unsafe {
            let [row, col] = *self.places.get_unchecked(entry);
            *y.add(row.into()) += value(entry) * *x.add(col.into());
        };
        let mut entry = entries.start;
        while entry + 8 <= entries.end {
            prefetch_ahead(self.places.as_ptr().wrapping_add(entry));
            prefetch_ahead(self.values.as_ptr().wrapping_add(entry));
            // A panel skips too many lines of `x` for the processor to see a stream.
            for later in self.places.get(entry + ENTRIES_AHEAD..entry + ENTRIES_AHEAD + 8).unwrap_or_default() {
                prefetch_near(x.wrapping_add(later[1].into()));
            }
            (entry..entry + 8).for_each(add);
            entry += 8;
        }
        (entry..entries.end).for_each(add);
    }
}

impl<T: Number, I: Index> Storage<T, I> for Panels<T> {
    fn describe(&self) -> String {
        let (value, share) = (if self.uniform.is_some() { " with one value" } else { "" }, 100.0 * self.scattered);
        format!("column panels{value}: row by row, {share:.0}% of the entries would load a far part of x")
    }

    fn bytes(&self) -> usize {
        let panels: usize = self.panels.iter().map(|panel| size_of::<Panel>() + size_of_val(&*panel.tiles)).sum();
        panels + size_of_val(&*self.places) + size_of_val(&*self.values)
    }

    fn pieces(&self, csr: &Csr<T, I>) -> Pieces {
        Pieces::new(self.panels.iter().map(|panel| panel.rows.clone()), 1.0, |rows| csr.span(rows).len())
    }

    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        Self::fill(cpu, csr, self.scattered)
    }

    unsafe fn multiply(&self, _: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        let panel = &self.panels[self.panels.partition_point(|panel| panel.rows.start < rows.start)];
        let (x, y) = (operands.x.row(0).cast_const(), operands.y.row(0).wrapping_add(rows.start));
        let mut start = operands.csr.span(rows.clone()).start;
        // SAFETY: the caller's contract, and the tiles cover the panel's entries.
        unsafe {
            std::slice::from_raw_parts_mut(y, rows.len()).fill(T::ZERO);
            for &(col, end) in &panel.tiles {
                match self.uniform {
                    Some(value) => self.scatter(start..end, x.add(col), y, |_| value),
                    None => self.scatter(start..end, x.add(col), y, |entry| *self.values.get_unchecked(entry)),
                }
                start = end;
            }
        }
    }
}

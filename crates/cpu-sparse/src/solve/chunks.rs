//! A triangle as a sequence of steps, and the places to cut it so that threads can overlap.
//!
//! Threads take consecutive chunks in turn. One can start before the last is finished only if its first rows do not
//! need that one's last rows: at the edge of a plane of a grid, say, or between blocks of a block-diagonal matrix.

use std::ops::Range;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_sparse::{Index, Pattern};

use super::order::LARGEST_WINDOW;
use crate::sharing::{by_rows, room, samples};

/// The fewest entries and rows that are worth handing to a thread.
const SMALLEST_CHUNK: usize = 4096;
/// Below this much work, the threads would only pass `x` back and forth.
const SHARED_FROM: usize = 32 << 10;
/// A row that needs none of this many before it starts a new chain of dependence.
const CHAIN_GAP: usize = 12;

/// The rows of one triangle, in the order of solving.
pub struct Steps<'a, I: Copy> {
    pub pattern: Pattern<'a, I>,
    pub is_lower: bool,
    /// For each row, where its entries below the diagonal end, or where those above it start.
    borders: Buffer<I>,
}

/// How a triangle was cut.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cut {
    Whole,
    /// Into chunks that need nothing of each other.
    Apart,
    /// Into chunks that each trail the one before.
    Trailing,
    /// Evenly, for want of better places.
    Evenly,
}

impl<'a, I: Index> Steps<'a, I> {
    pub fn new(cpu: &Cpu, pattern: Pattern<'a, I>, is_lower: bool) -> Result<Self> {
        // SAFETY: each row's border is written by one task.
        unsafe {
            let (borders, shared) = room::<I>(pattern.rows)?;
            by_rows(cpu, &pattern, 0.5, |rows| {
                on_vectors!(cpu.isa, f32, V => for row in rows {
                    let border = pattern.find(row, row).map_or_else(|next| next, |diagonal| diagonal + usize::from(!is_lower));
                    shared.at(row).write(I::of(border));
                })
            });
            Ok(Self { pattern, is_lower, borders })
        }
    }

    pub fn len(&self) -> usize {
        self.pattern.rows
    }

    /// A step's row, and as well a row's step.
    #[inline(always)]
    pub fn row(&self, step: usize) -> usize {
        if self.is_lower { step } else { self.len() - 1 - step }
    }

    /// A step's entries off the diagonal.
    #[inline(always)]
    pub fn entries(&self, step: usize) -> Range<usize> {
        let (row, offsets) = (self.row(step), self.pattern.offsets);
        let border = self.borders[row].get();
        if self.is_lower { offsets[row].get()..border } else { border..offsets[row + 1].get() }
    }

    /// Calls `visit` with each entry of a step and the step that it needs, the nearest first, until that says to stop.
    #[inline(always)]
    pub fn each_need(&self, step: usize, mut visit: impl FnMut(usize) -> bool) {
        let columns = &self.pattern.indices[self.entries(step)];
        if self.is_lower {
            columns.iter().rev().all(|col| visit(col.get()))
        } else {
            columns.iter().all(|col| visit(self.row(col.get())))
        };
    }

    /// How many steps back the nearest and the farthest are that it needs.
    #[inline(always)]
    pub fn reach(&self, step: usize) -> Option<[usize; 2]> {
        let columns = &self.pattern.indices[self.entries(step)];
        let [first, last] = [columns.first()?, columns.last()?].map(|col| col.get().abs_diff(self.row(step)));
        Some([first.min(last), first.max(last)])
    }

    #[inline(always)]
    pub fn starts_chain(&self, step: usize) -> bool {
        self.reach(step).is_none_or(|[nearest, _]| nearest > CHAIN_GAP)
    }

    /// The mean number of entries that a step has off the diagonal, from a sample.
    pub fn mean_entries(&self) -> usize {
        samples(self.len(), 256).map(|step| self.entries(step).len()).sum::<usize>().div_ceil(self.len().clamp(1, 256))
    }

    /// Whether most steps need none of the `distance` before them, from a sample.
    pub fn is_loose(&self, distance: usize) -> bool {
        samples(self.len(), 64).filter(|&step| self.reach(step).is_none_or(|[nearest, _]| nearest > distance)).count()
            > 56
    }

    /// Where each chunk starts, and last where they all end. A trailing chunk holds `chains` chains if it can.
    pub fn cut(&self, chains: usize) -> (Cut, Vec<usize>) {
        let work = 3 + self.mean_entries();
        let (len, fewest) = (self.len(), SMALLEST_CHUNK.div_ceil(work));
        if len * work < SHARED_FROM {
            return (Cut::Whole, vec![0, len]);
        }
        let suits = |starts: &[usize]| starts.windows(2).all(|chunk| 2 * (chunk[1] - chunk[0]) <= len + len / 4);
        let apart = self.cut_apart(fewest.max(len / 256));
        if suits(&apart) {
            return (Cut::Apart, apart);
        }
        let trailing = self.cut_trailing(fewest, chains);
        if suits(&trailing) {
            (Cut::Trailing, trailing)
        } else {
            (Cut::Evenly, (0..len).step_by(fewest).chain([len]).collect())
        }
    }

    fn cut_apart(&self, fewest: usize) -> Vec<usize> {
        // One chain of needs that spans most of the rows rules it out, and takes few steps to follow.
        let chain = std::iter::successors(Some(self.len() - 1), |&step| Some(step - self.reach(step)?[1]));
        if chain.last().is_some_and(|step| 4 * step < self.len()) {
            return vec![0, self.len()];
        }
        let (mut starts, mut earliest) = (vec![self.len()], usize::MAX);
        let mut step = self.len();
        // Half of the rows in one chunk settle it.
        while step > fewest && 8 * (starts[starts.len() - 1] - step) <= 5 * self.len() {
            step -= 1;
            earliest = earliest.min(step - self.reach(step).map_or(0, |[_, farthest]| farthest));
            if earliest == step && step + fewest <= starts[starts.len() - 1] {
                starts.push(step);
            }
        }
        starts.push(0);
        starts.reverse();
        starts
    }

    fn cut_trailing(&self, fewest: usize, chains: usize) -> Vec<usize> {
        let mut reaches: Vec<_> =
            samples(self.len(), 63).map(|step| self.reach(step).map_or(0, |[_, farthest]| farthest)).collect();
        reaches.sort_unstable();
        // No entry across a cut may be shorter than this.
        let slack = (reaches[reaches.len() / 2] / 2).max(64);
        let (mut starts, mut step, mut seen_chains) = (vec![0], 0, 0);
        while step + slack < self.len() && 8 * (step - starts[starts.len() - 1]) <= 5 * self.len() {
            // A chunk of several windows would hold the next one back until its last.
            if seen_chains < chains && step - starts[starts.len() - 1] + 2 * slack <= LARGEST_WINDOW {
                seen_chains += usize::from(self.starts_chain(step));
                step += usize::from(seen_chains < chains);
                continue;
            }
            step = (step + 1).max(starts[starts.len() - 1] + fewest.max(slack));
            if step + slack >= self.len() {
                break;
            }
            let crosses = |later: &usize| {
                let mut crosses = false;
                self.each_need(*later, |needed| {
                    crosses = needed < step && later - needed < slack;
                    needed >= step
                });
                crosses
            };
            // The entry that spoils one place spoils those up to its own row too.
            match (step..self.len().min(step + slack)).find(crosses) {
                Some(later) => step = later,
                None => {
                    starts.push(step);
                    seen_chains = 0;
                }
            }
        }
        starts.push(self.len());
        starts
    }
}

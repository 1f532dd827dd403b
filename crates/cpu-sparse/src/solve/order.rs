//! Ordering the rows of a chunk so that neighbours are independent.
//!
//! A short row takes less time to compute than to pass its result on to the next. Sorting by level of dependence
//! interleaves several chains, and doing it within small windows keeps the accesses to `x` near each other.

use std::ops::Range;

use polykern_sparse::Index;

use super::chunks::Steps;

const SMALLEST_WINDOW: usize = 256;
pub const LARGEST_WINDOW: usize = 16 << 10;
/// Within a level, rows of one length go together, which the branch predictor likes. Longer ones count as this.
const LENGTHS: usize = 32;

/// How many chains keep a core busy, if rows have this many entries.
pub fn chains_for(entries: usize) -> usize {
    (28 / (entries + 4)).clamp(1, 4)
}

#[derive(Default)]
pub struct Orderer {
    levels: Vec<u32>,
    by_length: Vec<u32>,
    starts: Vec<u32>,
}

impl Orderer {
    /// Writes the steps of a chunk in their order.
    pub fn order<I: Index>(&mut self, steps: &Steps<I>, chunk: Range<usize>, chains: usize, order: &mut [u32]) {
        if chains == 1 {
            return order.iter_mut().zip(chunk).for_each(|(to, step)| *to = step as u32);
        }
        let mut start = chunk.start;
        while start < chunk.end {
            let depth = self.level_window(steps, start..chunk.end, chains);
            let (len, Self { levels, by_length, starts }) = (self.levels.len(), &mut *self);
            by_length.resize(len, 0);
            let length = |at: u32| steps.entries(start + at as usize).len().min(LENGTHS - 1);
            counting_sort(0..len as u32, length, LENGTHS, starts, |to, at| by_length[to] = at);
            let window = &mut order[start - chunk.start..];
            counting_sort(
                by_length.iter().copied(),
                |at| levels[at as usize] as usize,
                depth,
                starts,
                |to, at| window[to] = start as u32 + at,
            );
            start += len;
        }
    }

    /// Finds the levels of a window at the start of `rest`, and gives their number.
    fn level_window<I: Index>(&mut self, steps: &Steps<I>, rest: Range<usize>, chains: usize) -> usize {
        let (levels, mut depth) = (&mut self.levels, 0);
        levels.clear();
        for step in rest.clone().take(LARGEST_WINDOW) {
            // What is left of the chunk must make a window too.
            let is_wide =
                8 * levels.len() >= 7 * chains * depth && (SMALLEST_WINDOW..=rest.end - step).contains(&levels.len());
            if is_wide && steps.starts_chain(step) {
                break;
            }
            let mut level = 0;
            steps.each_need(step, |needed| {
                levels.get(needed.wrapping_sub(rest.start)).map(|&other| level = level.max(other + 1)).is_some()
            });
            levels.push(level);
            depth = depth.max(level as usize + 1);
        }
        depth
    }
}

/// Calls `place` with each item's position once they are stably sorted by keys below `keys`.
#[inline(always)]
fn counting_sort(
    items: impl Iterator<Item = u32> + Clone,
    key: impl Fn(u32) -> usize,
    keys: usize,
    starts: &mut Vec<u32>,
    mut place: impl FnMut(usize, u32),
) {
    starts.clear();
    starts.resize(keys, 0);
    items.clone().for_each(|item| starts[key(item)] += 1);
    starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for item in items {
        let start = &mut starts[key(item)];
        place(*start as usize, item);
        *start += 1;
    }
}

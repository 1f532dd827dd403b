//! The ranges of rows that a storage multiplies, in the order that suits the caches.

use std::ops::Range;

use polykern_cpu_dense::{part_of, pieces_of};

/// What a strip of each plane may hold of a half-stored matrix, so that two of them stay in the second-level cache.
const STRIP_BYTES: usize = 256 << 10;
/// A run of planes is long enough for its first, which finds nothing in the cache, to matter little.
const PLANES_IN_A_RUN: usize = 32;

#[derive(Default)]
pub struct Pieces {
    ranges: Vec<Range<usize>>,
    /// For each, the work of all before it and half its own.
    middles: Vec<usize>,
    work: usize,
    /// A guess at the nanoseconds that one core needs for them all.
    pub cost: f64,
}

impl Pieces {
    /// `work` counts the entries of a range, each of which takes about `nanoseconds`.
    pub fn new(
        ranges: impl IntoIterator<Item = Range<usize>>,
        nanoseconds: f64,
        work: impl Fn(Range<usize>) -> usize,
    ) -> Self {
        let mut pieces = Self::default();
        for rows in ranges.into_iter().filter(|rows| !rows.is_empty()) {
            let own = work(rows.clone()) + 3 * rows.len();
            pieces.middles.push(pieces.work + own / 2);
            pieces.work += own;
            pieces.ranges.push(rows);
        }
        Self { cost: pieces.work as f64 * nanoseconds, ..pieces }
    }

    /// The pieces of one task.
    #[inline]
    pub fn share(&self, tasks: usize, task: usize) -> impl Iterator<Item = Range<usize>> {
        let work = part_of(self.work, tasks, task);
        let [start, end] = [work.start, work.end].map(|work| self.middles.partition_point(|&middle| middle < work));
        self.ranges[start..end].iter().cloned()
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ranges) + size_of_val(&*self.middles)
    }
}

/// `0..rows` in order, in ranges that start at multiples of `grain`.
pub fn in_order(rows: usize, grain: usize) -> Vec<Range<usize>> {
    pieces_of(0..rows, (rows / 64).clamp(256, 2048).next_multiple_of(grain)).collect()
}

/// As [`in_order`], for rows that read again what was read `plane` rows before, as on a grid. A strip is followed
/// through many planes before the strip beside it, so that what it reads again is still near.
pub fn across_planes(rows: usize, grain: usize, plane: usize, row_bytes: usize) -> Vec<Range<usize>> {
    let strips = plane.div_ceil((STRIP_BYTES / row_bytes.max(1)).max(512));
    if strips < 2 {
        return in_order(rows, grain);
    }
    let (planes, mut ranges) = (rows.div_ceil(plane), Vec::new());
    let runs = planes.div_ceil(PLANES_IN_A_RUN).next_multiple_of(2);
    for run in 0..runs {
        for strip in (0..strips).map(|strip| part_of(plane, strips, strip)) {
            let edge = |number: usize, within: usize| (number * plane + within).next_multiple_of(grain).min(rows);
            ranges.extend(part_of(planes, runs, run).map(|number| edge(number, strip.start)..edge(number, strip.end)));
        }
    }
    ranges
}

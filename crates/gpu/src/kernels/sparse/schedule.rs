//! The order in which a triangular solve takes its rows.
//!
//! The rows of one level do not depend on each other. They are packed into *batches*, each of which fills at most one
//! group: every row in a batch gets the same number of threads, and the long rows come first so that they get more.
//! Groups never wait for each other, so a level of many batches is a launch of its own. A run of small levels is one
//! launch too, in which a single group takes the batches in turn.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use polykern_core::primitive::sparse::{Analysed, Analysis};
use polykern_sparse::{Index, Levels, Pattern};

use crate::kernels::threads_for;
use crate::vendor::GROUP;

/// About how many entries of its row a thread takes. Their loads overlap.
const ENTRIES_EACH: usize = 4;
/// A launch costs about as much as one batch does, so up to this many are no slower in turn than side by side.
const SMALL_LEVEL: usize = 2;

/// The batches of one launch.
#[derive(Debug)]
pub struct Stage {
    pub batches: Range<usize>,
    /// Whether one group takes them all in turn.
    pub is_serial: bool,
}

#[derive(Debug)]
pub struct Schedule {
    pub stages: Vec<Stage>,
    levels: usize,
}

/// The table has, for each row in order, its number and the range of its entries that lie strictly in the triangle.
/// Then it has, for each batch and for an empty one after them, its first row in that order and its threads per row.
pub fn analyse<I: Index>(pattern: &Pattern<I>, lower: bool) -> Analysed {
    let Levels { rows, starts } = Levels::of(pattern, lower);
    let (mut table, mut batches, mut stages) = (Vec::with_capacity(3 * rows.len()), Vec::new(), Vec::<Stage>::new());
    let width = |entries: &Range<usize>| threads_for(entries.len(), ENTRIES_EACH);
    let mut level = Vec::new();
    for bounds in starts.windows(2) {
        level.extend(rows[bounds[0]..bounds[1]].iter().map(|&row| (row, off_diagonal(pattern, row, lower))));
        level.sort_by_key(|(_, entries)| Reverse(width(entries)));
        let (first_batch, mut packed) = (batches.len(), 0);
        while let Some((_, longest)) = level.get(packed) {
            batches.push([bounds[0] + packed, width(longest)]);
            packed += GROUP / width(longest);
        }
        table.extend(level.drain(..).flat_map(|(row, entries)| [row, entries.start, entries.end].map(|n| n as i64)));

        let is_serial = batches.len() - first_batch <= SMALL_LEVEL;
        match stages.last_mut() {
            Some(stage) if is_serial && stage.is_serial => stage.batches.end = batches.len(),
            _ => stages.push(Stage { batches: first_batch..batches.len(), is_serial }),
        }
    }
    batches.push([rows.len(), 1]);
    table.extend(batches.as_flattened().iter().map(|&number| number as i64));
    Analysed { analysis: Arc::new(Schedule { stages, levels: starts.len() - 1 }), table }
}

fn off_diagonal<I: Index>(pattern: &Pattern<I>, row: usize, lower: bool) -> Range<usize> {
    let (all, diagonal) = (pattern.row(row), pattern.find(row, row));
    let (Ok(split) | Err(split)) = diagonal;
    if lower { all.start..split } else { split + usize::from(diagonal.is_ok())..all.end }
}

impl Analysis for Schedule {
    fn explain(&self) -> String {
        format!("{} levels in {} launches", self.levels, self.stages.len())
    }

    fn bytes(&self) -> usize {
        size_of_val(self.stages.as_slice())
    }

    fn depends_on_values(&self) -> bool {
        false
    }
}

//! Cutting a matrix into tiles of equal work, along its merge path.
//!
//! That path has a position for each entry and for the end of each row, so a stretch of it costs about the same whether
//! it holds part of one long row or many empty ones. A cut that falls inside a short row moves back to the row's start,
//! and so a matrix without long rows has no sums to merge.

use std::sync::Arc;

use polykern_core::primitive::sparse::{Analysed, Analysis};
use polykern_sparse::{Index, Pattern};

use crate::vendor::GROUP;

/// A tile has at most this many entries for each thread of a group. An odd number spreads the threads' shares over the
/// banks of shared memory.
pub const MOST_ENTRIES_EACH: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub tiles: usize,
    /// The positions from one cut to the next, before they move.
    pub tile_len: usize,
    /// A row of up to this many entries is never cut.
    pub longest_whole: usize,
    /// Whether some row may be.
    pub cuts_rows: bool,
}

impl Tiling {
    /// All that can be known without seeing the offsets.
    pub fn of(rows: usize, entries: usize, [_, block_cols]: [usize; 2]) -> Self {
        // One thread goes along a row of a block, so wide blocks make short tiles.
        let longest_whole = GROUP.div_ceil(block_cols.max(1));
        let tile_len = (MOST_ENTRIES_EACH - 1) * longest_whole;
        let tiles = (rows + entries).div_ceil(tile_len);
        Self { tiles, tile_len, longest_whole, cuts_rows: tiles > 1 && entries > longest_whole }
    }
}

/// The first entry of a tile, and the first row that does not end before it.
struct Cut {
    row: usize,
    entry: usize,
}

impl Cut {
    /// The cut for a position, which is not in a row before `from_row`.
    fn at<I: Index>(pattern: &Pattern<I>, tiling: &Tiling, position: usize, from_row: usize) -> Self {
        match (from_row..pattern.rows).find(|&row| pattern.row(row).end + row >= position) {
            Some(row) if pattern.row(row).len() > tiling.longest_whole => Self { row, entry: position - row },
            Some(row) => Self { row, entry: pattern.row(row).start },
            None => Self { row: pattern.rows, entry: pattern.entries() },
        }
    }
}

/// The table has the cut before each tile, and the one after the last.
pub fn analyse<I: Index>(pattern: &Pattern<I>, block: [usize; 2]) -> Analysed {
    let mut tiling = Tiling { cuts_rows: false, ..Tiling::of(pattern.rows, pattern.entries(), block) };
    let (mut table, mut row) = (Vec::with_capacity(2 * (tiling.tiles + 1)), 0);
    for tile in 0..=tiling.tiles {
        let cut = Cut::at(pattern, &tiling, tile * tiling.tile_len, row);
        row = cut.row;
        tiling.cuts_rows |= cut.entry > pattern.offsets[row].get();
        table.extend([row as i64, cut.entry as i64]);
    }
    Analysed { analysis: Arc::new(tiling), table }
}

impl Analysis for Tiling {
    fn explain(&self) -> String {
        let launches = match self.cuts_rows {
            true => "long rows are shared between tiles, and a second launch adds their parts",
            false => "no row is cut, so a product is one launch",
        };
        format!("compressed rows in {} tiles of equal work; {launches}", self.tiles)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn depends_on_values(&self) -> bool {
        false
    }
}

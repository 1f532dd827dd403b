//! Operands of one shape, cut into tiles.

use std::ops::Range;

use polykern_core::backend::Address;

use super::{Axis, Block, Origin, Walk};

/// One piece of a [`Grid`].
#[derive(Clone, Copy)]
pub struct Tile {
    /// Which iteration of the outer loops it belongs to.
    pub outer: usize,
    pub first_row: usize,
    pub first_col: usize,
    pub rows: usize,
    pub cols: usize,
}

/// Outer loops around a matrix of rows and columns, which is cut into tiles.
pub struct Grid {
    /// Each operand's origin, and its steps within the matrix.
    operands: Vec<(Origin, Block)>,
    outer: Walk,
    /// Rows and columns: of the matrix, of a whole tile, and the matrix's in tiles.
    shape: [usize; 2],
    tile: [usize; 2],
    counts: [usize; 2],
}

impl Grid {
    /// Each operand comes with its element size. Until [`cut`](Self::cut), a tile is a whole matrix.
    pub fn new(operands: impl IntoIterator<Item = (Origin, usize)>, outer: Walk, rows: &Axis, cols: &Axis) -> Self {
        let steps = rows.steps.iter().zip(&cols.steps);
        let operands = operands.into_iter().zip(steps).map(|((origin, size), (&row, &col))| {
            (origin, Block { start: Address::EMPTY, row, col: if cols.len == 1 { size as isize } else { col } })
        });
        let shape = [rows.len, cols.len];
        Self { operands: operands.collect(), outer, shape, tile: shape, counts: [1, 1] }
    }

    /// Sets the largest rows and columns of a tile.
    pub fn cut(&mut self, tile: [usize; 2]) {
        self.tile = [0, 1].map(|axis| tile[axis].min(self.shape[axis]).max(1));
        self.counts = [0, 1].map(|axis| self.shape[axis].div_ceil(self.tile[axis]));
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    #[inline]
    pub fn tile(&self) -> [usize; 2] {
        self.tile
    }

    #[inline]
    pub fn tiles(&self) -> usize {
        self.outer.len() * self.counts[0] * self.counts[1]
    }

    /// How many tiles lie side by side along the rows.
    pub fn tiles_across(&self) -> usize {
        self.counts[1]
    }

    /// Each operand's steps between rows and between columns.
    pub fn layouts(&self) -> impl Iterator<Item = Block> {
        self.operands.iter().map(|(_, block)| *block)
    }

    /// Sets the first of `blocks` to each operand's part of `tile`.
    #[inline(always)]
    pub fn locate(&self, slots: &[Address], tile: &Tile, blocks: &mut [Block]) {
        for (block, (origin, layout)) in blocks.iter_mut().zip(&self.operands) {
            *block = layout.moved_to(origin.address(slots)).at(tile.first_row, tile.first_col);
        }
        if tile.outer > 0 {
            self.outer.locate(tile.outer, |operand, bytes| blocks[operand].start = blocks[operand].start.offset(bytes));
        }
    }

    /// The tiles with these numbers, which count along the rows first.
    #[inline(always)]
    pub fn visit(&self, numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        let ([tile_rows, tile_cols], [rows, cols], [down, across]) = (self.tile, self.shape, self.counts);
        let (mut outer, mut first_row, mut first_col) = match numbers.start {
            0 => (0, 0, 0),
            first => (first / across / down, first / across % down * tile_rows, first % across * tile_cols),
        };
        numbers.map(move |_| {
            let (left, right) = (rows - first_row, cols - first_col);
            let tile = Tile { outer, first_row, first_col, rows: tile_rows.min(left), cols: tile_cols.min(right) };
            if right > tile_cols {
                first_col += tile_cols;
            } else if left > tile_rows {
                (first_row, first_col) = (first_row + tile_rows, 0);
            } else {
                (outer, first_row, first_col) = (outer + 1, 0, 0);
            }
            tile
        })
    }
}

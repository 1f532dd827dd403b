//! A formula over a range of rows, for kernels that produce their output a few rows at a time.

use std::ops::Range;

use polykern_core::backend::Address;
use polykern_core::expr::Formula;
use polykern_core::primitive::{Epilogue, Operand};
use polykern_simd::Isa;

use crate::blocks::{Block, Origin};
use crate::cpu::pieces_of;
use crate::eval::{Destination, Evaluator, Table};

/// A formula with one result, over vectors or matrices of one shape.
pub struct RowMap {
    evaluator: Evaluator,
    /// The output, the inputs and the indices. The one without an origin is given to each run.
    operands: Vec<(Option<Origin>, Block)>,
    cols: usize,
    /// As the evaluator sees it. With one column, that is turned so that vectors run along the rows.
    tile: [usize; 2],
}

impl RowMap {
    /// Of the formula's inputs.
    pub fn new(isa: Isa, formula: &Formula, output: &Operand, inputs: &[Operand]) -> Self {
        Self::with_given(isa, formula, output, inputs, false)
    }

    /// Of a product that each run is given, as contiguous rows of the output's type, and of the epilogue's inputs.
    pub fn epilogue(isa: Isa, epilogue: &Epilogue, output: &Operand) -> Self {
        Self::with_given(isa, &epilogue.formula, output, &epilogue.inputs, true)
    }

    fn with_given(isa: Isa, formula: &Formula, output: &Operand, inputs: &[Operand], given: bool) -> Self {
        let (cols, size) = (output.shape().get(1).copied().unwrap_or(1), output.dtype().size());
        let placed = |operand: &Operand| {
            let step = |axis| operand.strides().get(axis).map_or(0, |stride| stride * operand.dtype().size() as isize);
            (Some(Origin::of(operand)), Block { start: Address::EMPTY, row: step(0), col: step(1) })
        };
        let product = given.then(|| (None, Block::rows(Address::EMPTY, cols * size, size)));
        let indices = formula.indexed_axes().into_iter().map(|axis| {
            (Some(Origin::Zero), Block { start: Address::EMPTY, row: (axis == 0).into(), col: (axis == 1).into() })
        });
        let operands = [placed(output)].into_iter().chain(product).chain(inputs.iter().map(placed)).chain(indices);
        let operands: Vec<_> =
            operands.map(|(origin, block)| (origin, if cols == 1 { block.t() } else { block })).collect();

        let layouts: Vec<_> = operands.iter().map(|(_, block)| *block).collect();
        let evaluator =
            Evaluator::new(isa, formula, &layouts, Destination::Operands { aliased: true, streamed: false });
        let area = evaluator.tile_elements();
        let tile = if cols == 1 { [1, area] } else { [(area / cols).max(1), cols.min(area)] };
        Self { evaluator, operands, cols, tile }
    }

    /// The scratch memory that a run needs.
    pub fn scratch_bytes(&self) -> usize {
        self.evaluator.scratch_bytes(self.tile)
    }

    /// Evaluates these rows. For an epilogue, `product` holds just them.
    ///
    /// # Safety
    /// `slots` are those of a launch, in which nothing else touches these rows of the output. `scratch` has
    /// [`scratch_bytes`](Self::scratch_bytes).
    pub unsafe fn run(&self, slots: &[Address], scratch: Address, product: Address, rows: Range<usize>) {
        let (down, across) = if self.cols == 1 { (0..1, rows) } else { (rows, 0..self.cols) };
        let mut table = Table::new();
        // SAFETY: the caller's contract; every tile lies within the rows.
        unsafe {
            self.evaluator.prepare(&mut table, scratch, self.tile);
            for rows in pieces_of(down.clone(), self.tile[0]) {
                for cols in pieces_of(across.clone(), self.tile[1]) {
                    for (entry, (origin, block)) in table.iter_mut().zip(&self.operands) {
                        *entry = match origin {
                            Some(origin) => block.moved_to(origin.address(slots)).at(rows.start, cols.start),
                            None => block.moved_to(product).at(rows.start - down.start, cols.start - across.start),
                        };
                    }
                    self.evaluator.run(&table, rows.len(), cols.len());
                }
            }
        }
    }
}

//! Reductions.
//!
//! Values arrive in tiles whose one direction is reduced and whose other is kept. When there are too few outputs to
//! share out, the reduced tiles are also split, into a number of parts that depends on the shapes alone.

mod fold;

use std::ops::Range;
use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::{Operand, Reduce, Reduction};
use polykern_core::{DType, Result};
use smallvec::SmallVec;

use self::fold::{Fold, Totals};
use crate::blocks::{Axis, Block, Grid, Tile, Transfer, Walk};
use crate::cpu::{Cpu, part_of, pieces_of};
use crate::eval::{Destination, Evaluator, Table};
use crate::map::{footprint, origins};
use crate::memory::{Layout, with_scratch};

/// The most outputs that one tile feeds.
const TILE_OUTPUTS: usize = 2048;
/// Splitting aims for this many pieces of work, none with fewer values than the second number.
const PIECES: usize = 32;
const SMALLEST_PIECE: usize = 32 << 10;

struct ReduceKernel {
    cpu: Arc<Cpu>,
    /// Its outer loops are the kept ones. Its operands are the inputs, the indices, and last the output.
    grid: Grid,
    /// The reduced loops other than the one in the grid.
    reduced: Walk,
    /// Whether columns are kept and rows reduced, rather than the reverse.
    vertical: bool,
    evaluator: Evaluator,
    fold: Fold,
    store: Transfer,
    /// What a mean divides by.
    divisor: Option<f64>,
    /// The number of tiles' worth of outputs.
    groups: usize,
    splits: usize,
    tasks: usize,
}

pub fn plan(cpu: &Arc<Cpu>, reduce: &Reduce) -> Box<dyn Kernel> {
    let Reduce { reduction, prologue, output, inputs } = reduce;
    let operands: SmallVec<[&Operand; 4]> = inputs.iter().collect();
    let (indices, shape) = (prologue.indexed_axes(), inputs[0].shape());
    let leader = (0..inputs.len()).max_by_key(|&input| footprint(&inputs[input])).unwrap_or(0);
    let axes = |reduced: bool| {
        let chosen = (0..shape.len()).filter(move |&axis| (output.shape()[axis] != shape[axis]) == reduced);
        chosen.map(|number| {
            let mut axis = Axis::of(&operands, &indices, number);
            axis.steps.push(crate::blocks::byte_stride(output, number));
            axis
        })
    };
    let (count, wants_position) =
        (operands.len() + indices.len() + 1, matches!(reduction, Reduction::ArgMax | Reduction::ArgMin));
    let mut kept = Walk::in_memory_order(count, axes(false), leader);
    let mut reduced =
        if wants_position { Walk::new(count, axes(true)) } else { Walk::in_memory_order(count, axes(true), leader) };
    let (outputs, values) = (kept.len(), reduced.len());
    let across = kept.pop_beside(reduced.axes().last().map_or(1, |axis| axis.len), |_| true);
    // Positions are counted along the innermost reduced loop.
    let along = if wants_position { reduced.pop() } else { reduced.pop_beside(across.len, |_| true) };

    let distance = |axis: &Axis| axis.steps[leader].unsigned_abs().wrapping_sub(1);
    let vertical =
        if along.len < 16 { across.len > along.len } else { across.len >= 4 && distance(&across) < distance(&along) };
    let (rows, cols) = if vertical { (&along, &across) } else { (&across, &along) };
    let kept_outer = kept.len();
    let mut grid = Grid::new(origins(&operands, indices.len()).chain(origins(&[output], 0)), kept, rows, cols);
    let layouts: SmallVec<[Block; 4]> = grid.layouts().take(count - 1).collect();
    let evaluator = Evaluator::new(cpu.isa, prologue, &layouts, Destination::Anywhere);

    // Finishing a row costs a horizontal sum, so tiles are longer here than in a map.
    let area = evaluator.tile_elements().saturating_mul(4).min(SMALLEST_PIECE);
    let tile_cols = cols.len.clamp(1, if vertical { TILE_OUTPUTS.min(area) } else { area });
    grid.cut([(area / tile_cols).min(TILE_OUTPUTS), tile_cols]);
    let [tile_rows, tile_cols] = grid.tile();
    let (tile_across, tile_along) = if vertical { (tile_cols, tile_rows) } else { (tile_rows, tile_cols) };
    let groups = kept_outer * across.len.div_ceil(tile_across);
    let steps = reduced.len() * along.len.div_ceil(tile_along);
    let splits = (PIECES / groups).min(values * outputs / groups / SMALLEST_PIECE).min(values / 64).min(steps).max(1);

    let fold = Fold::new(cpu.isa, *reduction, prologue.nodes[prologue.results[0]].dtype);
    let bytes = inputs.iter().fold(0usize, |bytes, input| bytes.saturating_add(footprint(input)));
    let cost = cpu.cost(bytes, (outputs * values) as f64 * (evaluator.weight + 3) as f64) + outputs as f64;
    Box::new(ReduceKernel {
        cpu: cpu.clone(),
        store: Transfer::new(cpu.isa, if wants_position { DType::I64 } else { fold.total }, output.dtype()),
        divisor: (*reduction == Reduction::Mean).then_some(values as f64),
        tasks: cpu.tasks(cost, groups * splits),
        grid,
        reduced,
        vertical,
        evaluator,
        fold,
        groups,
        splits,
    })
}

impl ReduceKernel {
    /// A grid's pair of numbers as (kept, reduced), and the reverse.
    fn turn<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.vertical { [second, first] } else { [first, second] }
    }

    fn totals_bytes(&self) -> usize {
        Totals::bytes(self.turn(self.grid.tile())[0])
    }

    /// A task's scratch memory, and where its totals are in it.
    fn layout(&self) -> (Layout, isize) {
        let mut layout = Layout::default();
        layout.reserve(1, self.evaluator.scratch_bytes(self.grid.tile()));
        let totals = layout.reserve(1, self.totals_bytes());
        (layout, totals)
    }

    /// The tile of a group of outputs and a range of the reduced direction.
    fn tile(&self, group: usize, along: Range<usize>) -> Tile {
        let (len, step) = (self.turn(self.grid.shape())[0], self.turn(self.grid.tile())[0]);
        let per_matrix = len.div_ceil(step);
        let first = group % per_matrix * step;
        let [rows, cols] = self.turn([first..len.min(first + step), along]);
        Tile {
            outer: group / per_matrix,
            first_row: rows.start,
            first_col: cols.start,
            rows: rows.len(),
            cols: cols.len(),
        }
    }

    fn outputs_in(&self, group: usize) -> usize {
        let tile = self.tile(group, 0..0);
        self.turn([tile.rows, tile.cols])[0]
    }

    /// Combines one split of one group's values into `totals`.
    unsafe fn accumulate(&self, slots: &[Address], table: &mut Table, totals: Totals, group: usize, split: usize) {
        let (len, step) = (self.turn(self.grid.shape())[1], self.turn(self.grid.tile())[1]);
        let per_line = len.div_ceil(step);
        let mut blocks: SmallVec<[Block; 6]> = self.grid.layouts().collect();
        let inputs = blocks.len() - 1;
        // SAFETY: the caller vouches for the launch and for the scratch memory; tiles lie within the operands.
        unsafe {
            (self.fold.clear)(totals);
            for piece in part_of(self.reduced.len() * per_line, self.splits, split) {
                let (line, first) = (piece / per_line, piece % per_line * step);
                let tile = self.tile(group, first..len.min(first + step));
                self.grid.locate(slots, &tile, &mut blocks);
                self.reduced.locate(line, |operand, bytes| blocks[operand].start = blocks[operand].start.offset(bytes));
                table[..inputs].copy_from_slice(&blocks[..inputs]);
                let values = self.evaluator.run(table, tile.rows, tile.cols);
                let combine = if self.vertical { self.fold.columns } else { self.fold.rows };
                combine(totals, values, tile.rows, tile.cols, line * len + first);
            }
        }
    }

    unsafe fn finish(&self, slots: &[Address], totals: Totals, group: usize) {
        let mut blocks: SmallVec<[Block; 6]> = self.grid.layouts().collect();
        self.grid.locate(slots, &self.tile(group, 0..0), &mut blocks);
        let output = blocks[blocks.len() - 1];
        let output = if self.vertical { output } else { output.t() };
        // SAFETY: the caller vouches for the launch, and for the totals of this group's outputs.
        unsafe { self.store.run(&output, &self.fold.results(totals, self.divisor), 1, totals.len) }
    }
}

impl Kernel for ReduceKernel {
    fn explain(&self) -> String {
        let ([rows, cols], splits) = (self.grid.tile(), self.splits);
        let direction = if self.vertical { "down the columns" } else { "along the rows" };
        let summary = self.cpu.summary(self.tasks, self.layout().0.bytes());
        format!("reduce: {direction} of tiles of {rows}x{cols}, partial results {splits}; {summary}")
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let (pieces, (layout, own_totals)) = (self.groups * self.splits, self.layout());
        with_scratch(if self.splits > 1 { pieces * self.totals_bytes() } else { 0 }, |shared| {
            let partial = |piece: usize| {
                Totals::new(shared.offset((piece * self.totals_bytes()) as isize), self.outputs_in(piece / self.splits))
            };
            // SAFETY: the launch's contract. Each piece has its own totals, and each group its own outputs.
            unsafe {
                self.cpu.pool.try_run(self.tasks, |task| {
                    with_scratch(layout.bytes(), |scratch| {
                        let mut table = Table::new();
                        self.evaluator.prepare(&mut table, scratch, self.grid.tile());
                        for piece in part_of(pieces, self.tasks, task) {
                            if self.splits > 1 {
                                self.accumulate(
                                    slots,
                                    &mut table,
                                    partial(piece),
                                    piece / self.splits,
                                    piece % self.splits,
                                );
                            } else {
                                let totals = Totals::new(scratch.offset(own_totals), self.outputs_in(piece));
                                self.accumulate(slots, &mut table, totals, piece, 0);
                                self.finish(slots, totals, piece);
                            }
                        }
                        Ok(())
                    })
                })?;
                for (group, mut parts) in pieces_of(0..pieces, self.splits).enumerate().filter(|_| self.splits > 1) {
                    let totals = partial(parts.next().unwrap_or_default());
                    parts.for_each(|part| (self.fold.merge)(totals, partial(part)));
                    self.finish(slots, totals, group);
                }
            }
            Ok(())
        })
    }
}

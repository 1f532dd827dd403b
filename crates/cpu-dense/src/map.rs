//! Map, and copy as the simplest map.

use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::expr::Formula;
use polykern_core::primitive::{Copy, Map, Operand};
use polykern_simd::stream_fence;
use smallvec::SmallVec;

use crate::blocks::{Axis, Block, Grid, Origin, Walk};
use crate::cpu::{Cpu, part_of};
use crate::eval::{Destination, Evaluator, Table};
use crate::memory::with_scratch;

/// The rows and columns of a tile when an operand has to be transposed. Both sides then use whole cache lines.
const TRANSPOSED_TILE: [usize; 2] = [32, 128];
/// Tasks are given whole bands of tiles if each gets at least this many, which keeps their shares nearly even.
const FEWEST_BANDS: usize = 4;
/// Shorter rows have too few whole cache lines for streaming stores.
const SHORTEST_STREAMED_ROW: usize = 256;

struct MapKernel {
    cpu: Arc<Cpu>,
    grid: Grid,
    evaluator: Evaluator,
    tasks: usize,
    /// How many consecutive tiles always go to the same task.
    band: usize,
    streamed: bool,
    /// The inputs whose next tile is prefetched, each with its element size.
    fetched: SmallVec<[(usize, usize); 2]>,
}

pub fn plan(cpu: &Arc<Cpu>, map: &Map) -> Box<dyn Kernel> {
    plan_formula(cpu, &map.formula, &map.outputs, &map.inputs)
}

pub fn plan_copy(cpu: &Arc<Cpu>, copy: &Copy) -> Box<dyn Kernel> {
    plan_formula(cpu, &Formula::identity(copy.input.dtype()), &[copy.output], &[copy.input])
}

/// The bytes that an operand really holds, broadcasting aside.
pub fn footprint(operand: &Operand) -> usize {
    let stepped = operand.shape().iter().zip(operand.strides()).filter(|(_, stride)| **stride != 0);
    stepped.map(|(len, _)| len).product::<usize>() * operand.dtype().size()
}

/// Each operand's origin and element size, followed by those of `indices` index operands.
pub fn origins<'a>(operands: &'a [&Operand], indices: usize) -> impl Iterator<Item = (Origin, usize)> + 'a {
    let real = operands.iter().map(|operand| (Origin::of(operand), operand.dtype().size()));
    real.chain(std::iter::repeat_n((Origin::Zero, 0), indices))
}

fn plan_formula(cpu: &Arc<Cpu>, formula: &Formula, outputs: &[Operand], inputs: &[Operand]) -> Box<dyn Kernel> {
    let operands: SmallVec<[&Operand; 6]> = outputs.iter().chain(inputs).collect();
    let indices = formula.indexed_axes();
    let axes = (0..outputs[0].rank()).map(|axis| Axis::of(&operands, &indices, axis));
    let mut walk = Walk::in_memory_order(operands.len() + indices.len(), axes, 0);

    // Columns run along the first output. Rows run along an operand that is dense in another direction, if any.
    let cols = walk.pop();
    let transposed = |axis: &Axis| {
        let mut steps = operands.iter().zip(&axis.steps).zip(&cols.steps);
        steps.any(|((operand, &row), &col)| row == operand.dtype().size() as isize && col != 0 && col != row)
    };
    let rows = walk.pop_beside(cols.len, transposed);
    let mut grid = Grid::new(origins(&operands, indices.len()), walk, &rows, &cols);

    let bytes = operands.iter().fold(0usize, |bytes, operand| bytes.saturating_add(footprint(operand)));
    let aliased = outputs.iter().any(|output| inputs.iter().any(|input| Origin::of(input) == Origin::of(output)));
    let streamed = cpu.streams(bytes) && !aliased && cols.len * outputs[0].dtype().size() >= SHORTEST_STREAMED_ROW;
    let layouts: SmallVec<[Block; 6]> = grid.layouts().collect();
    let evaluator = Evaluator::new(cpu.isa, formula, &layouts, Destination::Operands { aliased, streamed });

    let len = outputs[0].len();
    let weight = evaluator.weight + if transposed(&rows) { 8 } else { 0 };
    let tasks = cpu.tasks(cpu.cost(bytes, len as f64 * weight as f64), len.div_ceil(256));
    let area = evaluator.tile_elements();
    let one_pass = area == usize::MAX;
    if !transposed(&rows) {
        let area = area.min(len.div_ceil(tasks).next_multiple_of(64));
        grid.cut([area / cols.len, area]);
    } else if streamed && one_pass {
        // The pass finds its own order, and does best with long runs of both sides.
        let tile_cols = cols.len.div_ceil(tasks).next_multiple_of(64).max(512);
        grid.cut([len.div_ceil(tasks).div_ceil(tile_cols.min(cols.len)).next_multiple_of(64), tile_cols]);
    } else {
        let [least_rows, least_cols] = TRANSPOSED_TILE;
        let tile_cols = (least_rows * least_cols / rows.len.min(least_rows)).min(cols.len);
        grid.cut([least_rows * least_cols / tile_cols, tile_cols]);
    }

    // Tasks that met within a band would both write a cache line of each of its rows, unless the rows are aligned.
    let (tasks, across) = (tasks.min(grid.tiles()), grid.tiles_across());
    let band = if transposed(&rows) && grid.tiles() / across >= FEWEST_BANDS * tasks { across } else { 1 };

    // The processor does not foresee the jumps between the tiles of a transposed operand.
    let fetches = transposed(&rows) && cpu.streams(bytes) && !one_pass;
    let fetched = operands.iter().enumerate().skip(outputs.len()).filter(|_| fetches);
    let fetched = fetched.map(|(number, input)| (number, input.dtype().size())).collect();
    Box::new(MapKernel { fetched, cpu: cpu.clone(), tasks, band, grid, evaluator, streamed })
}

impl Kernel for MapKernel {
    fn explain(&self) -> String {
        let ([rows, cols], passes) = (self.grid.tile(), self.evaluator.passes());
        let stores = if self.streamed { ", streaming stores" } else { "" };
        let summary = self.cpu.summary(self.tasks, self.evaluator.scratch_bytes([rows, cols]));
        format!("map: passes {passes} over tiles of {rows}x{cols}{stores}; {summary}")
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let (grid, evaluator) = (&self.grid, &self.evaluator);
        self.cpu.pool.try_run(self.tasks, move |task| {
            with_scratch(evaluator.scratch_bytes(grid.tile()), |scratch| {
                let mut table = Table::new();
                // SAFETY: the launch's contract; tasks get different tiles, and outputs do not overlap themselves.
                unsafe {
                    evaluator.prepare(&mut table, scratch, grid.tile());
                    let bands = part_of(grid.tiles() / self.band, self.tasks, task);
                    let tiles = bands.start * self.band..bands.end * self.band;
                    let mut upcoming = (!self.fetched.is_empty()).then(|| grid.visit(tiles.start + 1..tiles.end));
                    for tile in grid.visit(tiles) {
                        if let Some(later) = upcoming.as_mut().and_then(Iterator::next) {
                            grid.locate(slots, &later, &mut table);
                            self.fetched
                                .iter()
                                .for_each(|&(input, size)| table[input].prefetch(later.rows, later.cols, size));
                        }
                        grid.locate(slots, &tile, &mut table);
                        evaluator.run(&table, tile.rows, tile.cols);
                    }
                }
                if self.streamed {
                    stream_fence();
                }
                Ok(())
            })
        })
    }
}

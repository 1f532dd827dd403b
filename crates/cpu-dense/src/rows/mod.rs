//! The primitives that work on whole rows.
//!
//! Their arithmetic sees only rows of adjacent `f32` or `f64`. An operand of another type or layout goes through scratch
//! memory, a few rows at a time.

mod normalize;
mod rotary;
mod sample;
mod softmax;

use std::ops::Range;
use std::sync::Arc;

pub use normalize::plan_normalize;
use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::Operand;
use polykern_simd::stream_fence;
pub use rotary::plan_rotary;
pub use sample::plan_sample;
pub use softmax::plan_softmax;

use crate::blocks::{Axis, Block, Grid, Origin, Tile, Transfer, Walk};
use crate::cpu::{Cpu, part_of, pieces_of};
use crate::map::{footprint, origins};
use crate::memory::{LINE, Layout, with_scratch};

/// The most operands that a row primitive has.
const OPERANDS: usize = 6;
/// Short rows are staged together, up to about this many elements.
const TILE_ELEMENTS: usize = 1024;
/// Rows staged together when they lie across memory, so that whole cache lines are used.
const TRANSPOSED_ROWS: usize = 16;

/// A tile's operands: the outputs, the inputs, and then any indices.
type Blocks = [Block; OPERANDS];

/// What a task gives the arithmetic for one tile.
struct Rows<'a> {
    blocks: &'a Blocks,
    tile: Tile,
    /// Whether the first output should be written with streaming stores.
    streamed: bool,
    /// If the first input comes from memory, rows of it a little further on, to be prefetched during the longest loop.
    upcoming: Option<Block>,
    /// The scratch memory that the arithmetic asked for.
    spare: Address,
    slots: &'a [Address],
}

/// The most rows in a batch.
const BATCH: usize = 8;

impl Rows<'_> {
    /// The tile's rows in batches that fit the first-level cache. Taking each step for a whole batch overlaps the long
    /// latencies that end a row's sum. Rows from memory go singly, to keep reading and writing close together.
    #[inline(always)]
    fn batches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let fitting = if self.upcoming.is_some() && self.tile.cols > 256 { 1 } else { 2048 >> self.tile.cols.ilog2() };
        pieces_of(0..self.tile.rows, usize::clamp(fitting, 1, BATCH))
    }
}

/// The arithmetic of one primitive.
trait Arithmetic: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// Validates what the launch's tensors hold, before anything is written.
    unsafe fn check(&self, _slots: &[Address]) -> Result<()> {
        Ok(())
    }

    unsafe fn run(&self, rows: &Rows<'_>);
}

/// How one operand reaches the arithmetic or leaves it, if not directly.
struct Stage {
    operand: usize,
    transfer: Transfer,
    /// The rows in scratch memory, with their offset still to be added to the start.
    block: Block,
    offset: isize,
}

struct RowKernel<A> {
    cpu: Arc<Cpu>,
    arithmetic: A,
    grid: Grid,
    loads: Vec<Stage>,
    stores: Vec<Stage>,
    scratch: usize,
    streamed: bool,
    /// Which operand is the first input, if it comes from memory.
    fetched: Option<usize>,
    tasks: usize,
}

/// What [`plan`] needs to know about a primitive.
struct Shape<'a> {
    /// The outputs and then the inputs, all of one shape.
    operands: &'a [&'a Operand],
    outputs: usize,
    /// Axes whose index the arithmetic is given, as the addresses of further operands.
    indices: &'a [usize],
    /// Roughly the vector instructions per element.
    weight: f64,
    /// Scratch memory for the arithmetic, in rows, given whether the output is streamed.
    spare_rows: fn(bool) -> usize,
}

fn plan<A: Arithmetic>(cpu: &Arc<Cpu>, shape: &Shape<'_>, arithmetic: A) -> Box<dyn Kernel> {
    let Shape { operands, outputs, indices, .. } = *shape;
    let (last, compute) = (operands[0].rank() - 1, operands[0].dtype().compute());
    let axes = (0..last).map(|axis| Axis::of(operands, indices, axis));
    let mut walk = Walk::in_memory_order(operands.len() + indices.len(), axes, outputs);
    let (cols, rows) = (Axis::of(operands, indices, last), walk.pop());
    let row_count = walk.len() * rows.len;
    let mut grid = Grid::new(origins(operands, indices.len()), walk, &rows, &cols);

    let bytes = operands.iter().fold(0usize, |bytes, operand| bytes.saturating_add(footprint(operand)));
    let is_direct =
        |(operand, layout): (&&Operand, Block)| operand.dtype() == compute && layout.is_dense(compute.size());
    let staged = operands.iter().zip(grid.layouts()).filter(|&pair| !is_direct(pair)).count();
    let operations = operands[0].len() as f64 * (shape.weight + 4.0 * staged as f64);
    let tasks = cpu.tasks(cpu.cost(bytes, operations) + 8.0 * row_count as f64, row_count);
    let lies_across = |layout: Block| layout.row != 0 && layout.row.unsigned_abs() < layout.col.unsigned_abs();
    let tile_rows = match grid.layouts().take(operands.len()).any(lies_across) {
        true => TRANSPOSED_ROWS.max(TILE_ELEMENTS / cols.len),
        false if staged > 0 => TILE_ELEMENTS / cols.len,
        false => usize::MAX,
    };
    grid.cut([tile_rows.min(row_count.div_ceil(tasks)), cols.len]);

    let row_bytes = cols.len.saturating_mul(compute.size()).saturating_add(LINE - 1) / LINE * LINE;
    let aliased = operands[outputs..].iter().any(|input| Origin::of(input) == Origin::of(operands[0]));
    let bypasses_cache = cpu.streams(bytes) && !aliased;
    let streamed = bypasses_cache && operands.iter().zip(grid.layouts()).take(1).all(is_direct);
    let mut layout = Layout::default();
    layout.reserve((shape.spare_rows)(streamed), row_bytes);
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for (number, (operand, steps)) in
        operands.iter().zip(grid.layouts()).enumerate().filter(|&(_, pair)| !is_direct(pair))
    {
        let (list, transfer) = match number < outputs {
            true if bypasses_cache && steps.is_dense(operand.dtype().size()) => {
                (&mut stores, Transfer::streaming(cpu.isa, compute, operand.dtype()))
            }
            true => (&mut stores, Transfer::new(cpu.isa, compute, operand.dtype())),
            false => (&mut loads, Transfer::new(cpu.isa, operand.dtype(), compute)),
        };
        let (rows, row_step) = if steps.row == 0 { (1, 0) } else { (grid.tile()[0], row_bytes) };
        let block = Block::rows(Address::EMPTY, row_step, compute.size());
        list.push(Stage { operand: number, transfer, block, offset: layout.reserve(rows, row_bytes) });
    }

    let (tasks, fetched) = (tasks.min(grid.tiles()), cpu.streams(bytes).then_some(outputs));
    Box::new(RowKernel {
        cpu: cpu.clone(),
        arithmetic,
        grid,
        loads,
        stores,
        scratch: layout.bytes(),
        streamed,
        fetched,
        tasks,
    })
}

impl<A: Arithmetic> RowKernel<A> {
    #[inline]
    unsafe fn run_task(&self, slots: &[Address], scratch: Address, task: usize) {
        let mut staged_from = [None; OPERANDS];
        for tile in self.grid.visit(part_of(self.grid.tiles(), self.tasks, task)) {
            let mut blocks = [Block::EMPTY; OPERANDS];
            self.grid.locate(slots, &tile, &mut blocks);
            let outputs = [blocks[0], blocks[1]];
            let upcoming =
                self.fetched.map(|input| blocks[input].at(if self.loads.is_empty() { 2 } else { tile.rows + 1 }, 0));
            // SAFETY: the caller vouches for the launch and for the scratch memory, which has room for each stage.
            unsafe {
                for Stage { operand, transfer, block, offset } in &self.loads {
                    let source = std::mem::replace(&mut blocks[*operand], block.moved_to(scratch.offset(*offset)));
                    // A row that every row shares, such as a weight, is still there from the last tile.
                    if block.row != 0 || staged_from[*operand].replace(source.start) != Some(source.start) {
                        transfer.run(&blocks[*operand], &source, if block.row == 0 { 1 } else { tile.rows }, tile.cols);
                    }
                }
                for Stage { operand, block, offset, .. } in &self.stores {
                    blocks[*operand] = block.moved_to(scratch.offset(*offset));
                }
                self.arithmetic.run(&Rows {
                    blocks: &blocks,
                    tile,
                    streamed: self.streamed,
                    upcoming,
                    spare: scratch,
                    slots,
                });
                for Stage { operand, transfer, .. } in &self.stores {
                    transfer.run(&outputs[*operand], &blocks[*operand], tile.rows, tile.cols);
                }
            }
        }
        if self.fetched.is_some() {
            stream_fence();
        }
    }
}

impl<A: Arithmetic> Kernel for RowKernel<A> {
    fn explain(&self) -> String {
        let (name, staged) = (self.arithmetic.name(), self.loads.len() + self.stores.len());
        let stores = if self.streamed { ", streaming stores" } else { "" };
        format!("{name}: by rows, staged operands {staged}{stores}; {}", self.cpu.summary(self.tasks, self.scratch))
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract; tasks get different rows.
        unsafe {
            self.arithmetic.check(slots)?;
            self.cpu.pool.try_run(self.tasks, move |task| {
                with_scratch(self.scratch, |scratch| {
                    self.run_task(slots, scratch, task);
                    Ok(())
                })
            })
        }
    }
}

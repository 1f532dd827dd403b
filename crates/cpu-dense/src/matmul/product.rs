//! Planning a product, and sharing it out.

use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::expr::Formula;
use polykern_core::primitive::{MathMode, Matmul, Operand};
use polykern_core::{DType, Result};
use smallvec::SmallVec;

use super::strategy::{Problem, Source, Strategy};
use super::worker::Worker;
use super::{Prefetch, Strip};
use crate::blocks::{Axis, Block, Origin, Transfer, Walk};
use crate::cpu::{Cpu, part_of, pieces_of};
use crate::eval::{Destination, Evaluator, Table};
use crate::map::origins;
use crate::memory::{LINE, Layout, with_scratch};

/// Positions among a kernel's operands. The epilogue's other inputs and its indices follow.
pub const A: usize = 0;
pub const B: usize = 1;
pub const OUTPUT: usize = 2;

pub type Blocks = SmallVec<[Block; 6]>;

/// What turns sums into the output.
pub struct Finish {
    pub evaluator: Evaluator,
    pub tile: [usize; 2],
}

/// Offsets in a task's scratch memory.
#[derive(Default)]
pub struct Scratch {
    pub a: isize,
    pub a_row_bytes: usize,
    pub b: isize,
    /// Unless sums are kept in the output itself.
    pub sums: Option<isize>,
    pub sums_row_bytes: usize,
    bytes: usize,
}

pub struct ProductKernel {
    cpu: Arc<Cpu>,
    /// Rows, columns and depth.
    pub shape: [usize; 3],
    pub strategy: Strategy,
    /// Each operand's origin and its steps within one matrix.
    operands: Vec<(Origin, Block)>,
    batch: Walk,
    pub stage_a: Transfer,
    pub finish: Option<Finish>,
    pub scratch: Scratch,
    pub compute: DType,
    /// Whether the whole product is a single strip, straight from the factors to the output.
    tiny: bool,
}

pub fn plan(cpu: &Arc<Cpu>, product: &Matmul) -> Box<dyn Kernel> {
    let Matmul { output, a, b, epilogue, mode } = product;
    let (rank, compute) = (output.rank(), a.dtype().compute());
    let extras = epilogue.iter().flat_map(|epilogue| &epilogue.inputs);
    let mut tensors: SmallVec<[&Operand; 6]> = [a, b, output].into_iter().chain(extras).collect();
    let indices = epilogue.as_ref().map(|epilogue| epilogue.formula.indexed_axes()).unwrap_or_default();
    let (mut m, mut n, k) = (output.shape()[rank - 2], output.shape()[rank - 1], a.shape()[rank - 1]);

    // Vectors run along the columns, so a narrow or column-major product is done as its transpose.
    let column_major = !Block::matrix(output).is_dense(output.dtype().size()) && output.strides()[rank - 2] == 1;
    let turned = !b.is_packed() && ((n < m && n <= 8) || (column_major && m > 8));
    if turned {
        (m, n) = (n, m);
        tensors.swap(A, B);
    }
    let matrix = |tensor: &&Operand| if turned { Block::matrix(&tensor.t()) } else { Block::matrix(tensor) };
    let index_steps = indices.iter().map(|&axis| {
        let steps = Block { start: Address::EMPTY, row: (axis == rank - 2).into(), col: (axis == rank - 1).into() };
        if turned { steps.t() } else { steps }
    });
    let layouts: Blocks = tensors.iter().map(matrix).chain(index_steps).collect();
    let batch = Walk::new(layouts.len(), (0..rank - 2).map(|axis| Axis::of(&tensors, &indices, axis)));

    let (a, b) = ((tensors[A].dtype(), layouts[A]), (tensors[B].dtype(), layouts[B]));
    let dot_pairs = *mode == MathMode::Fast && (a.0, b.0) == (DType::BF16, DType::BF16);
    let problem = Problem { batch: batch.len(), m, n, k, a, b, packed: tensors[B].is_packed(), dot_pairs };
    let strategy = Strategy::new(cpu, &problem);
    let [block_rows, block_cols, depth] = strategy.block;

    let dense = output.dtype() == compute && layouts[OUTPUT].is_dense(compute.size());
    let aliased = tensors[OUTPUT + 1..].iter().any(|extra| Origin::of(extra) == Origin::of(output));
    let sums_in_output = dense && epilogue.is_none();
    let sums_row_bytes = block_cols * compute.size();
    let finish = (!sums_in_output).then(|| {
        let formula = epilogue.as_ref().map_or_else(|| Formula::identity(compute), |epilogue| epilogue.formula.clone());
        let mut layouts: Blocks = layouts[OUTPUT..].into();
        layouts.insert(1, Block::rows(Address::EMPTY, sums_row_bytes, compute.size()));
        let evaluator = Evaluator::new(cpu.isa, &formula, &layouts, Destination::Operands { aliased, streamed: false });
        let (area, cols) = (evaluator.tile_elements(), block_cols.min(n));
        Finish { evaluator, tile: [(area / cols).clamp(1, block_rows), cols.min(area)] }
    });

    let mut layout = Layout::default();
    layout.reserve(1, finish.as_ref().map_or(0, |finish| finish.evaluator.scratch_bytes(finish.tile)));
    // The extra line keeps rows from sharing cache sets.
    let a_row_bytes = (depth.saturating_mul(strategy.engine.left.size()) / LINE + 1) | 1;
    let a_row_bytes = a_row_bytes.saturating_mul(LINE);
    let repacked = strategy.source == Source::Repacked;
    let sum_rows = if depth < k { m.div_ceil(strategy.parts[0]) } else { block_rows };
    let scratch = Scratch {
        a: layout.reserve(if strategy.stages_a { block_rows } else { 0 }, a_row_bytes),
        a_row_bytes,
        b: layout.reserve(usize::from(repacked), strategy.panels.resized(depth, block_cols).bytes()),
        sums: (!sums_in_output).then(|| layout.reserve(sum_rows, sums_row_bytes)),
        sums_row_bytes,
        bytes: layout.bytes(),
    };

    let tiny =
        scratch.bytes == 0 && strategy.tasks == 1 && batch.len() == 1 && n <= strategy.panels.width && depth >= k;
    Box::new(ProductKernel {
        cpu: cpu.clone(),
        shape: [m, n, k],
        operands: origins(&tensors, indices.len()).map(|(origin, _)| origin).zip(layouts).collect(),
        stage_a: Transfer::new(cpu.isa, a.0, strategy.engine.left),
        tiny: tiny && strategy.source != Source::Columns,
        strategy,
        batch,
        finish,
        scratch,
        compute,
    })
}

impl ProductKernel {
    #[inline]
    fn block(&self, slots: &[Address], operand: usize) -> Block {
        let (origin, layout) = self.operands[operand];
        layout.moved_to(origin.address(slots))
    }

    unsafe fn run_task(&self, slots: &[Address], scratch: Address, task: usize) {
        let ([m, n, _], Strategy { parts: [row_parts, col_parts], tasks, block, panels, .. }) =
            (self.shape, &self.strategy);
        let mut worker = Worker { kernel: self, scratch, blocks: Blocks::new(), table: Table::new() };
        if let Some(Finish { evaluator, tile }) = &self.finish {
            // SAFETY: the evaluator's room is first in the scratch memory.
            unsafe { evaluator.prepare(&mut worker.table, scratch, *tile) };
        }
        for piece in part_of(self.batch.len() * row_parts * col_parts, *tasks, task) {
            let (matrix, row_part, col_part) = match piece {
                0 => (0, 0, 0),
                _ => (piece / col_parts / row_parts, piece / col_parts % row_parts, piece % col_parts),
            };
            worker.blocks.clear();
            worker.blocks.extend((0..self.operands.len()).map(|operand| self.block(slots, operand)));
            self.batch.locate(matrix, |i, bytes| worker.blocks[i].start = worker.blocks[i].start.offset(bytes));

            let own_panels = part_of((n + panels.width - 1) >> panels.width.ilog2(), *col_parts, col_part);
            for cols in pieces_of(own_panels.start * panels.width..n.min(own_panels.end * panels.width), block[1]) {
                // SAFETY: the caller vouches for the launch, and pieces cover different parts of the output.
                unsafe { worker.compute(part_of(m, *row_parts, row_part), cols) };
            }
        }
    }

    #[inline(never)]
    unsafe fn run_in_blocks(&self, slots: &[Address]) -> Result<()> {
        self.cpu.pool.try_run(self.strategy.tasks, move |task| {
            with_scratch(self.scratch.bytes, |scratch| {
                // SAFETY: the caller's contract.
                unsafe { self.run_task(slots, scratch, task) };
                Ok(())
            })
        })
    }
}

impl Kernel for ProductKernel {
    fn explain(&self) -> String {
        let Strategy { source, engine, stages_a, block: [rows, cols, depth], tasks, .. } = &self.strategy;
        let b = match source {
            Source::Packed => "packed",
            Source::Repacked => "packed block by block",
            Source::Rows => "in place by rows",
            Source::Columns => "in place by columns",
        };
        let blocks = if self.tiny { "one strip".to_owned() } else { format!("blocks of {rows}x{cols}x{depth}") };
        let (a, passes) =
            (if *stages_a { "staged" } else { "in place" }, self.finish.as_ref().map_or(0, |f| f.evaluator.passes()));
        let summary = self.cpu.summary(*tasks, self.scratch.bytes);
        format!("matmul: {}, a {a}, b {b}, {blocks}, epilogue passes {passes}; {summary}", engine.name)
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract.
        unsafe {
            if !self.tiny {
                return self.run_in_blocks(slots);
            }
            let (Strategy { source, panels, engine, .. }, [rows, cols, k]) = (&self.strategy, self.shape);
            let (a, b, c) = (self.block(slots, A), self.block(slots, B), self.block(slots, OUTPUT));
            let b = if *source == Source::Packed { panels.panel(b.start, 0, 0) } else { b };

            engine.multiply(&Strip { a, b, c, rows, cols, depth: k, accumulate: false, prefetch: Prefetch::Nothing });
            Ok(())
        }
    }
}

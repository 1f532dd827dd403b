//! The loops around the tiles, within one task, and the epilogue.

use std::ops::Range;

use polykern_core::backend::Address;

use super::product::{A, B, Blocks, Finish, OUTPUT, ProductKernel};
use super::strategy::{Source, Strategy};
use super::{Prefetch, Strip};
use crate::blocks::Block;
use crate::cpu::pieces_of;
use crate::eval::Table;

/// One block of the work.
struct Part {
    rows: Range<usize>,
    cols: Range<usize>,
    depth: Range<usize>,
    /// Whether these are the first, and the last, of the task's rows to meet this block of `b`.
    first_rows: bool,
    last_rows: bool,
}

/// One task's view of the product.
pub struct Worker<'a> {
    pub kernel: &'a ProductKernel,
    pub scratch: Address,
    /// The current matrix of each operand.
    pub blocks: Blocks,
    pub table: Table,
}

impl Worker<'_> {
    /// Computes these rows of one block of columns.
    pub unsafe fn compute(&mut self, rows: Range<usize>, cols: Range<usize>) {
        let ProductKernel { strategy, scratch: places, shape: [.., k], .. } = self.kernel;
        let [block_rows, _, block_depth] = strategy.block;
        // With no depth there is still one round, which stores zeros.
        for depth in pieces_of(0..(*k).max(1), block_depth).map(|depth| depth.start..depth.end.min(*k)) {
            // SAFETY: the caller vouches for the ranges, and the scratch memory was laid out for the largest blocks.
            unsafe {
                if strategy.source == Source::Repacked {
                    let (room, b) = (self.scratch.offset(places.b), self.blocks[B].at(depth.start, cols.start));
                    strategy.panels.resized(depth.len(), cols.len()).write(room, b, 0..depth.len(), 0..cols.len());
                }
                for some_rows in pieces_of(rows.clone(), block_rows) {
                    let (first_rows, last_rows) = (some_rows.start == rows.start, some_rows.end == rows.end);
                    let block =
                        Part { rows: some_rows, cols: cols.clone(), depth: depth.clone(), first_rows, last_rows };
                    let sums = self.sums(&block, rows.start);
                    self.multiply(&block, sums);
                    if depth.end == *k {
                        self.finish(sums, block.rows, block.cols);
                    }
                }
            }
        }
    }

    /// Where a block's sums are kept, if the task's rows start at `first_row`.
    #[inline]
    fn sums(&self, block: &Part, first_row: usize) -> Block {
        let ProductKernel { scratch: places, shape: [.., k], compute, .. } = self.kernel;
        let Some(offset) = places.sums else { return self.blocks[OUTPUT].at(block.rows.start, block.cols.start) };
        let sums = Block::rows(self.scratch.offset(offset), places.sums_row_bytes, compute.size());
        // Sums that are complete after one block can all use the same memory.
        if block.depth.len() < *k { sums.at(block.rows.start - first_row, 0) } else { sums }
    }

    #[inline]
    unsafe fn multiply(&self, block: &Part, sums: Block) {
        let (Strategy { source, engine, panels, .. }, Part { rows, cols, depth, .. }) = (&self.kernel.strategy, block);
        let (b, repacked) = (self.blocks[B], self.scratch.offset(self.kernel.scratch.b));
        // SAFETY: the caller vouches for the block and its sums, and has packed `b` if it needs that.
        unsafe {
            let a = self.left_block(rows.clone(), depth.start, depth.len());
            let strip = |b, piece: &Range<usize>, prefetch| {
                let (c, accumulate) = (sums.at(0, piece.start - cols.start), depth.start > 0);
                Strip { a, b, c, rows: rows.len(), cols: piece.len(), depth: depth.len(), accumulate, prefetch }
            };
            if *source == Source::Columns {
                return engine.multiply_transposed(&strip(b.at(0, cols.start), cols, Prefetch::Nothing));
            }
            for piece in panels.pieces(cols.clone()) {
                let panel = match source {
                    Source::Packed => panels.panel(b.start, depth.start, piece.start),
                    Source::Repacked => {
                        panels.resized(depth.len(), cols.len()).panel(repacked, 0, piece.start - cols.start)
                    }
                    _ => b.at(depth.start, piece.start),
                };
                engine.multiply(&strip(panel, &piece, self.after(block, &piece)));
            }
        }
    }

    /// The part of `b` to fetch while one panel of a block is at work.
    #[inline]
    fn after(&self, block: &Part, piece: &Range<usize>) -> Prefetch {
        let (ProductKernel { strategy: Strategy { source, panels, .. }, shape: [_, n, k], .. }, b) =
            (self.kernel, self.blocks[B]);
        let Part { cols, depth, first_rows, last_rows, .. } = block;
        if *source == Source::Rows && depth.end < *k {
            return Prefetch::Like(b.at(depth.end, piece.start).start);
        }
        // Only the first rows find a block in memory. The last ones fetch the start of the next block.
        let next = match (piece.end < cols.end, depth.end < *k) {
            (true, _) => first_rows.then_some((depth.start, piece.end)),
            (false, true) => last_rows.then_some((depth.end, cols.start)),
            (false, false) => (*last_rows && cols.end < *n).then_some((0, cols.end)),
        };
        next.filter(|_| *source == Source::Packed).map_or(Prefetch::Nothing, |(row, col)| {
            Prefetch::Run(
                panels.panel(b.start, row, col).start,
                panels.resized(depth.len(), 1).column_bytes() * panels.width,
            )
        })
    }

    /// These rows of `a`, over `len` values of `k`, as the engine needs them.
    #[inline]
    unsafe fn left_block(&self, rows: Range<usize>, first_k: usize, len: usize) -> Block {
        let ProductKernel { strategy, scratch: places, stage_a, .. } = self.kernel;
        let (a, size) = (self.blocks[A].at(rows.start, first_k), strategy.engine.left.size());
        if !strategy.stages_a {
            return a;
        }
        let staged = Block::rows(self.scratch.offset(places.a), places.a_row_bytes, size);
        if len > 0 {
            // SAFETY: the caller vouches for the ranges, and there is room for the largest block.
            unsafe { stage_a.run(&staged, &a, rows.len(), len) };
        }
        staged
    }

    /// Runs the epilogue while the sums are still in the cache.
    #[inline]
    unsafe fn finish(&mut self, sums: Block, rows: Range<usize>, cols: Range<usize>) {
        let Some(Finish { evaluator, tile }) = &self.kernel.finish else { return };
        let table = self.table.as_mut_slice();
        for some_rows in pieces_of(rows.clone(), tile[0]) {
            for some_cols in pieces_of(cols.clone(), tile[1]) {
                table[0] = self.blocks[OUTPUT].at(some_rows.start, some_cols.start);
                table[1] = sums.at(some_rows.start - rows.start, some_cols.start - cols.start);
                for (entry, block) in table[2..].iter_mut().zip(&self.blocks[OUTPUT + 1..]) {
                    *entry = block.at(some_rows.start, some_cols.start);
                }
                // SAFETY: the caller vouches for the ranges, and the table was prepared for these tiles.
                unsafe { evaluator.run(table, some_rows.len(), some_cols.len()) };
            }
        }
    }
}

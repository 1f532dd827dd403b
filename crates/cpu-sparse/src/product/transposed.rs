//! The transpose of a matrix times a dense operand, without forming it.
//!
//! Runs of rows scatter into partial results, which cover only the columns that they reach and are then added in order.
//! The runs depend on the matrix alone. Unlike the other products, this one allocates in each launch.

use std::ops::Range;

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::part_of;
use polykern_simd::Isa;
use polykern_sparse::Index;

use super::{Operands, ProductKernel};
use crate::block::{Block, with_blocks};
use crate::line::Number;
use crate::sharing::{Dense, collect, try_each};

const MOST_RUNS: usize = 16;
const FEWEST_PRODUCTS: usize = 16 << 10;

/// Block rows, and the block columns that they reach.
#[derive(Clone)]
struct Run {
    rows: Range<usize>,
    cols: Range<usize>,
}

impl<T: Number, I: Index> ProductKernel<T, I> {
    fn runs(&self, Operands { csr, x, .. }: Operands<T, I>) -> Vec<Run> {
        let count = 1 << (csr.values.len().saturating_mul(x.cols) / FEWEST_PRODUCTS).clamp(1, MOST_RUNS).ilog2();
        if count == 1 {
            return vec![Run { rows: 0..csr.rows, cols: 0..csr.cols }];
        }
        let mut runs = collect(&self.cpu, count, |run| {
            let rows = csr.share(count, run);
            let indices = &csr.indices[csr.span(rows.clone())];
            let (low, high) = extremes(self.cpu.isa, indices);
            Run { rows, cols: low.min(high).get()..high.get() + 1 }
        });
        // Clearing and adding the partial results must not outweigh the products.
        while runs.len() > 1 && runs.iter().map(|run| run.cols.len()).sum::<usize>() > csr.cols + csr.entries() / 3 {
            let joined = runs.chunks(2).map(|pair| Run {
                rows: pair[0].rows.start..pair[1].rows.end,
                cols: pair[0].cols.start.min(pair[1].cols.start)..pair[0].cols.end.max(pair[1].cols.end),
            });
            runs = joined.collect();
        }
        runs
    }

    /// # Safety
    /// The contract of a launch, whose operands these are.
    pub(super) unsafe fn multiply_transposed(&self, slots: &[Address], operands: Operands<T, I>) -> Result<()> {
        let (cpu, runs, Operands { block, y: Dense { cols: k, .. }, .. }) = (&self.cpu, self.runs(operands), operands);
        let partials = collect(cpu, runs.len(), |run| {
            let Run { rows, cols } = runs[run].clone();
            let reached = cols.start * block.cols..cols.end * block.cols;
            let mut sums = Buffer::filled(reached.len() * k, T::ZERO)?;
            let operands = Operands { y: Dense::from_row(sums.as_mut_ptr(), reached.start, k), ..operands };
            // SAFETY: the caller's contract, and the sums cover every column of these rows.
            unsafe { with_blocks!(block => scatter(operands, block, rows)) };
            Ok((reached, sums))
        });
        let partials = partials.into_iter().collect::<Result<Vec<_>>>()?;

        let len = self.product.output.shape()[0];
        let tasks = cpu.tasks(cpu.cost(3 * len * k * size_of::<T>(), 0.0), len);
        // SAFETY: the caller's contract, and tasks have different rows.
        try_each(cpu, tasks, &|task| unsafe {
            self.pieces(part_of(len, tasks, task), 1).try_for_each(|rows| {
                self.deliver(slots, rows.clone(), |y| {
                    // With one column, the rows are one run of elements.
                    let step = if k == 1 { 1024 } else { 1 };
                    for rows in polykern_cpu_dense::pieces_of(rows, step) {
                        let output = std::slice::from_raw_parts_mut(y.row(rows.start), rows.len() * k);
                        output.fill(T::ZERO);
                        for (reached, sums) in &partials {
                            let (start, end) = (rows.start.max(reached.start), rows.end.min(reached.end));
                            if start < end {
                                let sums = &sums[(start - reached.start) * k..(end - reached.start) * k];
                                output[(start - rows.start) * k..]
                                    .iter_mut()
                                    .zip(sums)
                                    .for_each(|(to, &sum)| *to += sum);
                            }
                        }
                    }
                })
            })
        })
    }
}

fn extremes<I: Index>(isa: Isa, indices: &[I]) -> (I, I) {
    // SAFETY: a device has its instruction set.
    unsafe {
        on_vectors!(isa, f32, V => indices.iter().fold((I::PADDING, I::of(0)), |(low, high), &col| (low.min(col), high.max(col))))
    }
}

unsafe fn scatter<T: Number, I: Index>(
    Operands { csr, x, y, .. }: Operands<T, I>,
    block: impl Block,
    rows: Range<usize>,
) {
    for row in rows {
        let blocks = csr.values[block.span(csr.row(row))].chunks_exact(block.len());
        for (col, values) in csr.columns(row).iter().zip(blocks) {
            // SAFETY: the caller vouches for the operands, and the indices are valid.
            block.each(
                #[inline(always)]
                |r, c| unsafe {
                    let (value, from, to) =
                        (values[block.at(r, c)], x.row(row * block.rows() + r), y.row(col.get() * block.cols() + c));
                    if y.cols == 1 {
                        *to += value * *from;
                    } else {
                        let (to, from) =
                            (std::slice::from_raw_parts_mut(to, y.cols), std::slice::from_raw_parts(from, y.cols));
                        to.iter_mut().zip(from).for_each(|(to, &from)| *to += value * from);
                    }
                },
            );
        }
    }
}

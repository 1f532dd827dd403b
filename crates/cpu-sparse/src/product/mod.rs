//! Products with a dense vector or matrix: which kernel computes a range of rows, and where its sums go.

pub mod blocks;
pub mod columns;
pub mod rows;
mod transposed;

use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::sparse::SparseProduct;
use polykern_cpu_dense::memory::{LINE, with_scratch};
use polykern_cpu_dense::{Cpu, RowMap, pieces_of};
use polykern_simd::stream_fence;
use polykern_sparse::{Csr, Index};

use crate::block::{Block, Rectangle};
use crate::line::Number;
use crate::sharing::{Dense, tasks_for, try_each};
use crate::storage::Plan;

/// With an epilogue, about this many bytes of sums are computed at a time.
const STAGED_BYTES: usize = 16 << 10;

struct ProductKernel<T, I> {
    cpu: Arc<Cpu>,
    product: SparseProduct,
    plan: Option<Arc<Plan<T, I>>>,
    epilogue: Option<RowMap>,
}

pub fn plan(cpu: &Arc<Cpu>, product: &SparseProduct) -> Box<dyn Kernel> {
    fn typed<T: Number, I: Index>(cpu: &Arc<Cpu>, product: &SparseProduct) -> Box<dyn Kernel> {
        Box::new(ProductKernel::<T, I> {
            cpu: cpu.clone(),
            plan: product.prepared.as_ref().and_then(|prepared| prepared.of()),
            epilogue: product.epilogue.as_ref().map(|epilogue| RowMap::epilogue(cpu.isa, epilogue, &product.output)),
            product: product.clone(),
        })
    }
    let typed: fn(_, _) -> _ = instance!(product.output, product.matrix.indices, typed);
    typed(cpu, product)
}

/// What a kernel multiplies, and where the sums go.
#[derive(Clone, Copy)]
pub struct Operands<'a, T, I> {
    pub csr: Csr<'a, T, I>,
    pub block: Rectangle,
    pub x: Dense<T>,
    pub y: Dense<T>,
    /// Whether whole cache lines of `y` should bypass the caches.
    pub streamed: bool,
}

impl<T: Number, I: Index> ProductKernel<T, I> {
    /// Has `compute` write these rows, counted in elements: into the output, or else for the epilogue to finish.
    unsafe fn deliver(&self, slots: &[Address], rows: Range<usize>, compute: impl FnOnce(Dense<T>)) -> Result<()> {
        let output = Dense::of(&self.product.output, slots);
        let Some(epilogue) = &self.epilogue else {
            compute(output);
            return Ok(());
        };
        let bytes = (rows.len() * output.cols * size_of::<T>()).next_multiple_of(LINE);
        with_scratch(bytes + epilogue.scratch_bytes(), |sums| {
            compute(Dense::from_row(sums.0.cast(), rows.start, output.cols));
            // SAFETY: the caller vouches for the launch and for these rows.
            unsafe { epilogue.run(slots, sums.offset(bytes as isize), sums, rows) };
            Ok(())
        })
    }

    /// Cuts rows, each of `height` elements, as short as the epilogue needs them.
    fn pieces(&self, rows: Range<usize>, height: usize) -> impl Iterator<Item = Range<usize>> {
        let row_bytes = height * self.product.output.shape()[1] * size_of::<T>();
        pieces_of(rows, if self.epilogue.is_some() { STAGED_BYTES.div_ceil(row_bytes) } else { usize::MAX })
    }
}

impl<T: Number, I: Index> Kernel for ProductKernel<T, I> {
    fn explain(&self) -> String {
        let method = match (&self.plan, self.product.output.shape()[1]) {
            _ if self.product.transposed => "scattering rows into partial results".to_owned(),
            (Some(plan), 1) => plan.description.clone(),
            (_, 1) => "compressed rows".to_owned(),
            _ => "compressed rows, with the sums of a row in registers".to_owned(),
        };
        format!("sparse product: {method}; {}; threads up to {}", self.cpu.isa, self.cpu.pool.threads())
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let (cpu, SparseProduct { matrix, dense, output, transposed, .. }) = (&*self.cpu, &self.product);
        let (x, y, block) =
            (Dense::<T>::of(dense, slots), Dense::<T>::of(output, slots), Rectangle::of(&matrix.values));
        let is_aligned = |row| y.row(row).addr().is_multiple_of(LINE);
        let streamed = self.epilogue.is_none()
            && cpu.streams((dense.len() + output.len()) * size_of::<T>())
            && is_aligned(0)
            && (y.cols == 1 || is_aligned(1));
        // SAFETY: the launch's contract, and tasks have different rows.
        unsafe {
            let operands = Operands { csr: Csr::<T, I>::of(matrix, slots), block, x, y, streamed };
            if *transposed {
                return self.multiply_transposed(slots, operands);
            }
            let lines = y.cols.div_ceil(T::PER_LINE);
            let plan = self.plan.as_deref().filter(|plan| plan.serves(y.cols));
            let tasks = match plan {
                Some(plan) => cpu.tasks(plan.pieces.cost, plan.pieces.len()),
                None => tasks_for(cpu, &operands.csr, block.len() as f64 * (0.1 + 0.2 * lines as f64)),
            };
            try_each(cpu, tasks, &|task| {
                let compute = |rows: Range<usize>, y| match (y, plan) {
                    (y @ Dense { cols: 1, .. }, Some(plan)) => plan.multiply(cpu.isa, Operands { y, ..operands }, rows),
                    (y, _) => multiply(cpu, Operands { y, ..operands }, rows),
                };
                let run = |rows: Range<usize>| self.deliver(slots, rows.clone(), |y| compute(rows, y));
                let done = match plan {
                    Some(plan) => plan.pieces.share(tasks, task).try_for_each(run),
                    None => self
                        .pieces(operands.csr.share(tasks, task), block.rows)
                        .try_for_each(|rows| run(rows.start * block.rows..rows.end * block.rows)),
                };
                if streamed {
                    stream_fence();
                }
                done
            })
        }
    }
}

/// Computes rows, counted in elements, from the matrix as it was given.
unsafe fn multiply<T: Number, I: Index>(cpu: &Cpu, operands: Operands<T, I>, rows: Range<usize>) {
    let Operands { csr, block, x, y, .. } = operands;
    // SAFETY: the caller vouches for the operands and the rows, and the device has its instruction set.
    unsafe {
        match (block.len(), y.cols) {
            (1, 1) => rows::multiply(cpu.isa, csr, rows, x.row(0), y.row(0)),
            (_, 1) => {
                let matrix = blocks::Blocks { csr, block };
                blocks::multiply(cpu.isa, matrix, rows.start / block.rows..rows.end / block.rows, x.row(0), y.row(0));
            }
            _ => columns::multiply(cpu.isa, operands, rows),
        }
    }
}

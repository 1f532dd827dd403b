//! A product of strided operands, as calls of the vendor's library.

use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_core::walk::{Axis, Walk};
use polykern_core::{DType, Result, error};

use super::{Blas, Gemm, Matrix, Routine, WORKSPACE_ALIGNMENT};
use crate::launch::{Step, Steps, address};
use crate::queue::GpuQueue;

/// The library takes one batch axis, and the host loops over any others. Beyond this, one portable launch is quicker.
const MOST_CALLS: usize = 64;
/// The library's kernels count a batch along an axis of the grid that is no longer than this.
const LARGEST_BATCH: usize = 65535;

/// `output = a @ b`, planned but still without its workspace.
pub struct Product {
    routine: Box<dyn Routine>,
    /// In the order of [`Gemm::matrices`].
    operands: [Operand; 3],
    /// The batch axes that the host loops over.
    calls: Walk,
    library: &'static str,
}

impl Product {
    /// The operands are as in a `Matmul` primitive, and the factors have one type.
    pub fn new(blas: &dyn Blas, output: &Operand, a: &Operand, b: &Operand) -> Option<Self> {
        // A row-major product is the column-major product of the transposes, in the other order.
        let operands = if column_major(&output.t()).is_some() { [b.t(), a.t(), output.t()] } else { [*a, *b, *output] };
        let axes = Walk::new(3, (0..output.rank() - 2).map(|axis| Axis::of(&operands.each_ref(), &[], axis)));
        let suits = |axis: &&Axis| axis.len <= LARGEST_BATCH && axis.steps.iter().all(|&step| step >= 0);
        let batch = axes.axes().iter().filter(suits).max_by_key(|axis| axis.len);
        let others = axes.axes().iter().filter(|&axis| !batch.is_some_and(|batch| std::ptr::eq(batch, axis)));
        let calls = Some(Walk::new(3, others.cloned())).filter(|calls| calls.len() <= MOST_CALLS)?;

        let matrix = |number: usize| {
            let operand = &operands[number];
            let transposed = || column_major(&operand.t()).map(|matrix| Matrix { transposed: true, ..matrix });
            let batch_step = batch.map_or(0, |batch| batch.steps[number] as usize / operand.dtype().size());
            column_major(operand).or_else(transposed).map(|matrix| Matrix { batch_step, ..matrix })
        };
        let matrices = [matrix(0)?, matrix(1)?, matrix(2).filter(|output| !output.transposed)?];
        let routine = blas.plan(&Gemm { matrices, batch: batch.map_or(1, |batch| batch.len) })?;
        Some(Self { routine, operands, calls, library: blas.name() })
    }

    /// Reserves a workspace that serves each of `products` in turn.
    pub fn workspace<'a>(steps: &mut Steps, products: impl IntoIterator<Item = &'a Self>) -> Result<Operand> {
        let bytes = products.into_iter().map(|product| product.routine.workspace()).max().unwrap_or(0);
        // A plan's workspace is less strictly aligned than a routine's.
        steps.temporary(DType::U8, &[if bytes == 0 { 0 } else { bytes + WORKSPACE_ALIGNMENT }])
    }

    pub fn with_workspace(self, workspace: Operand) -> impl Step {
        Calls { product: self, workspace }
    }
}

/// The last two axes, if they are a column-major matrix that the library's 32-bit sizes can describe.
fn column_major(operand: &Operand) -> Option<Matrix> {
    let (&[rows, cols], &[down, across]) = (operand.shape().last_chunk()?, operand.strides().last_chunk()?);
    let leading = if cols == 1 { rows } else { usize::try_from(across).ok()? };
    let fits = rows.min(cols) > 0 && (rows == 1 || down == 1) && leading >= rows && leading.max(cols) <= i32::MAX as _;
    fits.then_some(Matrix { dtype: operand.dtype(), shape: [rows, cols], leading, batch_step: 0, transposed: false })
}

struct Calls {
    product: Product,
    workspace: Operand,
}

impl Step for Calls {
    fn explain(&self) -> String {
        let Product { library, operands: [factor, _, output], calls, .. } = &self.product;
        format!("{library}: {} to {}, calls {}", factor.dtype(), output.dtype(), calls.len())
    }

    unsafe fn run(&self, queue: &GpuQueue, slots: &[Address]) -> Result<()> {
        let Product { routine, operands, calls, .. } = &self.product;
        let stream = queue.stream.handle().ok_or_else(|| error!(Device, "expected a stream that has a handle"))?;
        let locate = |operand: &Operand| address(operand.slot, operand.offset, slots);
        let workspace = Address(locate(&self.workspace).0.map_addr(|at| at.next_multiple_of(WORKSPACE_ALIGNMENT)));
        (0..calls.len()).try_for_each(|call| {
            let mut matrices = operands.each_ref().map(locate);
            calls.locate(call, |number, bytes| matrices[number] = matrices[number].offset(bytes));
            // SAFETY: the caller's contract; the workspace has room for being aligned.
            unsafe { routine.run(stream, matrices, workspace) }
        })
    }
}

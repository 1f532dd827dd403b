//! The sparse primitives that keep or only read a pattern.

mod entries;
mod row_sums;
mod schedule;
mod tiling;
mod triangular;

pub use entries::{plan_expand, plan_sampled, plan_softmax};
use polykern_core::Result;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Analysed, Compressed, Purpose, Study};
use polykern_sparse::{Pattern, with_index};
pub use row_sums::{plan_diagonal, plan_product};
pub use triangular::plan as plan_solve;

use super::real_kernel;
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton};

/// # Safety
/// The contract of [`Driver::analyse`](polykern_core::backend::Driver::analyse).
pub unsafe fn analyse(study: &Study<'_>) -> Analysed {
    with_index!(study.matrix.indices.dtype(), I => {
        // SAFETY: the caller's contract, and `I` has the indices' width.
        let pattern = unsafe { Pattern::<I>::of(&study.matrix, study.slots) };
        match study.purpose {
            Purpose::Product => tiling::analyse(&pattern, study.matrix.block()),
            Purpose::Solve(triangle) => schedule::analyse(&pattern, triangle.is_lower()),
        }
    })
}

/// Declares what `sparse.h` needs to read `offsets`, and any other indices up to `largest`.
fn declare_offsets(kernel: &mut Builder, offsets: &Operand, largest: usize) {
    let rows = offsets.len() - 1;
    kernel.define("LONG_INDICES", u8::from(u32::try_from(largest.max(rows)).is_err()));
    kernel.pointer("offsets", offsets).number("index_bytes", offsets.dtype().size()).number("rows", rows);
}

/// Starts a kernel on `matrix` that includes `field.h` and `sparse.h`.
fn matrix_kernel(gpu: &GpuDriver, skeleton: &'static Skeleton, matrix: &Compressed) -> Result<Builder> {
    let (dtype, [block_rows, block_cols]) = (matrix.values.dtype(), matrix.block());
    let mut kernel = real_kernel(gpu, skeleton, dtype.real())?;
    declare_offsets(&mut kernel, &matrix.offsets, matrix.entries().max(matrix.shape[1]));
    kernel.define("IS_COMPLEX", u8::from(dtype.is_complex()));
    kernel.pointer("indices", &matrix.indices).strided("values", &matrix.values);
    kernel.number("block_rows", block_rows).number("block_cols", block_cols);
    Ok(kernel)
}

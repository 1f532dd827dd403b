//! Matrix products.

use polykern_core::Result;
use polykern_core::primitive::Matmul;
use polykern_core::walk::{Walk, byte_stride};

use super::{RUN, formula, groups_to_fill, real_kernel, threads_for};
use crate::GpuDriver;
use crate::launch::{Skeleton, Steps, type_code};
use crate::vendor::GROUP;

const MATMUL: &Skeleton = skeleton!("matmul": "real.h", "formula.h", "matmul.c");
/// Up to this many rows, the time goes into reading `b`.
const FEW_ROWS: usize = 8;
/// `SIDE` in `matmul.c`.
const SIDE: usize = 64;

pub fn plan(gpu: &GpuDriver, steps: &mut Steps, product: &Matmul) -> Result<()> {
    let rows = product.output.shape()[product.output.rank() - 2];
    let by_vendor = if rows > FEW_ROWS { crate::blas::plan_matmul(gpu, product)? } else { None };
    let Some(by_vendor) = by_vendor else { return plan_portable(gpu, steps, product) };
    *steps = by_vendor;
    Ok(())
}

fn plan_portable(gpu: &GpuDriver, steps: &mut Steps, product: &Matmul) -> Result<()> {
    let Matmul { output, a, b, epilogue, .. } = product;
    let (rank, mut kernel) = (output.rank(), real_kernel(gpu, MATMUL, a.dtype())?);
    let axes = formula::print_epilogue(gpu, &mut kernel, epilogue.as_ref(), output, a.dtype().compute())?;
    let axis = |number: usize| {
        let mut axis = axes[number].clone();
        axis.steps.extend([byte_stride(a, number), byte_stride(b, number)]);
        axis
    };
    let (cols, rows, depth) = (axis(rank - 1), axis(rank - 2), a.shape()[rank - 1]);
    let batch = Walk::new(cols.steps.len(), (0..rank - 2).map(axis));

    let few_rows = rows.len <= FEW_ROWS && b.strides()[rank - 2] == 1;
    // A warp for each column is enough if there are many; otherwise longer columns get more threads.
    let most_threads = (groups_to_fill(gpu) * GROUP / (batch.len() * cols.len)).clamp(32, GROUP);
    let width = threads_for(depth.min(most_threads * RUN), RUN);
    let across = if few_rows { (cols.len * width).div_ceil(GROUP) } else { cols.len.div_ceil(SIDE) };
    let pieces = batch.len() * across * rows.len.div_ceil(SIDE);

    kernel.define("FEW_ROWS", if few_rows { FEW_ROWS } else { 0 }).pointer("a", a).pointer("b", b);
    kernel.number("a_type", type_code(Some(a))).number("a_step", byte_stride(a, rank - 1));
    kernel.number("b_type", type_code(Some(b))).number("b_step", byte_stride(b, rank - 2));
    kernel.number("depth", depth).number("width", width).number("across", across).number("pieces", pieces);
    kernel.loops("main", cols.steps.len(), [&cols, &rows].into_iter().chain(batch.axes().iter().rev()));
    let method =
        if few_rows { format!("dot products, {width} threads a column") } else { format!("tiles of {SIDE}x{SIDE}") };
    steps.push(kernel.finish(gpu, pieces, method)?);
    Ok(())
}

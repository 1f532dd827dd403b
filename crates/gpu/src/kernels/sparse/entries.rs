//! The primitives with a result for each entry.

use polykern_core::Result;
use polykern_core::primitive::sparse::{Expand, SampledProduct, SparseSoftmax};

use super::{declare_offsets, matrix_kernel};
use crate::GpuDriver;
use crate::kernels::{groups_to_fill, threads_for};
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const EXPAND: &Skeleton = skeleton!("sparse expand": "sparse.h", "expand.c");
const SAMPLED: &Skeleton = skeleton!("sparse sample": "real.h", "formula.h", "field.h", "sparse.h", "sampled.c");
const SOFTMAX: &Skeleton =
    skeleton!("sparse softmax": "real.h", "formula.h", "field.h", "sparse.h", "sparse_softmax.c");

pub fn plan_expand(gpu: &GpuDriver, steps: &mut Steps, expand: &Expand) -> Result<()> {
    const SPAN: usize = 8 * GROUP;
    let (mut kernel, entries) = (Builder::new(EXPAND), expand.output.len());
    declare_offsets(&mut kernel, &expand.offsets, entries);
    kernel.pointer("output", &expand.output).number("entries", entries).number("span", SPAN);
    steps.push(kernel.finish(gpu, entries.div_ceil(SPAN), "by bisection")?);
    Ok(())
}

pub fn plan_sampled(gpu: &GpuDriver, steps: &mut Steps, product: &SampledProduct) -> Result<()> {
    let SampledProduct { matrix, left, right } = product;
    let (mut kernel, elements, depth) = (matrix_kernel(gpu, SAMPLED, matrix)?, matrix.values.len(), left.shape()[1]);
    let row_numbers = steps.temporary(matrix.offsets.dtype(), &[matrix.entries()])?;
    plan_expand(gpu, steps, &Expand { output: row_numbers, offsets: matrix.offsets })?;

    // A warp for each element is enough if there are many; otherwise longer products get more threads.
    let most_threads = (groups_to_fill(gpu) * GROUP / elements).max(32);
    let width = threads_for(depth.div_ceil(4).min(most_threads), 1);
    kernel.pointer("row_numbers", &row_numbers).strided("left", left).strided("right", right);
    kernel.number("elements", elements).number("depth", depth).number("width", width);
    steps.push(kernel.finish(gpu, (elements * width).div_ceil(GROUP), format_args!("{width} threads an element"))?);
    Ok(())
}

pub fn plan_softmax(gpu: &GpuDriver, steps: &mut Steps, softmax: &SparseSoftmax) -> Result<()> {
    let SparseSoftmax { output, matrix } = softmax;
    let mut kernel = matrix_kernel(gpu, SOFTMAX, matrix)?;
    let width = threads_for(matrix.entries().div_ceil(matrix.shape[0]), 2);
    kernel.strided("output", output).number("width", width);
    let groups = (matrix.full_shape()[0] * width).div_ceil(GROUP);
    steps.push(kernel.finish(gpu, groups, format_args!("{width} threads a row"))?);
    Ok(())
}

//! Gather and scatter. One side is *indexed*, and the other *listed* in the order of the indices.

use polykern_core::expr::Binary;
use polykern_core::primitive::{Gather, Operand, Scatter};
use polykern_core::walk::{Axis, Walk, byte_stride};
use polykern_core::{DType, Result};

use super::formula::{binary, bits_type, c_type};
use super::{groups_to_fill, require_f64};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps, type_code};
use crate::vendor::GROUP;

const GATHER: &Skeleton = skeleton!("gather": "gather.c");
const SCATTER: &Skeleton = skeleton!("scatter": "formula.h", "scatter.c");

/// The arguments that both kernels have, and their loops.
fn start(skeleton: &'static Skeleton, operands: [&Operand; 3], indexed_axis: usize) -> (Builder, Vec<Axis>) {
    let [listed, indexed, indices] = operands;
    let mut kernel = Builder::new(skeleton);
    kernel.pointer("listed", listed).pointer("indexed", indexed).pointer("indices", indices).reports_faults();
    kernel.number("index_type", type_code(Some(indices))).number("limit", indexed.shape()[indexed_axis]);
    kernel.number("index_step", byte_stride(indexed, indexed_axis));
    let mut axes: Vec<_> = (0..listed.rank()).map(|axis| Axis::of(&operands, &[], axis)).collect();
    axes[indexed_axis].steps[1] = 0;
    (kernel, axes)
}

pub fn plan_gather(gpu: &GpuDriver, steps: &mut Steps, gather: &Gather) -> Result<()> {
    let Gather { output, source, indices, axis } = gather;
    let (mut kernel, axes) = start(GATHER, [output, source, indices], *axis);
    kernel.define("T", bits_type(output.dtype())).number("elements", output.len());
    kernel.loops("main", 3, Walk::in_memory_order(3, axes, 0).axes().iter().rev());
    steps.push(kernel.finish(gpu, output.len().div_ceil(GROUP), "one element a thread")?);
    Ok(())
}

pub fn plan_scatter(gpu: &GpuDriver, steps: &mut Steps, scatter: &Scatter) -> Result<()> {
    let Scatter { target, updates, indices, axis, add } = scatter;
    let ((mut kernel, axes), dtype) = (start(SCATTER, [updates, target, indices], *axis), target.dtype());
    require_f64(gpu, *add && dtype.real() == DType::F64)?;
    let (colliding, free): (Vec<_>, Vec<_>) = axes.into_iter().partition(|axis| axis.steps[1] == 0);
    let (colliding, free) = (Walk::new(3, colliding), Walk::in_memory_order(3, free, 0));

    // Every class reads all the indices, so there are only as many as would otherwise be idle. Loops on a processor
    // have none to spare.
    let spare = if gpu.traits().emulated { 1 } else { groups_to_fill(gpu) * GROUP / free.len() };
    let classes = 1usize << spare.min(colliding.len()).min(target.shape()[*axis]).max(1).ilog2();
    kernel.define("T", if *add { c_type(dtype) } else { bits_type(dtype) });
    kernel
        .define("UPDATED(old, value)", if *add { binary(Binary::Add, "old", "value", dtype) } else { "value".into() });
    kernel.number("lines", free.len()).number("classes", classes).number("updates", colliding.len());
    kernel.loops("free", 3, free.axes().iter().rev()).loops("colliding", 3, colliding.axes().iter().rev());
    steps.push(kernel.finish(gpu, (free.len() * classes).div_ceil(GROUP), "colliding updates in order")?);
    Ok(())
}

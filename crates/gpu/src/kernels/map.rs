//! Map, and copy.

use polykern_core::Result;
use polykern_core::expr::Formula;
use polykern_core::primitive::{Copy, Operand};
use polykern_core::walk::{Axis, Walk};

use super::formula::{self, bits_type};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const MAP: &Skeleton = skeleton!("map": "formula.h", "map.c");
const TRANSPOSE: &Skeleton = skeleton!("transpose": "transpose.c");
/// `SIDE` in `transpose.c`.
const SIDE: usize = 32;

fn walk(operands: &[&Operand], indices: &[usize]) -> Walk {
    let axes = (0..operands[0].rank()).map(|axis| Axis::of(operands, indices, axis));
    Walk::in_memory_order(operands.len() + indices.len(), axes, 0)
}

/// The operands are as in a `Map` primitive.
pub fn plan(
    gpu: &GpuDriver,
    steps: &mut Steps,
    formula: &Formula,
    outputs: &[Operand],
    inputs: &[Operand],
) -> Result<()> {
    let mut kernel = Builder::new(MAP);
    formula::print(gpu, &mut kernel, formula, [outputs, inputs], None)?;
    finish(gpu, steps, kernel, &Vec::from_iter(outputs.iter().chain(inputs)), &formula.indexed_axes())
}

fn finish(
    gpu: &GpuDriver,
    steps: &mut Steps,
    mut kernel: Builder,
    operands: &[&Operand],
    indices: &[usize],
) -> Result<()> {
    let narrowest = operands.iter().map(|operand| operand.dtype().size()).min().unwrap_or(1);
    let (run, mut outer) = ((16 / narrowest).min(8), walk(operands, indices));
    let inner = outer.pop();
    let runs = outer.len() * inner.len.div_ceil(run);
    kernel.define("RUN", run).number("runs", runs);
    kernel.loops("main", inner.steps.len(), [&inner].into_iter().chain(outer.axes().iter().rev()));
    steps.push(kernel.finish(gpu, runs.div_ceil(GROUP), format_args!("{run} elements a thread"))?);
    Ok(())
}

pub fn plan_copy(gpu: &GpuDriver, steps: &mut Steps, copy: &Copy) -> Result<()> {
    let Copy { output, input } = copy;
    let (bits, size) = (bits_type(input.dtype()), input.dtype().size() as isize);
    let mut outer = walk(&[output, input], &[]);
    let cols = outer.pop();
    let rows = outer.pop_beside(cols.len, |axis| axis.steps[1] == size);
    if rows.steps[1] != size || cols.steps[1].abs() <= size || rows.len.min(cols.len) < 8 {
        let mut kernel = Builder::new(MAP);
        kernel.pointer("t0", output).pointer("t1", input).define("OPERANDS", 2).define("FORMULA", "");
        kernel.define("EACH_INPUT(X)", format_args!("X(1, {bits}, _)"));
        kernel.define("EACH_OUTPUT(X)", format_args!("X(0, {bits}, INPUT(1, {bits}))"));
        return finish(gpu, steps, kernel, &[output, input], &[]);
    }
    let squares = outer.len() * rows.len.div_ceil(SIDE) * cols.len.div_ceil(SIDE);
    let mut kernel = Builder::new(TRANSPOSE);
    kernel.define("T", bits).pointer("output", output).pointer("input", input).number("squares", squares);
    kernel.loops("main", 2, [&cols, &rows].into_iter().chain(outer.axes().iter().rev()));
    steps.push(kernel.finish(gpu, squares, "through shared memory")?);
    Ok(())
}

//! Reductions.

use polykern_core::expr::Binary;
use polykern_core::primitive::{Reduce, Reduction};
use polykern_core::walk::{Axis, Walk, byte_stride};
use polykern_core::{DType, Result};

use super::formula::{self, binary, c_type, cast};
use super::{groups_to_fill, require_f64, sum_type, threads_for};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const REDUCE: &Skeleton = skeleton!("reduce": "formula.h", "reduce.c");

pub fn plan(gpu: &GpuDriver, steps: &mut Steps, reduce: &Reduce) -> Result<()> {
    let Reduce { reduction, prologue, output, inputs } = reduce;
    let (operands, indices, shape) = (Vec::from_iter(inputs), prologue.indexed_axes(), inputs[0].shape());
    let axes = |reduced: bool| {
        let chosen = (0..shape.len()).filter(move |&axis| (output.shape()[axis] != shape[axis]) == reduced);
        chosen.map(|number| {
            let mut axis = Axis::of(&operands, &indices, number);
            axis.steps.push(byte_stride(output, number));
            axis
        })
    };
    let (count, by_position) =
        (operands.len() + indices.len(), matches!(reduction, Reduction::ArgMax | Reduction::ArgMin));
    let kept = Walk::in_memory_order(count + 1, axes(false), 0);
    let reduced =
        if by_position { Walk::new(count + 1, axes(true)) } else { Walk::in_memory_order(count + 1, axes(true), 0) };
    let (outputs, values) = (kept.len(), reduced.len());

    let mut kernel = Builder::new(REDUCE);
    formula::print(gpu, &mut kernel, prologue, [&[], inputs], None)?;
    let total = define_arithmetic(gpu, &mut kernel, reduce)?;

    let distance =
        |walk: &Walk| walk.axes().last().map_or(usize::MAX, |axis| axis.steps[0].unsigned_abs().wrapping_sub(1));
    let neighbours = distance(&reduced) <= distance(&kept);
    let width = threads_for(values, 8).min(if neighbours { GROUP } else { GROUP / threads_for(outputs.min(32), 1) });
    let groups = (outputs * width).div_ceil(GROUP);
    let splits = (groups_to_fill(gpu) / groups).min(values / (32 * width)).max(1);
    // A partial result is a total and a position, each aligned to eight bytes.
    let partials = if splits > 1 {
        steps.temporary(DType::U64, &[splits, outputs, 1 + total.size().div_ceil(8)])?
    } else {
        *output
    };

    kernel.pointer("output", output).pointer("workspace", &partials).number("reduction", *reduction as u8);
    kernel.number("outputs", outputs).number("values", values).number("splits", splits);
    kernel.loops("kept", count + 1, kept.axes().iter().rev()).loops("reduced", count, reduced.axes().iter().rev());
    let stage = |merging: bool, neighbours: bool, width: usize| {
        let mut kernel = kernel.clone();
        kernel.number("merging", merging).number("neighbours", neighbours).number("width", width);
        let groups = (outputs * width).div_ceil(GROUP) * if merging { 1 } else { splits };
        kernel.finish(gpu, groups, format_args!("{width} threads an output{}", if merging { ", merging" } else { "" }))
    };
    steps.push(stage(false, neighbours, width)?);
    if splits > 1 {
        steps.push(stage(true, true, threads_for(splits, 4))?);
    }
    Ok(())
}

/// Defines how values are combined and stored, and returns the type that they are combined as.
fn define_arithmetic(gpu: &GpuDriver, kernel: &mut Builder, reduce: &Reduce) -> Result<DType> {
    let (result, stored) = (reduce.prologue.results[0], reduce.output.dtype());
    let (own, sums) =
        (reduce.prologue.nodes[result].dtype, matches!(reduce.reduction, Reduction::Sum | Reduction::Mean));
    let total = if sums { sum_type(gpu, own) } else { own };
    let finished = cast("total", total, stored);
    require_f64(gpu, stored.real() == DType::F64 || finished.contains("f64"))?;

    let divided = match total {
        DType::C64 => "c64_of((x).re / (f64)(n), (x).im / (f64)(n))".to_owned(),
        _ if total.is_float() => format!("((x) / ({total})(n))"),
        _ => "(x)".to_owned(),
    };
    kernel.define("TOTAL", c_type(total)).define("IS_COMPLEX", u8::from(total.is_complex()));
    kernel.define("ZERO", if total.is_complex() { "{0, 0}" } else { "0" }).define("DIVIDE(x, n)", divided);
    kernel.define("ADD(a, b)", binary(Binary::Add, "(a)", "(b)", total));
    kernel
        .define("VALUE", cast(&format!("v{result}"), own, total))
        .define("OUTPUT", c_type(stored))
        .define("RESULT", finished);
    Ok(total)
}

//! The primitives that work on whole rows.

use polykern_core::primitive::{Norm, Normalize, Operand, Pairing, Rotary, Sample, Softmax};
use polykern_core::walk::{Axis, Walk};
use polykern_core::{DType, Result};

use super::{RUN, real_kernel, require_f64, threads_for};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps, type_code};
use crate::vendor::GROUP;

const NORMALIZE: &Skeleton = skeleton!("normalize": "real.h", "rows.h", "normalize.c");
const SOFTMAX: &Skeleton = skeleton!("softmax": "real.h", "rows.h", "softmax.c");
const ROTARY: &Skeleton = skeleton!("rotary": "real.h", "rotary.c");
const SAMPLE: &Skeleton = skeleton!("sample": "real.h", "sample.c");

/// Completes a kernel that includes `rows.h`. The first two operands, the output and the input, are present.
fn by_rows(
    gpu: &GpuDriver,
    steps: &mut Steps,
    mut kernel: Builder,
    named: &[(&str, Option<&Operand>)],
    indices: &[usize],
) -> Result<()> {
    let Some(output) = named[0].1 else { unreachable!("a row kernel has an output") };
    let operands: Vec<_> = named.iter().map(|(_, operand)| operand.unwrap_or(output)).collect();
    for (&(name, operand), pointed) in named.iter().zip(&operands) {
        kernel.pointer(name, pointed).number(format_args!("{name}_type"), type_code(operand));
    }
    let (last, count) = (output.rank() - 1, operands.len() + indices.len());
    let rows = Walk::in_memory_order(count, (0..last).map(|axis| Axis::of(&operands, indices, axis)), 1);
    let cols = Axis::of(&operands, indices, last);
    let width = threads_for(cols.len, RUN);
    kernel.number("rows", rows.len()).number("width", width);
    kernel.loops("main", count, [&cols].into_iter().chain(rows.axes().iter().rev()));
    steps.push(kernel.finish(gpu, (rows.len() * width).div_ceil(GROUP), format_args!("{width} threads a row"))?);
    Ok(())
}

pub fn plan_normalize(gpu: &GpuDriver, steps: &mut Steps, normalize: &Normalize) -> Result<()> {
    let Normalize { norm, epsilon, output, input, residual, weight, bias } = normalize;
    let mut kernel = real_kernel(gpu, NORMALIZE, input.dtype())?;
    kernel.define("CENTRED", u8::from(*norm == Norm::Layer)).real("epsilon", input.dtype(), *epsilon);
    let operands = [
        ("output", Some(output)),
        ("input", Some(input)),
        ("sum", residual.as_ref().map(|residual| &residual.sum)),
        ("addend", residual.as_ref().map(|residual| &residual.addend)),
        ("weight", weight.as_ref()),
        ("bias", bias.as_ref()),
    ];
    by_rows(gpu, steps, kernel, &operands, &[])
}

pub fn plan_softmax(gpu: &GpuDriver, steps: &mut Steps, softmax: &Softmax) -> Result<()> {
    let Softmax { log, causal, output, input } = softmax;
    let (rank, shape) = (input.rank(), input.shape());
    let mut kernel = real_kernel(gpu, SOFTMAX, input.dtype())?;
    kernel
        .number("logarithms", *log)
        .number("first_seen", shape[rank - 1] - if *causal { shape[rank - 2] - 1 } else { 0 });
    // The index along an axis that does not exist is always 0.
    let row_axis = if *causal { rank - 2 } else { rank };
    by_rows(gpu, steps, kernel, &[("output", Some(output)), ("input", Some(input))], &[row_axis])
}

pub fn plan_rotary(gpu: &GpuDriver, steps: &mut Steps, rotary: &Rotary) -> Result<()> {
    let Rotary { pairing, output, input, positions, cos, sin } = rotary;
    let (pairs, width) = (cos.shape()[1], input.shape()[3]);
    let by_head = positions.view(|desc| desc.unsqueeze(2))?.broadcast(&input.shape()[..3])?;
    let heads = Walk::in_memory_order(3, (0..3).map(|axis| Axis::of(&[output, input, &by_head], &[], axis)), 1);
    let items = pairs.div_ceil(RUN) + (width - 2 * pairs).div_ceil(2 * RUN);

    let mut kernel = real_kernel(gpu, ROTARY, input.dtype())?;
    for (name, operand) in [("output", output), ("input", input), ("cosines", cos), ("sines", sin)] {
        kernel.tensor::<4>(name, Some(operand), output);
    }
    kernel.pointer("positions", positions).number("position_type", type_code(Some(positions))).reports_faults();
    kernel.number("limit", cos.shape()[0]).number("pairs", pairs).number("width", width);
    kernel
        .number("adjacent", *pairing == Pairing::Adjacent)
        .number("heads", heads.len())
        .number("items_per_head", items);
    kernel.loops("heads", 3, heads.axes().iter().rev());
    steps.push(kernel.finish(gpu, (heads.len() * items).div_ceil(GROUP), format_args!("{RUN} pairs a thread"))?);
    Ok(())
}

pub fn plan_sample(gpu: &GpuDriver, steps: &mut Steps, sample: &Sample) -> Result<()> {
    let Sample { output, logits, temperature, top_k, top_p, seed, step } = sample;
    require_f64(gpu, temperature.dtype() == DType::F64 || top_p.dtype() == DType::F64)?;
    let mut kernel = real_kernel(gpu, SAMPLE, logits.dtype())?;
    let settings = [("temperature", temperature), ("top_k", top_k), ("top_p", top_p), ("seed", seed), ("steps", step)];
    for (name, operand) in [("output", output), ("logits", logits)].into_iter().chain(settings) {
        kernel.tensor::<2>(name, Some(operand), output);
    }
    kernel
        .number("rows", output.len())
        .number("tokens", logits.shape()[1])
        .number("output_bytes", output.dtype().size());
    steps.push(kernel.reports_faults().finish(gpu, output.len(), "one group a row, by bisection")?);
    Ok(())
}

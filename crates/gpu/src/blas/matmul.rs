//! Matmul by the vendor's library, with any epilogue as a map that follows it.

use polykern_core::Result;
use polykern_core::expr::{Formula, Op};
use polykern_core::primitive::{MathMode, Matmul};

use super::gemm::Product;
use crate::GpuDriver;
use crate::kernels::map;
use crate::launch::Steps;

pub fn plan(gpu: &GpuDriver, matmul: &Matmul) -> Result<Option<Steps>> {
    let Matmul { output, a, b, epilogue, mode } = matmul;
    let (factor, sum) = (a.dtype(), a.dtype().compute());
    // Tensor cores do not round their sums as IEEE arithmetic does.
    let is_allowed = factor == sum || *mode == MathMode::Fast;
    let suits = is_allowed && b.dtype() == factor;
    let Some(blas) = suits.then(|| gpu.context.blas()).flatten() else { return Ok(None) };

    let plain = Formula::identity(sum);
    let (formula, extras) = epilogue.as_ref().map_or((&plain, &[][..]), |step| (&step.formula, &step.inputs));
    let can_store = only_rounds(formula) && [factor, sum].contains(&output.dtype());
    let direct = can_store.then(|| Product::new(blas, output, a, b)).flatten();

    let mut steps = Steps::default();
    let sums = direct.is_none().then(|| steps.temporary(sum, output.shape())).transpose()?;
    let Some(product) = direct.or_else(|| Product::new(blas, sums.as_ref()?, a, b)) else { return Ok(None) };
    let workspace = Product::workspace(&mut steps, [&product])?;
    steps.push(product.with_workspace(workspace));
    if let Some(sums) = sums {
        map::plan(gpu, &mut steps, formula, &[*output], &[&[sums], extras].concat())?;
    }
    Ok(Some(steps))
}

/// Whether an epilogue stores the product as it is, or after one conversion.
fn only_rounds(formula: &Formula) -> bool {
    let op = |node: usize| formula.nodes[node].op;
    match op(formula.results[0]) {
        Op::Cast(_, value) => op(value) == Op::Input(0),
        result => result == Op::Input(0),
    }
}

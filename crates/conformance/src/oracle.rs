//! Using the reference to work out error bounds.

use polykern::{DType, Device, Expr, Operator, Result, ops};

use crate::array::Array;

pub fn reference() -> Result<Device> {
    Device::open("reference")
}

/// The output of `operator` on the reference, as `f64`.
pub fn evaluate(operator: &impl Operator, shape: &[usize], inputs: &[&Array]) -> Result<Array> {
    let mut output = Array::blank(DType::F64, shape);
    let inputs = inputs.iter().map(|input| input.view()).collect::<Result<Vec<_>>>()?;
    let inputs = Vec::from_iter(inputs.iter().map(|input| &**input));
    operator.run(&reference()?.stream()?, &mut [&mut *output.view_mut()?], &inputs)?;
    Ok(output)
}

/// The values of `expr` over `inputs`, broadcast to `shape`.
pub fn map(expr: &Expr, shape: &[usize], inputs: &[&Array]) -> Result<Vec<f64>> {
    Ok(evaluate(&ops::Map::new(expr), shape, inputs)?.floats())
}

/// The values of `array`, broadcast to `shape`.
pub fn broadcast(array: &Array, shape: &[usize]) -> Result<Vec<f64>> {
    if array.shape() == shape { Ok(array.floats()) } else { map(&Expr::input(0), shape, &[array]) }
}

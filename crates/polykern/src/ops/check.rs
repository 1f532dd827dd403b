//! Checks that many operators make.

use polykern_core::primitive::Operand;
use polykern_core::{DType, Desc, Result, ensure, error};

/// The inputs, if there are exactly as many as `names`.
pub fn inputs<'a, const N: usize>(inputs: &'a [Operand], names: [&str; N]) -> Result<&'a [Operand; N]> {
    inputs.try_into().map_err(|_| error!(Argument, "expected {N} inputs ({}), got {}", names.join(", "), inputs.len()))
}

/// Hands out the inputs to the roles that are present, in order, if there is exactly one for each.
pub fn optional_inputs<const N: usize>(inputs: &[Operand], roles: [(&str, bool); N]) -> Result<[Option<Operand>; N]> {
    let names = || roles.iter().filter(|(_, present)| *present).map(|(name, _)| *name);
    let (expected, got) = (names().count(), inputs.len());
    ensure!(
        expected == got,
        Argument,
        "expected {expected} inputs ({}), got {got}",
        Vec::from_iter(names()).join(", ")
    );
    let mut inputs = inputs.iter().copied();
    Ok(roles.map(|(_, present)| if present { inputs.next() } else { None }))
}

/// The output, if there is exactly one.
pub fn output(outputs: &[Operand]) -> Result<&Operand> {
    ensure!(outputs.len() == 1, Argument, "expected 1 output, got {}", outputs.len());
    Ok(&outputs[0])
}

/// `operand` broadcast to `shape`.
pub fn broadcast(name: &str, operand: &Operand, shape: &[usize]) -> Result<Operand> {
    operand.broadcast(shape).map_err(|error| error.within(name))
}

/// `operand`, which must hold integers, broadcast to `shape`.
pub fn integers(name: &str, operand: &Operand, shape: &[usize]) -> Result<Operand> {
    ensure!(operand.dtype().is_integer(), Type, "expected integers for {name}, got {}", operand.desc);
    broadcast(name, operand, shape)
}

pub fn float(name: &str, operand: &Operand) -> Result<()> {
    ensure!(operand.dtype().is_float(), Type, "expected floats for {name}, got {}", operand.desc);
    Ok(())
}

/// Checks for a type that sparse matrices and solvers compute in.
pub fn field(name: &str, desc: &Desc) -> Result<()> {
    let allowed = matches!(desc.dtype(), DType::F32 | DType::F64 | DType::C32 | DType::C64);
    ensure!(allowed, Type, "expected f32, f64, c32 or c64 for {name}, got {desc}");
    Ok(())
}

pub fn same_type(name: &str, operand: &Operand, dtype: DType) -> Result<()> {
    ensure!(operand.dtype() == dtype, Type, "expected {dtype} for {name}, got {}", operand.desc);
    Ok(())
}

/// Checks that the operands are all `f64`, or all floats that are computed in `f32`.
pub fn one_precision<'a>(operands: impl IntoIterator<Item = (&'a str, Option<&'a Operand>)>) -> Result<()> {
    let mut first = None;
    for (name, operand) in operands.into_iter().filter_map(|(name, operand)| Some((name, operand?))) {
        float(name, operand)?;
        let (leader, precision) = *first.get_or_insert((name, operand.dtype().compute()));
        let expected = if precision == DType::F64 { "f64" } else { "f32, f16 or bf16" };
        let alike = operand.dtype().compute() == precision;
        ensure!(alike, Type, "expected {expected} for {name}, to go with {leader}, got {}", operand.desc);
    }
    Ok(())
}

/// `operand` with leading axes of length 1 added up to rank `N`, and that shape. It must have at least `least` axes.
pub fn with_rank<const N: usize>(name: &str, operand: &Operand, least: usize) -> Result<(Operand, [usize; N])> {
    let rank = operand.rank();
    ensure!((least..=N).contains(&rank), Shape, "expected {least} to {N} axes for {name}, got {}", operand.desc);
    let mut shape = [1; N];
    shape[N - rank..].copy_from_slice(operand.shape());
    Ok((operand.broadcast(&shape)?, shape))
}

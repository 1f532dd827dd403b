//! Printing a formula as C.

use std::fmt::Write;

use polykern_core::expr::{Binary, Formula, Op, Unary};
use polykern_core::primitive::{Epilogue, Operand};
use polykern_core::walk::Axis;
use polykern_core::{DType, Result, host};

use super::require_f64;
use crate::GpuDriver;
use crate::launch::Builder;

/// The C type that holds a value. The 16-bit floats are held as their bits.
pub fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "u8",
        DType::F16 | DType::BF16 => "u16",
        other => other.name(),
    }
}

/// A C type that moves a value without looking at it, and needs no more alignment than it has.
pub fn bits_type(dtype: DType) -> &'static str {
    match dtype {
        DType::C32 => "u32x2",
        DType::C64 => "u64x2",
        other => ["u8", "u16", "u32", "u64"][other.size().ilog2() as usize],
    }
}

/// Declares `outputs` and then `inputs` as the pointers `t0`, `t1` and so on, and defines the macros `FORMULA`,
/// `EACH_INPUT`, `EACH_OUTPUT` and `OPERANDS`, which also counts the indices. If `first_input` is given, it is the C
/// text for the formula's input 0, and `inputs` are the others. Constants become arguments.
pub fn print(
    gpu: &GpuDriver,
    kernel: &mut Builder,
    formula: &Formula,
    [outputs, inputs]: [&[Operand]; 2],
    first_input: Option<&str>,
) -> Result<()> {
    let (mut text, mut loads, mut operands) = (String::new(), String::new(), outputs.len() + inputs.len());
    for (id, node) in formula.nodes.iter().enumerate() {
        let (own, type_of) = (c_type(node.dtype), |argument: usize| formula.nodes[argument].dtype);
        let value = match (node.op, first_input) {
            (Op::Input(0), Some(text)) => text.to_owned(),
            (Op::Input(input), _) => {
                let operand = outputs.len() + input - usize::from(first_input.is_some());
                _ = write!(loads, " X({operand}, {own}, v{id})");
                format!("INPUT({operand}, {own})")
            }
            (Op::Index(_), _) => {
                operands += 1;
                format!("INDEX({})", operands - 1)
            }
            (Op::Constant(value), _) => {
                let mut bits = [0i64; 2];
                // SAFETY: the array has the size and the alignment of the largest type.
                unsafe { host::write(node.dtype, bits.as_mut_ptr().cast(), value) };
                kernel.numbers(format_args!("constant{id}"), node.dtype.size().div_ceil(8), bits);
                from_words(node.dtype, &format!("p.constant{id}"))
            }
            (Op::Cast(_, a), _) => cast(&format!("v{a}"), type_of(a), node.dtype),
            (Op::Unary(op, a), _) => unary(op, &format!("v{a}"), type_of(a)),
            (Op::Binary(op, a, b), _) => binary(op, &format!("v{a}"), &format!("v{b}"), type_of(a)),
            (Op::Select(condition, a, b), _) => format!("v{condition} ? v{a} : v{b}"),
        };
        _ = write!(text, " const {own} v{id} = {value};");
    }
    require_f64(gpu, text.contains("f64") || text.contains("c64"))?;

    let stores = formula.results.iter().take(outputs.len()).enumerate();
    let stores: String =
        stores.map(|(output, &id)| format!(" X({output}, {}, v{id})", c_type(formula.nodes[id].dtype))).collect();
    for (number, operand) in outputs.iter().chain(inputs).enumerate() {
        kernel.pointer(format_args!("t{number}"), operand);
    }
    kernel
        .define("FORMULA", text)
        .define("EACH_INPUT(X)", loads)
        .define("EACH_OUTPUT(X)", stores)
        .define("OPERANDS", operands);
    Ok(())
}

/// Prints the epilogue of a product, whose sum is the variable `product` of type `dtype`. It returns the axes of the
/// output, with the steps of each operand of the formula.
pub fn print_epilogue(
    gpu: &GpuDriver,
    kernel: &mut Builder,
    epilogue: Option<&Epilogue>,
    output: &Operand,
    dtype: DType,
) -> Result<Vec<Axis>> {
    let plain = Epilogue { formula: Formula::identity(dtype), inputs: Vec::new() };
    let Epilogue { formula, inputs } = epilogue.unwrap_or(&plain);
    print(gpu, kernel, formula, [&[*output], inputs], Some("product"))?;
    let (operands, indices) = (Vec::from_iter([output].into_iter().chain(inputs)), formula.indexed_axes());
    Ok((0..output.rank()).map(|axis| Axis::of(&operands, &indices, axis)).collect())
}

/// The value whose bytes are at the start of the array `words`. Host and device are both little-endian.
fn from_words(dtype: DType, words: &str) -> String {
    match dtype {
        DType::F32 => format!("f32_from_bits((u32){words}[0])"),
        DType::F64 => format!("f64_from_bits({words}[0])"),
        DType::C32 => format!("c32_of(f32_from_bits((u32){words}[0]), f32_from_bits((u32)((u64){words}[0] >> 32)))"),
        DType::C64 => format!("c64_of(f64_from_bits({words}[0]), f64_from_bits({words}[1]))"),
        other => format!("({}){words}[0]", c_type(other)),
    }
}

/// `x`, a name or a call, converted as `Scalar::to` defines it.
pub fn cast(x: &str, from: DType, to: DType) -> String {
    use DType::*;
    let own = c_type(to);
    match (from, to) {
        _ if from == to => x.to_owned(),
        (F16 | BF16, _) => cast(&format!("from_{from}({x})"), F32, to),
        (C32 | C64, Bool) => format!("({x}.re != 0 || {x}.im != 0)"),
        (C32 | C64, C32 | C64) => format!("{to}_of(({0}){x}.re, ({0}){x}.im)", to.real()),
        (C32 | C64, _) => cast(&format!("{x}.re"), from.real(), to),
        (_, Bool) => format!("({x} != 0)"),
        (_, C32 | C64) => format!("{to}_of(({}){x}, 0)", to.real()),
        (_, F16 | BF16) if from.inexact() == F32 => format!("to_{to}((f32){x})"),
        (_, F16 | BF16) => format!("to_{to}(round_to_odd((f64){x}))"),
        (F32 | F64, _) if to.is_integer() => {
            // The bounds are powers of two, which every float holds exactly.
            let bits = 8 * to.size() as u32 - u32::from(!to.is_unsigned());
            let (bound, highest) = (format!("{}.0f", 1u128 << bits), format!("({own}){}ul", (1u128 << bits) - 1));
            let (low, lowest) = if to.is_unsigned() {
                ("0".to_owned(), "0".to_owned())
            } else {
                (format!("-{bound}"), format!("~{highest}"))
            };
            format!(
                "({own})({x} >= {bound} ? {highest} : {x} > {low} ? ({own}){x} : {x} == {x} ? ({own}){lowest} : ({own})0)"
            )
        }
        _ => format!("({own}){x}"),
    }
}

/// The unsigned type that arithmetic on `dtype` wraps in. Narrower ones would be promoted to `int`, and could overflow.
fn wrapping(dtype: DType) -> &'static str {
    if dtype.size() == 8 { "u64" } else { "u32" }
}

fn unary(op: Unary, x: &str, dtype: DType) -> String {
    use Unary::*;
    let (own, wrapping, function) = (c_type(dtype), wrapping(dtype), format!("{op:?}").to_lowercase());
    match op {
        Real => format!("{x}.re"),
        Imag => format!("{x}.im"),
        Conj => format!("{own}_of({x}.re, -{x}.im)"),
        Neg if dtype.is_complex() => format!("{own}_of(-{x}.re, -{x}.im)"),
        Abs if dtype.is_complex() => format!("hypot({x}.re, {x}.im)"),
        Not if dtype == DType::Bool => format!("{x} ^ 1"),
        Not => format!("({own})~{x}"),
        Neg if dtype.is_integer() => format!("({own})(0 - ({wrapping}){x})"),
        Abs if dtype.is_integer() => format!("{x} < 0 ? ({own})(0 - ({wrapping}){x}) : {x}"),
        Neg => format!("-{x}"),
        Abs => format!("fabs({x})"),
        Round => format!("rint({x})"),
        GeluTanh => format!("{own}_gelu_tanh({x})"),
        Floor | Ceil | Sqrt | Exp | Log | Tanh | Erf if !dtype.is_complex() => format!("{function}({x})"),
        _ => format!("{own}_{function}({x})"),
    }
}

pub fn binary(op: Binary, a: &str, b: &str, dtype: DType) -> String {
    use Binary::*;
    let (own, wrapping, function) = (c_type(dtype), wrapping(dtype), format!("{op:?}").to_lowercase());
    let sign = ["+", "-", "*", "/", "<", ">", "&", "|", "^", "==", "!=", "<", "<="][op as usize];
    match op {
        Add | Sub if dtype.is_complex() => format!("{own}_of({a}.re {sign} {b}.re, {a}.im {sign} {b}.im)"),
        Eq if dtype.is_complex() => format!("{a}.re == {b}.re && {a}.im == {b}.im"),
        Ne if dtype.is_complex() => format!("{a}.re != {b}.re || {a}.im != {b}.im"),
        Mul | Div if dtype.is_complex() => format!("{own}_{function}({a}, {b})"),
        Min | Max if dtype.is_float() => format!("{own}_{function}({a}, {b})"),
        Min | Max => format!("{a} {sign} {b} ? {a} : {b}"),
        Add | Sub | Mul if dtype.is_integer() => format!("({own})(({wrapping}){a} {sign} ({wrapping}){b})"),
        _ => format!("({a} {sign} {b})"),
    }
}

//! Evaluating a formula at one index.

use std::cmp::Ordering;

use polykern_core::expr::{Binary, Formula, Op, Unary};
use polykern_core::{Complex64, DType, Scalar};

use crate::functions;
use crate::number::Number;

/// A formula, and room for the value of each of its nodes.
pub struct Evaluator<'a> {
    formula: &'a Formula,
    values: Vec<Scalar>,
}

impl<'a> Evaluator<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        Self { formula, values: Vec::with_capacity(formula.nodes.len()) }
    }

    /// Computes every node. `input` gives the element of an input by its number.
    pub fn evaluate(&mut self, index: &[usize], input: impl Fn(usize) -> Scalar) {
        let values = &mut self.values;
        values.clear();
        for node in &self.formula.nodes {
            let value = match node.op {
                Op::Input(number) => input(number),
                Op::Index(axis) => Scalar::Int(index[axis] as i64),
                Op::Constant(value) => value,
                // No extra precision crosses a cast, so the argument is first rounded to its own type.
                Op::Cast(dtype, a) => values[a].cast(self.formula.nodes[a].dtype).cast(dtype),
                Op::Unary(op, a) => wrap(unary(op, values[a]), node.dtype),
                Op::Binary(op, a, b) => wrap(binary(op, values[a], values[b]), node.dtype),
                Op::Select(condition, a, b) => values[if values[condition].to() { a } else { b }],
            };
            values.push(value);
        }
    }

    /// Result `number` of the last evaluation, rounded to its type.
    pub fn result(&self, number: usize) -> Scalar {
        let node = self.formula.results[number];
        self.values[node].cast(self.formula.nodes[node].dtype)
    }
}

/// Brings a 64-bit integer back to its own width. Floats keep all their precision.
fn wrap(value: Scalar, dtype: DType) -> Scalar {
    if dtype.is_integer() || dtype == DType::Bool { value.cast(dtype) } else { value }
}

fn unary(op: Unary, value: Scalar) -> Scalar {
    match (value, op) {
        (Scalar::Float(x), _) => real_unary(op, x.0).into(),
        (Scalar::Complex(..), _) => complex_unary(op, value.to()),
        (Scalar::Bool(x), Unary::Not) => (!x).into(),
        (_, Unary::Not) => (!value.to::<i64>()).into(),
        (_, Unary::Neg) => value.to::<i64>().wrapping_neg().into(),
        (Scalar::Int(x), Unary::Abs) => x.wrapping_abs().into(),
        _ => unreachable!("typing allows no {op:?} of {value}"),
    }
}

fn real_unary(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Tanh => x.tanh(),
        Unary::Erf => libm::erf(x),
        Unary::Sigmoid => functions::sigmoid(x),
        Unary::Silu => functions::silu(x),
        Unary::Gelu => functions::gelu(x),
        Unary::GeluTanh => functions::gelu_tanh(x),
        Unary::Not | Unary::Conj | Unary::Real | Unary::Imag => unreachable!("typing allows no {op:?} of a float"),
    }
}

fn complex_unary(op: Unary, z: Complex64) -> Scalar {
    match op {
        Unary::Neg => (-z).into(),
        Unary::Abs => z.norm().into(),
        Unary::Sqrt => z.sqrt().into(),
        Unary::Exp => z.exp().into(),
        Unary::Log => z.ln().into(),
        Unary::Conj => z.conj().into(),
        Unary::Real => z.re.into(),
        Unary::Imag => z.im.into(),
        _ => unreachable!("typing allows no {op:?} of a complex number"),
    }
}

/// An operation on two values of one kind. Integers come back as 64 bits, to be wrapped by the caller.
pub fn binary(op: Binary, a: Scalar, b: Scalar) -> Scalar {
    use Ordering::{Equal, Greater, Less};
    match (op, a) {
        (Binary::Eq, _) => (compare(a, b) == Some(Equal)).into(),
        (Binary::Ne, _) => (compare(a, b) != Some(Equal)).into(),
        (Binary::Lt, _) => (compare(a, b) == Some(Less)).into(),
        (Binary::Le, _) => matches!(compare(a, b), Some(Less | Equal)).into(),
        (Binary::Min, _) => compare(a, b).map_or(f64::NAN.into(), |order| if order == Greater { b } else { a }),
        (Binary::Max, _) => compare(a, b).map_or(f64::NAN.into(), |order| if order == Less { b } else { a }),
        (_, Scalar::Float(_)) => inexact_binary::<f64>(op, a.to(), b.to()).into(),
        (_, Scalar::Complex(..)) => inexact_binary::<Complex64>(op, a.to(), b.to()).into(),
        _ => integer_binary(op, a.to(), b.to()).into(),
    }
}

/// The order of two values of one kind. NaN has none, and neither have complex numbers that differ.
pub fn compare(a: Scalar, b: Scalar) -> Option<Ordering> {
    match a {
        Scalar::Bool(_) | Scalar::Uint(_) => a.to::<u64>().partial_cmp(&b.to()),
        Scalar::Int(a) => a.partial_cmp(&b.to()),
        Scalar::Float(a) => a.0.partial_cmp(&b.to()),
        Scalar::Complex(..) => (a.to::<Complex64>() == b.to()).then_some(Ordering::Equal),
    }
}

fn inexact_binary<T: Number>(op: Binary, a: T, b: T) -> T {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a.over(b),
        _ => unreachable!("typing allows no {op:?} of floats"),
    }
}

/// In two's complement these give the same low bits for every width, signed or not.
fn integer_binary(op: Binary, a: i64, b: i64) -> i64 {
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        _ => unreachable!("typing allows no {op:?} of integers"),
    }
}

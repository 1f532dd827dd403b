//! Giving types to an expression: promotion, and the casts that make it explicit.

use super::{Binary, Expr, Formula, Node, NodeId, Op, Unary};
use crate::{DType, Result, Scalar, ensure, error};

/// The type that `expr` has for inputs of these types.
pub fn result_type(expr: &Expr, inputs: &[DType]) -> Result<DType> {
    Ok(Typer { inputs, rank: usize::MAX, nodes: Vec::new() }.expr(expr)?.dtype())
}

/// Types `results`, each an expression and the type that it is stored as, for elements of a tensor of `rank` axes.
pub fn bind<'a>(
    results: impl IntoIterator<Item = (&'a Expr, DType)>,
    inputs: &[DType],
    rank: usize,
) -> Result<Formula> {
    let mut typer = Typer { inputs, rank, nodes: Vec::with_capacity(8) };
    let results = results.into_iter().map(|(expr, stored)| {
        let value = typer.expr(expr)?;
        let dtype = value.dtype();
        ensure!(dtype.can_store_as(stored), Type, "the result is {dtype}, which needs a cast to be stored as {stored}");
        typer.convert(value, stored)
    });
    let results = results.collect::<Result<_>>()?;
    Ok(Formula { nodes: typer.nodes, results })
}

#[derive(Clone, Copy)]
enum Value {
    /// A number written in the expression, which takes the type of the value beside it.
    Literal(Scalar),
    /// A node, and the type that users see. That may be a 16-bit float where the node is `f32`.
    Node(NodeId, DType),
}

impl Value {
    fn dtype(self) -> DType {
        match self {
            Self::Node(_, dtype) => dtype,
            Self::Literal(Scalar::Bool(_)) => DType::Bool,
            Self::Literal(Scalar::Int(_)) => DType::I64,
            Self::Literal(Scalar::Uint(_)) => DType::U64,
            Self::Literal(Scalar::Float(_)) => DType::F64,
            Self::Literal(Scalar::Complex(..)) => DType::C64,
        }
    }

    fn common_type(self, other: Self) -> DType {
        match (self, other) {
            (Self::Node(_, dtype), literal @ Self::Literal(_)) | (literal @ Self::Literal(_), Self::Node(_, dtype)) => {
                match literal.dtype() {
                    own if own.category() <= dtype.category() => dtype,
                    DType::F64 => dtype.inexact(),
                    DType::C64 => dtype.promote(DType::C32),
                    own => own,
                }
            }
            _ => self.dtype().promote(other.dtype()),
        }
    }
}

struct Typer<'a> {
    inputs: &'a [DType],
    rank: usize,
    nodes: Vec<Node>,
}

impl Typer<'_> {
    fn expr(&mut self, expr: &Expr) -> Result<Value> {
        let terms = expr.terms()?;
        let mut values = Vec::with_capacity(terms.len());
        for &term in terms {
            values.push(self.term(term, &values)?);
        }
        Ok(values[terms.len() - 1])
    }

    fn term(&mut self, term: Op, values: &[Value]) -> Result<Value> {
        match term {
            Op::Input(input) => {
                let count = self.inputs.len();
                let dtype = self.inputs.get(input).copied();
                let dtype = dtype.ok_or_else(|| error!(Argument, "the expression reads input {input} of {count}"))?;
                Ok(Value::Node(self.add(term, dtype), dtype))
            }
            Op::Index(axis) => {
                ensure!(axis < self.rank, Shape, "the expression reads the index of axis {axis} of {}", self.rank);
                Ok(Value::Node(self.add(term, DType::I64), DType::I64))
            }
            Op::Constant(value) => Ok(Value::Literal(value)),
            Op::Cast(dtype, a) => {
                let value = match values[a] {
                    Value::Literal(value) => Value::Literal(value.cast(dtype)),
                    node => node,
                };
                Ok(Value::Node(self.convert(value, dtype)?, dtype))
            }
            Op::Unary(op, a) => self.unary(op, values[a]),
            Op::Binary(op, a, b) => self.binary(op, values[a], values[b]),
            Op::Select(condition, a, b) => {
                let dtype = values[a].common_type(values[b]);
                let condition = self.convert(values[condition], DType::Bool)?;
                let (a, b) = (self.convert(values[a], dtype.compute())?, self.convert(values[b], dtype.compute())?);
                Ok(Value::Node(self.add(Op::Select(condition, a, b), dtype.compute()), dtype))
            }
        }
    }

    fn unary(&mut self, op: Unary, value: Value) -> Result<Value> {
        use Unary::*;
        let own = value.dtype();
        let exact = own.is_integer() || own == DType::Bool;
        let (defined, argument) = match op {
            Floor | Ceil | Round if exact => return Ok(value),
            Abs if own.is_unsigned() || own == DType::Bool => return Ok(value),
            Conj | Real if !own.is_complex() => return Ok(value),
            Imag if !own.is_complex() => return Ok(Value::Node(self.convert(Value::Literal(0.into()), own)?, own)),
            Neg => (own != DType::Bool, own),
            Not => (exact, own),
            Abs | Conj | Real | Imag => (true, own),
            Sqrt | Exp | Log => (true, own.inexact()),
            Floor | Ceil | Round | Tanh | Erf | Sigmoid | Silu | Gelu | GeluTanh => (!own.is_complex(), own.inexact()),
        };
        ensure!(defined, Type, "{op:?} is not defined for {own}");
        let result = if matches!(op, Abs | Real | Imag) { argument.real() } else { argument };
        let argument = self.convert(value, argument.compute())?;
        Ok(Value::Node(self.add(Op::Unary(op, argument), result.compute()), result))
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Value> {
        use Binary::*;
        let common = a.common_type(b);
        let common = if op == Div { common.inexact() } else { common };
        let defined = match op {
            Add | Sub | Mul => common != DType::Bool,
            Min | Max | Lt | Le => !common.is_complex(),
            And | Or | Xor => common.is_integer() || common == DType::Bool,
            Div | Eq | Ne => true,
        };
        ensure!(defined, Type, "{op:?} is not defined for {} and {}", a.dtype(), b.dtype());
        let (a, b) = (self.convert(a, common.compute())?, self.convert(b, common.compute())?);
        let result = if op.is_comparison() { DType::Bool } else { common };
        Ok(Value::Node(self.add(Op::Binary(op, a, b), result.compute()), result))
    }

    /// The node that holds `value` as exactly `dtype`.
    fn convert(&mut self, value: Value, dtype: DType) -> Result<NodeId> {
        Ok(match value {
            Value::Literal(literal) => {
                let cast = literal.cast(dtype);
                let fits = !dtype.is_integer() || cast.to::<f64>() == literal.to::<f64>();
                ensure!(fits, Type, "the constant {literal} does not fit {dtype}");
                self.add(Op::Constant(cast), dtype)
            }
            Value::Node(id, _) if self.nodes[id].dtype == dtype => id,
            Value::Node(id, _) => self.add(Op::Cast(dtype, id), dtype),
        })
    }

    fn add(&mut self, op: Op, dtype: DType) -> NodeId {
        let node = Node { op, dtype };
        self.nodes.iter().position(|earlier| *earlier == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType::*;
    use crate::ErrorKind;

    #[test]
    fn literals_take_the_type_beside_them() {
        let x = Expr::input(0);
        let table = [(&x * 2.5, BF16, BF16), (&x + 1, U8, U8), (&x * 0.5, I32, F64), (&x / 2, I8, F32)];
        for (expr, input, expected) in table {
            assert_eq!(result_type(&expr, &[input]), Ok(expected));
        }
        assert_eq!(result_type(&(&x + 300), &[U8]).unwrap_err().kind(), ErrorKind::Type);
    }

    #[test]
    fn half_floats_are_rounded_only_on_storing() {
        let x = Expr::input(0);
        let formula = bind([(&(&x * &x + &x), BF16)], &[BF16], 1).unwrap();
        let expected =
            "v0: bf16 = input 0; v1: f32 = v0; v2: f32 = Mul(v1, v1); v3: f32 = Add(v2, v1); v4: bf16 = v3; v4";
        assert_eq!(formula.to_string(), expected);
    }

    #[test]
    fn shared_terms_count_once_and_too_many_are_refused() {
        let square = |x: Expr, _| &x * &x;
        assert_eq!(bind([(&(0..200).fold(Expr::input(0), square), F32)], &[F32], 0).unwrap().nodes.len(), 201);
        assert_eq!(
            result_type(&(0..5000).fold(Expr::input(0), square), &[F32]).unwrap_err().kind(),
            ErrorKind::Argument
        );
    }
}

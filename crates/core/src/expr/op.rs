//! The operations, and typed formulas made of them.

use std::fmt;

use crate::{DType, Scalar};

/// The position of an earlier node in the same list.
pub type NodeId = usize;

/// An operation on one value. The codes are stable, and new operations are appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Unary {
    /// Negation. Integers wrap.
    Neg,
    /// Magnitude, which is real for a complex number. Integers wrap.
    Abs,
    /// Logical on bools, bitwise on integers.
    Not,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// Rounds to the nearest integer, ties to even.
    Round,
    /// Square root.
    Sqrt,
    /// `e^x`.
    Exp,
    /// Natural logarithm.
    Log,
    /// Hyperbolic tangent.
    Tanh,
    /// The error function.
    Erf,
    /// `1 / (1 + e^-x)`.
    Sigmoid,
    /// `x * sigmoid(x)`, and -0 at minus infinity.
    Silu,
    /// `x * (1 + erf(x / sqrt(2))) / 2`, and -0 at minus infinity.
    Gelu,
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`, and -0 at minus infinity.
    GeluTanh,
    /// Complex conjugate.
    Conj,
    /// Real part.
    Real,
    /// Imaginary part.
    Imag,
}

/// An operation on two values of one type. The codes are stable, and new operations are appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Binary {
    /// Integers wrap, here and in `Sub` and `Mul`.
    Add,
    Sub,
    Mul,
    /// Only on floats and complex numbers.
    Div,
    /// NaN if either value is. Between zeros of different sign, either may come out.
    Min,
    /// As `Min`.
    Max,
    /// Logical on bools and bitwise on integers, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// Gives a bool, as do the comparisons after it.
    Eq,
    Ne,
    Lt,
    Le,
}

impl Binary {
    /// Whether the result is a bool whatever the arguments are.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }
}

/// One step of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The element of this input.
    Input(usize),
    /// The element's index along this axis, as an `i64`.
    Index(usize),
    /// A fixed value.
    Constant(Scalar),
    /// The conversion that [`Scalar::to`] describes.
    Cast(DType, NodeId),
    /// A function of one value.
    Unary(Unary, NodeId),
    /// A function of two.
    Binary(Binary, NodeId, NodeId),
    /// The second value where the first is true, otherwise the third.
    Select(NodeId, NodeId, NodeId),
}

impl Op {
    /// The nodes that this one reads.
    pub fn arguments(self) -> impl Iterator<Item = NodeId> {
        let (nodes, count) = match self {
            Self::Input(_) | Self::Index(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Cast(_, a) | Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
        };
        nodes.into_iter().take(count)
    }

    /// The same operation on other nodes.
    pub(crate) fn with_arguments(self, moved: impl Fn(NodeId) -> NodeId) -> Self {
        match self {
            Self::Input(_) | Self::Index(_) | Self::Constant(_) => self,
            Self::Cast(dtype, a) => Self::Cast(dtype, moved(a)),
            Self::Unary(op, a) => Self::Unary(op, moved(a)),
            Self::Binary(op, a, b) => Self::Binary(op, moved(a), moved(b)),
            Self::Select(a, b, c) => Self::Select(moved(a), moved(b), moved(c)),
        }
    }
}

/// An operation and the type of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What is computed.
    pub op: Op,
    /// The type of the result.
    pub dtype: DType,
}

/// A typed expression with one or more results, in which every node follows its arguments and none is repeated.
///
/// All conversions are explicit, so a back end needs no typing rules:
/// - both arguments of a binary operation have one type, and so do both branches of a select;
/// - `f16` and `bf16` values are only read, cast or stored, never computed with;
/// - each result has the type of the tensor that receives it.
///
/// A back end may keep more precision than a float node's type has, as by fusing a multiply with an add, except at a
/// cast.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// The steps, in order.
    pub nodes: Vec<Node>,
    /// The node that each output receives.
    pub results: Vec<NodeId>,
}

impl Formula {
    /// The formula that gives its only input, of `dtype`.
    pub fn identity(dtype: DType) -> Self {
        Self { nodes: vec![Node { op: Op::Input(0), dtype }], results: vec![0] }
    }

    /// The axes whose indices it reads, in the order of its nodes.
    pub fn indexed_axes(&self) -> Vec<usize> {
        self.nodes.iter().filter_map(|node| if let Op::Index(axis) = node.op { Some(axis) } else { None }).collect()
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, node) in self.nodes.iter().enumerate() {
            write!(f, "v{id}: {} = ", node.dtype)?;
            match node.op {
                Op::Input(input) => write!(f, "input {input}"),
                Op::Index(axis) => write!(f, "index {axis}"),
                Op::Constant(value) => write!(f, "{value}"),
                Op::Cast(_, a) => write!(f, "v{a}"),
                Op::Unary(op, a) => write!(f, "{op:?}(v{a})"),
                Op::Binary(op, a, b) => write!(f, "{op:?}(v{a}, v{b})"),
                Op::Select(a, b, c) => write!(f, "Select(v{a}, v{b}, v{c})"),
            }?;
            f.write_str("; ")?;
        }
        f.write_str(&self.results.iter().map(|id| format!("v{id}")).collect::<Vec<_>>().join(", "))
    }
}

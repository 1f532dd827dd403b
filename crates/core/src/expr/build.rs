//! Writing expressions with ordinary operators.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Binary, NodeId, Op, Unary};
use crate::{DType, Element, Result, Scalar, ensure};

/// The largest number of distinct operations in one [`Expr`].
pub const MAX_TERMS: usize = 1024;

/// Element-wise arithmetic, written once and run in a single pass on any device.
///
/// Inputs are numbered, and take their types from the tensors given for them. Types combine as in NumPy, and a Rust
/// number takes the type of the value beside it. `f16` and `bf16` are computed in `f32`, and rounded only by a
/// [`cast`](Self::cast) or on storing. Use a rank-0 input for a value that changes between runs.
///
/// ```
/// # use polykern_core::expr::Expr;
/// let [x, slope] = Expr::inputs();
/// let leaky_relu = x.gt(0).select(&x, &x * slope);
/// assert_eq!(leaky_relu.input_count(), 2);
/// ```
#[derive(Clone, Debug, Eq)]
pub struct Expr {
    /// Each term follows its arguments, and the last is the result. It is empty once there were too many.
    terms: Arc<[Op]>,
    /// Kept, because every eager call hashes its operator.
    hash: u64,
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $name:ident => $op:ident;)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(&self) -> Self {
            self.unary(Unary::$op)
        }
    )+};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $name:ident => |$a:ident, $b:ident| $body:expr;)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(&self, other: impl Into<Self>) -> Self {
            let ($a, $b): (&Self, Self) = (self, other.into());
            $body
        }
    )+};
}

impl Expr {
    /// The element of input number `input`.
    pub fn input(input: usize) -> Self {
        Self::from_terms(vec![Op::Input(input)])
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>() -> [Self; N] {
        std::array::from_fn(Self::input)
    }

    /// The element's index along `axis`, as an `i64`.
    pub fn index(axis: usize) -> Self {
        Self::from_terms(vec![Op::Index(axis)])
    }

    /// One more than the highest input number used.
    pub fn input_count(&self) -> usize {
        let count = |term: &Op| if let Op::Input(input) = term { input.saturating_add(1) } else { 0 };
        self.terms.iter().map(count).max().unwrap_or(0)
    }

    /// This expression with each input `i` replaced by `replacement(i)`.
    #[must_use]
    pub fn substitute(&self, mut replacement: impl FnMut(usize) -> Self) -> Self {
        let mut merged = Merger::default();
        let mut moved = Vec::with_capacity(self.terms.len());
        for &term in self.terms.iter() {
            let id = match term {
                Op::Input(input) => merged.include(&replacement(input)),
                _ => Some(merged.add(term.with_arguments(|id| moved[id]))),
            };
            let Some(id) = id else { return Self::from_terms(Vec::new()) };
            moved.push(id);
        }
        Self::from_terms(merged.terms)
    }

    /// Converts to `dtype`, as [`Scalar::to`](crate::Scalar::to) describes.
    #[must_use]
    pub fn cast(&self, dtype: DType) -> Self {
        Self::combine([self], |[a]| Op::Cast(dtype, a))
    }

    /// Applies a function of one value.
    #[must_use]
    pub fn unary(&self, op: Unary) -> Self {
        Self::combine([self], |[a]| Op::Unary(op, a))
    }

    /// Applies a function of two values.
    #[must_use]
    pub fn binary(&self, op: Binary, other: impl Into<Self>) -> Self {
        Self::combine([self, &other.into()], |[a, b]| Op::Binary(op, a, b))
    }

    /// `if_true` where this value is not zero, otherwise `if_false`. A NaN in the branch not taken has no effect.
    #[must_use]
    pub fn select(&self, if_true: impl Into<Self>, if_false: impl Into<Self>) -> Self {
        Self::combine([self, &if_true.into(), &if_false.into()], |[a, b, c]| Op::Select(a, b, c))
    }

    /// Limits the value to `low..=high`. NaN stays NaN.
    #[must_use]
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// `max(x, 0)`. NaN stays NaN.
    #[must_use]
    pub fn relu(&self) -> Self {
        self.max(0)
    }

    unary_methods! {
        /// The magnitude.
        abs => Abs;
        /// Rounds down.
        floor => Floor;
        /// Rounds up.
        ceil => Ceil;
        /// Rounds to the nearest integer, ties to even.
        round => Round;
        /// The square root.
        sqrt => Sqrt;
        /// `e^x`.
        exp => Exp;
        /// The natural logarithm.
        log => Log;
        /// The hyperbolic tangent.
        tanh => Tanh;
        /// The error function.
        erf => Erf;
        /// `1 / (1 + e^-x)`.
        sigmoid => Sigmoid;
        /// `x * sigmoid(x)`.
        silu => Silu;
        /// GELU in its exact form, with `erf`.
        gelu => Gelu;
        /// GELU in its `tanh` approximation.
        gelu_tanh => GeluTanh;
        /// The complex conjugate.
        conj => Conj;
        /// The real part.
        real => Real;
        /// The imaginary part.
        imag => Imag;
    }

    binary_methods! {
        /// The smaller value, or NaN if either is.
        min => |a, b| a.binary(Binary::Min, b);
        /// The larger value, or NaN if either is.
        max => |a, b| a.binary(Binary::Max, b);
        /// Whether the values are equal.
        equal => |a, b| a.binary(Binary::Eq, b);
        /// Whether the values differ. NaN differs from everything.
        not_equal => |a, b| a.binary(Binary::Ne, b);
        /// Whether this value is less.
        lt => |a, b| a.binary(Binary::Lt, b);
        /// Whether this value is less or equal.
        le => |a, b| a.binary(Binary::Le, b);
        /// Whether this value is greater.
        gt => |a, b| b.lt(a);
        /// Whether this value is greater or equal.
        ge => |a, b| b.le(a);
        /// `silu(self) * other`: this value gates the other.
        swiglu => |a, b| a.silu() * b;
    }

    pub(super) fn terms(&self) -> Result<&[Op]> {
        ensure!(!self.terms.is_empty(), Argument, "an expression may have at most {MAX_TERMS} distinct operations");
        Ok(&self.terms)
    }

    fn from_terms(mut terms: Vec<Op>) -> Self {
        if terms.len() > MAX_TERMS {
            terms.clear();
        }
        Self { hash: FxBuildHasher.hash_one(&terms), terms: terms.into() }
    }

    fn combine<const N: usize>(arguments: [&Self; N], op: impl FnOnce([NodeId; N]) -> Op) -> Self {
        let mut merged = Merger::default();
        let ids = arguments.map(|argument| merged.include(argument));
        if ids.contains(&None) {
            return Self::from_terms(Vec::new());
        }
        merged.add(op(ids.map(Option::unwrap_or_default)));
        Self::from_terms(merged.terms)
    }
}

/// Gathers the terms of several expressions, keeping one copy of each.
#[derive(Default)]
struct Merger {
    terms: Vec<Op>,
    ids: FxHashMap<Op, NodeId>,
}

impl Merger {
    fn add(&mut self, term: Op) -> NodeId {
        *self.ids.entry(term).or_insert_with(|| {
            self.terms.push(term);
            self.terms.len() - 1
        })
    }

    /// Adds all of `expr`, and returns where its result is; `None` if it had grown too large.
    fn include(&mut self, expr: &Expr) -> Option<NodeId> {
        let mut moved = Vec::with_capacity(expr.terms.len());
        for term in expr.terms.iter() {
            moved.push(self.add(term.with_arguments(|id| moved[id])));
        }
        moved.pop()
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.terms, &other.terms) || self.terms == other.terms
    }
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl From<Scalar> for Expr {
    fn from(value: Scalar) -> Self {
        Self::from_terms(vec![Op::Constant(value)])
    }
}

impl<T: Element> From<T> for Expr {
    fn from(value: T) -> Self {
        value.to_scalar().into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $op:ident),+) => {$(
        operators!(@right $Trait $method $op: Expr, &Expr);
        operators!(@left $Trait $method $op: f64 Expr, f64 &Expr, i32 Expr, i32 &Expr);
    )+};
    (@right $Trait:ident $method:ident $op:ident: $($left:ty),+) => {$(
        impl<R: Into<Expr>> ops::$Trait<R> for $left {
            type Output = Expr;

            fn $method(self, other: R) -> Expr {
                self.binary(Binary::$op, other)
            }
        }
    )+};
    (@left $Trait:ident $method:ident $op:ident: $($number:ident $right:ty),+) => {$(
        impl ops::$Trait<$right> for $number {
            type Output = Expr;

            fn $method(self, other: $right) -> Expr {
                Expr::from(self).binary(Binary::$op, other)
            }
        }
    )+};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

macro_rules! prefix_operators {
    ($($Trait:ident $method:ident $operand:ty),+) => {$(
        impl ops::$Trait for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                self.unary(Unary::$Trait)
            }
        }
    )+};
}

prefix_operators!(Neg neg Expr, Neg neg &Expr, Not not Expr, Not not &Expr);

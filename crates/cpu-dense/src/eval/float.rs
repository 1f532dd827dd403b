//! The passes over `f32` and `f64`.

use polykern_core::DType;
use polykern_core::expr::{Binary, Unary};
use polykern_simd::{Isa, Vector, math, with_vectors};

use super::plain::zip;
use crate::blocks::{Block, Pass, Passes, write_row};

/// Two operations that often follow each other, done in one pass. The inner one comes first in the name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fused {
    MulAdd,
    MulSub,
    AddAdd,
    AddMul,
    SubMul,
    AddMax,
    Clamp,
    Swiglu,
}

/// A row of a source. If all its columns are one value, that is read from a vector of copies.
struct Source<V: Vector> {
    start: *const V::Elem,
    /// What a column's number is masked with.
    mask: usize,
}

impl<V: Vector> Source<V> {
    #[inline(always)]
    unsafe fn new(block: &Block, row: usize, copies: &mut V) -> Self {
        if block.col != 0 {
            return Self { start: block.row(row), mask: usize::MAX };
        }
        // SAFETY: the caller vouches for the instruction set and the row.
        *copies = unsafe { V::splat(*block.row(row)) };
        Self { start: std::ptr::from_mut(copies).cast(), mask: 0 }
    }
}

/// A pass that computes `$body` from one vector of each source. A source's step between columns may also be 0.
macro_rules! pass {
    (|$($source:ident),+| $body:expr) => {{
        unsafe fn pass<V: Vector, const STREAM: bool>(to: &Block, sources: [&Block; 3], rows: usize, cols: usize) {
            let (to, [$($source,)+ ..]) = (*to, sources.map(|source| *source));
            // SAFETY: the contract of a `Pass`.
            unsafe {
                vectorized!(V, for row in 0..rows {
                    // Rows of one vector at most need no loop, and so no copies.
                    if cols <= V::LANES {
                        $(
                            let at = $source.row::<V::Elem>(row);
                            let $source = if $source.col == 0 { V::splat(*at) } else { V::load_some(at, cols) };
                        )+
                        V::store_some($body, to.row(row), cols);
                        continue;
                    }
                    let to = to.row::<V::Elem>(row);
                    $(
                        let mut copies = V::zero();
                        let $source = Source::new(&$source, row, &mut copies);
                    )+
                    write_row::<V>(to, cols, STREAM, #[inline(always)] |at, count| {
                        $(let $source = V::load_some($source.start.add(at & $source.mask), count);)+
                        $body
                    });
                })
            }
        }
        Passes { plain: pass::<V, false>, streaming: Some(pass::<V, true>) }
    }};
}

/// A pass that gives bools. The compiler vectorises it.
macro_rules! comparison {
    ($operator:tt) => {{
        unsafe fn pass<V: Vector>(to: &Block, sources: [&Block; 3], rows: usize, cols: usize) {
            let compare = |a: V::Elem, b: V::Elem, ()| a $operator b;
            // SAFETY: the contract of a `Pass`.
            unsafe { vectorized!(V, zip(to, sources, rows, cols, compare)) }
        }
        Passes::from(pass::<V> as Pass)
    }};
}

pub fn unary(isa: Isa, dtype: DType, op: Unary) -> Passes {
    with_vectors!(isa, S, D => if dtype == DType::F64 { unary_of::<D>(op) } else { unary_of::<S>(op) })
}

pub fn binary(isa: Isa, dtype: DType, op: Binary) -> Passes {
    with_vectors!(isa, S, D => if dtype == DType::F64 { binary_of::<D>(op) } else { binary_of::<S>(op) })
}

pub fn fused(isa: Isa, dtype: DType, form: Fused) -> Passes {
    with_vectors!(isa, S, D => if dtype == DType::F64 { fused_of::<D>(form) } else { fused_of::<S>(form) })
}

fn unary_of<V: Vector>(op: Unary) -> Passes {
    match op {
        Unary::Neg => pass!(|x| x.neg()),
        Unary::Abs => pass!(|x| x.abs()),
        Unary::Floor => pass!(|x| x.floor()),
        Unary::Ceil => pass!(|x| x.neg().floor().neg()),
        Unary::Round => pass!(|x| x.round()),
        Unary::Sqrt => pass!(|x| x.sqrt()),
        Unary::Exp => pass!(|x| math::exp(x)),
        Unary::Log => pass!(|x| math::log(x)),
        Unary::Tanh => pass!(|x| math::tanh(x)),
        Unary::Erf => pass!(|x| math::erf(x)),
        Unary::Sigmoid => pass!(|x| math::sigmoid(x)),
        Unary::Silu => pass!(|x| math::silu(x)),
        Unary::Gelu => pass!(|x| math::gelu(x)),
        Unary::GeluTanh => pass!(|x| math::gelu_tanh(x)),
        Unary::Not | Unary::Conj | Unary::Real | Unary::Imag => unreachable!("a formula has no {op:?} of a float"),
    }
}

fn binary_of<V: Vector>(op: Binary) -> Passes {
    match op {
        Binary::Add => pass!(|a, b| a + b),
        Binary::Sub => pass!(|a, b| a - b),
        Binary::Mul => pass!(|a, b| a * b),
        Binary::Div => pass!(|a, b| a / b),
        Binary::Min => pass!(|a, b| a.min(b)),
        Binary::Max => pass!(|a, b| a.max(b)),
        Binary::Eq => comparison!(==),
        Binary::Ne => comparison!(!=),
        Binary::Lt => comparison!(<),
        Binary::Le => comparison!(<=),
        Binary::And | Binary::Or | Binary::Xor => unreachable!("a formula has no {op:?} of floats"),
    }
}

fn fused_of<V: Vector>(form: Fused) -> Passes {
    match form {
        Fused::MulAdd => pass!(|a, b, c| a.mul_add(b, c)),
        Fused::MulSub => pass!(|a, b, c| a.mul_add(b, c.neg())),
        Fused::AddAdd => pass!(|a, b, c| a + b + c),
        Fused::AddMul => pass!(|a, b, c| (a + b) * c),
        Fused::SubMul => pass!(|a, b, c| (a - b) * c),
        Fused::AddMax => pass!(|a, b, c| (a + b).max(c)),
        Fused::Clamp => pass!(|x, low, high| x.max(low).min(high)),
        Fused::Swiglu => pass!(|gate, up| math::silu(gate) * up),
    }
}

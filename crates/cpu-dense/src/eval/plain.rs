//! The passes over integers, bools and complex numbers: plain loops, which the compiler vectorises.

use std::array::from_fn;

use polykern_core::expr::{Binary, Unary};
use polykern_core::{Complex, Complex64, DType, Element};
use polykern_simd::{Isa, Vector, with_vectors};

use crate::blocks::{Block, Pass};

const CHUNK: usize = 16;

/// Applies `function` at every element. A source of type `()` is not read.
///
/// # Safety
/// The contract of a [`Pass`].
#[inline(always)]
pub unsafe fn zip<A: Copy, B: Copy, C: Copy, R>(
    to: &Block,
    [a, b, c]: [&Block; 3],
    rows: usize,
    cols: usize,
    function: impl Fn(A, B, C) -> R,
) {
    for row in 0..rows {
        let (to, a, b, c) = (to.row::<R>(row), a.row::<A>(row), b.row::<B>(row), c.row::<C>(row));
        // SAFETY: the caller's contract.
        unsafe {
            let value = |col: usize| function(a.add(col).read(), b.add(col).read(), c.add(col).read());
            // Reading a chunk before writing any of it lets the compiler vectorise even though `to` may be a source.
            for start in (0..cols / CHUNK).map(|chunk| chunk * CHUNK) {
                to.add(start).cast::<[R; CHUNK]>().write(from_fn(|lane| value(start + lane)));
            }
            for col in cols - cols % CHUNK..cols {
                to.add(col).write(value(col));
            }
        }
    }
}

/// A pass that computes `$body` from one `$T` of each source.
macro_rules! pass {
    ($T:ty, |$a:ident| $body:expr) => { pass!(@ |$a: $T, (), ()| $body) };
    ($T:ty, |$a:ident, $b:ident| $body:expr) => { pass!(@ |$a: $T, $b: $T, ()| $body) };
    (@ $function:expr) => {{
        unsafe fn pass(to: &Block, sources: [&Block; 3], rows: usize, cols: usize) {
            // SAFETY: the contract of a `Pass`.
            unsafe { zip(to, sources, rows, cols, $function) }
        }
        pass as Pass
    }};
}

/// Evaluates `$body` with `$T` standing for the unsigned type of `$size` bytes, for work that ignores the sign.
macro_rules! with_bits {
    ($size:expr, $T:ident => $body:expr) => {
        with_bits!($size, $T => $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($selector:expr, $T:ident => $body:expr; $($pattern:tt $rust:ty),+) => {
        match $selector {
            $($pattern => {
                type $T = $rust;
                $body
            })+
        }
    };
}

pub fn unary(dtype: DType, op: Unary) -> Pass {
    if dtype.is_complex() {
        return with_bits!(dtype.size(), T => match op {
            Unary::Neg => pass!(Complex<T>, |z| -z),
            Unary::Conj => pass!(Complex<T>, |z| z.conj()),
            Unary::Real => pass!(Complex<T>, |z| z.re),
            Unary::Imag => pass!(Complex<T>, |z| z.im),
            Unary::Abs => pass!(Complex<T>, |z| z.norm()),
            Unary::Sqrt => pass!(Complex<T>, |z| in_f64(z, z, |z, _| z.sqrt())),
            Unary::Exp => pass!(Complex<T>, |z| in_f64(z, z, |z, _| z.exp())),
            Unary::Log => pass!(Complex<T>, |z| in_f64(z, z, |z, _| z.ln())),
            _ => unreachable!("a formula has no {op:?} of a complex number"),
        }; 8 f32, _ f64);
    }
    match op {
        Unary::Not if dtype == DType::Bool => pass!(u8, |x| x ^ 1),
        Unary::Not => with_bits!(dtype.size(), T => pass!(T, |x| !x)),
        Unary::Neg => with_bits!(dtype.size(), T => pass!(T, |x| x.wrapping_neg())),
        Unary::Abs => with_bits!(dtype.size(), T => pass!(T, |x| x.cast_signed().wrapping_abs())),
        _ => unreachable!("a formula has no {op:?} of an integer"),
    }
}

pub fn binary(dtype: DType, op: Binary) -> Pass {
    if dtype.is_complex() {
        return with_bits!(dtype.size(), T => match op {
            Binary::Add => pass!(Complex<T>, |a, b| a + b),
            Binary::Sub => pass!(Complex<T>, |a, b| a - b),
            Binary::Mul => pass!(Complex<T>, |a, b| a * b),
            Binary::Div => pass!(Complex<T>, |a, b| in_f64(a, b, divide)),
            Binary::Eq => pass!(Complex<T>, |a, b| a == b),
            Binary::Ne => pass!(Complex<T>, |a, b| a != b),
            _ => unreachable!("a formula has no {op:?} of complex numbers"),
        }; 8 f32, _ f64);
    }
    let signed = dtype.is_integer() && !dtype.is_unsigned();
    with_bits!(dtype.size(), T => match op {
        Binary::Add => pass!(T, |a, b| a.wrapping_add(b)),
        Binary::Sub => pass!(T, |a, b| a.wrapping_sub(b)),
        Binary::Mul => pass!(T, |a, b| a.wrapping_mul(b)),
        Binary::And => pass!(T, |a, b| a & b),
        Binary::Or => pass!(T, |a, b| a | b),
        Binary::Xor => pass!(T, |a, b| a ^ b),
        Binary::Eq => pass!(T, |a, b| a == b),
        Binary::Ne => pass!(T, |a, b| a != b),
        Binary::Min if signed => pass!(T, |a, b| a.cast_signed().min(b.cast_signed())),
        Binary::Max if signed => pass!(T, |a, b| a.cast_signed().max(b.cast_signed())),
        Binary::Lt if signed => pass!(T, |a, b| a.cast_signed() < b.cast_signed()),
        Binary::Le if signed => pass!(T, |a, b| a.cast_signed() <= b.cast_signed()),
        Binary::Min => pass!(T, |a, b| a.min(b)),
        Binary::Max => pass!(T, |a, b| a.max(b)),
        Binary::Lt => pass!(T, |a, b| a < b),
        Binary::Le => pass!(T, |a, b| a <= b),
        Binary::Div => unreachable!("a formula divides no integers"),
    })
}

fn in_f64<T: Element>(a: T, b: T, function: impl Fn(Complex64, Complex64) -> Complex64) -> T {
    function(a.to_scalar().to(), b.to_scalar().to()).to_scalar().to()
}

/// Scales first, so that the divisor's squared magnitude neither overflows nor vanishes.
fn divide(a: Complex64, b: Complex64) -> Complex64 {
    let scale = b.re.abs().max(b.im.abs());
    a.unscale(scale) / b.unscale(scale)
}

/// Picks between elements of `size` bytes.
pub fn select(isa: Isa, size: usize) -> Pass {
    unsafe fn pass<V: Vector, T: Copy>(to: &Block, sources: [&Block; 3], rows: usize, cols: usize) {
        let pick = |condition: u8, a: T, b: T| std::hint::select_unpredictable(condition != 0, a, b);
        // SAFETY: the contract of a `Pass`.
        unsafe { vectorized!(V, zip(to, sources, rows, cols, pick)) }
    }
    // Eight bytes may be a `c32`, which is aligned to only four.
    #[derive(Clone, Copy)]
    #[repr(C, packed(4))]
    struct Eight(u64);
    with_vectors!(isa, S, D => with_bits!(size, T => pass::<S, T>; 1 u8, 2 u16, 4 u32, 8 Eight, _ [u64; 2]))
}

/// Writes the values of an index operand, which are its "addresses", as `i64`.
pub unsafe fn indices(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    for row in 0..rows {
        let (to, first) = (to.row::<i64>(row), from.row::<u8>(row).addr() as i64);
        for col in 0..cols {
            // SAFETY: the contract of a `Pass`.
            unsafe { to.add(col).write(first + col as i64 * from.col as i64) };
        }
    }
}

//! Casting rows of adjacent elements.

use polykern_core::{DType, Element, Scalar, with_element};
use polykern_simd::{Isa, Single, Vector, with_vectors};

use super::{Block, Pass, Passes, each_vector};

/// The pass that casts `from` to `to`, as `Scalar::to` defines it. Its blocks do not overlap.
///
/// Only the common pairs are compiled for each instruction set; the others use the baseline one.
pub fn convert(isa: Isa, from: DType, to: DType) -> Passes {
    use DType::*;
    #[cfg(target_arch = "x86_64")]
    if (from, to) == (F32, BF16) && isa.has_bf16_pairs() {
        type S = polykern_simd::types::F32x16;
        return Passes { plain: narrow_by_pairs::<S, false>, streaming: Some(narrow_by_pairs::<S, true>) };
    }
    Passes::from(with_vectors!(isa, S, D => match (from, to) {
            (F16, F32) => widen::<S, false> as Pass,
            (BF16, F32) => widen::<S, true>,
            (F32, F16) => narrow::<S, false>,
            (F32, BF16) => narrow::<S, true>,
            (F16, BF16) => recode::<S, false>,
            (BF16, F16) => recode::<S, true>,
            (F32, F64) => cast_with::<S, f32, f64>,
            (F64, F32) => cast_with::<S, f64, f32>,
            (Bool | U8, F32) => cast_with::<S, u8, f32>,
            (I8, F32) => cast_with::<S, i8, f32>,
            (I32, F32) => cast_with::<S, i32, f32>,
            (I64, F32) => cast_with::<S, i64, f32>,
            (F32, I32) => truncate::<S, i32>,
    (F32, I8) => truncate::<S, i8>,
    (F32, U8) => truncate::<S, u8>,
    (I32, F64) => cast_with::<S, i32, f64>,
            (I64, F64) => cast_with::<S, i64, f64>,
            _ => baseline(from, to),
        }))
}

fn baseline(from: DType, to: DType) -> Pass {
    with_element!(from, From => with_element!(to, To => cast::<From, To>))
}

#[inline(always)]
unsafe fn cast<From: Element, To: Element>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    for row in 0..rows {
        let (to, from) = (to.row::<To>(row), from.row::<From>(row));
        for col in 0..cols {
            // SAFETY: the contract of a `Pass`.
            unsafe { to.add(col).write(from.add(col).read().to_scalar().to()) };
        }
    }
}

unsafe fn cast_with<V: Vector, From: Element, To: Element>(to: &Block, from: [&Block; 3], rows: usize, cols: usize) {
    // SAFETY: the contract of a `Pass`.
    unsafe { vectorized!(V, cast::<From, To>(to, from, rows, cols)) }
}

/// Saturates by hand, since the compiler does not vectorise Rust's own cast of a float to an integer.
unsafe fn truncate<V: Vector, To: Element>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    let [lowest, highest] =
        [f32::MIN, f32::MAX].map(|extreme| Scalar::from(extreme).to::<To>().to_scalar().to::<i32>());
    // SAFETY: the contract of a `Pass`. Only values within the range of `i32` are converted unchecked.
    unsafe {
        vectorized!(V, {
            for row in 0..rows {
                let (to, from) = (to.row::<To>(row), from.row::<f32>(row));
                for col in 0..cols {
                    let x = from.add(col).read();
                    let (fits, beyond) = (
                        x.abs() < -(i32::MIN as f32),
                        if x > 0.0 {
                            i32::MAX
                        } else if x < 0.0 {
                            i32::MIN
                        } else {
                            0
                        },
                    );
                    let whole: i32 = if fits { x } else { 0.0 }.to_int_unchecked();
                    to.add(col).write(Scalar::from(if fits { whole } else { beyond }.max(lowest).min(highest)).to());
                }
            }
        });
    }
}

#[inline(always)]
unsafe fn load_half<S: Single>(is_bf16: bool, from: *const u16, count: usize) -> S {
    // SAFETY: the caller vouches for the instruction set and for `count` elements.
    unsafe {
        let halves = S::load_halves(from, count);
        if is_bf16 { S::from_bf16(halves) } else { S::from_f16(halves) }
    }
}

#[inline(always)]
unsafe fn store_half<S: Single>(is_bf16: bool, value: S, to: *mut u16, count: usize) {
    // SAFETY: the caller vouches for `count` elements.
    unsafe { S::store_halves(if is_bf16 { value.to_bf16() } else { value.to_f16() }, to, count) }
}

macro_rules! half_passes {
    ($($name:ident |$to:ident: $To:ty, $from:ident: $From:ty, $count:ident| $body:expr;)+) => {$(
        unsafe fn $name<S: Single, const BF16: bool>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
            let (to, from) = (*to, *from);
            // SAFETY: the contract of a `Pass`.
            unsafe {
                vectorized!(S, for row in 0..rows {
                    let (to, from) = (to.row::<$To>(row), from.row::<$From>(row));
                    each_vector::<S>(cols, #[inline(always)] |at, $count| {
                        let ($to, $from) = (to.add(at), from.add(at));
                        $body
                    });
                })
            }
        }
    )+};
}

half_passes! {
    widen |to: f32, from: u16, count| load_half::<S>(BF16, from, count).store_some(to, count);
    narrow |to: u16, from: f32, count| store_half(BF16, S::load_some(from, count), to, count);
    recode |to: u16, from: u16, count| store_half(!BF16, load_half::<S>(BF16, from, count), to, count);
}

/// `f32` to `bf16` with the processor's own instruction, wherever no subnormal is there for it to flush.
#[cfg(target_arch = "x86_64")]
unsafe fn narrow_by_pairs<S: Single, const STREAM: bool>(
    to: &Block,
    [from, ..]: [&Block; 3],
    rows: usize,
    cols: usize,
) {
    let (to, from) = (*to, *from);
    // SAFETY: the contract of a `Pass`; this one is only chosen where the instruction is present.
    unsafe {
        vectorized!(S, {
            for row in 0..rows {
                let (to, from) = (to.row::<u16>(row), from.row::<f32>(row));
                macro_rules! in_software {
                    ($start:expr, $end:expr) => {
                        each_vector::<S>(
                            $end - $start,
                            #[inline(always)]
                            |at, n| store_half(true, S::load_some(from.add($start + at), n), to.add($start + at), n),
                        )
                    };
                }
                let mut done = if STREAM { to.align_offset(size_of::<S>()).min(cols) } else { 0 };
                in_software!(0, done);
                while done + 2 * S::LANES <= cols {
                    let (low, high) = (S::load(from.add(done)), S::load(from.add(done + S::LANES)));
                    if low.has_subnormal() | high.has_subnormal() {
                        in_software!(done, done + 2 * S::LANES);
                    } else if STREAM {
                        low.round_pairs(high).stream(to.add(done).cast());
                    } else {
                        low.round_pairs(high).store(to.add(done).cast());
                    }
                    done += 2 * S::LANES;
                }
                in_software!(done, cols);
            }
        });
    }
}

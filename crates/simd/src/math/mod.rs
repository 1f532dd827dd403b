//! Elementary functions, written once for both precisions and every instruction set.
//!
//! Each states its largest error in units in the last place (ULP), for results above 1e-35 (`f64`: 1e-300) in
//! magnitude; smaller results are that close in absolute terms. NaN gives NaN. The tests hold them to these bounds.

mod coefficients;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};

pub use coefficients::Coefficients;
use coefficients::NORMAL_TAIL;

use crate::{Float, Vector};

/// `ln(2)` in two parts, the first so short that its product with any exponent is exact.
const LN_2_HIGH: f64 = 0.693_359_375;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// Centres the variable of [`Coefficients::ERFC`].
const ERFC_SHIFT: f64 = 2.5;
/// The width of each piece of [`NORMAL_TAIL`].
const TAIL_PIECE: f64 = 3.0 / 16.0;

/// `e^-x` is zero from here on, and `e^x` infinite.
#[inline(always)]
fn exp_limit<V: Vector>() -> f64 {
    f64::from(V::Elem::EXPONENT_BIAS + V::Elem::FRACTION_BITS + 2) * LN_2
}

#[inline(always)]
fn polynomial<V: Vector>(x: V, coefficients: &[V::Elem]) -> V {
    let mut sum = x.constant(coefficients[0].into());
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, x.constant(coefficient.into()));
    }
    sum
}

/// Splits a bounded `x` into a whole `n` and a small `r`, with `x = n * ln(2) + r`.
#[inline(always)]
fn reduce<V: Vector>(x: V) -> (V, V) {
    // Adding this leaves no room for a fraction, and so rounds.
    let rounder = x.constant(1.5 * (1u64 << V::Elem::FRACTION_BITS) as f64);
    let n = x.mul_add(x.constant(LOG2_E), rounder) - rounder;
    (n, n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x)))
}

/// `e^r * 2^n`, for what [`reduce`] gives.
#[inline(always)]
fn exp_reduced<V: Vector>((n, r): (V, V)) -> V {
    let one = r.constant(1.0);
    polynomial(r, V::Elem::EXP).mul_add(r, one).mul_add(r, one).scale(n)
}

/// `e^x`, within 2 ULP.
#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    exp_of_negative(x.at_most(x.constant(exp_limit::<V>())))
}

/// [`exp`], one instruction shorter, for `x` that is not large and positive.
#[inline(always)]
pub fn exp_of_negative<V: Vector>(x: V) -> V {
    exp_reduced(reduce(x.at_least(x.constant(-exp_limit::<V>()))))
}

/// `2^x` for `x` that is not large and positive, within 2 ULP. It is shorter than [`exp`], for arguments that have to be
/// scaled anyway.
#[inline(always)]
pub fn exp2_of_negative<V: Vector>(x: V) -> V {
    exp2_by(x, V::Elem::EXP2)
}

/// [`exp2_of_negative`] to 12 bits, for results that are then rounded to `bf16`.
#[inline(always)]
pub fn rough_exp2_of_negative<V: Vector>(x: V) -> V {
    exp2_by(x, V::Elem::ROUGH_EXP2)
}

#[inline(always)]
fn exp2_by<V: Vector>(x: V, coefficients: &[V::Elem]) -> V {
    let x = x.at_least(x.constant(-exp_limit::<V>() * LOG2_E));
    let n = x.round();
    polynomial(x - n, coefficients).mul_add(x - n, x.constant(1.0)).scale(n)
}

/// The natural logarithm, within 2 ULP.
#[inline(always)]
pub fn log<V: Vector>(x: V) -> V {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let fraction_bits = V::Elem::FRACTION_BITS;
    let unit = (1u64 << fraction_bits) as f64;

    // Take x apart as m * 2^e with m near 1, after lifting subnormals.
    let subnormal = x.lt(x.constant_bits(1 << fraction_bits));
    let normal = (x * x.constant(unit)).select(subnormal, x);
    let bias = unit + f64::from(V::Elem::EXPONENT_BIAS);
    let bias = x.constant(bias + f64::from(fraction_bits)).select(subnormal, x.constant(bias));
    let e = (normal.shift_right(fraction_bits) | x.constant(unit)) - bias;
    let m = (normal & x.constant_bits((1 << fraction_bits) - 1)) | one;
    let high = x.constant(SQRT_2).lt(m);
    let (m, e) = ((m * x.constant(0.5)).select(high, m), (e + one).select(high, e));

    // ln(1 + f) = 2 * atanh(s) with s = f / (2 + f), and 2 * s = f - s * f leaves the leading term exact.
    let f = m - one;
    let s = f / (m + one);
    let z = s * s;
    let small = s.mul_add(z.mul_add(polynomial(z, V::Elem::LOG), f.neg()), e * x.constant(LN_2_LOW));
    let result = e.mul_add(x.constant(LN_2_HIGH), f + small);

    let not_positive = x.constant(f64::NEG_INFINITY).select(x.eq(zero), x.constant(f64::NAN));
    result.select(x.lt(x.constant(f64::INFINITY)), x).select(zero.lt(x), not_positive)
}

/// The hyperbolic tangent, within 4 ULP.
#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    // With t = e^(2|x|) - 1, which is computed without cancelling, tanh|x| = t / (t + 2).
    let one = x.constant(1.0);
    let magnitude = x.abs().at_most(x.constant(20.0));
    let (n, r) = reduce(magnitude + magnitude);
    let power = one.scale(n);
    let t = (r * r).mul_add(polynomial(r, V::Elem::EXP), r).mul_add(power, power - one);
    (t / (t + x.constant(2.0))) | (x & x.constant(-0.0))
}

/// `1 / (1 + e^-x)`, within 4 ULP.
#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    let one = x.constant(1.0);
    one / (one + exp(x.neg()))
}

/// `x * sigmoid(x)`, within 5 ULP.
#[inline(always)]
pub fn silu<V: Vector>(x: V) -> V {
    // The floor turns minus infinity into -0 rather than NaN, and bounds the exponential's argument.
    let x = x.at_least(x.constant(-exp_limit::<V>()));
    x / (x.constant(1.0) + exp_of_negative(x.neg()))
}

/// GELU in its `tanh` form, within 7 ULP. For negative `x` add `5 * |t|`, where `t` is twice the argument of `tanh`:
/// the exponential magnifies each of the five roundings in `t`.
#[inline(always)]
pub fn gelu_tanh<V: Vector>(x: V) -> V {
    const SLOPE: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    let x = x.at_least(x.constant(-100.0));
    let minus_t = (x * x).mul_add(x.constant(-SLOPE * 0.044715), x.constant(-SLOPE)) * x;
    x / (x.constant(1.0) + exp(minus_t))
}

/// `erfc(x) * e^(x^2)` for `x >= 0`, which varies slowly.
#[inline(always)]
fn scaled_erfc<V: Vector>(x: V) -> V {
    let reciprocal = x.constant(1.0) / (x + x.constant(ERFC_SHIFT));
    polynomial((x - x.constant(ERFC_SHIFT)) * reciprocal, V::Elem::ERFC) * reciprocal
}

/// The error function, within 4 ULP.
#[inline(always)]
pub fn erf<V: Vector>(x: V) -> V {
    let one = x.constant(1.0);
    let magnitude = x.abs().at_most(x.constant(6.0));
    let square = magnitude * magnitude;
    let near = magnitude.mul_add(polynomial(square, V::Elem::ERF), magnitude);
    let far = one - exp_reduced(reduce(square.neg())) * scaled_erfc(magnitude);
    near.select(magnitude.lt(one), far) | (x & x.constant(-0.0))
}

/// GELU in its exact form, within 10 ULP, far into the negative tail too.
#[inline(always)]
pub fn gelu<V: Vector>(x: V) -> V {
    if !V::LOOKS_UP {
        return gelu_by_erfc(x);
    }
    // Where a table is cheap, short polynomials by pieces take half the time. Past them the positive tail is negligible.
    let (reach, rounder) = (31.49 * TAIL_PIECE, x.constant(1.5 * (1u64 << V::Elem::FRACTION_BITS) as f64));
    let magnitude = x.abs().at_most(x.constant(reach));
    let piece = magnitude.mul_add(x.constant(1.0 / TAIL_PIECE), rounder);
    let offset = (piece - rounder).mul_add(x.constant(-TAIL_PIECE), magnitude);
    let mut minus_tail = piece.look_up(&NORMAL_TAIL[0]);
    for coefficients in &NORMAL_TAIL[1..] {
        minus_tail = minus_tail.mul_add(offset, piece.look_up(coefficients));
    }
    let (near, far) = (minus_tail.mul_add(magnitude, x.at_least(x.constant(-0.0))), x.lt(x.constant(-reach)));
    if x.mask_bits(far) == 0 { near } else { gelu_by_erfc(x).select(far, near) }
}

#[inline(always)]
fn gelu_by_erfc<V: Vector>(x: V) -> V {
    let magnitude = x.abs().at_most(x.constant((2.0 * exp_limit::<V>()).sqrt()));
    // The tail's probability holds e^(-x^2 / 2), where a rounded square would cost x^2 ULP. So the square of the upper
    // half of the bits, which is exact, is reduced on its own.
    let upper = magnitude & x.constant_bits(u64::MAX << (V::Elem::FRACTION_BITS / 2 + 1));
    let (n, r) = reduce(upper * upper * x.constant(-0.5));
    let r = ((magnitude - upper) * (magnitude + upper)).mul_add(x.constant(-0.5), r);
    let both_tails = exp_reduced((n, r)) * scaled_erfc(magnitude * x.constant(FRAC_1_SQRT_2));
    both_tails.mul_add(magnitude * x.constant(-0.5), x.at_least(x.constant(-0.0)))
}

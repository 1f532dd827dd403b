//! The real functions that the standard library lacks, in forms that lose no accuracy to cancellation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

pub fn sigmoid(x: f64) -> f64 {
    // The exponent is never positive, so that the tail does not end early by overflow.
    let e = (-x.abs()).exp();
    if x < 0.0 { e / (1.0 + e) } else { 1.0 / (1.0 + e) }
}

pub fn silu(x: f64) -> f64 {
    gated(x, sigmoid(x))
}

/// `1 + erf(z)` is `erfc(-z)`, which keeps its digits where `erf` is close to -1.
pub fn gelu(x: f64) -> f64 {
    // What rounding takes from `z` would be magnified by `2 * z^2` in the tail, so it is put back to first order.
    const FRAC_1_SQRT_2_REST: f64 = -4.833646656726457e-17;
    let z = -x * FRAC_1_SQRT_2;
    let lost = (-x).mul_add(FRAC_1_SQRT_2, -z) - x * FRAC_1_SQRT_2_REST;
    let slope = std::f64::consts::FRAC_2_SQRT_PI * (-z * z).exp();
    let correction = if x.is_finite() { lost * slope } else { 0.0 };
    gated(x, (libm::erfc(z) - correction) / 2.0)
}

/// `(1 + tanh(z)) / 2` is `sigmoid(2 * z)`.
pub fn gelu_tanh(x: f64) -> f64 {
    gated(x, sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)))
}

/// `x * gate`, and its limit at minus infinity, where the gate is 0.
fn gated(x: f64, gate: f64) -> f64 {
    if x == f64::NEG_INFINITY { -0.0 } else { x * gate }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// The sum, with the rounding errors carried along (Neumaier), so that long `f64` sums can be judged too.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    rounded: f64,
    lost: f64,
}

impl Sum {
    pub fn of(values: impl IntoIterator<Item = f64>) -> f64 {
        values.into_iter().fold(Self::default(), Self::plus).total()
    }

    #[must_use]
    pub fn plus(self, x: f64) -> Self {
        let rounded = self.rounded + x;
        let (large, small) = if self.rounded.abs() >= x.abs() { (self.rounded, x) } else { (x, self.rounded) };
        Self { rounded, lost: self.lost + ((large - rounded) + small) }
    }

    pub fn total(self) -> f64 {
        if self.rounded.is_finite() { self.rounded + self.lost } else { self.rounded }
    }
}

/// The softmax of `scores`, or its logarithm. NaN, plus infinity or only minus infinity make it all NaN by themselves.
pub fn softmax(scores: &[f64], log: bool) -> Vec<f64> {
    let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total = Sum::of(scores.iter().map(|score| (score - highest).exp()));
    scores
        .iter()
        .map(|score| if log { score - highest - total.ln() } else { (score - highest).exp() / total })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_have_their_limits_at_infinity() {
        for function in [silu, gelu, gelu_tanh] {
            assert_eq!(function(f64::NEG_INFINITY).to_bits(), (-0.0f64).to_bits());
            assert_eq!(
                [function(f64::INFINITY), function(f64::MAX), function(f64::MIN)],
                [f64::INFINITY, f64::MAX, 0.0]
            );
            assert!(function(f64::NAN).is_nan());
        }
    }

    #[test]
    fn gelu_is_accurate_in_the_negative_tail() {
        // From the Taylor series of the normal distribution, summed with 600 digits.
        for (x, exact) in
            [(-1.0, -0.15865525393145705), (-10.0, -7.619853024160526e-23), (-30.0, -1.472014178144456e-196)]
        {
            assert!((gelu(x) / exact - 1.0).abs() <= 2.0 * f64::EPSILON, "gelu({x}) = {}", gelu(x));
        }
    }

    #[test]
    fn sums_keep_small_terms_and_infinities() {
        assert_eq!(Sum::of([1e20, 1.0, -1e20]), 1.0);
        assert_eq!(Sum::of([1.0, f64::INFINITY, 1.0]), f64::INFINITY);
    }
}

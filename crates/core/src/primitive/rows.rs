//! Primitives that work along the last axis, one row at a time.
//!
//! Their float operands are either all `f64`, or any mix of `f32`, `f16` and `bf16`, which is computed in `f32`.

use super::Operand;

/// Which statistics a [`Normalize`] removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Norm {
    /// `x / sqrt(mean(x^2) + epsilon)`.
    Rms,
    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`, with the biased variance.
    Layer,
}

/// An addition fused in front of a [`Normalize`].
#[derive(Clone, Debug)]
pub struct Residual {
    /// What is added to the input.
    pub addend: Operand,
    /// Receives the sum. What is normalised is the sum before it is rounded to this operand's type.
    pub sum: Operand,
}

/// `output = norm(input) * weight + bias`. All operands have one shape, and an output may be the input or the addend.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Normalize {
    pub norm: Norm,
    pub epsilon: f64,
    pub output: Operand,
    pub input: Operand,
    pub residual: Option<Residual>,
    pub weight: Option<Operand>,
    pub bias: Option<Operand>,
}

/// Softmax or its logarithm. A row that holds NaN or plus infinity, or only minus infinity, becomes NaN
/// wherever it is seen.
#[derive(Clone, Debug)]
pub struct Softmax {
    /// Whether the result is the logarithm.
    pub log: bool,
    /// Whether row `i` of each `[m, n]` matrix, where `m <= n`, sees only its first `n - m + i + 1` values. The others
    /// have no effect whatever they hold, and come out as 0, or minus infinity with `log`.
    pub causal: bool,
    /// It has the input's shape, and may be the input.
    pub output: Operand,
    /// The scores.
    pub input: Operand,
}

/// Which two of a head's first `r` values a [`Rotary`] turns together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// Values `i` and `i + r / 2`, as in GPT-NeoX and in Llama checkpoints made for `transformers`.
    Halves,
    /// Values `2 * i` and `2 * i + 1`, as in GPT-J.
    Adjacent,
}

/// Rotary position embedding: pair `i`, `(x, y)`, becomes `(x * cos - y * sin, y * cos + x * sin)`. Values after the
/// first `r` are copied. A bad position is reported before anything is written.
#[derive(Clone, Debug)]
pub struct Rotary {
    /// Which values form a pair.
    pub pairing: Pairing,
    /// It has the input's shape, and may be the input.
    pub output: Operand,
    /// `[batch, tokens, heads, d]`.
    pub input: Operand,
    /// `[batch, tokens]`: rows of the tables.
    pub positions: Operand,
    /// `[positions, r / 2]`, where `r <= d`.
    pub cos: Operand,
    /// As `cos`.
    pub sin: Operand,
}

/// Draws one token per row of logits. Every operand but `logits` has shape `[rows]`.
///
/// NaN logits count as minus infinity. Tokens are ranked by logit, and equal ones by index. The first-ranked token is
/// the answer if the temperature is 0 or its logit is not finite. Otherwise:
/// 1. each token weighs `exp((logit - highest) / temperature)`;
/// 2. the `top_k` first-ranked are kept;
/// 3. of those, the fewest first-ranked (at least one) that hold `top_p` of their weight are kept;
/// 4. going through the kept ones in index order, the answer is the first at which the running weight exceeds
///    [`uniform(seed, step)`](Self::uniform) times their total.
///
/// A setting out of range is an [`Argument`](crate::ErrorKind::Argument) error, reported before anything is written.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Integers wide enough for any token.
    pub output: Operand,
    /// `[rows, tokens]` floats, with at least one token.
    pub logits: Operand,
    /// Floats, finite and at least 0.
    pub temperature: Operand,
    /// Integers, at least 0. Zero keeps every token.
    pub top_k: Operand,
    /// Floats in `0..=1`. One keeps every token.
    pub top_p: Operand,
    /// Integers, taken as `u64`.
    pub seed: Operand,
    /// Integers, taken as `u64`: which of the seed's numbers to use.
    pub step: Operand,
}

impl Sample {
    /// Number `step` of the sequence that `seed` names, in `0..1`. It is SplitMix64 from a scrambled seed, so that
    /// every device draws alike and nearby seeds are unrelated.
    pub fn uniform(seed: u64, step: u64) -> f64 {
        fn mix(x: u64) -> u64 {
            let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            x ^ (x >> 31)
        }
        let state = mix(seed).wrapping_add(step.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (mix(state) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Checks one row's settings against the ranges given above.
    pub fn check_settings(temperature: f64, top_k: f64, top_p: f64) -> crate::Result<()> {
        use crate::ensure;
        let valid = temperature.is_finite() && temperature >= 0.0;
        ensure!(valid, Argument, "expected a finite temperature of at least 0, got {temperature}");
        ensure!(top_k >= 0.0, Argument, "expected a top-k of at least 0, got {top_k}");
        ensure!((0.0..=1.0).contains(&top_p), Argument, "expected a top-p in 0..=1, got {top_p}");
        Ok(())
    }
}

//! The values that cases are run on.

use fastrand::Rng;
use polykern::{Complex64, DType, Scalar};

use crate::array::Array;

/// A seeded source of operands.
pub struct Data {
    pub rng: Rng,
}

impl Data {
    /// Seeded by a case's name (FNV-1a), so that adding a case changes the data of no other.
    pub fn named(name: &str) -> Self {
        let seed = name
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { rng: Rng::with_seed(seed) }
    }

    pub fn number(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.f64()
    }

    pub fn between(&mut self, dtype: DType, shape: &[usize], low: f64, high: f64) -> Array {
        Array::from_fn(dtype, shape, |_| self.number(low, high))
    }

    /// Floats in `-1..1`.
    pub fn floats(&mut self, dtype: DType, shape: &[usize]) -> Array {
        self.between(dtype, shape, -1.0, 1.0)
    }

    /// Floats, or both parts of complex numbers, in `-1..1`.
    pub fn values(&mut self, dtype: DType, shape: &[usize]) -> Array {
        Array::from_fn(dtype, shape, |_| Complex64::new(self.number(-1.0, 1.0), self.number(-1.0, 1.0)))
    }

    /// A number of magnitude 1 that `dtype` can hold.
    pub fn direction(&mut self, dtype: DType) -> Complex64 {
        let angle = self.number(0.0, std::f64::consts::TAU);
        if dtype.is_complex() { Complex64::cis(angle) } else { angle.cos().signum().into() }
    }

    /// Random bit patterns, which as floats include subnormals and NaN with payloads.
    pub fn bits(&mut self, dtype: DType, shape: &[usize]) -> Array {
        Array::from_words(dtype, shape, || self.rng.u64(..))
    }

    /// Floats and complex parts in `-4..4`, and integers and bools over their whole range.
    pub fn ordinary(&mut self, dtype: DType, shape: &[usize]) -> Array {
        if dtype.is_complex() {
            Array::from_fn(dtype, shape, |_| Complex64::new(self.number(-4.0, 4.0), self.number(-4.0, 4.0)))
        } else if dtype.is_float() {
            self.between(dtype, shape, -4.0, 4.0)
        } else {
            self.bits(dtype, shape)
        }
    }

    /// Integers in `0..limit`.
    pub fn indices(&mut self, dtype: DType, shape: &[usize], limit: usize) -> Array {
        Array::from_fn(dtype, shape, |_| self.rng.u64(..limit as u64))
    }

    /// The numbers in `0..len`, in a random order.
    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        self.rng.shuffle(&mut order);
        order
    }
}

/// The values at which arithmetic, rounding and conversions change their behaviour, as `dtype` holds them.
pub fn edge_values(dtype: DType) -> Array {
    let power = |exponent| 2f64.powi(exponent);
    let mut magnitudes = vec![0.0, 0.49999997, 0.5, 1.0, 1.5, 2.5, 127.5, 255.5, 3e38, 1e300, f64::INFINITY, f64::NAN];
    // The limits of each float type, and the first values that round past them.
    magnitudes.extend([65504.0, 65519.0, 65520.0, f32::MAX.into(), f64::MAX, f64::MIN_POSITIVE, f64::from_bits(1)]);
    magnitudes.extend([-149, -133, -126, -25, -24, -14, 7, 8, 15, 16, 31, 32, 63, 64].map(power));
    // Ties for `bf16` and `f16`, values just past them that rounding twice gets wrong, and the last odd integers.
    magnitudes.extend([-8, -11].into_iter().flat_map(|tie| [1.0 + power(tie), 1.0 + power(tie) + power(-40)]));
    magnitudes.extend([1.0 + 3.0 * power(-8), power(23) - 0.5, power(23) + 1.0, power(52) + 1.0]);

    let mut integers = vec![0, 1, 2, 3, (1 << 24) + 1, (1 << 24) + (1 << 16) + 1, (1 << 53) + 1];
    integers.extend([7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|bits| [1i64 << bits, !(-1 << bits)]));

    let values: Vec<Scalar> = if dtype.is_complex() {
        magnitudes.iter().flat_map(|&x| [Complex64::new(x, -1.5).into(), Complex64::new(0.0, -x).into()]).collect()
    } else if dtype.is_float() {
        magnitudes.iter().flat_map(|&x| [x.into(), (-x).into()]).collect()
    } else {
        integers.iter().flat_map(|&x| [x.into(), x.wrapping_neg().into()]).collect()
    };
    Array::vector(dtype, &values)
}

/// Two vectors that together hold every ordered pair of an edge value of `first` and one of `second`.
pub fn edge_pairs(first: DType, second: DType) -> [Array; 2] {
    let (a, b) = (edge_values(first), edge_values(second));
    let shape = [a.len() * b.len()];
    [Array::from_fn(first, &shape, |i| a.get(i / b.len())), Array::from_fn(second, &shape, |i| b.get(i % b.len()))]
}

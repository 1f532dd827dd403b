//! Comparing a device's results with the reference's.

use polykern::{Complex64, DType, Scalar};

use crate::Failure;
use crate::array::Array;
use crate::precision::Precision;
use crate::problem::Expectation;

pub fn compare(expectation: &Expectation, outputs: &[Array], expected: &[Array]) -> Result<(), Failure> {
    for (number, (got, expected)) in outputs.iter().zip(expected).enumerate() {
        if got.dtype() == expected.dtype() && got.bytes() == expected.bytes() {
            continue;
        }
        let inexact = got.dtype().is_float() || got.dtype().is_complex();
        let pairs = |i| parts(got.get(i)).into_iter().zip(parts(expected.get(i)));
        let agrees = |i| match expectation {
            Expectation::Exact if inexact => {
                pairs(i).all(|(a, b)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan())
            }
            Expectation::Within(bounds) if inexact => {
                pairs(i).all(|(a, b)| within(a, b, bounds[number][i], got.dtype()))
            }
            _ => got.element_bytes(i) == expected.element_bytes(i),
        };
        let mut wrong = (0..got.len()).filter(|&i| !agrees(i));
        let Some(first) = wrong.next() else { continue };
        let bound = match expectation {
            Expectation::Within(bounds) => format!("within {:.1e}", bounds[number][first]),
            _ => "exactly".into(),
        };
        return Err(Failure::WrongValue(format!(
            "output {number} at {:?}: expected {} {bound}, got {}; {} of {} are wrong",
            index_of(first, got.shape()),
            expected.get(first),
            got.get(first),
            wrong.count() + 1,
            got.len()
        )));
    }
    Ok(())
}

fn parts(value: Scalar) -> [f64; 2] {
    let value: Complex64 = value.to();
    [value.re, value.im]
}

/// Whether some number within `bound` of the exact result becomes `got` when it is stored as `dtype`.
fn within(got: f64, expected: f64, bound: f64, dtype: DType) -> bool {
    if !expected.is_finite() {
        return got == expected || got.is_nan() && expected.is_nan();
    }
    let slack = match Precision::of(dtype) {
        // A bound that came from an infinite operand says nothing, and must not excuse everything.
        _ if bound == 0.0 || !bound.is_finite() => 0.0,
        // The reference has no digits to spare here, so it may be as far off as the device.
        Precision::Double => 2.0 * bound,
        Precision::Single => bound + Precision::Single.unit() * expected.abs(),
    };
    let stored = |value: f64| Scalar::from(value).cast(dtype.real()).to::<f64>();
    (stored(expected - slack)..=stored(expected + slack)).contains(&got)
}

fn index_of(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (i, len) in index.iter_mut().zip(shape).rev() {
        (*i, position) = (position % len, position / len);
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_16_bit_result_must_be_rounded_to_nearest() {
        let (below, above) = (1.0, 1.0 + 2f64.powi(-7));
        assert!(within(above, 1.007, 1e-6, DType::BF16));
        assert!(!within(below, 1.007, 1e-6, DType::BF16));
        let tie = (below + above) / 2.0;
        assert!(within(below, tie, 1e-6, DType::BF16) && within(above, tie, 1e-6, DType::BF16));
    }

    #[test]
    fn no_bound_excuses_nan_or_infinity() {
        for bound in [1.0, f64::INFINITY, f64::NAN] {
            assert!(!within(f64::NAN, 1.0, bound, DType::F32) && !within(1.0, f64::NAN, bound, DType::F32));
            assert!(!within(f64::INFINITY, 1.0, bound, DType::F32));
            assert!(!within(f64::NEG_INFINITY, f64::INFINITY, bound, DType::F32));
            assert!(within(f64::NAN, f64::NAN, bound, DType::F32));
        }
    }
}

use polykern::ops::{Normalize, Rope, Softmax};
use polykern::{DType, Operator, Pairing, Result};

use crate::support::{assert_close, on_each_device, seeded, vector};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn normalised(x: &[f64], width: usize, centred: bool, epsilon: f64) -> Vec<f64> {
    let row = |row: &[f64]| {
        let mean = if centred { row.iter().sum::<f64>() / width as f64 } else { 0.0 };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
        Vec::from_iter(row.iter().map(|x| (x - mean) / (variance + epsilon).sqrt()))
    };
    x.chunks(width).flat_map(row).collect()
}

/// `x` combined with `other`, which is repeated as often as needed.
fn zip(x: &[f64], other: &[f64], combine: fn(f64, f64) -> f64) -> Vec<f64> {
    x.iter().zip(other.iter().cycle()).map(|(&a, &b)| combine(a, b)).collect()
}

#[test]
fn rms_norm_and_layer_norm() -> Result<()> {
    on_each_device(|device| {
        let (x, values) = seeded(device, 1, &[3, 21])?;
        let ((weight, weights), (bias, biases)) = (seeded(device, 2, &[21])?, seeded(device, 3, &[21])?);
        let [rms, layer] = [false, true].map(|centred| normalised(&values, 21, centred, 0.25));

        assert_close(&Normalize::rms(0.25).call(&[&x])?, &[3, 21], &rms);
        assert_close(&polykern::rms_norm(&x, &weight, 0.25)?, &[3, 21], &zip(&rms, &weights, |y, w| y * w));
        assert_close(&Normalize::layer(0.25).bias().call(&[&x, &bias])?, &[3, 21], &zip(&layer, &biases, |y, b| y + b));
        let affine = zip(&zip(&layer, &weights, |y, w| y * w), &biases, |y, b| y + b);
        assert_close(&polykern::layer_norm(&x, &weight, &bias, 0.25)?, &[3, 21], &affine);
        Ok(())
    })
}

#[test]
fn a_fused_residual_gives_the_norm_and_the_sum() -> Result<()> {
    on_each_device(|device| {
        let ((mut x, values), (addend, addends)) = (seeded(device, 1, &[3, 21])?, seeded(device, 2, &[3, 21])?);
        let (weight, weights) = seeded(device, 3, &[21])?;
        let sums = zip(&values, &addends, |x, addend| x + addend);
        let expected = zip(&normalised(&sums, 21, false, 1e-5), &weights, |y, w| y * w);

        let [y, sum] = polykern::add_rms_norm(&x, &addend, &weight, 1e-5)?;
        assert_close(&y, &[3, 21], &expected);
        assert_close(&sum, &[3, 21], &sums);

        let mut y = device.zeros(DType::F32, [3, 21])?;
        Normalize::rms(1e-5).residual().weight().in_place().call_into(&mut [&mut y, &mut x], &[&addend, &weight])?;
        assert_close(&y, &[3, 21], &expected);
        assert_close(&x, &[3, 21], &sums);
        Ok(())
    })
}

#[test]
fn softmax_along_each_axis() -> Result<()> {
    on_each_device(|device| {
        let x = device.tensor(&[1.0f32, 3.0, 4.0, 1.0, 1.0, 6.0].map(f32::ln), [2, 3])?;
        let along_rows = [0.125, 0.375, 0.5, 0.125, 0.125, 0.75];
        let along_columns = [0.5, 0.75, 0.4, 0.5, 0.25, 0.6];
        for (axis, expected) in [(-1, along_rows), (0, along_columns)] {
            assert_close(&polykern::softmax(&x, axis)?, &[2, 3], &expected);
            assert_close(&polykern::log_softmax(&x, axis)?, &[2, 3], &expected.map(f64::ln));
        }
        Ok(())
    })
}

#[test]
fn softmax_of_extreme_rows() -> Result<()> {
    on_each_device(|device| {
        let x = device.tensor(&[1e4, 1e4, -INF, -1e4, NAN, 0.0, INF, 0.0, -INF, -INF].map(|x| x as f32), [5, 2])?;
        assert_close(&polykern::softmax(&x, 1)?, &[5, 2], &[0.5, 0.5, 0.0, 1.0, NAN, NAN, NAN, NAN, NAN, NAN]);
        assert_close(&polykern::log_softmax(&vector(device, &[0.0f32, -1e4])?, 0)?, &[2], &[0.0, -1e4]);
        Ok(())
    })
}

#[test]
fn causal_softmax_takes_the_queries_as_the_last_keys() -> Result<()> {
    on_each_device(|device| {
        let x = device.tensor(&[2.0, 2.0, f32::NAN, 5.0, 5.0, 5.0], [2, 3])?;
        let expected = [0.5, 0.5, 0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0];
        assert_close(&Softmax::causal().call(&[&x])?, &[2, 3], &expected);
        assert_close(&Softmax::causal().log().call(&[&x])?, &[2, 3], &expected.map(f64::ln));
        Ok(())
    })
}

#[test]
fn rope_turns_each_pair_by_its_position_times_its_frequency() -> Result<()> {
    let frequencies = polykern::rope_frequencies(4, 100.0);
    assert_eq!(frequencies, [1.0, 0.1]);
    on_each_device(|device| {
        let [cos, sin] = polykern::rope_tables(device, 8, &frequencies)?;
        let (shape, positions) = ([2, 2, 3, 5], [7u32, 0, 3, 4]);
        let at = device.tensor(&positions, [2, 2])?;
        for (pairing, pairs) in [(Pairing::Halves, [(0, 2), (1, 3)]), (Pairing::Adjacent, [(0, 1), (2, 3)])] {
            let (mut x, mut expected) = seeded(device, 1, &shape)?;
            for (number, head) in expected.chunks_mut(5).enumerate() {
                for ((i, j), frequency) in pairs.into_iter().zip(&frequencies) {
                    let (sin, cos) = (f64::from(positions[number / 3]) * frequency).sin_cos();
                    (head[i], head[j]) = (head[i] * cos - head[j] * sin, head[j] * cos + head[i] * sin);
                }
            }
            assert_close(&polykern::rope(&x, &at, &cos, &sin, pairing)?, &shape, &expected);
            let second = polykern::rope(&x.select(0, 1)?, &at.select(0, 1)?, &cos, &sin, pairing)?;
            assert_close(&second, &shape[1..], &expected[30..]);
            Rope(pairing).in_place().call_into(&mut [&mut x], &[&at, &cos, &sin])?;
            assert_close(&x, &shape, &expected);
        }
        Ok(())
    })
}

//! Plain serial loops that the contestants' results are held against.

use anyhow::{Result, ensure};

use super::matrices::{Csr, Entry};

/// Of the sum of the terms' magnitudes. Wide enough for any order of summation, and too narrow for f32.
const ROUNDING: f64 = 1e-12;

/// A dense matrix by rows, with the sum of the magnitudes of the terms behind each element.
pub struct Bounded {
    pub values: Vec<f64>,
    magnitudes: Vec<f64>,
}

impl Bounded {
    pub fn exact(values: &[f64]) -> Self {
        Self { values: values.to_vec(), magnitudes: values.iter().map(|value| value.abs()).collect() }
    }

    /// `a` times this matrix, which has `width` columns.
    pub fn multiplied_by(&self, a: &Csr, width: usize) -> Self {
        let multiply = |x: &[f64], map: fn(f64) -> f64| {
            let mut y = vec![0.0; a.rows() * width];
            for (row, sums) in y.chunks_exact_mut(width).enumerate() {
                for (column, value) in a.row(row) {
                    sums.iter_mut().zip(&x[column * width..]).for_each(|(sum, x)| *sum += map(value) * x);
                }
            }
            y
        };
        Self { values: multiply(&self.values, |value| value), magnitudes: multiply(&self.magnitudes, f64::abs) }
    }

    /// `left` times the transpose of `right`, which both have `width` columns, at the entries of `a`.
    pub fn sampled(a: &Csr, left: &[f64], right: &[f64], width: usize) -> Self {
        let sums = |(row, column, _): Entry| {
            let terms = left[row as usize * width..][..width].iter().zip(&right[column as usize * width..]);
            terms.fold((0.0, 0.0), |(sum, magnitude), (l, r)| (sum + l * r, magnitude + (l * r).abs()))
        };
        let (values, magnitudes) = a.all_entries().map(sums).unzip();
        Self { values, magnitudes }
    }

    pub fn verify(&self, values: &[f64]) -> Result<()> {
        ensure!(values.len() == self.values.len(), "{} elements came for {}", values.len(), self.values.len());
        for (index, ((value, expected), magnitude)) in values.iter().zip(&self.values).zip(&self.magnitudes).enumerate()
        {
            ensure!((value - expected).abs() <= ROUNDING * magnitude, "element {index} is {value}, not {expected}");
        }
        Ok(())
    }
}

pub fn product(a: &Csr, x: &[f64]) -> Vec<f64> {
    (0..a.rows()).map(|row| a.row(row).map(|(column, value)| value * x[column]).sum()).collect()
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

pub fn norm(x: &[f64]) -> f64 {
    dot(x, x).sqrt()
}

pub fn distance(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt()
}

/// Where `iterations` steps of conjugate gradients for `b` lead from zero.
pub fn cg(a: &Csr, b: Vec<f64>, iterations: usize) -> Vec<f64> {
    let (mut x, mut direction, mut residual) = (vec![0.0; b.len()], b.clone(), b);
    for _ in 0..iterations {
        let (image, rho) = (product(a, &direction), dot(&residual, &residual));
        let alpha = rho / dot(&direction, &image);
        x.iter_mut().zip(&direction).for_each(|(x, direction)| *x += alpha * direction);
        residual.iter_mut().zip(&image).for_each(|(residual, image)| *residual -= alpha * image);
        let beta = dot(&residual, &residual) / rho;
        direction.iter_mut().zip(&residual).for_each(|(direction, residual)| *direction = residual + beta * *direction);
    }
    x
}

/// Solves with the ILU(0) of `a`, which has its whole diagonal. For a positive definite matrix that is also IC(0).
pub fn apply_ilu0(a: &Csr, mut x: Vec<f64>) -> Vec<f64> {
    let mut factors = a.clone();
    let mut pivots = Vec::with_capacity(a.rows());
    // Fill-in lands here too, but a row reads back only the columns that it first wrote.
    let mut dense = vec![0.0; a.width];
    for row in 0..a.rows() {
        a.row(row).for_each(|(column, value)| dense[column] = value);
        for (earlier, _) in a.row(row).take_while(|&(column, _)| column < row) {
            dense[earlier] /= pivots[earlier];
            let multiplier = dense[earlier];
            x[row] -= multiplier * x[earlier];
            factors.row(earlier).rev().take_while(|&(column, _)| column > earlier).for_each(|(column, value)| {
                dense[column] -= multiplier * value;
            });
        }
        pivots.push(dense[row]);
        a.span(row).for_each(|entry| factors.values[entry] = dense[a.columns[entry] as usize]);
    }
    for row in (0..a.rows()).rev() {
        let later = factors.row(row).filter(|&(column, _)| column > row).map(|(column, value)| value * x[column]);
        x[row] = (x[row] - later.sum::<f64>()) / pivots[row];
    }
    x
}

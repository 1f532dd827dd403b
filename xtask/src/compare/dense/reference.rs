//! Single elements of each operator's result, in plain f64. They judge Polykern and the peers alike.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::case::{Attention, Axis, Matmul, Matrix, MatrixOp, Problem, Rope, Weights};
use super::inputs::Inputs;

pub enum Expected {
    Near(f64),
    /// The result is an index, and any of these is right.
    OneOf(Vec<usize>),
}

pub fn output_count(problem: Problem) -> usize {
    match problem {
        Problem::Matmul(Matmul { batch, m, n, .. }) => batch * m * n,
        Problem::Attention(Attention { heads, queries, dim, .. }) => heads * queries * dim,
        Problem::Rope(Rope { tokens, heads, dim, .. }) => tokens * heads * dim,
        Problem::Matrix(Matrix { op, rows, columns }) => match op {
            MatrixOp::Sum { axis: Axis::All } => 1,
            MatrixOp::Sum { axis: Axis::First } => columns,
            MatrixOp::Sum { axis: Axis::Last } | MatrixOp::Argmax | MatrixOp::Sample { .. } => rows,
            MatrixOp::Gather { count } => count * columns,
            _ => rows * columns,
        },
    }
}

/// The result at a row-major `index`.
pub fn element(problem: Problem, inputs: &Inputs, index: usize) -> Expected {
    match problem {
        Problem::Matmul(shape) => Expected::Near(matmul(shape, inputs, index)),
        Problem::Attention(shape) => Expected::Near(attention(shape, inputs, index)),
        Problem::Rope(shape) => Expected::Near(rope(shape, inputs, index)),
        Problem::Matrix(shape) => matrix_operator(shape, inputs, index),
    }
}

fn matmul(Matmul { m, n, k, x_stride, weights, bias_gelu, .. }: Matmul, inputs: &Inputs, index: usize) -> f64 {
    let (x, w) = (inputs.get("x"), inputs.get("w"));
    let (matrix, row, column) = (index / (m * n), index / n, index % n);
    let weight = |i| w.at(matrix * n * k + if weights == Weights::Plain { i * n + column } else { column * k + i });
    let sum: f64 = (0..k).map(|i| x.at(row * x_stride + i) * weight(i)).sum();
    if bias_gelu { gelu(sum + inputs.get("bias").at(column)) } else { sum }
}

fn attention(Attention { heads, kv_heads, dim, queries, keys, .. }: Attention, inputs: &Inputs, index: usize) -> f64 {
    let (q, k, v) = (inputs.get("q"), inputs.get("k"), inputs.get("v"));
    let (row, feature) = (index / dim, index % dim);
    let first_key = row / queries / (heads / kv_heads) * keys;
    let visible = first_key..=first_key + keys - queries + row % queries;
    let score = |key| (0..dim).map(|i| q.at(row * dim + i) * k.at(key * dim + i)).sum::<f64>() / (dim as f64).sqrt();
    let weights = softmax(visible.clone().map(score));
    visible.zip(weights).map(|(key, weight)| weight * v.at(key * dim + feature)).sum()
}

fn rope(Rope { heads, dim, first_position, base, interleaved, .. }: Rope, inputs: &Inputs, index: usize) -> f64 {
    let (x, feature, half) = (inputs.get("x"), index % dim, dim / 2);
    let (pair, is_second, gap) =
        if interleaved { (feature / 2, feature % 2 == 1, 1) } else { (feature % half, feature >= half, half) };
    let position = first_position + index / (heads * dim);
    let (sin, cos) = (position as f64 * base.powf(-(pair as f64) / half as f64)).sin_cos();
    x.at(index) * cos + sin * if is_second { x.at(index - gap) } else { -x.at(index + gap) }
}

fn matrix_operator(Matrix { op, rows, columns }: Matrix, inputs: &Inputs, index: usize) -> Expected {
    let x = inputs.get("x");
    let (row, column) = (index / columns, index % columns);
    let row_of_x = |row: usize| (0..columns).map(move |column| x.at(row * columns + column));
    let normalised = |centre: f64, epsilon: f64| {
        let variance = row_of_x(row).map(|value| (value - centre).powi(2)).sum::<f64>() / columns as f64;
        (x.at(index) - centre) / (variance + epsilon).sqrt() * inputs.get("weight").at(column)
    };
    Expected::Near(match op {
        MatrixOp::Softmax => softmax(row_of_x(row))[column],
        MatrixOp::LayerNorm { epsilon } => {
            normalised(row_of_x(row).sum::<f64>() / columns as f64, epsilon) + inputs.get("bias").at(column)
        }
        MatrixOp::RmsNorm { epsilon } => normalised(0.0, epsilon),
        MatrixOp::AddRmsNorm { epsilon } => {
            let sum = |index| x.at(index) + inputs.get("other").at(index);
            let squares = (row * columns..).take(columns).map(|index| sum(index).powi(2)).sum::<f64>();
            sum(index) / (squares / columns as f64 + epsilon).sqrt() * inputs.get("weight").at(column)
        }
        MatrixOp::Swiglu => x.at(index) / (1.0 + (-x.at(index)).exp()) * inputs.get("other").at(index),
        MatrixOp::Gelu => gelu(x.at(index)),
        MatrixOp::Transpose => x.at(index % rows * columns + index / rows),
        MatrixOp::Add => x.at(index) + inputs.get("other").at(index),
        MatrixOp::ScaleShift => x.at(index) * inputs.get("weight").at(column) + inputs.get("bias").at(row),
        MatrixOp::Cast | MatrixOp::Copy => x.at(index),
        MatrixOp::Sum { axis: Axis::First } => (0..rows).map(|row| x.at(row * columns + index)).sum(),
        MatrixOp::Sum { axis: Axis::Last } => row_of_x(index).sum(),
        MatrixOp::Sum { axis: Axis::All } => (0..rows).flat_map(row_of_x).sum(),
        MatrixOp::Gather { .. } => x.at(inputs.get("ids").at(row) as usize * columns + column),
        MatrixOp::Argmax => return Expected::OneOf(likeliest(row_of_x(index), 1, 1.0)),
        MatrixOp::Sample { temperature, top_k, top_p } => {
            return Expected::OneOf(likeliest(row_of_x(index).map(|logit| logit / temperature), top_k, top_p));
        }
    })
}

/// The tokens that top-k and top-p may keep. Applying top-p to the whole vocabulary gives the larger set, which
/// admits both of the orders that libraries use.
fn likeliest(logits: impl Iterator<Item = f64>, top_k: usize, top_p: f64) -> Vec<usize> {
    let mut tokens: Vec<(usize, f64)> = softmax(logits).into_iter().enumerate().collect();
    tokens.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
    if top_k > 0 {
        tokens.truncate(top_k);
    }
    let (mut kept, mut mass) = (Vec::new(), 0.0);
    for (token, probability) in tokens {
        kept.push(token);
        mass += probability;
        if mass > top_p + 1e-3 {
            break;
        }
    }
    kept
}

/// The inputs are small, so f64 needs no guard against overflow.
fn softmax(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let powers: Vec<f64> = scores.map(f64::exp).collect();
    let total: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / total).collect()
}

fn gelu(x: f64) -> f64 {
    x / 2.0 * (1.0 + erf(x / SQRT_2))
}

/// Sums the series `2/√π exp(-x²) Σ 2ⁿ x²ⁿ⁺¹ / (2n+1)!!`, whose terms all have one sign.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let series = (1..200).rev().fold(1.0, |tail, n| 1.0 + tail * 2.0 * x * x / f64::from(2 * n + 1));
    FRAC_2_SQRT_PI * (-x * x).exp() * x * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn erf_matches_known_values() {
        for (x, expected) in [(0.0, 0.0), (1.0, 0.842_700_792_949_715), (-2.0, -0.995_322_265_018_953), (9.0, 1.0)] {
            assert!((erf(x) - expected).abs() < 1e-13, "erf({x}) is {}", erf(x));
        }
    }
}

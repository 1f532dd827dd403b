//! Normalisation, softmax and rotary embedding. Each reads a whole row before it writes, so it can work in place.

use polykern_core::Result;
use polykern_core::primitive::{Norm, Normalize, Pairing, Rotary, Softmax};

use crate::array::{Launch, indices};
use crate::functions::{self, Sum};

pub fn normalize(normalize: &Normalize, launch: &Launch) {
    let (output, input) = (launch.array(&normalize.output), launch.array(&normalize.input));
    let (weight, bias) = (launch.optional(&normalize.weight), launch.optional(&normalize.bias));
    let (rows, width) = input.rows_and_width();

    for row in indices(rows) {
        let mut x = input.row(&row);
        if let Some(residual) = &normalize.residual {
            x.iter_mut().zip(launch.array(&residual.addend).row(&row)).for_each(|(x, addend)| *x += addend);
            launch.array(&residual.sum).set_row(&row, &x);
        }
        if normalize.norm == Norm::Layer {
            let mean = Sum::of(x.iter().copied()) / width as f64;
            x.iter_mut().for_each(|x| *x -= mean);
        }
        // Squares are taken relative to the largest value, so that they stay in range.
        let unit = x.iter().map(|x| x.abs()).filter(|x| x.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
        let root_mean_square = unit * (Sum::of(x.iter().map(|x| (x / unit).powi(2))) / width as f64).sqrt();
        let spread = root_mean_square.hypot(normalize.epsilon.sqrt());
        x.iter_mut().for_each(|x| *x /= spread);
        if let Some(weight) = weight {
            x.iter_mut().zip(weight.row(&row)).for_each(|(x, weight)| *x *= weight);
        }
        if let Some(bias) = bias {
            x.iter_mut().zip(bias.row(&row)).for_each(|(x, bias)| *x += bias);
        }
        output.set_row(&row, &x);
    }
}

pub fn softmax(softmax: &Softmax, launch: &Launch) {
    let (output, input) = (launch.array(&softmax.output), launch.array(&softmax.input));
    let (rows, n) = input.rows_and_width();

    for row in indices(rows) {
        let seen = match (rows, &*row) {
            ([.., m], [.., i]) if softmax.causal => n - m + i + 1,
            _ => n,
        };
        let mut result = functions::softmax(&input.row(&row)[..seen], softmax.log);
        result.resize(n, if softmax.log { f64::NEG_INFINITY } else { 0.0 });
        output.set_row(&row, &result);
    }
}

pub fn rotary(rotary: &Rotary, launch: &Launch) -> Result<()> {
    let [output, input, positions] = [&rotary.output, &rotary.input, &rotary.positions].map(|o| launch.array(o));
    let (cos, sin) = (launch.array(&rotary.cos), launch.array(&rotary.sin));
    let [table_rows, pairs] = cos.dims();
    positions.check_indices(table_rows, "a position")?;

    for head in indices(input.rows_and_width().0) {
        let position = [positions.get(&head[..2]).to::<u64>() as usize];
        let mut values = input.row(&head);
        for (pair, (cos, sin)) in cos.row(&position).into_iter().zip(sin.row(&position)).enumerate() {
            let (first, second) = match rotary.pairing {
                Pairing::Halves => (pair, pair + pairs),
                Pairing::Adjacent => (2 * pair, 2 * pair + 1),
            };
            let (x, y) = (values[first], values[second]);
            (values[first], values[second]) = (x * cos - y * sin, y * cos + x * sin);
        }
        output.set_row(&head, &values);
    }
    Ok(())
}

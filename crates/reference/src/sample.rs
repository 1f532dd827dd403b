//! Drawing tokens, step by step as [`Sample`] describes.

use polykern_core::Result;
use polykern_core::primitive::{Operand, Sample};

use crate::array::Launch;

pub fn sample(sample: &Sample, launch: &Launch) -> Result<()> {
    let (output, logits) = (launch.array(&sample.output), launch.array(&sample.logits));
    let [rows, _] = logits.dims();
    let get = |setting: &Operand, row| launch.array(setting).get(&[row]);
    let settings = |row| [&sample.temperature, &sample.top_k, &sample.top_p].map(|s| get(s, row).to::<f64>());

    for [temperature, top_k, top_p] in (0..rows).map(settings) {
        Sample::check_settings(temperature, top_k, top_p)?;
    }
    for row in 0..rows {
        let [temperature, top_k, top_p] = settings(row);
        let uniform = Sample::uniform(get(&sample.seed, row).to(), get(&sample.step, row).to());
        output.set(&[row], draw(logits.row(&[row]), temperature, top_k as usize, top_p, uniform) as u64);
    }
    Ok(())
}

fn draw(mut logits: Vec<f64>, temperature: f64, top_k: usize, top_p: f64, uniform: f64) -> usize {
    logits.iter_mut().filter(|logit| logit.is_nan()).for_each(|logit| *logit = f64::NEG_INFINITY);
    let mut kept: Vec<usize> = (0..logits.len()).collect();
    // The sort is stable, so equal logits stay in index order.
    kept.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).expect("no NaN is left"));
    let (first, highest) = (kept[0], logits[kept[0]]);
    if temperature == 0.0 || !highest.is_finite() {
        return first;
    }

    let weights: Vec<f64> = logits.iter().map(|logit| ((logit - highest) / temperature).exp()).collect();
    if top_k > 0 {
        kept.truncate(top_k);
    }
    if top_p < 1.0 {
        let enough = running_shares(&kept, &weights).position(|share| share >= top_p);
        kept.truncate(enough.map_or(kept.len(), |last| last + 1));
    }
    kept.sort_unstable();
    let drawn = running_shares(&kept, &weights).position(|share| share > uniform);
    drawn.map_or(first, |position| kept[position])
}

/// The share of the tokens' total weight that the first one holds, then the first two, and so on up to exactly 1.
fn running_shares(tokens: &[usize], weights: &[f64]) -> impl Iterator<Item = f64> {
    let total: f64 = tokens.iter().map(|&token| weights[token]).sum();
    tokens.iter().scan(0.0, move |running, &token| {
        *running += weights[token];
        Some(*running / total)
    })
}

//! Sampling.
//!
//! Every device must draw the same token. Rounding can change a draw only if the random number falls within about
//! 1e-6 of a boundary between two tokens, so the logits here have few boundaries, or weights that are exact.

use polykern::DType::{self, *};
use polykern::{ErrorKind, ops::Sample};

use super::{FLOATS, INTEGERS, around};
use crate::Case;
use crate::array::Array;
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::problem::Problem;

/// Temperature, top-k and top-p.
type Settings = (f64, i64, f64);

/// Row `i` of a batch has number `i` of these, round and round.
const SETTINGS: [Settings; 12] = [
    (0.0, 0, 1.0),
    (1.0, 0, 1.0),
    (0.7, 0, 1.0),
    (1.0, 1, 1.0),
    (1.5, 5, 1.0),
    (0.8, 40, 0.9375),
    (1.0, 0, 0.5),
    (1.0, 0, 0.875),
    (1.0, 0, 0.0),
    (0.01, 0, 1.0),
    (1.0, 3000, 0.75),
    (1.0, 1 << 40, 1.0),
];

#[derive(Clone, Copy, Debug)]
enum Logits {
    /// Up to 60 likely tokens, and all the rest negligible.
    Peaked,
    /// Equal, or else minus infinity or NaN. Ranks then go by index alone.
    Flat,
    /// Rows that have plus infinity twice, only minus infinity, only NaN, or zeros of both signs.
    Edges,
}

fn logits(data: &mut Data, kind: Logits, dtype: DType, [rows, tokens]: [usize; 2]) -> Array {
    let mut logits = data.between(dtype, &[rows, tokens], -70.0, -60.0);
    for row in 0..rows {
        let all = row * tokens..(row + 1) * tokens;
        match (kind, row % 5) {
            (Logits::Peaked, _) => {
                (0..60).for_each(|_| logits.set(data.rng.usize(all.clone()), data.number(-3.0, 2.0)));
                // The last token is where a kernel's tail ends.
                logits.set(all.end - 1, data.number(1.0, 2.5));
            }
            (Logits::Flat, _) => {
                all.for_each(|i| logits.set(i, [-2.0, -2.0, f64::NEG_INFINITY, f64::NAN][data.rng.usize(..4)]))
            }
            (Logits::Edges, 0 | 1) => (0..2).for_each(|_| logits.set(data.rng.usize(all.clone()), f64::INFINITY)),
            (Logits::Edges, 2) => all.for_each(|i| logits.set(i, f64::NEG_INFINITY)),
            (Logits::Edges, 3) => all.for_each(|i| logits.set(i, f64::NAN)),
            (Logits::Edges, _) => all.for_each(|i| logits.set(i, [-0.0, 0.0][usize::from(i % tokens > 2)])),
        }
    }
    logits
}

/// `logits`, and a setting of each kind for each of its rows.
fn inputs(data: &mut Data, logits: Array, settings: impl Fn(usize) -> Settings) -> [Array; 6] {
    let rows = [logits.shape()[0]];
    let (temperature, top_k) =
        (Array::from_fn(F32, &rows, |i| settings(i).0), Array::from_fn(I64, &rows, |i| settings(i).1));
    let top_p = Array::from_fn(F32, &rows, |i| settings(i).2);
    [logits, temperature, top_k, top_p, data.bits(U64, &rows), data.indices(U32, &rows, 1000)]
}

fn usual_inputs(data: &mut Data, kind: Logits, dtype: DType, shape: [usize; 2]) -> [Array; 6] {
    let logits = logits(data, kind, dtype, shape);
    inputs(data, logits, |row| SETTINGS[row % SETTINGS.len()])
}

fn sample(kind: Logits, dtype: DType, shape: [usize; 2]) -> Case {
    Case::new(format!("sample/{dtype}/{kind:?}/{}x{}", shape[0], shape[1]).to_lowercase(), move |data| {
        Problem::inferring(Sample, usual_inputs(data, kind, dtype, shape))
    })
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in FLOATS {
        let vocabularies = [1, 2].into_iter().chain(around(&[4, 8, 16, 64, 1024]));
        cases.extend(vocabularies.map(|tokens| sample(Logits::Peaked, dtype, [24, tokens])));
        cases.extend([8, 100, 5001].map(|tokens| sample(Logits::Flat, dtype, [24, tokens])));
        cases.push(sample(Logits::Edges, dtype, [60, 77]));
        cases.push(sample(Logits::Peaked, dtype, [0, 5]));
    }
    cases.extend([F32, BF16].map(|dtype| sample(Logits::Peaked, dtype, [12, 49_153])));

    cases.extend(Layout::WRITABLE.map(|layout| {
        Case::new(format!("sample/f32/{layout}"), move |data| {
            let inputs = usual_inputs(data, Logits::Peaked, F32, [24, 77]).map(|input| input.laid(layout));
            Ok(Problem::new(Sample, [Array::blank(I64, &[24]).laid(layout)], inputs))
        })
    }));
    // One row of logits and one set of settings, in unusual types, serve all rows. Only the step differs.
    cases.extend(INTEGERS.into_iter().zip(FLOATS.into_iter().cycle()).map(|(integer, float)| {
        Case::new(format!("sample/f32/shared-settings/{float}-{integer}"), move |data| {
            let inputs = [
                logits(data, Logits::Peaked, F32, [40, 77]).laid(RepeatedRows),
                Array::scalar(float, 0.75),
                Array::scalar(integer, 20),
                Array::scalar(float, 0.875),
                Array::scalar(integer, -3),
                data.bits(integer, &[40]),
            ];
            Ok(Problem::new(Sample, [Array::blank(integer, &[40])], inputs))
        })
    }));
    cases.push(Case::new("sample/f32/one-row", |data| {
        let logits = logits(data, Logits::Peaked, F32, [1, 777]);
        let shapes: [&[usize]; 6] = [&[777], &[], &[], &[], &[], &[]];
        let inputs = inputs(data, logits, |_| SETTINGS[5]).into_iter().zip(shapes);
        Problem::inferring(Sample, Vec::from_iter(inputs.map(|(input, shape)| input.reshaped(shape))))
    }));

    // A temperature in `f64` can lie outside the range that the logits are computed in.
    cases.extend([1e-300, 1e300].map(|temperature| {
        Case::new(format!("sample/f32/temperature-{temperature:e}"), move |data| {
            let mut inputs = usual_inputs(data, Logits::Flat, F32, [24, 100]);
            inputs[1] = Array::scalar(F64, temperature);
            Problem::inferring(Sample, inputs)
        })
    }));

    let bad_settings = [
        ("negative-temperature", (-1.0, 0, 1.0)),
        ("infinite-temperature", (f64::INFINITY, 0, 1.0)),
        ("nan-temperature", (f64::NAN, 0, 1.0)),
        ("negative-top-k", (1.0, -1, 1.0)),
        ("top-p-over-1", (1.0, 0, 1.5)),
        ("nan-top-p", (1.0, 0, f64::NAN)),
    ];
    cases.extend(bad_settings.map(|(name, bad)| {
        Case::new(format!("sample/f32/{name}"), move |data| {
            let logits = logits(data, Logits::Peaked, F32, [5, 77]);
            let inputs = inputs(data, logits, |row| if row == 4 { bad } else { SETTINGS[row] });
            Ok(Problem::inferring(Sample, inputs)?.failing(ErrorKind::Argument))
        })
    }));
    cases
}

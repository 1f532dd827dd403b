//! Softmax and its logarithm.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{Operator, ops::Softmax};

use super::{FLOATS, RANK_12, companion, option, pick, random_shape, row_lengths, types_name};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values {
    Ordinary,
    /// Far enough apart for probabilities to underflow.
    Spread,
    /// So high that `exp` overflows unless the highest is taken off first.
    High,
    /// So low that padding with zeros would win.
    Low,
    /// Rows with NaN, with plus infinity, with some minus infinity and with nothing else, among ordinary ones.
    Edges,
}

#[derive(Clone)]
struct Spec {
    /// Of the input and of the output.
    types: [DType; 2],
    /// Likewise.
    layouts: [Layout; 2],
    shape: Vec<usize>,
    axis: usize,
    log: bool,
    causal: bool,
    in_place: bool,
    values: Values,
}

impl Spec {
    fn new(dtype: DType, log: bool, shape: &[usize]) -> Self {
        Self {
            types: [dtype; 2],
            layouts: [Contiguous; 2],
            shape: shape.to_vec(),
            axis: shape.len() - 1,
            log,
            causal: false,
            in_place: false,
            values: Values::Ordinary,
        }
    }

    fn case(self) -> Case {
        let name = [
            format!("softmax/{}/{}", types_name(&self.types), shape_name(&self.shape)),
            option(self.axis + 1 < self.shape.len(), format_args!("axis-{}", self.axis)),
            option(self.log, "log"),
            option(self.causal, "causal"),
            option(self.layouts != [Contiguous; 2], format_args!("{}-to-{}", self.layouts[0], self.layouts[1])),
            option(self.in_place, "in-place"),
            option(self.values != Values::Ordinary, format_args!("{:?}", self.values)),
        ];
        Case::new(name.concat().to_lowercase(), move |data| {
            let x = self.input(data);
            let bounds = [self.bounds(&x.floats())];
            let softmax = if self.causal { Softmax::causal() } else { Softmax::new(self.axis as isize) };
            let softmax = if self.log { softmax.log() } else { softmax };
            if self.in_place {
                return Ok(Problem::new(softmax.in_place(), [x], []).within(bounds));
            }
            let output = Array::blank(self.types[1], &self.shape).laid(self.layouts[1]);
            Ok(Problem::new(softmax, [output], [x]).within(bounds))
        })
    }

    /// For each row, the positions of its elements in row-major order, and how many of them it sees.
    fn rows(&self) -> impl Iterator<Item = (Vec<usize>, usize)> {
        let (width, step) = (self.shape[self.axis], self.shape[self.axis + 1..].iter().product::<usize>());
        (0..self.shape.iter().product::<usize>() / width.max(1)).map(move |row| {
            let first = row / step * step * width + row % step;
            let queries = if self.causal { self.shape[self.axis - 1] } else { 1 };
            ((0..width).map(|i| first + i * step).collect(), width - (queries - 1 - row % queries))
        })
    }

    fn input(&self, data: &mut Data) -> Array {
        let (low, high) = match self.values {
            Values::Spread => (-400.0, 400.0),
            Values::High => (1000.0, 1010.0),
            Values::Low => (-1010.0, -1000.0),
            Values::Ordinary | Values::Edges => (-4.0, 4.0),
        };
        let mut x = data.between(self.types[0], &self.shape, low, high);
        for (number, (row, seen)) in self.rows().enumerate() {
            let (seen, hidden) = row.split_at(seen);
            // A layout that repeats elements would repeat these where they are seen.
            if !self.layouts[0].repeats() {
                hidden.iter().for_each(|&i| x.set(i, [f64::NAN, f64::INFINITY, 6e4][i % 3]));
            }
            match number {
                _ if self.values != Values::Edges => {}
                1 => x.set(seen[seen.len() - 1], f64::NAN),
                2 => x.set(seen[0], f64::INFINITY),
                3 => seen[..seen.len() * 2 / 3].iter().for_each(|&i| x.set(i, f64::NEG_INFINITY)),
                4 => seen.iter().for_each(|&i| x.set(i, f64::NEG_INFINITY)),
                _ => {}
            }
        }
        x.laid(self.layouts[0])
    }

    /// A probability's relative error, which is its logarithm's absolute one, has three parts: its score's distance
    /// from the highest is rounded up to three times on its way into `exp`; `exp` and the division take a few units;
    /// and the total is a sum.
    fn bounds(&self, x: &[f64]) -> Vec<f64> {
        let precision = Precision::of(self.types[0]);
        let mut bounds = vec![0.0; x.len()];
        for (row, seen) in self.rows() {
            let row = &row[..seen];
            let highest = row.iter().map(|&i| x[i]).fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = row.iter().map(|&i| (x[i] - highest).exp()).sum();
            for &i in row {
                let distance = highest - x[i];
                let relative = (3.0 * (distance + total.ln()) + 10.0) * precision.unit() + precision.summing(seen);
                bounds[i] = if self.log { relative } else { relative * (-distance).exp() / total + precision.tiny() };
            }
        }
        bounds
    }
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for log in [false, true] {
        for dtype in FLOATS {
            let sized = |shape: &[usize]| Spec::new(dtype, log, shape);
            specs.extend(row_lengths().map(|len| sized(&[3, len])));
            specs.extend([&[77][..], &[0, 5], &[5, 0], RANK_12, &[20_000, 7], &[2, 50_001]].map(sized));
            let squares = [&[1, 1][..], &[1, 77], &[2, 35, 35], &[2, 3, 19, 77], &[5, 2051]];
            specs.extend(squares.map(|shape| Spec { causal: true, ..sized(shape) }));
            specs.extend(settings(&sized(&[2, 5, 77])));
            specs.push(Spec { values: Values::Edges, ..sized(&[6, 5000]) });
        }
        let large = Spec::new(F32, log, &[2, 260, 531]);
        specs.extend([Spec { causal: true, ..large.clone() }, Spec { axis: 1, ..large.clone() }, large]);
        specs.extend(
            [[F32, BF16], [BF16, F32], [F16, BF16]].map(|types| Spec { types, ..Spec::new(F32, log, &[3, 77]) }),
        );
    }
    let mut cases = Vec::from_iter(specs.into_iter().map(Spec::case));
    let heavy = [
        Spec::new(F32, false, &[1031, 4099]),
        Spec { causal: true, values: Values::Edges, ..Spec::new(F64, false, &[271, 75, 78]) },
        Spec { causal: true, ..Spec::new(F64, true, &[1, 1255, 1257]) },
    ];
    cases.extend(heavy.map(|spec| spec.case().heavy()));
    cases
}

fn settings(usual: &Spec) -> Vec<Spec> {
    let mut specs = Vec::new();
    for spec in [usual.clone(), Spec { causal: true, ..usual.clone() }, Spec { axis: 1, ..usual.clone() }] {
        specs.extend(Layout::READABLE.map(|layout| Spec { layouts: [layout, Contiguous], ..spec.clone() }));
        specs.extend(Layout::WRITABLE.map(|layout| Spec { layouts: [Contiguous, layout], ..spec.clone() }));
        specs.extend([Contiguous, Strided].map(|layout| Spec { layouts: [layout; 2], in_place: true, ..spec.clone() }));
        let values = [Values::Ordinary, Values::Spread, Values::High, Values::Low, Values::Edges];
        specs.extend(values.map(|values| Spec { values, ..spec.clone() }));
    }
    specs
}

pub fn random(rng: &mut Rng) -> Case {
    let (dtype, shape, in_place) = (pick(rng, &FLOATS), random_shape(rng, 1), rng.u8(..4) == 0);
    let causal = matches!(shape[..], [.., queries, keys] if queries <= keys) && rng.bool();
    let input = if in_place { Layout::random_output(rng) } else { Layout::random_input(rng) };
    Spec {
        types: [dtype, companion(rng, dtype)],
        layouts: [input, Layout::random_output(rng)],
        axis: if causal { shape.len() - 1 } else { rng.usize(..shape.len()) },
        causal,
        in_place,
        values: pick(rng, &[Values::Ordinary, Values::Spread, Values::Edges]),
        ..Spec::new(dtype, rng.bool(), &shape)
    }
    .case()
}

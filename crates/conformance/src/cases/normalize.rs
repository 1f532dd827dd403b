//! RMS norm and layer norm.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{Operator, Result, ops::Normalize};

use super::{FLOATS, RANK_12, companion, option, pick, random_shape, row_lengths, types_name};
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;
use crate::{Case, oracle};

const EPSILON: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values {
    Ordinary,
    /// Far from zero, which ruins a variance taken as `mean(x^2) - mean(x)^2`.
    Offset,
    /// So small that epsilon decides the result.
    Small,
    /// With squares beyond the range of `f16`.
    Large,
    /// With squares, and even sums, beyond the range of `f32`.
    Huge,
    /// With squares below the range of `f32`, and no epsilon to hide that.
    Tiny,
    /// A row with NaN, one with infinity and one of zeros, among ordinary ones.
    Edges,
}

#[derive(Clone)]
struct Spec {
    layer: bool,
    /// Of `x` and the sum, of the other inputs, and of the output.
    types: [DType; 3],
    /// Likewise.
    layouts: [Layout; 3],
    shape: Vec<usize>,
    residual: bool,
    weight: bool,
    bias: bool,
    /// Whether weight and bias have the shape of `x`, rather than that of a row.
    per_element: bool,
    in_place: bool,
    values: Values,
}

impl Spec {
    /// The usual form: a weight, and for layer norm a bias.
    fn new(layer: bool, dtype: DType, shape: &[usize]) -> Self {
        Self {
            layer,
            types: [dtype; 3],
            layouts: [Contiguous; 3],
            shape: shape.to_vec(),
            residual: false,
            weight: true,
            bias: layer,
            per_element: false,
            in_place: false,
            values: Values::Ordinary,
        }
    }

    fn case(self) -> Case {
        let (norm, [x, others, output]) = (if self.layer { "layer" } else { "rms" }, self.layouts);
        let name = [
            format!("normalize/{}/{norm}/{}", types_name(&self.types), shape_name(&self.shape)),
            option(self.residual, "residual"),
            option(self.weight, "weight"),
            option(self.bias, "bias"),
            option(self.per_element, "per-element"),
            option(self.layouts != [Contiguous; 3], format_args!("{x}-and-{others}-to-{output}")),
            option(self.in_place, "in-place"),
            option(self.values != Values::Ordinary, format_args!("{:?}", self.values)),
        ];
        Case::new(name.concat().to_lowercase(), move |data| self.problem(data))
    }

    fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    fn epsilon(&self) -> f64 {
        if self.values == Values::Tiny { 0.0 } else { EPSILON }
    }

    fn input(&self, data: &mut Data) -> Array {
        let (low, high) = match self.values {
            Values::Offset => (998.0, 1002.0),
            Values::Small => (-1e-3, 1e-3),
            Values::Large => (-6e4, 6e4),
            Values::Huge => (-1e38, 3e38),
            Values::Tiny => (-2e-30, 3e-30),
            Values::Ordinary | Values::Edges => (-2.0, 3.0),
        };
        let (mut x, width) = (data.between(self.types[0], &self.shape, low, high), self.width());
        if self.values == Values::Edges {
            x.set(2 * width - 1, f64::NAN);
            x.set(3 * width, f64::INFINITY);
            (4 * width..5 * width).for_each(|i| x.set(i, 0.0));
        }
        x.laid(self.layouts[0])
    }

    fn problem(&self, data: &mut Data) -> Result<Problem> {
        let x = self.input(data);
        let factor_shape = if self.per_element { &self.shape[..] } else { &self.shape[self.shape.len() - 1..] };
        let mut other = |on: bool, shape| on.then(|| data.ordinary(self.types[1], shape).laid(self.layouts[1]));
        let (addend, weight) = (other(self.residual, &self.shape), other(self.weight, factor_shape));
        let bias = other(self.bias, factor_shape);
        let values = |array: &Option<Array>, absent| {
            array.as_ref().map_or(Ok(vec![absent; x.len()]), |array| oracle::broadcast(array, &self.shape))
        };
        let sums = Vec::from_iter(x.floats().iter().zip(values(&addend, 0.0)?).map(|(x, addend)| x + addend));
        let mut bounds = vec![self.bounds(&sums, &values(&weight, 1.0)?, &values(&bias, 0.0)?)];

        let mut normalize = if self.layer { Normalize::layer(self.epsilon()) } else { Normalize::rms(self.epsilon()) };
        let mut outputs = vec![Array::blank(self.types[2], &self.shape).laid(self.layouts[2])];
        if self.residual {
            normalize = normalize.residual();
            outputs.push(Array::blank(self.types[0], &self.shape).laid(self.layouts[2]));
            bounds.push(vec![0.0; x.len()]);
        }
        normalize = if self.weight { normalize.weight() } else { normalize };
        normalize = if self.bias { normalize.bias() } else { normalize };
        let others = Vec::from_iter([addend, weight, bias].into_iter().flatten());
        if self.in_place {
            outputs[usize::from(self.residual)] = x;
            return Ok(Problem::new(normalize.in_place(), outputs, others).within(bounds));
        }
        Ok(Problem::new(normalize, outputs, [vec![x], others].concat()).within(bounds))
    }

    /// The errors of the two sums, and one rounding for each other step.
    fn bounds(&self, x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
        let (precision, width) = (Precision::of(self.types[0]), self.width().max(1));
        let (u, summing) = (precision.unit(), precision.summing(width));
        let mut bounds = Vec::with_capacity(x.len());
        for row in x.chunks(width) {
            let average = |term: &dyn Fn(f64) -> f64| row.iter().map(|&x| term(x)).sum::<f64>() / width as f64;
            let mean = if self.layer { average(&|x| x) } else { 0.0 };
            let spread = (average(&|x| (x - mean).powi(2)) + self.epsilon()).sqrt();
            // How far the mean can be off, in units of the spread. It moves every value, and through them the spread.
            let shift = if self.layer { (summing + 3.0 * u) * average(&f64::abs) / spread } else { 0.0 };
            for x in row {
                let normalised = ((x - mean) / spread).abs();
                let error = shift + u * x.abs() / spread + normalised * (shift + summing + 8.0 * u);
                bounds.push(error * weight[bounds.len()].abs() + u * bias[bounds.len()].abs());
            }
        }
        bounds
    }
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for layer in [false, true] {
        for dtype in FLOATS {
            let sized = |shape: &[usize]| Spec::new(layer, dtype, shape);
            specs.extend(row_lengths().flat_map(|len| [sized(&[3, len]), Spec { residual: true, ..sized(&[2, len]) }]));
            specs.extend([&[77][..], &[0, 5], &[5, 0], RANK_12, &[261, 1031], &[20_000, 7], &[2, 70_001]].map(sized));
            specs.extend(settings(&sized(&[2, 3, 77])));
        }
        specs.push(Spec { residual: true, in_place: true, ..Spec::new(layer, F32, &[261, 1031]) });
        specs.push(Spec { values: Values::Offset, ..Spec::new(layer, F32, &[3, 5000]) });
        for (dtype, values) in [F32, BF16].into_iter().flat_map(|t| [(t, Values::Huge), (t, Values::Tiny)]) {
            specs.extend([false, true].map(|in_place| Spec { values, in_place, ..Spec::new(layer, dtype, &[11, 77]) }));
        }
        for types in [[F32, BF16, F32], [F32, F32, BF16], [BF16, F32, BF16], [F16, BF16, F32]] {
            specs.extend([false, true].map(|residual| Spec { types, residual, ..Spec::new(layer, F32, &[3, 77]) }));
        }
    }
    let mut cases = Vec::from_iter(specs.into_iter().map(Spec::case));
    let heavy = [
        Spec::new(false, F32, &[1031, 4099]),
        Spec { residual: true, ..Spec::new(false, BF16, &[3079, 1027]) },
        Spec { residual: true, in_place: true, ..Spec::new(true, F64, &[10_303, 77]) },
    ];
    cases.extend(heavy.map(|spec| spec.case().heavy()));
    cases
}

fn settings(usual: &Spec) -> Vec<Spec> {
    let mut specs = Vec::new();
    for flags in 0..16 {
        let [residual, weight, bias, in_place] = [1, 2, 4, 8].map(|flag| flags & flag != 0);
        specs.push(Spec { residual, weight, bias, in_place, ..usual.clone() });
    }
    let laid = |layouts| Spec { layouts, residual: true, ..usual.clone() };
    for layout in Layout::READABLE {
        specs.extend([[layout, Contiguous, Contiguous], [Contiguous, layout, Contiguous]].map(laid));
    }
    for layout in Layout::WRITABLE {
        specs.extend([laid([Contiguous, Contiguous, layout]), Spec { in_place: true, ..laid([layout; 3]) }]);
    }
    specs.push(Spec { per_element: true, ..usual.clone() });
    let values = [Values::Offset, Values::Small, Values::Large, Values::Edges];
    specs.extend(values.map(|values| Spec { values, ..usual.clone() }));
    specs
}

pub fn random(rng: &mut Rng) -> Case {
    let (dtype, in_place) = (pick(rng, &FLOATS), rng.u8(..4) == 0);
    let x = if in_place { Layout::random_output(rng) } else { Layout::random_input(rng) };
    Spec {
        types: [dtype, companion(rng, dtype), companion(rng, dtype)],
        layouts: [x, Layout::random_input(rng), Layout::random_output(rng)],
        residual: rng.bool(),
        weight: rng.bool(),
        bias: rng.bool(),
        per_element: rng.u8(..4) == 0,
        in_place,
        ..Spec::new(rng.bool(), dtype, &random_shape(rng, 1))
    }
    .case()
}

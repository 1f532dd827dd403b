//! Reductions.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::Reduction::{self, *};
use polykern::{Desc, Expr, Operator, Result, ops::Reduce};

use super::{FLOATS, RANK_12, option, pick, random_shape, row_lengths};
use crate::array::{Array, shape_name};
use crate::bounded::Bounded;
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;
use crate::{Case, oracle};

const ALL: [Reduction; 6] = [Sum, Mean, Max, Min, ArgMax, ArgMin];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values {
    Ordinary,
    /// Only a few different ones, so that the first extreme must be told from later ones.
    Ties,
    /// Of one sign, so that padding with zeros would show.
    Negative,
    Positive,
    /// With NaN here and there.
    Nan,
    /// With infinities of both signs here and there.
    Infinities,
    /// Only the infinity that a search for the extreme would start from.
    Hopeless,
}

#[derive(Clone)]
struct Spec {
    reduction: Reduction,
    dtype: DType,
    shape: Vec<usize>,
    axes: Vec<isize>,
    keep_axes: bool,
    /// Of the input and of the output.
    layouts: [Layout; 2],
    values: Values,
}

impl Spec {
    fn new(reduction: Reduction, dtype: DType, shape: &[usize], axes: &[isize]) -> Self {
        let (shape, axes) = (shape.to_vec(), axes.to_vec());
        Self { reduction, dtype, shape, axes, keep_axes: false, layouts: [Contiguous; 2], values: Values::Ordinary }
    }

    fn case(self) -> Case {
        let axes = Vec::from_iter(self.axes.iter().map(|axis| format!("-{axis}"))).concat();
        let name = [
            format!("reduce/{}/{:?}/{}/axes{axes}", self.dtype, self.reduction, shape_name(&self.shape)),
            option(self.keep_axes, "kept"),
            option(self.layouts != [Contiguous; 2], format_args!("{}-to-{}", self.layouts[0], self.layouts[1])),
            option(self.values != Values::Ordinary, format_args!("{:?}", self.values)),
        ];
        Case::new(name.concat().to_lowercase(), move |data| {
            let x = self.input(data).laid(self.layouts[0]);
            self.problem(&Bounded::inputs(1, Precision::of(self.dtype))[0], vec![x])
        })
    }

    fn input(&self, data: &mut Data) -> Array {
        let (dtype, shape) = (self.dtype, &self.shape);
        let mut sprinkled = |rare: [f64; 2]| {
            let mut x = data.ordinary(dtype, shape);
            (0..8).for_each(|i| x.set(data.rng.usize(..x.len()), rare[i % 2]));
            x.set(x.len() - 1, rare[0]);
            x
        };
        let lowest = if matches!(self.reduction, Min | ArgMin) { f64::INFINITY } else { f64::NEG_INFINITY };
        match self.values {
            Values::Nan => sprinkled([f64::NAN, -f64::NAN]),
            Values::Infinities => sprinkled([f64::INFINITY, f64::NEG_INFINITY]),
            Values::Ordinary => data.ordinary(dtype, shape),
            Values::Ties => data.indices(dtype, shape, 20),
            Values::Negative => data.between(dtype, shape, -9.0, -1.0),
            Values::Positive => data.between(dtype, shape, 1.0, 9.0),
            Values::Hopeless => Array::from_fn(dtype, shape, |_| lowest),
        }
    }

    fn operator(&self, values: Expr) -> Reduce {
        let reduce = Reduce::new(self.reduction, &self.axes[..]).of(values);
        if self.keep_axes { reduce.keep_axes() } else { reduce }
    }

    /// The reduction of `values`, which must be exact unless they are summed.
    fn problem(&self, values: &Bounded, inputs: Vec<Array>) -> Result<Problem> {
        let reduce = self.operator(values.value.clone());
        let descs = inputs.iter().map(|input| Desc::new(input.dtype(), input.shape())).collect::<Result<Vec<_>>>()?;
        let result = reduce.plan(&oracle::reference()?, &Vec::from_iter(&descs))?.outputs()[0];
        let output = Array::blank(result.dtype(), result.shape()).laid(self.layouts[1]);
        if !matches!(self.reduction, Sum | Mean) || result.dtype().is_integer() {
            return Ok(Problem::new(reduce, [output], inputs).either_zero());
        }
        // Sums are documented to be kept in `f64`. A mean's division is one more rounding.
        let count: usize = self.axes.iter().map(|&axis| self.shape[axis as usize]).product();
        let wide = if self.dtype.is_complex() { C64 } else { F64 };
        let size = values.value.cast(wide).abs();
        // NaN in one part of a complex sum must leave the other part its bound.
        let size = size.equal(&size).select(&size, 0);
        let error = size * ((count + 2) as f64 * Precision::Double.unit()) + values.error();
        let bounds = oracle::evaluate(&self.operator(error), result.shape(), &Vec::from_iter(&inputs))?;
        Ok(Problem::new(reduce, [output], inputs).within([bounds.floats()]))
    }
}

/// Inner, outer, middle, several and all of three axes.
const AXES: [&[isize]; 7] = [&[2], &[0], &[1], &[0, 2], &[0, 1], &[1, 2], &[0, 1, 2]];

fn defined(dtype: DType) -> &'static [Reduction] {
    if dtype.is_complex() { &ALL[..2] } else { &ALL }
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::from_iter([types(), sizes(), layouts(), edges()].concat().into_iter().map(Spec::case));
    cases.extend(prologues());
    cases
}

fn types() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in DType::ALL {
        for &reduction in defined(dtype) {
            specs.extend(AXES.map(|axes| Spec::new(reduction, dtype, &[3, 21, 37], axes)));
            specs.push(Spec::new(reduction, dtype, &[], &[]));
            specs.push(Spec::new(reduction, dtype, &[0, 5], &[1]));
        }
        specs.extend([Sum, Mean].map(|reduction| Spec::new(reduction, dtype, &[3, 0], &[1])));
    }
    specs
}

fn sizes() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in FLOATS {
        for reduction in [Sum, Max, ArgMin] {
            for len in row_lengths() {
                specs.extend([[0], [1]].map(|axes| Spec::new(reduction, dtype, &[3, len], &axes)));
            }
            specs.extend([[0], [1]].map(|axes| Spec::new(reduction, dtype, &[2500, 3], &axes)));
        }
    }
    let long: [(&[usize], &[isize]); 6] = [
        (&[300_007], &[0]),
        (&[2, 140_001], &[1]),
        (&[100_003, 3], &[0]),
        (&[531, 517], &[0]),
        (&[531, 517], &[1]),
        (&[67, 63, 65], &[0, 2]),
    ];
    for (shape, axes) in long {
        let kinds = [(Sum, F32), (Mean, BF16), (Sum, F64), (Sum, I32), (Min, F32)];
        specs.extend(kinds.map(|(reduction, dtype)| Spec::new(reduction, dtype, shape, axes)));
        specs.extend([Values::Ties, Values::Nan].map(|values| Spec { values, ..Spec::new(ArgMax, F32, shape, axes) }));
    }
    // A sum of these in `f32` would drift far out of bounds.
    specs.push(Spec { values: Values::Positive, ..Spec::new(Sum, F32, &[1_000_003], &[0]) });
    specs
}

fn layouts() -> Vec<Spec> {
    let mut specs = Vec::new();
    // Positions count in row-major order whatever order memory is in, which ties put to the test.
    for (reduction, values) in [(Sum, Values::Ordinary), (Min, Values::Ordinary), (ArgMax, Values::Ties)] {
        for axes in AXES {
            let spec = Spec { values, ..Spec::new(reduction, F32, &[3, 21, 37], axes) };
            specs.extend(Layout::READABLE.map(|layout| Spec { layouts: [layout, Contiguous], ..spec.clone() }));
            specs.extend(Layout::WRITABLE.map(|layout| Spec { layouts: [Contiguous, layout], ..spec.clone() }));
            specs.push(Spec { keep_axes: true, ..spec });
        }
        // The inner axes are too short for a tile of their own.
        for axes in [&[1][..], &[2], &[0, 2], &[0, 1, 2]] {
            specs.push(Spec { values, layouts: [Padded; 2], ..Spec::new(reduction, F32, &[5003, 2, 3], axes) });
        }
        for axes in [&[][..], &[11], &[0, 2, 4, 6, 8, 10]] {
            specs.push(Spec {
                values,
                layouts: [Shuffled(1), Shuffled(2)],
                ..Spec::new(reduction, F32, RANK_12, axes)
            });
        }
    }
    specs
}

fn edges() -> Vec<Spec> {
    use Values::*;
    let mut specs = Vec::new();
    for values in [Ties, Negative, Positive, Nan, Infinities, Hopeless] {
        for reduction in ALL {
            for axes in [&[0][..], &[1], &[0, 1]] {
                specs.extend(
                    [F32, BF16, F64].map(|dtype| Spec { values, ..Spec::new(reduction, dtype, &[19, 75], axes) }),
                );
            }
        }
    }
    specs
}

fn prologues() -> Vec<Case> {
    type Prologue = (&'static str, Reduction, fn(&Bounded, &Bounded) -> Bounded);
    let prologues: [Prologue; 5] = [
        ("dot", Sum, |a, b| a * b),
        ("squared-error", Mean, |a, b| (a - b) * &(a - b)),
        ("exp", Sum, |a, b| (a - b).exp()),
        ("distance", ArgMax, |a, b| (a - b).abs()),
        ("triangle", Max, |a, b| a.or_unless(&Expr::index(2).le(Expr::index(1)), b)),
    ];
    let mut cases = Vec::new();
    for (name, reduction, prologue) in prologues {
        for (which, axes) in [("inner", &[2][..]), ("middle", &[1]), ("all", &[0, 1, 2])] {
            cases.extend(FLOATS.map(|dtype| {
                Case::new(format!("reduce/{dtype}/of-{name}/{which}"), move |data| {
                    let (shape, x) = ([2, 13, 601], Bounded::inputs(2, Precision::of(dtype)));
                    let inputs = vec![data.ordinary(dtype, &shape), data.ordinary(dtype, &shape[2..])];
                    Spec::new(reduction, dtype, &shape, axes).problem(&prologue(&x[0], &x[1]), inputs)
                })
            }));
        }
    }
    // Each result is 516128, where oneDNN's int8 product saturates on processors without VNNI.
    cases.push(Case::new("reduce/i8/of-widening-product", |_| {
        let [a, b] = Expr::inputs().map(|input| input.cast(I32));
        let inputs = [[32, 1, 32], [1, 32, 32]].map(|shape| Array::from_fn(I8, &shape, |_| 127));
        Problem::inferring(Reduce::new(Sum, -1).of(a * b), inputs)
    }));
    cases
}

pub fn random(rng: &mut Rng) -> Case {
    let dtype = if rng.bool() { pick(rng, &FLOATS) } else { pick(rng, &DType::ALL) };
    let shape = random_shape(rng, 0);
    Spec {
        reduction: pick(rng, defined(dtype)),
        dtype,
        axes: (0..shape.len() as isize).filter(|_| rng.bool()).collect(),
        shape,
        keep_axes: rng.bool(),
        layouts: [Layout::random_input(rng), Layout::random_output(rng)],
        values: pick(rng, &[Values::Ordinary, Values::Ordinary, Values::Ties, Values::Nan]),
    }
    .case()
}

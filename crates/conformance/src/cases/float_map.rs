//! Float expressions: the functions over their whole range, and the common forms over sizes and layouts.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{Expr, Operator, Result, bf16, f16, ops::Map};

use super::{FLOATS, RANK_12, around, companion, option, pick, random_shape, types_name};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::bounded::Bounded;
use crate::data::{Data, edge_values};
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;

type Function = (&'static str, fn(&Bounded) -> Bounded);

const FUNCTIONS: [Function; 8] = [
    ("exp", Bounded::exp),
    ("log", Bounded::log),
    ("tanh", Bounded::tanh),
    ("erf", Bounded::erf),
    ("sigmoid", Bounded::sigmoid),
    ("silu", Bounded::silu),
    ("gelu", Bounded::gelu),
    ("gelu-tanh", Bounded::gelu_tanh),
];

/// A name, the number of inputs, and the results.
type Form = (&'static str, usize, fn(&[Bounded]) -> Vec<Bounded>);

const ADD: Form = ("add", 2, |x| vec![&x[0] + &x[1]]);
const SCALE: Form = ("scale", 1, |x| vec![&x[0] * 0.3]);
const SWIGLU: Form = ("swiglu", 2, |x| vec![x[0].silu() * &x[1]]);
const BLEND: Form = ("blend", 3, |x| vec![(&x[0] * &x[1] - &x[2]).tanh() / &(&x[1].abs() + 1.0)]);
const THREE_OUTPUTS: Form = ("three-outputs", 2, |x| vec![&x[0] + &x[1], (&x[0] + &x[1]).exp(), -&x[0]]);
const OTHER_FORMS: [Form; 8] = [
    ("mul", 2, |x| vec![&x[0] * &x[1]]),
    ("div", 2, |x| vec![&x[0] / &x[1]]),
    ("mul-add", 3, |x| vec![&x[0] * &x[1] + &x[2]]),
    ("relu", 1, |x| vec![x[0].relu()]),
    ("clamp", 1, |x| vec![x[0].max(&x[0].beside(-1.0)).min(&x[0].beside(2.0))]),
    ("leaky-relu", 2, |x| vec![x[0].or_unless(&x[0].value.gt(0), &(&x[0] * &x[1]))]),
    ("bias-gelu", 2, |x| vec![(&x[0] + &x[1]).gelu()]),
    ("hypot", 2, |x| vec![(&x[0] * &x[0] + &(&x[1] * &x[1])).sqrt()]),
];

/// `results` over `inputs`. In place, the first input takes the place of the first output.
fn problem(results: &[Bounded], mut outputs: Vec<Array>, mut inputs: Vec<Array>, in_place: bool) -> Result<Problem> {
    let bounds = results.iter().map(|result| result.bounds(outputs[0].shape(), &Vec::from_iter(&inputs)));
    let bounds = bounds.collect::<Result<Vec<_>>>()?;
    let map = Map::many(results.iter().map(|result| result.value.clone()));
    if in_place {
        outputs[0] = inputs.remove(0);
        return Ok(Problem::new(map.in_place(), outputs, inputs).within(bounds));
    }
    Ok(Problem::new(map, outputs, inputs).within(bounds))
}

#[derive(Clone)]
struct Spec {
    name: &'static str,
    inputs: usize,
    results: Vec<Bounded>,
    /// Of the first input, of the other inputs, and of the outputs.
    types: [DType; 3],
    /// Likewise.
    layouts: [Layout; 3],
    shape: Vec<usize>,
    /// The shape of all inputs but the first.
    other_shape: Vec<usize>,
    in_place: bool,
}

impl Spec {
    fn new((name, inputs, results): Form, dtype: DType, shape: &[usize]) -> Self {
        Self {
            name,
            inputs,
            results: results(&Bounded::inputs(inputs, Precision::of(dtype))),
            types: [dtype; 3],
            layouts: [Contiguous; 3],
            shape: shape.to_vec(),
            other_shape: shape.to_vec(),
            in_place: false,
        }
    }

    fn case(self) -> Case {
        let [first, others, output] = self.layouts;
        let name = [
            format!("map/{}/{}/{}", types_name(&self.types), self.name, shape_name(&self.shape)),
            option(self.other_shape != self.shape, format_args!("with-{}", shape_name(&self.other_shape))),
            option(self.layouts != [Contiguous; 3], format_args!("{first}-and-{others}-to-{output}")),
            option(self.in_place, "in-place"),
        ];
        Case::new(name.concat(), move |data| {
            let mut inputs = vec![data.ordinary(self.types[0], &self.shape).laid(first)];
            inputs.extend((1..self.inputs).map(|_| data.ordinary(self.types[1], &self.other_shape).laid(others)));
            let outputs = vec![Array::blank(self.types[2], &self.shape).laid(output); self.results.len()];
            problem(&self.results, outputs, inputs, self.in_place)
        })
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases = functions();
    cases.extend(sizes().into_iter().chain(layouts()).map(Spec::case));
    let heavy = [
        Spec::new(ADD, F32, &[4_200_003]),
        Spec { layouts: [Contiguous, Contiguous, Padded], ..Spec::new(SCALE, F64, &[2101, 1003]) },
        Spec { layouts: [Contiguous, Transposed, Unaligned], ..Spec::new(ADD, F64, &[1031, 1027]) },
        Spec { layouts: [Contiguous, Contiguous, Padded], ..Spec::new(THREE_OUTPUTS, F64, &[631, 1003]) },
    ];
    cases.extend(heavy.map(|spec| spec.case().heavy()));
    cases
}

fn functions() -> Vec<Case> {
    type Values = (&'static str, fn(&mut Data, DType) -> Array);
    let wide: [Values; 5] = [
        ("edges", |_, dtype| edge_values(dtype)),
        ("any-bits", |data, dtype| data.bits(dtype, &[4001])),
        ("near-0", |data, dtype| data.between(dtype, &[4001], -2.0, 2.0)),
        ("tails", |data, dtype| data.between(dtype, &[4001], -40.0, 40.0)),
        ("overflow", |data, dtype| {
            let limit = if dtype == F64 { 760.0 } else { 110.0 };
            data.between(dtype, &[4001], -limit, limit)
        }),
    ];
    let every_value: Values = ("every-value", |_, dtype| match dtype {
        F16 => Array::from_fn(F16, &[1 << 16], |bits| f16::from_bits(bits as u16)),
        _ => Array::from_fn(BF16, &[1 << 16], |bits| bf16::from_bits(bits as u16)),
    });

    let mut cases = Vec::new();
    for dtype in FLOATS {
        for &(range, values) in if dtype.size() == 2 { std::slice::from_ref(&every_value) } else { &wide } {
            cases.extend(FUNCTIONS.map(|(name, function)| {
                Case::new(format!("map/{dtype}/{name}/{range}"), move |data| {
                    let (x, result) = (values(data, dtype), function(&Bounded::inputs(1, Precision::of(dtype))[0]));
                    problem(&[result], vec![Array::blank(dtype, x.shape())], vec![x], false)
                })
            }));
        }
    }
    cases
}

fn sizes() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in FLOATS {
        for form in [ADD, SWIGLU, BLEND] {
            let lengths = [0, 1, 2].into_iter().chain(around(&[4, 8, 16, 32, 64, 256, 512, 1024, 2048]));
            specs.extend(lengths.map(|len| Spec::new(form, dtype, &[len])));
            specs.extend([&[][..], &[4, 0, 3], RANK_12].map(|shape| Spec::new(form, dtype, shape)));
            for width in [1, 2, 3, 7, 16, 33] {
                specs.push(Spec { other_shape: vec![width], ..Spec::new(form, dtype, &[150, width]) });
                specs.push(Spec { layouts: [Padded; 3], ..Spec::new(form, dtype, &[150, width]) });
            }
        }
        for form in [ADD, SCALE, SWIGLU, BLEND, THREE_OUTPUTS].into_iter().chain(OTHER_FORMS) {
            let spec = Spec::new(form, dtype, &[3, 1101]);
            specs.push(Spec { in_place: true, ..spec.clone() });
            if spec.inputs > 1 {
                let broadcasts = [&[][..], &[1101], &[3, 1]];
                specs.extend(broadcasts.map(|shape| Spec { other_shape: shape.to_vec(), ..spec.clone() }));
            }
            specs.push(spec);
        }
        specs.push(Spec::new(ADD, dtype, &[600_001]));
        specs.push(Spec { other_shape: vec![1031], ..Spec::new(SWIGLU, dtype, &[260, 1031]) });
    }
    for types in [[F32, BF16, F32], [BF16, BF16, F32], [F32, F32, BF16], [F16, BF16, F16], [F32, F32, F64]] {
        specs.extend([ADD, SWIGLU, BLEND].map(|form| Spec { types, ..Spec::new(form, F32, &[2, 1101]) }));
    }
    specs
}

fn layouts() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in FLOATS {
        for form in [ADD, SWIGLU, THREE_OUTPUTS] {
            let laid = |layouts| Spec { layouts, ..Spec::new(form, dtype, &[2, 19, 37]) };
            for layout in Layout::READABLE {
                specs.extend([[layout, Contiguous, Contiguous], [Contiguous, layout, Contiguous]].map(laid));
            }
            for layout in Layout::WRITABLE {
                specs.extend([[Contiguous, Contiguous, layout], [layout; 3]].map(laid));
                specs.push(Spec { in_place: true, ..laid([layout, Contiguous, Contiguous]) });
            }
            specs.push(Spec { layouts: [Shuffled(1), Shuffled(2), Shuffled(3)], ..Spec::new(form, dtype, RANK_12) });
        }
        specs.push(Spec { other_shape: vec![700, 1, 3], ..Spec::new(BLEND, dtype, &[700, 2, 3]) });
        specs.push(Spec { layouts: [Contiguous, Transposed, Contiguous], ..Spec::new(ADD, dtype, &[517, 531]) });
    }
    specs
}

/// Random expressions, built so that no step leaves its domain.
pub fn random(rng: &mut Rng) -> Case {
    let (dtype, shape) = (pick(rng, &FLOATS), random_shape(rng, 0));
    let precision = Precision::of(dtype);
    let mut terms = Bounded::inputs(3, precision);
    terms.extend((0..shape.len()).map(|axis| Bounded::exact(Expr::index(axis).cast(dtype.compute()), precision)));
    let mut x = terms[0].clone();
    for _ in 0..rng.usize(1..10) {
        let other = &terms[rng.usize(..terms.len())];
        x = match rng.u8(..14) {
            0 => &x + other,
            1 => other - &x,
            2 => &x * &other.min(&x.beside(8.0)),
            3 => &x / &(&other.abs() + 0.5),
            4 => &x * (rng.f64() - 0.5),
            5 => x.max(other),
            6 => -&x.min(other),
            7 => x.or_unless(&Expr::input(1).lt(Expr::input(2)), other),
            8 => x.abs().sqrt(),
            9 => (&x.abs() + 0.5).log(),
            10 => x.min(&x.beside(3.0)).exp(),
            _ => pick(rng, &FUNCTIONS[2..]).1(&x),
        };
        terms.push(x.clone());
    }

    let in_place = rng.u8(..4) == 0;
    let first = if in_place { Layout::random_output(rng) } else { Layout::random_input(rng) };
    Spec {
        name: "random",
        inputs: 3,
        results: terms.split_off(terms.len() - rng.usize(1..=2)),
        types: [dtype, companion(rng, dtype), companion(rng, dtype)],
        layouts: [first, Layout::random_input(rng), Layout::random_output(rng)],
        other_shape: shape.iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect(),
        shape,
        in_place,
    }
    .case()
}

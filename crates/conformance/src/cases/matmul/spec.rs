//! One matrix product: its operands, its operator and its error bound.

use polykern::DType::{self, *};
use polykern::{Expr, MathMode, Operator, Result, Stream, TensorRef, ops::Matmul};

use super::epilogue::{self, Epilogue};
use crate::array::{Array, shape_name};
use crate::bounded::Bounded;
use crate::cases::{option, types_name};
use crate::data::Data;
use crate::layout::Layout::{self, Contiguous};
use crate::precision::Precision;
use crate::problem::Problem;
use crate::{Case, oracle};

/// How `b` is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Packed,
    Plain(Layout),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Ordinary,
    /// Infinities and NaN at the ends of rows and columns, where a kernel's padding meets them.
    Infinities,
    /// Subnormal factors in `a`, with normal products.
    SubnormalA,
    SubnormalB,
    /// Normal factors with subnormal products.
    SubnormalProducts,
    /// All ones. The exact sums soon outgrow a 16-bit accumulator.
    Ones,
}

#[derive(Clone, Copy)]
pub struct Spec {
    /// Of `a`, of `b` and of the output.
    pub types: [DType; 3],
    pub form: Form,
    /// `m`, `n` and `k`.
    pub size: [usize; 3],
    /// The leading axes of `a` and of `b`.
    pub batches: [&'static [usize]; 2],
    /// Whether `a` and `b` lack their axis `m` and `n`, which is then 1.
    pub vectors: [bool; 2],
    pub a_layout: Layout,
    /// Also that of the epilogue's inputs.
    pub output_layout: Layout,
    pub alpha: f64,
    pub beta: f64,
    pub epilogue: Epilogue,
    pub mode: MathMode,
    pub values: Values,
}

impl Spec {
    pub fn new(types: [DType; 3], form: Form, size: [usize; 3]) -> Self {
        Self {
            types,
            form,
            size,
            batches: [&[]; 2],
            vectors: [false; 2],
            a_layout: Contiguous,
            output_layout: Contiguous,
            alpha: 1.0,
            beta: 0.0,
            epilogue: epilogue::NONE,
            mode: MathMode::Fast,
            values: Values::Ordinary,
        }
    }

    pub fn case(self) -> Case {
        let form = if let Form::Plain(layout) = self.form { layout.to_string() } else { "packed".into() };
        let [a_batch, b_batch] =
            self.batches.map(|batch| if batch.is_empty() { "none".into() } else { shape_name(batch) });
        let name = [
            format!("matmul/{}/{form}/{}", types_name(&self.types), shape_name(&self.size)),
            option(self.batches != [&[]; 2], format_args!("batch-{a_batch}-by-{b_batch}")),
            option(self.vectors[0], "a-vector"),
            option(self.vectors[1], "b-vector"),
            option(self.a_layout != Contiguous, format_args!("a-{}", self.a_layout)),
            option(self.output_layout != Contiguous, format_args!("output-{}", self.output_layout)),
            option(self.alpha != 1.0, format_args!("alpha-{}", self.alpha)),
            option(self.beta != 0.0, format_args!("beta-{}", self.beta)),
            option(self.epilogue.name != epilogue::NONE.name, self.epilogue.name),
            option(self.mode == MathMode::Strict, "strict"),
            option(self.values != Values::Ordinary, format_args!("{:?}", self.values)),
        ];
        Case::new(name.concat().to_lowercase(), move |data| self.problem(data))
    }

    fn problem(self, data: &mut Data) -> Result<Problem> {
        let ([a, b], shape) = (self.factors(data), self.output_shape());
        // Without beta the output must not be read, not even to multiply it by zero.
        let output = match (self.beta, self.values) {
            (0.0, Values::Infinities) => Array::blank(self.types[2], &shape),
            (0.0, _) => Array::poison(self.types[2], &shape),
            _ => data.floats(self.types[2], &shape),
        };
        let extras = self.epilogue.inputs.iter().map(|extra| data.floats(self.types[2], &extra.shape(&shape)));
        let extras = Vec::from_iter(extras.map(|extra| extra.laid(self.output_layout)));
        let bounds = self.bounds([&a, &b], &output, &extras)?;

        let (matmul, packed) = (self.operator(shape.len()), self.form == Form::Packed);
        let call = move |stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let packed = packed.then(|| stream.device().pack(inputs[1])).transpose()?;
            matmul.run(stream, outputs, &[&[inputs[0], packed.as_deref().unwrap_or(inputs[1])], &inputs[2..]].concat())
        };
        Ok(Problem::calling(call, [output.laid(self.output_layout)], [vec![a, b], extras].concat()).within([bounds]))
    }

    fn precision(&self) -> Precision {
        Precision::of(self.types[0])
    }

    /// The axis `m` and the axis `n`, each if it exists.
    fn outer_axes(&self) -> [&[usize]; 2] {
        [0, 1].map(|side| if self.vectors[side] { &[][..] } else { &self.size[side..=side] })
    }

    fn output_shape(&self) -> Vec<usize> {
        let rank = self.batches[0].len().max(self.batches[1].len());
        let [a, b] = self.batches.map(|batch| [&vec![1; rank - batch.len()], batch].concat());
        let batch = Vec::from_iter(a.into_iter().zip(b).map(|(a, b)| if a == 1 { b } else { a }));
        let [m, n] = self.outer_axes();
        [&batch, m, n].concat()
    }

    fn factors(&self, data: &mut Data) -> [Array; 2] {
        let ([m_axis, n_axis], [m, n, k]) = (self.outer_axes(), self.size);
        let shapes = [[self.batches[0], m_axis, &[k]].concat(), [self.batches[1], &[k], n_axis].concat()];
        let [subnormal_a, subnormal_b] = [0, 1].map(|side| smallest_normal(self.types[side]) / 2.0);
        let limits = match self.values {
            Values::SubnormalA => [subnormal_a, 30_000.0],
            Values::SubnormalB => [30_000.0, subnormal_b],
            Values::SubnormalProducts => [subnormal_a.sqrt() / 4.0, subnormal_b.sqrt() / 4.0],
            _ => [1.0; 2],
        };
        let [mut a, mut b] = [0, 1].map(|side| match self.values {
            Values::Ones => Array::from_fn(self.types[side], &shapes[side], |_| 1),
            _ => data.between(self.types[side], &shapes[side], -limits[side], limits[side]),
        });
        if self.values == Values::Infinities {
            // The last of a row, the first of a later row, and likewise for columns. Their neighbours stay finite.
            a.set(k - 1, if m > 1 { f64::INFINITY } else { 1.0 });
            a.set((m - 1) * k, if m > 3 { f64::NEG_INFINITY } else { 1.0 });
            b.set((k - 1) * n + 1, f64::INFINITY);
            b.set(n - 1, f64::NEG_INFINITY);
            b.set(n / 2, f64::NAN);
        }
        [a.laid(self.a_layout), b.laid(if let Form::Plain(layout) = self.form { layout } else { Contiguous })]
    }

    fn operator(&self, rank: usize) -> Matmul {
        let matmul = Matmul::new().alpha(self.alpha).beta(self.beta).mode(self.mode);
        if self.epilogue.name == epilogue::NONE.name {
            return matmul;
        }
        let inputs = Bounded::inputs(1 + self.epilogue.inputs.len(), self.precision());
        let matmul = self.epilogue.inputs.iter().fold(matmul, |matmul, _| matmul.with(|y, _| y));
        matmul.then(|_| (self.epilogue.apply)(&inputs[0], &inputs[1..], rank).value)
    }

    /// `k * u` times the product of magnitudes, carried through alpha, beta and the epilogue.
    fn bounds(&self, factors: [&Array; 2], output: &Array, extras: &[Array]) -> Result<Vec<f64>> {
        let (shape, precision, k) = (output.shape(), self.precision(), self.size[2] as f64);
        let magnitudes = factors.map(|x| Array::from_fn(F64, x.shape(), |i| x.get(i).to::<f64>().abs()));
        let magnitudes = oracle::evaluate(&Matmul::new(), shape, &magnitudes.each_ref())?.floats();
        let error = |i: usize| k * (precision.unit() * magnitudes[i] + precision.underflow());
        let errors = Array::from_fn(F64, shape, error);
        if (self.alpha, self.beta, self.epilogue.name) == (1.0, 0.0, epilogue::NONE.name) {
            return Ok(errors.floats());
        }

        let product = oracle::evaluate(&Matmul::new(), shape, &factors)?.cast(self.types[0].compute());
        let inputs = Bounded::inputs(3 + extras.len(), precision);
        let mut sum = &Bounded::with_error(Expr::input(0), Expr::input(1), precision) * self.alpha;
        if self.beta != 0.0 {
            sum = sum + &(&inputs[2] * self.beta);
        }
        let operands = Vec::from_iter([&product, &errors, output].into_iter().chain(extras));
        (self.epilogue.apply)(&sum, &inputs[3..], shape.len()).bounds(shape, &operands)
    }
}

fn smallest_normal(dtype: DType) -> f64 {
    match dtype {
        F16 => polykern::f16::MIN_POSITIVE.into(),
        F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    }
}

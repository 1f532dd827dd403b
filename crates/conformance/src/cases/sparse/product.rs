//! Products of a sparse matrix with a dense vector or matrix, with and without a plan.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::sparse::{Format, Product};
use polykern::{Complex64, Expr, Result, Scalar, Stream, TensorRef};

use super::content::Values::{self, *};
use super::graph::Graph::{self, *};
use super::operand::{Operand, Order, Turn};
use super::{
    EMPTY_SHAPES, WIDE, columns_name, dense_shape, empty, in_every_storage, in_every_type, random_columns,
    random_matrix, weighed, with_each_type,
};
use crate::Case;
use crate::array::Array;
use crate::cases::{around, option, pick};
use crate::data::Data;
use crate::job::Job;
use crate::layout::Layout::{self, Contiguous};
use crate::precision::summing_products;
use crate::problem::Problem;

/// What is done to the sums. None magnifies an error by more than `alpha`, which is at most 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finish {
    Nothing,
    Alpha,
    Accumulate,
    AlphaBeta,
    Residual,
    /// With a bias for each column. Complex sums are conjugated instead of cut off.
    BiasRelu,
    /// Sums on and below the output's diagonal stay, and the others become -1.
    Triangle,
}

const FINISHES: [Finish; 6] =
    [Finish::Alpha, Finish::Accumulate, Finish::AlphaBeta, Finish::Residual, Finish::BiasRelu, Finish::Triangle];

impl Finish {
    fn product(self, dtype: DType, rank: usize) -> Product {
        let [alpha, beta] =
            [(-0.75, 0.5), (0.5, -0.25)].map(|(re, im)| Scalar::from(Complex64::new(re, im)).cast(dtype));
        let product = Product::new();
        match self {
            Self::Nothing => product,
            Self::Alpha => product.alpha(alpha),
            Self::Accumulate => product.beta(1.0),
            Self::AlphaBeta => product.alpha(alpha).beta(beta),
            Self::Residual => product.with(|sum, b| b - sum),
            Self::BiasRelu => product.bias().then(|y| if dtype.is_complex() { y.conj() } else { y.relu() }),
            Self::Triangle => {
                let column = if rank == 2 { Expr::index(1) } else { 5.into() };
                product.then(|y| column.le(Expr::index(0)).select(y, -1))
            }
        }
    }

    fn reads_output(self) -> bool {
        matches!(self, Self::Accumulate | Self::AlphaBeta)
    }

    /// The shape of its further input, if it has one.
    fn input(self, output: &[usize]) -> Option<&[usize]> {
        match self {
            Self::Residual => Some(output),
            Self::BiasRelu => Some(&output[1..]),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Spec {
    matrix: Operand,
    planned: bool,
    columns: Option<usize>,
    finish: Finish,
    /// Of `x`, and of the output and any further input.
    layouts: [Layout; 2],
    /// Whether `x` holds some. They must reach only the rows that have an entry for them.
    infinities: bool,
}

impl Spec {
    fn new(matrix: Operand) -> Self {
        let (finish, layouts) = (Finish::Nothing, [Contiguous; 2]);
        Self { matrix, planned: false, columns: None, finish, layouts, infinities: false }
    }

    fn planned(matrix: Operand) -> Self {
        Self { planned: true, ..Self::new(matrix) }
    }

    fn columns(self, count: usize) -> Self {
        Self { columns: Some(count), ..self }
    }

    fn case(self) -> Case {
        let name = [
            format!("sparse-product/{}/{}", self.matrix, columns_name(self.columns)),
            option(self.planned, "planned"),
            option(self.finish != Finish::Nothing, format_args!("{:?}", self.finish)),
            option(self.layouts[0] != Contiguous, format_args!("x-{}", self.layouts[0])),
            option(self.layouts[1] != Contiguous, format_args!("output-{}", self.layouts[1])),
            option(self.infinities, "x-infinities"),
        ];
        weighed(Case::new(name.concat().to_lowercase(), move |data| self.problem(data)), &self.matrix)
    }

    fn problem(self, data: &mut Data) -> Result<Problem> {
        let (Self { matrix, finish, .. }, dtype) = (self, self.matrix.dtype);
        let [shape, x_shape] = matrix.shape().map(|len| dense_shape(len, self.columns));
        let mut inputs = matrix.arrays(data);
        inputs.push(self.x(data, &x_shape));
        let bounds = self.bounds(&inputs)?;
        inputs.extend(finish.input(&shape).map(|shape| data.values(dtype, shape).laid(self.layouts[1])));
        // Without beta the output must not be read, not even to multiply it by zero.
        let output = match finish.reads_output() {
            true => data.values(dtype, &shape),
            false if self.infinities || matrix.content.infinities => Array::blank(dtype, &shape),
            false => Array::poison(dtype, &shape),
        };

        let product = finish.product(dtype, shape.len());
        let call = move |stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let (a, dense) = matrix.borrow(inputs)?;
            product.run(stream, outputs[0], &if self.planned { a.planned()? } else { a }, dense)
        };
        Ok(Problem::calling(call, [output.laid(self.layouts[1])], inputs).within([bounds]))
    }

    fn x(&self, data: &mut Data, shape: &[usize]) -> Array {
        let mut x = data.values(self.matrix.dtype, shape);
        if self.infinities {
            // Padding tends to point at the first or the last element, or at a neighbour of a row's own.
            let last = x.len() - 1;
            for (at, value) in
                [(0, f64::INFINITY), (last / 3, f64::NAN), (last / 2, f64::INFINITY), (last, -f64::INFINITY)]
            {
                x.set(at, value);
            }
        }
        x.laid(self.layouts[0])
    }

    /// That of each sum, and two more roundings of it and of what is added to it, which is below 2.
    fn bounds(&self, factors: &[Array]) -> Result<Vec<f64>> {
        let matrix = self.matrix;
        let job = Job::new(factors, move |inputs| matrix.borrow(inputs).and_then(|(a, x)| Ok(vec![a.dot(x[0])?])));
        let (sums, bounds) = job.sums_and_bounds()?;
        let finishing = if self.finish == Finish::Nothing { 0.0 } else { summing_products(matrix.dtype, 2) };
        Ok(sums[0].floats().into_iter().zip(&bounds[0]).map(|(sum, bound)| bound + (sum + 2.0) * finishing).collect())
    }
}

/// Matrices in each of which a plan can find something else.
fn structured() -> Vec<Operand> {
    let mut contents: Vec<(Graph, usize, Values, bool)> = Vec::new();
    for graph in [Star([1, 1, 1003]), Star([1, 37, 61]), Star([9, 11, 35]), Cube([6, 7, 33])] {
        contents.extend([Varied, Symmetric, Hermitian, Constant].map(|values| (graph, 1, values, false)));
    }
    contents.extend([Varied, Symmetric, Constant, Uniform].map(|values| (Star([7, 9, 41]), 1, values, true)));
    for unknowns in [2, 3, 4, 6] {
        contents
            .extend([Varied, Symmetric, Hermitian].map(|values| (Near(500 / unknowns, 30), unknowns, values, false)));
    }
    contents.extend([5, 12].map(|unknowns| (Near(400 / unknowns, 9), unknowns, Varied, false)));
    contents.extend([Varied, Symmetric].map(|values| (Cube([4, 5, 7]), 3, values, false)));
    for graph in [Near(1501, 200), Scattered([1003, 777], 20), Skewed([1203, 3001])] {
        contents.extend([Varied, Uniform].map(|values| (graph, 1, values, false)));
    }
    contents.push((Near(1501, 200), 1, Symmetric, false));
    let typed = |(graph, unknowns, values, irregular)| {
        let operands = in_every_type(graph).into_iter();
        let distinct = operands.filter(move |operand| values != Hermitian || operand.dtype.is_complex());
        distinct
            .map(move |operand| operand.with(|c| (c.unknowns, c.values, c.irregular) = (unknowns, values, irregular)))
    };
    contents.into_iter().flat_map(typed).collect()
}

/// Symmetric matrices with just over 1 MiB of values, which makes it worth storing only half of them.
fn halved() -> Vec<Spec> {
    let matrices = [
        (F32, Cube([17, 19, 37]), 1),
        (C32, Star([1, 150, 181]), 1),
        (C64, Star([17, 19, 33]), 1),
        (C64, Near(2001, 100), 2),
        (F64, Near(1501, 700), 3),
        (C32, Near(901, 40), 4),
        (F32, Near(701, 40), 6),
    ];
    let specs = |(dtype, graph, unknowns)| {
        let matrix = Operand::new(dtype, graph).with(|c| (c.unknowns, c.values) = (unknowns, Symmetric));
        let irregular = matrix.with(|content| content.irregular = true);
        [
            Spec { infinities: true, ..Spec::planned(matrix) },
            Spec { finish: Finish::AlphaBeta, ..Spec::planned(irregular) },
        ]
    };
    // These sizes of block are used only if they are given.
    let given = [5, 8].map(|size| {
        let matrix = Operand::new(F64, Near(14_000 / size / size, 40));
        let matrix = Operand { format: Format::Bsr([size; 2]), column_major: size == 5, ..matrix };
        Spec::planned(matrix.with(|content| (content.unknowns, content.values) = (size, Symmetric)))
    });
    matrices.into_iter().flat_map(specs).chain(given).collect()
}

/// Matrices that are shared out between threads, or that a plan treats otherwise for their size.
fn large() -> Vec<Spec> {
    let matrices = [
        (F64, Star([1, 300, 331]), 1, Constant),
        (F64, Star([37, 41, 67]), 1, Symmetric),
        (F32, Cube([23, 29, 37]), 1, Symmetric),
        (C32, Star([29, 31, 37]), 1, Varied),
        (F64, Star([21, 23, 25]), 3, Symmetric),
        (F32, Near(12_001, 3000), 2, Symmetric),
        (F64, Near(90_001, 20_000), 1, Varied),
        (F32, Scattered([9001, 200_003], 30), 1, Varied),
        (F64, Scattered([9001, 70_001], 30), 1, Uniform),
        (F64, Skewed([9001, 70_001]), 1, Varied),
        (F64, Scattered([70_001, 700_001], 20), 1, Varied),
        (C64, Scattered([40_001, 400_001], 20), 1, Uniform),
    ];
    let operand = |(dtype, graph, unknowns, values)| {
        Operand::new(dtype, graph).with(|content| (content.unknowns, content.values) = (unknowns, values))
    };
    let matrices = matrices.map(operand);
    let mut specs = Vec::from_iter(matrices.map(|matrix| Spec { infinities: true, ..Spec::planned(matrix) }));
    specs.extend([1, 4, 10].map(|number| Spec { finish: Finish::AlphaBeta, ..Spec::planned(matrices[number]) }));
    for (graph, format) in [(Skewed([9000, 18_000]), Format::Csr), (Near(6000, 40), Format::Bsr([3, 2]))] {
        for turn in [Turn::None, Turn::Transpose] {
            let spec = Spec::new(Operand { format, turn, ..Operand::new(F32, graph) });
            specs.extend([spec, spec.columns(5)]);
        }
    }
    specs
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for matrix in in_every_storage(WIDE) {
        specs.extend([Spec::new(matrix), Spec::planned(matrix), Spec::new(matrix).columns(11)]);
        if matrix.order != Order::Repeated {
            specs.push(Spec { infinities: true, ..Spec::new(matrix) });
            specs.push(Spec::new(matrix.with(|content| content.infinities = true)).columns(3));
        }
    }
    for matrix in empty(&EMPTY_SHAPES) {
        let specs_of = |spec: Spec| [spec, spec.columns(3), Spec { finish: Finish::AlphaBeta, ..spec }];
        specs.extend([Spec::new(matrix), Spec::planned(matrix)].into_iter().flat_map(specs_of));
    }
    for matrix in in_every_type(Scattered([37, 53], 40)) {
        let counts = [0, 1, 2, 6, 12, 24, 40, 48, 70].into_iter().chain(around(&[4, 8, 16, 32, 64]));
        specs.extend(counts.map(|count| Spec::new(matrix).columns(count)));
        for spec in [matrix, Operand { turn: Turn::Transpose, ..matrix }].map(Spec::new) {
            for spec in [spec, spec.columns(19)] {
                specs.extend(FINISHES.map(|finish| Spec { finish, ..spec }));
                specs.extend(Layout::READABLE.map(|layout| Spec { layouts: [layout, Contiguous], ..spec }));
                let strided = |(layout, finish)| Spec { layouts: [Contiguous, layout], finish, ..spec };
                specs.extend(Layout::WRITABLE.into_iter().zip(FINISHES[1..].iter().copied()).map(strided));
            }
        }
    }
    for graph in [Skewed([1, 5000]), Skewed([301, 2500]), Scattered([5000, 1], 1), Scattered([3000, 40], 1)] {
        let specs_of = |matrix| [Spec::new(matrix), Spec::planned(matrix), Spec::new(matrix).columns(4)];
        specs.extend(with_each_type(graph).take(4).flat_map(specs_of));
    }
    for (number, matrix) in structured().into_iter().enumerate() {
        let spec = Spec { infinities: true, ..Spec::planned(matrix) };
        // Each kind of matrix gets each of these, with one type or another.
        let variants = [
            Spec { finish: FINISHES[number / 4 % FINISHES.len()], ..Spec::planned(matrix) },
            spec.columns([2, 8, 3][number % 3]),
            Spec { layouts: [Layout::Unaligned; 2], ..Spec::planned(matrix) },
            Spec::planned(matrix.with(|content| content.infinities = true)),
        ];
        specs.extend([spec, variants[(number + number / 4) % variants.len()]]);
    }
    specs.into_iter().chain(halved()).chain(large()).map(Spec::case).collect()
}

pub fn random(rng: &mut Rng) -> Case {
    let matrix = random_matrix(rng);
    Spec {
        matrix,
        planned: rng.bool(),
        columns: random_columns(rng),
        finish: if rng.bool() { Finish::Nothing } else { pick(rng, &FINISHES) },
        layouts: [Layout::random_input(rng), Layout::random_output(rng)],
        // Whether duplicates are added first decides between an infinity and NaN.
        infinities: matrix.order != Order::Repeated && rng.u8(..4) == 0,
    }
    .case()
}

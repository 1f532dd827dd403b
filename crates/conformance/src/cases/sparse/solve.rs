//! Triangular solves.

use fastrand::Rng;
use polykern::DType::*;
use polykern::sparse::{Format, Triangle, Triangular};
use polykern::{Complex64, Stream, TensorRef};

use super::content::{Element, Values};
use super::graph::Graph::*;
use super::operand::{Operand, Order};
use super::{
    SQUARE, columns_name, dense_shape, empty, in_every_storage, in_every_type, random_columns, random_square, weighed,
};
use crate::Case;
use crate::array::Array;
use crate::cases::{around, option, pick};
use crate::data::Data;
use crate::layout::Layout::{self, Contiguous};
use crate::precision::summing_products;
use crate::problem::Problem;

const TRIANGLES: [Triangle; 4] = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];

#[derive(Clone, Copy)]
struct Spec {
    matrix: Operand,
    triangle: Triangle,
    columns: Option<usize>,
    in_place: bool,
    /// Of the right-hand sides and of the output.
    layout: Layout,
    /// Whether a right-hand side is NaN, which must reach only the rows that depend on it.
    nan: bool,
}

impl Spec {
    fn new(matrix: Operand, triangle: Triangle) -> Self {
        let matrix = matrix.with(|content| content.dominant = true);
        Self { matrix, triangle, columns: None, in_place: false, layout: Contiguous, nan: false }
    }

    fn case(self) -> Case {
        let name = [
            format!("sparse-solve/{}/{:?}/{}", self.matrix, self.triangle, columns_name(self.columns)),
            option(self.in_place, "in-place"),
            option(self.layout != Contiguous, self.layout),
            option(self.nan, "nan"),
        ];
        weighed(Case::new(name.concat().to_lowercase(), move |data| Ok(self.problem(data))), &self.matrix)
    }

    fn is_off_diagonal_part(&self, element: &Element) -> bool {
        element.row != element.col && (element.col < element.row) == self.triangle.is_lower()
    }

    fn problem(self, data: &mut Data) -> Problem {
        let Self { matrix, triangle, .. } = self;
        let shape = dense_shape(matrix.shape()[0], self.columns);
        let (elements, mut b) = (self.elements(data), data.values(matrix.dtype, &shape));
        let (mut inputs, bounds) = (matrix.store(&elements, &mut data.rng), self.bounds(&elements, &b));
        if self.nan {
            b.set(b.len() / 2, Complex64::new(f64::NAN, f64::NAN));
        }
        let output = if self.in_place { b.clone() } else { Array::poison(matrix.dtype, &shape) };
        inputs.extend((!self.in_place).then(|| b.laid(self.layout)));
        let call = move |stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let (a, b) = matrix.borrow(inputs)?;
            Triangular::new(&a, triangle)?.run(stream, outputs[0], b.first().copied())
        };
        Problem::calling(call, [output.laid(self.layout)], inputs).within([bounds])
    }

    /// What the solve must ignore is NaN. Of a unit triangle's diagonal, a third is not stored.
    fn elements(&self, data: &mut Data) -> Vec<Element> {
        let (mut elements, unit) = (self.matrix.content.elements(self.matrix.dtype, data), self.triangle.is_unit());
        elements.retain(|element| !unit || element.row != element.col || element.row % 3 != 0);
        for element in &mut elements {
            if !self.is_off_diagonal_part(element) && (unit || element.row != element.col) {
                element.value = f64::NAN.into();
            }
        }
        elements
    }

    /// Substitutes with magnitudes, and carries each unknown's error along to those that use it.
    fn bounds(&self, elements: &[Element], b: &Array) -> Vec<f64> {
        let (n, k) = (b.shape()[0], self.columns.unwrap_or(1));
        let (mut pivots, mut rows) = (vec![1.0; n], vec![Vec::new(); n]);
        for element in elements {
            if self.is_off_diagonal_part(element) {
                rows[element.row].push((element.col, element.value.norm()));
            } else if element.row == element.col && !self.triangle.is_unit() {
                pivots[element.row] = element.value.norm();
            }
        }
        let (mut sizes, mut errors) = (b.magnitudes(), vec![0.0; n * k]);
        for i in (0..n).map(|step| if self.triangle.is_lower() { step } else { n - 1 - step }) {
            // Dividing, perhaps as a product with the reciprocal, is up to three more roundings.
            let relative =
                summing_products(self.matrix.dtype, rows[i].len() + 1) + summing_products(self.matrix.dtype, 3);
            for j in 0..k {
                let passed_on = |from: &[f64]| rows[i].iter().map(|&(col, size)| size * from[col * k + j]).sum::<f64>();
                sizes[i * k + j] = (sizes[i * k + j] + passed_on(&sizes)) / pivots[i];
                errors[i * k + j] = passed_on(&errors) / pivots[i] + relative * sizes[i * k + j];
            }
        }
        errors
    }
}

/// Matrices whose rows can be shared out between threads, in a pipeline or side by side.
fn large() -> Vec<Spec> {
    let matrices = [
        Operand::new(F64, Star([1, 300, 331])),
        Operand::new(F64, Star([37, 41, 67])).with(|content| content.values = Values::Constant),
        Operand::new(F32, Cube([23, 29, 37])).with(|content| content.irregular = true),
        Operand { index: I64, ..Operand::new(C32, Parts(61, 1003)) },
    ];
    let mut specs = Vec::new();
    for (number, matrix) in matrices.into_iter().enumerate() {
        specs.push(Spec::new(matrix, TRIANGLES[number % 2 * 2]));
        specs.push(Spec { in_place: true, ..Spec::new(matrix, TRIANGLES[number / 2 * 2 + 1]) });
    }
    specs.push(Spec { columns: Some(3), ..Spec::new(matrices[0], Triangle::Upper) });
    specs.push(Spec::new(Operand::new(F32, Scattered([90_001; 2], 6)), Triangle::Lower));
    specs
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for (number, matrix) in in_every_storage(SQUARE).chain(empty(&[[0, 0]])).enumerate() {
        let spec = Spec::new(matrix, TRIANGLES[(number + number / 4) % 4]);
        specs.push(Spec { columns: (number % 5 < 2).then_some(7), ..spec });
    }
    for (number, matrix) in in_every_type(Near(53, 20)).into_iter().enumerate() {
        let counts = [0, 1, 2, 70].into_iter().chain(around(&[4, 8, 16, 32, 64])).enumerate();
        specs.extend(counts.map(|(i, count)| Spec { columns: Some(count), ..Spec::new(matrix, TRIANGLES[i % 4]) }));
        for (columns, in_place) in [(None, false), (None, true), (Some(11), false), (Some(11), true)] {
            let spec = |triangle| Spec { columns, in_place, ..Spec::new(matrix, triangle) };
            specs.extend(TRIANGLES.map(|triangle| Spec { nan: true, ..spec(triangle) }));
            specs.extend(Layout::WRITABLE.map(|layout| Spec { layout, ..spec(TRIANGLES[number]) }));
        }
    }
    // One level, as many levels as rows, wide levels, and rows of very different lengths.
    let graphs = [
        Scattered([1, 1], 0),
        Scattered([700, 700], 0),
        Star([1, 1, 700]),
        Cube([5, 9, 21]),
        Parts(150, 9),
        Skewed([1500; 2]),
    ];
    for graph in graphs {
        let matrices = in_every_type(graph).into_iter().zip(TRIANGLES.into_iter().cycle().skip(graph.shape()[0] % 4));
        specs.extend(matrices.map(|(matrix, triangle)| Spec::new(matrix, triangle)));
    }
    let blocks = Operand { format: Format::Bsr([3, 3]), order: Order::Shuffled, ..Operand::new(F64, Star([5, 6, 7])) };
    specs.extend(TRIANGLES.map(|triangle| Spec::new(blocks.with(|content| content.unknowns = 3), triangle)));
    specs.into_iter().chain(large()).map(Spec::case).collect()
}

pub fn random(rng: &mut Rng) -> Case {
    let spec = Spec::new(random_square(rng), pick(rng, &TRIANGLES));
    Spec { columns: random_columns(rng), in_place: rng.bool(), layout: Layout::random_output(rng), ..spec }.case()
}

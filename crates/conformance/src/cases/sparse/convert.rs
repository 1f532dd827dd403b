//! Conversions, pruning and sorting, all of which are exact.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::sparse::{Format, Matrix};
use polykern::{Result, Tensor};

use super::graph::Graph::*;
use super::operand::{Operand, Order, Turn, arrays_of, format_name};
use super::{EMPTY_SHAPES, WIDE, empty, in_every_storage, in_every_type, random_matrix, weighed};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::cases::{FIELDS, pick};
use crate::job::{Job, copies};
use crate::layout::Layout;

#[derive(Clone, Copy)]
enum Target {
    /// BSR's blocks need not divide the shape.
    Format(Format),
    Hyb(usize),
    Dense,
    Pruned(f64),
    Lower(i64),
    Upper(i64),
}

const TARGETS: [Target; 13] = [
    Target::Format(Format::Csr),
    Target::Format(Format::Csc),
    Target::Format(Format::Coo),
    Target::Format(Format::Bsr([3, 3])),
    Target::Format(Format::Bsr([7, 5])),
    Target::Format(Format::Ell),
    Target::Format(Format::Hyb),
    Target::Hyb(0),
    Target::Hyb(50),
    Target::Dense,
    Target::Pruned(0.5),
    Target::Lower(-1),
    Target::Upper(3),
];

impl Target {
    fn name(self) -> String {
        match self {
            Self::Format(format) => format_name(format),
            Self::Hyb(width) => format!("hyb-{width}"),
            Self::Dense => "dense".into(),
            Self::Pruned(threshold) => format!("above-{threshold}"),
            Self::Lower(diagonal) => format!("lower-{diagonal}"),
            Self::Upper(diagonal) => format!("upper-{diagonal}"),
        }
    }

    fn of(self, matrix: &Matrix<'_>) -> Result<Vec<Tensor>> {
        arrays_of(&match self {
            Self::Format(Format::Bsr(block)) => matrix.to_bsr_padded(block)?,
            Self::Format(format) => matrix.to_format(format)?,
            Self::Hyb(width) => matrix.to_hyb(Some(width))?,
            Self::Dense => return Ok(vec![matrix.to_dense()?]),
            Self::Pruned(threshold) => matrix.prune(threshold)?,
            Self::Lower(diagonal) => matrix.tril(diagonal)?,
            Self::Upper(diagonal) => matrix.triu(diagonal)?,
        })
    }
}

fn convert(matrix: Operand, target: Target) -> Case {
    let case = Case::new(format!("sparse-convert/{matrix}/to-{}", target.name()), move |data| {
        let problem = Job::new(matrix.arrays(data), move |inputs| target.of(&matrix.borrow(inputs)?.0)).exact()?;
        // HYB's two parts are added, which need not keep the sign of a zero.
        Ok(if matrix.format == Format::Hyb { problem.either_zero() } else { problem })
    });
    weighed(case, &matrix)
}

fn from_dense(dtype: DType, shape: [usize; 2], layout: Layout, threshold: f64) -> Case {
    Case::new(format!("sparse-convert/{dtype}/dense/{}/{layout}/above-{threshold}", shape_name(&shape)), move |data| {
        let mut dense = data.values(dtype, &shape);
        for at in 0..dense.len() {
            let special = [0.0, -0.0, 0.0, 0.0, threshold, -threshold, f64::NAN, f64::INFINITY];
            special.get(data.rng.usize(..2 * special.len())).inspect(|&&value| dense.set(at, value));
        }
        Job::new([dense.laid(layout)], move |dense| arrays_of(&Matrix::from_dense_above(dense[0], threshold)?)).exact()
    })
}

/// Values are any bits, and must keep them.
fn sort(matrix: Operand) -> Case {
    let case = Case::new(format!("sparse-sort/{matrix}"), move |data| {
        let mut arrays = matrix.arrays(data);
        let values: &mut Array = &mut arrays[2];
        *values = matrix.laid(data.bits(matrix.dtype, values.shape()));
        let job = Job::new(arrays, move |inputs| {
            let (sorted, permutation) = matrix.borrow(inputs)?.0.sort()?;
            Ok(arrays_of(&sorted)?.into_iter().chain(copies(sorted.device(), [permutation.sources()])?).collect())
        });
        Ok(job.exact()?.same_bits())
    });
    weighed(case, &matrix)
}

fn can_be_sorted(matrix: &Operand) -> bool {
    !matches!(matrix.format, Format::Ell | Format::Hyb) && matrix.turn != Turn::Adjoint
}

/// Matrices with long rows, with many, and with more columns than entries, in the formats that have to be sorted.
fn large() -> Vec<Operand> {
    let graphs = [
        (F32, Skewed([40, 9000])),
        (C64, Skewed([3000, 3000])),
        (F64, Near(15_000, 100)),
        (F64, Scattered([50, 2_000_000], 300)),
        (F32, Scattered([70_001, 70_001], 6)),
    ];
    let disordered = |(dtype, graph)| {
        let matrix = Operand { order: Order::Repeated, ..Operand::new(dtype, graph) };
        [matrix, Operand { format: Format::Coo, index: I64, ..matrix }]
    };
    graphs.into_iter().flat_map(disordered).collect()
}

pub fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for (number, matrix) in in_every_storage(WIDE).chain(empty(&EMPTY_SHAPES)).enumerate() {
        all.extend(TARGETS.into_iter().skip(number % 4).step_by(4).map(|target| convert(matrix, target)));
        all.extend(can_be_sorted(&matrix).then(|| sort(matrix)));
    }
    for matrix in in_every_type(Skewed([53, 101])) {
        let infinite = Operand { order: Order::Shuffled, ..matrix.with(|content| content.infinities = true) };
        all.extend(TARGETS.into_iter().flat_map(|target| [convert(matrix, target), convert(infinite, target)]));
        let extremes = [Target::Pruned(f64::INFINITY), Target::Lower(i64::MIN), Target::Upper(i64::MIN)];
        all.extend(extremes.map(|target| convert(infinite, target)));
    }
    for matrix in large() {
        all.extend([sort(matrix), convert(matrix, TARGETS[0])]);
    }
    let near = Operand::new(F64, Near(9001, 50));
    all.extend([1, 2, 3, 6, 10, 11].map(|target| convert(near, TARGETS[target])));
    for dtype in FIELDS {
        all.extend(Layout::READABLE.map(|layout| from_dense(dtype, [19, 37], layout, 0.0)));
        all.extend([[0, 3], [3, 0], [1, 1], [150, 301]].map(|shape| from_dense(dtype, shape, Layout::Contiguous, 0.5)));
    }
    all
}

pub fn random(rng: &mut Rng) -> Case {
    let matrix = random_matrix(rng);
    if can_be_sorted(&matrix) && rng.u8(..3) == 0 { sort(matrix) } else { convert(matrix, pick(rng, &TARGETS)) }
}

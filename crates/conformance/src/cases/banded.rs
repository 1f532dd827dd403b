//! Tridiagonal and pentadiagonal solves.

use fastrand::Rng;
use polykern::{DType, ErrorKind, Operator, Stream, TensorRef, ops::BandedSolve};

use super::{FIELDS, around, option, pick};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, Contiguous};
use crate::precision::Precision;
use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Dominant,
    /// Rows of a dominant matrix are exchanged, and the diagonal is zero there.
    Exchanged,
    /// One row of the last system is zero.
    Singular,
}

#[derive(Clone, Copy)]
struct Spec {
    dtype: DType,
    /// The diagonals on each side of the main one.
    reach: usize,
    /// The systems, their rows, and the right-hand sides of each.
    size: [usize; 3],
    kind: Kind,
    /// Whether all systems have one matrix.
    shared: bool,
    in_place: bool,
    layout: Layout,
}

impl Spec {
    fn new(dtype: DType, reach: usize, size: [usize; 3]) -> Self {
        Self { dtype, reach, size, kind: Kind::Exchanged, shared: false, in_place: false, layout: Contiguous }
    }

    fn case(self) -> Case {
        let name = [
            format!("banded/{}/{}/{}/{:?}", self.dtype, 2 * self.reach + 1, shape_name(&self.size), self.kind),
            option(self.shared, "shared"),
            option(self.in_place, "in-place"),
            option(self.layout != Contiguous, self.layout),
        ];
        Case::new(name.concat().to_lowercase(), move |data| Ok(self.problem(data)))
    }

    fn problem(self, data: &mut Data) -> Problem {
        let shape = if self.size[2] == 1 { &self.size[..2] } else { &self.size };
        let solve = if self.size[2] == 1 { BandedSolve::new() } else { BandedSolve::new().columns() };
        let (rhs, diagonals) = (data.values(self.dtype, shape).laid(self.layout), self.diagonals(data));
        let bounds = [self.bounds(&rhs)];
        if self.in_place {
            return Problem::new(solve.in_place(), [rhs], diagonals).within(bounds);
        }
        let inputs = [vec![rhs], diagonals].concat();
        if self.kind == Kind::Singular {
            // It may write its output before it fails, so it is given none to be watched.
            let call = move |_: &Stream, _: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
                let solution = solve.call(inputs)?;
                solution.device().map_or(Ok(()), polykern::Device::synchronize)
            };
            return Problem::calling(call, [], inputs).failing(ErrorKind::Singular);
        }
        Problem::new(solve, [Array::poison(self.dtype, shape).laid(self.layout)], inputs).within(bounds)
    }

    /// Each row has one element of magnitude 2 to 3, and others whose magnitudes add up to less than 1. What lies
    /// outside the matrix is NaN.
    fn diagonals(&self, data: &mut Data) -> Vec<Array> {
        let (Self { dtype, reach, .. }, [batch, n, _]) = (*self, self.size);
        let shape = [if self.shared { 1 } else { batch }, n];
        let mut diagonals = vec![Array::poison(dtype, &shape); 2 * reach + 1];
        for system in 0..shape[0] {
            for (row, largest) in self.largest_columns(&mut data.rng).into_iter().enumerate() {
                let is_zero = self.kind == Kind::Singular && (system + 1, row) == (shape[0], n / 2);
                for col in row.saturating_sub(reach)..n.min(row + reach + 1) {
                    let magnitude = match col {
                        _ if is_zero || col == row && col != largest => 0.0,
                        _ if col == largest => data.number(2.0, 3.0),
                        _ => data.number(0.0, 0.5 / reach as f64),
                    };
                    diagonals[col + reach - row].set(system * n + row, magnitude * data.direction(dtype));
                }
            }
        }
        diagonals.into_iter().map(|diagonal| diagonal.laid(self.layout)).collect()
    }

    fn largest_columns(&self, rng: &mut Rng) -> Vec<usize> {
        let mut columns = Vec::from_iter(0..self.size[1]);
        for row in (0..columns.len()).filter(|_| self.kind == Kind::Exchanged) {
            let other = row + rng.usize(..=self.reach);
            if columns[row] == row && columns.get(other) == Some(&other) {
                columns.swap(row, other);
            }
        }
        columns
    }

    /// The rows of the inverse add up to at most 1 and those of the matrix to 4, so no unknown is larger than the
    /// largest right-hand side. Elimination and the two substitutions each round once for each element of a row.
    fn bounds(&self, rhs: &Array) -> Vec<f64> {
        let roundings = 3 * (2 * self.reach + 1) * if self.dtype.is_complex() { 2 } else { 1 };
        let largest = rhs.magnitudes().into_iter().fold(0.0, f64::max);
        vec![4.0 * roundings as f64 * Precision::of(self.dtype).unit() * largest; rhs.len()]
    }
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for (dtype, reach) in FIELDS.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, 2)]) {
        let sized = |size| Spec::new(dtype, reach, size);
        specs.extend([0, 1, 2, 3, 4, 5, 2000].map(|n| sized([1, n, 1])));
        specs.extend(around(&[8, 16]).chain([0, 700]).map(|batch| sized([batch, 19, 1])));
        specs.extend([0, 2, 7, 70].map(|k| sized([2, 23, k])));
        for usual in [sized([21, 30, 1]), sized([3, 30, 5])] {
            specs.extend([Kind::Dominant, Kind::Singular].map(|kind| Spec { kind, ..usual }));
            specs.extend([Spec { shared: true, ..usual }, Spec { in_place: true, ..usual }]);
            specs.extend(Layout::WRITABLE.map(|layout| Spec { layout, ..usual }));
        }
    }
    specs.push(Spec { layout: Layout::Transposed, in_place: true, ..Spec::new(DType::F64, 1, [1001, 100, 1]) });
    specs.into_iter().map(Spec::case).collect()
}

pub fn random(rng: &mut Rng) -> Case {
    let size = [rng.usize(1..40), rng.usize(1..40), pick(rng, &[1, 1, 2, 9])];
    Spec {
        kind: pick(rng, &[Kind::Dominant, Kind::Exchanged]),
        shared: rng.u8(..4) == 0,
        in_place: rng.bool(),
        layout: Layout::random_output(rng),
        ..Spec::new(pick(rng, &FIELDS), rng.usize(1..=2), size)
    }
    .case()
}

//! Incomplete factorisations.

use std::collections::BTreeMap;

use fastrand::Rng;
use polykern::DType::*;
use polykern::sparse::{Format, Ilu0, Matrix};
use polykern::{DType, ErrorKind, Result, Tensor};

use super::content::{Element, Values};
use super::graph::Graph::*;
use super::operand::{Operand, arrays_of};
use super::{SQUARE, empty, in_every_storage, in_every_type, random_square, weighed};
use crate::Case;
use crate::array::Array;
use crate::cases::pick;
use crate::job::Job;
use crate::precision::summing_products;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Lu,
    /// Some rows have a pivot of zero, which is replaced.
    Boosted,
    Cholesky,
    /// A pivot is negative until the diagonal is shifted.
    Shifted,
}

/// What is wrong with the pivots of some rows, of which the first must be named.
#[derive(Clone, Copy, Debug)]
enum Fault {
    Missing,
    Zero,
    Infinite,
}

impl Kind {
    fn is_cholesky(self) -> bool {
        matches!(self, Self::Cholesky | Self::Shifted)
    }

    fn operand(self, matrix: Operand) -> Operand {
        let values = if self.is_cholesky() { Values::Hermitian } else { matrix.content.values };
        matrix.with(|content| (content.dominant, content.values) = (true, values))
    }

    fn factors<'a>(self, matrix: &Matrix<'a>) -> Result<Matrix<'a>> {
        match self {
            Self::Lu => matrix.ilu0_factors(),
            Self::Boosted => Ok(Ilu0::boosted(matrix, 0.01, 1.5)?.factors()),
            Self::Cholesky | Self::Shifted => Ok(matrix.ic0_factor()?.0),
        }
    }
}

/// Empties three rows and their columns, the last one among them, and gives each this pivot.
fn isolate_rows(elements: &mut Vec<Element>, n: usize, pivot: Option<f64>) {
    let rows = [n / 3, n / 3 * 2, n - 1];
    elements.retain(|element| !rows.contains(&element.row) && !rows.contains(&element.col));
    elements.extend(pivot.into_iter().flat_map(|pivot| rows.map(|row| Element { row, col: row, value: pivot.into() })));
}

fn factor(matrix: Operand, kind: Kind) -> Case {
    let matrix = kind.operand(matrix);
    let case = Case::new(format!("sparse-factor/{matrix}/{kind:?}").to_lowercase(), move |data| {
        let (mut elements, n) = (matrix.content.elements(matrix.dtype, data), matrix.shape()[0]);
        if kind == Kind::Boosted {
            isolate_rows(&mut elements, n, Some(0.0));
        } else if kind == Kind::Shifted {
            // The least shift that mends these two rows is 0.3, which is far from any that is tried.
            isolate_rows(&mut elements, n, Some(1.0));
            elements.push(Element { row: n - 1, col: n / 3, value: 1.3.into() });
        }
        let job = Job::new(matrix.store(&elements, &mut data.rng), move |inputs| {
            arrays_of(&kind.factors(&matrix.borrow(inputs)?.0)?.to_coo()?)
        });
        let results = job.results()?;
        let errors = bounds(&results, n, matrix.dtype, kind.is_cholesky());
        Ok(job.giving(&results).within([vec![0.0; errors.len()], vec![0.0; errors.len()], errors]))
    });
    weighed(case, &matrix)
}

/// From the rows, columns and values of the factors. Each element is one of the matrix less products of earlier ones,
/// and on or below the diagonal that is divided by a pivot. So it has its own roundings and what theirs pass on.
fn bounds(factors: &[Array], n: usize, dtype: DType, is_cholesky: bool) -> Vec<f64> {
    let index = |array: usize, entry: usize| factors[array].get(entry).to::<u64>() as usize;
    // The magnitude and the error of the elements so far.
    let mut rows = vec![BTreeMap::<usize, (f64, f64)>::new(); n];
    let bound = |(entry, size): (usize, f64)| {
        let (i, j) = (index(0, entry), index(1, entry));
        let upper = |k: usize| if is_cholesky { rows[j].get(&k) } else { rows[k].get(&j) };
        let (pivot, pivot_error) = match j {
            _ if j < i => rows[j][&j],
            _ if j == i && is_cholesky => (size, 0.0),
            _ => (1.0, 0.0),
        };
        // Dividing or taking the root, and shifting, count as three more terms.
        let (mut count, mut sum, mut passed_on) = (4, size * pivot, size * pivot_error);
        for (&k, &(l, l_error)) in rows[i].range(..i.min(j)).filter(|_| j <= i || !is_cholesky) {
            let Some(&(u, u_error)) = upper(k) else { continue };
            (count, sum, passed_on) = (count + 1, sum + l * u, passed_on + l_error * u + l * u_error);
        }
        let error = (passed_on + 2.0 * sum * summing_products(dtype, count)) / pivot;
        rows[i].insert(j, (size, error));
        error
    };
    factors[2].magnitudes().into_iter().enumerate().map(bound).collect()
}

/// The device must fail as the reference does, in the same words.
fn bad_pivot(matrix: Operand, kind: Kind, fault: Fault) -> Case {
    let matrix = kind.operand(matrix);
    let case = Case::new(format!("sparse-factor/{matrix}/{kind:?}/{fault:?}-pivots").to_lowercase(), move |data| {
        let pivot = match fault {
            Fault::Missing => None,
            Fault::Zero => Some(0.0),
            Fault::Infinite => Some(f64::INFINITY),
        };
        let mut elements = matrix.content.elements(matrix.dtype, data);
        isolate_rows(&mut elements, matrix.shape()[0], pivot);
        let job = Job::new(matrix.store(&elements, &mut data.rng), move |inputs| -> Result<Vec<Tensor>> {
            let a = matrix.borrow(inputs)?.0;
            let error = kind.factors(&a).expect_err("the bad pivot was not reported");
            let message = if error.kind() == ErrorKind::Singular { error.to_string() } else { return Err(error) };
            Ok(vec![a.device().tensor(message.as_bytes(), [message.len()])?])
        });
        job.exact()
    });
    weighed(case, &matrix)
}

const KINDS: [Kind; 4] = [Kind::Lu, Kind::Cholesky, Kind::Boosted, Kind::Shifted];

pub fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for (number, matrix) in in_every_storage(SQUARE).enumerate() {
        all.push(factor(matrix, KINDS[(number + number / 4) % 4]));
    }
    let graphs = [Scattered([1, 1], 0), Star([1, 1, 300]), Cube([4, 5, 9]), Skewed([400; 2]), Scattered([60; 2], 200)];
    for matrix in graphs.into_iter().flat_map(in_every_type).chain(empty(&[[0, 0]])) {
        all.extend([Kind::Lu, Kind::Cholesky].map(|kind| factor(matrix, kind)));
    }
    let blocks = Operand { format: Format::Bsr([3, 3]), ..Operand::new(F64, Near(90, 5)) };
    for matrix in in_every_type(Near(90, 20)).into_iter().chain([blocks]) {
        for fault in [Fault::Missing, Fault::Zero, Fault::Infinite] {
            all.extend([Kind::Lu, Kind::Cholesky].map(|kind| bad_pivot(matrix, kind, fault)));
        }
    }

    // Their rows can be shared out between threads, which must all stop at a bad pivot.
    let large = [(F64, Star([1, 200, 301])), (F32, Star([31, 37, 47])), (C32, Parts(41, 1003))];
    let large = large.map(|(dtype, graph)| Operand::new(dtype, graph));
    all.extend(large.into_iter().flat_map(|matrix| [Kind::Lu, Kind::Cholesky].map(|kind| factor(matrix, kind))));
    all.push(factor(Operand::new(F64, Cube([19, 29, 37])), Kind::Boosted));
    all.extend([bad_pivot(large[0], Kind::Lu, Fault::Zero), bad_pivot(large[1], Kind::Cholesky, Fault::Missing)]);
    all.push(bad_pivot(large[2], Kind::Lu, Fault::Missing));
    all
}

pub fn random(rng: &mut Rng) -> Case {
    factor(random_square(rng), pick(rng, &KINDS))
}

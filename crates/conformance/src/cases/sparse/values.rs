//! Results on a pattern that is known: sampled products, the softmax of rows, and the diagonal.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::sparse::Format;

use super::graph::Graph::*;
use super::operand::{Operand, arrays_of};
use super::{EMPTY_SHAPES, WIDE, empty, in_every_storage, in_every_type, random_matrix};
use crate::Case;
use crate::cases::{around, option};
use crate::job::Job;
use crate::layout::Layout::{self, Contiguous};
use crate::precision::Precision;

/// The left factor has `layout`, and the right one is column-major unless that is contiguous.
fn sample(matrix: Operand, depth: usize, layout: Layout, infinities: bool) -> Case {
    let settings = [option(layout != Contiguous, layout), option(infinities, "infinities")];
    Case::new(format!("sparse-sample/{matrix}/depth-{depth}{}", settings.concat()), move |data| {
        let [m, n] = matrix.shape();
        let [mut left, mut right] = [[m, depth], [depth, n]].map(|shape| data.values(matrix.dtype, &shape));
        if infinities {
            left.set(depth - 1, f64::INFINITY);
            right.set(n - 1, f64::NAN);
        }
        let factors =
            vec![left.laid(layout), right.laid(if layout == Contiguous { Layout::Transposed } else { layout })];
        let job = Job::new([matrix.arrays(data), factors].concat(), move |inputs| {
            let (pattern, factors) = matrix.borrow(inputs)?;
            arrays_of(&pattern.sample(factors[0], factors[1])?)
        });
        job.summing()
    })
}

/// The scores are within `spread` of zero.
fn softmax(matrix: Operand, spread: f64) -> Case {
    let matrix = Operand { dtype: matrix.dtype.real(), ..matrix };
    Case::new(format!("sparse-softmax/{matrix}/spread-{spread}"), move |data| {
        let mut elements = matrix.content.elements(matrix.dtype, data);
        elements.iter_mut().for_each(|element| element.value *= spread);
        let job = Job::new(matrix.store(&elements, &mut data.rng), move |inputs| {
            arrays_of(&matrix.borrow(inputs)?.0.softmax()?)
        });
        let (results, precision) = (job.results()?, Precision::of(matrix.dtype));
        // As for the dense softmax, in which `-ln(share)` is the distance from the largest plus the logarithm of the
        // sum.
        let relative = |share: f64| (10.0 - 3.0 * share.ln()) * precision.unit() + precision.summing(matrix.shape()[1]);
        let bound = |share: f64| if share > 0.0 { share * relative(share) } else { 0.0 } + precision.tiny();
        let bounds = Vec::from_iter(results.iter().map(|result| result.floats().into_iter().map(bound).collect()));
        Ok(job.giving(&results).within(bounds))
    })
}

fn diagonal(matrix: Operand) -> Case {
    Case::new(format!("sparse-diagonal/{matrix}"), move |data| {
        Job::new(matrix.arrays(data), move |inputs| Ok(vec![matrix.borrow(inputs)?.0.diagonal()?])).summing()
    })
}

fn large(dtype: DType) -> [Operand; 2] {
    let skewed = Operand::new(dtype, Skewed([4000, 6000]));
    [skewed, Operand { format: Format::Bsr([2, 3]), ..Operand::new(dtype, Near(6000, 20)) }]
}

pub fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for matrix in in_every_storage(WIDE).step_by(2).chain(empty(&EMPTY_SHAPES)) {
        all.extend([sample(matrix, 13, Contiguous, false), softmax(matrix, 4.0)]);
    }
    for matrix in in_every_type(Scattered([37, 53], 20)) {
        let depths = [0, 1, 2, 70, 300].into_iter().chain(around(&[4, 8, 16, 32, 64]));
        all.extend(depths.map(|depth| sample(matrix, depth, Contiguous, false)));
        all.extend(Layout::READABLE.map(|layout| sample(matrix, 21, layout, false)));
        all.extend([3, 21].map(|depth| sample(matrix, depth, Contiguous, true)));
    }
    for matrix in in_every_type(Skewed([200, 1100])).into_iter().chain(in_every_type(Scattered([40, 9], 2))) {
        let infinite = matrix.with(|content| content.infinities = true);
        all.extend([softmax(matrix, 1.0), softmax(matrix, 1000.0), softmax(infinite, 1.0)]);
    }
    all.extend(large(F32).map(|matrix| sample(matrix, 8, Contiguous, false)));
    all.extend(large(F64).map(|matrix| softmax(matrix, 30.0)));

    let tall_and_wide = [[36, 24], [24, 48]].map(|shape| in_every_storage(Scattered(shape, 20)).step_by(2));
    let long_rows = in_every_type(Scattered([300, 300], 400));
    let diagonals = tall_and_wide.into_iter().flatten().chain(empty(&EMPTY_SHAPES)).chain(long_rows).chain(large(F64));
    all.extend(diagonals.map(diagonal));
    all
}

pub fn random(rng: &mut Rng) -> Case {
    let matrix = random_matrix(rng);
    match rng.u8(..4) {
        0 => softmax(matrix, 10.0),
        1 => diagonal(matrix),
        _ => sample(matrix, rng.usize(..=70), Layout::random_input(rng), false),
    }
}

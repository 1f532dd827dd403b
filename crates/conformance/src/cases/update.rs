//! The fused vector steps of iterative solvers.

use fastrand::Rng;
use polykern::{DType, Expr, Result, ops::Update};

use super::{FIELDS, around, option, pick};
use crate::Case;
use crate::array::Array;
use crate::data::Data;
use crate::layout::Layout::{self, Contiguous, Unaligned};
use crate::precision::summing_products;
use crate::problem::Problem;

/// The operands are numbered: the vectors that are updated, the other vectors, and then the single numbers.
#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    vectors: usize,
    numbers: usize,
    /// The new values, from the operands. No path through one has more than [`ROUNDINGS`].
    updates: fn(&[Expr], Minus) -> Vec<Expr>,
    /// Each names two vectors, or three with a weight.
    dots: &'static [&'static [usize]],
}

/// Subtraction, which for the sum of magnitudes is addition.
type Minus = fn(&Expr, Expr) -> Expr;

const ROUNDINGS: usize = 4;

const fn step(
    name: &'static str,
    [vectors, numbers]: [usize; 2],
    updates: fn(&[Expr], Minus) -> Vec<Expr>,
    dots: &'static [&'static [usize]],
) -> Step {
    Step { name, vectors, numbers, updates, dots }
}

const STEPS: [Step; 10] = [
    step("dot", [2, 0], |_, _| vec![], &[&[0, 1]]),
    step("dots", [3, 0], |_, _| vec![], &[&[0, 1], &[0, 0], &[2, 1, 0], &[1, 2], &[2, 2]]),
    step("axpy", [2, 1], |x, minus| vec![minus(&x[0], &x[2] * &x[1])], &[]),
    step("overwrite", [3, 0], |x, _| vec![&x[1] * &x[2]], &[&[1, 0]]),
    step("cg-descend", [2, 1], |x, _| vec![&x[2] * &x[1] + &x[0]], &[&[0, 0]]),
    step("cg-descend-scaled", [3, 1], |x, _| vec![&x[3] * &x[1] + &x[0]], &[&[0, 0], &[0, 0, 2]]),
    step("cg-turn", [3, 2], |x, _| vec![&x[3] * &x[1] + &x[0], &x[4] * &x[1] + &x[2]], &[]),
    step("cg-turn-scaled", [4, 2], |x, _| vec![&x[4] * &x[1] + &x[0], &x[5] * &x[1] + &x[2] * &x[3]], &[]),
    step(
        "bicgstab-step",
        [6, 2],
        |x, minus| vec![&x[6] * &x[3] + (&x[7] * &x[4] + &x[0]), minus(&x[1], &x[7] * &x[5])],
        &[&[1, 1], &[2, 1]],
    ),
    step("bicgstab-turn", [3, 2], |x, minus| vec![&x[3] * minus(&x[0], &x[4] * &x[2]) + &x[1]], &[]),
];

impl Step {
    fn case(self, dtype: DType, len: usize, layout: Layout) -> Case {
        let name = format!("update/{dtype}/{}/{len}{}", self.name, option(layout != Contiguous, layout));
        Case::new(name, move |data| self.problem(data, dtype, len, layout))
    }

    fn updates(&self, minus: Minus) -> Vec<Expr> {
        (self.updates)(&Vec::from_iter((0..self.vectors + self.numbers).map(Expr::input)), minus)
    }

    fn problem(self, data: &mut Data, dtype: DType, len: usize, layout: Layout) -> Result<Problem> {
        let mut operands = Vec::from_iter((0..self.vectors).map(|_| data.values(dtype, &[len]).laid(layout)));
        operands.extend((0..self.numbers).map(|_| data.values(dtype, &[])));
        let bounds = self.bounds(&operands)?;

        let updates = self.updates(|a, b| a - b);
        let inputs = operands.split_off(updates.len());
        operands.extend(self.dots.iter().map(|_| Array::poison(dtype, &[])));
        let update = self.dots.iter().fold(Update::new(updates), |update, dot| match dot.get(2) {
            Some(&weight) => update.weighted_dot(dot[0], dot[1], weight),
            None => update.dot(dot[0], dot[1]),
        });
        Ok(Problem::new(update, operands, inputs).within(bounds))
    }

    fn bounds(&self, operands: &[Array]) -> Result<Vec<Vec<f64>>> {
        let (dtype, len) = (operands[0].dtype(), operands[0].len());
        let mut sizes = Vec::from_iter(operands.iter().map(Array::magnitudes));
        let old = Vec::from_iter(sizes.iter().map(|sizes| Array::vector(DType::F64, sizes)));
        let (updates, relative) = (self.updates(|a, b| a + b), summing_products(dtype, ROUNDINGS));
        for (number, update) in updates.iter().enumerate() {
            sizes[number] = crate::oracle::map(update, &[len], &Vec::from_iter(&old))?;
        }
        let vectors = sizes[..updates.len()].iter().map(|sizes| sizes.iter().map(|size| size * relative).collect());
        let dots = self.dots.iter().map(|dot| {
            let sum: f64 = (0..len).map(|i| dot.iter().map(|&vector| sizes[vector][i]).product::<f64>()).sum();
            let inexact = dot.iter().filter(|&&vector| vector < updates.len()).count() as f64;
            vec![sum * (summing_products(dtype, len + 1) + inexact * relative)]
        });
        Ok(vectors.chain(dots).collect())
    }
}

/// An infinity in the last element, where a kernel's padding meets it.
fn infinite_dot(dtype: DType, len: usize) -> Case {
    Case::new(format!("update/{dtype}/dot/{len}/infinity"), move |data| {
        let [mut x, y] = [(); 2].map(|()| data.values(dtype, &[len]));
        x.set(len - 1, f64::INFINITY);
        Ok(Problem::new(Update::new([]).dot(0, 1), [Array::blank(dtype, &[])], [x, y]))
    })
}

pub fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for dtype in FIELDS {
        for step in STEPS {
            all.extend([0, 1, 37, 5000].map(|len| step.case(dtype, len, Contiguous)));
            all.push(step.case(dtype, 300, Unaligned));
        }
        all.extend(around(&[4, 8, 16, 64, 512, 4096]).map(|len| STEPS[5].case(dtype, len, Contiguous)));
        all.extend([3, 67].map(|len| infinite_dot(dtype, len)));
    }
    all.extend([1, 5, 7, 8].into_iter().zip(FIELDS).map(|(step, dtype)| STEPS[step].case(dtype, 100_003, Contiguous)));
    all
}

pub fn random(rng: &mut Rng) -> Case {
    let (step, longest) = (pick(rng, &STEPS), pick(rng, &[20, 300, 9000]));
    step.case(pick(rng, &FIELDS), rng.usize(..longest), pick(rng, &[Contiguous, Unaligned]))
}

//! Sums and products of sparse matrices. Their patterns must be exact.

use fastrand::Rng;
use polykern::DType::*;
use polykern::sparse::{Format, SymbolicProduct};
use polykern::{Complex64, Scalar, with_element};

use super::graph::Graph::*;
use super::operand::{Operand, Order, arrays_of};
use super::{EMPTY_SHAPES, WIDE, empty, in_every_storage, in_every_type, random_of_shape, random_side, weighed};
use crate::Case;
use crate::array::Array;
use crate::cases::{option, pick};
use crate::job::Job;

/// Complex matrices get imaginary parts too, but not for 0 and 1.
const FACTORS: [[f64; 2]; 5] = [[1.0, 1.0], [0.75, -1.5], [0.0, 0.5], [1.0, 0.0], [0.0, 0.0]];

fn sum(a: Operand, b: Operand, factors: [f64; 2]) -> Case {
    let name = format!("sparse-sum/{a}/plus/{}/{}/by-{}-and-{}", b.content, b.storage(), factors[0], factors[1]);
    Case::new(name, move |data| {
        // They are an input, so that the bound is worked out with their magnitudes.
        let factors = factors.map(|re| Complex64::new(re, if re == 0.0 || re == 1.0 { 0.0 } else { 0.25 }));
        let inputs = [a.arrays(data), b.arrays(data), vec![Array::vector(a.dtype, &factors)]].concat();
        let job = Job::new(inputs, move |inputs| {
            let (a, rest) = a.borrow(inputs)?;
            let (b, rest) = b.borrow(rest)?;
            let factors: Vec<Scalar> =
                with_element!(a.dtype(), T => rest[0].to_vec::<T>()?.into_iter().map(Scalar::from).collect());
            arrays_of(&a.add_scaled(factors[0], &b, factors[1])?)
        });
        job.summing()
    })
}

/// With `phases`, the pattern is found first and the values afterwards.
fn matmul(a: Operand, b: Operand, phases: bool) -> Case {
    let name = format!("sparse-matmul/{a}/times/{}/{}{}", b.content, b.storage(), option(phases, "phases"));
    let case = Case::new(name, move |data| {
        let job = Job::new([a.arrays(data), b.arrays(data)].concat(), move |inputs| {
            let (a, rest) = a.borrow(inputs)?;
            let b = b.borrow(rest)?.0;
            arrays_of(&if phases { SymbolicProduct::new(&a, &b)?.numeric(&a, &b)? } else { a.matmul(&b)? })
        });
        job.summing()
    });
    weighed(case, &b)
}

pub fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for (number, a) in in_every_storage(WIDE).step_by(2).enumerate() {
        let plain = Operand { format: Format::Csr, column_major: false, ..a };
        let other_order = Operand { column_major: !a.column_major, ..a };
        all.push(sum(a, if number % 3 == 0 { plain } else { other_order }, FACTORS[number % 2]));
        let format =
            if let Format::Bsr([_, c]) = a.format { Format::Bsr([c, [c, 2, 1][number % 3]]) } else { a.format };
        let b = Operand { format, ..[a, other_order][number / 2 % 2] }.with(|b| b.graph = Scattered([60, 48], 7));
        all.push(matmul(a, b, number % 2 == 1));
    }
    for a in empty(&EMPTY_SHAPES) {
        let [m, n] = a.shape();
        all.extend([0, 3].map(|most| sum(a, a.with(|b| b.graph = Scattered([m, n], most)), FACTORS[1])));
        all.extend([false, true].map(|phases| matmul(a, a.with(|b| b.graph = Scattered([n, 6], 3)), phases)));
    }
    for a in in_every_type(Skewed([60, 200])) {
        let infinite = a.with(|content| content.infinities = true);
        all.extend(FACTORS.into_iter().flat_map(|factors| [sum(a, a, factors), sum(infinite, infinite, factors)]));
        all.push(matmul(infinite, infinite.with(|b| b.graph = Scattered([200, 50], 5)), false));
        // The rows of these products have from no entries to thousands, and from one term in each to dozens.
        for graph in [Scattered([200, 5000], 0), Scattered([200, 9], 5), Scattered([200, 5000], 30), Skewed([200, 700])]
        {
            all.extend([false, true].map(|phases| matmul(a, a.with(|b| b.graph = graph), phases)));
        }
    }
    let (skewed, stencil) = (Operand::new(F64, Skewed([5000, 5000])), Operand::new(F32, Star([13, 17, 31])));
    let near = Operand { order: Order::Shuffled, ..Operand::new(F64, Near(5000, 300)) };
    let wide = near.with(|b| b.graph = Scattered([5000, 3_000_000], 8));
    all.extend([sum(skewed, near, FACTORS[1]), sum(stencil, stencil, FACTORS[0])]);
    all.extend([matmul(stencil, stencil, false), matmul(skewed, near, true), matmul(skewed, wide, false)]);
    all
}

pub fn random(rng: &mut Rng) -> Case {
    let [m, k, n] = [(); 3].map(|()| random_side(rng));
    let (a, adds) = (random_of_shape(rng, [m, k]), rng.bool());
    let b = Operand { dtype: a.dtype, ..random_of_shape(rng, if adds { [m, k] } else { [k, n] }) };
    if adds { sum(a, b, pick(rng, &FACTORS)) } else { matmul(a, b, rng.bool()) }
}

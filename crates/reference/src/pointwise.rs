//! Map, reduce, copy and sweep.

use std::cmp::Ordering;

use polykern_core::primitive::{Copy, Dot, Map, Reduce, Reduction, Sweep};
use polykern_core::{Complex64, DType, Scalar};

use crate::array::{Launch, indices};
use crate::formula::{Evaluator, compare};
use crate::functions::Sum;
use crate::number::{Number, in_kind_of};

pub fn copy(copy: &Copy, launch: &Launch) {
    let (output, input) = (launch.array(&copy.output), launch.array(&copy.input));
    for index in indices(output.shape()) {
        output.copy(&index, &input, &index);
    }
}

pub fn map(map: &Map, launch: &Launch) {
    let (outputs, inputs) = (launch.arrays(&map.outputs), launch.arrays(&map.inputs));
    let mut evaluator = Evaluator::new(&map.formula);
    for index in indices(outputs[0].shape()) {
        // Every input is read before any output is written, since an output may be one of them.
        evaluator.evaluate(&index, |input| inputs[input].get(&index));
        for (number, output) in outputs.iter().enumerate() {
            output.set(&index, evaluator.result(number));
        }
    }
}

pub fn reduce(reduce: &Reduce, launch: &Launch) {
    let (output, inputs) = (launch.array(&reduce.output), launch.arrays(&reduce.inputs));
    let dtype = reduce.prologue.nodes[reduce.prologue.results[0]].dtype;
    let lengths = inputs[0].shape().iter().zip(output.shape());
    let reduced: Vec<usize> = lengths.map(|(&len, &kept)| if kept == 1 { len } else { 1 }).collect();
    let count = reduced.iter().product::<usize>() as f64;

    let mut evaluator = Evaluator::new(&reduce.prologue);
    for kept in indices(output.shape()) {
        let values = indices(&reduced).map(|mut index| {
            index.iter_mut().zip(kept.iter()).for_each(|(i, start)| *i += start);
            evaluator.evaluate(&index, |input| inputs[input].get(&index));
            evaluator.result(0)
        });
        let combined = match reduce.reduction {
            Reduction::Sum if dtype.is_integer() => integer_sum(values, dtype),
            Reduction::Sum => inexact_sum(values).into(),
            Reduction::Mean if dtype.is_complex() => (inexact_sum(values) / count).into(),
            Reduction::Mean => (inexact_sum(values).re / count).into(),
            Reduction::Max => extreme(values, Ordering::Greater).1,
            Reduction::Min => extreme(values, Ordering::Less).1,
            Reduction::ArgMax => Scalar::Uint(extreme(values, Ordering::Greater).0),
            Reduction::ArgMin => Scalar::Uint(extreme(values, Ordering::Less).0),
        };
        output.set(&kept, combined);
    }
}

pub fn sweep(sweep: &Sweep, launch: &Launch) {
    sweep.map.iter().for_each(|updates| map(updates, launch));
    sweep.dots.iter().for_each(|product| in_kind_of!(product.output, dot)(product, launch));
}

fn dot<T: Number>(dot: &Dot, launch: &Launch) {
    let [output, left, right] = [&dot.output, &dot.left, &dot.right].map(|operand| launch.array(operand));
    let terms = indices(left.shape()).map(|index| {
        let product = left.get(&index).to::<T>().conj() * right.get(&index).to::<T>();
        launch.optional(&dot.weight).map_or(product, |weight| product * weight.get(&index).to::<T>()).into()
    });
    output.set(&vec![0; dot.output.rank()], inexact_sum(terms));
}

fn integer_sum(values: impl Iterator<Item = Scalar>, dtype: DType) -> Scalar {
    Scalar::Int(values.fold(0, |sum, value| sum.wrapping_add(value.to()))).cast(dtype)
}

fn inexact_sum(values: impl Iterator<Item = Scalar>) -> Complex64 {
    let values = values.map(Scalar::to::<Complex64>);
    let (re, im) = values.fold((Sum::default(), Sum::default()), |(re, im), z| (re.plus(z.re), im.plus(z.im)));
    Complex64::new(re.total(), im.total())
}

/// The position and value of the first NaN, or else of the first value that no other is `better` than.
fn extreme(values: impl Iterator<Item = Scalar>, better: Ordering) -> (u64, Scalar) {
    let is_nan = |value| compare(value, value).is_none();
    let beats = |value, best| !is_nan(best) && (is_nan(value) || compare(value, best) == Some(better));
    let best = (0..).zip(values).reduce(|best, next| if beats(next.1, best.1) { next } else { best });
    best.expect("an extreme is never taken over no values")
}

//! Products with dense matrices, softmax and the diagonal.

use polykern_core::primitive::sparse::{Diagonal, SampledProduct, SparseProduct, SparseSoftmax};
use polykern_core::{Complex64, Scalar};

use super::{Stored, rows_of, stored};
use crate::array::Launch;
use crate::formula::Evaluator;
use crate::functions;
use crate::number::Number;

pub fn product<T: Number>(product: &SparseProduct, launch: &Launch) {
    let [output, values, dense] = [&product.output, &product.matrix.values, &product.dense].map(|o| launch.array(o));
    let [m, k] = output.dims();
    let mut sums = vec![T::from(0.0); m * k];
    for Stored { row, col, at } in stored(&product.matrix, launch) {
        let ((i, l), value) = (if product.transposed { (col, row) } else { (row, col) }, values.get(&at).to::<T>());
        (0..k).for_each(|j| sums[i * k + j] = sums[i * k + j] + value * dense.get(&[l, j]).to());
    }

    let mut epilogue = product.epilogue.as_ref().map(|e| (Evaluator::new(&e.formula), launch.arrays(&e.inputs)));
    for (position, sum) in sums.into_iter().enumerate() {
        let (index, mut value) = ([position / k, position % k], Scalar::from(sum));
        if let Some((evaluator, inputs)) = &mut epilogue {
            evaluator.evaluate(&index, |input| if input == 0 { value } else { inputs[input - 1].get(&index) });
            value = evaluator.result(0);
        }
        output.set(&index, value);
    }
}

pub fn sampled_product<T: Number>(product: &SampledProduct, launch: &Launch) {
    let [output, left, right] = [&product.matrix.values, &product.left, &product.right].map(|o| launch.array(o));
    for Stored { row, col, at } in stored(&product.matrix, launch) {
        let terms = (0..left.shape()[1]).map(|l| left.get(&[row, l]).to::<T>() * right.get(&[col, l]).to());
        output.set(&at, terms.sum::<T>());
    }
}

pub fn softmax(softmax: &SparseSoftmax, launch: &Launch) {
    let (output, values) = (launch.array(&softmax.output), launch.array(&softmax.matrix.values));
    for row in stored(&softmax.matrix, launch).chunk_by(|a, b| a.row == b.row) {
        let scores = Vec::from_iter(row.iter().map(|element| values.get(&element.at).to::<f64>()));
        row.iter().zip(functions::softmax(&scores, false)).for_each(|(element, share)| output.set(&element.at, share));
    }
}

pub fn diagonal(diagonal: &Diagonal, launch: &Launch) {
    let output = launch.array(&diagonal.output);
    for (i, row) in rows_of::<Complex64>(&diagonal.matrix, launch).iter().enumerate().take(output.shape()[0]) {
        output.set(&[i], row.iter().filter(|&&(col, _)| col == i).map(|(_, value)| value).sum::<Complex64>());
    }
}

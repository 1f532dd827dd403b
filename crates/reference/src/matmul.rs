//! Matrix products.

use polykern_core::primitive::Matmul;

use crate::array::{Launch, indices, join};
use crate::formula::Evaluator;
use crate::functions::dot;

pub fn matmul(matmul: &Matmul, launch: &Launch) {
    let b_transposed = matmul.b.t();
    let [output, a, b_transposed] = [&matmul.output, &matmul.a, &b_transposed].map(|operand| launch.array(operand));
    let (batch, matrix) = output.shape().split_at(matmul.output.rank() - 2);
    let (m, n) = (matrix[0], matrix[1]);
    let mut epilogue = matmul.epilogue.as_ref().map(|e| (Evaluator::new(&e.formula), launch.arrays(&e.inputs)));

    for outer in indices(batch) {
        let columns: Vec<Vec<f64>> = (0..n).map(|j| b_transposed.row(&join(&outer, &[j]))).collect();
        for i in 0..m {
            let row = a.row(&join(&outer, &[i]));
            for (j, column) in columns.iter().enumerate() {
                let index = join(&outer, &[i, j]);
                let mut value = dot(&row, column).into();
                if let Some((evaluator, inputs)) = &mut epilogue {
                    evaluator.evaluate(&index, |input| if input == 0 { value } else { inputs[input - 1].get(&index) });
                    value = evaluator.result(0);
                }
                output.set(&index, value);
            }
        }
    }
}

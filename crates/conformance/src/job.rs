//! Calls that allocate their own results, whose sizes may depend on the data.

use polykern::{Device, Result, Stream, Tensor, TensorRef};

use crate::array::Array;
use crate::oracle;
use crate::precision::summing_products;
use crate::problem::Problem;

type Call = dyn Fn(&[&TensorRef]) -> Result<Vec<Tensor>> + Send + Sync;

/// A call with its inputs. It runs on the device that those are on.
pub struct Job {
    call: Box<Call>,
    inputs: Vec<Array>,
}

fn is_inexact(array: &Array) -> bool {
    array.dtype().is_float() || array.dtype().is_complex()
}

impl Job {
    pub fn new(
        inputs: impl Into<Vec<Array>>,
        call: impl Fn(&[&TensorRef]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        Self { call: Box::new(call), inputs: inputs.into() }
    }

    /// What the reference gives.
    pub fn results(&self) -> Result<Vec<Array>> {
        self.results_for(&self.inputs)
    }

    fn results_for(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let reference = oracle::reference()?;
        let inputs = inputs.iter().map(|input| reference.upload(&input.view()?)).collect::<Result<Vec<_>>>()?;
        let download = |result: &Tensor| {
            let mut array = Array::blank(result.dtype(), result.shape());
            array.view_mut()?.copy_from(result)?;
            Ok(array)
        };
        (self.call)(&Vec::from_iter(inputs.iter().map(|input| &**input)))?.iter().map(download).collect()
    }

    /// What the reference gives once `change` has been applied to the magnitude of every value in the inputs.
    fn results_with(&self, change: impl Fn(f64) -> f64) -> Result<Vec<Array>> {
        let changed = |input: &Array| {
            let magnitudes = input.magnitudes();
            Array::from_fn(input.dtype(), input.shape(), |i| change(magnitudes[i]))
        };
        let inputs = self.inputs.iter().map(|input| if is_inexact(input) { changed(input) } else { input.clone() });
        self.results_for(&Vec::from_iter(inputs))
    }

    /// For a call whose every result is a sum of products of its inputs: those sums of magnitudes, and the error bounds
    /// that follow. The same call on ones counts each sum's terms.
    pub fn sums_and_bounds(&self) -> Result<(Vec<Array>, Vec<Vec<f64>>)> {
        let (sums, counts) = (self.results_with(|magnitude| magnitude)?, self.results_with(|_| 1.0)?);
        let bounds = sums.iter().zip(&counts).map(|(sums, counts)| {
            // The reference may add duplicates before it multiplies, which is one more rounding.
            let bound = |(sum, count): (f64, f64)| sum * summing_products(sums.dtype(), count as usize + 1);
            sums.floats().into_iter().zip(counts.floats()).map(bound).collect()
        });
        let bounds = bounds.collect();
        Ok((sums, bounds))
    }

    /// Indices must be exact, and values within the bounds of [`sums_and_bounds`](Self::sums_and_bounds).
    pub fn summing(self) -> Result<Problem> {
        let (sums, bounds) = self.sums_and_bounds()?;
        Ok(self.giving(&sums).within(bounds))
    }

    pub fn exact(self) -> Result<Problem> {
        let results = self.results()?;
        Ok(self.giving(&results))
    }

    /// The problem whose outputs have the types and shapes of `results`.
    pub fn giving(self, results: &[Array]) -> Problem {
        let outputs = Vec::from_iter(results.iter().map(|result| Array::blank(result.dtype(), result.shape())));
        let call = move |_: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let results = (self.call)(inputs)?;
            let (got, expected) = (results.iter().map(|r| r.shape()), outputs.iter().map(|output| output.shape()));
            assert_eq!(Vec::from_iter(got), Vec::from_iter(expected), "the results have other shapes");
            outputs.iter_mut().zip(&results).try_for_each(|(output, result)| output.copy_from(result))
        };
        Problem::calling(call, outputs, self.inputs)
    }
}

/// Copies of some tensors, as the results of a [`Job`].
pub fn copies<'a>(device: &Device, tensors: impl IntoIterator<Item = &'a TensorRef>) -> Result<Vec<Tensor>> {
    tensors.into_iter().map(|tensor| device.upload(tensor)).collect()
}

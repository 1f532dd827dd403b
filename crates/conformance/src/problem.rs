//! A call with its operands, and what is expected of it.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

use polykern::{Desc, Device, ErrorKind, Operator, Result, Stream, TensorRef};

use crate::array::Array;
use crate::placed::Placed;
use crate::{Failure, oracle};

type Call = dyn Fn(&Stream, &mut [&mut TensorRef], &[&TensorRef]) -> Result<()> + Send + Sync;

/// How a device's results must relate to the reference's.
pub enum Expectation {
    /// Every bit is the same.
    SameBits,
    /// Every bit is the same, except that any NaN stands for any other.
    Exact,
    /// Before it is stored, each element of each output is off by at most its own bound. Zeros may differ in sign.
    Within(Vec<Vec<f64>>),
    /// The call fails with this kind of error. It writes nothing, or on a device that works in the background, nothing
    /// outside its outputs.
    Error(ErrorKind),
}

pub struct Problem {
    call: Box<Call>,
    /// As they are before the call.
    outputs: Vec<Array>,
    inputs: Vec<Array>,
    pub expectation: Expectation,
}

impl Problem {
    /// One operator, which must be [exact](Expectation::Exact) unless told otherwise.
    pub fn new(operator: impl Operator, outputs: impl Into<Vec<Array>>, inputs: impl Into<Vec<Array>>) -> Self {
        Self::calling(move |stream, outputs, inputs| operator.run(stream, outputs, inputs), outputs, inputs)
    }

    /// As [`new`](Self::new), with the outputs that the operator gives by default.
    pub fn inferring(operator: impl Operator, inputs: impl Into<Vec<Array>>) -> Result<Self> {
        let inputs = inputs.into();
        let descs = inputs.iter().map(|input| Desc::new(input.dtype(), input.shape())).collect::<Result<Vec<_>>>()?;
        let plan = operator.plan(&oracle::reference()?, &Vec::from_iter(&descs))?;
        let outputs = Vec::from_iter(plan.outputs().iter().map(|desc| Array::blank(desc.dtype(), desc.shape())));
        Ok(Self::new(operator, outputs, inputs))
    }

    /// Several steps, such as packing an input and then using it.
    pub fn calling(
        call: impl Fn(&Stream, &mut [&mut TensorRef], &[&TensorRef]) -> Result<()> + Send + Sync + 'static,
        outputs: impl Into<Vec<Array>>,
        inputs: impl Into<Vec<Array>>,
    ) -> Self {
        Self { call: Box::new(call), outputs: outputs.into(), inputs: inputs.into(), expectation: Expectation::Exact }
    }

    pub fn same_bits(self) -> Self {
        Self { expectation: Expectation::SameBits, ..self }
    }

    pub fn within(self, bounds: impl Into<Vec<Vec<f64>>>) -> Self {
        Self { expectation: Expectation::Within(bounds.into()), ..self }
    }

    /// Exact, except for the sign of a zero.
    pub fn either_zero(self) -> Self {
        let zeros = Vec::from_iter(self.outputs.iter().map(|output| vec![0.0; output.len()]));
        self.within(zeros)
    }

    pub fn failing(self, kind: ErrorKind) -> Self {
        Self { expectation: Expectation::Error(kind), ..self }
    }

    /// The outputs that `device` gives.
    pub fn run(&self, device: &Device) -> Result<Vec<Array>, Failure> {
        self.run_into(device, &self.outputs)
    }

    /// The outputs that the reference gives. Bounded 16-bit results are kept in `f32`, since a bound applies before
    /// the last rounding; comparing after it would let a device pass that rounds the wrong way.
    pub fn solve(&self) -> Result<Vec<Array>, Failure> {
        let bounded = matches!(self.expectation, Expectation::Within(_));
        let widened = |output: &Array| match output.dtype().compute() {
            wide if bounded && wide != output.dtype() => output.cast(wide),
            _ => output.clone(),
        };
        self.run_into(&oracle::reference()?, &Vec::from_iter(self.outputs.iter().map(widened)))
    }

    fn run_into(&self, device: &Device, outputs: &[Array]) -> Result<Vec<Array>, Failure> {
        let outputs = outputs.iter().map(|output| Placed::new(device, output, Array::blank));
        let inputs = self.inputs.iter().map(|input| Placed::new(device, input, Array::poison));
        let (mut outputs, mut inputs) = (outputs.collect::<Result<Vec<_>>>()?, inputs.collect::<Result<Vec<_>>>()?);

        let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.launch(device, &mut outputs, &mut inputs)));
        let outcome = outcome.map_err(|payload| Failure::Panic(panic_text(&*payload)))?;
        if let Expectation::Error(kind) = self.expectation {
            if !outcome.as_ref().is_err_and(|error| error.kind() == kind) {
                return Err(Failure::MissingError(format!("expected one of kind {kind:?}, got {outcome:?}")));
            }
            if device.is_synchronous() {
                outputs.iter().try_for_each(|output| output.check_untouched("the output of a failed call"))?;
            }
        } else {
            outcome?;
        }
        inputs.iter().enumerate().try_for_each(|(i, input)| input.check_untouched(&format!("input {i}")))?;
        let written = outputs.iter().enumerate().map(|(i, output)| output.written(&format!("output {i}")));
        let written = written.collect::<Result<_, _>>()?;
        Ok(if matches!(self.expectation, Expectation::Error(_)) { Vec::new() } else { written })
    }

    fn launch(&self, device: &Device, outputs: &mut [Placed], inputs: &mut [Placed]) -> Result<()> {
        let mut outputs = outputs.iter_mut().map(Placed::view).collect::<Result<Vec<_>>>()?;
        let inputs = inputs.iter_mut().map(Placed::view).collect::<Result<Vec<_>>>()?;
        let mut outputs = Vec::from_iter(outputs.iter_mut().map(|output| &mut **output));
        let stream = device.stream()?;
        (self.call)(&stream, &mut outputs, &Vec::from_iter(inputs.iter().map(|input| &**input)))?;
        stream.synchronize()
    }
}

fn panic_text(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    text.unwrap_or("no message").to_owned()
}

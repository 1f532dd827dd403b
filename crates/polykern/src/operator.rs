//! The ways to call an operator, all derived from its one declaration.

use std::fmt::Debug;
use std::hash::Hash;

use polykern_core::primitive::Operand;
use polykern_core::{Desc, Result, ensure, error};

use crate::plan::{Compiled, Program, Target};
use crate::{Device, Plan, Stream, Tensor, TensorRef};

/// The declaration of an operator. It knows no device.
///
/// It cannot be named outside this crate, because back ends trust the primitives that a lowering emits.
pub trait Lower: Clone + Debug + Eq + Hash + Send + Sync + 'static {
    /// The name used in messages.
    fn name(&self) -> &'static str;

    /// The outputs that these inputs give, contiguous and of their default types.
    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>>;

    /// Checks what `infer` does not, and emits the primitives.
    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()>;

    /// Whether `lower` checks the number and shapes of given outputs itself. If not, they are those that `infer` gave.
    fn checks_outputs(&self) -> bool {
        false
    }

    /// Which output may be the same tensor as the first input.
    fn in_place_output(&self) -> Option<usize> {
        None
    }
}

/// An operator with its settings: any type in [`ops`](crate::ops).
///
/// Each operator documents the order of its inputs and outputs. A given output may have any strides that do not make
/// it overlap itself and, unless the operator only moves elements, any type of the result's kind or higher: results
/// are rounded once, as they are stored.
///
/// The calls that take no [`Plan`] keep recent plans in a small cache on the device.
pub trait Operator: Lower {
    /// Runs on the inputs' device, and returns the only output.
    #[inline]
    fn call(&self, inputs: &[&TensorRef]) -> Result<Tensor> {
        let device = device_of(inputs.iter().copied())?;
        let plan = device.plans().get(self, device, None, inputs)?;
        let [desc] = plan.outputs() else {
            return Err(error!(Argument, "{}: it has {} outputs; use call_all", self.name(), plan.outputs().len()));
        };
        // SAFETY: inferred outputs are contiguous, and a plan that infers its outputs writes all of them.
        let mut output = unsafe { Tensor::uninit(device, desc)? };
        plan.run_checked(Target::device(device), &mut [&mut output], inputs)?;
        Ok(output)
    }

    /// Runs on the inputs' device, and returns all the outputs.
    fn call_all(&self, inputs: &[&TensorRef]) -> Result<Vec<Tensor>> {
        let device = device_of(inputs.iter().copied())?;
        let plan = device.plans().get(self, device, None, inputs)?;
        // SAFETY: as in `call`.
        let outputs = plan.outputs().iter().map(|desc| unsafe { Tensor::uninit(device, desc) });
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut borrowed: Vec<&mut TensorRef> = outputs.iter_mut().map(|output| &mut **output).collect();
        plan.run_checked(Target::device(device), &mut borrowed, inputs)?;
        Ok(outputs)
    }

    /// Runs on the operands' device, into given outputs.
    #[inline]
    fn call_into(&self, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]) -> Result<()> {
        let device = device_of(outputs.iter().map(|output| &**output).chain(inputs.iter().copied()))?.clone();
        let plan = device.plans().get(self, &device, Some(outputs), inputs)?;
        plan.run_checked(Target::device(&device), outputs, inputs)
    }

    /// Runs on `stream`, into given outputs.
    #[inline]
    fn run(&self, stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]) -> Result<()> {
        let device = stream.device();
        device.plans().get(self, device, Some(outputs), inputs)?.run_checked(Target::stream(stream), outputs, inputs)
    }

    /// Plans for inputs of these layouts, and contiguous outputs of the default types.
    fn plan(&self, device: &Device, inputs: &[&Desc]) -> Result<Plan> {
        Ok(Plan::new(device, Compiled::new(self, device, None, inputs)?))
    }

    /// Plans for outputs and inputs of these layouts.
    fn plan_into(&self, device: &Device, outputs: &[&Desc], inputs: &[&Desc]) -> Result<Plan> {
        Ok(Plan::new(device, Compiled::new(self, device, Some(outputs), inputs)?))
    }

    /// The form of this operator that overwrites its first input. Pass that tensor as the output, and leave it out of
    /// the inputs.
    ///
    /// ```
    /// use polykern::{Operator, View, ViewMut, ops};
    ///
    /// let mut x = [1.0f32, 2.0];
    /// ops::Add.in_place().call_into(&mut [&mut ViewMut::new(&mut x, [2])?], &[&View::scalar(&0.5f32)])?;
    /// assert_eq!(x, [1.5, 2.5]);
    /// # Ok::<(), polykern::Error>(())
    /// ```
    fn in_place(self) -> InPlace<Self> {
        InPlace(self)
    }
}

/// The device of the first tensor that has one, or the CPU.
#[inline]
pub(crate) fn device_of<'a>(mut tensors: impl Iterator<Item = &'a TensorRef>) -> Result<&'a Device> {
    tensors.find_map(TensorRef::home).map_or_else(|| Device::default_cpu(), Ok)
}

/// An operator that overwrites its first input. [`Operator::in_place`] makes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InPlace<O>(O);

impl<O: Operator> Operator for InPlace<O> {}

impl<O: Operator> Lower for InPlace<O> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn infer(&self, _: &[Operand]) -> Result<Vec<Desc>> {
        needs_output()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let shared = self.0.in_place_output().ok_or_else(|| error!(Argument, "it cannot work in place"))?;
        ensure!(shared < outputs.len(), Argument, "expected {} outputs, got {}", shared + 1, outputs.len());
        program.lower(&self.0, outputs, &[&outputs[shared..=shared], inputs].concat())
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

/// The answer to `infer` from an operator that reads its output.
pub(crate) fn needs_output<T>() -> Result<T> {
    Err(error!(Argument, "it updates an existing tensor, so give it one with call_into, run or plan_into"))
}

//! The kernels of one plan, and launching them.

use std::sync::{Arc, Mutex};

use polykern_core::backend::{Address, Kernel, Planned, Queue};
use polykern_core::primitive::Operand;
use polykern_core::{Desc, Error, ErrorKind, Result, ensure, error};
use smallvec::SmallVec;

use super::{Program, fallback};
use crate::operator::Lower;
use crate::runtime::{Access, Buffer, Lane, LogLevel, lock};
use crate::{Device, Recording, Stream, TensorRef};

/// The addresses that a launch is given.
pub type Slots = SmallVec<[Address; 12]>;

/// Where a call goes.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    device: &'a Device,
    lane: &'a Arc<Lane>,
    recording: Option<&'a Mutex<Recording>>,
}

impl<'a> Target<'a> {
    #[inline]
    pub fn device(device: &'a Device) -> Self {
        Self { device, lane: device.lane(), recording: None }
    }

    #[inline]
    pub fn stream(stream: &'a Stream) -> Self {
        Self { device: stream.device(), lane: stream.lane(), recording: stream.recording() }
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }
}

/// A plan without its device, so that the device's own cache can hold it.
pub struct Compiled {
    operator: &'static str,
    outputs: Vec<Desc>,
    inputs: Vec<Desc>,
    kernels: Vec<Box<dyn Kernel>>,
    /// The bytes of the temporaries, and of those with the kernels' own workspace after them.
    temporaries: usize,
    workspace: usize,
}

impl Compiled {
    /// Lowers `operator` and plans its primitives. Without `outputs`, they are inferred.
    pub fn new(operator: &impl Lower, device: &Device, outputs: Option<&[&Desc]>, inputs: &[&Desc]) -> Result<Self> {
        let outputs = match outputs {
            Some(given) => given.iter().map(|&&desc| desc).collect(),
            None => operator.infer(&numbered(inputs.iter().copied(), 0)).map_err(|e| e.within(operator.name()))?,
        };
        Self::lowering(operator.name(), device, outputs, inputs, |program, written, read| {
            program.lower(operator, written, read)
        })
    }

    /// Plans the primitives that `lower` emits for these outputs and inputs.
    pub fn lowering(
        name: &'static str,
        device: &Device,
        outputs: Vec<Desc>,
        inputs: &[&Desc],
        lower: impl FnOnce(&mut Program, &[Operand], &[Operand]) -> Result<()>,
    ) -> Result<Self> {
        let lowered = || {
            for output in &outputs {
                ensure!(!output.may_overlap(), Overlap, "the output, {output}, overlaps itself");
            }
            let mut program = Program::new(outputs.len() + inputs.len());
            lower(&mut program, &numbered(outputs.iter(), 0), &numbered(inputs.iter().copied(), outputs.len()))?;
            Self::from_program(name, device, &program, outputs, inputs)
        };
        lowered().map_err(|error| error.within(name))
    }

    fn from_program(
        operator: &'static str,
        device: &Device,
        program: &Program,
        outputs: Vec<Desc>,
        inputs: &[&Desc],
    ) -> Result<Self> {
        let kernels = program.primitives.iter().map(|primitive| match device.driver().plan(primitive)? {
            Planned::Kernel(kernel) => Ok(kernel),
            Planned::Declined(reason) => fallback::plan(device, primitive, reason),
        });
        let kernels: Vec<_> = kernels.collect::<Result<_>>()?;
        let temporaries = program.workspace;
        let workspace = kernels.iter().map(|kernel| kernel.workspace()).max().unwrap_or(0).saturating_add(temporaries);
        let inputs = inputs.iter().map(|&&desc| desc).collect();
        let compiled = Self { operator, outputs, inputs, kernels, temporaries, workspace };
        if device.settings().log >= LogLevel::Plans {
            eprintln!("polykern: on {device}, {}", compiled.explain());
        }
        Ok(compiled)
    }

    pub fn operator(&self) -> &'static str {
        self.operator
    }

    #[inline]
    pub fn outputs(&self) -> &[Desc] {
        &self.outputs
    }

    pub fn workspace(&self) -> usize {
        self.workspace
    }

    pub fn is_capturable(&self) -> bool {
        self.kernels.iter().all(|kernel| kernel.is_capturable())
    }

    pub fn explain(&self) -> String {
        let list = |descs: &[Desc]| descs.iter().map(Desc::to_string).collect::<Vec<_>>().join(", ");
        let (inputs, outputs) = (list(&self.inputs), list(&self.outputs));
        let head = format!("{}({inputs}) -> {outputs}; workspace {} bytes", self.operator, self.workspace);
        self.kernels.iter().fold(head, |text, kernel| format!("{text}\n  {}", kernel.explain()))
    }

    /// Whether these tensors have the planned layouts.
    #[inline]
    pub fn fits(&self, outputs: Option<&[&mut TensorRef]>, inputs: &[&TensorRef]) -> bool {
        #[inline]
        fn all_fit(planned: &[Desc], given: &[impl std::ops::Deref<Target = TensorRef>]) -> bool {
            planned.len() == given.len() && planned.iter().zip(given).all(|(desc, tensor)| desc == tensor.desc())
        }
        outputs.is_none_or(|outputs| all_fit(&self.outputs, outputs)) && all_fit(&self.inputs, inputs)
    }

    /// Says why [`fits`](Self::fits) is false.
    #[cold]
    pub fn misfit(&self, outputs: &[&mut TensorRef], inputs: &[&TensorRef]) -> Error {
        let planned = self.outputs.iter().chain(&self.inputs);
        let differing = planned.zip(operands(outputs, inputs)).position(|(desc, (tensor, _))| desc != tensor.desc());
        let error = match differing.filter(|_| (outputs.len(), inputs.len()) == (self.outputs.len(), self.inputs.len()))
        {
            Some(slot) => {
                let (planned, given) = match slot.checked_sub(outputs.len()) {
                    Some(input) => (&self.inputs[input], inputs[input].desc()),
                    None => (&self.outputs[slot], outputs[slot].desc()),
                };
                let kind = if planned.dtype() == given.dtype() { ErrorKind::Shape } else { ErrorKind::Type };
                Error::new(kind, format_args!("{} was planned as {planned}, got {given}", self.role(slot)))
            }
            None => {
                let (planned, given) = ((self.outputs.len(), self.inputs.len()), (outputs.len(), inputs.len()));
                error!(Argument, "expected (outputs, inputs) to number {planned:?}, got {given:?}")
            }
        };
        error.within(self.operator)
    }

    /// Runs or records a call whose tensors [fit](Self::fits), on a target of the device that it was planned for.
    #[inline]
    pub fn run_checked(
        self: &Arc<Self>,
        target: Target<'_>,
        outputs: &mut [&mut TensorRef],
        inputs: &[&TensorRef],
    ) -> Result<()> {
        let mut slots = [Address::EMPTY; 8];
        let mut plain = outputs.len() + inputs.len() <= slots.len()
            && self.workspace == 0
            && target.recording.is_none()
            && target.lane.is_synchronous();
        let mut admit = |slot: usize, tensor: &TensorRef, access| {
            plain &= tensor.is_usable_on(target.device) && tensor.buffer().is_none_or(|b| b.is_plain(access));
            slots[slot % 8] = tensor.address();
        };
        outputs.iter().enumerate().for_each(|(slot, output)| admit(slot, output, Access::Write));
        inputs.iter().enumerate().for_each(|(input, tensor)| admit(outputs.len() + input, tensor, Access::Read));
        if !plain {
            return self.run_in_general(target, outputs, inputs);
        }
        // SAFETY: the tensors fit the plan, are on its device, and are borrowed as their roles need until completion.
        unsafe { self.launch(target.lane.queue(), &slots) }
    }

    /// The calls that need more than their addresses: an error, a recording, locks, ordering or workspace.
    #[inline(never)]
    fn run_in_general(
        self: &Arc<Self>,
        target: Target<'_>,
        outputs: &[&mut TensorRef],
        inputs: &[&TensorRef],
    ) -> Result<()> {
        let device = target.device;
        for (slot, (tensor, _)) in operands(outputs, inputs).enumerate() {
            let (operator, role) = (self.operator, self.role(slot));
            ensure!(
                tensor.is_usable_on(device),
                Device,
                "{operator}: expected {role} on this call's {device}, got {tensor:?}"
            );
        }
        if let Some(recording) = target.recording {
            return lock(recording).add(self, operands(outputs, inputs));
        }
        let buffers = operands(outputs, inputs).filter_map(|(tensor, access)| Some((tensor.buffer()?, access)));
        let _turns = Buffer::take_turns(buffers.clone());
        let slots: Slots = operands(outputs, inputs).map(|(tensor, _)| tensor.address()).collect();
        let workspace = device.allocator().reuse(self.workspace).map_err(|error| error.within(self.operator))?;
        let uses = buffers.map(|(buffer, access)| (buffer.history(), access));
        let uses = uses.chain((self.workspace > 0).then_some((&workspace.history, Access::Write)));
        // SAFETY: as in `run_checked`. Recordings are locked out, and the histories order all later uses after this one.
        let queued =
            target.lane.submit(uses, |queue| unsafe { self.launch_with_workspace(queue, &slots, workspace.address) });
        device.allocator().free(workspace, !target.lane.is_synchronous());
        // Memory that the device does not keep a history of must be done with on return.
        let untracked = operands(outputs, inputs).any(|(tensor, _)| tensor.device() != Some(device));
        if untracked { queued.and(target.lane.synchronize()) } else { queued }
    }

    /// # Safety
    /// The contract of [`Kernel::launch`], for the operands in `slots` and for the plan's bytes of `workspace`.
    pub unsafe fn launch_with_workspace(&self, queue: &dyn Queue, slots: &Slots, workspace: Address) -> Result<()> {
        let mut slots = Slots::from_slice(slots);
        slots.extend([workspace, workspace.offset(self.temporaries as isize)]);
        // SAFETY: the caller's contract.
        unsafe { self.launch(queue, &slots) }
    }

    #[inline]
    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the caller's contract, which is that of `Kernel::launch`.
        let launched = self.kernels.iter().try_for_each(|kernel| unsafe { kernel.launch(queue, slots) });
        launched.map_err(|error| error.within(self.operator))
    }

    fn role(&self, slot: usize) -> impl std::fmt::Display {
        let (role, number) = slot.checked_sub(self.outputs.len()).map_or(("output", slot), |input| ("input", input));
        std::fmt::from_fn(move |f| write!(f, "{role} {number}"))
    }
}

/// Whole tensors in consecutive slots.
fn numbered<'a>(descs: impl Iterator<Item = &'a Desc>, first_slot: usize) -> Vec<Operand> {
    descs.zip(first_slot..).map(|(&desc, slot)| Operand { desc, slot, offset: 0 }).collect()
}

/// A call's tensors in the order of their slots.
fn operands<'a>(
    outputs: &'a [&mut TensorRef],
    inputs: &'a [&TensorRef],
) -> impl Iterator<Item = (&'a TensorRef, Access)> + Clone {
    outputs.iter().map(|output| (&**output, Access::Write)).chain(inputs.iter().map(|&input| (input, Access::Read)))
}

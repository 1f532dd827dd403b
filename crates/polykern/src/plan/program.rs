//! What an operator lowers to.

use polykern_core::primitive::{Operand, Primitive};
use polykern_core::{DType, Desc, Result, ensure, error};

use crate::operator::Lower;

/// A list of primitives over a call's operands and temporaries.
///
/// A launch's slots are the outputs, then the inputs, then the workspace that holds all the temporaries.
pub struct Program {
    pub(super) primitives: Vec<Primitive>,
    pub(super) workspace: usize,
    workspace_slot: usize,
}

impl Program {
    pub(super) fn new(operands: usize) -> Self {
        Self { primitives: Vec::with_capacity(1), workspace: 0, workspace_slot: operands }
    }

    /// Emits a whole operator.
    pub(crate) fn lower(&mut self, operator: &impl Lower, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        if !operator.checks_outputs() {
            let expected = operator.infer(inputs)?;
            ensure!(
                expected.len() == outputs.len(),
                Argument,
                "expected {} outputs, got {}",
                expected.len(),
                outputs.len()
            );
            for (expected, output) in expected.iter().map(Desc::shape).zip(outputs) {
                ensure!(
                    expected == output.shape(),
                    Shape,
                    "expected an output of shape {expected:?}, got {}",
                    output.desc
                );
            }
        }
        operator.lower(self, outputs, inputs)
    }

    /// Emits one primitive.
    pub(crate) fn push(&mut self, primitive: impl Into<Primitive>) -> Result<()> {
        let primitive = primitive.into();
        if let Some(packed) = primitive.misplaced_packed_operand() {
            return Err(error!(Shape, "expected a strided tensor, got {}; copy it out first", packed.desc));
        }
        if !primitive.is_empty() {
            self.primitives.push(primitive);
        }
        Ok(())
    }

    /// A contiguous, uninitialised tensor that lasts until the end of the call.
    pub(crate) fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let desc = Desc::new(dtype, shape)?;
        let offset = self.workspace;
        let end = offset.checked_add((desc.len() * dtype.size()).next_multiple_of(64));
        self.workspace = end
            .filter(|&end| end <= isize::MAX as usize)
            .ok_or_else(|| error!(Overflow, "the temporaries have more bytes than the address space"))?;
        Ok(Operand { desc, slot: self.workspace_slot, offset: offset as isize })
    }
}

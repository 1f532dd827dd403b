//! Copying between layouts.

use polykern_core::primitive::{self, Operand};
use polykern_core::{Desc, Format, Result};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Operator, Tensor, TensorRef};

/// Copies every bit from one layout to another on one device: it transposes, broadcasts, packs and unpacks.
///
/// Inputs: the source. Outputs: one of the same type, whose shape the source broadcasts to.
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq, Hash)]
pub struct Copy;

impl Operator for Copy {}

impl Lower for Copy {
    fn name(&self) -> &'static str {
        "copy"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let [source] = check::inputs(inputs, ["source"])?;
        Ok(vec![Desc::new(source.dtype(), source.shape())?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let ([source], output) = (check::inputs(inputs, ["source"])?, *check::output(outputs)?);
        check::same_type("the source", source, output.dtype())?;
        let input = check::broadcast("the source", source, output.shape())?;
        match (output.format(), input.format()) {
            (Format::Strided, Format::Strided) => program.push(primitive::Copy { output, input }),
            (Format::Packed { .. }, Format::Packed { .. }) => {
                let plain = [program.temporary(output.dtype(), output.shape())?];
                self.lower(program, &plain, &[input])?;
                self.lower(program, outputs, &plain)
            }
            (Format::Packed { transposed: true }, _) | (_, Format::Packed { transposed: true }) => {
                self.lower(program, &[output.t()], &[input.t()])
            }
            (Format::Packed { .. }, _) => program.push(primitive::Pack { output, input }),
            (_, Format::Packed { .. }) => program.push(primitive::Unpack { output, input, columns: None }),
        }
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

/// A row-major copy, on the same device. Of `x.t()`, it is the transpose of `x`. To copy into a given output, use
/// [`TensorRef::copy_from`].
pub fn contiguous(x: &TensorRef) -> Result<Tensor> {
    Copy.call(&[x])
}

//! Gather and scatter.

use polykern_core::primitive::{self, Operand};
use polykern_core::{DType, Desc, Dims, Format, Result, ensure};

use super::{Cast, Copy, check};
use crate::operator::{Lower, needs_output};
use crate::plan::Program;
use crate::{Operator, TensorRef};

/// What the indices pick from the indexed tensor.
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq, Hash)]
struct Picks {
    axis: isize,
    whole_slices: bool,
}

impl Picks {
    /// The shape of what is picked.
    fn shape(self, indexed: &Operand, indices: &Operand) -> Result<Dims> {
        let (axis, shape) = (indexed.axis(self.axis)?, indexed.shape());
        if self.whole_slices {
            return Dims::new(&[&shape[..axis], indices.shape(), &shape[axis + 1..]].concat());
        }
        let (rank, got) = (shape.len(), indices.desc);
        ensure!(got.rank() == rank, Shape, "expected indices with {rank} axes, like {}, got {got}", indexed.desc);
        let mut picked = Dims::new(shape)?;
        picked[axis] = got.shape()[axis];
        Ok(picked)
    }

    /// The indexed tensor, the indices and what is picked, as the primitives want them: all of one shape, but for the
    /// axis returned.
    fn align(self, indexed: &Operand, indices: &Operand, picked: &Operand) -> Result<([Operand; 3], usize)> {
        let axis = indexed.axis(self.axis)?;
        let (mut indexed, mut indices, mut picked) = (*indexed, *indices, *picked);
        if self.whole_slices {
            if indices.rank() == 0 {
                (indices, picked) = (indices.view(|d| d.unsqueeze(0))?, picked.view(|d| d.unsqueeze(axis))?);
            }
            for _ in 1..indices.rank() {
                indexed = indexed.view(|desc| desc.unsqueeze(axis + 1))?;
            }
            while axis + indices.rank() < picked.rank() {
                indices = indices.view(|desc| desc.unsqueeze(desc.rank()))?;
            }
        }
        let mut shape = Dims::new(picked.shape())?;
        let indices = check::integers("the indices", &indices, &shape)?;
        shape[axis] = indexed.shape()[axis];
        Ok(([indexed.broadcast(&shape)?, indices, picked], axis))
    }
}

/// Reads elements at positions that a tensor of integers gives. An index outside the axis, or negative, is an error.
///
/// Inputs: source, indices. Outputs: one, of the source's type.
///
/// ```
/// use polykern::View;
///
/// let table = View::new(&[0.0f32, 0.1, 1.0, 1.1, 2.0, 2.1], [3, 2])?;
/// let rows = polykern::take(&table, &View::new(&[2u32, 0], [2])?, 0)?;
/// assert_eq!(rows.to_vec::<f32>()?, [2.0, 2.1, 0.0, 0.1]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gather(Picks);

impl Gather {
    /// Each index picks a whole slice, and the indices' axes take the place of `axis`: NumPy's `take`. The source may
    /// be a packed matrix, if `axis` is its `n` axis.
    pub fn slices(axis: isize) -> Self {
        Self(Picks { axis, whole_slices: true })
    }

    /// Each index picks one element along `axis`: NumPy's `take_along_axis`. The indices have the source's rank, and
    /// broadcast to it along the other axes.
    pub fn elements(axis: isize) -> Self {
        Self(Picks { axis, whole_slices: false })
    }

    fn lower_packed(self, program: &mut Program, output: &Operand, source: &Operand, indices: &Operand) -> Result<()> {
        let transposed = source.format() == Format::Packed { transposed: true };
        let by_column = source.rank() == 2 && source.axis(self.0.axis)? == usize::from(!transposed);
        ensure!(self.0.whole_slices && by_column, Shape, "only whole columns can be taken from {}", source.desc);
        let input = if transposed { source.t() } else { *source };
        let (depth, count) = (input.shape()[0], indices.len());
        let flat_shape = if transposed { [count, depth] } else { [depth, count] };

        let mut columns = check::integers("the indices", indices, indices.shape())?;
        if columns.reshape(&[count]).is_err() {
            columns = program.temporary(indices.dtype(), indices.shape())?;
            program.lower(&Copy, &[columns], &[*indices])?;
        }
        let direct = output.reshape(&flat_shape).is_ok();
        let target = if direct { *output } else { program.temporary(output.dtype(), output.shape())? };
        let flat = target.view(|desc| desc.reshape(&flat_shape))?;
        let columns = Some(columns.view(|desc| desc.reshape(&[count]))?);
        program.push(primitive::Unpack { output: if transposed { flat.t() } else { flat }, input, columns })?;
        if direct { Ok(()) } else { program.lower(&Copy, &[*output], &[target]) }
    }
}

impl Operator for Gather {}

impl Lower for Gather {
    fn name(&self) -> &'static str {
        if self.0.whole_slices { "take" } else { "gather" }
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let [source, indices] = check::inputs(inputs, ["source", "indices"])?;
        Ok(vec![Desc::new(source.dtype(), self.0.shape(source, indices)?)?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (source, indices, output) = (&inputs[0], &inputs[1], &outputs[0]);
        check::same_type("the output", output, source.dtype())?;
        if source.is_packed() {
            return self.lower_packed(program, output, source, indices);
        }
        let ([source, indices, output], axis) = self.0.align(source, indices, output)?;
        program.push(primitive::Gather { output, source, indices, axis })
    }
}

/// Writes elements at positions that a tensor of integers gives: the reverse of [`Gather`]. Of updates to one
/// position, the last in row-major order wins. An index outside the axis, or negative, is an error.
///
/// Inputs: indices, and updates that broadcast to the shape that `Gather` would give. Outputs: the tensor updated.
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    picks: Picks,
    add: bool,
}

impl Scatter {
    /// Each index names a whole slice, as in [`Gather::slices`].
    pub fn slices(axis: isize) -> Self {
        Self { picks: Gather::slices(axis).0, add: false }
    }

    /// Each index names one element, as in [`Gather::elements`].
    pub fn elements(axis: isize) -> Self {
        Self { picks: Gather::elements(axis).0, add: false }
    }

    /// Adds the updates, in row-major order, instead of storing them. 16-bit floats are summed in `f32`.
    #[must_use]
    pub fn accumulate(self) -> Self {
        Self { add: true, ..self }
    }

    /// Keeps the sums of 16-bit floats in an `f32` twin of the target, and rounds them once.
    fn accumulate_in_f32(
        self,
        program: &mut Program,
        target: &Operand,
        indices: &Operand,
        updates: &Operand,
    ) -> Result<()> {
        let cast = |program: &mut Program, operand: &Operand, dtype| {
            let cast = program.temporary(dtype, operand.shape())?;
            program.lower(&Cast(dtype), &[cast], &[*operand]).map(|()| cast)
        };
        let (picked, updates) = (self.picks.shape(target, indices)?, cast(program, updates, DType::F32)?);
        if Desc::new(target.dtype(), picked)?.len() >= target.len() / 4 {
            let sums = [cast(program, target, DType::F32)?];
            self.lower(program, &sums, &[*indices, updates])?;
            return program.lower(&Cast(target.dtype()), &[*target], &sums);
        }

        // With few updates, only the places that they touch go to the twin and back.
        let carry = |program: &mut Program, to: &Operand, from: &Operand| {
            let touched = program.temporary(from.dtype(), &picked)?;
            program.lower(&Gather(self.picks), &[touched], &[*from, *indices])?;
            let touched = cast(program, &touched, to.dtype())?;
            Self { add: false, ..self }.lower(program, &[*to], &[*indices, touched])
        };
        let sums = program.temporary(DType::F32, target.shape())?;
        carry(program, &sums, target)?;
        self.lower(program, &[sums], &[*indices, updates])?;
        carry(program, target, &sums)
    }
}

impl Operator for Scatter {}

impl Lower for Scatter {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn infer(&self, _: &[Operand]) -> Result<Vec<Desc>> {
        needs_output()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let ([indices, updates], target) = (check::inputs(inputs, ["indices", "updates"])?, check::output(outputs)?);
        let dtype = target.dtype();
        check::same_type("the updates", updates, dtype)?;
        ensure!(!self.add || dtype != DType::Bool, Type, "bools cannot be added");
        if self.add && dtype != dtype.compute() {
            return self.accumulate_in_f32(program, target, indices, updates);
        }
        let updates = check::broadcast("the updates", updates, &self.picks.shape(target, indices)?)?;
        let ([target, indices, updates], axis) = self.picks.align(target, indices, &updates)?;
        program.push(primitive::Scatter { target, updates, indices, axis, add: self.add })
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

shorthand! {
    /// The slices of `source` at `indices` along `axis`, as in an embedding look-up. See [`Gather::slices`].
    take, take_into (source, indices; axis: isize) => Gather::slices(axis)
}

shorthand! {
    /// For each index, one element of `source` along `axis`. See [`Gather::elements`].
    gather, gather_into (source, indices; axis: isize) => Gather::elements(axis)
}

macro_rules! scatters {
    ($($(#[$doc:meta])* $name:ident |$axis:ident| $operator:expr;)+) => {$(
        $(#[$doc])*
        pub fn $name(target: &mut TensorRef, indices: &TensorRef, updates: &TensorRef, $axis: isize) -> Result<()> {
            $operator.call_into(&mut [target], &[indices, updates])
        }
    )+};
}

scatters! {
    /// Stores each update at its index along `axis` of `target`. See [`Scatter::elements`].
    scatter |axis| Scatter::elements(axis);
    /// Adds each update at its index along `axis` of `target`.
    scatter_add |axis| Scatter::elements(axis).accumulate();
    /// Stores slices of `updates` at `indices` along `axis` of `target`. See [`Scatter::slices`].
    index_copy |axis| Scatter::slices(axis);
    /// Adds slices of `updates` at `indices` along `axis` of `target`.
    index_add |axis| Scatter::slices(axis).accumulate();
}

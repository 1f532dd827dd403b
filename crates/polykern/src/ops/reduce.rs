//! Reductions.

use std::ops::RangeFull;

use polykern_core::expr::{self, Expr};
use polykern_core::primitive::{self, Operand, Reduction};
use polykern_core::{DType, Desc, Dims, Result, broadcast_shapes, ensure};
use smallvec::SmallVec;

use super::check;
use crate::Operator;
use crate::operator::Lower;
use crate::plan::Program;

/// The axes to reduce: one (`-1`), several (`[0, 2]`) or all (`..`). Negative ones count from the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axes(Option<SmallVec<[isize; 4]>>);

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self(Some(axes.into()))
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes.as_slice().into()
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

/// Combines values along some axes, optionally computing them from several inputs on the way.
///
/// Inputs: one, or those that the expression numbers. Outputs: one.
///
/// Sums of bools and integers are 64-bit integers, their means are `f64`, and positions are `i64`; other results have
/// the type of the values. An integer result needs an output of just its type.
///
/// On the CPU, floats are summed in `f64`, in an order that depends only on the layouts.
///
/// ```
/// use polykern::{Expr, Operator, Reduction, View, ops::Reduce};
///
/// let [y, target] = Expr::inputs();
/// let miss = y - target;
/// let loss = Reduce::new(Reduction::Mean, ..).of(&miss * &miss);
/// let error = loss.call(&[&View::new(&[1.0f32, 5.0], [2])?, &View::new(&[1.0f32, 3.0], [2])?])?;
/// assert_eq!(error.item::<f32>()?, 2.0);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    reduction: Reduction,
    axes: Axes,
    keep_axes: bool,
    values: Option<Expr>,
}

/// What a reduction's inputs and settings work out to.
struct Resolved {
    shape: Dims,
    reduced: Dims<bool>,
    values: Expr,
    input_types: Vec<DType>,
    /// The type that values are combined as.
    working: DType,
    result: DType,
}

impl Reduce {
    /// Reduces the only input along `axes`, which the output lacks.
    pub fn new(reduction: Reduction, axes: impl Into<Axes>) -> Self {
        Self { reduction, axes: axes.into(), keep_axes: false, values: None }
    }

    /// Leaves each reduced axis in the output, with length 1.
    #[must_use]
    pub fn keep_axes(self) -> Self {
        Self { keep_axes: true, ..self }
    }

    /// Reduces the values of an expression over the broadcast inputs, without storing them.
    #[must_use]
    pub fn of(self, values: Expr) -> Self {
        Self { values: Some(values), ..self }
    }

    fn resolve(&self, inputs: &[Operand]) -> Result<Resolved> {
        use {DType::*, Reduction::*};
        let values = self.values.clone().unwrap_or_else(|| Expr::input(0));
        let expected = values.input_count().max(1);
        ensure!(inputs.len() == expected, Argument, "expected {expected} inputs, got {}", inputs.len());
        let shape = broadcast_shapes(inputs.iter().map(|input| input.shape()))?;
        let input_types: Vec<_> = inputs.iter().map(|input| input.dtype()).collect();
        let own = expr::result_type(&values, &input_types)?;

        let all = Desc::new(own, shape)?;
        let mut reduced = Dims::zeros(shape.len())?;
        reduced.fill(self.axes.0.is_none());
        for &axis in self.axes.0.iter().flatten() {
            ensure!(!std::mem::replace(&mut reduced[all.axis(axis)?], true), Shape, "axis {axis} is named twice");
        }

        let (working, result) = match self.reduction {
            Sum | Mean if own.is_complex() => (C64, own),
            Sum | Mean if own.is_float() => (own.compute(), own),
            Sum if own.is_unsigned() => (U64, U64),
            Sum => (I64, I64),
            Mean => (F64, F64),
            Max | Min | ArgMax | ArgMin => {
                ensure!(!own.is_complex(), Type, "complex numbers have no order, got {all}");
                let has_values = shape.iter().zip(reduced.iter()).all(|(&len, &reduced)| len > 0 || !reduced);
                ensure!(has_values, Shape, "expected at least one value along the reduced axes, got {all}");
                // Floats hold the narrower integers exactly.
                let working = if matches!(own, I64 | U64) { own } else { own.inexact().compute() };
                (working, if matches!(self.reduction, Max | Min) { own } else { I64 })
            }
        };
        Ok(Resolved { shape, reduced, values, input_types, working, result })
    }
}

impl Operator for Reduce {}

impl Lower for Reduce {
    fn name(&self) -> &'static str {
        ["sum", "mean", "max", "min", "argmax", "argmin"][self.reduction as usize]
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let Resolved { shape, reduced, result, .. } = self.resolve(inputs)?;
        let kept = shape.iter().zip(reduced.iter()).filter(|(_, reduced)| self.keep_axes || !**reduced);
        Ok(vec![Desc::new(result, Vec::from_iter(kept.map(|(&len, &reduced)| if reduced { 1 } else { len })))?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let Resolved { shape, reduced, values, input_types, working, result } = self.resolve(inputs)?;
        let mut output = outputs[0];
        let storable = if result.is_integer() { output.dtype() == result } else { result.can_store_as(output.dtype()) };
        ensure!(storable, Type, "expected an output that holds {result}, got {}", output.desc);
        for axis in (0..shape.len()).filter(|&axis| reduced[axis] && !self.keep_axes) {
            output = output.view(|desc| desc.unsqueeze(axis))?;
        }
        program.push(primitive::Reduce {
            reduction: self.reduction,
            prologue: expr::bind([(&values.cast(working), working)], &input_types, shape.len())?,
            output,
            inputs: inputs.iter().map(|input| check::broadcast("input", input, &shape)).collect::<Result<_>>()?,
        })
    }
}

pub mod functions {
    use super::{Axes, Reduce, Reduction};

    macro_rules! reductions {
        ($($(#[$doc:meta])* $name:ident $into:ident $reduction:ident;)+) => {$(
            shorthand!($(#[$doc])* $name, $into (x; axes: impl Into<Axes>) => Reduce::new(Reduction::$reduction, axes));
        )+};
    }

    reductions! {
        /// The sum along `axes`. See [`Reduce`].
        sum sum_into Sum;
        /// The mean along `axes`.
        mean mean_into Mean;
        /// The largest value along `axes`, or NaN if there is one.
        max max_into Max;
        /// The smallest value along `axes`, or NaN if there is one.
        min min_into Min;
        /// The position of the first NaN, or else of the first largest value, counted row-major over `axes`.
        argmax argmax_into ArgMax;
        /// The position of the first NaN, or else of the first smallest value, counted row-major over `axes`.
        argmin argmin_into ArgMin;
    }
}

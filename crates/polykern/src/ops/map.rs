//! Element-wise expressions.

use polykern_core::expr::{self, Expr};
use polykern_core::primitive::{self, Operand};
use polykern_core::{DType, Desc, Result, broadcast_shapes, ensure};

use super::check;
use crate::operator::Lower;
use crate::plan::Program;
use crate::{Operator, Tensor, TensorRef};

/// Evaluates expressions at every element, in one pass. Inputs broadcast against each other, and to given outputs.
///
/// Inputs: those that the expressions number. Outputs: one for each expression. It can work in place.
///
/// On the CPU, arithmetic and `sqrt` are correctly rounded, though a multiply and an add may be fused. The other
/// functions are within these many units in the last place, for results above 1e-35 (`f64`: 1e-300) in magnitude:
/// `exp` and `log` 2, `tanh`, `erf` and `sigmoid` 4, `silu` 5, `gelu` 10, and `gelu_tanh` 7 plus, for negative
/// `x`, ten times the magnitude of the argument of its `tanh`. Complex results are within a few `u` of their magnitude.
///
/// ```
/// use polykern::{Expr, Operator, View, ops::Map};
///
/// let [x, y] = Expr::inputs();
/// let hypot = Map::new((&x * &x + &y * &y).sqrt());
/// let lengths = hypot.call(&[&View::new(&[3.0f32, 0.0], [2])?, &View::scalar(&4.0f32)])?;
/// assert_eq!(lengths.to_vec::<f32>()?, [5.0, 4.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    results: smallvec::SmallVec<[Expr; 1]>,
}

impl Map {
    /// One output.
    pub fn new(result: impl Into<Expr>) -> Self {
        Self::many([result.into()])
    }

    /// Several outputs. What their expressions have in common is computed once.
    pub fn many(results: impl IntoIterator<Item = Expr>) -> Self {
        Self { results: results.into_iter().collect() }
    }

    fn input_types(&self, inputs: &[Operand]) -> Result<Vec<DType>> {
        ensure!(!self.results.is_empty(), Argument, "expected at least one expression");
        let expected = self.results.iter().map(Expr::input_count).max().unwrap_or(0);
        ensure!(inputs.len() >= expected, Argument, "expected {expected} inputs, got {}", inputs.len());
        Ok(inputs.iter().map(|input| input.dtype()).collect())
    }
}

impl Operator for Map {}

impl Lower for Map {
    fn name(&self) -> &'static str {
        "map"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        let types = self.input_types(inputs)?;
        let shape = broadcast_shapes(inputs.iter().map(|input| input.shape()))?;
        self.results.iter().map(|result| Desc::new(expr::result_type(result, &types)?, shape)).collect()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let types = self.input_types(inputs)?;
        let count = self.results.len();
        ensure!(outputs.len() == count, Argument, "expected {count} outputs, got {}", outputs.len());
        let shape = outputs[0].shape();
        for output in outputs {
            ensure!(output.shape() == shape, Shape, "expected every output to be {shape:?}, got {}", output.desc);
        }
        program.push(primitive::Map {
            formula: expr::bind(self.results.iter().zip(outputs.iter().map(|o| o.dtype())), &types, shape.len())?,
            outputs: outputs.to_vec(),
            inputs: inputs.iter().map(|input| check::broadcast("input", input, shape)).collect::<Result<_>>()?,
        })
    }

    fn checks_outputs(&self) -> bool {
        true
    }

    fn in_place_output(&self) -> Option<usize> {
        Some(0)
    }
}

/// Evaluates `expr` at every element of the broadcast `inputs`. See [`Map`].
pub fn map(expr: &Expr, inputs: &[&TensorRef]) -> Result<Tensor> {
    Map::new(expr).call(inputs)
}

/// Converts every element to `dtype`, as [`Scalar::to`](crate::Scalar::to) describes.
pub fn cast(x: &TensorRef, dtype: DType) -> Result<Tensor> {
    super::elementwise::operators::Cast(dtype).call(&[x])
}

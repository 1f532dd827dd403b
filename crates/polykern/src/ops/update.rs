//! The fused vector steps of iterative methods.

use polykern_core::expr::{self, Expr, Op};
use polykern_core::primitive::{self, Dot, Operand, Sweep};
use polykern_core::{Desc, Result, ensure, error};

use super::check;
use crate::Operator;
use crate::operator::{Lower, needs_output};
use crate::plan::Program;

/// Updates some vectors and takes dot products of the results, in one pass over memory.
///
/// Outputs: the vectors that are updated, and then a single element for each dot product. Inputs: other vectors, and
/// single elements. Expressions and dot products number the updated vectors first, and then the inputs. Expressions see
/// the old values, and may not read a vector that an earlier one updates; dot products see the new values.
///
/// All operands have one type, `f32`, `f64`, `c32` or `c64`, and the vectors are contiguous and of one length. The
/// error of a dot product is at most `n * u` times the same sum of magnitudes.
///
/// ```
/// use polykern::{Expr, Operator, View, ViewMut, ops::Update};
///
/// let [r, q, alpha] = Expr::inputs();
/// let step = Update::new([r + alpha * q]).dot(0, 0);
/// let (mut r, mut square) = ([1.0, 2.0], [0.0]);
/// step.call_into(
///     &mut [&mut ViewMut::new(&mut r, [2])?, &mut ViewMut::new(&mut square, [])?],
///     &[&View::new(&[1.0, 1.0], [2])?, &View::scalar(&2.0)],
/// )?;
/// assert_eq!((r, square), ([3.0, 4.0], [25.0]));
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Update {
    updates: Vec<Expr>,
    dots: Vec<(usize, usize, Option<usize>)>,
}

impl Update {
    /// The new value of each updated vector. There may be none.
    pub fn new(updates: impl IntoIterator<Item = Expr>) -> Self {
        Self { updates: updates.into_iter().collect(), dots: Vec::new() }
    }

    /// Adds the sum of `conj(left) * right`, for the vectors with these numbers.
    #[must_use]
    pub fn dot(mut self, left: usize, right: usize) -> Self {
        self.dots.push((left, right, None));
        self
    }

    /// Adds the sum of `conj(left) * right * weight`.
    #[must_use]
    pub fn weighted_dot(mut self, left: usize, right: usize, weight: usize) -> Self {
        self.dots.push((left, right, Some(weight)));
        self
    }

    fn map(&self, outputs: &[Operand], operands: &[Operand]) -> Result<Option<primitive::Map>> {
        let Some(first) = outputs.first() else { return Ok(None) };
        let types = vec![first.dtype(); operands.len()];
        for (number, update) in self.updates.iter().enumerate() {
            for node in expr::bind([(update, first.dtype())], &types, 0)?.nodes {
                if let Op::Input(input) = node.op {
                    ensure!(
                        input >= number,
                        Argument,
                        "update {number} reads vector {input}, which is updated earlier"
                    );
                }
            }
        }
        Ok(Some(primitive::Map {
            formula: expr::bind(self.updates.iter().map(|update| (update, first.dtype())), &types, 0)?,
            outputs: outputs.to_vec(),
            inputs: operands.iter().map(|operand| operand.broadcast(first.shape())).collect::<Result<_>>()?,
        }))
    }
}

impl Operator for Update {}

impl Lower for Update {
    fn name(&self) -> &'static str {
        "update"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        match inputs.first() {
            Some(first) if self.updates.is_empty() => Ok(vec![Desc::scalar(first.dtype()); self.dots.len()]),
            _ => needs_output(),
        }
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let expected = self.updates.len() + self.dots.len();
        ensure!(expected > 0, Argument, "expected at least one update or dot product");
        ensure!(outputs.len() == expected, Argument, "expected {expected} outputs, got {}", outputs.len());
        let (updated, sums) = outputs.split_at(self.updates.len());
        let operands = [updated, inputs].concat();
        let numbered = |number: usize| {
            operands
                .get(number)
                .ok_or_else(|| error!(Argument, "expected an operand in 0..{}, got {number}", operands.len()))
        };
        let leader = numbered(if updated.is_empty() { self.dots[0].0 } else { 0 })?;
        check::field("the vectors", leader)?;
        outputs
            .iter()
            .chain(inputs)
            .try_for_each(|operand| check::same_type("every operand", operand, leader.dtype()))?;
        let vector = |number: usize| {
            let (operand, len) = (numbered(number)?, leader.len());
            let fits = operand.shape() == [len] && operand.is_contiguous();
            ensure!(fits, Shape, "expected operand {number} to be a contiguous vector of {len}, got {}", operand.desc);
            Ok(*operand)
        };
        for number in (0..operands.len()).filter(|&number| number < updated.len() || operands[number].len() != 1) {
            vector(number)?;
        }
        let dots = self.dots.iter().zip(sums).map(|(&(left, right, weight), &output)| {
            ensure!(output.len() == 1, Shape, "expected one element for a dot product, got {}", output.desc);
            Ok(Dot { output, left: vector(left)?, right: vector(right)?, weight: weight.map(vector).transpose()? })
        });
        program.push(Sweep { dots: dots.collect::<Result<_>>()?, map: self.map(updated, &operands)? })
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

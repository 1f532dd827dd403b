//! Matrix products.

use polykern_core::expr::{Expr, Op};
use polykern_core::primitive::{self, Epilogue, MathMode, Operand};
use polykern_core::{Desc, Dims, Format, Result, broadcast_shapes, ensure};

use super::check;
use super::finish::{Finish, finish_methods};
use crate::Operator;
use crate::operator::{Lower, needs_output};
use crate::plan::Program;

/// `epilogue(alpha * a @ b + beta * output)`, with NumPy's rules: leading axes broadcast, and a vector counts as a row
/// on the left and a column on the right. Transpose an operand by passing its [`t`](crate::TensorRef::t).
///
/// Inputs: `a`, `b`, then one for each of [`bias`](Self::bias), [`residual`](Self::residual) and
/// [`with`](Self::with), in the order of those calls. Outputs: one.
///
/// The factors are both `f64`, or any two of `f32`, `f16` and `bf16`, which are summed in `f32`. `b` may be
/// [packed](crate::Device::pack); on the CPU, a row's result then does not depend on the rows around it. The error of
/// each product is at most `k * u` times the same product of magnitudes.
///
/// ```
/// use polykern::{Operator, View, ops::Matmul};
///
/// let (x, w) = (View::new(&[1.0f32, 2.0], [1, 2])?, View::new(&[1.0f32, 1.0, -1.0, -1.0], [2, 2])?);
/// let bias = View::new(&[0.5f32, 0.5], [2])?;
/// let y = Matmul::new().bias().then(|y| y.relu()).call(&[&x, &w.t(), &bias])?;
/// assert_eq!(y.to_vec::<f32>()?, [3.5, 0.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matmul {
    finish: Finish,
    mode: MathMode,
}

impl Default for Matmul {
    fn default() -> Self {
        Self::new()
    }
}

impl Matmul {
    /// The plain product.
    pub const fn new() -> Self {
        Self { finish: Finish::NOTHING, mode: MathMode::Fast }
    }

    finish_methods!(f64);

    /// Sets which shortcuts are allowed with `bf16`.
    #[must_use]
    pub fn mode(self, mode: MathMode) -> Self {
        Self { mode, ..self }
    }

    /// The output's shape.
    fn shape(&self, inputs: &[Operand]) -> Result<Dims> {
        let expected = 2 + self.finish.extra_inputs;
        ensure!(inputs.len() == expected, Argument, "expected {expected} inputs, got {}", inputs.len());
        let (a, b) = (&inputs[0].desc, &inputs[1].desc);
        check::one_precision([("a", Some(&inputs[0])), ("b", Some(&inputs[1]))])?;
        ensure!(a.rank() > 0 && b.rank() > 0, Shape, "expected vectors or matrices, got {a} and {b}");
        let (a_batch, a_matrix) = a.shape().split_at(a.rank().saturating_sub(2));
        let (b_batch, b_matrix) = b.shape().split_at(b.rank().saturating_sub(2));
        let (rows, k) = a_matrix.split_at(a_matrix.len() - 1);
        ensure!(k[0] == b_matrix[0], Shape, "expected b to have {} rows, as a ({a}) has columns, got {b}", k[0]);
        let mut shape = broadcast_shapes([a_batch, b_batch]).map_err(|error| error.within("the batch axes"))?;
        rows.iter().chain(&b_matrix[1..]).try_for_each(|&len| shape.push(len))?;
        Ok(shape)
    }
}

impl Operator for Matmul {}

impl Lower for Matmul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        if self.finish.reads_output() {
            return needs_output();
        }
        let shape = self.shape(inputs)?;
        Ok(vec![Desc::new(inputs[0].dtype().promote(inputs[1].dtype()), shape)?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (shape, output) = (self.shape(inputs)?, *check::output(outputs)?);
        ensure!(output.shape() == &*shape, Shape, "expected an output of shape {shape:?}, got {}", output.desc);
        let (a, b) = (inputs[0], inputs[1]);
        let as_packed = b.format() != Format::Packed { transposed: true };
        ensure!(as_packed, Shape, "b ({}) is the transpose of what was packed; pack the transpose instead", b.desc);

        let epilogue = self.finish.bind(a.dtype().compute(), &output, &inputs[2..])?;
        let mut product = primitive::Matmul { output, a, b, epilogue, mode: self.mode };
        if b.rank() == 1 {
            product.b = b.view(|desc| desc.unsqueeze(1))?;
            add_output_axis(&mut product, output.rank())?;
        }
        if a.rank() == 1 {
            product.a = a.view(|desc| desc.unsqueeze(0))?;
            let before_columns = product.output.rank() - 1;
            add_output_axis(&mut product, before_columns)?;
        }
        let batch = &product.output.shape()[..product.output.rank() - 2];
        for factor in [&mut product.a, &mut product.b] {
            *factor = factor.broadcast(&[batch, &factor.shape()[factor.rank() - 2..]].concat())?;
        }
        while let Some(taller) = fold_batch_axis(&product) {
            product = taller;
        }
        program.push(product)
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

/// Gives the output, and all that is indexed like it, the axis that a vector factor lacked.
fn add_output_axis(product: &mut primitive::Matmul, axis: usize) -> Result<()> {
    product.output = product.output.view(|desc| desc.unsqueeze(axis))?;
    let Some(Epilogue { formula, inputs }) = &mut product.epilogue else { return Ok(()) };
    for node in &mut formula.nodes {
        if let Op::Index(indexed) = &mut node.op {
            *indexed += usize::from(*indexed >= axis);
        }
    }
    inputs.iter_mut().try_for_each(|input| input.view(|desc| desc.unsqueeze(axis)).map(|view| *input = view))
}

/// Turns the last batch axis into more rows, if it shares one `b` and the layouts allow. One tall product reads `b`
/// once, where a batch of short ones would read it for each.
fn fold_batch_axis(product: &primitive::Matmul) -> Option<primitive::Matmul> {
    let axis = product.output.rank().checked_sub(3)?;
    let indexed = product.epilogue.as_ref().is_some_and(|epilogue| !epilogue.formula.indexed_axes().is_empty());
    if product.b.strides()[axis] != 0 || indexed {
        return None;
    }
    let mut taller = product.clone();
    taller.b.desc = product.b.select(axis, 0).ok()?.0;
    let extras = taller.epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.inputs);
    for operand in [&mut taller.output, &mut taller.a].into_iter().chain(extras) {
        let mut shape = Dims::new(operand.shape()).ok()?;
        let batch = shape.remove(axis);
        shape[axis] *= batch;
        operand.desc = operand.reshape(&shape).ok()?;
    }
    Some(taller)
}

shorthand! {
    /// The matrix product `a @ b`. See [`Matmul`].
    matmul, matmul_into (a, b) => Matmul::new()
}

//! Matrix products.

use polykern_core::expr::{self, Expr, Op};
use polykern_core::primitive::{self, Epilogue, MathMode, Operand};
use polykern_core::{Desc, Dims, Format, Real, Result, broadcast_shapes, ensure};

use super::check;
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
    alpha: Real,
    beta: Real,
    /// Its input 0 is the scaled sum, and the others follow `a` and `b`.
    epilogue: Option<Expr>,
    extra_inputs: usize,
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
        Self { alpha: Real(1.0), beta: Real(0.0), epilogue: None, extra_inputs: 0, mode: MathMode::Fast }
    }

    /// Scales the product.
    #[must_use]
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha: Real(alpha), ..self }
    }

    /// Adds this multiple of what the output held. With 0, the default, the output is not read, even if it is NaN.
    #[must_use]
    pub fn beta(self, beta: f64) -> Self {
        Self { beta: Real(beta), ..self }
    }

    /// Adds one more input, usually a row of `n` values.
    #[must_use]
    pub fn bias(self) -> Self {
        self.with(|y, bias| y + bias)
    }

    /// Adds one more input, usually of the output's shape. To add onto the output itself, use [`beta`](Self::beta).
    #[must_use]
    pub fn residual(self) -> Self {
        self.bias()
    }

    /// Applies a function to the result so far.
    #[must_use]
    pub fn then(self, function: impl FnOnce(Expr) -> Expr) -> Self {
        Self { epilogue: Some(function(self.epilogue.unwrap_or_else(|| Expr::input(0)))), ..self }
    }

    /// Combines the result so far with one more input, which broadcasts to the output.
    #[must_use]
    pub fn with(mut self, function: impl FnOnce(Expr, Expr) -> Expr) -> Self {
        self.extra_inputs += 1;
        let input = Expr::input(self.extra_inputs);
        self.then(|y| function(y, input))
    }

    /// Sets which shortcuts are allowed with `bf16`.
    #[must_use]
    pub fn mode(self, mode: MathMode) -> Self {
        Self { mode, ..self }
    }

    /// The output's shape.
    fn shape(&self, inputs: &[Operand]) -> Result<Dims> {
        let expected = 2 + self.extra_inputs;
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

    /// Alpha, beta and the user's steps as one formula; `None` if the product is stored as it is.
    fn epilogue(&self, output: &Operand, inputs: &[Operand]) -> Result<Option<Epilogue>> {
        let product = inputs[0].dtype().compute();
        let (alpha, beta) = (self.alpha.0, self.beta.0);
        if alpha == 1.0 && beta == 0.0 && self.epilogue.is_none() && output.dtype() == product {
            return Ok(None);
        }
        let extras = inputs[2..].iter().map(|input| check::broadcast("an epilogue input", input, output.shape()));
        let mut extras = extras.collect::<Result<Vec<_>>>()?;
        let mut sum = if alpha == 1.0 { Expr::input(0) } else { Expr::input(0) * alpha };
        if beta != 0.0 {
            extras.push(*output);
            let old = Expr::input(extras.len());
            sum = sum + if beta == 1.0 { old } else { old * beta };
        }
        let result = match &self.epilogue {
            Some(steps) => steps.substitute(|input| if input == 0 { sum.clone() } else { Expr::input(input) }),
            None => sum,
        };
        let types: Vec<_> = [product].into_iter().chain(extras.iter().map(|extra| extra.dtype())).collect();
        let formula = expr::bind([(&result, output.dtype())], &types, output.rank())?;
        Ok(Some(Epilogue { formula, inputs: extras }))
    }
}

impl Operator for Matmul {}

impl Lower for Matmul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        if self.beta.0 != 0.0 {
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

        let mut product =
            primitive::Matmul { output, a, b, epilogue: self.epilogue(&output, inputs)?, mode: self.mode };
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

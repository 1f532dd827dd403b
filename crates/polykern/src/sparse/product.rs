//! Products of a sparse matrix with a dense vector or matrix.

use std::sync::{Arc, OnceLock};

use polykern_core::primitive::sparse::{Purpose, SparseProduct};
use polykern_core::primitive::{self, Operand};
use polykern_core::{Desc, Result, Scalar, ensure};
use smallvec::SmallVec;

use super::matrix::{Layout, Stored};
use super::prepared::{Known, Prepared};
use super::rows::{Rows, compressed};
use super::{Format, Matrix};
use crate::operator::{Lower, needs_output};
use crate::ops::check;
use crate::ops::finish::{Finish, finish_methods};
use crate::plan::{Program, Target};
use crate::{Expr, Stream, Tensor, TensorRef};

/// `alpha * a @ x + beta * y`, and then any element-wise steps, for a sparse `a`.
///
/// `x` is a vector or a matrix of `a`'s type, and further inputs follow it. Any strides serve; rows of adjacent
/// elements are the fastest.
///
/// ```
/// use polykern::View;
/// use polykern::sparse::{Matrix, Product};
///
/// let a = Matrix::coo([2, 2], &[0, 1], &[1, 0], &[2.0, 3.0])?;
/// let (x, b) = (View::new(&[1.0, 1.0], [2])?, View::new(&[5.0, 5.0], [2])?);
/// let residual = Product::new().with(|ax, b| b - ax).call(&a, &[&x, &b])?;
/// assert_eq!(residual.to_vec::<f64>()?, [3.0, 2.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Product {
    finish: Finish,
}

impl Default for Product {
    fn default() -> Self {
        Self::new()
    }
}

impl Product {
    /// The plain product.
    pub const fn new() -> Self {
        Self { finish: Finish::NOTHING }
    }

    finish_methods!(impl Into<Scalar>);

    /// Runs on the matrix's device, and returns the result.
    pub fn call(&self, a: &Matrix<'_>, inputs: &[&TensorRef]) -> Result<Tensor> {
        if self.finish.reads_output() {
            return needs_output().map_err(|error| error.within(NAME));
        }
        let columns = inputs.first().and_then(|x| x.shape().get(1).copied());
        let shape: SmallVec<[usize; 2]> = [a.shape()[0]].into_iter().chain(columns).collect();
        // SAFETY: the product writes every element, or fails and the tensor is dropped.
        let mut y = unsafe { Tensor::uninit(a.device(), &Desc::new(a.dtype(), shape)?)? };
        self.call_into(&mut y, a, inputs)?;
        Ok(y)
    }

    /// Runs on the matrix's device, into `y`.
    pub fn call_into(&self, y: &mut TensorRef, a: &Matrix<'_>, inputs: &[&TensorRef]) -> Result<()> {
        self.launch(Target::device(a.device()), y, a, inputs)
    }

    /// Runs on a stream of the matrix's device, into `y`. A recording keeps the pattern as it is now.
    pub fn run(&self, stream: &Stream, y: &mut TensorRef, a: &Matrix<'_>, inputs: &[&TensorRef]) -> Result<()> {
        let (here, there) = (a.device(), stream.device());
        ensure!(here == there, Device, "{NAME}: expected a stream of the matrix's {here}, got one of {there}");
        self.launch(Target::stream(stream), y, a, inputs)
    }

    fn launch(&self, target: Target<'_>, y: &mut TensorRef, a: &Matrix<'_>, inputs: &[&TensorRef]) -> Result<()> {
        let (device, plan) = (a.device(), a.plan());
        // Scattering suits only a vector, and a device of many threads could do it only with atomics.
        let scatters = || device.info().host_memory && inputs.first().is_some_and(|x| x.rank() == 1);
        let (rows, transposed) = match (plan, a.layout()) {
            (Some(plan), _) => (&plan.rows, false),
            (None, Layout::Compressed(rows)) if !a.transposed || scatters() => (rows, a.transposed),
            (None, _) => (a.converted()?, false),
        };
        let (rows, analysis) = (rows.for_target(target)?, plan.and_then(|plan| plan.analysis.as_ref()));
        let mut operands: SmallVec<[&TensorRef; 8]> = SmallVec::from_slice(&rows.arrays());
        operands.extend(plan.filter(|_| analysis.is_some()).map(|plan| &*plan.table));
        operands.extend_from_slice(inputs);
        let outputs = &mut [y];
        let usual = (self.finish == Finish::NOTHING).then(|| &a.stored.usual[usize::from(a.transposed)]);
        if let Some(kernels) = usual.and_then(OnceLock::get).filter(|kernels| kernels.fits(Some(outputs), &operands)) {
            return kernels.run_checked(target, outputs, &operands);
        }
        let multiply =
            Multiply { finish: self.finish.clone(), shape: rows.shape, transposed, analysis: analysis.cloned() };
        let kernels =
            plan.map_or(device.plans(), |plan| &plan.plans).get(&multiply, device, Some(outputs), &operands)?;
        if let Some(usual) = usual {
            usual.get_or_init(|| kernels.clone());
        }
        kernels.run_checked(target, outputs, &operands)
    }
}

const NAME: &str = "sparse product";

/// Inputs: the matrix's arrays, the analysis's table if there is one, and those of the [`Product`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Multiply {
    finish: Finish,
    shape: [usize; 2],
    transposed: bool,
    analysis: Option<Known>,
}

/// A vector or a matrix as `[rows, columns]`, and whether the sparse primitives can take it as it is.
pub(super) fn as_columns(dense: &Operand) -> Result<(Operand, bool)> {
    let dense = if dense.rank() == 1 { dense.view(|desc| desc.unsqueeze(1))? } else { *dense };
    let fits = if dense.shape()[1] <= 1 { dense.is_contiguous() } else { dense.strides()[1] == 1 };
    Ok((dense, fits))
}

/// A vector or a matrix as the sparse primitives take it, through a copy if need be.
pub(super) fn staged(program: &mut Program, dense: &Operand) -> Result<Operand> {
    let (input, fits) = as_columns(dense)?;
    if fits {
        return Ok(input);
    }
    let output = program.temporary(input.dtype(), input.shape())?;
    program.push(primitive::Copy { output, input }).map(|()| output)
}

impl Lower for Multiply {
    fn name(&self) -> &'static str {
        NAME
    }

    fn infer(&self, _: &[Operand]) -> Result<Vec<Desc>> {
        needs_output()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let (matrix, y) = (compressed(self.shape, inputs), &outputs[0]);
        let prepared = self.analysis.as_ref().map(|analysis| analysis.with_table(&inputs[3]));
        let inputs = &inputs[3 + usize::from(prepared.is_some())..];
        let expected = 1 + self.finish.extra_inputs;
        ensure!(inputs.len() == expected, Argument, "expected {expected} inputs, got {}", inputs.len());
        let (x, dtype, [mut m, mut n]) = (&inputs[0], matrix.values.dtype(), matrix.full_shape());
        if self.transposed {
            (m, n) = (n, m);
        }
        let fits = (1..=2).contains(&x.rank()) && x.shape()[0] == n;
        ensure!(fits, Shape, "expected x to be [{n}] or [{n}, k], as the matrix is {m} by {n}, got {}", x.desc);
        check::same_type("x, as the matrix has it,", x, dtype)?;
        let shape = [&[m], &x.shape()[1..]].concat();
        ensure!(y.shape() == shape, Shape, "expected an output of shape {shape:?}, got {}", y.desc);

        let mut epilogue = self.finish.bind(dtype, y, &inputs[1..])?;
        for input in epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.inputs) {
            *input = as_columns(input)?.0;
        }
        let (dense, (output, fits), transposed) = (staged(program, x)?, as_columns(y)?, self.transposed);
        if fits && output.dtype() == dtype {
            return program.push(SparseProduct { output, matrix, transposed, dense, epilogue, prepared });
        }
        let sums = program.temporary(dtype, output.shape())?;
        program.push(SparseProduct { output: sums, matrix, transposed, dense, epilogue: None, prepared })?;
        match epilogue {
            Some(primitive::Epilogue { formula, inputs }) => {
                program.push(primitive::Map { formula, outputs: vec![output], inputs: [vec![sums], inputs].concat() })
            }
            None => program.push(primitive::Copy { output, input: sums }),
        }
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

impl<'a> Matrix<'a> {
    /// The product with a dense vector or matrix. See [`Product`].
    ///
    /// CSR and BSR are used as they are, and on the CPU so are their transposes, for a vector. Any other matrix makes a
    /// CSR copy of itself at its first product, and keeps it.
    pub fn dot(&self, x: &TensorRef) -> Result<Tensor> {
        Product::new().call(self, &[x])
    }

    /// As [`dot`](Self::dot), into `y`.
    pub fn dot_into(&self, y: &mut TensorRef, x: &TensorRef) -> Result<()> {
        Product::new().call_into(y, self, &[x])
    }

    /// The same matrix, with a plan for its products: the device looks at it once, and keeps it in the storage that
    /// multiplies fastest. No value is changed; only the order of a row's sum is. The transpose has a plan of its own.
    pub fn planned(&self) -> Result<Self> {
        if self.plan().is_some() { Ok(self.clone()) } else { self.planned_after(None) }
    }

    /// With a plan that builds on `earlier`, which was made for the same pattern.
    pub(super) fn planned_after(&self, earlier: Option<&Prepared<'_>>) -> Result<Self> {
        let mut plans = self.stored.plans.clone();
        let plan = Prepared::new(self.as_rows()?.canonical()?, Purpose::Product, earlier);
        plans[usize::from(self.transposed)] = Some(Arc::new(plan.map_err(|error| error.within("plan"))?));
        let stored =
            Stored { layout: self.layout().clone(), plans, converted: Default::default(), usual: Default::default() };
        Ok(Self { stored: Arc::new(stored), transposed: self.transposed })
    }

    /// The storage that its products use, and why.
    pub fn explain(&self) -> String {
        let format = self.format();
        match (self.plan(), format) {
            (Some(plan), _) => plan.explain(),
            (None, Format::Csr | Format::Bsr(_)) if !self.transposed => format!("{format} as it is: there is no plan"),
            (None, Format::Csc | Format::Bsr(_)) if self.device().info().host_memory => {
                format!("{format} as it is, column by column: there is no plan")
            }
            (None, _) => format!("a copy of the {format} as compressed rows: there is no plan"),
        }
    }

    /// The memory that its plan holds, apart from the matrix as compressed rows.
    pub fn plan_bytes(&self) -> usize {
        self.plan().map_or(0, Prepared::bytes)
    }

    pub(super) fn plan(&self) -> Option<&Prepared<'a>> {
        self.stored.plans[usize::from(self.transposed)].as_deref()
    }

    fn converted(&self) -> Result<&Rows<'static>> {
        let kept = &self.stored.converted[usize::from(self.transposed)];
        match kept.get() {
            Some(rows) => Ok(rows),
            None => self.copied_to_rows().map(|rows| kept.get_or_init(|| rows)),
        }
    }
}

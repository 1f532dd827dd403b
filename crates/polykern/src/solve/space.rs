//! What the methods work with: vectors and single numbers on a device, and operators that are planned once.

use std::cell::OnceCell;

use polykern_core::{Complex64, DType, Result, Scalar, with_element};

use super::LinearOperator;
use crate::ops::{Copy, Map, Mul, Reduce, Update};
use crate::{Device, Expr, Operator, Plan, Reduction, Stream, Tensor, TensorRef};

/// The vectors of one solve.
pub struct Space {
    pub stream: Stream,
    pub dtype: DType,
    pub len: usize,
}

impl Space {
    pub fn new(device: &Device, dtype: DType, len: usize) -> Result<Self> {
        Ok(Self { stream: device.stream()?, dtype, len })
    }

    pub fn device(&self) -> &Device {
        self.stream.device()
    }

    /// The distance from 1 to the next value.
    pub fn precision(&self) -> f64 {
        if self.dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// Zeros.
    pub fn vector(&self) -> Result<Tensor> {
        self.device().zeros(self.dtype, [self.len])
    }

    pub fn numbers(&self, values: &[Complex64]) -> Result<Tensor> {
        with_element!(self.dtype, T => {
            let values: Vec<T> = values.iter().map(|&value| Scalar::from(value).to()).collect();
            self.device().tensor(&values, [values.len()])
        })
    }

    pub fn number(&self, value: f64) -> Result<Tensor> {
        self.numbers(&[value.into()])?.into_shape([])
    }

    /// Overwrites `output` with an expression of `inputs`.
    pub fn assign(&self, output: &mut TensorRef, expr: impl Into<Expr>, inputs: &[&TensorRef]) -> Result<()> {
        Map::new(expr).run(&self.stream, &mut [output], inputs)
    }

    /// The Euclidean norm, even if its square is out of range.
    pub fn norm(&self, vector: &TensorRef) -> Result<f64> {
        let mut total = self.number(0.0)?;
        Update::new([]).dot(0, 0).run(&self.stream, &mut [&mut total], &[vector])?;
        let safe = if self.dtype.real() == DType::F32 { 1e-25..1e35 } else { 1e-250..1e300 };
        let square = read(&total)?;
        if safe.contains(&square) || self.len == 0 {
            return Ok(square.sqrt());
        }
        let [x, scale] = Expr::inputs();
        let largest = Reduce::new(Reduction::Max, 0).of(x.abs()).call(&[vector])?;
        if !(f64::MIN_POSITIVE * f64::EPSILON..f64::INFINITY).contains(&read(&largest)?) {
            return read(&largest);
        }
        let scaled = x.abs() / scale;
        let square = Reduce::new(Reduction::Sum, 0).of(&scaled * &scaled).call(&[vector, &largest])?;
        Ok(read(&largest)? * read(&square)?.sqrt())
    }
}

/// The real part of a tensor's only element.
pub fn read(number: &TensorRef) -> Result<f64> {
    with_element!(number.dtype(), T => {
        let at_hand = if number.is_on_host() && !number.is_written_by_a_recording() { number.as_slice::<T>()?.first() } else { None };
        at_hand.map_or_else(|| number.item::<T>(), |&value| Ok(value)).map(|value| Scalar::from(value).to())
    })
}

/// All of a tensor's elements.
pub fn read_all(numbers: &TensorRef) -> Result<Vec<Complex64>> {
    with_element!(numbers.dtype(), T => Ok(numbers.to_vec::<T>()?.into_iter().map(|value| Scalar::from(value).to()).collect()))
}

/// `a / b`, or 0 where `b` is. A GPU runs a few iterations past the one that finds the solution, and they must not
/// spoil it.
pub fn quotient(a: &Expr, b: &Expr) -> Expr {
    b.equal(0).select(0, a / b)
}

/// An operator that is always run on the same layouts, and is planned the first time.
pub struct Step<O>(O, OnceCell<Plan>);

impl<O: Operator> Step<O> {
    pub fn new(operator: O) -> Self {
        Self(operator, OnceCell::new())
    }

    pub fn run(&self, stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]) -> Result<()> {
        if let Some(plan) = self.1.get() {
            return plan.run(stream, outputs, inputs);
        }
        let (written, read) = (outputs.iter().map(|output| output.desc()), inputs.iter().map(|input| input.desc()));
        let plan = self.0.plan_into(stream.device(), &Vec::from_iter(written), &Vec::from_iter(read))?;
        self.1.get_or_init(|| plan).run(stream, outputs, inputs)
    }
}

/// A preconditioner that is ready to apply.
#[allow(clippy::large_enum_variant)] // There is one for each solve.
pub enum Inverse<'a> {
    Identity,
    /// The factor for each element.
    Scaling(Box<Tensor>),
    Borrowed(&'a dyn LinearOperator),
    Owned(Box<dyn LinearOperator + 'a>),
}

impl LinearOperator for Inverse<'_> {
    fn apply(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef) -> Result<()> {
        match self {
            Self::Identity => Copy.run(stream, &mut [y], &[x]),
            Self::Scaling(factors) => Mul.run(stream, &mut [y], &[x, factors]),
            Self::Borrowed(operator) => operator.apply(stream, y, x),
            Self::Owned(operator) => operator.apply(stream, y, x),
        }
    }

    fn is_recordable(&self) -> bool {
        match self {
            Self::Identity | Self::Scaling(_) => true,
            Self::Borrowed(operator) => operator.is_recordable(),
            Self::Owned(operator) => operator.is_recordable(),
        }
    }
}

/// What a method solves with.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub space: &'a Space,
    pub matrix: &'a dyn LinearOperator,
    pub inverse: &'a Inverse<'a>,
}

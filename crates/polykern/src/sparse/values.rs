//! Operations that keep a matrix's pattern, and sums along its rows and columns.

use polykern_core::expr::result_type;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Diagonal, SampledProduct, SparseSoftmax};
use polykern_core::{DType, Result, Scalar, ensure};

use super::array::{launch, produce};
use super::create::{admit, tidy_values};
use super::matrix::Layout;
use super::rows::{Rows, as_blocks, compressed};
use super::{Array, Matrix};
use crate::ops::check;
use crate::{Expr, Tensor, TensorRef};

impl<'a> Matrix<'a> {
    /// The same pattern with other values, shaped as [`values`](Self::values) are. Nothing is validated again, and a
    /// plan is renewed from its analysis of the pattern.
    pub fn with_values(&self, values: impl Into<Array<'a>>) -> Result<Self> {
        let renewed = || {
            let (values, shape) = (values.into(), self.values().shape().to_vec());
            ensure!(self.remainder().is_none(), Argument, "HYB has two arrays of values; renew its parts");
            ensure!(values.shape() == shape, Shape, "expected values of shape {shape:?}, got {values:?}");
            admit(&[], &values)?;
            let device = self.device();
            ensure!(values.is_usable_on(device), Device, "expected values on {device}, got {values:?}");
            let values = if self.transposed && values.rank() == 3 { values.t() } else { values };
            let values = if values.rank() == 2 { values } else { tidy_values(&values, device)? };
            self.revalued(|_| Ok(values.clone()))
        };
        renewed().map_err(|error| error.within("with_values"))
    }

    /// With each array of values replaced, and the plans renewed.
    fn revalued(&self, values: impl Fn(&Array<'a>) -> Result<Array<'a>>) -> Result<Self> {
        let mut matrix = self.relaid(self.layout().rebuilt(self.device(), |indices| Ok(indices.clone()), values)?);
        check::field("the values", matrix.stored_values().desc())?;
        for old in [self.t(), self.clone()] {
            matrix = matrix.t();
            if let Some(plan) = old.plan() {
                matrix = matrix.planned_after(Some(plan).filter(|_| matrix.dtype() == self.dtype()))?;
            }
        }
        Ok(matrix)
    }

    /// With a function applied to each stored value. Unless it is linear, there must be no duplicates.
    fn each_value(&self, expr: &Expr) -> Result<Self> {
        self.revalued(|values| values.mapped(expr, &[], self.device()))
    }

    /// With values of another type.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() { Ok(self.clone()) } else { self.each_value(&Expr::input(0).cast(dtype)) }
    }

    /// The complex conjugate. It copies complex values, and nothing else.
    pub fn conj(&self) -> Result<Self> {
        if self.dtype().is_complex() { self.each_value(&Expr::input(0).conj()) } else { Ok(self.clone()) }
    }

    /// The conjugate transpose.
    pub fn h(&self) -> Result<Self> {
        Ok(self.conj()?.t())
    }

    /// With every element multiplied by `factor`.
    pub fn scale(&self, factor: impl Into<Scalar>) -> Result<Self> {
        self.each_value(&(Expr::input(0) * factor.into()))
    }

    /// The canonical compressed form that is nearest to hand: by columns if this is, and otherwise by rows.
    fn canonical(&self) -> Result<(Self, Rows<'a>)> {
        let by_columns = self.transposed && matches!(self.layout(), Layout::Compressed(_));
        let rows = if by_columns { self.t() } else { self.clone() }.as_rows()?.canonical()?;
        Ok((Self { transposed: by_columns, ..rows.clone().into_matrix() }, rows))
    }

    /// With `function` applied to each stored element, once duplicates are summed. CSC and BSR stay so, and the other
    /// formats become CSR. It has no plan.
    ///
    /// ```
    /// use polykern::sparse::Matrix;
    ///
    /// let a = Matrix::coo([1, 3], &[0, 0, 0], &[2, 0, 2], &[1.0, 3.0, 1.0])?;
    /// assert_eq!(a.map(|x| &x * &x)?.to_dense()?.to_vec::<f64>()?, [9.0, 0.0, 4.0]);
    /// # Ok::<(), polykern::Error>(())
    /// ```
    pub fn map(&self, function: impl FnOnce(Expr) -> Expr) -> Result<Self> {
        let mut result = function(Expr::input(0));
        if result_type(&result, &[]).is_ok() {
            // A constant has no type of its own, and takes that of a value beside it.
            result = Expr::from(true).select(result, Expr::input(0));
        }
        self.canonical()?.0.each_value(&result).map_err(|error| error.within("sparse map"))
    }

    /// The dense product `left @ right`, computed only where this matrix has entries (SDDMM). This matrix's values
    /// play no part. The result has its format as [`map`](Self::map) says.
    pub fn sample(&self, left: &TensorRef, right: &TensorRef) -> Result<Self> {
        let ([m, n], dtype) = (self.shape(), self.dtype());
        let fits =
            matches!((left.shape(), right.shape()), (&[rows, k], &[depth, cols]) if (rows, cols, k) == (m, n, depth));
        ensure!(fits, Shape, "sample: expected factors of [{m}, k] and [k, {n}], got {left:?} and {right:?}");
        ensure!(
            [left.dtype(), right.dtype()] == [dtype; 2],
            Type,
            "sample: expected factors of {dtype}, got {left:?} and {right:?}"
        );
        let (matrix, rows) = self.canonical()?;
        let by_rows = |factor: crate::View<'_>| -> Result<Option<Tensor>> {
            let adjacent = factor.shape()[1] <= 1 || factor.desc().strides()[1] == 1;
            if adjacent || !factor.is_usable_on(&rows.device) {
                Ok(None)
            } else {
                rows.device.upload(&factor).map(Some)
            }
        };
        let factors = if matrix.transposed { [right.t(), left.view()] } else { [left.view(), right.t()] };
        let copies = [by_rows(factors[0])?, by_rows(factors[1])?];
        let [left, right] = [0, 1].map(|side| copies[side].as_deref().unwrap_or(&factors[side]));
        let inputs = [&*rows.offsets, &rows.indices, left, right];
        let [values] =
            produce("sample", &rows.device, [*rows.values.desc()], &inputs, |written, read| SampledProduct {
                matrix: compressed(rows.shape, &[read[0], read[1], written[0]]),
                left: read[2],
                right: read[3],
            })?;
        Ok(matrix.relaid(Layout::Compressed(rows.with_values(values))))
    }

    /// As [`sample`](Self::sample), with each element given by `function(product, this matrix's element)`.
    pub fn sample_with(
        &self,
        left: &TensorRef,
        right: &TensorRef,
        function: impl FnOnce(Expr, Expr) -> Expr,
    ) -> Result<Self> {
        let (own, expr) = (self.canonical()?.0, function(Expr::input(0), Expr::input(1)));
        own.sample(left, right)?.revalued(|products| products.mapped(&expr, &[own.stored_values()], self.device()))
    }

    /// With each row multiplied by its element of `factors`. The result has its format as [`map`](Self::map) says.
    pub fn scale_rows(&self, factors: &TensorRef) -> Result<Self> {
        let [m, n] = self.shape();
        ensure!(factors.shape() == [m], Shape, "scale: expected {m} factors, got {factors:?}");
        ensure!(factors.dtype() == self.dtype(), Type, "scale: expected factors of {}, got {factors:?}", self.dtype());
        let one = self.one()?;
        self.sample_with(&factors.unsqueeze(1)?, &one.broadcast([1, n])?, |factor, value| factor * value)
    }

    /// With each column multiplied by its element of `factors`.
    pub fn scale_columns(&self, factors: &TensorRef) -> Result<Self> {
        Ok(self.canonical()?.0.t().scale_rows(factors)?.t())
    }

    fn one(&self) -> Result<Tensor> {
        crate::with_element!(self.dtype(), T => self.device().tensor(&[Scalar::from(1).to::<T>()], []))
    }

    /// The sum of each row.
    pub fn row_sums(&self) -> Result<Tensor> {
        self.dot(&self.one()?.broadcast([self.shape()[1]])?)
    }

    /// The sum of each column.
    pub fn column_sums(&self) -> Result<Tensor> {
        self.t().row_sums()
    }

    /// The main diagonal.
    pub fn diagonal(&self) -> Result<Tensor> {
        let rows = if self.transposed { self.t().as_rows()? } else { self.as_rows()? };
        let mut diagonal = self.device().zeros(self.dtype(), [self.shape()[0].min(self.shape()[1])])?;
        launch("diagonal", &rows.device, &mut [&mut diagonal], &rows.arrays(), |written, read| Diagonal {
            output: written[0],
            matrix: compressed(rows.shape, read),
        })?;
        Ok(diagonal)
    }

    /// The softmax of each row's stored elements, as CSR or BSR. What is not stored counts as minus infinity.
    pub fn softmax(&self) -> Result<Self> {
        ensure!(!self.dtype().is_complex(), Type, "sparse softmax: expected real values, got {self:?}");
        let rows = self.as_rows()?.canonical()?;
        let softmax = |written: &[Operand], read: &[Operand]| SparseSoftmax {
            output: as_blocks(&written[0]),
            matrix: compressed(rows.shape, read),
        };
        let [values] = produce("sparse softmax", &rows.device, [*rows.values.desc()], &rows.arrays(), softmax)?;
        Ok(rows.with_values(values).into_matrix())
    }
}

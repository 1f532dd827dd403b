//! Sparse vectors.

use polykern_core::{Result, Scalar, ensure, error};
use polykern_sparse::{validate_indices, with_index};

use super::create::{admit, check_len, check_scalar};
use super::rows::check_fits;
use super::{Array, Matrix};
use crate::ops::Reduce;
use crate::{Device, Expr, Operator, Reduction, Tensor, TensorRef};

/// A vector of which only some elements are stored. Its types and its borrowing are those of a [`Matrix`].
///
/// ```
/// use polykern::sparse::Vector;
/// use polykern::ViewMut;
///
/// let x = Vector::new(4, &[3, 1], &[2.0, 5.0])?;
/// let mut y = [1.0; 4];
/// x.add_to(&mut ViewMut::new(&mut y, [4])?, 2.0)?;
/// assert_eq!(y, [1.0, 11.0, 1.0, 5.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Vector<'a> {
    len: usize,
    indices: Array<'a>,
    values: Array<'a>,
    device: Device,
}

impl<'a> Vector<'a> {
    /// A vector of `len` elements, with `values` at `indices`. If any index comes twice, it is instead a sorted copy
    /// with those values summed.
    pub fn new(len: usize, indices: impl Into<Array<'a>>, values: impl Into<Array<'a>>) -> Result<Self> {
        let (indices, values) = (indices.into(), values.into());
        let checked = || {
            let device = admit(&[("indices", &indices)], &values)?;
            ensure!(values.rank() == 1, Shape, "expected a vector of values, got {}", values.desc());
            check_len("indices", &indices, values.len(), "one for each value")?;
            check_fits(indices.dtype(), [len, 1], values.len())?;
            // Looking for duplicates is validation, which is the host's work.
            let (cpu, listed) = (Device::default_cpu()?, indices.contiguous(&device)?.on_host()?);
            with_index!(listed.dtype(), I => validate_indices::<I>(len, listed.indices()?))?;
            let offsets = Array::from(vec![0, values.len()]).cast(indices.dtype(), cpu)?;
            let summed = Matrix::csr([1, len], offsets, listed.on(cpu)?, values.on(cpu)?)?.as_rows()?.canonical()?;
            let (indices, values) = match summed.values.len() == values.len() {
                true => (indices, values),
                false => (summed.indices.on(&device)?, summed.values.on(&device)?),
            };
            Ok(Self { len, indices, values, device })
        };
        checked().map_err(|error: crate::Error| error.within("sparse vector"))
    }

    /// The elements of a dense vector that are not zero.
    pub fn from_dense(dense: &TensorRef) -> Result<Vector<'static>> {
        let &[len] = dense.shape() else { return Err(error!(Shape, "from_dense: expected a vector, got {dense:?}")) };
        let row = Matrix::from_dense(&dense.unsqueeze(0)?)?.as_rows()?;
        Ok(Vector { len, indices: row.indices, values: row.values, device: row.device })
    }

    /// The number of elements, stored or not.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Which elements are stored.
    pub fn indices(&self) -> &TensorRef {
        &self.indices
    }

    /// Their values.
    pub fn values(&self) -> &TensorRef {
        &self.values
    }

    /// The same vector on `device`.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Ok(Self {
            len: self.len,
            indices: self.indices.on(device)?,
            values: self.values.on(device)?,
            device: device.clone(),
        })
    }

    /// With zeros where nothing is stored.
    pub fn to_dense(&self) -> Result<Tensor> {
        let mut dense = self.device.zeros(self.values.dtype(), [self.len])?;
        self.scatter(&mut dense)?;
        Ok(dense)
    }

    fn check(&self, name: &str, y: &TensorRef) -> Result<()> {
        let (len, dtype) = (self.len, self.values.dtype());
        ensure!(y.shape() == [len], Shape, "{name}: expected a dense vector of {len}, got {y:?}");
        ensure!(y.dtype() == dtype, Type, "{name}: expected a dense vector of {dtype}, got {y:?}");
        Ok(())
    }

    /// The elements of `y` at this vector's indices.
    pub fn gather(&self, y: &TensorRef) -> Result<Self> {
        self.check("gather", y)?;
        let mut values = self.device.zeros(y.dtype(), self.values.shape())?;
        crate::take_into(&mut values, y, &self.indices, 0)?;
        Ok(Self { values: values.into(), ..self.clone() })
    }

    /// As [`gather`](Self::gather), and those elements of `y` become zero.
    pub fn gather_and_zero(&self, y: &mut TensorRef) -> Result<Self> {
        let gathered = self.gather(y)?;
        crate::index_copy(y, &self.indices, &self.device.zeros(y.dtype(), self.values.shape())?, 0)?;
        Ok(gathered)
    }

    /// Writes the stored elements into `y`.
    pub fn scatter(&self, y: &mut TensorRef) -> Result<()> {
        self.check("scatter", y)?;
        crate::index_copy(y, &self.indices, &self.values, 0)
    }

    /// Adds `alpha` times this vector to `y`.
    pub fn add_to(&self, y: &mut TensorRef, alpha: impl Into<Scalar>) -> Result<()> {
        let ([x, old], alpha) = (Expr::inputs(), alpha.into());
        check_scalar("add_to", "factor", alpha, self.values.dtype())?;
        self.combined(&self.gather(y)?, &(x * alpha + old))?.scatter(y)
    }

    /// The sum of its products with `y`, as a tensor of one element.
    pub fn dot(&self, y: &TensorRef) -> Result<Tensor> {
        self.sum_with(y, Expr::input(0))
    }

    /// As [`dot`](Self::dot), with this vector conjugated.
    pub fn dot_conj(&self, y: &TensorRef) -> Result<Tensor> {
        self.sum_with(y, Expr::input(0).conj())
    }

    /// A plane rotation at its indices: `y` becomes `cos * y - sin * x`, and the result is `cos * x + sin * y`.
    pub fn rotate(&self, y: &mut TensorRef, cos: f64, sin: f64) -> Result<Self> {
        let (gathered, [x, old]) = (self.gather(y)?, Expr::inputs());
        self.combined(&gathered, &(&old * cos - &x * sin))?.scatter(y)?;
        self.combined(&gathered, &(x * cos + old * sin))
    }

    fn combined(&self, other: &Self, expr: &Expr) -> Result<Self> {
        Ok(Self { values: self.values.mapped(expr, &[&other.values], &self.device)?, ..self.clone() })
    }

    fn sum_with(&self, y: &TensorRef, own: Expr) -> Result<Tensor> {
        Reduce::new(Reduction::Sum, 0).of(own * Expr::input(1)).call(&[&self.values, &self.gather(y)?.values])
    }
}

//! Sums and products of sparse matrices.

use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Assembly, SparseMatmul, SparseSum, Stage};
use polykern_core::{Desc, Result, Scalar, ensure};

use super::array::produce;
use super::create::check_scalar;
use super::rows::{Outline, Rows, as_blocks, compressed};
use super::{Array, Matrix};
use crate::TensorRef;

impl Rows<'_> {
    /// Both are canonical, and alike in shape, blocks and types.
    pub(super) fn sum(&self, other: &Rows<'_>, factors: [Scalar; 2]) -> Result<Rows<'static>> {
        self.outline("sparse sum", self.block()).assemble(&[self.arrays(), other.arrays()].concat(), |output, read| {
            SparseSum { output, terms: [compressed(self.shape, read), compressed(self.shape, &read[3..])], factors }
        })
    }
}

/// Two matrices as canonical rows of the same types. They keep their blocks if those `fit` each other.
fn alike<'a>(
    name: &str,
    pair: [&Matrix<'a>; 2],
    fit: impl Fn([usize; 2], [usize; 2]) -> bool,
) -> Result<[Rows<'a>; 2]> {
    let [a, b] = pair;
    ensure!(a.device() == b.device(), Device, "{name}: expected matrices on one device, got {a:?} and {b:?}");
    let index = std::cmp::max_by_key(b.index_type(), a.index_type(), |index| index.size());
    let (dtype, a, b) = (a.dtype().promote(b.dtype()), a.as_rows()?, b.as_rows()?);
    let keeps_blocks = fit(a.block(), b.block());
    let unify = |rows: Rows<'a>| {
        let rows = rows.cast(index, dtype)?;
        if keeps_blocks { rows.canonical() } else { rows.scalar() }
    };
    Ok([unify(a)?, unify(b)?])
}

impl Matrix<'_> {
    /// The sum, with an entry wherever either has one. It is BSR if both have the same blocks, and otherwise CSR.
    pub fn add(&self, other: &Matrix<'_>) -> Result<Matrix<'static>> {
        self.add_scaled(1.0, other, 1.0)
    }

    /// `alpha * self + beta * other`. A term whose factor is 0 gives its pattern and nothing else, even if it holds
    /// NaN.
    pub fn add_scaled(
        &self,
        alpha: impl Into<Scalar>,
        other: &Matrix<'_>,
        beta: impl Into<Scalar>,
    ) -> Result<Matrix<'static>> {
        let (name, factors) = ("sparse sum", [alpha.into(), beta.into()]);
        ensure!(self.shape() == other.shape(), Shape, "{name}: expected one shape, got {self:?} and {other:?}");
        let [a, b] = alike(name, [self, other], |a, b| a == b)?;
        factors.into_iter().try_for_each(|factor| check_scalar(name, "factor", factor, a.values.dtype()))?;
        Ok(a.sum(&b, factors)?.into_matrix())
    }

    /// The product (SpGEMM), with sorted columns and an entry wherever two stored ones meet. It is BSR if the blocks
    /// multiply, and otherwise CSR. To repeat it with other values, use a [`SymbolicProduct`].
    pub fn matmul(&self, other: &Matrix<'_>) -> Result<Matrix<'static>> {
        let factors = Factors::new(self, other)?;
        Ok(factors.outline().assemble(&factors.arrays(), factors.primitive())?.into_matrix())
    }
}

struct Factors<'a>([Rows<'a>; 2]);

const MATMUL: &str = "sparse matmul";

impl<'a> Factors<'a> {
    fn new(a: &Matrix<'a>, b: &Matrix<'a>) -> Result<Self> {
        let k = a.shape()[1];
        ensure!(b.shape()[0] == k, Shape, "{MATMUL}: expected b to have {k} rows, as a ({a:?}) has columns, got {b:?}");
        alike(MATMUL, [a, b], |a, b| a[1] == b[0]).map(Self)
    }

    fn outline(&self) -> Outline<'_> {
        let [a, b] = &self.0;
        Outline { shape: [a.shape[0], b.shape[1]], block: [a.block()[0], b.block()[1]], ..a.outline(MATMUL, [1, 1]) }
    }

    fn arrays(&self) -> Vec<&TensorRef> {
        self.0.iter().flat_map(Rows::arrays).collect()
    }

    fn primitive(&self) -> impl Fn(Assembly, &[Operand]) -> SparseMatmul {
        let [a, b] = &self.0;
        |output, read| SparseMatmul { output, a: compressed(a.shape, read), b: compressed(b.shape, &read[3..]) }
    }
}

/// The pattern of a product of two sparse matrices, found once for any number of values.
///
/// ```
/// use polykern::sparse::{Matrix, SymbolicProduct};
///
/// let a = Matrix::csr([2, 2], &[0, 2, 3], &[0, 1, 1], &[1.0, 2.0, 3.0])?;
/// let square = SymbolicProduct::new(&a, &a)?;
/// let doubled = a.scale(2.0)?;
/// assert_eq!(square.numeric(&a, &doubled)?.values().to_vec::<f64>()?, [2.0, 16.0, 18.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
pub struct SymbolicProduct<'a> {
    factors: Factors<'a>,
    offsets: Array<'static>,
    indices: Array<'static>,
}

impl<'a> SymbolicProduct<'a> {
    /// The pattern of `a @ b`.
    pub fn new(a: &Matrix<'a>, b: &Matrix<'a>) -> Result<Self> {
        let factors = Factors::new(a, b)?;
        let (offsets, indices) = {
            let (outline, mut inputs, primitive) = (factors.outline(), factors.arrays(), factors.primitive());
            let (offsets, entries) = outline.count(&inputs, &primitive)?;
            inputs.push(&offsets);
            let [indices] =
                produce(MATMUL, outline.device, [Desc::new(outline.index, [entries])?], &inputs, |written, read| {
                    primitive(
                        Assembly { offsets: read[6], stage: Stage::Fill { indices: written[0], values: None } },
                        read,
                    )
                })?;
            (offsets, indices)
        };
        Ok(Self { factors, offsets, indices })
    }

    /// The number of elements that the product stores.
    pub fn nnz(&self) -> usize {
        self.indices.len() * self.factors.outline().block.iter().product::<usize>()
    }

    /// The product of matrices with the patterns that it was made for. All its results share their indices.
    pub fn numeric(&self, a: &Matrix<'_>, b: &Matrix<'_>) -> Result<Matrix<'static>> {
        let factors = Factors::new(a, b)?;
        for ((given, known), name) in factors.0.iter().zip(&self.factors.0).zip(["a", "b"]) {
            ensure!(given.has_pattern_of(known)?, Argument, "{MATMUL}: {name} has another pattern than was analysed");
        }
        let (outline, Self { offsets, indices, .. }) = (factors.outline(), self);
        let inputs = [factors.arrays(), vec![offsets, indices]].concat();
        let [values] = produce(MATMUL, outline.device, [outline.values(indices.len())?], &inputs, |written, read| {
            let stage = Stage::Refill { indices: read[7], values: as_blocks(&written[0]) };
            factors.primitive()(Assembly { offsets: read[6], stage }, read)
        })?;
        let (offsets, indices, device) = (offsets.clone(), indices.clone(), outline.device.clone());
        Ok(Rows { shape: outline.shape, offsets, indices, values, canonical: true, device }.into_matrix())
    }
}

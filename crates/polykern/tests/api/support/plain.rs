//! Matrices as maps from positions to values, with the textbook's operations on them.

use std::collections::BTreeMap;

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::sparse::{Format, Matrix};
use polykern::{Complex64, Device, Result, Scalar, Tensor, TensorRef, with_element};

pub const FIELDS: [DType; 4] = [F32, F64, C32, C64];

#[derive(Clone, Debug, PartialEq)]
pub struct Plain {
    pub shape: [usize; 2],
    pub entries: BTreeMap<[usize; 2], Complex64>,
}

/// A multiple of 1/8 in each part, and not 0. Short sums of products of these are exact in every type.
fn eighth(rng: &mut Rng, dtype: DType) -> Complex64 {
    let mut part = || f64::from(rng.i8(1..=16)) / if rng.bool() { 8.0 } else { -8.0 };
    Complex64::new(part(), if dtype.is_complex() { part() } else { 0.0 })
}

pub fn seeded_numbers(seed: u64, dtype: DType, len: usize) -> Vec<Complex64> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| eighth(&mut rng, dtype)).collect()
}

pub fn tensor(device: &Device, dtype: DType, values: &[Complex64], shape: &[usize]) -> Result<Tensor> {
    with_element!(dtype, T => device.tensor(&Vec::from_iter(values.iter().map(|&z| Scalar::from(z).to::<T>())), shape))
}

/// The elements of a tensor of any type.
pub fn numbers(tensor: &TensorRef) -> Result<Vec<Complex64>> {
    with_element!(tensor.dtype(), T => Ok(tensor.to_vec::<T>()?.into_iter().map(|x| Scalar::from(x).to()).collect()))
}

pub fn integers(tensor: Option<&TensorRef>) -> Result<Vec<i64>> {
    Ok(numbers(tensor.expect("the format has this array"))?.iter().map(|index| index.re as i64).collect())
}

pub fn norm(vector: &[Complex64]) -> f64 {
    vector.iter().map(|element| element.norm()).fold(0.0, f64::hypot)
}

pub fn distance(a: &[Complex64], b: &[Complex64]) -> f64 {
    assert_eq!(a.len(), b.len());
    norm(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b)))
}

pub fn epsilon(dtype: DType) -> f64 {
    if dtype.real() == F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

impl Plain {
    /// Entries at one position add up.
    pub fn new<V: Into<Complex64>>(shape: [usize; 2], listed: impl IntoIterator<Item = ([usize; 2], V)>) -> Self {
        let mut entries = BTreeMap::new();
        listed.into_iter().for_each(|(at, value)| *entries.entry(at).or_default() += value.into());
        Self { shape, entries }
    }

    /// The elements that are not zero.
    pub fn of<const N: usize>(rows: &[[f64; N]]) -> Self {
        let elements = rows.as_flattened().iter().enumerate().filter(|(_, value)| **value != 0.0);
        Self::new([rows.len(), N], elements.map(|(at, &value)| ([at / N, at % N], value)))
    }

    /// With one element in `sparseness`, each in eighths.
    pub fn seeded(seed: u64, dtype: DType, [m, n]: [usize; 2], sparseness: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let entry = |at| (rng.usize(..sparseness) == 0).then(|| ([at / n, at % n], eighth(&mut rng, dtype)));
        Self::new([m, n], (0..m * n).filter_map(entry))
    }

    /// The five points of a stencil on a grid, with the value that `value` gives for a row and a column.
    pub fn grid<V: Into<Complex64>>([height, width]: [usize; 2], value: impl Fn(usize, usize) -> V) -> Self {
        let n = height * width;
        let across = (1..n).filter(|i| i % width != 0).map(|i| [i, i - 1]);
        let edges = across.chain((width..n).map(|i| [i, i - width])).flat_map(|[i, j]| [[i, j], [j, i]]);
        Self::new([n, n], edges.chain((0..n).map(|i| [i, i])).map(|[i, j]| ([i, j], value(i, j))))
    }

    pub fn laplacian(grid: [usize; 2]) -> Self {
        Self::grid(grid, |i, j| if i == j { 4.0 } else { -1.0 })
    }

    /// Kershaw's matrix: it is positive definite, and yet the last pivot of its IC(0) is negative.
    pub fn needing_a_shift() -> Self {
        Self::of(&[[3.0, -2.0, 0.0, 2.0], [-2.0, 3.0, -2.0, 0.0], [0.0, -2.0, 3.0, -2.0], [2.0, 0.0, -2.0, 3.0]])
    }

    /// What a matrix stores, read from its arrays as COO.
    pub fn stored_in(matrix: &Matrix<'_>) -> Result<Self> {
        let coo = matrix.to_coo()?;
        let positions = integers(coo.rows())?.into_iter().zip(integers(coo.columns())?);
        Ok(Self::new(matrix.shape(), positions.map(|(i, j)| [i as usize, j as usize]).zip(numbers(&coo.values())?)))
    }

    pub fn get(&self, at: [usize; 2]) -> Complex64 {
        self.entries.get(&at).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = ([usize; 2], Complex64)> {
        self.entries.iter().map(|(&at, &value)| (at, value))
    }

    pub fn map<V: Into<Complex64>>(&self, function: impl Fn([usize; 2], Complex64) -> V) -> Self {
        Self::new(self.shape, self.iter().map(|(at, value)| (at, function(at, value))))
    }

    pub fn filter(&self, keep: impl Fn([usize; 2], Complex64) -> bool) -> Self {
        Self::new(self.shape, self.iter().filter(|&(at, value)| keep(at, value)))
    }

    pub fn t(&self) -> Self {
        Self::new([self.shape[1], self.shape[0]], self.iter().map(|([i, j], value)| ([j, i], value)))
    }

    pub fn h(&self) -> Self {
        self.t().map(|_, value| value.conj())
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::new(self.shape, self.iter().chain(other.iter()))
    }

    pub fn times(&self, other: &Self) -> Self {
        let row = |l: usize| other.entries.range([l, 0]..[l + 1, 0]);
        let terms = self.iter().flat_map(|([i, l], a)| row(l).map(move |(&[_, j], b)| ([i, j], a * b)));
        Self::new([self.shape[0], other.shape[1]], terms)
    }

    pub fn dot(&self, x: &[Complex64]) -> Vec<Complex64> {
        let mut y = vec![Complex64::ZERO; self.shape[0]];
        self.iter().for_each(|([i, j], value)| y[i] += value * x[j]);
        y
    }

    /// Every element, row by row.
    pub fn dense(&self) -> Vec<Complex64> {
        let [m, n] = self.shape;
        (0..m * n).map(|at| self.get([at / n, at % n])).collect()
    }

    pub fn tensor(&self, device: &Device, dtype: DType) -> Result<Tensor> {
        tensor(device, dtype, &self.dense(), &self.shape)
    }

    pub fn values(&self, device: &Device, dtype: DType) -> Result<Tensor> {
        tensor(device, dtype, &Vec::from_iter(self.entries.values().copied()), &[self.entries.len()])
    }

    pub fn csr(&self, device: &Device, dtype: DType) -> Result<Matrix<'static>> {
        let positions = Vec::from_iter(self.entries.keys());
        let offsets = Vec::from_iter((0..=self.shape[0]).map(|row| positions.partition_point(|at| at[0] < row) as i32));
        let columns = Vec::from_iter(positions.iter().map(|at| at[1] as i32));
        let [offsets, columns] = [offsets, columns].map(|indices| super::vector(device, &indices));
        Matrix::csr(self.shape, offsets?, columns?, self.values(device, dtype)?)
    }

    /// As COO with 64-bit indices, backwards, and with every entry in two halves.
    pub fn jumbled(&self, device: &Device, dtype: DType) -> Result<Matrix<'static>> {
        let entries = || self.entries.iter().rev().chain(&self.entries);
        let [rows, cols] = [0, 1].map(|axis| Vec::from_iter(entries().map(|(at, _)| at[axis] as u64)));
        let halves = tensor(device, dtype, &Vec::from_iter(entries().map(|(_, value)| value / 2.0)), &[rows.len()])?;
        Matrix::coo(self.shape, super::vector(device, &rows)?, super::vector(device, &cols)?, halves)
    }

    /// In every format without blocks, by rows and by columns. Each stores exactly these entries.
    pub fn unblocked_forms(&self, device: &Device, dtype: DType) -> Result<Vec<Matrix<'static>>> {
        let (csr, transpose) = (self.csr(device, dtype)?, self.t().jumbled(device, dtype)?);
        let by_rows = [csr.to_ell()?, csr.to_hyb(Some(2))?, csr.planned()?, self.jumbled(device, dtype)?, csr];
        let by_columns = [transpose.to_csr()?, transpose.to_ell()?, transpose.to_hyb(None)?, transpose];
        Ok(by_rows.into_iter().chain(by_columns.map(|matrix| matrix.t())).collect())
    }

    /// Those, and BSR, which also stores zeros. The sides are multiples of 6.
    pub fn forms(&self, device: &Device, dtype: DType) -> Result<Vec<Matrix<'static>>> {
        let (csr, transpose) = (self.csr(device, dtype)?, self.t().csr(device, dtype)?);
        let mut forms = self.unblocked_forms(device, dtype)?;
        forms.extend([csr.to_bsr([3, 3])?, csr.to_format(Format::Bsr([2, 3]))?, transpose.to_bsr([2, 2])?.t()]);
        Ok(forms)
    }

    /// Asserts that `matrix` has these elements. Unless it has blocks, it must store just these.
    #[track_caller]
    pub fn assert_is(&self, matrix: &Matrix<'_>) {
        assert_eq!(matrix.shape(), self.shape, "{matrix:?}");
        assert_eq!(numbers(&matrix.to_dense().unwrap()).unwrap(), self.dense(), "{matrix:?}");
        if !matches!(matrix.format(), Format::Bsr(_)) {
            assert_eq!(Self::stored_in(matrix).unwrap(), *self, "{matrix:?}");
        }
    }
}

//! A square matrix's structure, found on the host: its symmetry, and orders for its rows.

use polykern_core::{DType, Result, ensure};
use polykern_sparse::with_index;

use super::matrix::{Layout, Listed};
use super::rows::{Rows, with_csr};
use super::triangular::check_square;
use super::{Array, Matrix};
use crate::Device;

impl Matrix<'_> {
    /// The canonical rows, on the CPU if they are not on the host already.
    fn host_rows(&self) -> Result<Rows<'_>> {
        let on_host = self.device().info().host_memory;
        if on_host { self.clone() } else { self.to_device(Device::default_cpu()?)? }.as_rows()?.scalar()
    }

    /// The pattern of the matrix and of its transpose together.
    fn graph(&self, name: &str) -> Result<Rows<'static>> {
        check_square(name, self)?;
        let rows = self.host_rows()?;
        rows.sum(&rows.transposed()?, [0.0.into(); 2])
    }

    /// Whether it is square and equals its conjugate transpose, but for a few roundings in each element. For a real
    /// matrix that is symmetry.
    pub fn is_hermitian(&self) -> Result<bool> {
        let epsilon = if self.dtype().real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let stored = if self.transposed { self.t() } else { self.clone() };
        Ok(self.shape()[0] == self.shape()[1]
            && with_csr!(stored.host_rows()?, csr => csr.is_hermitian(16.0 * epsilon)))
    }

    /// A colour for each row, counted from 0, such that no entry off the diagonal joins two rows of one colour. Each
    /// row in turn takes the lowest that is free.
    pub fn colors(&self) -> Result<Vec<usize>> {
        let graph = self.graph("colors")?;
        with_index!(graph.indices.dtype(), I => Ok(polykern_sparse::colors(&graph.pattern::<I>()?)))
    }

    /// The reverse Cuthill-McKee order, for [`permute`](Self::permute). It brings the entries near the diagonal.
    pub fn reverse_cuthill_mckee(&self) -> Result<Vec<usize>> {
        let graph = self.graph("reverse_cuthill_mckee")?;
        with_index!(graph.indices.dtype(), I => Ok(polykern_sparse::reverse_cuthill_mckee(&graph.pattern::<I>()?)))
    }

    /// The CSR matrix whose element `(i, j)` is this one's `(order[i], order[j])`.
    pub fn permute(&self, order: &[usize]) -> Result<Matrix<'static>> {
        check_square("permute", self)?;
        let (n, device) = (self.shape()[0], self.device());
        ensure!(order.len() == n, Shape, "permute: expected an order of {n} rows, got {}", order.len());
        let mut places = vec![usize::MAX; n];
        for (place, &row) in order.iter().enumerate() {
            ensure!(
                places.get(row) == Some(&usize::MAX),
                Index,
                "permute: row {row} is outside 0..{n}, or comes twice"
            );
            places[row] = place;
        }
        let places = Array::from(places).on(device)?.cast(self.index_type(), device)?;
        let rows = self.as_rows()?.scalar()?;
        let moved = |indices: &Array| {
            let mut moved = device.zeros(places.dtype(), indices.shape())?;
            crate::take_into(&mut moved, &places, indices, 0).map(|()| Array::from(moved))
        };
        let (values, device) = (rows.values.clone(), device.clone());
        let listed =
            Listed { shape: [n, n], rows: moved(&rows.row_numbers()?)?, cols: moved(&rows.indices)?, values, device };
        Ok(Matrix::from(Layout::Listed(listed)).copied_to_rows()?.into_matrix())
    }
}

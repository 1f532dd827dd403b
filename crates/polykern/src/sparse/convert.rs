//! Changing a matrix's format, order, types and device, and dropping some of its entries.

use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Convert, Coordinate, Keep, Sink, Source};
use polykern_core::{DType, Desc, Result, ensure, error};
use polykern_sparse::{Value, with_index, with_value};

use super::array::{launch, produce};
use super::matrix::{Layout, Listed, Padded};
use super::rows::{Outline, Rows, arrange, check_fits};
use super::{Array, Format, Matrix};
use crate::{Device, Expr, Tensor, TensorRef};

impl<'a> Listed<'a> {
    pub fn turned(&self, transposed: bool) -> Self {
        let Self { shape: [m, n], rows, cols, .. } = self.clone();
        if transposed { Self { shape: [n, m], rows: cols, cols: rows, ..self.clone() } } else { self.clone() }
    }

    fn arranged(&self, sources: bool) -> Result<(Rows<'static>, Array<'static>)> {
        let coordinates = [(&*self.rows, Coordinate::Listed as _), (&*self.cols, Coordinate::Listed as _)];
        arrange(&self.device, self.shape, coordinates, &self.values, sources)
    }

    fn of(rows: &Rows<'a>) -> Result<Self> {
        let Rows { shape, indices: cols, values, device, .. } = rows.clone();
        Ok(Self { shape, rows: rows.row_numbers()?, cols, values, device })
    }
}

impl Padded<'_> {
    fn compressed(&self) -> Result<Rows<'static>> {
        let Self { shape, columns, values, device, .. } = self;
        let (index, dtype) = (columns.dtype(), values.dtype());
        let outline = Outline { name: "convert", device, shape: *shape, block: [1, 1], index, dtype };
        let source = |read: &[Operand]| Source::Padded { columns: read[0], values: read[1] };
        outline.convert(*shape, &[columns, values], source, &Keep::ALL)
    }

    /// The first `width` entries of each row of a canonical matrix without blocks, whose rows have these `lengths`.
    fn of(rows: &Rows<'_>, width: usize, lengths: &[usize]) -> Result<Padded<'static>> {
        let by_columns = |array: &Array| Desc::new(array.dtype(), [width, rows.shape[0]]).map(|desc| desc.t());
        let descs = [by_columns(&rows.indices)?, by_columns(&rows.values)?];
        let [columns, values] = produce("convert", &rows.device, descs, &rows.arrays(), |written, read| Convert {
            shape: rows.shape,
            from: rows.source()(read),
            keep: Keep { positions: 0..width, ..Keep::ALL },
            to: Sink::Padded { columns: written[0], values: written[1] },
        })?;
        let entries = lengths.iter().map(|&len| len.min(width)).sum();
        Ok(Padded { shape: rows.shape, columns, values, entries, device: rows.device.clone() })
    }
}

fn row_lengths(rows: &Rows<'_>) -> Result<Vec<usize>> {
    let offsets = rows.offsets.on_host()?;
    with_index!(offsets.dtype(), I => {
        Ok(offsets.indices::<I>()?.windows(2).map(|ends| (ends[1] - ends[0]) as usize).collect())
    })
}

impl<'a> Matrix<'a> {
    /// The matrix as compressed rows, with its blocks and in any order: its own arrays, or else a copy.
    pub(super) fn as_rows(&self) -> Result<Rows<'a>> {
        let kept = self.plan().map(|plan| &plan.rows).or(self.stored.converted[usize::from(self.transposed)].get());
        match (self.layout(), kept) {
            (_, Some(rows)) => Ok(rows.clone()),
            (Layout::Compressed(rows), _) if !self.transposed => Ok(rows.clone()),
            _ => self.copied_to_rows(),
        }
    }

    pub(super) fn copied_to_rows(&self) -> Result<Rows<'static>> {
        match self.layout() {
            Layout::Compressed(rows) if self.transposed => rows.transposed(),
            Layout::Compressed(rows) => rows.filtered("convert", rows.block(), &Keep::ALL),
            Layout::Listed(listed) => Ok(listed.turned(self.transposed).arranged(false)?.0),
            Layout::Padded(padded, rest) => {
                let mut rows = padded.compressed()?;
                if let Some(rest) = rest {
                    rows = rows.sum(&rest.arranged(false)?.0.canonical()?, [1.0.into(); 2])?;
                }
                if self.transposed { rows.transposed() } else { Ok(rows) }
            }
        }
    }

    /// As CSR. Like each conversion below, it sorts the entries and sums duplicates, and copies nothing if the matrix
    /// is like that already.
    pub fn to_csr(&self) -> Result<Self> {
        Ok(self.as_rows()?.scalar()?.into_matrix())
    }

    /// As CSC.
    pub fn to_csc(&self) -> Result<Self> {
        Ok(self.t().to_csr()?.t())
    }

    /// As COO, in the order of the rows.
    pub fn to_coo(&self) -> Result<Self> {
        Ok(Layout::Listed(Listed::of(&self.as_rows()?.scalar()?)?).into())
    }

    /// As BSR with blocks of these rows and columns, which must divide its shape.
    pub fn to_bsr(&self, block: [usize; 2]) -> Result<Self> {
        let shape = self.shape();
        let whole = block.contains(&0) || shape[0].is_multiple_of(block[0]) && shape[1].is_multiple_of(block[1]);
        ensure!(whole, Shape, "to_bsr: blocks of {block:?} do not divide {shape:?}; to_bsr_padded would enlarge it");
        self.to_bsr_padded(block)
    }

    /// As BSR, with as many rows and columns of zeros added at the end as make whole blocks.
    pub fn to_bsr_padded(&self, block: [usize; 2]) -> Result<Self> {
        ensure!(!block.contains(&0), Shape, "to_bsr: expected a block with elements, got {block:?}");
        let padded = [0, 1].map(|axis| self.shape()[axis].checked_next_multiple_of(block[axis]).unwrap_or(usize::MAX));
        check_fits(self.index_type(), padded, 0).and(Desc::new(self.dtype(), block)).map_err(|e| e.within("to_bsr"))?;
        Ok(self.as_rows()?.in_blocks(block)?.into_matrix())
    }

    /// As ELL, as wide as the longest row, with column-major arrays.
    pub fn to_ell(&self) -> Result<Matrix<'static>> {
        let rows = self.as_rows()?.scalar()?;
        let lengths = row_lengths(&rows)?;
        Ok(Layout::Padded(Padded::of(&rows, lengths.iter().copied().max().unwrap_or(0), &lengths)?, None).into())
    }

    /// As HYB, whose ELL part has this `width`, or by default the mean length of a row rounded up.
    pub fn to_hyb(&self, width: Option<usize>) -> Result<Matrix<'static>> {
        let rows = self.as_rows()?.scalar()?;
        let width = width.unwrap_or(rows.indices.len().div_ceil(rows.shape[0].max(1)));
        let rest = rows.filtered("convert", [1, 1], &Keep { positions: width..usize::MAX, ..Keep::ALL })?;
        Ok(Layout::Padded(Padded::of(&rows, width, &row_lengths(&rows)?)?, Some(Listed::of(&rest)?)).into())
    }

    /// In `format`, by the conversion of that name.
    pub fn to_format(&self, format: Format) -> Result<Self> {
        match format {
            Format::Csr => self.to_csr(),
            Format::Csc => self.to_csc(),
            Format::Coo => self.to_coo(),
            Format::Bsr(block) => self.to_bsr(block),
            Format::Ell => self.to_ell(),
            Format::Hyb => self.to_hyb(None),
        }
    }

    /// As a row-major dense matrix.
    pub fn to_dense(&self) -> Result<Tensor> {
        let mut dense = self.device().zeros(self.dtype(), self.shape()).map_err(|error| error.within("to_dense"))?;
        let (rows, mut output) = match self.is_by_columns() {
            true => (self.t().as_rows()?, dense.view_mut().t()),
            false => (self.as_rows()?, dense.view_mut()),
        };
        launch("to_dense", &rows.device, &mut [&mut output], &rows.arrays(), |written, read| Convert {
            shape: rows.full_shape(),
            from: rows.source()(read),
            keep: Keep::ALL,
            to: Sink::Dense(written[0]),
        })?;
        Ok(dense)
    }

    /// The same matrix on `device`, without any plan. Arrays that the device can use as they are, are not copied.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Ok(self.relaid(self.layout().rebuilt(device, |array| array.on(device), |array| array.on(device))?))
    }

    /// With indices of another 32- or 64-bit integer type.
    pub fn with_index_type(&self, index: DType) -> Result<Self> {
        let name = "with_index_type";
        ensure!(index.is_integer() && index.size() >= 4, Type, "{name}: expected 32- or 64-bit integers, got {index}");
        let entries = if let Layout::Compressed(rows) = self.layout() { rows.indices.len() } else { self.nnz() };
        check_fits(index, self.shape(), entries).map_err(|error| error.within(name))?;
        // Going by way of the signed type keeps ELL's padding.
        let signed = if self.index_type().size() == 4 { DType::I32 } else { DType::I64 };
        let recast = |array: &Array<'a>| array.mapped(&Expr::input(0).cast(signed).cast(index), &[], self.device());
        Ok(self.relaid(self.layout().rebuilt(self.device(), recast, |values| Ok(values.clone()))?))
    }

    /// In the same format, with its entries sorted and those at one position summed.
    pub fn sum_duplicates(&self) -> Result<Self> {
        self.to_format(self.format())
    }

    /// In the same format, with its entries in order and duplicates kept, and the permutation that does that. CSR, BSR
    /// and COO are sorted by row and then by column, and CSC by column and then by row.
    pub fn sort(&self) -> Result<(Matrix<'static>, Permutation)> {
        let (sorted, sources) = match self.layout() {
            Layout::Compressed(rows) => {
                let coordinates =
                    [(&*rows.offsets, Coordinate::Offsets as _), (&*rows.indices, Coordinate::Listed as _)];
                let (sorted, sources) = arrange(&rows.device, rows.shape, coordinates, &rows.values, true)?;
                (self.relaid(Layout::Compressed(sorted)), sources)
            }
            Layout::Listed(listed) => {
                let (sorted, sources) = listed.turned(self.transposed).arranged(true)?;
                (Layout::Listed(Listed::of(&sorted)?).into(), sources)
            }
            Layout::Padded(..) => return Err(error!(Argument, "sort: expected CSR, CSC, BSR or COO, got {self:?}")),
        };
        Ok((sorted, Permutation { sources, device: self.device().clone() }))
    }

    /// What `keep` leaves, as BSR if this is, and otherwise as CSR.
    fn filtered(&self, name: &'static str, keep: &Keep) -> Result<Matrix<'static>> {
        let rows = self.as_rows()?;
        Ok(rows.filtered(name, rows.block(), keep)?.into_matrix())
    }

    /// Without the elements whose magnitude is at most `threshold`. NaN stays. Like the three below, it gives CSR, or
    /// for BSR the blocks that still hold an element.
    pub fn prune(&self, threshold: f64) -> Result<Matrix<'static>> {
        ensure!(!threshold.is_nan(), Argument, "prune: expected a threshold, got NaN");
        self.filtered("prune", &Keep { above: Some(threshold), ..Keep::ALL })
    }

    /// Without the smallest `percentage` of its stored elements, rounded up, and any that are no larger.
    pub fn prune_percentage(&self, percentage: f64) -> Result<Matrix<'static>> {
        ensure!(
            (0.0..=100.0).contains(&percentage),
            Argument,
            "prune: expected a percentage from 0 to 100, got {percentage}"
        );
        let rows = self.as_rows()?.canonical()?;
        // These are the very magnitudes that are compared with the threshold, so the last to be dropped is not above
        // it.
        let mut magnitudes: Vec<f64> =
            with_value!(self.dtype(), T => rows.values.to_vec::<T>()?.into_iter().map(Value::magnitude).collect());
        let dropped = ((magnitudes.len() as f64 * percentage / 100.0).ceil() as usize).min(magnitudes.len());
        // NaN sorts last, and is never dropped.
        let largest = dropped.checked_sub(1).map(|last| {
            magnitudes.select_nth_unstable_by(last, |a, b| a.abs().total_cmp(&b.abs())).1.min(f64::INFINITY)
        });
        rows.into_matrix().filtered("prune", &Keep { above: largest, ..Keep::ALL })
    }

    /// The elements on and below the diagonal that is `diagonal` columns to the right of the main one.
    pub fn tril(&self, diagonal: i64) -> Result<Matrix<'static>> {
        self.filtered("tril", &Keep { diagonals: i64::MIN..=diagonal, ..Keep::ALL })
    }

    /// The elements on and above that diagonal.
    pub fn triu(&self, diagonal: i64) -> Result<Matrix<'static>> {
        self.filtered("triu", &Keep { diagonals: diagonal..=i64::MAX, ..Keep::ALL })
    }
}

/// How [`Matrix::sort`] moved the entries.
#[derive(Clone, Debug)]
pub struct Permutation {
    sources: Array<'static>,
    device: Device,
}

impl Permutation {
    /// For each sorted entry, where it was before.
    pub fn sources(&self) -> &TensorRef {
        &self.sources
    }

    /// Sorts new values, or blocks, that come in the old order.
    pub fn apply(&self, unsorted: &TensorRef) -> Result<Tensor> {
        self.check(unsorted)?;
        crate::take(unsorted, &self.sources, 0)
    }

    /// Puts the sorted matrix's indices or values back in the old order.
    pub fn undo(&self, sorted: &TensorRef) -> Result<Tensor> {
        self.check(sorted)?;
        let mut unsorted = self.device.upload(sorted)?;
        crate::index_copy(&mut unsorted, &self.sources, sorted, 0)?;
        Ok(unsorted)
    }

    fn check(&self, array: &TensorRef) -> Result<()> {
        let len = self.sources.len();
        ensure!(array.shape().first() == Some(&len), Shape, "permutation: expected {len} entries, got {array:?}");
        Ok(())
    }
}

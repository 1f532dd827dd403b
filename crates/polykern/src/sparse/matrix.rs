//! The sparse matrix, and what it says about itself.

use std::fmt;
use std::sync::{Arc, OnceLock};

use polykern_core::{DType, Result};

use super::Array;
use super::prepared::Prepared;
use super::rows::Rows;
use crate::plan::Compiled;
use crate::{Device, TensorRef};

/// How a [`Matrix`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Compressed rows.
    Csr,
    /// Compressed columns.
    Csc,
    /// A row and a column for each entry.
    Coo,
    /// Compressed rows of dense blocks, which have these rows and columns.
    Bsr([usize; 2]),
    /// Rows padded to one length.
    Ell,
    /// ELL, with what does not fit in it as COO.
    Hyb,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bsr([r, c]) => write!(f, "BSR {r}x{c}"),
            _ => f.write_str(&format!("{self:?}").to_uppercase()),
        }
    }
}

/// A sparse matrix on one device. It never changes, clones share its arrays, and `'a` is how long it borrows any.
///
/// See the [module](super) for what all its operations have in common.
#[derive(Clone)]
pub struct Matrix<'a> {
    pub(super) stored: Arc<Stored<'a>>,
    /// Whether this is the transpose of what is stored. That is all that CSC is.
    pub(super) transposed: bool,
}

pub(super) struct Stored<'a> {
    pub layout: Layout<'a>,
    /// For products with it and with its transpose: the plan, if one was made...
    pub plans: [Option<Arc<Prepared<'a>>>; 2],
    /// ...and otherwise compressed rows, once a product has needed them.
    pub converted: [OnceLock<Rows<'static>>; 2],
    /// The kernels of the first plain product with each. Most matrices never see other layouts, and are spared a
    /// look-up.
    pub usual: [OnceLock<Arc<Compiled>>; 2],
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // There is one for each matrix, behind its `Arc`.
pub(super) enum Layout<'a> {
    Compressed(Rows<'a>),
    Listed(Listed<'a>),
    Padded(Padded<'a>, Option<Listed<'a>>),
}

/// COO.
#[derive(Clone)]
pub(super) struct Listed<'a> {
    pub shape: [usize; 2],
    pub rows: Array<'a>,
    pub cols: Array<'a>,
    pub values: Array<'a>,
    pub device: Device,
}

/// ELL.
#[derive(Clone)]
pub(super) struct Padded<'a> {
    pub shape: [usize; 2],
    pub columns: Array<'a>,
    pub values: Array<'a>,
    /// Those that are not padding.
    pub entries: usize,
    pub device: Device,
}

impl<'a> From<Layout<'a>> for Matrix<'a> {
    fn from(layout: Layout<'a>) -> Self {
        let stored = Stored { layout, plans: [None, None], converted: Default::default(), usual: Default::default() };
        Self { stored: Arc::new(stored), transposed: false }
    }
}

impl<'a> Rows<'a> {
    pub(super) fn into_matrix(self) -> Matrix<'a> {
        Layout::Compressed(self).into()
    }
}

impl<'a> Layout<'a> {
    /// The same layout on `device`, with each array of indices and each array of values replaced.
    pub fn rebuilt(
        &self,
        device: &Device,
        indices: impl Fn(&Array<'a>) -> Result<Array<'a>>,
        values: impl Fn(&Array<'a>) -> Result<Array<'a>>,
    ) -> Result<Self> {
        let listed = |old: &Listed<'a>| -> Result<_> {
            let (rows, cols) = (indices(&old.rows)?, indices(&old.cols)?);
            Ok(Listed { shape: old.shape, rows, cols, values: values(&old.values)?, device: device.clone() })
        };
        let device = device.clone();
        Ok(match self {
            Self::Compressed(old) => {
                let (offsets, indices) = (indices(&old.offsets)?, indices(&old.indices)?);
                Self::Compressed(Rows { offsets, indices, values: values(&old.values)?, device, ..*old })
            }
            Self::Listed(old) => Self::Listed(listed(old)?),
            Self::Padded(old, rest) => Self::Padded(
                Padded { columns: indices(&old.columns)?, values: values(&old.values)?, device, ..*old },
                rest.as_ref().map(listed).transpose()?,
            ),
        })
    }
}

impl<'a> Matrix<'a> {
    pub(super) fn layout(&self) -> &Layout<'a> {
        &self.stored.layout
    }

    /// Another layout, seen the way that this matrix sees its own.
    pub(super) fn relaid<'b>(&self, layout: Layout<'b>) -> Matrix<'b> {
        Matrix { transposed: self.transposed, ..layout.into() }
    }

    /// A pair that is given for the stored matrix, as this one sees it.
    fn turned<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.transposed { [second, first] } else { [first, second] }
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        self.turned(match self.layout() {
            Layout::Compressed(rows) => rows.full_shape(),
            Layout::Listed(Listed { shape, .. }) | Layout::Padded(Padded { shape, .. }, _) => *shape,
        })
    }

    /// The number of stored elements. Zeros, duplicates and every element of a block count, and padding does not.
    pub fn nnz(&self) -> usize {
        match self.layout() {
            Layout::Padded(padded, rest) => padded.entries + rest.as_ref().map_or(0, |rest| rest.values.len()),
            _ => self.stored_values().len(),
        }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.stored_values().dtype()
    }

    /// The type of the indices.
    pub fn index_type(&self) -> DType {
        self.coordinates().into_iter().flatten().next().map_or(DType::I32, TensorRef::dtype)
    }

    /// How it is stored. The transpose of BSR, ELL or HYB has the same format, and [is by
    /// columns](Self::is_by_columns).
    pub fn format(&self) -> Format {
        match self.layout() {
            Layout::Compressed(rows) if rows.block() != [1, 1] => Format::Bsr(self.turned(rows.block())),
            Layout::Compressed(_) if self.transposed => Format::Csc,
            Layout::Compressed(_) => Format::Csr,
            Layout::Listed(_) => Format::Coo,
            Layout::Padded(_, None) => Format::Ell,
            Layout::Padded(_, Some(_)) => Format::Hyb,
        }
    }

    /// Whether its entries are grouped by column, so that it lists their rows.
    pub fn is_by_columns(&self) -> bool {
        self.transposed && self.format() != Format::Coo
    }

    /// The device that it is on. A matrix of borrowed slices is on the CPU.
    pub fn device(&self) -> &Device {
        match self.layout() {
            Layout::Compressed(Rows { device, .. })
            | Layout::Listed(Listed { device, .. })
            | Layout::Padded(Padded { device, .. }, _) => device,
        }
    }

    /// Where each row's entries start in CSR and BSR, and each column's in CSC.
    pub fn offsets(&self) -> Option<&TensorRef> {
        if let Layout::Compressed(rows) = self.layout() { Some(&rows.offsets) } else { None }
    }

    /// Each entry's row, in COO and in a matrix that is by columns.
    pub fn rows(&self) -> Option<&TensorRef> {
        self.coordinates()[0]
    }

    /// Each entry's column, unless the matrix is by columns.
    pub fn columns(&self) -> Option<&TensorRef> {
        self.coordinates()[1]
    }

    fn coordinates(&self) -> [Option<&TensorRef>; 2] {
        self.turned(match self.layout() {
            Layout::Compressed(Rows { indices, .. }) | Layout::Padded(Padded { columns: indices, .. }, _) => {
                [None, Some(indices)]
            }
            Layout::Listed(listed) => [Some(&listed.rows), Some(&listed.cols)],
        })
    }

    /// The values, shaped as its constructor takes them. For HYB, those of the ELL part.
    pub fn values(&self) -> Array<'a> {
        let values = self.stored_values();
        if self.transposed && values.rank() == 3 { values.t() } else { values.clone() }
    }

    pub(super) fn stored_values(&self) -> &Array<'a> {
        match self.layout() {
            Layout::Compressed(Rows { values, .. })
            | Layout::Listed(Listed { values, .. })
            | Layout::Padded(Padded { values, .. }, _) => values,
        }
    }

    /// The COO part of a HYB matrix.
    pub fn remainder(&self) -> Option<Self> {
        let Layout::Padded(_, Some(rest)) = self.layout() else { return None };
        Some(self.relaid(Layout::Listed(rest.clone())))
    }

    /// The transpose. It shares this matrix's arrays, so CSR becomes CSC.
    #[must_use]
    pub fn t(&self) -> Self {
        Self { stored: self.stored.clone(), transposed: !self.transposed }
    }
}

impl fmt::Debug for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (format, dtype, shape) = (self.format(), self.dtype(), self.shape());
        write!(f, "{format} {dtype}{shape:?} with {} entries on {}", self.nnz(), self.device())
    }
}

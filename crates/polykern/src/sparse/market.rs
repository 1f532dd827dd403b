//! Matrix Market files, plain or gzip, read and written on the CPU's threads.
//!
//! ```
//! use polykern::sparse::{Matrix, market};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("a.mtx.gz");
//! market::write(&path, &Matrix::coo([2, 2], &[0, 1], &[1, 0], &[0.1, 2.0])?)?;
//! let a = market::read_csr(&path)?;
//! assert_eq!(a.to_dense()?.to_vec::<f64>()?, [0.0, 0.1, 2.0, 0.0]);
//! # Ok::<(), polykern::Error>(())
//! ```
//!
//! What is read is on the CPU, and is `c64` if the file is complex and `f64` otherwise. An error names the file, the
//! line and the cause, and [`limits`] says what is refused for its size. A file that is written appears whole or not at
//! all, is gzip if its name ends in `.gz`, and reads back to the same values.

use std::io;
use std::path::{Path, PathBuf};

use polykern_core::{Complex64, DType, Error, Result, ensure};
use polykern_market::{Dense, Entries, Index, Indices, Values};
pub use polykern_market::{Field, Header, Layout, Symmetry, limits};
use polykern_pool::Pool;

use super::{Array, Format, Matrix};
use crate::{Device, Tensor, TensorRef};

/// Reads a matrix as COO, with the triangle that the file leaves out, and with its stored zeros and duplicates.
pub fn read(path: impl AsRef<Path>) -> Result<Matrix<'static>> {
    Reader::open(path)?.matrix()
}

/// Reads a matrix as CSR, sorted and with duplicates summed.
pub fn read_csr(path: impl AsRef<Path>) -> Result<Matrix<'static>> {
    read(path)?.to_csr()
}

/// Reads an array or a coordinate file as a row-major `[rows, columns]` tensor.
pub fn read_dense(path: impl AsRef<Path>) -> Result<Tensor> {
    Reader::open(path)?.dense()
}

/// Writes a general coordinate file. [`Writer`] has the other forms.
pub fn write(path: impl AsRef<Path>, matrix: &Matrix<'_>) -> Result<()> {
    Writer::new().matrix(path, matrix)
}

/// Writes a matrix, or a vector as one column, as a general array file.
pub fn write_dense(path: impl AsRef<Path>, dense: &TensorRef) -> Result<()> {
    Writer::new().dense(path, dense)
}

/// Lets `fill` write any other file so that it too appears whole or not at all.
pub fn write_whole(path: impl AsRef<Path>, fill: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Result<()> {
    polykern_market::write_whole(path.as_ref(), fill).map_err(in_file(path.as_ref()))
}

/// A file whose header has been read.
pub struct Reader {
    path: PathBuf,
    file: polykern_market::Reader<'static>,
}

impl Reader {
    /// Opens a file and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { file: polykern_market::Reader::open(path).map_err(in_file(path))?, path: path.to_owned() })
    }

    /// What the file says of itself.
    pub fn header(&self) -> &Header {
        self.file.header()
    }

    /// Replaces [`limits::FREE_LENGTH`], for a huge matrix with few entries.
    #[must_use]
    pub fn free_length(self, length: usize) -> Self {
        Self { file: self.file.free_length(length), ..self }
    }

    /// As [`read`]. The indices are `i32`, unless the sizes need `i64`.
    pub fn matrix(self) -> Result<Matrix<'static>> {
        let Entries { shape, indices, values } = self.file.entries(&pool()?).map_err(in_file(&self.path))?;
        match indices {
            Indices::I32 { rows, cols } => Matrix::coo(shape, rows, cols, adopt(values)),
            Indices::I64 { rows, cols } => Matrix::coo(shape, rows, cols, adopt(values)),
        }
    }

    /// As [`read_dense`].
    pub fn dense(self) -> Result<Tensor> {
        let Dense { shape: [rows, cols], values } = self.file.dense(&pool()?).map_err(in_file(&self.path))?;
        Device::default_cpu()?.upload(&adopt(values).reshape([cols, rows])?.t())
    }
}

/// The form of the files to write.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    field: Option<Field>,
    symmetry: Option<Symmetry>,
}

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    /// General, and real or complex as the values are.
    pub const fn new() -> Self {
        Self { field: None, symmetry: Some(Symmetry::General) }
    }

    /// Uses this field. A pattern drops the values; in any other, a value that does not fit is an error.
    #[must_use]
    pub fn field(self, field: Field) -> Self {
        Self { field: Some(field), ..self }
    }

    /// Stores only the lower triangle. A matrix that lacks this symmetry is an error.
    #[must_use]
    pub fn symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry: Some(symmetry), ..self }
    }

    /// Stores only the lower triangle if the matrix has any symmetry.
    #[must_use]
    pub fn find_symmetry(self) -> Self {
        Self { symmetry: None, ..self }
    }

    /// Writes a coordinate file: of COO as it is, and of any other format in the order of the rows.
    pub fn matrix(&self, path: impl AsRef<Path>, matrix: &Matrix<'_>) -> Result<()> {
        self.write(path.as_ref(), |file| {
            let matrix = matrix.to_device(Device::default_cpu()?)?;
            let listed = if matrix.format() == Format::Coo { matrix } else { matrix.to_coo()? };
            if listed.index_type() == DType::I32 {
                write_listed::<i32>(file, &listed)
            } else {
                write_listed::<i64>(file, &listed)
            }
        })
    }

    /// Writes an array file of a float or complex matrix, or of a vector as one column.
    pub fn dense(&self, path: impl AsRef<Path>, dense: &TensorRef) -> Result<()> {
        self.write(path.as_ref(), |file| {
            let dtype = dense.dtype();
            ensure!(dtype.is_float() || dtype.is_complex(), Type, "expected floats or complex numbers, got {dense:?}");
            ensure!(matches!(dense.rank(), 1 | 2), Shape, "expected a vector or a matrix, got {dense:?}");
            let matrix = if dense.rank() == 1 { dense.unsqueeze(1)? } else { dense.view() };
            let (shape, values) = ([matrix.shape()[0], matrix.shape()[1]], widened(matrix.t().into())?);
            if dtype.is_complex() {
                file.dense(shape, values.as_slice::<Complex64>()?)
            } else {
                file.dense(shape, values.as_slice::<f64>()?)
            }
        })
    }

    fn write(&self, path: &Path, write: impl FnOnce(&polykern_market::Writer) -> Result<()>) -> Result<()> {
        let Self { field, symmetry } = *self;
        write(&polykern_market::Writer { path, pool: &pool()?, field, symmetry }).map_err(in_file(path))
    }
}

fn write_listed<I: Index + crate::Element>(file: &polykern_market::Writer, listed: &Matrix<'_>) -> Result<()> {
    let [rows, cols] = [listed.rows(), listed.columns()]
        .map(|indices| Array::from(indices.expect("COO lists both indices")).cast(I::DTYPE, listed.device()));
    let (rows, cols, values) = (rows?, cols?, widened(listed.values())?);
    let (shape, rows, cols) = (listed.shape(), rows.as_slice::<I>()?, cols.as_slice::<I>()?);
    if values.dtype().is_complex() {
        file.entries(shape, rows, cols, values.as_slice::<Complex64>()?)
    } else {
        file.entries(shape, rows, cols, values.as_slice::<f64>()?)
    }
}

/// Values as `f64` or `c64`, contiguous on the CPU.
fn widened(values: Array<'_>) -> Result<Array<'_>> {
    let cpu = Device::default_cpu()?;
    values.on(cpu)?.cast(values.dtype().promote(DType::F64), cpu)?.contiguous(cpu)
}

fn adopt(values: Values) -> Array<'static> {
    match values {
        Values::Real(values) => values.into(),
        Values::Complex(values) => values.into(),
    }
}

/// As many threads as the CPU device has. They start only for a file that is large enough to share.
fn pool() -> Result<Pool> {
    Ok(Pool::new(Device::default_cpu()?.info().compute_units, None))
}

fn in_file(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.within(path.display())
}

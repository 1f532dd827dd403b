//! Making a matrix from arrays, which are validated here and trusted from then on.

use polykern_core::primitive::sparse::{Keep, Source};
use polykern_core::{DType, Result, Scalar, ensure, error};
use polykern_sparse::{Index, Pattern, validate_compressed, validate_listed, validate_padded, with_index};

use super::matrix::{Layout, Listed, Padded};
use super::rows::{Outline, Rows, check_fits};
use super::{Array, Matrix};
use crate::operator::device_of;
use crate::ops::check;
use crate::{Device, TensorRef};

impl<'a> Matrix<'a> {
    /// Compressed rows. Row `i` has the entries `offsets[i]..offsets[i + 1]` of `columns` and `values`.
    ///
    /// Here and in the other constructors, all indices have one width, and all arrays are on one device or are all
    /// borrowed from the host. They are copied only if they have gaps.
    pub fn csr(
        shape: [usize; 2],
        offsets: impl Into<Array<'a>>,
        columns: impl Into<Array<'a>>,
        values: impl Into<Array<'a>>,
    ) -> Result<Self> {
        compressed(shape, offsets.into(), columns.into(), values.into(), 1, ["row", "column"])
            .map_err(|e| e.within("csr"))
    }

    /// Compressed columns. Column `j` has the entries `offsets[j]..offsets[j + 1]` of `rows` and `values`.
    pub fn csc(
        [m, n]: [usize; 2],
        offsets: impl Into<Array<'a>>,
        rows: impl Into<Array<'a>>,
        values: impl Into<Array<'a>>,
    ) -> Result<Self> {
        let transpose = compressed([n, m], offsets.into(), rows.into(), values.into(), 1, ["column", "row"]);
        Ok(transpose.map_err(|error| error.within("csc"))?.t())
    }

    /// Compressed rows of dense blocks. `values` is `[blocks, r, c]`; for column-major blocks, pass the
    /// [`t`](TensorRef::t) of `[blocks, c, r]`. `shape` counts elements, and `offsets` and `columns` count blocks.
    pub fn bsr(
        shape: [usize; 2],
        offsets: impl Into<Array<'a>>,
        columns: impl Into<Array<'a>>,
        values: impl Into<Array<'a>>,
    ) -> Result<Self> {
        let names = ["block row", "block column"];
        compressed(shape, offsets.into(), columns.into(), values.into(), 3, names).map_err(|error| error.within("bsr"))
    }

    /// A row, a column and a value for each entry.
    pub fn coo(
        shape: [usize; 2],
        rows: impl Into<Array<'a>>,
        columns: impl Into<Array<'a>>,
        values: impl Into<Array<'a>>,
    ) -> Result<Self> {
        let listed = listed(shape, rows.into(), columns.into(), values.into()).map_err(|error| error.within("coo"))?;
        Ok(Layout::Listed(listed).into())
    }

    /// Rows padded to one length. Both arrays are `[rows, width]`, with any strides, and column -1 marks padding.
    pub fn ell(shape: [usize; 2], columns: impl Into<Array<'a>>, values: impl Into<Array<'a>>) -> Result<Self> {
        let padded = padded(shape, columns.into(), values.into()).map_err(|error| error.within("ell"))?;
        Ok(Layout::Padded(padded, None).into())
    }

    /// The sum of an ELL and a COO matrix, kept as its two parts.
    pub fn hyb(ell: &Self, coo: &Self) -> Result<Self> {
        let (Layout::Padded(padded, None), Layout::Listed(listed), false) =
            (ell.layout(), coo.layout(), ell.transposed)
        else {
            return Err(error!(Argument, "hyb: expected ELL by rows and COO, got {ell:?} and {coo:?}"));
        };
        let traits =
            |matrix: &Self| (matrix.shape(), matrix.dtype(), matrix.index_type().size(), matrix.device().clone());
        ensure!(
            traits(ell) == traits(coo),
            Argument,
            "hyb: expected one shape, type, index width and device, got {ell:?} and {coo:?}"
        );
        check_fits(ell.index_type(), ell.shape(), ell.nnz() + coo.nnz()).map_err(|error| error.within("hyb"))?;
        Ok(Layout::Padded(padded.clone(), Some(listed.turned(coo.transposed))).into())
    }

    /// The elements of a dense matrix that are not zero, as CSR on its device.
    pub fn from_dense(dense: &TensorRef) -> Result<Matrix<'static>> {
        Self::from_dense_above(dense, 0.0)
    }

    /// The elements of a dense matrix whose magnitude is above `threshold`, and any NaN.
    pub fn from_dense_above(dense: &TensorRef, threshold: f64) -> Result<Matrix<'static>> {
        let name = "from_dense";
        let &[m, n] = dense.shape() else { return Err(error!(Shape, "{name}: expected a matrix, got {dense:?}")) };
        ensure!(!threshold.is_nan(), Argument, "{name}: expected a threshold, got NaN");
        let device = admit(&[], dense).map_err(|error| error.within(name))?;
        let index = if dense.len().max(m).max(n) <= u32::LIMIT { DType::I32 } else { DType::I64 };
        let outline = Outline { name, device: &device, shape: [m, n], block: [1, 1], index, dtype: dense.dtype() };
        let keep = Keep { above: Some(threshold), ..Keep::ALL };
        Ok(outline.convert([m, n], &[dense], |read| Source::Dense(read[0]), &keep)?.into_matrix())
    }
}

/// Checks the types of a matrix's arrays and where they are, and gives their device.
pub(super) fn admit(indices: &[(&str, &TensorRef)], values: &TensorRef) -> Result<Device> {
    check::field("the values", values.desc())?;
    let all = || indices.iter().copied().chain([("values", values)]);
    let device = device_of(all().map(|(_, array)| array))?;
    for (name, array) in all() {
        ensure!(!array.desc().is_packed(), Shape, "expected strided {name}, got {array:?}");
        ensure!(array.is_usable_on(device), Device, "expected the {name} on {device} with the rest, got {array:?}");
        ensure!(!array.is_written_by_a_recording(), Argument, "a recording writes the {name}; pass a copy");
    }
    for (name, array) in indices {
        let (dtype, (leader, first)) = (array.dtype(), indices[0]);
        ensure!(
            dtype.is_integer() && dtype.size() >= 4,
            Type,
            "expected 32- or 64-bit integers for the {name}, got {dtype}"
        );
        let width = first.dtype();
        ensure!(dtype.size() == width.size(), Type, "expected {name} as wide as the {leader}, {width}, got {dtype}");
    }
    Ok(device.clone())
}

/// Checks that values of `dtype` can hold a number that is to go with them.
pub(super) fn check_scalar(name: &str, role: &str, number: Scalar, dtype: DType) -> Result<()> {
    let fits = dtype.is_complex() || !matches!(number, Scalar::Complex(..));
    ensure!(fits, Type, "{name}: expected a real {role} for values of {dtype}, got {number}");
    Ok(())
}

pub(super) fn check_len(name: &str, array: &TensorRef, len: usize, why: &str) -> Result<()> {
    ensure!(array.shape() == [len], Shape, "expected {len} {name}, {why}, got {}", array.desc());
    Ok(())
}

/// Values as a matrix keeps them: without gaps, and as a vector unless they are blocks of several elements.
pub(super) fn tidy_values<'a>(values: &Array<'a>, device: &Device) -> Result<Array<'a>> {
    match *values.shape() {
        [len, 1, 1] => values.viewed(|view| view.reshape([len]))?.contiguous(device),
        [_, _, _] if values.t().desc().is_contiguous() => Ok(values.clone()),
        _ => values.contiguous(device),
    }
}

fn compressed<'a>(
    full_shape: [usize; 2],
    offsets: Array<'a>,
    indices: Array<'a>,
    values: Array<'a>,
    rank: usize,
    names @ [line, _]: [&str; 2],
) -> Result<Matrix<'a>> {
    let device = admit(&[("offsets", &offsets), ("indices", &indices)], &values)?;
    let expected = if rank == 1 { "a vector of values" } else { "values of shape [blocks, r, c]" };
    ensure!(
        values.rank() == rank && !values.shape()[1..].contains(&0),
        Shape,
        "expected {expected}, got {}",
        values.desc()
    );
    let block = if let [_, r, c] = *values.shape() { [r, c] } else { [1, 1] };
    let whole = full_shape[0].is_multiple_of(block[0]) && full_shape[1].is_multiple_of(block[1]);
    ensure!(whole, Shape, "expected a shape of whole blocks of {block:?}, got {full_shape:?}");
    let shape @ [rows, cols] = [0, 1].map(|axis| full_shape[axis] / block[axis]);
    let entries = values.shape()[0];
    check_fits(indices.dtype(), full_shape, entries)?;
    check_len("offsets", &offsets, rows + 1, &format!("one more than the {line}s"))?;
    check_len("indices", &indices, entries, "one for each value or block")?;

    let (offsets, indices) = (offsets.contiguous(&device)?, indices.contiguous(&device)?);
    let host = [offsets.on_host()?, indices.on_host()?];
    let canonical = with_index!(indices.dtype(), I => {
        let (offsets, indices) = (host[0].indices::<I>()?, host[1].indices()?);
        validate_compressed(&Pattern { rows, cols, offsets, indices }, names)?
    });
    Ok(Rows { shape, offsets, indices, values: tidy_values(&values, &device)?, canonical, device }.into_matrix())
}

fn listed<'a>(shape: [usize; 2], rows: Array<'a>, cols: Array<'a>, values: Array<'a>) -> Result<Listed<'a>> {
    let device = admit(&[("rows", &rows), ("columns", &cols)], &values)?;
    ensure!(values.rank() == 1, Shape, "expected a vector of values, got {}", values.desc());
    check_fits(rows.dtype(), shape, values.len())?;
    check_len("rows", &rows, values.len(), "one for each value")?;
    check_len("columns", &cols, values.len(), "one for each value")?;
    let (rows, cols, values) = (rows.contiguous(&device)?, cols.contiguous(&device)?, values.contiguous(&device)?);
    let host = [rows.on_host()?, cols.on_host()?];
    with_index!(rows.dtype(), I => validate_listed::<I>(shape, host[0].indices()?, host[1].indices()?))?;
    Ok(Listed { shape, rows, cols, values, device })
}

fn padded<'a>(shape: [usize; 2], columns: Array<'a>, values: Array<'a>) -> Result<Padded<'a>> {
    let device = admit(&[("columns", &columns)], &values)?;
    let (m, fits) =
        (shape[0], columns.rank() == 2 && columns.shape()[0] == shape[0] && columns.shape() == values.shape());
    ensure!(fits, Shape, "expected columns and values of [{m}, width], got {} and {}", columns.desc(), values.desc());
    let host = columns.contiguous(&device)?.on_host()?;
    let entries = with_index!(host.dtype(), I => validate_padded::<I>(shape[1], host.shape()[1], host.indices()?))?;
    check_fits(columns.dtype(), shape, entries)?;
    Ok(Padded { shape, columns, values, entries, device })
}

//! Matrices and tensors in Matrix Market files. The format itself is tested in its own crate.

use std::fs;

use polykern::sparse::market::{self, Field, Reader, Symmetry, Writer};
use polykern::sparse::{Format, Matrix};
use polykern::{Complex32, Complex64, DType, Device, ErrorKind, Result, View};

#[test]
fn every_format_and_type_reads_back() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx.gz");
    let a = Matrix::coo([2, 4], &[1, 0, 1], &[3, 2, 0], &[0.1f32, -2.0, 3.0])?;
    for format in [Format::Coo, Format::Csr, Format::Csc, Format::Bsr([2, 2]), Format::Ell, Format::Hyb] {
        for (index, dtype, read_as) in [(DType::I32, DType::F32, DType::F64), (DType::U64, DType::C32, DType::C64)] {
            let a = a.to_format(format)?.with_index_type(index)?.cast(dtype)?.t();
            market::write(&path, &a)?;
            let read = market::read_csr(&path)?;
            assert_eq!((read.shape(), read.format(), read.dtype()), ([4, 2], Format::Csr, read_as));
            let [read, written] = [read, a].map(|matrix| matrix.cast(DType::C64)?.to_dense()?.to_vec::<Complex64>());
            assert_eq!(read?, written?, "{format}");
        }
    }
    Ok(())
}

#[test]
fn coo_keeps_its_order_zeros_and_duplicates() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    let a = Matrix::coo([2, 2], &[1, 0, 0, 0], &[0, 1, 0, 0], &[0.0, 0.0, 1.0, 2.0])?;
    Writer::new().field(Field::Integer).find_symmetry().matrix(&path, &a)?;
    let reader = Reader::open(&path)?;
    let header = *reader.header();
    assert_eq!((header.field, header.symmetry, header.stored), (Field::Integer, Symmetry::Symmetric, 3));
    let read = reader.matrix()?;
    assert_eq!(read.rows().unwrap().to_vec::<i32>()?, [1, 0, 0, 0]);
    assert_eq!(read.values().to_vec::<f64>()?, [0.0, 0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn an_array_file_goes_column_by_column() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    let elements = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    market::write_dense(&path, &Device::open("reference")?.tensor(&elements, [2, 3])?)?;
    assert_eq!(fs::read_to_string(&path).unwrap(), "%%MatrixMarket matrix array real general\n2 3\n1\n4\n2\n5\n3\n6\n");
    let read = market::read_dense(&path)?;
    assert_eq!((read.shape(), read.as_slice::<f64>()?), (&[2, 3][..], &elements.map(f64::from)[..]));

    market::write_dense(&path, &View::new(&[Complex32::I, Complex32::ONE], [2])?)?;
    let read = market::read_dense(&path)?;
    assert_eq!((read.shape(), read.as_slice::<Complex64>()?), (&[2, 1][..], &[Complex64::I, Complex64::ONE][..]));

    market::write_dense(&path, &View::new::<f64>(&[], [3, 0])?)?;
    assert_eq!(market::read_dense(&path)?.shape(), [3, 0]);
    Ok(())
}

#[test]
fn a_huge_matrix_with_few_entries_is_read_only_when_asked_for() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    market::write(&path, &Matrix::coo([1 << 33, 1], &[1i64 << 32], &[0i64], &[1.0])?)?;
    assert_eq!(market::read(&path).unwrap_err().kind(), ErrorKind::Overflow);
    let read = Reader::open(&path)?.free_length(1 << 33).matrix()?;
    assert_eq!(read.rows().unwrap().to_vec::<i64>()?, [1 << 32]);
    Ok(())
}

#[test]
fn an_error_names_the_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    let failures = [
        (market::write_dense(&path, &View::new(&[1i64], [1])?), ErrorKind::Type),
        (market::write_dense(&path, &View::new(&[1.0], [1, 1, 1])?), ErrorKind::Shape),
        (market::read(&path).map(drop), ErrorKind::Io),
    ];
    for (outcome, kind) in failures {
        let error = outcome.unwrap_err();
        assert!(error.kind() == kind && error.to_string().starts_with(path.to_str().unwrap()), "{error:?}");
    }
    Ok(())
}

//! Matrices use the caller's arrays where they are.

use std::ffi::c_void;

use polykern::sparse::{Array, Matrix, Vector};
use polykern::{DType, Device, Result, TensorRef, View};

use crate::support::plain::Plain;
use crate::support::{mock, vector};

fn address<T>(slice: &[T]) -> Option<*mut c_void> {
    Some(slice.as_ptr().cast_mut().cast())
}

/// Of the offsets, rows, columns and values.
fn addresses(matrix: &Matrix<'_>) -> [Option<*mut c_void>; 4] {
    [matrix.offsets(), matrix.rows(), matrix.columns(), Some(&matrix.values())]
        .map(|array| array.map(TensorRef::as_ptr))
}

#[test]
fn every_format_borrows_slices() -> Result<()> {
    let (offsets, indices, values) = ([0usize, 1, 2], [1usize, 0], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    let (o, i, v, pair) = (address(&offsets), address(&indices), address(&values), &values[..2]);
    assert_eq!(addresses(&Matrix::csr([2, 2], &offsets, &indices, pair)?), [o, None, i, v]);
    assert_eq!(addresses(&Matrix::csc([2, 2], &offsets, &indices, pair)?), [o, i, None, v]);
    assert_eq!(addresses(&Matrix::coo([2, 2], &offsets[..2], &indices, pair)?), [None, o, i, v]);
    let blocks = View::new(&values, [2, 2, 2])?;
    for blocks in [blocks, blocks.t()] {
        assert_eq!(addresses(&Matrix::bsr([4, 4], &offsets, &indices, blocks)?), [o, None, i, v]);
    }
    let columns = [0, 1, 1, -1];
    let ell = Matrix::ell([2, 2], View::new(&columns, [2, 2])?.t(), View::new(&values[..4], [2, 2])?.t())?;
    assert_eq!(addresses(&ell), [None, None, address(&columns), v]);
    let hyb = Matrix::hyb(&ell, &Matrix::coo([2, 2], &columns[..1], &columns[1..2], &values[..1])?)?;
    assert_eq!(addresses(&hyb), addresses(&ell));
    assert_eq!(addresses(&hyb.remainder().unwrap())[3], v);
    let sparse = Vector::new(2, &indices, pair)?;
    assert_eq!([Some(sparse.indices().as_ptr()), Some(sparse.values().as_ptr())], [i, v]);
    Ok(())
}

#[test]
fn vectors_and_tensors_are_moved_in() -> Result<()> {
    let (offsets, columns, values) = (vec![0u32, 1], vec![0u32], vec![2.0f32]);
    let before = [address(&offsets), None, address(&columns), address(&values)];
    let matrix: Matrix<'static> = Matrix::csr([1, 1], offsets, columns, values)?;
    assert_eq!(addresses(&matrix), before);

    let device = mock::open().0;
    let (offsets, columns, values) = (vector(&device, &[0, 1])?, vector(&device, &[0])?, vector(&device, &[2.0])?);
    let before = [Some(offsets.as_ptr()), None, Some(columns.as_ptr()), Some(values.as_ptr())];
    assert_eq!(addresses(&Matrix::csr([1, 1], &offsets, &columns, &values)?), before);
    let matrix = Matrix::csr([1, 1], offsets, columns, values)?;
    assert_eq!((addresses(&matrix), matrix.device()), (before, &device));
    Ok(())
}

#[test]
fn values_outlive_the_matrix_that_owned_them() -> Result<()> {
    let values: Array<'static> = Matrix::csr([1, 2], vec![0, 2], vec![0, 1], vec![2.0, 3.0])?.values();
    assert_eq!(values.to_vec::<f64>()?, [2.0, 3.0]);
    Ok(())
}

#[test]
fn what_changes_nothing_copies_nothing() -> Result<()> {
    let a = Matrix::csr([2, 3], &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
    let same = [a.to_csr()?, a.sum_duplicates()?, a.t().to_csc()?.t(), a.h()?.t(), a.cast(DType::F64)?, a.planned()?];
    for same in same.into_iter().chain([a.to_device(&Device::cpu()?)?, a.to_bsr([1, 1])?]) {
        assert_eq!(addresses(&same), addresses(&a));
    }
    for same_pattern in [a.scale(2.0)?, a.map(|x| x.exp())?, a.softmax()?, a.with_values(&[4.0, 5.0, 6.0])?] {
        assert_eq!(addresses(&same_pattern)[..3], addresses(&a)[..3]);
    }
    assert_eq!(addresses(&a.to_coo()?)[2..], addresses(&a)[2..]);
    Ok(())
}

#[test]
fn arrays_with_gaps_are_gathered() -> Result<()> {
    let (offsets, columns) =
        (View::new(&[0, 9, 1, 9, 2], [5])?.step_by(0, 2)?, View::new(&[0, 1], [2])?.step_by(0, -1)?);
    let matrix = Matrix::csr([2, 2], offsets, columns, View::scalar(&3.0).broadcast([2])?)?;
    Plain::of(&[[0.0, 3.0], [3.0, 0.0]]).assert_is(&matrix);
    Ok(())
}

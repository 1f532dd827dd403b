//! Small inputs that other sparse libraries have got wrong.

use polykern::DType::*;
use polykern::sparse::{Matrix, Product, SymbolicProduct, Triangle, Triangular};
use polykern::{ErrorKind, Result};

use crate::support::plain::{Plain, integers};
use crate::support::{assert_fails, assert_holds, on_each_kind_of_device, vector};

const NO_INDICES: &[i32] = &[];
const NO_VALUES: &[f64] = &[];

#[test]
fn a_matrix_without_columns_still_scales_the_output() -> Result<()> {
    on_each_kind_of_device(|device| {
        let a = Matrix::csr([2, 0], &[0, 0, 0], NO_INDICES, NO_VALUES)?.to_device(device)?;
        for (a, beta, expected) in [(&a, 0.0, 0.0), (&a, 2.0, 14.0), (&a.planned()?, 2.0, 14.0)] {
            let mut y = vector(device, &[7.0, 7.0])?;
            Product::new().beta(beta).call_into(&mut y, a, &[&vector(device, NO_VALUES)?])?;
            assert_holds(&y, &[2], &[expected; 2]);
        }
        Ok(())
    })
}

#[test]
fn a_matrix_without_entries_writes_zeros() -> Result<()> {
    assert_fails(Matrix::csr([1, 1], &[0, 0], &[0], &[1.0]), ErrorKind::Index, &["end at the 1 entries, got 0"]);
    on_each_kind_of_device(|device| {
        let (a, mut y) = (Matrix::csr([1, 1], &[0, 0], NO_INDICES, NO_VALUES)?, vector(device, &[7.0])?);
        a.to_device(device)?.dot_into(&mut y, &vector(device, &[3.0])?)?;
        assert_holds(&y, &[1], &[0.0]);
        Ok(())
    })
}

#[test]
fn a_product_is_sized_before_it_has_values() -> Result<()> {
    on_each_kind_of_device(|device| {
        let a = Plain::of(&[[1.0, 2.0], [0.0, 3.0]]).csr(device, F64)?;
        let b = Plain::of(&[[4.0, 0.0], [5.0, 6.0]]).csr(device, F64)?;
        let symbolic = SymbolicProduct::new(&a, &b)?;
        assert_eq!(symbolic.nnz(), 4);
        assert_holds(&symbolic.numeric(&a, &b)?.values(), &[4], &[14.0, 12.0, 15.0, 18.0]);
        Ok(())
    })
}

#[test]
fn entries_may_come_column_by_column() -> Result<()> {
    on_each_kind_of_device(|device| {
        let a = Matrix::coo([3, 3], &[0, 1, 2, 1, 2, 2], &[0, 0, 0, 1, 1, 2], &[1.0; 6])?.to_device(device)?;
        assert_holds(&a.dot(&vector(device, &[1.0; 3])?)?, &[3], &[1.0, 2.0, 3.0]);
        Ok(())
    })
}

#[test]
fn empty_rows_get_their_offsets_even_at_the_end() -> Result<()> {
    on_each_kind_of_device(|device| {
        let none = Matrix::coo([2, 4], NO_INDICES, NO_INDICES, NO_VALUES)?.to_device(device)?.to_csr()?;
        assert_eq!((integers(none.offsets())?, none.nnz()), (vec![0, 0, 0], 0));
        let one = Matrix::coo([3, 3], &[0], &[1], &[5.0])?.to_device(device)?.to_csr()?;
        assert_eq!(integers(one.offsets())?, [0, 1, 1, 1]);
        Ok(())
    })
}

#[test]
fn a_row_number_beyond_16_bits_survives_a_transpose() -> Result<()> {
    let a = Matrix::coo([65_537, 2], &[65_536], &[1], &[3.0])?.to_csr()?;
    Plain::of(&[[0.0, 0.0], [0.0, 9.0]]).assert_is(&a.t().matmul(&a)?);
    assert_holds(&a.t().planned()?.dot(&a.row_sums()?)?, &[2], &[0.0, 9.0]);
    Ok(())
}

#[test]
fn a_unit_diagonal_need_not_be_stored() -> Result<()> {
    on_each_kind_of_device(|device| {
        let l = Plain::of(&[[0.0; 3], [2.0, 0.0, 0.0], [1.0, 3.0, 0.0]]).csr(device, F64)?;
        let x = Triangular::new(&l, Triangle::UnitLower)?.solve(&vector(device, &[1.0, 4.0, 10.0])?)?;
        assert_holds(&x, &[3], &[1.0, 2.0, 3.0]);
        Ok(())
    })
}

#[test]
fn an_entry_outside_is_named_by_its_row_and_then_its_column() {
    assert_fails(Matrix::coo([2, 2], &[3], &[5], &[1.0]), ErrorKind::Index, &["row 3, column 5"]);
}

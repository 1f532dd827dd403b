//! Formats, sorting and pruning.

use polykern::DType::*;
use polykern::sparse::{Format, Matrix};
use polykern::{Complex64, Device, Result, View};

use super::everywhere;
use crate::support::plain::{Plain, integers, numbers};
use crate::support::{assert_holds, on_each_kind_of_device};

const EXAMPLE: [[f64; 4]; 4] = [[1.0, 0.0, 2.0, 3.0], [0.0; 4], [0.0, 4.0, 0.0, 0.0], [5.0, 6.0, 0.0, 0.0]];

#[test]
fn each_format_has_the_textbook_arrays() -> Result<()> {
    on_each_kind_of_device(|device| {
        let csr = Matrix::from_dense(&device.tensor(EXAMPLE.as_flattened(), [4, 4])?)?;
        assert_eq!((integers(csr.offsets())?, integers(csr.columns())?), (vec![0, 3, 3, 4, 6], vec![0, 2, 3, 1, 0, 1]));
        assert_holds(&csr.values(), &[6], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_holds(&csr.to_dense()?, &[4, 4], EXAMPLE.as_flattened());

        let csc = csr.to_csc()?;
        assert_eq!((integers(csc.offsets())?, integers(csc.rows())?), (vec![0, 2, 4, 5, 6], vec![0, 3, 2, 3, 0, 0]));
        assert_holds(&csc.values(), &[6], &[1.0, 5.0, 4.0, 6.0, 2.0, 3.0]);

        let coo = csc.to_coo()?;
        assert_eq!((integers(coo.rows())?, integers(coo.columns())?), (vec![0, 0, 0, 2, 3, 3], vec![0, 2, 3, 1, 0, 1]));
        assert_holds(&coo.values(), &[6], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);

        let bsr = coo.to_bsr([2, 2])?;
        assert_eq!((integers(bsr.offsets())?, integers(bsr.columns())?), (vec![0, 2, 3], vec![0, 1, 0]));
        assert_holds(&bsr.values(), &[3, 2, 2], &[1.0, 0.0, 0.0, 0.0, 2.0, 3.0, 0.0, 0.0, 0.0, 4.0, 5.0, 6.0]);

        let ell = csr.to_ell()?;
        assert_eq!(integers(ell.columns())?, [0, 2, 3, -1, -1, -1, 1, -1, -1, 0, 1, -1]);
        assert_holds(&ell.values(), &[4, 3], &[1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 5.0, 6.0, 0.0]);
        assert_eq!(ell.values().desc().strides(), [1, 4]);

        let hyb = ell.to_hyb(None)?;
        assert_eq!(integers(hyb.columns())?, [0, 2, -1, -1, 1, -1, 0, 1]);
        Plain::new([4, 4], [([0, 3], 3.0)]).assert_is(&hyb.remainder().unwrap());

        let described =
            [&csr, &csc, &coo, &bsr, &ell, &hyb].map(|matrix| format!("{} {}", matrix.format(), matrix.nnz()));
        assert_eq!(described, ["CSR 6", "CSC 6", "COO 6", "BSR 2x2 12", "ELL 6", "HYB 6"]);
        Ok(())
    })
}

#[test]
fn blocks_are_read_in_either_order() -> Result<()> {
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let by_rows = Matrix::bsr([2, 3], &[0, 1], &[0], View::new(&values, [1, 2, 3])?)?;
    Plain::of(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]).assert_is(&by_rows);
    let by_columns = Matrix::bsr([2, 3], &[0, 1], &[0], View::new(&values, [1, 3, 2])?.t())?;
    Plain::of(&[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]).assert_is(&by_columns);
    assert_eq!((by_rows.t().format(), by_rows.t().is_by_columns()), (Format::Bsr([3, 2]), true));
    assert_holds(&by_rows.t().values(), &[1, 3, 2], &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    Ok(())
}

#[test]
fn every_format_converts_to_every_other_and_back() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::seeded(1, dtype, [12, 18], 4);
        for matrix in plain.forms(device, dtype)? {
            for format in [Format::Csr, Format::Csc, Format::Coo, Format::Bsr([4, 3]), Format::Ell, Format::Hyb] {
                let converted = matrix.to_format(format)?;
                assert_eq!((converted.format(), converted.dtype(), converted.device()), (format, dtype, device));
                plain.assert_is(&converted.to_format(matrix.format())?.prune(0.0)?);
            }
            plain.h().assert_is(&matrix.h()?);
            plain.assert_is(&Matrix::from_dense(&matrix.to_dense()?)?);
        }
        Ok(())
    })
}

#[test]
fn types_and_devices_change_nothing_else() -> Result<()> {
    on_each_kind_of_device(|device| {
        let plain = Plain::seeded(2, F32, [6, 12], 3);
        for matrix in plain.forms(&Device::cpu()?, F32)? {
            let mut moved = matrix.to_device(device)?.cast(C64)?;
            for index in [U32, U64, I32, I64, U32] {
                moved = moved.with_index_type(index)?;
                assert_eq!((moved.format(), moved.dtype(), moved.index_type()), (matrix.format(), C64, index));
                plain.assert_is(&moved);
            }
            plain.assert_is(&moved.to_device(&Device::cpu()?)?);
        }
        Ok(())
    })
}

#[test]
fn blocks_that_do_not_divide_the_shape_enlarge_it() -> Result<()> {
    on_each_kind_of_device(|device| {
        let padded = Plain::of(&EXAMPLE).csr(device, F64)?.to_bsr_padded([3, 5])?;
        Plain { shape: [6, 5], ..Plain::of(&EXAMPLE) }.assert_is(&padded);
        Ok(())
    })
}

#[test]
fn sorting_keeps_duplicates_in_order_and_can_be_undone() -> Result<()> {
    on_each_kind_of_device(|device| {
        let (columns, values) = ([2, 0, 2, 1, 0], [1.0, 2.0, 3.0, 4.0, 5.0]);
        let csr = Matrix::csr([3, 3], &[0, 3, 3, 5], &columns, &values)?.to_device(device)?;
        let coo = Matrix::coo([3, 3], &[0, 0, 0, 2, 2], &columns, &values)?.to_device(device)?;
        for matrix in [&csr, &coo] {
            let (sorted, permutation) = matrix.sort()?;
            assert_eq!((sorted.format(), integers(sorted.columns())?), (matrix.format(), vec![0, 2, 2, 0, 1]));
            assert_holds(&sorted.values(), &[5], &[2.0, 1.0, 3.0, 5.0, 4.0]);
            assert_holds(permutation.sources(), &[5], &[1, 0, 2, 4, 3]);
            assert_holds(&permutation.apply(&matrix.values())?, &[5], &[2.0, 1.0, 3.0, 5.0, 4.0]);
            assert_holds(&permutation.undo(&sorted.values())?, &[5], &values);
            assert_holds(&permutation.undo(sorted.columns().unwrap())?, &[5], &columns);

            let summed = sorted.sum_duplicates()?;
            assert_eq!(summed.format(), matrix.format());
            assert_holds(&summed.values(), &[4], &[2.0, 4.0, 5.0, 4.0]);
        }
        let (by_columns, by_rows) = (csr.t().sort()?.0, coo.t().sort()?.0);
        assert_eq!((by_columns.format(), integers(by_columns.rows())?), (Format::Csc, vec![0, 2, 2, 0, 1]));
        assert_eq!(
            (integers(by_rows.rows())?, integers(by_rows.columns())?),
            (vec![0, 0, 1, 2, 2], vec![0, 2, 2, 0, 0])
        );

        let blocks = Matrix::bsr([1, 4], &[0, 2], &[1, 0], View::new(&values[..4], [2, 1, 2])?)?.to_device(device)?;
        let (sorted, permutation) = blocks.sort()?;
        assert_holds(&sorted.values(), &[2, 1, 2], &[3.0, 4.0, 1.0, 2.0]);
        assert_holds(&permutation.undo(&sorted.values())?, &[2, 1, 2], &values[..4]);
        Ok(())
    })
}

#[test]
fn stored_zeros_stay_until_they_are_pruned() -> Result<()> {
    let cancelled = Matrix::coo([2, 2], &[0, 0, 1], &[1, 1, 0], &[2.0, -2.0, 0.0])?;
    assert_eq!([cancelled.nnz(), cancelled.to_csr()?.nnz(), cancelled.to_ell()?.nnz()], [3, 2, 2]);
    assert_eq!(cancelled.prune(0.0)?.nnz(), 0);
    Ok(())
}

#[test]
fn pruning_and_triangles_keep_what_they_say() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::seeded(3, dtype, [12, 18], 2);
        let large = plain.filter(|_, value| value.norm() > 1.25);
        large.assert_is(&Matrix::from_dense_above(&plain.tensor(device, dtype)?, 1.25)?);
        for matrix in plain.forms(device, dtype)? {
            large.assert_is(&matrix.prune(1.25)?);
            for diagonal in [i64::MIN, -2, 0, 3, i64::MAX] {
                plain.filter(|[i, j], _| j as i64 - i as i64 <= diagonal).assert_is(&matrix.tril(diagonal)?);
                plain.filter(|[i, j], _| j as i64 - i as i64 >= diagonal).assert_is(&matrix.triu(diagonal)?);
            }
        }
        Ok(())
    })
}

#[test]
fn a_percentage_is_rounded_up_and_takes_ties_but_never_nan() -> Result<()> {
    on_each_kind_of_device(|device| {
        let values = [3.0, -1.0, f64::NAN, 2.0, -2.0, f64::INFINITY, 0.0, 4.0];
        let row = Matrix::csr([1, 8], &[0, 8], &[0, 1, 2, 3, 4, 5, 6, 7], &values)?.to_device(device)?;
        let kept = |percentage| integers(row.prune_percentage(percentage)?.columns());
        assert_eq!(kept(0.0)?, [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(kept(1.0)?, [0, 1, 2, 3, 4, 5, 7]);
        assert_eq!(kept(25.0)?, [0, 2, 3, 4, 5, 7]);
        assert_eq!(kept(26.0)?, [0, 2, 5, 7]);
        assert_eq!(kept(100.0)?, [2]);
        Ok(())
    })
}

#[test]
fn a_percentage_of_complex_values_is_exact() -> Result<()> {
    let spiral = (0..100).map(|j| ([0, j], Complex64::from_polar(1.0 + j as f64 / 7.0, j as f64)));
    let spiral = Plain::new([1, 100], spiral);
    everywhere(|device, dtype| {
        let row = spiral.csr(device, dtype.promote(C32))?;
        for percentage in 0..=100u8 {
            assert_eq!(numbers(&row.prune_percentage(percentage.into())?.values())?.len(), 100 - percentage as usize);
        }
        Ok(())
    })
}

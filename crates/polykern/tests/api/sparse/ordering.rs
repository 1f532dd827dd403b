//! Symmetry, colouring and reordering.

use polykern::DType::*;
use polykern::{Complex64, Device, Result};

use super::everywhere;
use crate::support::on_each_kind_of_device;
use crate::support::plain::Plain;

fn shuffled(len: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    order
}

fn bandwidth(plain: &Plain) -> usize {
    plain.iter().map(|([i, j], _)| i.abs_diff(j)).max().unwrap_or(0)
}

#[test]
fn symmetry_is_of_the_values_whatever_is_stored() -> Result<()> {
    everywhere(|device, dtype| {
        let half = Plain::seeded(1, dtype, [12, 12], 6);
        let hermitian = half.plus(&half.h());
        let lone = |value: f64| hermitian.plus(&Plain::new([12, 12], [([9, 2], value)]));
        for (plain, expected) in [
            (lone(0.0), true),
            (lone(0.125), false),
            (half.plus(&half.t()), !dtype.is_complex()),
            (Plain::new::<Complex64>([6, 12], []), false),
        ] {
            for matrix in plain.forms(device, dtype)? {
                assert_eq!(matrix.is_hermitian()?, expected, "{matrix:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn no_entry_joins_two_rows_of_one_colour() -> Result<()> {
    on_each_kind_of_device(|device| {
        let chessboard = Vec::from_iter((0..20).map(|i| (i / 5 + i % 5) % 2));
        assert_eq!(Plain::laplacian([4, 5]).csr(device, F32)?.colors()?, chessboard);
        let plain = Plain::seeded(2, F32, [60, 60], 12);
        let graph = plain.plus(&plain.t());
        for matrix in plain.unblocked_forms(device, F32)? {
            let colors = matrix.colors()?;
            for (row, &color) in colors.iter().enumerate() {
                let neighbours = graph.iter().filter(|&([i, j], _)| i == row && j != row);
                let taken = Vec::from_iter(neighbours.map(|([_, j], _)| colors[j]));
                assert!(!taken.contains(&color) && (0..color).all(|lower| taken.contains(&lower)), "row {row}");
            }
        }
        Ok(())
    })
}

#[test]
fn permuting_moves_rows_and_columns_alike() -> Result<()> {
    everywhere(|device, dtype| {
        let (plain, order) = (Plain::seeded(3, dtype, [12, 12], 3), shuffled(12));
        let place = |old: usize| order.iter().position(|&row| row == old).unwrap();
        let expected = Plain::new([12, 12], plain.iter().map(|(at, value)| (at.map(place), value)));
        plain
            .unblocked_forms(device, dtype)?
            .iter()
            .try_for_each(|matrix| matrix.permute(&order).map(|p| expected.assert_is(&p)))
    })
}

#[test]
fn reverse_cuthill_mckee_finds_the_band_of_shuffled_grids() -> Result<()> {
    on_each_kind_of_device(|device| {
        // Two grids, of which only one triangle is stored, and ten rows that are joined to nothing.
        let second = Plain::laplacian([1, 50]);
        let second = second.iter().map(|(at, value)| (at.map(|i| i + 200), value));
        let plain = Plain::new([260, 260], Plain::laplacian([5, 40]).iter().chain(second)).filter(|[i, j], _| j <= i);
        let matrix = plain.csr(device, F64)?.permute(&shuffled(260))?;
        assert!(bandwidth(&Plain::stored_in(&matrix)?) > 200);
        let banded = matrix.permute(&matrix.reverse_cuthill_mckee()?)?;
        assert!(bandwidth(&Plain::stored_in(&banded)?) <= 6);
        Ok(())
    })
}

#[test]
fn an_empty_matrix_has_empty_orders() -> Result<()> {
    let empty = Plain::new::<f64>([0, 0], []).csr(&Device::cpu()?, F64)?;
    assert_eq!((empty.colors()?, empty.reverse_cuthill_mckee()?), (vec![], vec![]));
    assert!(empty.permute(&[])?.is_hermitian()?);
    Ok(())
}

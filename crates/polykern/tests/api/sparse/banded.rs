//! Tridiagonal and pentadiagonal systems, judged by multiplying back.

use polykern::ops::BandedSolve;
use polykern::{ErrorKind, Operator, Result, View, ViewMut};

use super::everywhere;
use crate::support::plain::{Plain, distance, epsilon, norm, numbers, seeded_numbers, tensor};
use crate::support::{assert_fails, assert_holds, on_each_device, vector};

#[test]
fn interleaved_batches_are_solved_with_pivoting() -> Result<()> {
    const N: usize = 9;
    everywhere(|device, dtype| {
        for width in [3, 5] {
            // As `[diagonal, row, system]`. The first pivot of each system is zero.
            let mut bands = seeded_numbers(1, dtype, width * N * 4);
            bands[width / 2 * N * 4..][..4].fill(0.0.into());
            let (stored, b) = (tensor(device, dtype, &bands, &[width, N, 4])?, seeded_numbers(2, dtype, 4 * N));
            let diagonals = Vec::from_iter((0..width).map(|band| stored.select(0, band).unwrap().t()));
            let rhs = tensor(device, dtype, &b, &[4, N])?;
            let inputs = Vec::from_iter([&*rhs].into_iter().chain(diagonals.iter().map(|diagonal| &**diagonal)));
            let solutions = numbers(&BandedSolve::new().call(&inputs)?)?;

            for (system, (x, b)) in solutions.chunks(N).zip(b.chunks(N)).enumerate() {
                let element = |at: usize| {
                    let (band, row) = (at / N, at % N);
                    let col = (row + band).checked_sub(width / 2).filter(|&col| col < N)?;
                    Some(([row, col], bands[at * 4 + system]))
                };
                let a = Plain::new([N, N], (0..width * N).filter_map(element));
                assert!(distance(&a.dot(x), b) <= 2.0 * epsilon(dtype) * norm(&a.dense()) * norm(x), "system {system}");
            }
        }
        Ok(())
    })
}

#[test]
fn one_matrix_serves_a_batch_or_columns_in_place() -> Result<()> {
    let (below, middle, above) = ([f64::NAN, 1.0], [2.0, 4.5], [1.0, f64::NAN]);
    let diagonals = [View::new(&below, [2])?, View::new(&middle, [2])?, View::new(&above, [2])?];
    let diagonals = diagonals.each_ref().map(|diagonal| &**diagonal);
    let batch = polykern::solve_tridiagonal(diagonals, &View::new(&[4.0, 10.0, 2.0, 1.0], [2, 2])?)?;
    assert_holds(&batch, &[2, 2], &[1.0, 2.0, 1.0, 0.0]);
    let mut columns = [4.0, 2.0, 10.0, 1.0];
    BandedSolve::new().columns().in_place().call_into(&mut [&mut ViewMut::new(&mut columns, [2, 2])?], &diagonals)?;
    assert_eq!(columns, [1.0, 1.0, 2.0, 0.0]);
    let [below, middle, above] = diagonals;
    let wider = polykern::solve_pentadiagonal([below, below, middle, above, above], &View::new(&[4.0, 10.0], [2])?)?;
    assert_holds(&wider, &[2], &[1.0, 2.0]);
    Ok(())
}

#[test]
fn the_first_singular_system_is_named() -> Result<()> {
    on_each_device(|device| {
        let mut middle = [2.0; 60];
        (middle[14], middle[15], middle[50], middle[51]) = (1.0, 1.0, 1.0, 1.0);
        let (ones, middle) = (vector(device, &[1.0; 2])?, device.tensor(&middle, [30, 2])?);
        let solved = polykern::solve_tridiagonal([&ones, &middle, &ones], &ones);
        assert_fails(solved, ErrorKind::Singular, &["banded solve", "system 7", "row 1"]);
        Ok(())
    })
}

#[test]
fn operands_that_do_not_fit_are_refused() -> Result<()> {
    let (pair, triple, single) = (View::new(&[1.0; 2], [2])?, View::new(&[1.0; 3], [3])?, View::new(&[1f32; 2], [2])?);
    let solve = BandedSolve::new();
    assert_fails(solve.call(&[&pair, &pair, &pair]), ErrorKind::Argument, &["3 or 5 diagonals", "3 inputs"]);
    assert_fails(solve.call(&[&pair, &pair, &triple, &pair]), ErrorKind::Shape, &["[2] or [batch, 2]", "[3]"]);
    assert_fails(solve.call(&[&pair, &pair, &single, &pair]), ErrorKind::Type, &["f64", "f32"]);
    assert_fails(solve.columns().call(&[&*pair; 4]), ErrorKind::Shape, &["[n, k]"]);
    assert_fails(solve.call(&[&*View::new(&[1, 2], [2])?; 4]), ErrorKind::Type, &["i32"]);
    Ok(())
}

//! Sparse work that the conformance list does not reach: whole solves, and matrices shaped for these kernels' seams.

use polykern::solve::{Method, Preconditioner, Report, Solver, Stop};
use polykern::sparse::{Matrix, Triangle, Triangular};
use polykern::{Device, Result, View};

/// CSR on the host, from each row's columns and values.
fn from_rows(cols: usize, rows: impl IntoIterator<Item = Vec<(usize, f64)>>) -> Result<Matrix<'static>> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows {
        columns.extend(row.iter().map(|&(col, _)| col as i64));
        values.extend(row.iter().map(|&(_, value)| value));
        offsets.push(columns.len() as i64);
    }
    Matrix::csr([offsets.len() - 1, cols], offsets, columns, values)
}

/// Whole numbers, small enough that every sum here is exact in any order.
fn small_numbers(count: usize) -> Vec<f64> {
    (0..count).map(|i| (i * i % 7) as f64 - 3.0).collect()
}

/// A five-point stencil with a diagonal that varies. It is positive definite, and symmetric if there is no drift.
fn stencil(side: usize, drift: f64) -> Result<Matrix<'static>> {
    let row = |at: usize| {
        let (y, x) = (at / side, at % side);
        let entries = [
            (y > 0).then(|| (at - side, -1.0)),
            (x > 0).then(|| (at - 1, -1.0 - drift)),
            Some((at, 4.0 + (at % 5) as f64 / 4.0)),
            (x + 1 < side).then_some((at + 1, -1.0 + drift)),
            (y + 1 < side).then_some((at + side, -1.0)),
        ];
        entries.into_iter().flatten().collect()
    };
    from_rows(side * side, (0..side * side).map(row))
}

/// Solves a system that suits `method`, and checks the residual on the CPU.
pub fn solve(device: &Device, method: Method, preconditioner: Preconditioner<'_>) -> Result<Report> {
    let a = stencil(25, if method == Method::Cg { 0.0 } else { 0.3 })?;
    let n = a.shape()[0];
    let (b, solver) = (small_numbers(n), Solver::new().method(method).preconditioner(preconditioner));
    let (x, report) = solver.solve(&a.to_device(device)?, &device.tensor(&b, [n])?.view())?;
    let product = a.dot(&View::new(&x.to_vec::<f64>()?, [n])?.view())?.to_vec::<f64>()?;
    let residual = product.iter().zip(&b).map(|(ax, b)| b - ax).fold(0.0, f64::hypot);
    let relative = residual / b.into_iter().fold(0.0, f64::hypot);
    assert!(report.stop == Stop::Converged && relative <= 1e-8, "{relative}, after {report:?}");
    Ok(report)
}

pub const METHODS: [Method; 3] = [Method::Cg, Method::BiCgStab, Method::GMRES];

/// The incomplete factorisation that suits `method`.
pub fn factors_for(method: Method) -> Preconditioner<'static> {
    if method == Method::Cg { Preconditioner::Ic0 } else { Preconditioner::Ilu0 }
}

/// Rows that end just before, on and just after the end of a tile, that span many tiles, and that are empty.
pub fn check_rows_at_the_seams_of_tiles(device: &Device) -> Result<()> {
    const COLS: usize = 40_000;
    let seams = [1023, 1024, 1022, 0, 1025, 255, 256, 257, 256, 256, 256, 1, COLS, 257, 2047];
    let lens = seams.into_iter().chain([0; 2500]).chain((0..900).map(|row| row % 11)).chain([3000]);
    let a = from_rows(COLS, lens.map(|len| small_numbers(len).into_iter().enumerate().collect()))?;
    let (plain, planned) = (a.to_device(device)?, a.to_device(device)?.planned()?);
    assert!(planned.explain().contains("second launch"), "{}", planned.explain());
    for columns in [1, 3, 33] {
        let x = small_numbers(COLS * columns);
        let expected = a.dot(&View::new(&x, [COLS, columns])?.view())?.to_vec::<f64>()?;
        let x = device.tensor(&x, [COLS, columns])?;
        for matrix in [&plain, &planned] {
            assert!(matrix.dot(&x)?.to_vec::<f64>()? == expected, "{columns} columns, {}", matrix.explain());
        }
    }
    Ok(())
}

/// A wide level, a chain, another wide level, and a last row that needs all the others.
pub fn check_wide_and_narrow_levels(device: &Device) -> Result<()> {
    const N: usize = 3000;
    let needed = |row: usize| match row {
        ..1000 => 0..0,
        1000..1100 => row - 1..row,
        _ if row + 1 < N => 1099 - row % 40..1100,
        _ => 0..row,
    };
    let l = from_rows(N, (0..N).map(|row| needed(row).map(|col| (col, -1.0)).chain([(row, 2.0)]).collect()))?;
    let triangle = Triangular::new(&l.to_device(device)?, Triangle::Lower)?;
    assert_eq!(triangle.explain(), "103 levels in 4 launches");
    for columns in [1, 6] {
        let x = small_numbers(N * columns);
        let b = device.upload(&l.dot(&View::new(&x, [N, columns])?.view())?.view())?;
        assert!(triangle.solve(&b)?.to_vec::<f64>()? == x, "{columns} columns");
    }
    Ok(())
}

/// Columns whose low halves alone would be on the diagonal.
pub fn check_indices_beyond_32_bits(device: &Device) -> Result<()> {
    let a = from_rows(1 << 33, [vec![(0, 1.0), (1 << 32, 2.0)], vec![((1 << 32) + 1, 4.0)]])?;
    assert_eq!(a.to_device(device)?.diagonal()?.to_vec::<f64>()?, [1.0, 0.0]);
    Ok(())
}

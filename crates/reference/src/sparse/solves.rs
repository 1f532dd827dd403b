//! Triangular solves and incomplete factorisations.

use polykern_core::primitive::sparse::{Boost, Factorization, Factorize, TriangularSolve};

use super::assembly::Row;
use super::{Stored, rows_of, stored};
use crate::array::Launch;
use crate::number::Number;

pub fn triangular_solve<T: Number>(solve: &TriangularSolve, launch: &Launch) {
    let (output, rhs, rows) =
        (launch.array(&solve.output), launch.array(&solve.rhs), rows_of::<T>(&solve.matrix, launch));
    let ([n, k], lower) = (output.dims(), solve.triangle.is_lower());
    for j in 0..k {
        let mut x = Vec::from_iter((0..n).map(|i| rhs.get(&[i, j]).to::<T>()));
        for i in (0..n).map(|step| if lower { step } else { n - 1 - step }) {
            let known = rows[i].iter().filter(|&&(col, _)| if lower { col < i } else { col > i });
            x[i] = known.fold(x[i], |rest, &(col, value)| rest - value * x[col]);
            if let Some(&(_, pivot)) = rows[i].iter().find(|&&(col, _)| col == i && !solve.triangle.is_unit()) {
                x[i] = x[i].over(pivot);
            }
            output.set(&[i, j], x[i]);
        }
    }
}

pub fn factorize<T: Number>(factorize: &Factorize, launch: &Launch) {
    let mut rows = Vec::from_iter(rows_of::<T>(&factorize.matrix, launch).into_iter().map(Row::from_iter));
    let bad_row = (0..rows.len()).find(|&i| {
        let (done, rest) = rows.split_at_mut(i);
        let has_good_pivot = match factorize.kind {
            Factorization::Lu(boost) => lu_row(done, &mut rest[0], boost),
            Factorization::Cholesky { shift } => cholesky_row(done, &mut rest[0], shift),
        };
        !has_good_pivot
    });
    launch.array(&factorize.bad_row).set(&[], bad_row.map_or(-1, |row| row as i64));
    for Stored { row, col, at } in stored(&factorize.matrix, launch) {
        launch.array(&factorize.output).set(&at, rows[row][&col]);
    }
}

fn columns_before<T>(row: &Row<T>, end: usize) -> Vec<usize> {
    row.range(..end).map(|(&col, _)| col).collect()
}

/// Eliminates the row that follows those that are `done`, and says whether its pivot is good.
fn lu_row<T: Number>(done: &[Row<T>], row: &mut Row<T>, boost: Option<Boost>) -> bool {
    for k in columns_before(row, done.len()) {
        let multiplier = row[&k].over(done[k][&k]);
        row.insert(k, multiplier);
        for (&col, &upper) in done[k].range(k + 1..) {
            row.entry(col).and_modify(|value| *value = *value - multiplier * upper);
        }
    }
    let Some(pivot) = row.get_mut(&done.len()) else { return false };
    if let Some(boost) = boost.filter(|boost| pivot.magnitude() <= boost.tolerance) {
        *pivot = boost.value.to();
    }
    pivot.magnitude() > 0.0 && pivot.complex().is_finite()
}

/// As [`lu_row`].
fn cholesky_row<T: Number>(done: &[Row<T>], row: &mut Row<T>, shift: f64) -> bool {
    let i = done.len();
    for k in columns_before(row, i) {
        let shared = done[k].range(..k).filter_map(|(col, above)| Some(*row.get(col)? * above.conj()));
        let value = (row[&k] - shared.sum()).over(done[k][&k]);
        row.insert(k, value);
    }
    let Some(diagonal) = row.get(&i) else { return false };
    let squares: f64 = row.range(..i).map(|(_, value)| value.complex().norm_sqr()).sum();
    let pivot = diagonal.complex().re * (1.0 + shift) - squares;
    row.insert(i, pivot.sqrt().into());
    pivot > 0.0 && pivot.is_finite()
}

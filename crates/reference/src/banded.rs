//! Tridiagonal and pentadiagonal systems, by Gaussian elimination with partial pivoting.

use std::collections::BTreeMap;

use polykern_core::primitive::sparse::BandedSolve;
use polykern_core::{Result, error};

use crate::array::Launch;
use crate::number::Number;

#[derive(Clone)]
struct Equation<T> {
    /// By their columns.
    coefficients: BTreeMap<usize, T>,
    /// The right-hand sides, which become the solutions.
    sides: Vec<T>,
}

impl<T: Number> Equation<T> {
    fn subtract_sides(&mut self, factor: T, other: &[T]) {
        self.sides.iter_mut().zip(other).for_each(|(side, &other)| *side = *side - factor * other);
    }
}

pub fn banded_solve<T: Number>(solve: &BandedSolve, launch: &Launch) -> Result<()> {
    let (output, rhs, diagonals) =
        (launch.array(&solve.output), launch.array(&solve.rhs), launch.arrays(&solve.diagonals));
    let ([batch, n, k], reach) = (output.dims(), diagonals.len() / 2);
    for system in 0..batch {
        let equation = |i: usize| Equation::<T> {
            coefficients: (i.saturating_sub(reach)..n.min(i + reach + 1))
                .map(|col| (col, diagonals[col + reach - i].get(&[system, i]).to()))
                .collect(),
            sides: (0..k).map(|j| rhs.get(&[system, i, j]).to()).collect(),
        };
        let mut equations = Vec::from_iter((0..n).map(equation));
        eliminate(&mut equations, reach)
            .map_err(|row| error!(Singular, "system {system} is singular: the pivot of row {row} is zero"))?;
        substitute(&mut equations);
        for (i, equation) in equations.iter().enumerate() {
            equation.sides.iter().enumerate().for_each(|(j, &x)| output.set(&[system, i, j], x));
        }
    }
    Ok(())
}

/// Makes the system upper triangular, or gives the first row whose pivot is zero.
fn eliminate<T: Number>(equations: &mut [Equation<T>], reach: usize) -> Result<(), usize> {
    for i in 0..equations.len() {
        let end = equations.len().min(i + reach + 1);
        let size = |row: usize| equations[row].coefficients[&i].magnitude();
        let largest = (i..end).fold(i, |best, row| if size(row) > size(best) { row } else { best });
        if size(largest) == 0.0 {
            return Err(i);
        }
        equations.swap(i, largest);
        let pivot = equations[i].clone();
        for equation in &mut equations[i + 1..end] {
            let factor = equation.coefficients[&i].over(pivot.coefficients[&i]);
            for (&col, &above) in pivot.coefficients.range(i + 1..) {
                let value = equation.coefficients.entry(col).or_default();
                *value = *value - factor * above;
            }
            equation.subtract_sides(factor, &pivot.sides);
        }
    }
    Ok(())
}

/// Solves the upper triangle.
fn substitute<T: Number>(equations: &mut [Equation<T>]) {
    for i in (0..equations.len()).rev() {
        let mut equation = equations[i].clone();
        for (&col, &value) in equations[i].coefficients.range(i + 1..) {
            equation.subtract_sides(value, &equations[col].sides);
        }
        equation.sides.iter_mut().for_each(|side| *side = side.over(equation.coefficients[&i]));
        equations[i] = equation;
    }
}

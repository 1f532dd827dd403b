//! Triangular solves and incomplete factorisations, judged by multiplying back.

use polykern::DType::{self, *};
use polykern::sparse::{Format, Ic0, Ilu0, Matrix, Triangle, Triangular};
use polykern::{Complex64, Result, TensorRef};

use super::everywhere;
use crate::support::plain::{Plain, distance, epsilon, norm, numbers, seeded_numbers, tensor};
use crate::support::{assert_holds, on_each_kind_of_device, vector};

const N: usize = 18;

fn identity(scale: f64) -> Plain {
    Plain::new([N, N], (0..N).map(|i| ([i, i], scale)))
}

/// Its diagonal outweighs the rest of its rows and columns, and so would a unit one.
fn dominant(seed: u64, dtype: DType) -> Plain {
    Plain::seeded(seed, dtype, [N, N], 4).map(|_, value| value / 32.0).plus(&identity(2.0))
}

fn hermitian(seed: u64, dtype: DType) -> Plain {
    dominant(seed, dtype).plus(&dominant(seed, dtype).h())
}

fn part(plain: &Plain, triangle: Triangle) -> Plain {
    let within = |[i, j]: [usize; 2], _| if i == j { !triangle.is_unit() } else { (j < i) == triangle.is_lower() };
    plain.filter(within).plus(&identity(if triangle.is_unit() { 1.0 } else { 0.0 }))
}

#[track_caller]
fn assert_near(got: &[Complex64], expected: &[Complex64], dtype: DType) {
    assert!(distance(got, expected) <= 4.0 * epsilon(dtype) * norm(expected), "got {got:?}\nexpected {expected:?}");
}

/// Asserts that `solve` inverts `plain`, for a vector and for the columns of a column-major matrix.
#[track_caller]
fn assert_inverts(
    like: &Matrix<'_>,
    plain: &Plain,
    solve: impl Fn(&TensorRef) -> Result<polykern::Tensor>,
) -> Result<()> {
    let (device, dtype) = (like.device(), like.dtype());
    let b = seeded_numbers(1, dtype, 3 * N);
    assert_near(&plain.dot(&numbers(&solve(&tensor(device, dtype, &b[..N], &[N])?)?)?), &b[..N], dtype);
    let columns = numbers(&solve(&tensor(device, dtype, &b, &[3, N])?.t())?.t())?;
    assert_near(&Vec::from_iter(columns.chunks(N).flat_map(|x| plain.dot(x))), &b, dtype);
    Ok(())
}

#[track_caller]
fn assert_equal_on_pattern(product: &Plain, pattern: &Plain, dtype: DType) {
    assert_near(&pattern.map(|at, _| product.get(at)).dense(), &pattern.dense(), dtype);
}

#[test]
fn each_triangle_of_each_form_is_inverted() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = dominant(2, dtype);
        for matrix in plain.forms(device, dtype)? {
            for triangle in [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper] {
                for (a, plain) in [(matrix.h()?, plain.h()), (matrix.clone(), plain.clone())] {
                    let triangular = Triangular::new(&a, triangle)?;
                    assert_inverts(&a, &part(&plain, triangle), |b| triangular.solve(b))?;
                }
            }
        }
        Ok(())
    })
}

#[test]
fn a_solve_works_in_place_with_any_strides() -> Result<()> {
    on_each_kind_of_device(|device| {
        let lower = Triangular::new(&Plain::of(&[[2.0, 7.0], [1.0, 4.0]]).csr(device, F64)?, Triangle::Lower)?;
        let mut x = vector(device, &[2.0, -1.0, 9.0])?;
        lower.run(&device.stream()?, &mut x.view_mut().step_by(0, 2)?, None)?;
        assert_holds(&x, &[3], &[1.0, -1.0, 2.0]);
        Ok(())
    })
}

#[test]
fn ilu_equals_the_matrix_on_its_pattern() -> Result<()> {
    everywhere(|device, dtype| {
        for matrix in dominant(3, dtype).forms(device, dtype)? {
            let (ilu, stored) = (Ilu0::new(&matrix)?, Plain::stored_in(&matrix)?);
            let factors = Plain::stored_in(&ilu.factors())?;
            assert!(factors.entries.keys().eq(stored.entries.keys()), "{matrix:?}");
            assert_eq!(Plain::stored_in(&matrix.ilu0_factors()?)?, factors);
            let keeps_blocks = matches!(matrix.format(), Format::Bsr([r, c]) if r == c);
            assert_eq!(ilu.factors().format(), if keeps_blocks { matrix.format() } else { Format::Csr });
            let product = part(&factors, Triangle::UnitLower).times(&part(&factors, Triangle::Upper));
            assert_equal_on_pattern(&product, &stored, dtype);
            assert_inverts(&matrix, &product, |b| ilu.solve(b))?;
        }
        Ok(())
    })
}

#[test]
fn ic_equals_the_matrix_on_its_lower_pattern_and_reads_nothing_above() -> Result<()> {
    everywhere(|device, dtype| {
        let spoilt = hermitian(4, dtype).map(|[i, j], value| if j > i { f64::NAN.into() } else { value });
        for matrix in spoilt.forms(device, dtype)? {
            let ic = Ic0::new(&matrix)?;
            let lower = Plain::stored_in(&ic.factor())?;
            assert!(ic.shift() == 0.0 && lower.iter().all(|([i, j], value)| j <= i || value == Complex64::ZERO));
            let product = lower.times(&lower.h());
            assert_equal_on_pattern(&product, &part(&Plain::stored_in(&matrix)?, Triangle::Lower), dtype);
            assert_inverts(&matrix, &product, |b| ic.solve(b))?;
        }
        Ok(())
    })
}

#[test]
fn ic_shifts_the_diagonal_when_a_positive_definite_matrix_needs_it() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::needing_a_shift();
        let (factor, shift) = plain.csr(device, dtype)?.ic0_factor()?;
        assert!((0.1..0.4).contains(&shift), "{shift}");
        let lower = Plain::stored_in(&factor)?;
        let shifted = plain.map(|[i, j], value| if i == j { value * (1.0 + shift) } else { value });
        assert_equal_on_pattern(&lower.times(&lower.h()), &shifted, dtype);
        Ok(())
    })
}

#[test]
fn boosting_replaces_small_pivots_the_last_included_and_goes_on_with_new_values() -> Result<()> {
    on_each_kind_of_device(|device| {
        let a = Matrix::csr([2, 2], &[0, 2, 4], &[0, 1, 0, 1], &[0.5, 2.0, 4.0, 1.0])?.to_device(device)?;
        let ilu = Ilu0::boosted(&a, 0.5, 8.0)?;
        assert_holds(&ilu.factors().values(), &[4], &[8.0, 2.0, 0.5, 8.0]);
        let updated = ilu.updated(&a.with_values(vector(device, &[1.0, 1.0, 1.0, 1.0])?)?)?;
        assert_holds(&updated.factors().values(), &[4], &[1.0, 1.0, 1.0, 8.0]);
        Ok(())
    })
}

#[test]
fn new_values_give_what_a_new_analysis_would() -> Result<()> {
    everywhere(|device, dtype| {
        let old = hermitian(5, dtype);
        let new = old.map(|[i, j], value| value * (1.0 + (i + j) as f64 / 32.0));
        let (old, new) = (old.csr(device, dtype)?, new.csr(device, dtype)?.to_coo()?);
        let b = tensor(device, dtype, &seeded_numbers(6, dtype, N), &[N])?;
        let upper = |matrix| Triangular::new(matrix, Triangle::Upper);
        assert_eq!(numbers(&upper(&old)?.updated(&new)?.solve(&b)?)?, numbers(&upper(&new)?.solve(&b)?)?);
        assert_eq!(numbers(&Ilu0::new(&old)?.updated(&new)?.solve(&b)?)?, numbers(&Ilu0::new(&new)?.solve(&b)?)?);
        assert_eq!(numbers(&Ic0::new(&old)?.updated(&new)?.solve(&b)?)?, numbers(&Ic0::new(&new)?.solve(&b)?)?);
        Ok(())
    })
}

/// The reciprocals of these pivots are out of range, so a solve has to divide.
#[test]
fn pivots_at_the_ends_of_the_range_are_divided_by() -> Result<()> {
    on_each_kind_of_device(|device| {
        let pivots = [f64::MIN_POSITIVE / 64.0, f64::MAX];
        let plain = Plain::new([2, 2], [([0, 0], pivots[0]), ([1, 1], pivots[1])]);
        let lower = Triangular::new(&plain.map(|_, _| 1.0).csr(device, F64)?, Triangle::Lower)?;
        let a = plain.csr(device, F64)?;
        for lower in [lower.updated(&a)?, Triangular::new(&a, Triangle::Lower)?] {
            assert_holds(&lower.solve(&vector(device, &pivots)?)?, &[2], &[1.0, 1.0]);
        }
        Ok(())
    })
}

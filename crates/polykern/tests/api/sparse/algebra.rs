//! Sums and products of sparse matrices.

use polykern::DType::*;
use polykern::sparse::{Format, Matrix, SymbolicProduct};
use polykern::{Device, Result, Scalar};

use super::everywhere;
use crate::support::plain::{Plain, integers, seeded_numbers};
use crate::support::{assert_holds, on_each_kind_of_device};

#[test]
fn sums_and_products_have_the_structural_pattern_in_any_form() -> Result<()> {
    everywhere(|device, dtype| {
        let ([a, b], factors) =
            ([1, 2].map(|seed| Plain::seeded(seed, dtype, [12, 18], 5)), seeded_numbers(3, dtype, 2));
        let [alpha, beta] = [0, 1].map(|i| Scalar::from(factors[i]).cast(dtype));
        let sum = a.map(|_, value| value * factors[0]).plus(&b.map(|_, value| value * factors[1]));
        let others = b.unblocked_forms(device, dtype)?;
        for (left, right) in a.unblocked_forms(device, dtype)?.iter().zip(others.iter().rev()) {
            sum.assert_is(&left.add_scaled(alpha, right, beta)?);
            a.times(&b.h()).assert_is(&left.matmul(&right.h()?)?);
            a.t().times(&b).assert_is(&left.t().matmul(right)?);
        }
        Ok(())
    })
}

#[test]
fn blocks_are_kept_where_they_fit() -> Result<()> {
    everywhere(|device, dtype| {
        let [a, b] = [4, 5].map(|seed| Plain::seeded(seed, dtype, [12, 12], 9));
        let (left, right) = (a.csr(device, dtype)?.to_bsr([2, 3])?, b.csr(device, dtype)?);
        for (result, plain, format) in [
            (left.add(&right.to_bsr([2, 3])?)?, a.plus(&b), Format::Bsr([2, 3])),
            (left.add(&right.to_bsr([3, 2])?)?, a.plus(&b), Format::Csr),
            (left.matmul(&right.to_bsr([3, 4])?)?, a.times(&b), Format::Bsr([2, 4])),
            (left.matmul(&right)?, a.times(&b), Format::Csr),
        ] {
            assert_eq!(result.format(), format);
            plain.filter(|_, value| value.norm() > 0.0).assert_is(&result.prune(0.0)?);
        }
        Ok(())
    })
}

#[test]
fn types_and_index_widths_are_promoted() -> Result<()> {
    let (a, b, cpu) = (Plain::seeded(6, F64, [6, 6], 3), Plain::seeded(7, C32, [6, 6], 3), Device::cpu()?);
    let (left, right) = (a.csr(&cpu, F64)?, b.jumbled(&cpu, C32)?);
    for (result, plain) in [(left.add(&right)?, a.plus(&b)), (right.matmul(&left)?, b.times(&a))] {
        assert_eq!((result.dtype(), result.index_type()), (C64, U64));
        plain.assert_is(&result);
    }
    Ok(())
}

#[test]
fn cancellation_removes_nothing_and_a_factor_of_zero_hides_nan() -> Result<()> {
    on_each_kind_of_device(|device| {
        let a = Matrix::csr([1, 3], &[0, 2], &[0, 1], &[1.0, -1.0])?.to_device(device)?;
        let b = Matrix::csr([1, 3], &[0, 2], &[1, 2], &[f64::NAN, f64::INFINITY])?.to_device(device)?;
        assert_holds(&a.add_scaled(1.0, &a, -1.0)?.values(), &[2], &[0.0, 0.0]);
        assert_holds(&a.add_scaled(2.0, &b, 0.0)?.values(), &[3], &[2.0, -2.0, 0.0]);
        assert_holds(&a.matmul(&a.map(|x| x.abs())?.t())?.values(), &[1], &[0.0]);
        Ok(())
    })
}

#[test]
fn a_symbolic_product_serves_any_values_on_its_patterns() -> Result<()> {
    everywhere(|device, dtype| {
        let (a, b) = (Plain::seeded(8, dtype, [12, 18], 5), Plain::seeded(9, dtype, [18, 6], 4));
        let symbolic = SymbolicProduct::new(&a.csr(device, dtype)?, &b.jumbled(device, dtype)?)?;
        assert_eq!(symbolic.nnz(), a.times(&b).entries.len());
        let product = |a: &Plain| symbolic.numeric(&a.jumbled(device, dtype)?, &b.csr(device, dtype)?);
        let other = a.map(|[i, _], value| value + i as f64);
        let (first, second) = (product(&a)?, product(&other)?);
        a.times(&b).assert_is(&first);
        other.times(&b).assert_is(&second);
        assert!(integers(first.columns())?.into_iter().eq(a.times(&b).entries.keys().map(|at| at[1] as i64)));
        assert_eq!(first.columns().unwrap().as_ptr(), second.columns().unwrap().as_ptr());
        Ok(())
    })
}

//! Products with dense vectors and matrices.

use polykern::DType::*;
use polykern::sparse::{Matrix, Product, Triangle, Triangular};
use polykern::{Complex64, CpuOptions, Device, ErrorKind, Result, Scalar, View};

use super::everywhere;
use crate::support::plain::{Plain, numbers, seeded_numbers, tensor};
use crate::support::{allocations, assert_fails, assert_holds, on_each_kind_of_device, vector};

#[test]
fn every_form_multiplies_vectors_and_matrices() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::seeded(1, dtype, [12, 18], 3);
        for matrix in plain.forms(device, dtype)? {
            for (a, plain) in [(matrix.t(), plain.t()), (matrix.h()?, plain.h()), (matrix, plain.clone())] {
                let [m, n] = plain.shape;
                let x = seeded_numbers(2, dtype, n);
                assert_eq!(numbers(&a.dot(&tensor(device, dtype, &x, &[n])?)?)?, plain.dot(&x), "{a:?}");
                let x = Plain::seeded(3, dtype, [n, 5], 1);
                for y in [a.dot(&x.tensor(device, dtype)?)?, a.planned()?.dot(&x.t().tensor(device, dtype)?.t())?] {
                    assert_eq!((y.shape(), numbers(&y)?), (&[m, 5][..], plain.times(&x).dense()), "{a:?}");
                }
            }
        }
        Ok(())
    })
}

#[test]
fn alpha_beta_and_further_steps_apply_in_order_to_any_output() -> Result<()> {
    everywhere(|device, dtype| {
        let [plain, x, old] = [[6, 12], [12, 3], [6, 3]].map(|shape| Plain::seeded(4, dtype, shape, 1));
        let (factors, bias) = (seeded_numbers(5, dtype, 2), seeded_numbers(6, dtype, 3));
        let [alpha, beta] = [0, 1].map(|i| Scalar::from(factors[i]).cast(dtype));
        let product = Product::new().alpha(alpha).beta(beta).bias().then(|y| y * 2);
        let expected = plain.times(&x).map(|at, sum| 2.0 * (factors[0] * sum + factors[1] * old.get(at) + bias[at[1]]));

        let (a, x, bias) = (plain.csr(device, dtype)?, x.tensor(device, dtype)?, tensor(device, dtype, &bias, &[3])?);
        let (mut by_rows, mut by_columns) = (old.tensor(device, dtype)?, old.t().tensor(device, dtype)?);
        let mut wider = old.tensor(device, dtype.promote(F64))?;
        for mut y in [by_rows.view_mut(), by_columns.view_mut().t(), wider.view_mut()] {
            product.call_into(&mut y, &a, &[&x, &bias])?;
            assert_eq!(numbers(&y)?, expected.dense());
        }
        Ok(())
    })
}

#[test]
fn only_stored_entries_meet_an_infinity_and_beta_of_zero_ignores_nan() -> Result<()> {
    on_each_kind_of_device(|device| {
        let plain = Plain::new([3, 3], [([0, 0], 2.0), ([1, 1], 1.0), ([1, 2], 1.0), ([2, 0], 0.0)]);
        for a in plain.unblocked_forms(device, F64)? {
            let mut y = vector(device, &[f64::NAN; 3])?;
            a.dot_into(&mut y, &vector(device, &[f64::INFINITY, 1.0, 2.0])?)?;
            let y = y.to_vec::<f64>()?;
            assert!(y[..2] == [f64::INFINITY, 3.0] && y[2].is_nan(), "{y:?} from {a:?}");
        }
        Ok(())
    })
}

#[test]
fn repeated_products_and_solves_allocate_nothing() -> Result<()> {
    // On the default device, other tests would push plans out of the cache.
    let (plain, cpu) = (Plain::laplacian([12, 12]), Device::cpu_with(CpuOptions::default())?);
    let (stream, x, mut y) = (cpu.stream()?, cpu.zeros(F64, [144])?, cpu.zeros(F64, [144])?);
    for a in plain.forms(&cpu, F64)? {
        // Without a plan, columns are scattered into partial results, whose sizes follow from the pattern.
        let a = if a.is_by_columns() { a.planned()? } else { a };
        let (product, lower) = (Product::new().alpha(2.0), Triangular::new(&a, Triangle::Lower)?);
        let mut round = || {
            product.run(&stream, &mut y, &a, &[&x]).unwrap();
            lower.run(&stream, &mut y, Some(&x)).unwrap();
        };
        round();
        assert_eq!(allocations::during(round), 0, "{a:?}");
    }
    Ok(())
}

#[test]
fn a_recorded_product_outlives_its_matrix_and_reads_the_vector_at_each_replay() -> Result<()> {
    on_each_kind_of_device(|device| {
        let (plain, stream) = (Plain::laplacian([6, 6]), device.stream()?);
        for a in plain.forms(device, F64)? {
            let (mut x, mut y) = (device.zeros(F64, [36])?, device.zeros(F64, [36])?);
            let recording = stream.record(|stream| Product::new().run(stream, &mut y, &a, &[&x]))?;
            drop(a);
            for seed in 0..2 {
                let values = seeded_numbers(seed, F64, 36);
                x.copy_from(&tensor(device, F64, &values, &[36])?)?;
                recording.replay(&stream)?;
                assert_eq!(numbers(&y)?, plain.dot(&values));
            }
        }
        Ok(())
    })
}

/// Kernels trust the indices, so a replay must not see any that were never validated.
#[test]
fn a_recording_keeps_the_pattern_that_was_validated() -> Result<()> {
    on_each_kind_of_device(|device| {
        let (mut offsets, mut columns) = (vector(device, &[0, 1, 3])?, vector(device, &[0, 0, 1])?);
        let (values, x, stream) = (vector(device, &[2.0, 1.0, 4.0])?, vector(device, &[2.0, 9.0])?, device.stream()?);
        let (mut product, mut solution) = (device.zeros(F64, [2])?, device.zeros(F64, [2])?);
        let recording = stream.record(|stream| {
            let a = Matrix::csr([2, 2], &offsets, &columns, &values)?;
            Product::new().run(stream, &mut product, &a, &[&x])?;
            Triangular::new(&a, Triangle::Lower)?.run(stream, &mut solution, Some(&x))
        })?;
        offsets.copy_from(&View::scalar(&0))?;
        columns.copy_from(&View::scalar(&1))?;
        recording.replay(&stream)?;
        assert_holds(&product, &[2], &[4.0, 38.0]);
        assert_holds(&solution, &[2], &[1.0, 2.0]);

        let _writer = stream.record(|stream| stream.copy(&mut columns, &offsets))?;
        assert_fails(Matrix::coo([2, 2], &offsets, &columns, &values), ErrorKind::Argument, &["recording", "columns"]);
        Ok(())
    })
}

#[test]
fn threads_share_a_matrix_that_converts_itself_on_first_use() -> Result<()> {
    let (plain, cpu) = (Plain::laplacian([40, 40]), Device::cpu()?);
    let (a, x) = (plain.jumbled(&cpu, C64)?, seeded_numbers(7, C64, 1600));
    let multiply = || a.dot(&View::new(&x, [1600])?)?.to_vec::<Complex64>();
    std::thread::scope(|scope| {
        for thread in [(); 4].map(|()| scope.spawn(multiply)) {
            assert_eq!(thread.join().unwrap()?, plain.dot(&x));
        }
        Ok(())
    })
}

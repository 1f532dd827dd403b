//! Sparse vectors.

use polykern::sparse::Vector;
use polykern::{Complex32, Result};

use crate::support::{assert_holds, on_each_kind_of_device, vector};

#[test]
fn it_gathers_scatters_and_adds_at_its_indices_alone() -> Result<()> {
    on_each_kind_of_device(|device| {
        let x = Vector::new(5, &[3u32, 1], &[2.0, 5.0])?.to_device(device)?;
        let mut y = vector(device, &[1.0, 2.0, 3.0, 4.0, f64::INFINITY])?;
        assert_holds(&x.to_dense()?, &[5], &[0.0, 5.0, 0.0, 2.0, 0.0]);
        assert_holds(x.gather(&y)?.values(), &[2], &[4.0, 2.0]);
        assert_holds(&x.dot(&y)?, &[], &[18.0]);
        assert_holds(&x.dot_conj(&y)?, &[], &[18.0]);
        x.add_to(&mut y, -2.0)?;
        assert_holds(&y, &[5], &[1.0, -8.0, 3.0, 0.0, f64::INFINITY]);
        x.scatter(&mut y)?;
        assert_holds(&y, &[5], &[1.0, 5.0, 3.0, 2.0, f64::INFINITY]);
        assert_holds(x.gather_and_zero(&mut y)?.values(), &[2], &[2.0, 5.0]);
        assert_holds(&y, &[5], &[1.0, 0.0, 3.0, 0.0, f64::INFINITY]);
        Ok(())
    })
}

#[test]
fn a_rotation_changes_both_vectors() -> Result<()> {
    on_each_kind_of_device(|device| {
        let (x, mut y) = (Vector::new(2, &[1], &[4.0f32])?.to_device(device)?, vector(device, &[1.0f32, 8.0])?);
        assert_holds(x.rotate(&mut y, 0.5, 0.25)?.values(), &[1], &[4.0f32]);
        assert_holds(&y, &[2], &[1.0f32, 3.0]);
        Ok(())
    })
}

#[test]
fn a_complex_dot_product_conjugates_only_if_asked() -> Result<()> {
    on_each_kind_of_device(|device| {
        let x = Vector::new(2, vector(device, &[1i64])?, vector(device, &[Complex32::new(1.0, 2.0)])?)?;
        let y = vector(device, &[Complex32::ONE, Complex32::new(3.0, 4.0)])?;
        assert_holds(&x.dot(&y)?, &[], &[Complex32::new(-5.0, 10.0)]);
        assert_holds(&x.dot_conj(&y)?, &[], &[Complex32::new(11.0, -2.0)]);
        Ok(())
    })
}

#[test]
fn duplicates_are_summed_and_zeros_of_a_dense_vector_dropped() -> Result<()> {
    on_each_kind_of_device(|device| {
        let repeated = Vector::new(4, vector(device, &[3, 0, 3])?, vector(device, &[1.0, 2.0, 4.0])?)?;
        for x in [Vector::from_dense(&vector(device, &[2.0, 0.0, 0.0, 5.0])?)?, repeated] {
            assert_eq!((x.size(), x.values().device()), (4, Some(device)));
            assert_holds(x.indices(), &[2], &[0, 3]);
            assert_holds(x.values(), &[2], &[2.0, 5.0]);
        }
        let empty = Vector::from_dense(&vector(device, &[0.0; 3])?)?;
        assert_holds(&empty.dot(&vector(device, &[f64::NAN; 3])?)?, &[], &[0.0]);
        Ok(())
    })
}

#[test]
fn its_length_costs_no_memory() -> Result<()> {
    let x = Vector::new(1 << 60, &[1i64 << 59, 7, 7], &[1.0, 2.0, 3.0])?;
    assert_holds(x.indices(), &[2], &[7i64, 1 << 59]);
    Ok(())
}

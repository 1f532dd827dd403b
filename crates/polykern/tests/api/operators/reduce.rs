use polykern::{Complex32, DType, Expr, Operator, Reduction, Result, bf16, ops::Reduce};

use crate::support::{assert_close, assert_holds, indices, on_each_device, seeded, vector};

#[test]
fn every_reduction_over_every_set_of_axes() -> Result<()> {
    fn first_best(values: &[f64], sign: f64) -> usize {
        (0..values.len()).fold(0, |best, i| if sign * values[i] > sign * values[best] { i } else { best })
    }
    type Combine = fn(&[f64]) -> f64;
    let table: [(Reduction, Combine); 6] = [
        (Reduction::Sum, |x| x.iter().sum()),
        (Reduction::Mean, |x| x.iter().sum::<f64>() / x.len() as f64),
        (Reduction::Max, |x| x[first_best(x, 1.0)]),
        (Reduction::Min, |x| x[first_best(x, -1.0)]),
        (Reduction::ArgMax, |x| first_best(x, 1.0) as f64),
        (Reduction::ArgMin, |x| first_best(x, -1.0) as f64),
    ];
    on_each_device(|device| {
        let shape = [3, 4, 5];
        let (x, values) = seeded(device, 1, &shape)?;
        for set in 0..8 {
            let is_reduced = |axis: &usize| set >> axis & 1 == 1;
            let axes = Vec::from_iter((0..3).rev().filter(is_reduced).map(|axis| axis as isize - 3));
            let kept = |all: &[usize]| Vec::from_iter((0..3).filter(|axis| !is_reduced(axis)).map(|axis| all[axis]));
            let group = |at: &Vec<usize>| {
                Vec::from_iter(
                    indices(&shape).iter().zip(&values).filter(|(index, _)| kept(index) == *at).map(|(_, &x)| x),
                )
            };
            let with_ones = Vec::from_iter((0..3).map(|axis| if is_reduced(&axis) { 1 } else { shape[axis] }));

            for (reduction, combine) in table {
                let expected = Vec::from_iter(indices(&kept(&shape)).iter().map(|at| combine(&group(at))));
                let reduce = Reduce::new(reduction, &axes[..]);
                assert_close(&reduce.call(&[&x])?, &kept(&shape), &expected);
                assert_close(&reduce.keep_axes().call(&[&x])?, &with_ones, &expected);
            }
        }
        Ok(())
    })
}

#[test]
fn results_have_their_documented_types() -> Result<()> {
    on_each_device(|device| {
        let (bytes, signed) = (vector(device, &[200u8, 100, 3])?, vector(device, &[-100i8, -100])?);
        assert_holds(&polykern::sum(&bytes, ..)?, &[], &[303u64]);
        assert_holds(&polykern::sum(&signed, 0)?, &[], &[-200i64]);
        assert_holds(&polykern::mean(&bytes, ..)?, &[], &[101.0]);
        assert_holds(&polykern::min(&bytes, ..)?, &[], &[3u8]);
        assert_holds(&polykern::argmin(&bytes, ..)?, &[], &[2i64]);

        let flags = vector(device, &[false, true, true])?;
        assert_holds(&polykern::sum(&flags, ..)?, &[], &[2i64]);
        assert_holds(&polykern::max(&flags, ..)?, &[], &[true]);
        assert_holds(&polykern::max(&vector(device, &[u64::MAX - 1, u64::MAX, 0])?, ..)?, &[], &[u64::MAX]);
        assert_holds(&polykern::sum(&vector(device, &[bf16::ONE; 1024])?, ..)?, &[], &[bf16::from_f32(1024.0)]);
        let complex = vector(device, &[Complex32::new(1.0, 2.0), Complex32::new(3.0, -4.0)])?;
        assert_holds(&polykern::mean(&complex, ..)?, &[], &[Complex32::new(2.0, -1.0)]);
        Ok(())
    })
}

#[test]
fn nan_wins_and_no_values_sum_to_zero() -> Result<()> {
    on_each_device(|device| {
        let x = vector(device, &[1.0, f32::INFINITY, f32::NAN, -3.0, f32::NAN])?;
        assert!(polykern::max(&x, ..)?.item::<f32>()?.is_nan() && polykern::min(&x, ..)?.item::<f32>()?.is_nan());
        assert_eq!([polykern::argmax(&x, ..)?.item::<i64>()?, polykern::argmin(&x, ..)?.item()?], [2, 2]);

        let empty = device.zeros(DType::F32, [2, 0])?;
        assert_holds(&polykern::sum(&empty, 1)?, &[2], &[0.0f32; 2]);
        assert_close(&polykern::mean(&empty, 1)?, &[2], &[f64::NAN; 2]);
        assert_holds::<f32>(&polykern::max(&empty, 0)?, &[0], &[]);
        Ok(())
    })
}

#[test]
fn a_prologue_broadcasts_its_inputs_and_sees_indices() -> Result<()> {
    on_each_device(|device| {
        let [a, b] = Expr::inputs();
        let (column, row) = (device.tensor(&[1, 10], [2, 1])?, vector(device, &[1, 2, 3])?);
        let weighted = Reduce::new(Reduction::Sum, 1).of(a * b * Expr::index(1) + Expr::index(0));
        assert_holds(&weighted.call(&[&column, &row])?, &[2], &[8i64, 83]);
        Ok(())
    })
}

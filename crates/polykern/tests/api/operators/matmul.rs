use polykern::{DType, Expr, Operator, Result, bf16, ops::Matmul};

use crate::support::{assert_close, assert_holds, indices, on_each_device, reference, seeded, vector};

/// The product of row-major `[m, k]` and `[k, n]` matrices.
fn product(a: &[f64], b: &[f64], [m, n, k]: [usize; 3]) -> Vec<f64> {
    (0..m * n).map(|i| (0..k).map(|p| a[i / n * k + p] * b[p * n + i % n]).sum()).collect()
}

#[test]
fn every_transposition_and_packing_gives_the_product() -> Result<()> {
    on_each_device(|device| {
        let ((a, a_values), (b, b_values)) = (seeded(device, 1, &[5, 7])?, seeded(device, 2, &[7, 19])?);
        let expected = product(&a_values, &b_values, [5, 19, 7]);
        let (a_flipped, b_flipped) = (polykern::contiguous(&a.t())?, polykern::contiguous(&b.t())?);
        let packed = [device.pack(&b)?, device.pack(&b_flipped.t())?];
        for a in [a.view(), a_flipped.t()] {
            for b in [b.view(), b_flipped.t(), packed[0].view(), packed[1].view()] {
                assert_close(&polykern::matmul(&a, &b)?, &[5, 19], &expected);
            }
        }
        Ok(())
    })
}

#[test]
fn batches_broadcast() -> Result<()> {
    on_each_device(|device| {
        for [a_batch, b_batch] in
            [[[2, 3], [2, 3]], [[2, 1], [1, 3]], [[2, 3], [1, 1]], [[2, 3], [2, 1]], [[1, 1], [2, 3]]]
        {
            let (a, a_values) = seeded(device, 1, &[a_batch[0], a_batch[1], 4, 5])?;
            let (b, b_values) = seeded(device, 2, &[b_batch[0], b_batch[1], 5, 6])?;
            let matrix = |batch: [usize; 2], index: &[usize]| index[0] % batch[0] * batch[1] + index[1] % batch[1];
            let one = |i: Vec<usize>| {
                product(&a_values[matrix(a_batch, &i) * 20..], &b_values[matrix(b_batch, &i) * 30..], [4, 6, 5])
            };
            let expected = Vec::from_iter(indices(&[2, 3]).into_iter().flat_map(one));
            assert_close(&polykern::matmul(&a, &b)?, &[2, 3, 4, 6], &expected);
            assert_close(&polykern::matmul(&a, &device.pack(&b)?)?, &[2, 3, 4, 6], &expected);
        }
        Ok(())
    })
}

#[test]
fn a_vector_is_a_row_on_the_left_and_a_column_on_the_right() -> Result<()> {
    on_each_device(|device| {
        let (v, matrices) =
            (vector(device, &[1.0, 10.0])?, device.tensor(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], [2, 2, 2])?);
        assert_holds(&polykern::matmul(&v, &matrices)?, &[2, 2], &[31.0, 42.0, 75.0, 86.0]);
        assert_holds(&polykern::matmul(&matrices, &v)?, &[2, 2], &[21.0, 43.0, 65.0, 87.0]);
        assert_holds(&polykern::matmul(&v, &v)?, &[], &[101.0]);
        Ok(())
    })
}

#[test]
fn an_epilogue_sees_the_indices_of_the_output_as_the_caller_shaped_it() -> Result<()> {
    on_each_device(|device| {
        let (v, matrices) = (device.zeros(DType::F32, [2])?, device.zeros(DType::F32, [2, 2, 2])?);
        let coded = Matmul::new().then(|y| y + Expr::index(0) * 10 + Expr::index(1));
        assert_holds(&coded.call(&[&v, &matrices])?, &[2, 2], &[0.0f32, 1.0, 10.0, 11.0]);
        assert_holds(&coded.call(&[&matrices, &v])?, &[2, 2], &[0.0f32, 1.0, 10.0, 11.0]);
        assert_holds(&coded.call(&[&matrices, &v.unsqueeze(1)?])?, &[2, 2, 1], &[0.0f32, 1.0, 10.0, 11.0]);
        Ok(())
    })
}

#[test]
fn alpha_and_beta_come_before_the_epilogue_steps_in_their_order() -> Result<()> {
    on_each_device(|device| {
        let ((a, a_values), (b, b_values)) = (seeded(device, 1, &[2, 3, 5])?, seeded(device, 2, &[5, 4])?);
        let ((bias, bias_values), (scale, scale_values)) = (seeded(device, 3, &[4])?, seeded(device, 4, &[2, 1, 1])?);
        let ((mut y, old), (residual, residual_values)) =
            (seeded(device, 5, &[2, 3, 4])?, seeded(device, 6, &[2, 3, 4])?);

        let layer = Matmul::new().alpha(0.5).beta(-2.0).bias().then(|y| y.relu()).with(|y, scale| y * scale).residual();
        layer.call_into(&mut [&mut y], &[&a, &b, &bias, &scale, &residual])?;
        let sums = product(&a_values, &b_values, [6, 4, 5]);
        let element = |i: usize| {
            (0.5 * sums[i] - 2.0 * old[i] + bias_values[i % 4]).max(0.0) * scale_values[i / 12] + residual_values[i]
        };
        assert_close(&y, &[2, 3, 4], &Vec::from_iter((0..24).map(element)));
        Ok(())
    })
}

#[test]
fn a_beta_of_zero_ignores_nan_and_a_depth_of_zero_gives_zeros() -> Result<()> {
    on_each_device(|device| {
        let mut y = device.tensor(&[f32::NAN; 2], [1, 2])?;
        let (a, b) = (device.zeros(DType::F32, [1, 0])?, device.zeros(DType::F32, [0, 2])?);
        Matmul::new().alpha(2.0).beta(0.0).call_into(&mut [&mut y], &[&a, &b])?;
        assert_holds(&y, &[1, 2], &[0.0f32; 2]);
        Ok(())
    })
}

#[test]
fn half_floats_are_summed_in_f32() -> Result<()> {
    on_each_device(|device| {
        // A sum in `bf16` would stop at 256.
        let ones = vector(device, &[bf16::ONE; 1001])?;
        assert_holds(&polykern::matmul(&ones, &ones)?, &[], &[bf16::from_f32(1000.0)]);
        let mut wide = device.zeros(DType::F32, [])?;
        polykern::matmul_into(&mut wide, &ones, &ones)?;
        assert_holds(&wide, &[], &[1001.0f32]);
        // An `f32` factor beside a 16-bit one keeps all its digits.
        let precise = vector(device, &[1.0 + f32::EPSILON])?;
        assert_holds(&polykern::matmul(&precise, &ones.slice(0, ..1)?)?, &[], &[1.0 + f32::EPSILON]);
        Ok(())
    })
}

#[test]
fn packed_weights_can_be_given_new_values_and_read_back() -> Result<()> {
    on_each_device(|device| {
        let ((old, _), (new, values)) = (seeded(device, 1, &[2, 7, 19])?, seeded(&reference(), 2, &[2, 7, 19])?);
        let mut packed = device.pack(&old)?;
        packed.copy_from(&new)?;
        assert_close(&polykern::contiguous(&packed)?, &[2, 7, 19], &values);
        assert_eq!(packed.select(0, 1)?.t().to_vec::<f32>()?, new.select(0, 1)?.t().to_vec::<f32>()?);
        Ok(())
    })
}

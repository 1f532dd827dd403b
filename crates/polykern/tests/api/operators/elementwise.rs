use polykern::{Complex32, DType, Expr, Operator, Result, Tensor, TensorRef, View, ViewMut, bf16, f16, ops};

use crate::support::{assert_close, assert_holds, on_each_device, vector};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[test]
fn each_function_of_one_value() -> Result<()> {
    type Function = fn(&TensorRef) -> Result<Tensor>;
    let table: [(Function, [f64; 6]); 12] = [
        (polykern::neg, [1.5, 0.0, -0.25, -INF, INF, NAN]),
        (polykern::abs, [1.5, 0.0, 0.25, INF, INF, NAN]),
        (polykern::sqrt, [NAN, 0.0, 0.5, INF, NAN, NAN]),
        (polykern::exp, [0.2231302, 1.0, 1.2840254, INF, 0.0, NAN]),
        (polykern::log, [NAN, -INF, -1.3862944, INF, NAN, NAN]),
        (polykern::tanh, [-0.9051483, 0.0, 0.2449187, 1.0, -1.0, NAN]),
        (polykern::erf, [-0.9661051, 0.0, 0.2763264, 1.0, -1.0, NAN]),
        (polykern::sigmoid, [0.1824255, 0.5, 0.5621765, 1.0, 0.0, NAN]),
        (polykern::relu, [0.0, 0.0, 0.25, INF, 0.0, NAN]),
        (polykern::gelu, [-0.1002108, 0.0, 0.1496766, INF, 0.0, NAN]),
        (polykern::gelu_tanh, [-0.1004284, 0.0, 0.1496754, INF, 0.0, NAN]),
        (polykern::silu, [-0.2736383, 0.0, 0.1405441, INF, 0.0, NAN]),
    ];
    on_each_device(|device| {
        let x = vector(device, &[-1.5, 0.0, 0.25, INF, -INF, NAN].map(|x| x as f32))?;
        table.iter().try_for_each(|(function, expected)| function(&x).map(|y| assert_close(&y, &[6], expected)))
    })
}

#[test]
fn each_function_of_two_values() -> Result<()> {
    type Function = fn(&TensorRef, &TensorRef) -> Result<Tensor>;
    let table: [(Function, [f64; 5]); 13] = [
        (polykern::add, [3.0, 4.0, 5.0, NAN, NAN]),
        (polykern::sub, [-1.0, 0.0, 1.0, NAN, NAN]),
        (polykern::mul, [2.0, 4.0, 6.0, NAN, NAN]),
        (polykern::div, [0.5, 1.0, 1.5, NAN, NAN]),
        (polykern::minimum, [1.0, 2.0, 2.0, NAN, NAN]),
        (polykern::maximum, [2.0, 2.0, 3.0, NAN, NAN]),
        (polykern::swiglu, [1.4621172, 3.5231883, 5.7154448, NAN, NAN]),
        (polykern::equal, [0.0, 1.0, 0.0, 0.0, 0.0]),
        (polykern::not_equal, [1.0, 0.0, 1.0, 1.0, 1.0]),
        (polykern::less, [1.0, 0.0, 0.0, 0.0, 0.0]),
        (polykern::less_equal, [1.0, 1.0, 0.0, 0.0, 0.0]),
        (polykern::greater, [0.0, 0.0, 1.0, 0.0, 0.0]),
        (polykern::greater_equal, [0.0, 1.0, 1.0, 0.0, 0.0]),
    ];
    on_each_device(|device| {
        let a = vector(device, &[1.0, 2.0, 3.0, f32::NAN, 1.0])?;
        let b = vector(device, &[2.0, 2.0, 2.0, 1.0, f32::NAN])?;
        table.iter().try_for_each(|(function, expected)| function(&a, &b).map(|y| assert_close(&y, &[5], expected)))
    })
}

#[test]
fn select_clamp_and_rounding() -> Result<()> {
    on_each_device(|device| {
        let x = vector(device, &[-2.5, 0.5, 1.5, f32::NAN])?;
        let (low, high) = (View::scalar(&-1.0f32), View::scalar(&1.0f32));
        assert_close(&polykern::clamp(&x, &low, &high)?, &[4], &[-1.0, 0.5, 1.0, NAN]);
        let condition = vector(device, &[7u8, 0, 1, 0])?;
        assert_holds(&polykern::select(&condition, &x, &high)?, &[4], &[-2.5f32, 1.0, 1.5, 1.0]);

        let input = Expr::input(0);
        let rounded = ops::Map::many([input.floor(), input.ceil(), input.round()]).call_all(&[&x])?;
        assert_close(&rounded[0], &[4], &[-3.0, 0.0, 1.0, NAN]);
        assert_close(&rounded[1], &[4], &[-2.0, 1.0, 2.0, NAN]);
        assert_close(&rounded[2], &[4], &[-2.0, 0.0, 2.0, NAN]);
        Ok(())
    })
}

#[test]
fn inputs_broadcast_against_each_other_and_to_the_output() -> Result<()> {
    on_each_device(|device| {
        let (column, row) = (device.tensor(&[10, 20], [2, 1])?, vector(device, &[1, 2, 3])?);
        assert_holds(&polykern::add(&column, &row)?, &[2, 3], &[11, 12, 13, 21, 22, 23]);
        let mut wider = device.zeros(DType::I32, [2, 3])?;
        polykern::neg_into(&mut wider, &row)?;
        assert_holds(&wider, &[2, 3], &[-1, -2, -3, -1, -2, -3]);
        Ok(())
    })
}

#[test]
fn integers_are_exact_and_wrap() -> Result<()> {
    on_each_device(|device| {
        let [a, b] = Expr::inputs();
        let big = vector(device, &[(1i64 << 53) + 1, i64::MIN])?;
        assert_holds(&polykern::map(&(&a * 3), &[&big])?, &[2], &[(3i64 << 53) + 3, i64::MIN]);
        assert_holds(&polykern::abs(&big)?, &[2], &[(1i64 << 53) + 1, i64::MIN]);

        let (unsigned, signed) = (vector(device, &[200u8, 3])?, vector(device, &[100i8, -2])?);
        assert_holds(&polykern::map(&(&a + &a).lt(&a), &[&unsigned])?, &[2], &[true, false]);
        assert_holds(&polykern::add(&unsigned, &signed)?, &[2], &[300i16, 1]);
        assert_holds(&polykern::div(&unsigned, &signed)?, &[2], &[2.0f32, -1.5]);
        let bits = (!&a & 0x0f | 0x40) ^ b;
        assert_holds(&polykern::map(&bits, &[&unsigned, &unsigned])?, &[2], &[0x8fu8, 0x4f]);
        let top = vector(device, &[u64::MAX, 0])?;
        assert_holds(&polykern::map(&a.gt(1), &[&top])?, &[2], &[true, false]);
        Ok(())
    })
}

#[test]
fn casts_round_to_even_saturate_and_wrap() -> Result<()> {
    on_each_device(|device| {
        let x = vector(device, &[-1.9, 257.0, 259.0, 7e4, f32::NAN])?;
        assert_holds(&polykern::cast(&x, DType::I8)?, &[5], &[-1i8, 127, 127, 127, 0]);
        assert_holds(&polykern::cast(&x, DType::Bool)?, &[5], &[true; 5]);
        assert_close(&polykern::cast(&x, DType::BF16)?, &[5], &[-1.8984375, 256.0, 260.0, 70144.0, NAN]);
        assert_close(&polykern::cast(&x, DType::F16)?, &[5], &[-1.900390625, 257.0, 259.0, INF, NAN]);
        assert_holds(&polykern::cast(&vector(device, &[-1, 300])?, DType::U8)?, &[2], &[255u8, 44]);
        Ok(())
    })
}

#[test]
fn half_floats_are_rounded_only_by_a_cast_or_on_storing() -> Result<()> {
    on_each_device(|device| {
        let x = Expr::input(0);
        let big = vector(device, &[bf16::from_f32(256.0)])?;
        assert_holds(&polykern::map(&(&x + 1 - &x), &[&big])?, &[1], &[bf16::ONE]);
        assert_holds(&polykern::map(&((&x + 1).cast(DType::BF16) - &x), &[&big])?, &[1], &[bf16::ZERO]);
        assert_holds(&polykern::map(&(&x * &x / &x), &[&vector(device, &[f16::MAX])?])?, &[1], &[f16::MAX]);
        Ok(())
    })
}

#[test]
fn complex_arithmetic() -> Result<()> {
    on_each_device(|device| {
        let [a, b] = Expr::inputs();
        let (z, w) = (vector(device, &[Complex32::new(3.0, 4.0)])?, vector(device, &[Complex32::new(1.0, -2.0)])?);
        let table = [
            (&a * &b, [11.0, -2.0]),
            (&a / &b, [-1.0, 2.0]),
            (a.conj() + 1.5, [4.5, -4.0]),
            (a.abs(), [5.0, 0.0]),
            (a.sqrt(), [2.0, 1.0]),
            (a.log(), [1.6094379, 0.9272952]),
            (b.exp(), [-1.1312044, -2.4717267]),
        ];
        for (expr, [re, im]) in table {
            let parts = ops::Map::many([expr.real(), expr.imag()]).call_all(&[&z, &w])?;
            assert_close(&parts[0], &[1], &[re]);
            assert_close(&parts[1], &[1], &[im]);
        }
        Ok(())
    })
}

#[test]
fn indices_follow_the_view_and_not_the_memory() -> Result<()> {
    on_each_device(|device| {
        let mut y = device.zeros(DType::I64, [3, 2])?;
        ops::Map::new(Expr::index(0) * 10 + Expr::index(1)).call_into(&mut [&mut y.view_mut().t()], &[])?;
        assert_holds(&y, &[3, 2], &[0i64, 10, 1, 11, 2, 12]);
        Ok(())
    })
}

#[test]
fn every_way_of_calling_gives_the_same_result() -> Result<()> {
    on_each_device(|device| {
        let (stream, a, b) = (device.stream()?, vector(device, &[5.0f32, 7.0])?, vector(device, &[1.0f32, 2.0])?);
        let mut results = [[0.0f32; 2], [0.0; 2], [0.0; 2], [0.0; 2], [5.0, 7.0]];
        let [into, run, planned, reversed, in_place] = &mut results;

        polykern::sub_into(&mut ViewMut::new(into, [2])?, &a, &b)?;
        ops::Sub.run(&stream, &mut [&mut ViewMut::new(run, [2])?], &[&a, &b])?;
        let plan = ops::Sub.plan(device, &[a.desc(), b.desc()])?;
        assert_eq!((plan.outputs(), plan.device()), (&[*a.desc()][..], device));
        plan.run(&stream, &mut [&mut ViewMut::new(planned, [2])?], &[&a, &b])?;
        let mut backwards = ViewMut::strided(reversed, &[2], &[-1], 1)?;
        ops::Sub.plan_into(device, &[backwards.desc()], &[a.desc(), b.desc()])?.run(
            &stream,
            &mut [&mut backwards],
            &[&a, &b],
        )?;
        reversed.reverse();
        ops::Sub.in_place().call_into(&mut [&mut ViewMut::new(in_place, [2])?], &[&b])?;

        assert_eq!(results, [[4.0, 5.0]; 5]);
        Ok(())
    })
}

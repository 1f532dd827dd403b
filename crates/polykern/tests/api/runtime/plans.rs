use polykern::ops::{self, Attention, CacheWrite, Gather, Matmul, Normalize, Reduce, Rope, Scatter, Softmax};
use polykern::{CpuOptions, DType, Device, Isa, KvCache, Operator, Pairing, Reduction, Result, TensorRef};

use crate::support::{allocations, assert_holds, floats, mock, reference, vector};

#[test]
fn explain_names_the_operands_the_workspace_and_each_kernel() -> Result<()> {
    let device = reference();
    let (sums, picks) = (device.zeros(DType::BF16, [4])?, device.zeros(DType::U8, [4])?);
    let plan = Scatter::slices(0).accumulate().plan_into(&device, &[sums.desc()], &[picks.desc(), sums.desc()])?;
    let text = plan.explain();
    let lines = Vec::from_iter(text.lines().map(|line| line.split(':').next().unwrap().trim()));
    let head = "scatter(u8[4], bf16[4]) -> bf16[4]; workspace 128 bytes";
    assert_eq!(lines, [head, "reference map", "reference map", "reference scatter", "reference map"]);
    Ok(())
}

#[test]
fn eager_calls_plan_once_for_each_operator_and_layout() -> Result<()> {
    let (device, counters) = mock::open();
    let x = device.tensor(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    for _ in 0..3 {
        assert_holds(&Matmul::new().call(&[&x, &x])?, &[2, 2], &[7.0f32, 10.0, 15.0, 22.0]);
        assert_holds(&Matmul::new().call(&[&x, &x.t()])?, &[2, 2], &[5.0f32, 11.0, 11.0, 25.0]);
        assert_holds(&Matmul::new().alpha(2.0).call(&[&x, &x])?, &[2, 2], &[14.0f32, 20.0, 30.0, 44.0]);
        assert_holds(&Matmul::new().then(|y| -y).call(&[&x, &x])?, &[2, 2], &[-7.0f32, -10.0, -15.0, -22.0]);
    }
    assert_eq!(counters.plans.get(), 4);
    Ok(())
}

#[test]
fn ever_new_shapes_do_not_grow_the_plan_cache_without_bound() -> Result<()> {
    let (device, counters) = mock::open();
    let x = device.zeros(DType::U8, [60, 60])?;
    for (rows, columns) in (1..=60).flat_map(|rows| (1..=60).map(move |columns| (rows, columns))) {
        polykern::contiguous(&x.slice(0, ..rows)?.slice(1, ..columns)?)?;
    }
    assert_eq!(counters.plans.get(), 3600);
    assert!(counters.live_kernels.get() <= 512, "{} plans are kept", counters.live_kernels.get());
    Ok(())
}

/// Asserts that a plan, once it has run and so has its working memory, runs without allocating.
#[track_caller]
fn assert_allocates_nothing(operator: impl Operator, output: &mut TensorRef, inputs: &[&TensorRef]) -> Result<()> {
    let device = output.device().unwrap().clone();
    let plan =
        operator.plan_into(&device, &[output.desc()], &Vec::from_iter(inputs.iter().map(|input| input.desc())))?;
    let stream = device.stream()?;
    let mut run_often = || (0..10).for_each(|_| plan.run(&stream, &mut [&mut *output], inputs).unwrap());
    run_often();
    assert_eq!(allocations::during(run_often), 0, "{plan:?}");
    Ok(())
}

#[test]
fn a_planned_run_allocates_nothing() -> Result<()> {
    assert_eq!(allocations::during(|| drop(std::hint::black_box(Box::new(1)))), 1);
    for (threads, tokens) in [(1, 1), (1, 100), (2, 1), (2, 100)] {
        let device = Device::cpu_with(CpuOptions { threads: Some(threads), ..CpuOptions::default() })?;
        let zeros = |shape: &[usize]| device.zeros(DType::BF16, shape);
        let (x, mut y, w, row) = (zeros(&[tokens, 512])?, zeros(&[tokens, 512])?, zeros(&[512, 512])?, zeros(&[512])?);
        let (packed, picks) = (device.pack(&w)?, device.zeros(DType::U32, [tokens])?);

        assert_allocates_nothing(ops::Copy, &mut zeros(&[512, tokens])?, &[&x.t()])?;
        assert_allocates_nothing(ops::Swiglu, &mut y, &[&x, &row])?;
        assert_allocates_nothing(Reduce::new(Reduction::Sum, ..), &mut zeros(&[])?, &[&x])?;
        assert_allocates_nothing(Matmul::new(), &mut y, &[&x, &w.t()])?;
        assert_allocates_nothing(Matmul::new().bias().then(|y| y.gelu()), &mut y, &[&x, &packed, &row])?;
        assert_allocates_nothing(Gather::slices(0), &mut y, &[&w, &picks])?;
        assert_allocates_nothing(Gather::slices(0), &mut y, &[&packed.t(), &picks])?;
        assert_allocates_nothing(Scatter::slices(0).accumulate(), &mut y, &[&picks, &x])?;
        assert_allocates_nothing(Normalize::rms(1e-5).weight(), &mut y, &[&x, &row])?;
        assert_allocates_nothing(Softmax::new(-1), &mut y, &[&x])?;

        let (table, mut heads) = (zeros(&[1, 32])?, y.view_mut().reshape([tokens, 8, 64])?);
        assert_allocates_nothing(Rope(Pairing::Halves).in_place(), &mut heads, &[&picks, &table, &table])?;
        let (mut cache, q) = (KvCache::new(&device, DType::BF16, [1, 8, 300, 64])?, x.reshape([8, tokens, 64])?);
        assert_allocates_nothing(CacheWrite::new(), cache.parts_mut()[0], &[&q, &picks])?;
        assert_allocates_nothing(
            Attention::new().causal(),
            &mut heads.transpose(0, 1)?,
            &[&q, cache.keys(), cache.values()],
        )?;

        let (half, forty) = (vector(&device, &[0.5f32])?, vector(&device, &[40])?);
        assert_allocates_nothing(
            ops::Sample,
            &mut device.zeros(DType::U32, [tokens])?,
            &[&x, &half, &forty, &half, &forty, &picks],
        )?;
    }
    Ok(())
}

#[test]
fn with_packed_weights_a_row_does_not_depend_on_the_batch_around_it() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let (k, n) = (1101, 83);
    // Unlike eighths, these make every order of summing give different bits.
    let values = Vec::from_iter((0..k * n).map(|_| rng.f32() - 0.5));
    let types = [[DType::F32; 2], [DType::BF16; 2], [DType::F16; 2], [DType::F64; 2], [DType::F32, DType::BF16]];

    for isa in Isa::available() {
        let device = Device::cpu_with(CpuOptions { threads: Some(2), isa: Some(isa) })?;
        let source = device.tensor(&values, [k, n])?;
        for [activations, weights] in types {
            let x = polykern::cast(&source.reshape([n, k])?, activations)?;
            let w = device.pack(&polykern::cast(&source, weights)?)?;
            let product = |rows: &TensorRef| {
                let mut y = device.zeros(activations.compute(), [rows.shape()[0], n])?;
                polykern::matmul_into(&mut y, rows, &w)?;
                floats(&y)
            };
            let all = product(&x)?;
            for count in (1..=17).chain([33, 64]) {
                let part = product(&x.slice(0, 5..5 + count)?)?;
                assert!(
                    part == all[5 * n..][..count * n],
                    "{count} rows of {activations} by {weights} with {}",
                    isa.name()
                );
            }
        }
    }
    Ok(())
}

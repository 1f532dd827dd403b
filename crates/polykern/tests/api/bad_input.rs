//! Bad input gives an error of the right kind whose message names the cause, and writes nothing.

use polykern::ErrorKind::{Argument, Index, OutOfMemory, Overflow, Overlap, Place, Shape, Type};
use polykern::ops::{self, Attention, CacheWrite, Map, Matmul, Normalize, Reduce, Rope, Softmax};
use polykern::{
    DType, Desc, Device, ErrorKind, Expr, KvCache, Operator, Pairing, Reduction, Result, Sampler, Sampling,
};
use polykern::{Tensor, TensorRef, View, ViewMut};

use crate::support::{assert_fails, assert_holds, mock, on_each_device, reference, vector};

/// A tensor of zeros on the reference, from a description such as `f32 2 3`.
fn zeros(description: &str) -> Tensor {
    let mut words = description.split(' ');
    let dtype = words.next().unwrap().parse().unwrap();
    reference().zeros(dtype, Vec::from_iter(words.map(|len| len.parse().unwrap()))).unwrap()
}

/// Asserts that calling `operator` on tensors of these descriptions fails.
#[track_caller]
fn refuses(operator: impl Operator, inputs: &[&str], kind: ErrorKind, words: &[&str]) {
    let inputs = Vec::from_iter(inputs.iter().map(|input| zeros(input)));
    assert_fails(operator.call_all(&Vec::from_iter(inputs.iter().map(|input| &**input))), kind, words);
}

/// Asserts that running `operator` into an `f32` output of `shape` fails, and leaves it and its surroundings alone.
#[track_caller]
fn refuses_to_write(operator: impl Operator, shape: &[usize], inputs: &[&TensorRef], kind: ErrorKind, words: &[&str]) {
    let len = shape.iter().product::<usize>();
    let mut memory = vec![7.0f32; len + 32];
    let mut output = ViewMut::new(&mut memory[16..16 + len], shape).unwrap();
    assert_fails(operator.call_into(&mut [&mut output], inputs), kind, words);
    assert!(memory.iter().all(|&x| x == 7.0), "{memory:?}");
}

#[test]
fn mismatched_shapes() {
    refuses(ops::Add, &["f32 2 3", "f32 4"], Shape, &["add", "[2, 3]", "[4]", "broadcast"]);
    refuses(Matmul::new(), &["f32 2 3", "f32 4 5"], Shape, &["matmul", "3 rows", "f32[4, 5]"]);
    refuses(Matmul::new(), &["f32 2 1 3", "f32 5 3 1"], Shape, &["matmul", "batch", "[2]", "[5]"]);
    refuses(Matmul::new(), &["f32", "f32 3"], Shape, &["matmul", "vectors or matrices"]);
    refuses(Matmul::new().bias(), &["f32 2 3", "f32 3 5", "f32 4"], Shape, &["epilogue", "f32[4]", "[2, 5]"]);
    refuses(Reduce::new(Reduction::Sum, 2), &["f32 2 3"], Shape, &["sum", "axis 2", "f32[2, 3]"]);
    refuses(Reduce::new(Reduction::Sum, [1, -1]), &["f32 2 3"], Shape, &["named twice"]);
    refuses(Reduce::new(Reduction::ArgMax, 1), &["f32 2 0"], Shape, &["argmax", "at least one value"]);
    refuses(ops::Gather::elements(0), &["f32 2 3", "i32 2"], Shape, &["gather", "2 axes", "i32[2]"]);
    refuses(Normalize::rms(0.0).weight(), &["f32 2 3", "f32 2"], Shape, &["rms_norm", "weight", "f32[2]"]);
    refuses(Normalize::layer(0.0), &["f32"], Shape, &["layer_norm", "axis -1"]);
    refuses(Softmax::new(-3), &["f32 2 3"], Shape, &["softmax", "axis -3"]);
    refuses(Softmax::causal(), &["f32 3 2"], Shape, &["no more queries than keys"]);
    refuses(Rope(Pairing::Halves), &["f32 1 1 4", "u32 1", "f32 8 3", "f32 8 3"], Shape, &["rope", "at most 2"]);
    refuses(Rope(Pairing::Halves), &["f32 3 1 4", "u32 2", "f32 8 2", "f32 8 2"], Shape, &["positions", "u32[2]"]);
    refuses(Attention::new(), &["f32 2 4", "f32 3 5", "f32 3 4"], Shape, &["attention", "one width"]);
    refuses(Attention::new(), &["f32 2 4", "f32 3 4", "f32 2 4"], Shape, &["one value per key"]);
    refuses(Attention::new(), &["f32 3 1 4", "f32 2 1 4", "f32 2 1 4"], Shape, &["3 query heads", "2 key heads"]);
    refuses(Attention::new(), &["f32 4", "f32 1 4", "f32 1 4"], Shape, &["queries", "2 to 4 axes"]);
    refuses(Attention::new().mask(), &["f32 2 4", "f32 3 4", "f32 3 4", "bool 2 2"], Shape, &["mask", "bool[2, 2]"]);
    refuses(ops::Sample, &["f32 2 0", "f32", "u32", "f32", "u64", "u64"], Shape, &["sample", "at least one token"]);
    refuses(Map::new(Expr::index(1)), &["f32 3"], Shape, &["map", "axis 1"]);
    assert_fails(reference().pack(&zeros("f32 3")), Shape, &["pack", "matrix"]);
}

#[test]
fn an_output_of_the_wrong_shape() {
    let (x, rows) = (zeros("f32 2 3"), zeros("f32 1 2 1 4"));
    refuses_to_write(ops::Exp, &[3], &[&x], Shape, &["exp", "f32[2, 3]", "[3]"]);
    refuses_to_write(ops::Copy, &[3, 2], &[&x], Shape, &["copy", "f32[2, 3]", "[3, 2]"]);
    refuses_to_write(Matmul::new(), &[3, 3], &[&x, &x.t()], Shape, &["matmul", "[2, 2]", "f32[3, 3]"]);
    refuses_to_write(Softmax::new(0), &[6], &[&x], Shape, &["softmax", "[2, 3]", "f32[6]"]);
    refuses_to_write(CacheWrite::new(), &[1, 2, 8, 5], &[&rows, &zeros("u32 1")], Shape, &["cache_write", "width"]);
}

#[test]
fn mismatched_types() {
    refuses(Matmul::new(), &["f32 2 2", "f64 2 2"], Type, &["matmul", "for b", "f64[2, 2]"]);
    refuses(Matmul::new(), &["i32 2 2", "i32 2 2"], Type, &["floats for a", "i32"]);
    refuses(ops::Add, &["bool 2", "bool 2"], Type, &["add", "bool"]);
    refuses(ops::Tanh, &["c32 2"], Type, &["tanh", "c32"]);
    refuses(Map::new(Expr::input(0) & 1), &["f32 2"], Type, &["And", "f32"]);
    refuses(Map::new(Expr::input(0) + 300), &["u8 2"], Type, &["300", "u8"]);
    refuses(Reduce::new(Reduction::Max, ..), &["c64 2"], Type, &["max", "no order"]);
    refuses(ops::Gather::slices(0), &["f32 2", "f32 2"], Type, &["take", "integers for the indices"]);
    refuses(Normalize::rms(0.0).weight(), &["f64 2", "f32 2"], Type, &["f64 for weight"]);
    refuses(Softmax::new(0), &["i64 2"], Type, &["softmax", "floats", "i64"]);
    refuses(Attention::new(), &["f32 2 4", "bf16 3 4", "f16 3 4"], Type, &["values", "bf16", "f16[1, 1, 3, 4]"]);
    refuses(Attention::new().mask(), &["f32 2 4", "f32 3 4", "f32 3 4", "u8 3"], Type, &["mask", "u8"]);
    refuses_to_write(ops::Copy, &[2], &[&zeros("f64 2")], Type, &["copy", "f32", "f64[2]"]);
    refuses_to_write(ops::Neg, &[2], &[&zeros("c32 2")], Type, &["c32", "needs a cast"]);

    let (flags, index) = (zeros("bool 2"), zeros("i32 2"));
    assert_fails(polykern::scatter_add(&mut zeros("bool 2"), &index, &flags, 0), Type, &["bools cannot be added"]);
    assert_fails(flags.to_vec::<u8>(), Type, &["to_vec", "u8", "bool[2]"]);
    assert_fails(reference().pack(&zeros("i8 2 2")), Type, &["pack", "floats", "i8"]);
    assert_fails("float".parse::<DType>(), Type, &["\"float\"", "f32"]);
    let (sampler, stream) = (Sampler::new(&reference(), &[Sampling::GREEDY]).unwrap(), reference().stream().unwrap());
    assert_fails(sampler.run(&stream, &mut zeros("u8"), &zeros("f32 257"), &zeros("u64")), Type, &["token 256", "u8"]);
}

#[test]
fn mismatched_devices() -> Result<()> {
    let (cpu, x) = (Device::cpu()?, zeros("f32 2"));
    let on_cpu = cpu.zeros(DType::F32, [2])?;
    refuses_to_write(ops::Add, &[2], &[&x, &on_cpu], ErrorKind::Device, &["add", "input 1", "reference:0", "cpu:0"]);

    let plan = ops::Neg.plan(&reference(), &[x.desc()])?;
    assert_fails(plan.run(&cpu.stream()?, &mut [&mut zeros("f32 2")], &[&x]), ErrorKind::Device, &["neg", "stream"]);
    let mut elsewhere = cpu.zeros(DType::F32, [2])?;
    assert_fails(plan.run(&reference().stream()?, &mut [&mut elsewhere], &[&x]), ErrorKind::Device, &["output 0"]);
    Ok(())
}

#[test]
fn tensors_that_do_not_fit_their_plan() -> Result<()> {
    let (stream, x, mut y) = (reference().stream()?, zeros("f32 2 2"), reference().tensor(&[7.0f32; 4], [2, 2])?);
    let plan = ops::Exp.plan(&reference(), &[x.desc()])?;
    assert_fails(
        plan.run(&stream, &mut [&mut y], &[&zeros("f32 2 3")]),
        Shape,
        &["exp", "input 0", "[2, 2]", "[2, 3]"],
    );
    assert_fails(plan.run(&stream, &mut [&mut y], &[&x.t()]), Shape, &["input 0", "strides [1, 2]"]);
    assert_fails(plan.run(&stream, &mut [&mut zeros("f16 2 2")], &[&x]), Type, &["output 0", "f32", "f16"]);
    assert_fails(plan.run(&stream, &mut [&mut y], &[]), Argument, &["(1, 1)", "(1, 0)"]);
    assert_holds(&y, &[2, 2], &[7.0f32; 4]);
    Ok(())
}

#[test]
fn arguments_that_make_no_sense() {
    refuses(ops::Add, &["f32 2"], Argument, &["add", "2 inputs (a, b)", "got 1"]);
    refuses(Matmul::new().bias(), &["f32 2", "f32 2"], Argument, &["3 inputs", "got 2"]);
    refuses(Attention::new().paged(), &["f32 1 1"; 3], Argument, &["lengths, page table", "got 3"]);
    refuses(Map::new(Expr::input(usize::MAX)), &["f32 2"], Argument, &["map", "got 1"]);
    refuses(Map::many([]), &["f32 2"], Argument, &["at least one expression"]);
    refuses(Map::new((0..2000).fold(Expr::input(0), |x, _| x.exp())), &["f32 2"], Argument, &["at most 1024"]);
    refuses(Matmul::new().beta(1.0), &["f32 2", "f32 2"], Argument, &["matmul", "existing tensor"]);
    refuses(Normalize::rms(-1.0), &["f32 2"], Argument, &["epsilon", "-1"]);
    refuses(Attention::new().scale(f64::NAN), &["f32 1 1"; 3], Argument, &["scale", "NaN"]);
    refuses_to_write(Matmul::new().in_place(), &[2, 2], &[&zeros("f32 2 2")], Argument, &["in place"]);
    assert_fails(Normalize::rms(0.0).residual().call(&[&zeros("f32 2"), &zeros("f32 2")]), Argument, &["call_all"]);
    assert_fails(Sampler::new(&reference(), &[Sampling { top_p: 2.0, ..Sampling::GREEDY }]), Argument, &["top-p", "2"]);
}

/// Starts from operands that `operator` accepts, the first being its output, and replaces, drops and adds some.
fn try_random_operands(operator: impl Operator, valid: &[&str]) -> Result<()> {
    let (mut rng, stream) = (fastrand::Rng::with_seed(1), reference().stream()?);
    for round in 0..2000 {
        let mut tensors = Vec::from_iter(valid.iter().map(|description| zeros(description)));
        for _ in 0..round.min(rng.usize(1..=3)) {
            let at = rng.usize(..tensors.len());
            let dtype = if rng.bool() { tensors[at].dtype() } else { DType::ALL[rng.usize(..DType::ALL.len())] };
            let rank = if rng.bool() { tensors[at].rank() } else { [0, 1, 2, 3, 4, 12][rng.usize(..6)] };
            let other = reference().zeros(dtype, Vec::from_iter((0..rank).map(|_| [0, 1, 1, 2, 2][rng.usize(..5)])))?;
            match rng.u8(..10) {
                0 if tensors.len() > 1 => drop(tensors.remove(at)),
                1 => tensors.insert(at, other),
                _ => tensors[at] = other,
            }
        }
        let output_count = if round % 20 == 19 { rng.usize(..=tensors.len()) } else { 1 };
        let (outputs, inputs) = tensors.split_at_mut(output_count);
        let mut outputs = Vec::from_iter(outputs.iter_mut().map(|output| &mut **output));
        let inputs = Vec::from_iter(inputs.iter().map(|input| &**input));

        let given = operator.run(&stream, &mut outputs, &inputs);
        assert!(round > 0 || given.is_ok(), "{given:?}");
        for error in [given.err(), operator.call_all(&inputs).err()].into_iter().flatten() {
            assert!(matches!(error.kind(), Shape | Type | Argument | Index), "{error:?}");
        }
    }
    Ok(())
}

#[test]
fn random_operands_give_a_result_or_an_error_and_never_a_panic() -> Result<()> {
    let (row, square, heads) = ("f32 2", "f32 2 2", "f32 2 2 2 2");
    try_random_operands(ops::Copy, &[square, row])?;
    try_random_operands(ops::Clamp.in_place(), &[square, row, "f32"])?;
    try_random_operands(Matmul::new().bias(), &["f32 2 2 2", "f32 2 2 2", square, row])?;
    try_random_operands(Matmul::new().beta(1.0), &[row, square, row])?;
    try_random_operands(Reduce::new(Reduction::ArgMin, [0, -1]), &["i64 2", "f32 2 2 2"])?;
    try_random_operands(ops::Gather::slices(-1), &[square, square, "i32 2"])?;
    try_random_operands(ops::Gather::elements(1), &[square, square, "i32 2 2"])?;
    try_random_operands(ops::Scatter::slices(0).accumulate(), &["bf16 2 2", "i32 2", "bf16 2"])?;
    try_random_operands(Normalize::layer(0.0).weight().bias(), &[square, square, row, row])?;
    try_random_operands(Softmax::causal().in_place(), &[square])?;
    try_random_operands(Rope(Pairing::Adjacent), &[heads, heads, "u32 2", "f32 2 1", "f32 2 1"])?;
    try_random_operands(Attention::new().causal().mask(), &[heads, heads, heads, heads, square])?;
    try_random_operands(Attention::new().paged(), &[heads, heads, heads, heads, "i32 2", "i32 2 2"])?;
    try_random_operands(CacheWrite::new().paged(), &[heads, heads, "u32 2", "i32 2 2"])?;
    try_random_operands(ops::Sample, &["i64 2", square, row, "u32", row, "u64", "u64 2"])
}

#[test]
fn views_that_do_not_exist() -> Result<()> {
    let data = [0.0f32; 6];
    let x = View::new(&data, [2, 3])?;
    assert_fails(View::new(&data, [2, 2]), Shape, &["4 elements", "got 6"]);
    assert_fails(View::new(&data[..1], [1; 13]), Shape, &["at most 12 axes", "13"]);
    assert_fails(View::strided(&data, &[2, 3], &[1], 0), Shape, &["one stride per axis"]);
    assert_fails(View::strided(&data, &[2, 3], &[3, 1], 1), Index, &["outside a slice of 6"]);
    assert_fails(View::strided(&data, &[3], &[-1], 1), Index, &["outside a slice of 6"]);
    assert_fails(View::strided(&data, &[0], &[1], usize::MAX), Index, &["outside a slice of 6"]);
    assert_fails(x.slice(1, 2..4), Index, &["2..4", "axis 1", "f32[2, 3]"]);
    assert_fails(x.slice(1, ..=usize::MAX), Index, &["axis 1"]);
    assert_fails(x.select(0, 2), Index, &["index 2", "axis 0"]);
    assert_fails(x.step_by(0, 0), Argument, &["step"]);
    assert_fails(x.transpose(0, isize::MIN), Shape, &["does not exist"]);
    assert_fails(x.permute([0, 0]), Shape, &["order", "[0, 0]"]);
    assert_fails(x.broadcast([4, 3]), Shape, &["f32[2, 3]", "[4, 3]"]);
    assert_fails(x.reshape([5]), Shape, &["counts differ"]);
    assert_fails(x.t().reshape([6]), Shape, &["without a copy"]);
    assert_fails(x.t().as_slice::<f32>(), Shape, &["as_slice", "contiguous"]);
    assert_fails(x.item::<f32>(), Shape, &["item", "one element"]);
    Ok(())
}

#[test]
fn packed_tensors_where_they_do_not_belong() -> Result<()> {
    let cpu = Device::cpu()?;
    let x = cpu.zeros(DType::F32, [4, 4])?;
    let packed = cpu.pack(&x)?;
    assert_fails(polykern::exp(&packed), Shape, &["exp", "packed f32[4, 4]", "copy it out"]);
    assert_fails(polykern::matmul(&packed, &x), Shape, &["matmul", "packed f32[4, 4]"]);
    assert_fails(polykern::matmul(&x, &packed.t()), Shape, &["pack the transpose"]);
    assert_fails(polykern::take(&packed, &View::scalar(&0), 0), Shape, &["only whole columns"]);
    assert_fails(polykern::attention(&x, &packed, &packed), Shape, &["KvCache"]);
    assert_fails(packed.slice(0, ..2), Shape, &["packed f32[4, 4]"]);
    assert_fails(packed.as_slice::<f32>(), Shape, &["contiguous"]);
    Ok(())
}

#[test]
fn sizes_that_overflow() -> Result<()> {
    let (device, huge) = (reference(), 1usize << 40);
    assert_fails(device.zeros(DType::F32, [huge, huge]), Overflow, &["1099511627776", "address space"]);
    assert_fails(device.zeros(DType::F32, [0, huge, huge]), Overflow, &["address space"]);
    assert_fails(device.zeros(DType::F64, [1 << 60]), Overflow, &["f64", "address space"]);
    assert_fails(Desc::strided(DType::F32, [3], [isize::MIN]), Overflow, &["strides", "address space"]);
    assert_fails(KvCache::new(&device, DType::BF16, [huge, 1, huge, 1]), Overflow, &["KvCache"]);
    assert_fails(polykern::rope_tables(&device, usize::MAX, &[1.0]), Overflow, &["address space"]);

    let one = zeros("f32 1 1");
    let (tall, wide) = (one.broadcast([huge, 1])?, one.broadcast([1, huge])?);
    assert_fails(one.broadcast([huge, huge]), Overflow, &["address space"]);
    assert_fails(polykern::add(&tall, &wide), Overflow, &["add", "address space"]);
    assert_fails(polykern::matmul(&tall, &wide), Overflow, &["matmul", "address space"]);
    let (length, table) = (zeros("i32 1"), zeros("i32 1"));
    let paged = Attention::new().paged().call(&[&one, &tall, &tall, &length, &table.broadcast([huge])?]);
    assert_fails(paged, Overflow, &["attention", "pages"]);
    Ok(())
}

#[test]
fn memory_that_cannot_be_had() -> Result<()> {
    on_each_device(|device| {
        let (len, bytes) = (1 << 58, (1u64 << 60).to_string());
        assert_fails(device.zeros(DType::F32, [len]), OutOfMemory, &[&bytes]);
        assert_fails(device.pinned(DType::F32, [len]), OutOfMemory, &[&bytes]);
        let one = device.zeros(DType::F32, [1])?;
        assert_fails(polykern::exp(&one.broadcast([len])?), OutOfMemory, &[&bytes]);
        assert_fails(one.broadcast([len])?.to_vec::<f32>(), OutOfMemory, &[&bytes]);
        assert_fails(device.pack(&one.broadcast([1 << 28, 1 << 28])?), OutOfMemory, &["pack"]);
        assert_holds(&polykern::exp(&one)?, &[1], &[1.0f32]);
        Ok(())
    })
}

#[test]
fn an_output_that_overlaps_itself() -> Result<()> {
    let (x, mut memory) = (zeros("f32 2 2"), [7.0f32; 4]);
    for strides in [[0, 1], [1, 1], [2, 0], [1, -1]] {
        let mut y = ViewMut::strided(&mut memory, &[2, 2], &strides, 1)?;
        assert_fails(polykern::exp_into(&mut y, &x), Overlap, &["exp", "overlaps itself", &format!("{strides:?}")]);
        assert_fails(polykern::matmul_into(&mut y, &x, &x), Overlap, &["matmul"]);
        assert_fails(polykern::scatter(&mut y, &zeros("i32 2 2"), &x, 0), Overlap, &["scatter"]);
        assert_fails(y.copy_from(&x), Overlap, &["copy"]);
    }
    assert_eq!(memory, [7.0; 4]);
    Ok(())
}

#[test]
fn an_index_out_of_range() -> Result<()> {
    on_each_device(|device| {
        let (x, rows) = (device.zeros(DType::F32, [3, 4])?, device.zeros(DType::F32, [2, 1, 4])?);
        let (table, new) = (device.zeros(DType::F32, [3, 2])?, x.slice(0, ..2)?);
        for bad in [3, -1, i64::MIN, 1 << 32] {
            let (picks, got) = (vector(device, &[0, bad])?, &format!("got {bad}"));
            refuses_to_write(ops::Gather::slices(0), &[2, 4], &[&x, &picks], Index, &["take", "0..3", got]);
            refuses_to_write(
                ops::Gather::slices(0),
                &[2, 4],
                &[&device.pack(&x.t())?.t(), &picks],
                Index,
                &["0..3", got],
            );
            refuses_to_write(ops::Scatter::slices(0), &[3, 4], &[&picks, &new], Index, &["scatter", "0..3", got]);
            refuses_to_write(
                Rope(Pairing::Halves),
                &[2, 1, 4],
                &[&rows, &picks, &table, &table],
                Index,
                &["rope", "position", got],
            );
            refuses_to_write(CacheWrite::new(), &[3, 4], &[&new, &picks], Index, &["cache_write", "position", got]);

            let (q, length) = (rows.unsqueeze(1)?, View::scalar(&1));
            refuses_to_write(
                Attention::new().lengths(),
                &[2, 1, 1, 4],
                &[&q, &new, &new, &picks],
                Index,
                &["length", got],
            );
            let (pages, page_table) = (x.reshape([3, 1, 1, 4])?, picks.unsqueeze(1)?);
            let paged = [&*q, &pages, &pages, &length, &page_table];
            refuses_to_write(Attention::new().paged(), &[2, 1, 1, 4], &paged, Index, &["attention", "page", got]);
        }
        Ok(())
    })
}

#[test]
fn a_kv_cache_keeps_its_keys_if_the_values_are_refused() -> Result<()> {
    on_each_device(|device| {
        let mut cache = KvCache::new(device, DType::F32, [1, 1, 2, 1])?;
        let (key, too_wide) = (device.tensor(&[5.0f32], [1, 1])?, device.zeros(DType::F32, [1, 2])?);
        let written = cache.write(&device.stream()?, &key, &too_wide, &vector(device, &[0])?);
        assert_fails(written, Shape, &["cache_write", "width"]);
        let elsewhere = mock::open().0.zeros(DType::F32, [1, 1])?;
        let written = cache.write(&device.stream()?, &key, &elsewhere, &vector(device, &[0])?);
        assert_fails(written, ErrorKind::Device, &["cache_write", "values", "mock"]);
        assert_holds(cache.keys(), &[1, 1, 2, 1], &[0.0f32; 2]);
        Ok(())
    })
}

#[test]
fn a_bad_place() {
    assert_fails(Device::open("cpu:one"), Place, &["\"cpu:one\"", "device number"]);
    assert_fails(Device::open(""), Place, &["device name"]);
    assert_fails(Device::open("cpu:4096"), Place, &["cpu:4096", "POLYKERN_CPU_DEVICES"]);
    assert_fails(Device::open("reference:1"), Place, &["reference:1", "is 1"]);
    assert_fails(Device::open("abacus"), Place, &["abacus:0", "cpu, cuda, hip, opencl, reference", "register_backend"]);
    assert_fails(Device::open("mlu:0"), Place, &["mlu or cambricon"]);
}

//! What the tests share.

pub mod allocations;
pub mod child;
pub mod mock;
pub mod plain;

use std::fmt::Debug;
use std::sync::{LazyLock, Mutex, PoisonError};

use polykern::{DType, Device, Element, ErrorKind, Result, Tensor, TensorRef};

pub fn reference() -> Device {
    Device::open("reference").unwrap()
}

/// Runs `test` on the reference, and then on the CPU.
pub fn on_each_device(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    [reference(), Device::cpu()?].iter().try_for_each(|device| {
        println!("on {device}");
        test(device)
    })
}

/// As [`on_each_device`], and then on one whose memory the host cannot reach. That has room for one test at a time.
pub fn on_each_kind_of_device(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    static MOCK: LazyLock<Mutex<Device>> = LazyLock::new(|| Mutex::new(mock::open().0));
    on_each_device(&test)?;
    println!("on the mock");
    test(&MOCK.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Seeded multiples of 1/8 in `-2..=2`. Every float type holds them, and short sums of their products are exact in `f32`.
pub fn eighths(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f32::from(rng.i8(-16..=16)) / 8.0).collect()
}

/// A tensor of [`eighths`], and its values.
pub fn seeded(device: &Device, seed: u64, shape: &[usize]) -> Result<(Tensor, Vec<f64>)> {
    let values = eighths(seed, shape.iter().product());
    Ok((device.tensor(&values, shape)?, values.into_iter().map(f64::from).collect()))
}

pub fn vector<T: Element>(device: &Device, values: &[T]) -> Result<Tensor> {
    device.tensor(values, [values.len()])
}

/// The elements of a tensor of any real type.
pub fn floats(tensor: &TensorRef) -> Result<Vec<f64>> {
    polykern::cast(tensor, DType::F64)?.to_vec()
}

/// Asserts the shape, and values to the accuracy of a few `f32` operations. NaN and infinities must match.
#[track_caller]
pub fn assert_close(got: &TensorRef, shape: &[usize], expected: &[f64]) {
    assert_eq!(got.shape(), shape);
    let got = floats(got).unwrap();
    let close = |(&a, &b): (&f64, &f64)| {
        a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-5 * b.abs().clamp(0.5, 1e300)
    };
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(close), "got {got:?}\nexpected {expected:?}");
}

/// Asserts the type, the shape and the exact values.
#[track_caller]
pub fn assert_holds<T: Element>(got: &TensorRef, shape: &[usize], expected: &[T]) {
    assert_eq!((got.dtype(), got.shape()), (T::DTYPE, shape));
    assert_eq!(got.to_vec::<T>().unwrap(), expected);
}

/// Asserts an error of this kind, whose message has each of `words`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &[impl AsRef<str> + Debug]) {
    let Err(error) = result else { panic!("expected an error of kind {kind:?} about {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word.as_ref())), "expected {words:?} in: {error}");
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |outer, &len| {
        outer.iter().flat_map(|index| (0..len).map(move |i| [index, &[i][..]].concat())).collect()
    })
}

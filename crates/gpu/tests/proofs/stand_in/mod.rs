//! The unmodified CUDA path, on a stand-in for NVIDIA's libraries. `driver/stand_in.hpp` says what that models.

mod bad_input;
mod conformance;
mod discovery;
mod products;
mod runtime;
mod setup;
mod sparse;

use polykern::{Device, Result, Tensor};
use setup::Setup;

/// What the stand-in has done so far.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Counts {
    kernels: u64,
    graphs: u64,
    products: u64,
    compilations: u64,
    broken_rules: u64,
}

/// One of the stand-in's functions, as another library in the process would call it.
///
/// # Safety
/// `F` is its type.
unsafe fn function<F: Copy>(name: &str) -> F {
    // SAFETY: the caller's contract; the library is never unloaded.
    unsafe { *std::mem::ManuallyDrop::new(libloading::Library::new("libcuda.so.1").unwrap()).get(name).unwrap() }
}

fn counts() -> Counts {
    // SAFETY: it has this type.
    unsafe { function::<extern "C" fn() -> Counts>("stand_in_counts")() }
}

/// Adds two tensors on `device`, and checks the sum.
fn check_addition(device: &Device) -> Result<()> {
    let x = ramp(device, 100)?;
    assert_eq!(polykern::add(&x, &x)?.to_vec::<f32>()?, multiples(2.0, 100));
    Ok(())
}

fn multiples(of: f32, len: usize) -> Vec<f32> {
    (0..len).map(|i| of * i as f32).collect()
}

fn ramp(device: &Device, len: usize) -> Result<Tensor> {
    device.tensor(&multiples(1.0, len), [len])
}

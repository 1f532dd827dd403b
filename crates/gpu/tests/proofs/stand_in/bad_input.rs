//! Each way that a machine can be unfit gives a clear error, and leaves the CPU usable.

use polykern::{DType, Device, ErrorKind, Result};

use super::{Setup, check_addition, ramp};

fn check_error<T>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) -> Result<()> {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{error:?}");
    check_addition(&Device::cpu()?)
}

pub fn check_absent(phrases: &[&str]) -> Result<()> {
    assert_ne!(Device::best()?.place().name(), "cuda");
    check_error(Device::open("cuda"), ErrorKind::Place, phrases)
}

#[test]
fn an_old_driver() {
    Setup::new().set("STAND_IN_VERSION", "11080").run(|| check_absent(&["CUDA 11.8", "CUDA 12 or later"]));
}

#[test]
fn a_driver_that_does_not_start() {
    Setup::new().set("STAND_IN_START_STATUS", "803").run(|| check_absent(&["libcuda.so.1", "803", "nvidia-smi"]));
}

#[test]
fn a_driver_without_devices() {
    Setup::new().set("STAND_IN_DEVICES", "0").run(|| check_absent(&["the number of cuda devices is 0"]));
}

#[test]
fn no_such_device() {
    Setup::new().run(|| check_error(Device::open("cuda:2"), ErrorKind::Place, &["the number of cuda devices is 2"]));
}

#[test]
fn a_device_that_is_too_old_for_nvrtc() {
    Setup::new().set("STAND_IN_CAPABILITY", "61").run(|| check_absent(&["sm_61", "older"]));
}

#[test]
fn memory_runs_out() {
    Setup::new().run(|| {
        let device = Device::open("cuda")?;
        let phrases = ["allocate 2147483648 bytes", "CUDA_ERROR_OUT_OF_MEMORY"];
        check_error(device.zeros(DType::U8, [2 << 30]), ErrorKind::OutOfMemory, &phrases)?;
        check_error(device.pinned(DType::U8, [2 << 30]), ErrorKind::OutOfMemory, &phrases)?;
        check_addition(&device)
    });
}

#[test]
fn a_kernel_fails_to_compile() {
    Setup::new().set("STAND_IN_REFUSES_KERNELS", "1").point("POLYKERN_CACHE_DIR", "empty").run(|| {
        let x = ramp(&Device::open("cuda")?, 3)?;
        let phrases = ["the map kernel", "NVRTC_ERROR_COMPILATION", "this compiler refuses everything"];
        check_error(polykern::add(&x, &x), ErrorKind::Backend, &phrases)?;
        assert_eq!(x.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
        Ok(())
    });
}

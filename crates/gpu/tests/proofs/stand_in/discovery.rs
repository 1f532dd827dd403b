//! Where libraries are looked for, and where they are not.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use polykern::{Device, Result};
use polykern_gpu::vendor::Nvrtc;

use super::bad_input::check_absent;
use super::setup::NVRTC;
use super::{Setup, check_addition};

const IN_PIP: &str = "lib/python3.12/site-packages/nvidia/cu13/lib";

/// A driver and nothing else, as far as the environment can arrange that.
fn bare() -> Setup {
    Setup::driver_only().set("PATH", "")
}

fn check_found() -> Result<()> {
    assert_eq!(polykern::device_count("cuda")?, 2);
    Ok(())
}

#[test]
fn nvrtc_is_not_taken_from_the_working_directory() {
    let setup = bare().install(".", NVRTC).install("toolkit/lib", NVRTC).install(&format!("venv/{IN_PIP}"), NVRTC);
    setup.set("CUDA_PATH", "toolkit").set("VIRTUAL_ENV", "venv").run(|| {
        // The stand-in does not know `sm_120`, so a compiler that does is a real one.
        if Nvrtc::load(12..=13).and_then(|nvrtc| nvrtc.compiler(120)).is_ok_and(|rtc| rtc.target() == "sm_120") {
            crate::gate::skip("NVRTC is installed system-wide, so it cannot be made absent");
            return Ok(());
        }
        check_absent(&["NVRTC was not found", "libnvrtc.so.13 or libnvrtc.so.12", "pip install 'nvidia-cuda-nvrtc==13"])
    });
}

#[test]
fn nvrtc_is_found_in_a_toolkit_or_an_environment() {
    bare().install("toolkit/lib64", NVRTC).point("CUDA_HOME", "toolkit").run(check_found);
    bare().install(&format!("venv/{IN_PIP}"), NVRTC).point("VIRTUAL_ENV", "venv").run(check_found);
    bare().install(&format!("conda/{IN_PIP}"), NVRTC).point("CONDA_PREFIX", "conda").run(check_found);
}

#[test]
fn nvrtc_is_found_by_asking_python() {
    let setup = bare().install("site/nvidia/cuda_nvrtc/lib", "libnvrtc.so.12").point("PATH", ".");
    setup.set("STAND_IN_VERSION", "12040").run(|| {
        fs::write("python3", format!("#!/bin/sh\necho '{}/site'\n", env::current_dir().unwrap().display())).unwrap();
        fs::set_permissions("python3", fs::Permissions::from_mode(0o755)).unwrap();
        check_found()
    });
}

#[test]
fn a_device_that_is_newer_than_nvrtc_works() {
    Setup::new().set("STAND_IN_CAPABILITY", "120").run(|| {
        let device = Device::open("cuda")?;
        assert_eq!(device.info().instruction_set, "compute_100");
        check_addition(&device)
    });
}

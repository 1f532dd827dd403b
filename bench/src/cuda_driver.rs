//! The floor for the host cost of a launch: `cuLaunchKernel` on an empty kernel, with no Polykern in between.
//!
//! It is here rather than in a Python peer because a call through `ctypes` costs as much as the gap being measured.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use serde_json::json;

use crate::request::Request;
use crate::timing::Stopwatch;

/// It takes three addresses, as the addition that it is compared with does.
const EMPTY_KERNEL: &CStr = c".version 7.0
.target sm_70
.address_size 64
.visible .entry empty(.param .u64 y, .param .u64 a, .param .u64 b)
{
    ret;
}
";

const STREAM_NON_BLOCKING: c_uint = 1;

type Handle = *mut c_void;
/// The function, the grid, the block, bytes of shared memory, the stream, the arguments and extra options.
#[rustfmt::skip]
type Launch = unsafe extern "C" fn(
    Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle, *mut Handle,
) -> c_int;

fn check(call: &str, status: c_int) -> Result<()> {
    ensure!(status == 0, "{call} failed with CUDA error {status}");
    Ok(())
}

/// Looks a function up and calls it. Each argument comes with its C type.
macro_rules! call {
    ($driver:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        check($name, $driver.get::<unsafe extern "C" fn($($type),*) -> c_int>($name.as_bytes())?($($argument),*))
    };
}

/// Answers the request to prepare, then each request to time, on the GPU numbered `index`.
pub fn run(index: &str, case: &Request) -> Result<()> {
    // SAFETY: NVIDIA's driver is made to be loaded at run time.
    let driver = unsafe { Library::new("libcuda.so.1") }.context("cannot load libcuda.so.1")?;
    // The driver starts threads, so it must never be unloaded.
    let driver = &*Box::leak(Box::new(driver));
    let [mut context, mut module, mut function, mut stream]: [Handle; 4] = [null_mut(); 4];
    let mut device = 0;
    // SAFETY: the signatures are those of `cuda.h`, and each pointer is to a local or to a terminated string.
    let launch = unsafe {
        call!(driver, "cuInit", 0 => c_uint)?;
        call!(driver, "cuDeviceGet", &mut device => *mut c_int, index.parse()? => c_int)?;
        call!(driver, "cuDevicePrimaryCtxRetain", &mut context => *mut Handle, device => c_int)?;
        call!(driver, "cuCtxSetCurrent", context => Handle)?;
        call!(driver, "cuModuleLoadData", &mut module => *mut Handle, EMPTY_KERNEL.as_ptr() => *const c_char)?;
        let name = c"empty".as_ptr();
        call!(driver, "cuModuleGetFunction", &mut function => *mut Handle, module => Handle, name => *const c_char)?;
        call!(driver, "cuStreamCreate", &mut stream => *mut Handle, STREAM_NON_BLOCKING => c_uint)?;
        *driver.get::<Launch>(b"cuLaunchKernel".as_slice())?
    };
    println!("{}", json!({ "kernel": "cuLaunchKernel of an empty kernel" }));

    let mut address = 0u64;
    let mut arguments: [Handle; 3] = [(&raw mut address).cast(); 3];
    let arguments = arguments.as_mut_ptr();
    // SAFETY: the handles are live, and the three arguments point to a `u64` that the kernel never follows.
    let queue =
        || check("cuLaunchKernel", unsafe { launch(function, 1, 1, 1, 32, 1, 1, 0, stream, arguments, null_mut()) });
    // SAFETY: the signature is that of `cuda.h`, and the stream is live.
    let wait = || unsafe { call!(driver, "cuStreamSynchronize", stream => Handle) };
    while let Some(stopwatch) = Stopwatch::for_next_turn(case)? {
        println!("{}", json!({ "seconds": stopwatch.median(queue, wait)? }));
    }
    Ok(())
}

//! Polykern's contestant in `cargo xtask compare`. It uses only the public API, and speaks the protocol that
//! `bench/README.md` describes.

mod contest;
mod cuda_driver;
mod dense;
mod files;
mod request;
mod sparse;
mod timing;

use std::env;

use anyhow::{Result, bail};
use polykern::Device;
use serde_json::{Value, json};

use request::serve;

fn main() -> Result<()> {
    match Vec::from_iter(env::args().skip(1)).as_slice() {
        [] => {
            let device = Device::best()?;
            serve(|request| match request.command() {
                "prepare" if request.text("suite")? == "sparse" => Ok(outcome(sparse::run(&device, request))),
                "prepare" => Ok(outcome(dense::run(&device, request))),
                "describe" => Ok(json!(format!("{device} ({})", device.info().name))),
                "ceilings" => Ok(ceilings(&device)),
                unknown => bail!("unknown command {unknown}"),
            })
        }
        [role, index] if role == "cuda-driver" => serve(|request| Ok(outcome(cuda_driver::run(index, request)))),
        _ => bail!("expected no arguments, or `cuda-driver INDEX`"),
    }
}

/// A case that runs answers its own requests, and returns when it is told to release its memory.
fn outcome(case: Result<()>) -> Value {
    case.map_or_else(|error| json!({ "declined": format!("{error:#}") }), |()| json!({}))
}

/// Null if the device cannot measure them, which leaves the shares out but not the ratios.
fn ceilings(device: &Device) -> Value {
    let measured = device.ceilings().inspect_err(|error| eprintln!("no ceilings: {error}"));
    measured.map_or(Value::Null, |ceilings| {
        json!({
            "f64_flops": ceilings.f64_flops,
            "f32_flops": ceilings.f32_flops,
            "bf16_flops": ceilings.bf16_flops,
            "read_bandwidth": ceilings.read_bandwidth,
            "copy_bandwidth": ceilings.copy_bandwidth,
        })
    })
}

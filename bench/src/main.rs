//! Polykern's contestant in `cargo xtask compare`. It uses only the public API, and speaks the protocol that
//! `bench/README.md` describes.

mod contest;
mod dense;
mod request;
mod timing;

use anyhow::{Result, bail};
use polykern::Device;
use serde_json::{Value, json};

use request::Request;

fn main() -> Result<()> {
    let device = Device::best()?;
    while let Some(request) = Request::read()? {
        let reply = match request.command() {
            // A case that runs answers its own requests, and returns when it is told to release its memory.
            "prepare" => match dense::run(&device, &request) {
                Ok(()) => json!({}),
                Err(error) => json!({ "declined": format!("{error:#}") }),
            },
            "release" => json!({}),
            "ceilings" => ceilings(&device),
            unknown => bail!("unknown command {unknown}"),
        };
        println!("{reply}");
    }
    Ok(())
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

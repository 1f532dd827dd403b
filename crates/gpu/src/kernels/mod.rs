//! The kernels.
use crate::{GpuDriver, launch::Steps, vendor::Traits};
use polykern_core::{Result, backend::Ceilings, error, primitive::Primitive};
pub const PRELUDE: &str = "";
pub fn device_macros(_: &Traits) -> String {
    String::new()
}
pub fn plan(_: &GpuDriver, _: &Primitive) -> Result<Steps> {
    Err(error!(Unsupported, "no kernel"))
}
pub fn ceilings(_: &GpuDriver) -> Result<Ceilings> {
    Err(error!(Unsupported, "no kernel"))
}

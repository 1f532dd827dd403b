//! Sparse matrices and vectors. Most values are eighths, so that results are exact in every type.

mod algebra;
mod bad_input;
mod banded;
mod borrowing;
mod convert;
mod direct;
mod ordering;
mod plans;
mod products;
mod reported;
mod update;
mod values;
mod vector;

use polykern::{DType, Device, Result};

use crate::support::on_each_kind_of_device;
use crate::support::plain::FIELDS;

/// Runs `test` with each type of value on each kind of device.
fn everywhere(test: impl Fn(&Device, DType) -> Result<()>) -> Result<()> {
    on_each_kind_of_device(|device| FIELDS.into_iter().try_for_each(|dtype| test(device, dtype)))
}

//! The one list of cases that every device must pass. `polykern check` and the tests both run it.
//!
//! ```
//! use polykern::Device;
//!
//! let device = Device::open("reference")?;
//! for case in polykern_conformance::cases().iter().filter(|case| case.name().starts_with("rope/bf16/")) {
//!     case.check(&device)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A case makes one call on the device and on the reference, with the same data, which its name seeds. Then:
//! - data movement must keep every bit, and integers, casts and single arithmetic operations must be exact;
//! - any other result must lie within its operator's error bound, worked out for each element;
//! - NaN and infinities must be where the reference has them;
//! - the sentinels around and between an output's elements must be untouched, and so must the inputs;
//! - the NaN around and between an input's elements must have had no effect.
//!
//! Only the public API of `polykern` is used, and the host need not be able to address the device's memory.

mod array;
mod bounded;
mod case;
mod cases;
mod data;
mod failure;
mod job;
mod judge;
mod layout;
mod oracle;
mod placed;
mod precision;
mod problem;

pub use case::{Bits, Case, Trial};
pub use cases::{cases, random_case};
pub use failure::Failure;

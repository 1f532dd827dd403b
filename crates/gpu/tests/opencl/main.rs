//! The back end on a real OpenCL implementation, which without a GPU is PoCL.
//!
//! A test that lacks a device says that it was skipped. `POLYKERN_REQUIRE_PROOFS=1` makes that a failure, and also runs
//! the conformance list, which takes minutes because each kernel has to be compiled.

#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod driver;
mod faults;
mod harness;
mod sparse;

//! Tests of the public API, in one binary to keep the build short.
//!
//! The conformance list compares devices with the reference, which shares their lowering and so cannot judge it. The
//! expected values here are literals or come from plain loops.

mod bad_input;
mod market;
mod operators;
mod runtime;
mod solve;
mod sparse;
mod support;
mod views;

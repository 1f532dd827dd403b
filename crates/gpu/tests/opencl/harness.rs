//! Running a test in processes of its own. The environment is read once and shared by all threads, and PoCL compiles
//! under one lock for each process.

use std::env;
use std::io::{self, Write};
use std::process::Command;

use polykern::{Device, Result};

use crate::common::fallback::Fallback;

/// Tells a child which part of its test to run.
const PART: &str = "OPENCL_TEST_PART";

fn proofs_are_required() -> bool {
    env::var_os("POLYKERN_REQUIRE_PROOFS").is_some_and(|value| !value.is_empty() && value != "0")
}

/// The name of the test that the closure `F` is written in.
fn test_of<F>() -> &'static str {
    std::any::type_name::<F>().split_once("::").unwrap().1.trim_end_matches("::{{closure}}")
}

fn skip<F>(reason: impl std::fmt::Display) {
    assert!(!proofs_are_required(), "{} cannot be skipped: {reason}", test_of::<F>());
    // Unlike `eprintln!`, this is not swallowed by the test runner.
    _ = writeln!(io::stderr(), "SKIPPED opencl {}: {reason}", test_of::<F>());
}

/// Runs `body` on each number below `parts`, in as many processes at once. They have two PoCL devices.
/// A child runs the calling test again, so `F` must be a closure written in that test.
fn in_children<F>(parts: usize, fallback: Fallback, body: impl FnOnce(usize) -> Result<()>) {
    if let Ok(part) = env::var(PART) {
        body(part.parse().unwrap()).unwrap();
        return println!("finished part {part}");
    }
    let run = |part: usize| {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", test_of::<F>(), "--nocapture"]).env(PART, part.to_string());
        child.env("POCL_DEVICES", "pthread pthread").env_remove("POLYKERN_DEVICE");
        fallback.apply(&mut child);
        let output = child.output().unwrap();
        _ = io::stderr().write_all(&output.stderr);
        fallback.check(&String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains("finished part"), "{}:\n{printed}", output.status);
    };
    std::thread::scope(|scope| (0..parts).for_each(|part| _ = scope.spawn(move || run(part))));
}

/// Runs `body` in a process that has not touched OpenCL yet.
pub fn in_new_process<F: FnOnce() -> Result<()>>(body: F) {
    in_children::<F>(1, Fallback::DENIED, |_| body());
}

/// Runs `body` on `opencl:INDEX`, with fallback denied.
pub fn on_device<F: FnOnce(&Device) -> Result<()>>(index: usize, body: F) {
    in_children::<F>(1, Fallback::DENIED, |_| open::<F>(index).map_or(Ok(()), |device| body(&device)));
}

/// As [`on_device`] for a slow test, whose `parts` run at once.
pub fn prove<F: FnOnce(&Device, usize) -> Result<()>>(index: usize, parts: usize, fallback: Fallback, body: F) {
    if !proofs_are_required() {
        return skip::<F>("it is slow, and runs only with POLYKERN_REQUIRE_PROOFS=1");
    }
    in_children::<F>(parts, fallback, |part| open::<F>(index).map_or(Ok(()), |device| body(&device, part)));
}

fn open<F>(index: usize) -> Option<Device> {
    Device::open(&format!("opencl:{index}")).map_err(skip::<F>).ok()
}

//! What can be shown of the CUDA and HIP back ends without a GPU.
//!
//! `.ci/run gpu` installs the tools and runs these with `POLYKERN_REQUIRE_PROOFS=1`, which makes a missing tool a
//! failure. Without that variable the slow proofs are skipped, and so are those whose tool is missing; each says so.
//! `POLYKERN_ALL_CASES=1` runs the whole conformance list on the stand-in driver.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[path = "../common/mod.rs"]
mod common;
mod compile;
mod gate;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod stand_in;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[test]
fn stand_in() {
    gate::skip("the stand-in CUDA driver needs Linux on x86-64");
}

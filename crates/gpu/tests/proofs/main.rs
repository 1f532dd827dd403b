//! What can be shown of the CUDA and HIP back ends without a GPU.
//!
//! ```sh
//! eval "$(.ci/run gpu)"
//! POLYKERN_REQUIRE_PROOFS=1 cargo test --package polykern-gpu --test proofs
//! ```
//!
//! Without that variable the slow proofs are skipped, and so are those whose tool is missing; each says so. With it, a
//! missing tool is a failure. `POLYKERN_ALL_CASES=1` runs the whole conformance list on the stand-in driver.

mod compile;
mod gate;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod stand_in;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[test]
fn stand_in() {
    gate::skip("the stand-in CUDA driver needs Linux on x86-64");
}

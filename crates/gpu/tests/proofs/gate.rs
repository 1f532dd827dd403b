//! Which proofs run, and saying so of those that do not.

use std::fmt::Display;
use std::io::Write;

const REQUIRE: &str = "POLYKERN_REQUIRE_PROOFS";

pub fn is_on(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Says that the calling test proves nothing, or fails it if proofs are required.
pub fn skip(why: impl Display) {
    assert!(!is_on(REQUIRE), "{REQUIRE} is set, but {why}");
    let line = format!("skipped {}: {why}\n", std::thread::current().name().unwrap_or("a proof"));
    // The harness would hide what `eprintln!` writes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether the calling test, which is slow, should run.
pub fn runs_slow_proofs() -> bool {
    if !is_on(REQUIRE) {
        skip(format_args!("it is slow; set {REQUIRE}=1 to run it"));
    }
    is_on(REQUIRE)
}

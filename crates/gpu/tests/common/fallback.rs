//! Letting a child process fall back to the CPU for some primitives alone. Each fallback leaves a warning that names
//! its primitive.

use std::process::Command;

/// The names of the primitives that may fall back.
#[derive(Clone, Copy, PartialEq)]
pub struct Fallback(&'static [&'static str]);

impl Fallback {
    pub const DENIED: Self = Self(&[]);
    /// What it takes to set up IC(0) or ILU(0).
    pub const FOR_FACTORS: Self = Self(&["convert", "arrange", "incomplete factorisation"]);
    /// All that has no kernel.
    pub const AS_DOCUMENTED: Self =
        Self(&["convert", "arrange", "sparse sum", "sparse matmul", "incomplete factorisation", "banded solve"]);

    pub fn apply(self, child: &mut Command) {
        child.env("POLYKERN_FALLBACK", if self.0.is_empty() { "deny" } else { "warn" }).env("POLYKERN_LOG", "warn");
    }

    /// Checks what the child wrote to standard error.
    pub fn check(self, log: &str) {
        for warning in log.lines().filter(|line| line.ends_with("it runs on the CPU, through copies")) {
            assert!(self.0.iter().any(|name| warning.contains(&format!(" declined {name} ("))), "{warning}");
        }
    }
}

#[test]
#[should_panic(expected = "declined sparse product")]
fn a_fallback_that_is_not_listed_fails_its_test() {
    let warning = |name| format!("polykern: cuda:0 declined {name} (why); it runs on the CPU, through copies\n");
    Fallback::FOR_FACTORS.check(&["convert", "sparse product"].map(warning).concat());
}

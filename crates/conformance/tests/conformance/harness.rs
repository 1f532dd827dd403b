//! The harness must fail a device that is wrong, and pass one that is right.

use std::collections::HashSet;
use std::sync::LazyLock;

use polykern::Device;
use polykern_conformance::{Case, Failure, cases};

use crate::faulty::Fault;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(cases);

/// One ordinary `f32` case of each family that computes.
const COMPUTING: [&str; 8] = [
    "map/f32/swiglu/33",
    "reduce/f32/sum/3x100/axes-1",
    "matmul/f32/contiguous/4x4x4",
    "normalize/f32/rms/3x100/weight",
    "softmax/f32/3x100",
    "rope/f32/halves/1x3x2x2",
    "attention/f32/contiguous/1x2x1x24/keys-1x2/causal",
    "cast/f32/bf16/padded",
];
/// Likewise for linear algebra. Their kernels also write arrays of their own, so only faults within those are safe.
const SOLVING: [&str; 6] = [
    "update/f32/cg-turn/37",
    "banded/f32/3/21x30x1/dominant",
    "sparse-product/f32/i32/scattered-37x53-40/csr/columns-8",
    "sparse-sample/f32/i32/scattered-37x53-20/csr/depth-8",
    "sparse-solve/f32/i32/near-53-20/csr/lower/columns-8",
    "sparse-factor/f32/i32/cube-4x5x9/csr/lu",
];
const BAD_INDEX: &str = "gather/f32/slices/9x5/axis-0/by-i64-23/bad-index-9";

fn failure(name: &str, fault: Fault) -> Failure {
    let case = CASES.iter().find(|case| case.name() == name).unwrap_or_else(|| panic!("no case is called {name}"));
    case.check(&fault.device()).expect_err(name)
}

#[test]
fn names_are_unique_and_need_no_quoting() {
    let mut seen = HashSet::new();
    let repeated = Vec::from_iter(CASES.iter().filter(|case| !seen.insert(case.name())));
    assert!(repeated.is_empty(), "{repeated:#?}");
    for case in CASES.iter() {
        assert!(case.name().chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '/' | '-' | '.')), "{case:?}");
    }
}

#[test]
fn a_slightly_wrong_value_is_caught() {
    for name in COMPUTING[..7].iter().chain(&SOLVING) {
        assert!(matches!(failure(name, Fault::SlightlyOff), Failure::WrongValue(_)), "{name}");
    }
}

#[test]
fn a_kernel_that_does_nothing_is_caught() {
    let others = ["copy/u8/contiguous-to-contiguous/77", "map/bool/and/edges", "sample/f32/one-row"];
    for name in COMPUTING.into_iter().chain(others) {
        assert!(matches!(failure(name, Fault::DoesNothing), Failure::WrongValue(_)), "{name}");
    }
}

#[test]
fn writes_around_between_and_into_the_wrong_elements_are_caught() {
    for name in COMPUTING {
        assert!(matches!(failure(name, Fault::WritesBefore), Failure::StrayWrite(_)), "{name}");
        assert!(matches!(failure(name, Fault::WritesInput), Failure::StrayWrite(_)), "{name}");
    }
    let between = failure("copy/f32/contiguous-to-strided/2x19x37", Fault::WritesNext).to_string();
    assert_eq!(between, "stray write: 0.0 at 1 elements from the start of output 0; 1 in all");
}

#[test]
fn using_what_lies_outside_an_input_is_caught() {
    for name in COMPUTING {
        assert!(matches!(failure(name, Fault::ReadsBefore), Failure::WrongValue(_)), "{name}");
    }
}

#[test]
fn a_missing_or_late_error_is_caught() {
    assert!(matches!(failure(BAD_INDEX, Fault::Silent), Failure::MissingError(_)));
    assert!(matches!(failure(BAD_INDEX, Fault::ReportsLate), Failure::StrayWrite(_)));
}

#[test]
fn a_panic_becomes_a_failure() {
    assert_eq!(failure(COMPUTING[0], Fault::Panics).to_string(), "panic: a fault on purpose");
}

#[test]
fn a_device_with_memory_of_its_own_passes_with_the_bits_of_the_reference() {
    let (device, reference) = (Fault::OwnMemory.device(), Device::open("reference").unwrap());
    for case in CASES.iter().filter(|case| !case.is_heavy()).step_by(53) {
        let trial = case.prepare().unwrap();
        let bits = trial.check(&device).unwrap_or_else(|failure| panic!("{case:?}: {failure}"));
        assert!(bits == trial.bits(&reference).unwrap(), "{case:?}");
    }
}

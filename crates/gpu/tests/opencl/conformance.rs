//! The conformance list.

use polykern::{Device, Result};
use polykern_conformance::{Case, cases};

use crate::common::fallback::Fallback;
use crate::harness::prove;

fn check_all<'a>(device: &Device, cases: impl Iterator<Item = &'a Case>) -> Result<()> {
    let outcomes: Vec<_> =
        cases.map(|case| case.check(device).inspect_err(|failure| eprintln!("FAILED {case:?}: {failure}"))).collect();
    let (count, failed) = (outcomes.len(), outcomes.iter().filter(|outcome| outcome.is_err()).count());
    eprintln!("{device}: {} cases passed, {failed} failed", count - failed);
    assert!(count > 0 && failed == 0);
    Ok(())
}

#[test]
fn the_first_device_passes_every_case() {
    const PROCESSES: usize = 2;
    // Neighbouring cases tend to share a kernel, which only one of the processes should have to compile.
    const RUN: usize = 32;
    prove(0, PROCESSES, Fallback::AS_DOCUMENTED, |device, part| {
        check_all(device, cases().chunks(RUN).skip(part).step_by(PROCESSES).flatten())
    });
}

#[test]
fn the_second_device_passes_a_sample_of_each_family() {
    prove(1, 1, Fallback::AS_DOCUMENTED, |device, _| {
        let cases = Vec::from_iter(cases().iter().filter(|case| !case.is_heavy()).cloned());
        let families = cases.chunk_by(|a, b| a.family() == b.family());
        check_all(device, families.flat_map(|family| family.iter().step_by(family.len().div_ceil(4))))
    });
}

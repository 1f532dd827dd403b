//! Every case, at every instruction-set level that this machine has and at 1, 2 and 3 threads.
//!
//! There is a test for each family. `-- --skip heavy` leaves out the cases that an emulator would take too long over.

use polykern::{CpuOptions, Device, Isa};
use polykern_conformance::{Case, cases, random_case};

/// The devices of one instruction set, which must agree bit for bit.
struct Level {
    isa: Isa,
    /// With 1, 2 and 3 threads.
    devices: [Device; 3],
}

impl Level {
    fn new(isa: Isa) -> Self {
        let device = |threads| Device::cpu_with(CpuOptions { threads: Some(threads), isa: Some(isa) }).unwrap();
        Self { isa, devices: [1, 2, 3].map(device) }
    }

    fn check(&self, trial: &polykern_conformance::Trial) -> Result<(), Box<dyn std::error::Error>> {
        let alone = trial.check(&self.devices[0])?;
        for (device, threads) in self.devices[1..].iter().zip(2..) {
            if trial.bits(device).map_err(|failure| format!("at {threads} threads, {failure}"))? != alone {
                return Err(format!("the bits at {threads} threads differ from those at 1").into());
            }
        }
        Ok(())
    }
}

fn check_all(cases: impl IntoIterator<Item = Case>) {
    // Each test has devices of its own, since a device that is busy with another caller may not use all its threads.
    let levels = Vec::from_iter(Isa::available().into_iter().map(Level::new));
    let (mut count, mut failures) = (0, Vec::new());
    for case in cases {
        let trial = case.prepare().unwrap_or_else(|failure| panic!("{case:?} on the reference: {failure}"));
        for level in &levels {
            failures.extend(level.check(&trial).err().map(|why| format!("{case:?} with {}: {why}", level.isa.name())));
            count += 1;
        }
    }
    assert!(count > 0, "no case was run");
    assert!(
        failures.is_empty(),
        "{} of {count} failed:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
}

macro_rules! families {
    ($($family:ident),+) => {
        $(#[test]
        fn $family() {
            let family = stringify!($family).replace('_', "-");
            check_all(cases().into_iter().filter(|case| case.family() == family && !case.is_heavy()));
        })+

        #[test]
        fn every_family_has_a_test() {
            let tested = [$(stringify!($family).replace('_', "-")),+];
            assert!(cases().iter().all(|case| tested.iter().any(|family| family == case.family())));
        }
    };
}

families! {
    copy, cast, map, reduce, gather, scatter, matmul, normalize, softmax, rope, sample, cache_write, attention, update,
    banded, sparse_product, sparse_sample, sparse_softmax, sparse_diagonal, sparse_sum, sparse_matmul, sparse_convert,
    sparse_sort, sparse_solve, sparse_factor
}

#[test]
fn heavy() {
    check_all(cases().into_iter().filter(Case::is_heavy));
}

/// Work is cut up differently for each number of threads, and the more there are, the smaller the parts.
#[test]
fn many_threads_give_the_same_bits() {
    let devices = [1, 7, 64].map(|threads| Device::cpu_with(CpuOptions { threads: Some(threads), isa: None }).unwrap());
    for case in cases().into_iter().filter(|case| !case.is_heavy()).step_by(7) {
        let trial = case.prepare().unwrap();
        let [alone, shared @ ..] = devices.each_ref().map(|device| trial.bits(device).unwrap());
        assert!(shared.iter().all(|bits| *bits == alone), "{case:?}");
    }
}

#[test]
fn random() {
    check_all((0..4400).map(random_case));
}

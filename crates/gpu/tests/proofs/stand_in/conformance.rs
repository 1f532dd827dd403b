//! A sample of each family of the conformance list, with warp shuffles.

use std::collections::BTreeSet;

use polykern::Device;
use polykern_conformance::{Case, cases};

use super::{Setup, counts};
use crate::common::fallback::Fallback;
use crate::gate;

/// Checks about `sample` cases, evenly spread, or all of them if `POLYKERN_ALL_CASES` is set.
fn check_family(setup: Setup, fallback: Fallback, family: &str, sample: usize) {
    if !gate::runs_slow_proofs() {
        return;
    }
    setup.allow(fallback).run(|| {
        let devices = [Device::open("cuda:0")?, Device::open("cuda:1")?];
        let all = Vec::from_iter(cases().into_iter().filter(|case| case.family() == family));
        let chosen = if gate::is_on("POLYKERN_ALL_CASES") { all } else { spread(all, sample) };
        let mut failures = Vec::new();
        for (case, device) in chosen.iter().zip(devices.iter().cycle()) {
            // A kernel that strays ends the process, and then this line says which.
            println!("{case:?}");
            failures.extend(case.check(device).err().map(|failure| format!("{case:?}: {failure}")));
        }
        let (failed, all) = (failures.len(), chosen.len());
        assert!(failed == 0, "{failed} of {all} failed:\n{}", failures[..failed.min(20)].join("\n"));
        assert!(all > 0 && (counts().kernels > 0 || fallback != Fallback::DENIED));
        println!("{all} cases passed: {:?}", counts());
        Ok(())
    });
}

/// Steps of the golden ratio never fall in step with the loops that make the list.
fn spread(mut all: Vec<Case>, sample: usize) -> Vec<Case> {
    all.retain(|case| !case.is_heavy());
    let places = (0..sample).map(|step| ((step as f64 * 0.618_033_988_749_895).fract() * all.len() as f64) as usize);
    BTreeSet::from_iter(places).into_iter().map(|place| all[place].clone()).collect()
}

macro_rules! families {
    ($($fallback:ident: $($family:ident $sample:literal),+;)+) => {
        $($(#[test]
        fn $family() {
            check_family(Setup::new(), Fallback::$fallback, &stringify!($family).replace('_', "-"), $sample);
        })+)+

        #[test]
        fn every_family_has_a_test() {
            let tested = [$($(stringify!($family).replace('_', "-")),+),+];
            assert!(cases().iter().all(|case| tested.iter().any(|family| family == case.family())));
        }
    };
}

// Time goes into compiling, so families that need few kernels get more cases.
families!(
    DENIED: copy 100, cast 25, map 80, reduce 100, gather 100, scatter 50, matmul 300, normalize 300, softmax 300,
    rope 300, sample 100, cache_write 100, attention 500, update 30;
    AS_DOCUMENTED: sparse_product 100, sparse_solve 60, sparse_sample 40, sparse_softmax 40, sparse_diagonal 30,
    sparse_convert 15, sparse_sort 5, sparse_sum 5, sparse_matmul 5, sparse_factor 10, banded 5;
);

#[test]
fn matmul_where_cublaslt_has_no_algorithm() {
    check_family(Setup::new().set("STAND_IN_HAS_NO_ALGORITHMS", "1"), Fallback::DENIED, "matmul", 40);
}

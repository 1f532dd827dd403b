//! The one list of sparse cases for a GPU. They need no files, so that they can run from the kit.

use crate::compare::dense::cases::family;
use crate::compare::sparse::case::Case;
use crate::compare::sparse::case::Operation::{CgSteps, LowerSolve, Product, SampledProduct};
use crate::compare::sparse::matrices::Coefficients::{Symmetric, Unsymmetric};
use crate::compare::sparse::matrices::{Graph, Source, Stencil};

/// As CSR these many entries take 240 MB, several times a GPU's cache.
const ENTRIES: usize = 20_000_000;
const SMALL_ENTRIES: usize = 100_000;

pub fn all(seed: u64, small: bool) -> Vec<Case> {
    let entries = if small { SMALL_ENTRIES } else { ENTRIES };
    let short_rows = Source::from(Stencil::draw(seed, 7, 1, Symmetric, entries));
    let long_rows = Source::from(Stencil::draw(seed, 27, 1, Unsymmetric, entries));
    let skewed = Source::from(Graph::draw(seed, 24, entries));
    let product = |width| Product { width, planned: true };
    let cases = [
        ("sparse-spmv-regular", product(1), short_rows),
        ("sparse-spmv-regular", product(1), long_rows),
        ("sparse-spmv-skewed", product(1), skewed),
        ("sparse-spmm", product(16), long_rows),
        ("sparse-spmm", product(33), skewed),
        ("sparse-sddmm", SampledProduct { width: 32 }, skewed),
        ("sparse-trsv", LowerSolve, long_rows),
        ("sparse-cg", CgSteps { iterations: 50 }, short_rows),
    ];
    cases.map(|(name, operation, source)| Case::new(family(name, 0.9), operation, source)).to_vec()
}

//! The one list of sparse cases: real files, and matrices whose sizes, values and labels are drawn from the seed.

use super::case::Method::{self, Bicgstab, Cg, Gmres};
use super::case::{Case, Operation, Preconditioner};
use super::matrices::Coefficients::{Constant, Symmetric, Unsymmetric};
use super::matrices::Source::{self, File};
use super::matrices::{GZIP_FILE, Graph, PLAIN_FILE, Stencil};
use crate::compare::dense::case::Family;
use crate::compare::dense::cases::family;
use crate::compare::random::Random;
use crate::record::Target;

const MILLION: usize = 1_000_000;
/// As CSR, these many entries take 240 MB.
const LARGE: usize = 20 * MILLION;
/// 120 MB, for operations that take many passes or have large operands.
const MEDIUM: usize = 10 * MILLION;
/// For the square, which is up to five times larger, and for text.
const MODEST: usize = 3 * MILLION;

const SPMV: Operation = Operation::Product { width: 1, planned: true };

const REAL_FILES: [&str; 14] = [
    "Dubcova1",
    "bcsstk13",
    "bcsstk33",
    "fidap007",
    "memplus",
    "rajat01",
    "bips98_606",
    "cryg2500",
    "Groebner_id2003_aug",
    "n1024-l1",
    "ca-GrQc",
    "web-sk-2005",
    "luxembourg_osm",
    "fe_4elt2",
];

const fn on_average(name: &'static str, ratio: f64, floor: Option<f64>) -> Family {
    Family { name, target: Target::Mean { ratio, floor } }
}

pub fn all(seed: u64) -> Vec<Case> {
    [vector_products, matrix_products, triangular_solves, factorisations, conversions, solves, reading, scaling]
        .into_iter()
        .flat_map(|cases| cases(seed))
        .collect()
}

fn each(family: Family, operation: Operation, sources: impl IntoIterator<Item = impl Into<Source>>) -> Vec<Case> {
    sources.into_iter().map(|source| Case::new(family, operation, source.into())).collect()
}

fn tiled(file: &'static str, entries: usize) -> Source {
    Source::Tiled { file, entries, symmetric: false }
}

fn tiled_symmetric(file: &'static str, entries: usize) -> Source {
    Source::Tiled { file, entries, symmetric: true }
}

fn vector_products(seed: u64) -> Vec<Case> {
    let stencil = |points, coefficients| Stencil::draw(seed, points, 1, coefficients, LARGE);
    let blocks = |points, block, coefficients| Stencil::draw(seed, points, block, coefficients, LARGE);
    let graph = Graph::draw(seed, 11, LARGE);
    let symmetric = [
        stencil(5, Symmetric),
        stencil(7, Symmetric),
        stencil(27, Symmetric),
        blocks(9, 2, Symmetric),
        blocks(27, 3, Symmetric),
        blocks(27, 3, Symmetric).relabelled(),
        blocks(7, 6, Symmetric).relabelled(),
    ];
    let graphs = [graph, Graph::draw(seed, 24, LARGE), Graph::draw(seed, 7, LARGE).laplacian()];
    let unsymmetric = [stencil(7, Unsymmetric), stencil(27, Unsymmetric), blocks(27, 3, Unsymmetric)].map(Source::from);
    let tilings = ["Dubcova1", "bcsstk13", "memplus", "luxembourg_osm"].map(|file| tiled(file, LARGE));
    let others = REAL_FILES.map(File).into_iter().chain(tilings).chain(unsymmetric);
    let unplanned = ["Dubcova1", "bcsstk13", "memplus", "web-sk-2005"].map(File).into_iter();
    let unplanned = unplanned.chain([tilings[2], graph.into()]).chain(unsymmetric);
    [
        each(family("spmv-constant", 4.0), SPMV, [5, 9, 7, 27].map(|points| stencil(points, Constant))),
        each(on_average("spmv-symmetric", 2.0, None), SPMV, symmetric),
        each(family("spmv-graph", 1.5), SPMV, graphs),
        each(on_average("spmv-other", 1.1, Some(0.9)), SPMV, others),
        each(family("spmv-unplanned", 0.9), Operation::Product { width: 1, planned: false }, unplanned),
    ]
    .concat()
}

fn matrix_products(seed: u64) -> Vec<Case> {
    let mut random = Random::new(seed, "spmm");
    let mut odd = |range| random.within(range) | 1;
    let widths_and_sources = [
        (8, File("Dubcova1")),
        (16, File("Dubcova1")),
        (odd(32..64), File("Dubcova1")),
        (16, File("bcsstk13")),
        (64, File("bcsstk33")),
        (odd(8..16), File("memplus")),
        (32, File("ca-GrQc")),
        (odd(16..32), File("web-sk-2005")),
        (8, Stencil::draw(seed, 7, 1, Symmetric, MEDIUM).into()),
        (16, Stencil::draw(seed, 27, 1, Unsymmetric, MEDIUM).into()),
        (odd(16..32), Stencil::draw(seed, 27, 3, Symmetric, MEDIUM).into()),
        (64, tiled("bcsstk13", MEDIUM)),
        (16, Graph::draw(seed, 11, MEDIUM).into()),
        (odd(32..48), Graph::draw(seed, 24, MEDIUM).into()),
    ];
    let case =
        |(width, source)| Case::new(on_average("spmm", 1.8, None), Operation::Product { width, planned: true }, source);
    widths_and_sources.map(case).to_vec()
}

fn triangular_solves(seed: u64) -> Vec<Case> {
    let stencils = [(5, Symmetric), (7, Symmetric), (27, Symmetric), (7, Constant)];
    let stencils = stencils.map(|(points, coefficients)| Stencil::draw(seed, points, 1, coefficients, LARGE));
    let others = [
        File("Dubcova1"),
        File("bcsstk13"),
        File("bcsstk10"),
        File("memplus"),
        tiled("Dubcova1", LARGE),
        Stencil::draw(seed, 27, 3, Symmetric, LARGE).into(),
        Graph::draw(seed, 7, LARGE).laplacian().into(),
    ];
    [
        each(family("trsv-stencil", 2.0), Operation::LowerSolve, stencils),
        each(family("trsv-other", 1.2), Operation::LowerSolve, others),
    ]
    .concat()
}

fn factorisations(seed: u64) -> Vec<Case> {
    let stencils = |coefficients| {
        [(7, 1), (27, 1), (27, 3)]
            .map(|(points, block)| Stencil::draw(seed, points, block, coefficients, MEDIUM).into())
    };
    let general = [File("Dubcova1"), File("memplus"), tiled("Dubcova1", MEDIUM)];
    let definite = [File("Dubcova1"), File("1138_bus"), tiled_symmetric("Dubcova1", MEDIUM)];
    [
        each(family("ilu0", 2.0), Operation::Ilu0, [general, stencils(Unsymmetric)].concat()),
        each(family("ic0", 2.0), Operation::Ic0, [definite, stencils(Symmetric)].concat()),
    ]
    .concat()
}

fn conversions(seed: u64) -> Vec<Case> {
    let stencil = |points, entries| Source::from(Stencil::draw(seed, points, 1, Unsymmetric, entries));
    let factors = [File("Dubcova1"), File("bcsstk13"), File("memplus"), File("ca-GrQc")].into_iter();
    let factors = factors.chain([stencil(7, MODEST), stencil(27, MODEST), tiled("Dubcova1", MODEST)]);
    let graph = Graph::draw(seed, 11, MEDIUM).into();
    let lists = [File("Dubcova1"), File("web-sk-2005"), stencil(7, MEDIUM), stencil(27, MEDIUM), graph];
    [
        each(family("spgemm", 2.0), Operation::Square, factors),
        each(family("coo-to-csr", 2.0), Operation::Compress, lists),
    ]
    .concat()
}

fn solves(seed: u64) -> Vec<Case> {
    use Preconditioner::{Ic0, Ilu0, Jacobi};
    let stencil = |points, block, coefficients| Stencil::draw(seed, points, block, coefficients, MEDIUM).into();
    let systems: [(Preconditioner, Method, Source); 10] = [
        (Jacobi, Cg, File("Dubcova1")),
        (Jacobi, Cg, stencil(7, 1, Constant)),
        (Jacobi, Cg, stencil(27, 3, Symmetric)),
        (Ic0, Cg, File("Dubcova1")),
        (Ic0, Cg, stencil(7, 1, Symmetric)),
        (Ilu0, Bicgstab, File("memplus")),
        (Ilu0, Bicgstab, stencil(7, 1, Unsymmetric)),
        (Ilu0, Gmres, File("Dubcova1")),
        (Ilu0, Gmres, stencil(27, 1, Unsymmetric)),
        (Jacobi, Gmres, stencil(27, 3, Unsymmetric)),
    ];
    let case = |(preconditioner, method, source)| {
        let solve = Operation::Solve { method, preconditioner, tolerance: 1e-8, iterations: 5000, restart: 30 };
        Case::new(on_average("solve", 2.0, None), solve, source)
    };
    systems.map(case).to_vec()
}

fn reading(seed: u64) -> Vec<Case> {
    let large = Stencil::draw(seed, 7, 1, Unsymmetric, MODEST).into();
    let sources = [File("Dubcova1"), File("memplus"), File("web-sk-2005"), large];
    [PLAIN_FILE, GZIP_FILE].map(|file| each(family("read", 1.5), Operation::Read { file }, sources)).concat()
}

/// The stencil is unsymmetric, so that even the smaller plan is well beyond the cache.
fn scaling(seed: u64) -> Vec<Case> {
    let [small, large] = [MEDIUM, 10 * MEDIUM].map(|entries| Stencil::draw(seed, 7, 1, Unsymmetric, entries).into());
    // Times of large problems vary by a quarter from run to run.
    let target = Target::Linear { growth: 1.3 };
    [("scaling-spmv", SPMV), ("scaling-ilu0", Operation::Ilu0), ("scaling-coo-to-csr", Operation::Compress)]
        .map(|(name, operation)| Case { smaller: Some(small), ..Case::new(Family { name, target }, operation, large) })
        .to_vec()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_case_has_its_own_name() {
        for cases in (0..10).map(all) {
            assert_eq!(cases.iter().map(Case::name).collect::<BTreeSet<_>>().len(), cases.len());
        }
    }
}

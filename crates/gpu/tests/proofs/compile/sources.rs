//! Choosing the kernels to compile. The conformance list needs thousands, which mostly differ in little.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use polykern::ops::Map;
use polykern::sparse::{Matrix, Product, Triangle, Triangular};
use polykern::{DType, Desc, Device, Expr, Operator, Result};
use polykern_conformance::cases;

use super::recorder;

/// Kernels that between them have every skeleton in each of its variants, and every function and type of a formula.
pub static CHOSEN: LazyLock<Vec<String>> = LazyLock::new(|| {
    let sources = recorder::record(|[plain, with_blas]| {
        // The recorder's memory holds nothing, so a sparse matrix that is made there is refused.
        for case in
            cases().iter().filter(|case| !case.is_heavy() && !case.family().starts_with("sparse")).step_by(STRIDE)
        {
            let trial = case.prepare().unwrap();
            // Nothing runs, so the results are wrong, but every kernel has been planned.
            _ = trial.bits(plain);
            if case.family() == "attention" {
                _ = trial.bits(with_blas);
            }
        }
        plan_every_function(plain);
        run_sparse_kernels(plain).unwrap();
        plain.ceilings().unwrap();
    });
    let chosen = cover(sources);
    let folders = ["kernels", "blas"].map(|module| format!("{}/src/{module}/c", env!("CARGO_MANIFEST_DIR")));
    for file in folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()) {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        assert!(chosen.iter().any(|source| source.contains(&text)), "no kernel includes {}", path.display());
    }
    chosen
});

/// One case in this many is planned. Few of the list's loops have this length, so the sample is varied.
const STRIDE: usize = 7;

/// One long formula for each type takes far less time to compile than a kernel for each function.
fn plan_every_function(device: &Device) {
    let [x, y] = &Expr::inputs();
    let rounded = [x.floor(), x.ceil(), x.round(), x.abs(), -x, x.min(y), x.max(y), x.lt(y).select(x, y)];
    let smooth = [x.sqrt(), x.exp(), x.log(), x.tanh(), x.erf(), x.sigmoid(), x.silu(), x.gelu(), x.gelu_tanh()];
    let arithmetic = [x + y, x - y, x * y, x / y, x.conj(), x.equal(y), x.not_equal(y), x & y, x | y, x ^ y, !x];
    let casts = DType::ALL.map(|dtype| x.cast(dtype));
    let all = [&rounded[..], &smooth, &arithmetic, &casts].concat();
    for dtype in [DType::I8, DType::U64, DType::F32, DType::F64, DType::C32, DType::C64] {
        let defined = all.iter().filter(|term| polykern_core::expr::result_type(term, &[dtype; 2]).is_ok());
        let sum = defined.fold(y.clone(), |sum, term| sum + term.cast(dtype));
        Map::new(sum).plan(device, &[&Desc::scalar(dtype); 2]).unwrap();
    }
}

/// Every form of each, with each type of value.
fn run_sparse_kernels(device: &Device) -> Result<()> {
    for dtype in [DType::F32, DType::F64, DType::C32, DType::C64] {
        let csr = Matrix::csr([2, 2], &[0, 1, 2], &[0, 1], &[1.0, 1.0])?.cast(dtype)?;
        let (bsr, csr) = (csr.to_bsr([2, 2])?.to_device(device)?, csr.to_device(device)?);
        let (vector, square) = (device.zeros(dtype, [2])?, device.zeros(dtype, [2, 2])?);
        for (a, x) in [(&csr, &vector), (&csr, &square), (&bsr, &square)] {
            Product::new().alpha(2).bias().call(a, &[x, &vector])?;
        }
        csr.diagonal()?;
        csr.sample(&square, &square)?;
        Triangular::new(&csr, Triangle::UnitLower)?.solve(&vector)?;
        if !dtype.is_complex() {
            csr.softmax()?;
        }
    }
    Matrix::csr([1, 1 << 33], &[0i64, 1], &[0i64], &[1.0])?.to_device(device)?.diagonal().map(drop)
}

/// What sets a kernel apart: its skeleton with its switches, and the words in its other macros.
fn features(source: &str) -> BTreeSet<String> {
    let (_, generated) = source.split_once("\n// ").unwrap();
    let (generated, _) = generated.split_once("#define FIELDS").unwrap();
    let (skeleton, macros) = generated.split_once('\n').unwrap();
    let (mut variant, mut features) = (skeleton.to_owned(), BTreeSet::new());
    for (name, value) in macros.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' ')) {
        if value.parse::<u32>().is_err() {
            let words = value.split(|c: char| !c.is_alphanumeric() && c != '_');
            let is_name = |word: &&str| word.starts_with(char::is_lowercase) && !word.starts_with('v');
            features.extend(words.filter(is_name).map(str::to_owned));
        } else if name != "OPERANDS" && !name.ends_with("_RANK") {
            variant += &format!(", {name} {value}");
        }
    }
    features.extend([variant]);
    features
}

/// Few sources that have all the features of `sources`.
fn cover(sources: BTreeSet<String>) -> Vec<String> {
    let candidates = Vec::from_iter(sources.iter().map(|source| (source, features(source))));
    let (mut chosen, mut covered) = (Vec::new(), BTreeSet::new());
    loop {
        let news = candidates.iter().map(|(source, features)| (*source, features - &covered));
        let Some((source, new)) = news.filter(|(_, new)| !new.is_empty()).max_by_key(|(_, new)| new.len()) else {
            return chosen;
        };
        chosen.push(source.clone());
        covered.extend(new);
    }
}

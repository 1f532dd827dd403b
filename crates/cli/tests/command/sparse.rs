//! `polykern matrix` and `polykern solve`.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use polykern::Complex64;
use polykern::sparse::market;
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_fails, json, polykern, stdout};

/// The system [[4, 1, 0], [1, 3, 0], [0, 0, 2]], with a stored zero.
const SMALL: &str = "coordinate real symmetric / 3 3 5 / 1 1 4 / 2 1 1 / 2 2 3 / 3 1 0 / 3 3 2";

/// A folder in which commands run.
struct Folder(TempDir);

impl Folder {
    /// Each file is the last three words of its banner and its other lines, with ` / ` between lines.
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, lines) in files {
            fs::write(folder.path(name), format!("%%MatrixMarket matrix {}\n", lines.replace(" / ", "\n"))).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, arguments: &str) -> Command {
        let mut command = polykern(arguments);
        command.current_dir(&self.0);
        command
    }

    fn vector(&self, name: &str) -> Vec<Complex64> {
        let column = market::read_dense(self.path(name)).unwrap();
        assert_eq!(column.shape()[1], 1);
        polykern::map(&polykern::Expr::input(0).cast(polykern::DType::C64), &[&column]).unwrap().to_vec().unwrap()
    }
}

/// The real files that are kept beside the repository, each with its row of their manifest.
fn collection() -> Vec<(PathBuf, HashMap<String, String>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/matrices");
    let Ok(manifest) = fs::read_to_string(folder.join("manifest.tsv")) else {
        let line = format!("skipped {}: ../shared/matrices is absent\n", std::thread::current().name().unwrap());
        // The harness would hide what `eprintln!` writes.
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        return Vec::new();
    };
    let mut lines = manifest.lines().map(|line| line.split('\t').map(str::to_owned));
    let columns = lines.next().unwrap();
    let rows: Vec<HashMap<_, _>> = lines.map(|cells| columns.clone().zip(cells).collect()).collect();
    assert!(rows.iter().any(|row| row["spd"] == "yes"));
    rows.into_iter().map(|row| (folder.join(format!("{}.mtx.gz", row["name"])), row)).collect()
}

#[test]
fn every_real_file_reads_to_its_figures() {
    for (path, expected) in collection() {
        let report = json(polykern("matrix").arg(&path));
        for key in ["rows", "cols", "nnz", "field", "symmetry"] {
            assert_eq!(report[key].to_string().trim_matches('"'), expected[key], "{key} of {path:?}");
        }
        // The manifest has twelve digits, and a sum's rounding follows its magnitudes.
        let figure = |key: &str| expected[key].parse::<f64>().unwrap();
        for key in ["sum_re", "sum_abs"] {
            let allowed = 1e-11 * figure(key).abs() + 1e-14 * figure("sum_abs");
            assert!((report[key].as_f64().unwrap() - figure(key)).abs() <= allowed, "{key} of {path:?}: {report}");
        }
    }
}

#[test]
fn the_positive_definite_real_files_solve_by_default() {
    let folder = Folder::with(&[]);
    for (path, _) in collection().into_iter().filter(|(_, row)| row["spd"] == "yes") {
        let report = json(folder.run("solve --output x.mtx").arg(&path));
        let (a, x) = (market::read(&path).unwrap(), folder.vector("x.mtx"));
        let [rows, cols] = [a.rows(), a.columns()].map(|indices| indices.unwrap().to_vec::<i32>().unwrap());
        let (mut b, mut product) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        for ((row, col), value) in rows.into_iter().zip(cols).zip(a.values().to_vec::<f64>().unwrap()) {
            b[row as usize] += value;
            product[row as usize] += value * x[col as usize].re;
        }
        let squares = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>();
        let residual = (squares(&mut b.iter().zip(product).map(|(b, ax)| b - ax)) / squares(&mut b.into_iter())).sqrt();
        let is_honest = (report["residual"].as_f64().unwrap() - residual).abs() < 1e-12;
        assert!(report["converged"] == true && residual <= 1e-8 && is_honest, "{path:?}: {residual:e}, {report}");
    }
}

#[test]
fn matrix_counts_mirrored_entries_and_stored_zeros() {
    let folder = Folder::with(&[("a", SMALL), ("h", "array complex hermitian / 2 2 / -1 0 / 3 4 / 2 0")]);
    for (arguments, figures) in [("a", [3., 3., 7., 11., 11.]), ("h --device reference", [2., 2., 4., 7., 13.])] {
        let report = json(&mut folder.run(&format!("matrix {arguments}")));
        assert_eq!(["rows", "cols", "nnz", "sum_re", "sum_abs"].map(|key| report[key].as_f64().unwrap()), figures);
        let text = stdout(&mut folder.run(&format!("matrix {arguments}")));
        assert!(text.contains(&format!("storage: {}", report["storage"].as_str().unwrap().trim_end())), "{text}");
    }
}

#[test]
fn solve_takes_every_method_and_preconditioner() {
    let folder = Folder::with(&[("a", SMALL)]);
    for (method, name) in [("auto", "CG"), ("cg", "CG"), ("BiCGStab", "BiCGStab"), ("gmres", "GMRES(30)")] {
        for preconditioner in ["none", "jacobi", "ic0", "ilu0"] {
            let options = format!("--method {method} --precond {preconditioner} --tol 1e-12 --output x.gz");
            let report = json(&mut folder.run(&format!("solve a {options}")));
            assert!(report["method"] == name && report["preconditioner"] == preconditioner, "{report}");
            assert!(report["residual"].as_f64().unwrap() <= 1e-12 && report["seconds"].is_f64(), "{report}");
            assert!(folder.vector("x.gz").iter().all(|x| (x - 1.0).norm() < 1e-11), "{options}");
        }
    }
}

#[test]
fn a_right_hand_side_may_be_a_column_a_row_sparse_or_complex() {
    let cases = [
        ("array real general / 3 1 / 6 / 7 / 6", ["1", "2", "3"]),
        ("array integer general / 1 3 / 6 / 7 / 6", ["1", "2", "3"]),
        ("coordinate real general / 3 1 1 / 3 1 5", ["0", "0", "2.5"]),
        ("coordinate real general / 3 1 0", ["0", "0", "0"]),
        ("array complex general / 3 1 / 4 1 / 1 3 / 0 0", ["1", "i", "0"]),
    ];
    for (rhs, expected) in cases {
        for device in ["cpu", "reference"] {
            let folder = Folder::with(&[("a", SMALL), ("b", rhs)]);
            let output = folder.run("solve a --rhs b --output x --device").arg(device).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "no progress off a terminal: {output:?}");
            let (x, expected) = (folder.vector("x"), expected.map(|x| x.parse::<Complex64>().unwrap()));
            assert!(x.len() == 3 && x.iter().zip(expected).all(|(x, y)| (x - y).norm() < 1e-7), "{rhs}: {x:?}");
        }
    }
}

#[test]
fn a_solve_that_does_not_converge_has_status_1_and_a_report() {
    let singular = "array real general / 2 2 / 1 / 1 / 1 / 1";
    let folder = Folder::with(&[("a", SMALL), ("s", singular), ("b", "array real general / 2 1 / 1 / 2")]);
    for (arguments, stop) in [("a --precond none --max-iterations 1", "limit"), ("s --rhs b", "singular")] {
        let output = folder.run(&format!("solve {arguments} --output x --json")).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.code() == Some(1) && report["converged"] == false, "{report}");
        assert!(report["residual"].as_f64().unwrap() > 1e-8 && report["stop"].as_str().unwrap().contains(stop));
        assert!(folder.vector("x").iter().all(|x| x.is_finite()));
    }
}

#[test]
fn bad_input_names_its_cause_and_writes_nothing() {
    let files = [
        ("a", SMALL),
        ("cut", "coordinate real general / 2 2 2 / 1 1 1"),
        ("huge", "coordinate real general / 1000000000000000 1 1"),
        ("wide", "array real general / 1 2 / 1 / 2"),
        ("hollow", "coordinate real general / 2 2 1 / 1 1 1"),
        ("swap", "coordinate pattern symmetric / 2 2 1 / 2 1"),
        ("laplacian", "array real symmetric / 2 2 / 1 / -1 / 1"),
    ];
    let folder = Folder::with(&files);
    let cases = [
        ("matrix absent --spy out", 1, "absent: cannot open"),
        ("matrix cut --spy out", 1, "cut: line 3: the file is truncated"),
        ("matrix huge", 1, "over the limit of"),
        ("matrix a --spy absent/out", 1, "absent/out: cannot write"),
        ("solve wide --output out", 1, "square"),
        ("solve hollow --output out", 1, "row 1 is all zeros (counting from 0)"),
        ("solve swap --precond ilu0 --plot out", 1, "row 0"),
        ("solve laplacian --output out", 1, "singular"),
        ("solve a --rhs wide", 1, "wide: expected a right-hand side of 3 x 1"),
        ("solve a --device ipu", 1, "ipu"),
        ("matrix", 2, "FILE"),
        ("solve a --method lu", 2, "bicgstab"),
        ("solve a --precond amg", 2, "ilu0"),
        ("solve a --tol -1e-8", 2, "between 0 and 1"),
        ("solve a --tol nan", 2, "between 0 and 1"),
    ];
    for (arguments, status, cause) in cases {
        assert_fails(&mut folder.run(arguments), status, cause);
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), files.len());
}

#[cfg(unix)]
#[test]
fn a_file_name_stays_text_in_a_picture() {
    let name = "<script>a&b\"]]>\u{e9}\x1b.mtx";
    let folder = Folder::with(&[(name, SMALL)]);
    for (arguments, drawing) in [("matrix --spy out.svg", "path"), ("solve --plot out.svg", "polyline")] {
        stdout(folder.run(arguments).arg(name));
        let text = fs::read_to_string(folder.path("out.svg")).unwrap();
        let picture = roxmltree::Document::parse(&text).unwrap();
        let find = |tag: &str| picture.descendants().find(|node| node.has_tag_name(tag));
        assert_eq!(find("title").unwrap().text().unwrap(), name.replace('\x1b', "\u{fffd}"));
        assert!(find("script").is_none() && find(drawing).is_some(), "{text}");
    }
}

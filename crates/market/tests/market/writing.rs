//! What is written, and that it reads back.

use std::path::Path;
use std::{fs, io};

use polykern_core::{Complex64, ErrorKind, Result};
use polykern_market::{Field, Indices, Reader, Symmetry, Writer, write_whole};
use polykern_pool::Pool;

use crate::{complex, file};

/// The text that `write` makes. If it fails, it must leave nothing behind.
fn text(field: Option<Field>, symmetry: Option<Symmetry>, write: impl Fn(Writer) -> Result<()>) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("a.mtx");
    let outcome = write(Writer { path, pool: &Pool::new(1, None), field, symmetry });
    assert_eq!(files_in(folder.path()), usize::from(outcome.is_ok()));
    outcome.map(|()| fs::read_to_string(path).unwrap())
}

fn files_in(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn every_value_reads_back_with_the_same_bits() {
    let mut random = fastrand::Rng::with_seed(2);
    let edges =
        [0.0, -0.0, 5e-324, f64::MAX, f64::MIN_POSITIVE, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e15, 1e23];
    let any = std::iter::repeat_with(|| f64::from_bits(random.u64(..))).filter(|value| !value.is_nan());
    let reals: Vec<f64> = edges.into_iter().chain(any).take(100_000).collect();
    let pairs: Vec<Complex64> = reals.chunks(2).map(|pair| Complex64::new(pair[0], pair[1])).collect();
    let [rows, cols] = [700, 900].map(|length| reals.iter().map(|_| random.i32(0..length)).collect::<Vec<_>>());
    let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();

    let (folder, pool) = (tempfile::tempdir().unwrap(), Pool::new(2, None));
    for (name, start) in [("a.mtx", b"%%"), ("a.mtx.GZ", b"\x1f\x8b")] {
        let path = folder.path().join(name);
        Writer::new(&path, &pool).entries([700, 900], &rows, &cols, &reals).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(start));
        let entries = Reader::open(&path).unwrap().entries(&pool).unwrap();
        assert!(entries.indices == Indices::I32 { rows: rows.clone(), cols: cols.clone() });
        assert!(bits(&complex(&entries.values).iter().map(|value| value.re).collect::<Vec<_>>()) == bits(&reals));

        Writer::new(&path, &pool).dense([500, 100], &pairs).unwrap();
        let dense = Reader::open(&path).unwrap().dense(&pool).unwrap();
        let parts: Vec<f64> = complex(&dense.values).iter().flat_map(|value| [value.re, value.im]).collect();
        assert!(dense.shape == [500, 100] && bits(&parts) == bits(&reals));
    }
}

#[test]
fn the_diagonal_counts_when_a_symmetry_is_looked_for() {
    let cases = [
        ([5.0, 2.0, -2.0, 7.0], "array real general / 2 2 / 5 / 2 / -2 / 7"),
        ([0.0, 2.0, -2.0, 0.0], "array real skew-symmetric / 2 2 / 2"),
        ([5.0, 2.5, 2.5, 7.0], "array real symmetric / 2 2 / 5 / 2.5 / 7"),
    ];
    for (values, expected) in cases {
        assert_eq!(text(None, None, |writer| writer.dense([2, 2], &values)).unwrap(), file(expected));
    }
    let hermitian =
        |corner: f64| [(1.0, 0.0), (2.0, 3.0), (2.0, -3.0), (4.0, corner)].map(|(re, im)| Complex64::new(re, im));
    let written = |corner| text(None, None, |writer| writer.dense([2, 2], &hermitian(corner))).unwrap();
    assert_eq!(written(0.0), file("array complex hermitian / 2 2 / 1 0 / 2 3 / 4 0"));
    assert!(written(1.0).contains("general"));
}

#[test]
fn a_field_or_symmetry_is_written_only_if_it_is_true() {
    use {Field::*, Symmetry::*};
    let write = |field, symmetry, values: [f64; 3]| {
        text(Some(field), symmetry, |writer| writer.entries([3, 3], &[0i64, 1, 2], &[2, 1, 0], &values))
    };
    let accepted = [
        (write(Integer, None, [1e17, 2.0, 1e17]), "integer symmetric / 3 3 2 / 2 2 2 / 3 1 100000000000000000"),
        (write(Pattern, Some(Symmetric), [1.0, 2.0, 3.0]), "pattern symmetric / 3 3 2 / 2 2 / 3 1"),
        (write(Real, Some(SkewSymmetric), [0.5, 0.0, -0.5]), "real skew-symmetric / 3 3 1 / 3 1 -0.5"),
        (write(Complex, None, [1.0, 2.0, 3.0]), "complex general / 3 3 3 / 1 3 1 0 / 2 2 2 0 / 3 1 3 0"),
    ];
    for (written, expected) in accepted {
        assert_eq!(written.unwrap(), file(&format!("coordinate {expected}")));
    }
    let refused = [
        (write(Integer, None, [1.0, 2.0, 0.5]), "row 2, column 0"),
        (write(Integer, None, [1e19, 2.0, 1.0]), "row 0, column 2"),
        (write(Real, Some(Symmetric), [1.0, 2.0, 3.0]), "not symmetric"),
        (write(Real, Some(SkewSymmetric), [1.0, 2.0, -1.0]), "not skew-symmetric"),
        (text(None, Some(Symmetric), |writer| writer.entries([2, 2], &[1], &[0], &[1.0])), "not symmetric"),
        (text(None, Some(Symmetric), |writer| writer.dense([1, 2], &[1.0; 2])), "square"),
        (text(Some(Real), None, |writer| writer.dense([1, 1], &[Complex64::I])), "cannot hold"),
        (text(Some(Pattern), None, |writer| writer.dense([1, 1], &[1.0])), "pattern"),
        (text(None, None, |writer| writer.dense([2, 2], &[1.0])), "2 x 2 values"),
        (text(None, None, |writer| writer.entries([2, 2], &[0, 1], &[0], &[1.0])), "as many"),
        (text(None, None, |writer| writer.entries([2, 2], &[3], &[5], &[1.0])), "row 3, column 5"),
        (text(None, None, |writer| writer.entries([2, 2], &[-1], &[0], &[1.0])), "row -1"),
    ];
    for (written, cause) in refused {
        let message = written.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    fs::write(&path, "old").unwrap();
    let outcome = write_whole(&path, |file| {
        file.write_all(b"half of the new")?;
        assert_eq!(fs::read_to_string(&path)?, "old");
        Err(io::ErrorKind::StorageFull.into())
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Io);
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), files_in(folder.path())), ("old", 1));
    for impossible in [folder.path(), &folder.path().join("absent/a.mtx")] {
        assert_eq!(write_whole(impossible, |_| Ok(())).unwrap_err().kind(), ErrorKind::Io);
    }
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [old, new, link] = ["old", "new", "link"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&old, "old").unwrap();
    write_whole(&new, |_| Ok(())).unwrap();
    assert_eq!(mode(&new), mode(&old));

    fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&old, &link).unwrap();
    write_whole(&link, |file| file.write_all(b"new")).unwrap();
    assert!(link.is_symlink());
    assert_eq!((fs::read_to_string(&old).unwrap().as_str(), mode(&old)), ("new", 0o640));
}

//! What is accepted, and what it means.

use polykern_core::Complex64;
use polykern_market::{Field, Header, Indices, Layout, Reader, Symmetry, Values};
use polykern_pool::Pool;

use crate::{complex, file, gzip, read, triplets};

/// Checks the entries and the dense form of a file against a matrix, whose rows are written with ` / ` between them.
#[track_caller]
fn assert_reads_as(bytes: impl AsRef<[u8]>, matrix: &str) {
    let row = |row: &str| row.split(' ').map(|value| value.parse().unwrap()).collect();
    let expected: Vec<Vec<Complex64>> = matrix.split(" / ").map(row).collect();
    let shape @ [rows, cols] = [expected.len(), expected[0].len()];
    let text = String::from_utf8_lossy(bytes.as_ref());

    let entries = read(&bytes).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let mut summed = vec![vec![Complex64::ZERO; cols]; rows];
    triplets(&entries).into_iter().for_each(|(row, col, value)| summed[row][col] += value);
    assert_eq!((entries.shape, &summed), (shape, &expected), "{text:?}");

    let dense = Reader::new(bytes.as_ref()).unwrap().dense(&Pool::new(1, None)).unwrap();
    let by_columns: Vec<Complex64> = (0..rows * cols).map(|k| expected[k % rows][k / rows]).collect();
    assert_eq!((dense.shape, complex(&dense.values)), (shape, by_columns), "{text:?}");
}

#[test]
fn every_layout_field_and_symmetry() {
    let cases = [
        ("coordinate real general / 2 3 2 / 2 3 -1.5 / 1 2 4", "0 4 0 / 0 0 -1.5"),
        ("coordinate double general / 1 1 2 / 1 1 1 / 1 1 2", "3"),
        ("coordinate integer symmetric / 2 2 2 / 1 1 7 / 2 1 -3", "7 -3 / -3 0"),
        ("coordinate unsigned-integer general / 1 1 1 / 1 1 7", "7"),
        ("coordinate real symmetric / 2 2 2 / 1 2 5 / 2 2 1", "0 5 / 5 1"),
        ("coordinate real hermitian / 2 2 1 / 2 1 5", "0 5 / 5 0"),
        ("coordinate real skew-symmetric / 2 2 2 / 2 1 5 / 1 1 0", "0 -5 / 5 0"),
        ("coordinate pattern general / 2 2 2 / 1 2 / 2 2", "0 1 / 0 1"),
        ("coordinate pattern general / 1 2 2 / 1 1 9 / 1 2 0.5", "1 1"),
        ("coordinate pattern symmetric / 2 2 2 / 2 1 / 2 2", "0 1 / 1 1"),
        ("coordinate complex general / 1 2 1 / 1 2 1 -2", "0 1-2i"),
        ("coordinate complex symmetric / 2 2 1 / 2 1 1 2", "0 1+2i / 1+2i 0"),
        ("coordinate complex skew-symmetric / 2 2 1 / 2 1 1 2", "0 -1-2i / 1+2i 0"),
        ("coordinate complex hermitian / 2 2 2 / 2 1 1 2 / 2 2 3 4", "0 1-2i / 1+2i 3+4i"),
        ("array real general / 2 3 / 1 / 2 / 3 / 4 / 5 / 6", "1 3 5 / 2 4 6"),
        ("array integer symmetric / 3 3 / 1 / 2 / 3 / 4 / 5 / 6", "1 2 3 / 2 4 5 / 3 5 6"),
        ("array real skew-symmetric / 3 3 / 1 / 2 / 3", "0 -1 -2 / 1 0 -3 / 2 3 0"),
        ("array real skew-symmetric / 1 1", "0"),
        ("array complex hermitian / 2 2 / 1 0 / 2 3 / 4 5", "1 2-3i / 2+3i 4+5i"),
    ];
    for (lines, matrix) in cases {
        assert_reads_as(file(lines), matrix);
    }
}

#[test]
fn files_as_people_have_them() {
    let clean = file("coordinate real general / 2 2 2 / 1 2 1.5 / 2 1 -2");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (front, back) = clean.as_bytes().split_at(55);
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replacen('\n', "\r\n", 2),
        format!("\u{feff}{clean}"),
        clean.to_uppercase(),
        clean.to_lowercase(),
        clean.replace(' ', "\t"),
        clean.replace(' ', "  \t ").replace('\n', " \n  "),
        clean.replace('\n', "\n\n \n% 1 1 1 \u{e9}\n  %\n"),
        clean.replace('\n', " % note\n"),
        clean.replace('\n', "%\n"),
        clean.replace("%%", "%"),
        clean.replace("%%", "%% "),
        format!("\n% MatrixMarket file of a test\n{clean}"),
        clean.trim_end().to_owned(),
        clean.replace("\n1 2", "\n+1 000000000002"),
    ];
    let not_utf8 = [clean.as_bytes(), b"% caf\xe9\n"].concat();
    let binary = [utf16, not_utf8, gzip(clean.as_bytes()), [gzip(front), gzip(back)].concat()];
    for bytes in texts.map(String::into_bytes).into_iter().chain(binary) {
        assert_reads_as(bytes, "0 1.5 / -2 0");
    }
}

#[test]
fn a_comment_may_be_indented_or_come_between_entries() {
    assert_reads_as(file("coordinate real general /   % indented / 2 2 1 / 2 1 .5"), "0 0 / 0.5 0");
    assert_reads_as(file("array real general / 2 1 / 1 / % between / 2"), "1 / 2");
}

#[test]
fn spellings_of_numbers() {
    let cases = [
        ("real", "1.5D+02", 150.0),
        ("real", "-.25d-1", -0.025),
        ("real", "+3.", 3.0),
        ("real", "-0", -0.0),
        ("real", "1E-400", 0.0),
        ("real", "4.9e-324", 5e-324),
        ("real", "0.1000000000000000055511151231257827021181583404541015625", 0.1),
        ("real", "9007199254740993", 9007199254740992.0),
        ("real", "-Infinity", f64::NEG_INFINITY),
        ("real", "NaN", f64::NAN),
        ("integer", "-12345678", -12345678.0),
        ("integer", "+123456789", 123456789.0),
        ("integer", "3.0", 3.0),
        ("integer", "1e3", 1000.0),
        ("integer", "-9223372036854775808", -9223372036854775808.0),
    ];
    for (field, word, expected) in cases {
        // A number near the end of the text takes another way than one with room after it.
        for tail in ["", " / % room after the number"] {
            let entries = read(file(&format!("array {field} general / 1 1 / {word}{tail}")).trim_end()).unwrap();
            assert_eq!(complex(&entries.values)[0].re.to_bits(), expected.to_bits(), "{word}");
        }
    }
}

#[test]
fn entries_keep_their_order_zeros_and_duplicates() {
    let text = file("coordinate real symmetric / 3 3 3 / 3 1 0 / 2 2 1 / 2 2 2");
    let reader = Reader::new(text.as_bytes()).unwrap();
    let (layout, field, symmetry) = (Layout::Coordinate, Field::Real, Symmetry::Symmetric);
    assert_eq!(*reader.header(), Header { layout, field, symmetry, shape: [3, 3], stored: 3 });
    let entries = reader.entries(&Pool::new(1, None)).unwrap();
    assert_eq!(entries.indices, Indices::I32 { rows: vec![2, 0, 1, 1], cols: vec![0, 2, 1, 1] });
    assert_eq!(entries.values, Values::Real(vec![0.0, 0.0, 1.0, 2.0]));
}

#[test]
fn a_matrix_may_be_empty() {
    for (lines, shape) in [("coordinate real general / 4 5 0", [4, 5]), ("array real general / 3 0", [3, 0])] {
        let entries = read(file(lines)).unwrap();
        assert_eq!((entries.shape, triplets(&entries)), (shape, vec![]));
    }
}

#[test]
fn indices_are_as_wide_as_the_sizes_need() {
    let indices = |rows: i64| {
        let text = file(&format!("coordinate pattern general / {rows} 2 1 / {rows} 2"));
        Reader::new(text.as_bytes()).unwrap().free_length(usize::MAX).entries(&Pool::new(1, None)).unwrap().indices
    };
    assert_eq!(indices(i32::MAX.into()), Indices::I32 { rows: vec![i32::MAX - 1], cols: vec![1] });
    assert_eq!(indices(1 << 31), Indices::I64 { rows: vec![i32::MAX.into()], cols: vec![1] });
    assert_eq!(indices(1 << 40), Indices::I64 { rows: vec![(1 << 40) - 1], cols: vec![1] });
}

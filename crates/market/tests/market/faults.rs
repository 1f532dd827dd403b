//! What is refused, and what is said.

use polykern_core::ErrorKind;
use polykern_market::Reader;
use polykern_market::limits::{FREE_LENGTH, MAX_COUNT, MAX_LINE_BYTES};
use polykern_pool::Pool;

use crate::{file, gzip, read};

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, kind: ErrorKind, line: usize, cause: &str) {
    let error = read(bytes).expect_err(cause);
    let message = error.to_string();
    let is_right = error.kind() == kind && message.starts_with(&format!("line {line}: ")) && message.contains(cause);
    assert!(is_right, "expected line {line} and {cause:?}, got {error:?}");
}

#[test]
fn a_bad_header_is_named() {
    let cases = [
        (String::new(), 1, "the file is empty"),
        ("% a remark\n\n".to_owned(), 2, "expected a banner"),
        ("2 2 1\n1 1 1\n".to_owned(), 1, "expected a banner"),
        ("a.mtx\0\0\0ustar\n".to_owned(), 1, "archive"),
        ("%%MatrixMarket vector array real general\n".to_owned(), 1, "got `vector`"),
        (file("array real general / 1 1 / 1").replace(' ', "\u{a0}"), 1, "no-break space"),
        (file("sparse real general"), 1, "coordinate or array"),
        (file("coordinate float general"), 1, "got `float`"),
        (file("coordinate real"), 1, "hermitian in the banner, got the end of the line"),
        (file("coordinate real general symmetric"), 1, "the end of the banner"),
        (file("array pattern general"), 1, "cannot be a pattern"),
        (file("coordinate pattern skew-symmetric"), 1, "no signs"),
        (file("coordinate real general / % no more"), 2, "truncated"),
        (file("coordinate real general / 2 2 / 1"), 2, "the number of entries"),
        (file("coordinate real general / 2 -2 1"), 2, "the number of columns, got `-2`"),
        (file("array real general / 2 2 4"), 2, "the banner says array"),
        (file("coordinate real symmetric / % / 2 3 0"), 3, "must be square, but this one is 2 x 3"),
    ];
    for (text, line, cause) in cases {
        assert_refused(text, ErrorKind::Format, line, cause);
    }
}

#[test]
fn a_bad_entry_is_named() {
    let cases = [
        ("coordinate real general / 2 2 2 / 1 1 1", 3, "truncated: it ends after 1 of the 2 entries"),
        ("array real general / 2 2 / 1 / 2", 4, "after 2 of the 4"),
        ("coordinate real general / 2 2 1 / 1 1 1 /  / 2 2 1", 5, "too many entries"),
        ("array real symmetric / 2 2 / 1 / 2 / 2 / 3", 6, "one triangle of a symmetric array"),
        ("coordinate real general / 2 2 1 / 0 1 1", 3, "counts rows and columns from 1"),
        ("coordinate real general / 2 2 1 / 1 -1 1", 3, "column -1 is out of range"),
        ("coordinate real general / 2 2 1 / 1 4294967297 1", 3, "column 4294967297 is out of range"),
        ("coordinate real general / 2 2 1 / 1.0 1 1", 3, "a row number, got `1.0`"),
        ("coordinate real general / 2 2 1 / 1 1", 3, "a value, got the end of the line"),
        ("coordinate real general / 2 2 1 / 1 1 / 5", 3, "a value"),
        ("coordinate real general / 2 2 1 / 1 1 1 2", 3, "after one real entry, got `2`"),
        ("coordinate complex general / 2 2 1 / 1 1 1", 3, "an imaginary part"),
        ("coordinate pattern general / 2 2 1 / 1 1 x", 3, "got `x`"),
        ("coordinate real general / 2 2 1 / 1,1,1", 3, "comma"),
        ("coordinate real general / 2 2 1 / 1\u{a0}1 1", 3, "1\\u{a0}1"),
        (
            "coordinate real symmetric / 2 2 2 / 2 1 1 / 1 2 1",
            4,
            "(1, 2) is above the diagonal and line 3 has one below",
        ),
        ("coordinate real skew-symmetric / 2 2 1 / 2 2 1", 3, "entry (2, 2) is not"),
        ("array real general / 1 1 / 1,5", 3, "a comma is neither a decimal point"),
        ("array real general / 1 1 / 1e999", 3, "too large"),
        ("array real general / 1 1 / \x1b[31m1", 3, "\\u{1b}[31m1"),
        ("array integer general / 1 1 / 1.5", 3, "the banner says integer"),
        ("array integer general / 1 1 / nan", 3, "the banner says integer"),
        ("array integer general / 1 1 / 9007199254740993", 3, "cannot hold the integer"),
        ("array integer general / 1 1 / 9007199254740993.0", 3, "cannot hold the integer"),
        ("array integer general / 1 1 / 170141183460469231731687303715884105727", 3, "cannot hold the integer"),
    ];
    for (lines, line, cause) in cases {
        for ending in ["\n", "\r\n", "\r"] {
            assert_refused(file(lines).replace('\n', ending), ErrorKind::Format, line, cause);
        }
    }
}

#[test]
fn no_number_is_read_from_the_start_of_a_longer_word() {
    for word in ["1.5x", "1.5.2", "1e", "1e+", "1.5-100", "--1", "-+1", "-", ".", "0x10", "1_000", "1/2", "1\0", "nano"]
    {
        for field in ["real", "integer"] {
            let text = file(&format!("array {field} general / 1 1 / {word} / % room after the number"));
            assert_refused(text, ErrorKind::Format, 3, "expected a");
        }
    }
}

#[test]
fn an_index_out_of_range_is_not_reported_transposed() {
    assert_refused(file("coordinate real general / 2 2 1 / 3 5 1"), ErrorKind::Format, 3, "row 3 is out of range");
    assert_refused(file("coordinate real general / 4 2 1 / 3 5 1"), ErrorKind::Format, 3, "column 5 is out of range");
}

#[test]
fn a_file_that_is_cut_anywhere_before_its_last_line_is_truncated() {
    let text = file("coordinate complex general / 20 20 3 / 11 12 -1.5e-3 2 / 13 14 1D+2 -.5 / 15 16 7 8");
    for cut in text.find("11 12").unwrap()..=text.find("15 16").unwrap() {
        assert_refused(&text[..cut], ErrorKind::Format, text[..cut].lines().count(), "truncated");
    }
    let compressed = gzip(text.as_bytes());
    for cut in 2..compressed.len() {
        let message = read(&compressed[..cut]).unwrap_err().to_string();
        assert!(message.starts_with("line ") && message.contains("truncated"), "{cut}: {message}");
    }
}

#[test]
fn a_wrong_check_sum_is_noticed_after_the_last_entry() {
    let mut compressed = gzip(file("array real general / 1 1 / 1").as_bytes());
    let check_sum = compressed.len() - 8;
    compressed[check_sum] ^= 1;
    assert_refused(compressed, ErrorKind::Format, 4, "damaged");
}

#[test]
fn a_huge_claim_is_refused_with_its_limit() {
    let cases = [
        ("coordinate real general / 2 2 1000000000000000", MAX_COUNT),
        ("coordinate real general / 1000000000000000 2 1", MAX_COUNT),
        ("coordinate real general / 2 99999999999999999999999999999999999999999999 1", MAX_COUNT),
        ("array real general / 4294967296 4294967296", MAX_COUNT),
        ("coordinate real general / 2000000000 2 1 / 1 1 1", FREE_LENGTH as u64),
        ("array real general / 0 2000000000", FREE_LENGTH as u64),
    ];
    for (lines, limit) in cases {
        assert_refused(file(lines), ErrorKind::Overflow, 2, &limit.to_string());
    }
    let text = file("coordinate real general / 1000000 1000000 0");
    let error = Reader::new(text.as_bytes()).unwrap().dense(&Pool::new(1, None)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overflow);
}

/// Memory for any of these claims would be terabytes, and asking for it would give another error.
#[test]
fn a_false_claim_within_the_limits_is_only_a_truncated_file() {
    for lines in [
        "coordinate real symmetric / 1000000000000 1000000000000 1000000000000 / 2 1 1",
        "array real general / 1000000 1000000 / 1",
    ] {
        assert_refused(file(lines), ErrorKind::Format, 3, "truncated");
        assert_refused(gzip(file(lines).as_bytes()), ErrorKind::Format, 3, "truncated");
    }
}

#[test]
fn a_line_has_a_limit() {
    let with_comment = |bytes: usize| file(&format!("array real general / 1 1 / {} / 1", "%".repeat(bytes)));
    for ending in ["\n", "\r\n"] {
        assert!(read(with_comment(MAX_LINE_BYTES).replace('\n', ending)).is_ok());
        assert_refused(with_comment(MAX_LINE_BYTES + 1).replace('\n', ending), ErrorKind::Format, 3, "longer than");
    }
    let endless = Reader::new(std::io::repeat(b' ')).err().unwrap();
    assert!(endless.to_string().starts_with("line 1: this line is longer"), "{endless}");
}

#[test]
fn what_cannot_be_read_is_an_io_error() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("absent.mtx")] {
        assert_eq!(Reader::open(path).err().unwrap().kind(), ErrorKind::Io);
    }
}

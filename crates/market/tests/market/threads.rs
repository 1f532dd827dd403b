//! Files of many blocks give the same at any thread count.

use std::io::{self, Read};

use polykern_core::{Complex64, Result};
use polykern_market::{Entries, Reader};
use polykern_pool::Pool;

use crate::{gzip, triplets};

const ENTRIES: usize = 200_000;

/// The lines of a symmetric file of some megabytes, and its entries.
fn large() -> (Vec<String>, Vec<(usize, usize, Complex64)>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines = vec!["%%MatrixMarket matrix coordinate real symmetric".to_owned(), format!("9999 9999 {ENTRIES}")];
    let mut entries = Vec::new();
    for _ in 0..ENTRIES {
        let row = random.usize(1..9999);
        let (col, value) = (random.usize(..row), random.f64() - 0.5);
        lines.push(format!("{} {} {value}", row + 1, col + 1));
        entries.extend([(row, col, value.into()), (col, row, value.into())]);
    }
    (lines, entries)
}

fn at_each_thread_count(bytes: &[u8]) -> [Result<Entries>; 3] {
    [1, 2, 5].map(|threads| Reader::new(bytes)?.entries(&Pool::new(threads, None)))
}

#[test]
fn entries_come_in_the_order_of_the_file() {
    let (lines, expected) = large();
    for bytes in [lines.join("\r\n").into_bytes(), gzip(lines.join("\n% remark\n").as_bytes())] {
        for entries in at_each_thread_count(&bytes) {
            assert!(triplets(&entries.unwrap()) == expected);
        }
    }
}

#[test]
fn the_first_fault_is_named_by_its_line() {
    let (lines, _) = large();
    let cases = [
        (150_000, "1 1 1,5", 150_000, "comma"),
        (150_000, "1 2 1", 150_000, "line 3 has one below"),
        (2, "9999 9999 100000", 100_003, "too many"),
    ];
    for (changed, text, line, cause) in cases {
        let mut lines = lines.clone();
        lines[changed - 1] = text.to_owned();
        lines[155_000] = "a later fault".to_owned();
        for outcome in at_each_thread_count(lines.join("\r\n").as_bytes()) {
            let message = outcome.unwrap_err().to_string();
            assert!(message.starts_with(&format!("line {line}: ")) && message.contains(cause), "{message}");
        }
    }
}

#[test]
fn triangles_in_different_blocks_are_noticed() {
    let comments = "% remark\n".repeat(50_000);
    let text =
        format!("{comments}%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n{comments}1 2\n{comments}2 1\n");
    for outcome in at_each_thread_count(text.as_bytes()) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.starts_with("line 150004: ") && message.contains("line 100003 has one above"), "{message}");
    }
}

#[test]
fn a_stream_may_give_one_byte_at_a_time() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(buffer)
        }
    }
    let bytes = gzip(b"\xef\xbb\xbf%%MatrixMarket matrix array real general\n1 1\n2.5\n");
    let entries = Reader::new(Trickle(&bytes)).unwrap().entries(&Pool::new(2, None)).unwrap();
    assert_eq!(triplets(&entries), [(0, 0, 2.5.into())]);
}

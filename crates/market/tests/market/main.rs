//! Reads and writes files as a user of the crate would.

mod faults;
mod forms;
mod mutations;
mod threads;
mod writing;

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use polykern_core::{Complex64, Result};
use polykern_market::{Entries, Indices, Reader, Values};
use polykern_pool::Pool;

/// A file from the last three words of its banner and its other lines, with ` / ` between lines.
fn file(lines: &str) -> String {
    format!("%%MatrixMarket matrix {}\n", lines.replace(" / ", "\n"))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Entries> {
    Reader::new(bytes.as_ref())?.entries(&Pool::new(2, None))
}

fn complex(values: &Values) -> Vec<Complex64> {
    match values {
        Values::Real(values) => values.iter().map(Into::into).collect(),
        Values::Complex(values) => values.clone(),
    }
}

fn triplets(entries: &Entries) -> Vec<(usize, usize, Complex64)> {
    let positions: Vec<(i64, i64)> = match &entries.indices {
        Indices::I32 { rows, cols } => rows.iter().zip(cols).map(|(&row, &col)| (row.into(), col.into())).collect(),
        Indices::I64 { rows, cols } => rows.iter().copied().zip(cols.iter().copied()).collect(),
    };
    let values = complex(&entries.values);
    assert_eq!(positions.len(), values.len());
    positions.into_iter().zip(values).map(|((row, col), value)| (row as usize, col as usize, value)).collect()
}

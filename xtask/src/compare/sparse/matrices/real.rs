//! Real matrices, which are kept outside the project, and large ones made from them.

use std::path::PathBuf;

use anyhow::{Result, bail};
use polykern_market::{Entries, Indices, Reader, Values};
use polykern_pool::Pool;

use super::Csr;
use crate::compare::random::Random;
use crate::workspace;

pub fn folder() -> PathBuf {
    workspace::root().join("../shared/matrices")
}

pub fn path(file: &str) -> PathBuf {
    folder().join(format!("{file}.mtx.gz"))
}

pub fn read(file: &str) -> Result<Csr> {
    let entries = Reader::open(&path(file))?.entries(&Pool::new(1, None))?;
    let Entries { shape, indices: Indices::I32 { rows, cols }, values: Values::Real(values) } = entries else {
        bail!("{file} is complex, or too large for 32-bit indices");
    };
    let entries = rows.iter().zip(cols).zip(values).map(|((&row, column), value)| (row as u32, column as u32, value));
    Ok(Csr::from_entries(shape, entries.collect()))
}

/// Repeats the square `tile` down the diagonal. Each copy has its rows and columns scaled at random, which leaves no
/// two values alike but harms no factorisation. Scaling both by the same factors keeps a symmetric matrix so.
pub fn tile(tile: &Csr, entries: usize, symmetric: bool, random: &mut Random) -> Csr {
    let (copies, side) = (entries.div_ceil(tile.entries()), tile.rows());
    let mut factors = || Vec::from_iter((0..side).map(|_| 0.9 + 0.2 * random.uniform()));
    let mut matrix = Csr::without_rows(copies * side);
    for first in (0..copies).map(|copy| copy * side) {
        let left = factors();
        let right = if symmetric { left.clone() } else { factors() };
        for (row, left) in left.iter().enumerate() {
            matrix.push_row(tile.row(row).map(|(column, value)| (first + column, value * (left * right[column]))));
        }
    }
    matrix
}

//! The checks that let every kernel trust a matrix's indices. Each looks for the culprit only once a quick pass has
//! shown that there is one.

use std::fmt::Display;

use polykern_core::{Result, ensure, error};

use crate::{Index, Pattern};

/// An index as its owner wrote it, if that was as a signed number.
fn shown<I: Index>(index: I) -> impl Display {
    if size_of::<I>() == 4 { i64::from(index.get() as i32) } else { index.get() as i64 }
}

fn first_outside<I: Index>(indices: &[I], limit: usize) -> Option<usize> {
    let any = indices.iter().copied().max().is_some_and(|largest| largest.get() >= limit);
    any.then(|| indices.iter().position(|index| index.get() >= limit)).flatten()
}

/// Checks compressed rows, whose offsets number one more than the rows, and says whether they are canonical. `line`
/// and `across` are what messages call a row and a column.
pub fn validate_compressed<I: Index>(pattern: &Pattern<I>, [line, across]: [&str; 2]) -> Result<bool> {
    let Pattern { rows, cols, offsets, indices } = *pattern;
    ensure!(offsets[0].get() == 0, Index, "expected the offsets to start at 0, got {}", shown(offsets[0]));
    let entries = indices.len();
    let is_bad = |pair: &[I]| (pair[1] < pair[0]) | (pair[1].get() > entries);
    if offsets.windows(2).fold(false, |any, pair| any | is_bad(pair)) {
        let row = offsets.windows(2).position(is_bad).unwrap_or(0);
        let (start, end) = (shown(offsets[row]), shown(offsets[row + 1]));
        let fault = match offsets[row + 1].get() {
            end if end > entries && end <= I::LIMIT => format!("pass the {entries} entries"),
            _ => "fall".to_owned(),
        };
        return Err(error!(Index, "the offsets {fault} at {line} {row}, which runs from {start} to {end}"));
    }
    let last = offsets[rows].get();
    ensure!(last == entries, Index, "expected the offsets to end at the {entries} entries, got {last}");

    if let Some(entry) = first_outside(indices, cols) {
        let (row, col) = (offsets.partition_point(|offset| offset.get() <= entry) - 1, shown(indices[entry]));
        return Err(error!(Index, "entry {entry}, in {line} {row}, has {across} {col}; expected one in 0..{cols}"));
    }
    Ok(pattern.is_canonical(0..rows))
}

/// Checks the rows and columns of COO entries.
pub fn validate_listed<I: Index>([m, n]: [usize; 2], rows: &[I], cols: &[I]) -> Result<()> {
    let Some(entry) = [first_outside(rows, m), first_outside(cols, n)].into_iter().flatten().min() else {
        return Ok(());
    };
    let (row, col) = (shown(rows[entry]), shown(cols[entry]));
    Err(error!(Index, "entry {entry} is at row {row}, column {col}, outside a matrix of {m} by {n}"))
}

/// Checks the indices of a sparse vector of `len` elements.
pub fn validate_indices<I: Index>(len: usize, indices: &[I]) -> Result<()> {
    let Some(entry) = first_outside(indices, len) else { return Ok(()) };
    Err(error!(Index, "entry {entry} has index {}; expected one in 0..{len}", shown(indices[entry])))
}

/// Checks the columns of ELL, given row by row, and counts those that are not padding.
pub fn validate_padded<I: Index>(cols: usize, width: usize, columns: &[I]) -> Result<usize> {
    if let Some(at) = columns.iter().position(|&column| column != I::PADDING && column.get() >= cols) {
        let (row, col) = (at / width, shown(columns[at]));
        return Err(error!(Index, "row {row} has column {col}; expected one in 0..{cols}, or -1 for padding"));
    }
    Ok(columns.iter().filter(|&&column| column != I::PADDING).count())
}

//! The sparse primitives. Each reads its matrices into lists of elements, and ignores any analysis.

pub mod assembly;
pub mod convert;
pub mod products;
pub mod solves;

use std::ops::Range;

use polykern_core::Element;
use polykern_core::primitive::sparse::Compressed;

use crate::array::{Array, Launch};

/// An element that a [`Compressed`] matrix stores.
#[derive(Clone, Copy)]
struct Stored {
    row: usize,
    col: usize,
    /// Its index among the values.
    at: [usize; 3],
}

/// The entries of each row.
fn spans(offsets: Array) -> impl Iterator<Item = Range<usize>> {
    (1..offsets.shape()[0]).map(move |end| offsets.trusted_index(end - 1)..offsets.trusted_index(end))
}

/// Every element of every block, row by row, and in their stored order within a row.
fn stored(matrix: &Compressed, launch: &Launch) -> Vec<Stored> {
    let (indices, [height, width]) = (launch.array(&matrix.indices), matrix.block());
    let mut elements = Vec::new();
    for (block_row, span) in spans(launch.array(&matrix.offsets)).enumerate() {
        for r in 0..height {
            for entry in span.clone() {
                let (row, first) = (block_row * height + r, indices.trusted_index(entry) * width);
                elements.extend((0..width).map(|c| Stored { row, col: first + c, at: [entry, r, c] }));
            }
        }
    }
    elements
}

/// The columns and values of each row, in their stored order.
fn rows_of<T: Element>(matrix: &Compressed, launch: &Launch) -> Vec<Vec<(usize, T)>> {
    let (values, mut rows) = (launch.array(&matrix.values), vec![Vec::new(); matrix.full_shape()[0]]);
    for Stored { row, col, at } in stored(matrix, launch) {
        rows[row].push((col, values.get(&at).to()));
    }
    rows
}

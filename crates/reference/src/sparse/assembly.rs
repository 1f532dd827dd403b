//! Sums and products of sparse matrices, and writing a result as compressed rows.

use std::collections::{BTreeMap, BTreeSet};

use polykern_core::primitive::sparse::{Assembly, SparseMatmul, SparseSum, Stage};
use polykern_core::{Element, Result, ensure};

use super::rows_of;
use crate::array::{Launch, indices};
use crate::number::Number;

/// A row's values by their columns.
pub type Row<T> = BTreeMap<usize, T>;

pub fn sum<T: Number>(sum: &SparseSum, launch: &Launch) -> Result<()> {
    let (zero, one) = (T::from(0.0), T::from(1.0));
    let mut rows = vec![Row::new(); sum.terms[0].full_shape()[0]];
    for (term, factor) in sum.terms.iter().zip(sum.factors.map(|factor| factor.to::<T>())) {
        for (row, elements) in rows.iter_mut().zip(rows_of::<T>(term, launch)) {
            for (col, value) in elements {
                let total = row.entry(col).or_insert(zero);
                if factor != zero {
                    *total = *total + if factor == one { value } else { factor * value };
                }
            }
        }
    }
    assemble(&sum.output, sum.terms[0].block(), &rows, launch)
}

pub fn matmul<T: Number>(matmul: &SparseMatmul, launch: &Launch) -> Result<()> {
    let b = rows_of::<T>(&matmul.b, launch);
    let times_b = |elements: Vec<(usize, T)>| {
        let mut row = Row::new();
        for (l, left) in elements {
            for &(col, right) in &b[l] {
                let total = row.entry(col).or_insert(T::from(0.0));
                *total = *total + left * right;
            }
        }
        row
    };
    let rows = Vec::from_iter(rows_of(&matmul.a, launch).into_iter().map(times_b));
    assemble(&matmul.output, [matmul.a.block()[0], matmul.b.block()[1]], &rows, launch)
}

/// Writes what the stage asks for of a matrix with these rows, in blocks that are filled up with zeros.
pub fn assemble<T: Element>(assembly: &Assembly, block: [usize; 2], rows: &[Row<T>], launch: &Launch) -> Result<()> {
    let [height, width] = block;
    let (mut offsets, mut blocks) = (vec![0], Vec::new());
    for band in rows.chunks(height) {
        let columns = BTreeSet::from_iter(band.iter().flat_map(Row::keys).map(|col| col / width));
        blocks.extend(columns.into_iter().map(|column| (band, column)));
        offsets.push(blocks.len());
    }

    let (columns, values) = match &assembly.stage {
        Stage::Count => {
            let (total, bits) = (blocks.len(), 8 * assembly.offsets.dtype().size());
            ensure!(total as u64 >> (bits - 1) == 0, Overflow, "{total} entries overflow {bits}-bit indices");
            let output = launch.array(&assembly.offsets);
            offsets.into_iter().enumerate().for_each(|(row, offset)| output.set(&[row], offset as u64));
            return Ok(());
        }
        Stage::Fill { indices, values } => (Some(launch.array(indices)), launch.optional(values)),
        Stage::Refill { values, .. } => (None, Some(launch.array(values))),
    };
    for (entry, (band, column)) in blocks.into_iter().enumerate() {
        if let Some(columns) = columns {
            columns.set(&[entry], column as u64);
        }
        let Some(values) = values else { continue };
        for within in indices(&block) {
            let value = band.get(within[0]).and_then(|row| row.get(&(column * width + within[1])));
            values.set(&[entry, within[0], within[1]], value.copied().unwrap_or_default());
        }
    }
    Ok(())
}

//! Entries as they are collected.

use polykern_core::Result;
use polykern_pool::Pool;

use crate::{Entries, Index, Symmetry, Value, memory};

/// The values of an array file come without rows and columns, and leave those two empty.
pub struct List<I, V> {
    pub rows: Vec<I>,
    pub cols: Vec<I>,
    pub values: Vec<V>,
}

impl<I, V> Default for List<I, V> {
    fn default() -> Self {
        Self { rows: Vec::new(), cols: Vec::new(), values: Vec::new() }
    }
}

impl<I: Index, V: Value> List<I, V> {
    /// Adds an entry, and the one that `symmetry` implies.
    #[inline(always)]
    pub fn push(&mut self, row: usize, col: usize, value: V, symmetry: Symmetry) {
        let (i, j) = (I::narrow(row), I::narrow(col));
        if symmetry == Symmetry::General || row == col {
            self.rows.push(i);
            self.cols.push(j);
            self.values.push(value);
        } else {
            self.rows.extend([i, j]);
            self.cols.extend([j, i]);
            self.values.extend([value, value.mirrored(symmetry)]);
        }
    }

    pub fn reserve(&mut self, total: usize, with_indices: bool) -> Result<()> {
        if with_indices {
            memory::reserve(&mut self.rows, total)?;
            memory::reserve(&mut self.cols, total)?;
        }
        memory::reserve(&mut self.values, total)
    }

    /// Has the memory for the next `count` entries supplied, as far as it is reserved.
    pub fn touch(&mut self, count: usize, pool: &Pool) {
        memory::touch(&mut self.rows, count, pool);
        memory::touch(&mut self.cols, count, pool);
        memory::touch(&mut self.values, count, pool);
    }

    /// Moves every entry of `other` to the end of this list.
    pub fn append(&mut self, other: &mut Self) {
        self.rows.append(&mut other.rows);
        self.cols.append(&mut other.cols);
        self.values.append(&mut other.values);
    }

    pub fn into_entries(self, shape: [usize; 2]) -> Entries {
        Entries { shape, indices: I::wrap(self.rows, self.cols), values: V::wrap(self.values) }
    }
}

//! Compressed rows in host memory.

use std::ops::{Deref, Range};

use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::Compressed;

use crate::{Index, Value};

/// Where a [`Compressed`] matrix has entries.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Pattern<'a, I> {
    pub rows: usize,
    pub cols: usize,
    pub offsets: &'a [I],
    pub indices: &'a [I],
}

/// # Safety
/// `operand` has no gaps, and holds `T` in host memory that nothing writes during `'a`.
unsafe fn elements<'a, T>(operand: &Operand, slots: &[Address]) -> &'a [T] {
    // SAFETY: the caller's contract.
    unsafe { std::slice::from_raw_parts(operand.address(slots).0.cast(), operand.len()) }
}

impl<'a, I: Index> Pattern<'a, I> {
    /// The pattern of a launch's matrix.
    ///
    /// # Safety
    /// The offsets and indices are as wide as `I`, and in host memory that nothing writes during `'a`.
    #[inline]
    pub unsafe fn of(matrix: &Compressed, slots: &[Address]) -> Self {
        let [rows, cols] = matrix.shape;
        // SAFETY: the caller's contract.
        unsafe {
            Self { rows, cols, offsets: elements(&matrix.offsets, slots), indices: elements(&matrix.indices, slots) }
        }
    }

    /// The number of entries.
    #[inline(always)]
    pub fn entries(&self) -> usize {
        self.indices.len()
    }

    /// The entries of these rows.
    #[inline(always)]
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start].get()..self.offsets[rows.end].get()
    }

    /// The entries of one row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.span(row..row + 1)
    }

    /// Their columns.
    #[inline(always)]
    pub fn columns(&self, row: usize) -> &'a [I] {
        &self.indices[self.row(row)]
    }

    /// In a canonical pattern, the entry at a position, or else the one that would follow it.
    #[inline]
    pub fn find(&self, row: usize, col: usize) -> Result<usize, usize> {
        let (first, columns) = (self.offsets[row].get(), self.columns(row));

        let before = match columns.len() {
            ..=32 => columns.iter().take_while(|column| column.get() < col).count(),
            _ => columns.partition_point(|column| column.get() < col),
        };
        if columns.get(before).is_some_and(|column| column.get() == col) {
            Ok(first + before)
        } else {
            Err(first + before)
        }
    }

    /// Whether the columns rise strictly within each of these rows: that is, fail to only where a row starts.
    pub fn is_canonical(&self, rows: Range<usize>) -> bool {
        let (span, indices) = (self.span(rows.clone()), self.indices);
        let falls: usize = indices[span.clone()].windows(2).map(|pair| usize::from(pair[1] <= pair[0])).sum();
        let starts = self.offsets[rows.start..=rows.end]
            .windows(2)
            .filter(|pair| pair[0].get() > span.start && pair[0] < pair[1]);
        falls == starts.filter(|pair| indices[pair[0].get()] <= indices[pair[0].get() - 1]).count()
    }

    /// Part number `part` of the rows, cut into `parts` that are about as much work.
    pub fn share(&self, parts: usize, part: usize) -> Range<usize> {
        const ENTRIES_PER_ROW: usize = 3;
        let work_before = |row: usize| self.offsets[row].get() + ENTRIES_PER_ROW * row;
        let start = |part: usize| {
            if part == 0 || part == parts {
                return if part == 0 { 0 } else { self.rows };
            }
            let (wanted, mut range) = (work_before(self.rows) / parts * part, 0..self.rows);
            while !range.is_empty() {
                let middle = range.start.midpoint(range.end);
                range = if work_before(middle) < wanted { middle + 1..range.end } else { range.start..middle };
            }
            range.start
        };
        start(part)..start(part + 1)
    }
}

/// A pattern with its values. It dereferences to the pattern.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Csr<'a, T, I> {
    pub pattern: Pattern<'a, I>,
    /// One for each entry, or one block for each.
    pub values: &'a [T],
}

impl<'a, T, I> Deref for Csr<'a, T, I> {
    type Target = Pattern<'a, I>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.pattern
    }
}

impl<T: Value, I: Index> Csr<'_, T, I> {
    /// A launch's matrix.
    ///
    /// # Safety
    /// As for [`Pattern::of`], and likewise for the values.
    #[inline]
    pub unsafe fn of(matrix: &Compressed, slots: &[Address]) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self { pattern: Pattern::of(matrix, slots), values: elements(&matrix.values, slots) } }
    }

    /// The element at a position, if it is stored. Here and below, the matrix is canonical and has no blocks.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Option<T> {
        self.find(row, col).ok().map(|entry| self.values[entry])
    }

    /// Whether this square matrix equals its conjugate transpose, to within `tolerance` times each element.
    pub fn is_hermitian(&self, tolerance: f64) -> bool {
        // Rows are visited in order, so each row's mirrored entries are asked for in order too.
        let mut unmatched = self.offsets[..self.rows].to_vec();
        let is_zero = |entry: usize| self.values[entry] == T::ZERO;
        (0..self.rows).all(|row| {
            (unmatched[row].get()..self.row(row).end).all(|entry| {
                let col = self.indices[entry].get();
                if col < row {
                    return is_zero(entry);
                }
                let (mut mirror, end) = (unmatched[col].get(), self.row(col).end);
                while mirror < end && self.indices[mirror].get() < row && is_zero(mirror) {
                    mirror += 1;
                }
                unmatched[col] = I::of(mirror);
                if mirror == end || self.indices[mirror].get() != row {
                    return is_zero(entry);
                }
                unmatched[col] = I::of(mirror + 1);
                let (value, mirrored) = (self.values[entry], self.values[mirror].conj());
                value == mirrored || (value - mirrored).magnitude() / value.magnitude() <= tolerance
            })
        })
    }
}

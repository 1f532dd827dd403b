//! A matrix in compressed rows, and its files.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::arrays;
use crate::compare::random::Random;

pub const CSR_FILES: [&str; 3] = ["offsets", "columns", "values"];

/// A row, a column and a value.
pub type Entry = (u32, u32, f64);

/// The columns of each row ascend.
#[derive(Clone)]
pub struct Csr {
    pub width: usize,
    offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

impl Csr {
    pub fn without_rows(width: usize) -> Self {
        Self { width, offsets: vec![0], columns: Vec::new(), values: Vec::new() }
    }

    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (column, value) in entries {
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.offsets.push(self.values.len() as u32);
    }

    /// Of several entries in one place, one is kept.
    pub fn from_entries([rows, width]: [usize; 2], mut entries: Vec<Entry>) -> Self {
        entries.sort_unstable_by_key(|&(row, column, _)| u64::from(row) << 32 | u64::from(column));
        entries.dedup_by_key(|&mut (row, column, _)| (row, column));
        let (mut matrix, mut rest) = (Self::without_rows(width), entries.into_iter().peekable());
        for row in 0..rows as u32 {
            let own = std::iter::from_fn(|| rest.next_if(|entry| entry.0 == row));
            matrix.push_row(own.map(|(_, column, value)| (column as usize, value)));
        }
        matrix
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn entries(&self) -> usize {
        self.values.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.offsets) + size_of_val(&*self.columns) + size_of_val(&*self.values)
    }

    /// The places of a row's entries.
    pub fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn row(&self, row: usize) -> impl DoubleEndedIterator<Item = (usize, f64)> {
        self.columns[self.span(row)]
            .iter()
            .zip(&self.values[self.span(row)])
            .map(|(&column, &value)| (column as usize, value))
    }

    pub fn all_entries(&self) -> impl Iterator<Item = Entry> {
        (0..self.rows()).flat_map(|row| self.row(row).map(move |(column, value)| (row as u32, column as u32, value)))
    }

    pub fn lower(&self) -> Self {
        let mut lower = Self::without_rows(self.width);
        (0..self.rows()).for_each(|row| lower.push_row(self.row(row).take_while(|&(column, _)| column <= row)));
        lower
    }

    pub fn is_symmetric(&self) -> bool {
        let is_mirrored = |(row, column, value): Entry| {
            let mirror = self.span(column as usize);
            self.columns[mirror.clone()].binary_search(&row).is_ok_and(|place| self.values[mirror][place] == value)
        };
        self.rows() == self.width && self.all_entries().all(is_mirrored)
    }

    pub fn validate(&self) -> Result<()> {
        let ends = self.offsets.first().zip(self.offsets.last());
        let spans_all = ends == Some((&0, &(self.entries() as u32))) && self.columns.len() == self.entries();
        ensure!(spans_all && self.offsets.is_sorted(), "the offsets do not fit the entries");
        for row in 0..self.rows() {
            let columns = &self.columns[self.span(row)];
            let inside = columns.last().is_none_or(|&last| (last as usize) < self.width);
            ensure!(inside && columns.is_sorted_by(|a, b| a < b), "row {row} has columns out of order or out of range");
        }
        Ok(())
    }

    /// A matrix that [`Self::save`] wrote.
    pub fn load(folder: &Path) -> Result<Self> {
        Self::load_with_width(folder, *arrays::read(&folder.join("width"))?.first().context("no width")?)
    }

    pub fn load_with_width(folder: &Path, width: usize) -> Result<Self> {
        let [offsets, columns, values] = CSR_FILES.map(|name| folder.join(name));
        let matrix = Self {
            width,
            offsets: arrays::read(&offsets)?,
            columns: arrays::read(&columns)?,
            values: arrays::read(&values)?,
        };
        matrix.validate().map(|()| matrix)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let [offsets, columns, values] = CSR_FILES.map(|name| folder.join(name));
        arrays::write(&folder.join("width"), &[self.width])?;
        arrays::write(&offsets, &self.offsets)?;
        arrays::write(&columns, &self.columns)?;
        arrays::write(&values, &self.values)
    }

    /// Writes the entries in a random order, as `rows`, `columns` and `values`.
    pub fn save_shuffled(&self, folder: &Path, random: &mut Random) -> Result<()> {
        let mut entries = Vec::from_iter(self.all_entries());
        random.shuffle(&mut entries);
        arrays::write(&folder.join("rows"), &Vec::from_iter(entries.iter().map(|entry| entry.0)))?;
        arrays::write(&folder.join("columns"), &Vec::from_iter(entries.iter().map(|entry| entry.1)))?;
        arrays::write(&folder.join("values"), &Vec::from_iter(entries.iter().map(|entry| entry.2)))
    }
}

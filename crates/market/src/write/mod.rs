//! Writing.

mod listing;
mod text;
mod whole;

use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use polykern_core::{Result, ensure, error};
use polykern_pool::Pool;

use crate::header::{check_banner, check_square};
use crate::{Field, Header, Index, Layout, Symmetry, Value};
use listing::{Entry, Listing};
pub use whole::write_whole;

/// Writes a file, whole or not at all, and as gzip if its name ends in `.gz`. Errors leave naming it to the caller.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// Where the file goes.
    pub path: &'a Path,
    /// The threads that make the text.
    pub pool: &'a Pool,
    /// A field that would change a value is an error, but for a pattern. `None` is real or complex, as the values are.
    pub field: Option<Field>,
    /// A symmetry that the matrix lacks is an error. `None` looks for one.
    pub symmetry: Option<Symmetry>,
}

impl<'a> Writer<'a> {
    /// A writer of general files, real or complex.
    pub fn new(path: &'a Path, pool: &'a Pool) -> Self {
        Self { path, pool, field: None, symmetry: Some(Symmetry::General) }
    }

    /// Writes a coordinate file. The entries are those of the whole matrix, counted from 0.
    pub fn entries<I: Index, V: Value>(&self, shape: [usize; 2], rows: &[I], cols: &[I], values: &[V]) -> Result<()> {
        let lengths @ [.., len] = [rows.len(), cols.len(), values.len()];
        ensure!(lengths == [len; 3], Shape, "expected as many rows and columns as values, got {lengths:?}");
        let widen = |index: I| index.try_into().unwrap_or(usize::MAX);
        for (&row, &col) in rows.iter().zip(cols) {
            let fits = widen(row) < shape[0] && widen(col) < shape[1];
            ensure!(fits, Index, "row {row}, column {col} is outside a {} x {} matrix", shape[0], shape[1]);
        }
        let entry = &|k: usize| Entry { row: widen(rows[k]), col: widen(cols[k]), value: values[k].into() };
        self.write(&Listing { layout: Layout::Coordinate, field: V::FIELD, shape, len, entry })
    }

    /// Writes an array file. The values go column by column.
    pub fn dense<V: Value>(&self, shape @ [rows, cols]: [usize; 2], values: &[V]) -> Result<()> {
        let len = values.len();
        ensure!(rows.checked_mul(cols) == Some(len), Shape, "expected {rows} x {cols} values, got {len}");
        let entry = &|k: usize| Entry { row: k % rows, col: k / rows, value: values[k].into() };
        self.write(&Listing { layout: Layout::Array, field: V::FIELD, shape, len, entry })
    }

    fn write(&self, listing: &Listing) -> Result<()> {
        let &Listing { layout, shape, .. } = listing;
        let field = self.field.unwrap_or(listing.field);
        check_banner(layout, field, self.symmetry.unwrap_or(Symmetry::General))?;
        listing.check_field(field)?;
        let symmetry = self.settle_symmetry(listing, field)?;
        let stored = listing.entries().filter(|entry| entry.is_stored(symmetry)).count();
        let header = Header { layout, field, symmetry, shape, stored };
        write_whole(self.path, |file| {
            if !self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
                return text::write(file, &header, listing, self.pool);
            }
            let mut gzip = GzEncoder::new(file, Compression::default());
            text::write(&mut gzip, &header, listing, self.pool)?;
            gzip.try_finish()
        })
    }

    fn settle_symmetry(&self, listing: &Listing, field: Field) -> Result<Symmetry> {
        match self.symmetry {
            Some(Symmetry::General) => Ok(Symmetry::General),
            Some(asked) => {
                check_square(asked, listing.shape)?;
                listing.first_symmetry(&[asked], field)?.ok_or_else(|| error!(Argument, "the matrix is not {asked}"))
            }
            None => {
                let candidates = [Symmetry::Symmetric, Symmetry::Hermitian, Symmetry::SkewSymmetric];
                Ok(listing.first_symmetry(&candidates, field)?.unwrap_or(Symmetry::General))
            }
        }
    }
}

//! A matrix to be written, and which banners are true of it.

use polykern_core::{Complex64, Result, ensure};

use crate::{Field, Layout, Symmetry, Value, memory};

#[derive(Clone, Copy)]
pub struct Entry {
    pub row: usize,
    pub col: usize,
    pub value: Complex64,
}

impl Entry {
    pub fn is_stored(&self, symmetry: Symmetry) -> bool {
        self.row >= symmetry.first_row(self.col)
    }
}

/// Sparse or dense, and of any type, so that the writer is compiled once.
pub struct Listing<'a> {
    pub layout: Layout,
    /// The field that holds any value of the matrix's type.
    pub field: Field,
    pub shape: [usize; 2],
    pub len: usize,
    pub entry: &'a (dyn Fn(usize) -> Entry + Sync),
}

impl Listing<'_> {
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        (0..self.len).map(self.entry)
    }

    /// Refuses a field that would change a value. Dropping them all for a pattern is the caller's own choice.
    pub fn check_field(&self, field: Field) -> Result<()> {
        if field == self.field || matches!(field, Field::Complex | Field::Pattern) {
            return Ok(());
        }
        for Entry { row, col, value } in self.entries() {
            let is_i64 = value.re.fract() == 0.0 && value.re.abs() < 2f64.powi(63);
            let fits = value.im == 0.0 && (field == Field::Real || is_i64);
            ensure!(fits, Argument, "the {field} field cannot hold the value at row {row}, column {col}");
        }
        Ok(())
    }

    /// The first of `candidates` with which a reader would get the same entries back.
    pub fn first_symmetry(&self, candidates: &[Symmetry], field: Field) -> Result<Option<Symmetry>> {
        if self.shape[0] != self.shape[1] {
            return Ok(None);
        }
        let (below, above) = (self.sorted_triangle(false)?, self.sorted_triangle(true)?);
        let holds = |symmetry: Symmetry| {
            let mirrors = |(lower, upper): (&[usize; 3], &[usize; 3])| {
                let [lower_value, upper_value] = [lower, upper].map(|&[.., number]| (self.entry)(number).value);
                lower[..2] == upper[..2]
                    && (field == Field::Pattern || same(lower_value.mirrored(symmetry), upper_value))
            };
            let mut diagonal = self.entries().filter(|entry| entry.row == entry.col);
            below.len() == above.len()
                && below.iter().zip(&above).all(mirrors)
                && diagonal.all(|Entry { value, .. }| match symmetry {
                    Symmetry::SkewSymmetric => value == Complex64::ZERO,
                    Symmetry::Hermitian => value.im == 0.0,
                    Symmetry::General | Symmetry::Symmetric => true,
                })
        };
        Ok(candidates.iter().copied().find(|&symmetry| holds(symmetry)))
    }

    /// For each entry on one side of the diagonal: its smaller index, its larger index and its number.
    fn sorted_triangle(&self, is_above: bool) -> Result<Vec<[usize; 3]>> {
        let keys = || {
            let keys = self.entries().enumerate().map(|(number, Entry { row, col, .. })| match is_above {
                true => [row, col, number],
                false => [col, row, number],
            });
            keys.filter(|key| key[0] < key[1])
        };
        let mut triangle = Vec::new();
        memory::reserve(&mut triangle, keys().count())?;
        triangle.extend(keys());
        triangle.sort_unstable();
        Ok(triangle)
    }
}

fn same(a: Complex64, b: Complex64) -> bool {
    [(a.re, b.re), (a.im, b.im)].iter().all(|(a, b)| a == b || a.is_nan() && b.is_nan())
}

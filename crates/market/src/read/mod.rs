//! Reading.

mod body;
mod cursor;
mod list;
mod pipeline;
mod preamble;
mod source;
mod word;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use polykern_core::{Complex64, Error, Result, error};
use polykern_pool::Pool;

use crate::limits::{FREE_LENGTH, LENGTH_PER_ENTRY};
use crate::{Dense, Entries, Field, Header, Index, Layout, Symmetry, Value, memory};
use list::List;
use source::Source;

/// A file whose header has been read. Errors name the line, and leave naming the file to the caller.
pub struct Reader<'a> {
    source: Source<'a>,
    header: Header,
    header_lines: u64,
    /// Zero if unknown.
    file_bytes: usize,
    free_length: usize,
}

impl<'a> Reader<'a> {
    /// Opens a file and reads its header. Whether it is gzip is told by its contents.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| error!(Io, "cannot open: {error}"))?;
        let file_bytes = file.metadata().map_or(0, |metadata| metadata.len() as usize);
        Ok(Self { file_bytes, ..Self::new(file)? })
    }

    /// As [`open`](Self::open), for any stream of bytes.
    pub fn new(bytes: impl Read + Send + 'a) -> Result<Self> {
        let mut source = Source::new(bytes)?;
        let (header, header_lines) = preamble::read(&mut source)?;
        Ok(Self { source, header, header_lines, file_bytes: 0, free_length: FREE_LENGTH })
    }

    /// What the file says of itself.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Replaces [`FREE_LENGTH`], for a caller that expects a huge matrix with few entries.
    #[must_use]
    pub fn free_length(self, free_length: usize) -> Self {
        Self { free_length, ..self }
    }

    /// Reads the entries. Those of an array are all that it stores, zeros included.
    pub fn entries(self, pool: &Pool) -> Result<Entries> {
        self.check_sizes()?;
        let [rows, cols] = self.header.shape;
        let is_narrow = i32::try_from(rows.max(cols).max(self.header.mirrored())).is_ok();
        match (is_narrow, self.header.field) {
            (true, Field::Complex) => self.typed_entries::<i32, Complex64>(pool),
            (true, _) => self.typed_entries::<i32, f64>(pool),
            (false, Field::Complex) => self.typed_entries::<i64, Complex64>(pool),
            (false, _) => self.typed_entries::<i64, f64>(pool),
        }
    }

    /// Reads every element. Where a coordinate file has no entry it is zero, and where it has several, their sum.
    pub fn dense(self, pool: &Pool) -> Result<Dense> {
        self.check_sizes()?;
        let [rows, cols] = self.header.shape;
        self.check_length(rows.saturating_mul(cols), "elements of a dense matrix")?;
        if self.header.field == Field::Complex {
            self.typed_dense::<Complex64>(pool)
        } else {
            self.typed_dense::<f64>(pool)
        }
    }

    fn check_sizes(&self) -> Result<()> {
        self.check_length(self.header.shape[0], "rows")?;
        self.check_length(self.header.shape[1], "columns")
    }

    /// The entries are counted before anything is allocated by `length`, so claiming more of them is no way round.
    fn check_length(&self, length: usize, what: &str) -> Result<()> {
        let (free, stored) = (self.free_length, self.header.stored);
        if length <= free.max(stored.saturating_mul(LENGTH_PER_ENTRY)) {
            return Ok(());
        }
        Err(at_line(self.header_lines)(error!(
            Overflow,
            "the header claims {length} {what} with an entry count of {stored}; the limit is {free}, or \
             {LENGTH_PER_ENTRY} for each entry if that is more"
        )))
    }

    fn body<I: Index, V: Value>(self, pool: &Pool) -> Result<List<I, V>> {
        pipeline::read(self.source, &self.header, self.header_lines, self.file_bytes, pool)
    }

    fn typed_entries<I: Index, V: Value>(self, pool: &Pool) -> Result<Entries> {
        let header = self.header;
        let body = self.body::<I, V>(pool)?;
        if header.layout == Layout::Coordinate {
            return Ok(body.into_entries(header.shape));
        }
        let mut list = List::<I, V>::default();
        list.reserve(header.mirrored(), true)?;
        for (value, (row, col)) in body.values.into_iter().zip(array_positions(&header)) {
            list.push(row, col, value, header.symmetry);
        }
        Ok(list.into_entries(header.shape))
    }

    fn typed_dense<V: Value>(self, pool: &Pool) -> Result<Dense> {
        let header @ Header { layout, symmetry, shape: shape @ [rows, cols], .. } = self.header;
        let body = self.body::<i64, V>(pool)?;
        if (layout, symmetry) == (Layout::Array, Symmetry::General) {
            return Ok(Dense { shape, values: V::wrap(body.values) });
        }
        let mut values = Vec::new();
        memory::reserve(&mut values, rows.saturating_mul(cols))?;
        values.resize(rows * cols, V::default());
        if layout == Layout::Array {
            for (value, (row, col)) in body.values.into_iter().zip(array_positions(&header)) {
                // In this order, the diagonal keeps what the file says.
                values[row * rows + col] = value.mirrored(symmetry);
                values[col * rows + row] = value;
            }
        } else {
            for ((row, col), value) in body.rows.into_iter().zip(body.cols).zip(body.values) {
                values[col as usize * rows + row as usize] += value;
            }
        }
        Ok(Dense { shape, values: V::wrap(values) })
    }
}

/// The row and column of each value of an array file.
fn array_positions(header: &Header) -> impl Iterator<Item = (usize, usize)> {
    let &Header { symmetry, shape: [rows, cols], .. } = header;
    (0..cols).flat_map(move |col| (symmetry.first_row(col)..rows).map(move |row| (row, col)))
}

fn at_line(line: u64) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("line {line}"))
}

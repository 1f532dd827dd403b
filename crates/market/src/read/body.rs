//! Parses and checks the lines that hold entries.

use polykern_core::{Complex64, Error, Result, ensure, error};

use super::at_line;
use super::cursor::Cursor;
use super::list::List;
use crate::{Field, Header, Index, Layout, Symmetry, Value};

/// All that the checks of a line need to know of the lines before it.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub lines: u64,
    pub stored: usize,
    /// The first line with an entry below the diagonal, and the first with one above. Unused in a general file.
    sides: [Option<u64>; 2],
}

impl Progress {
    pub fn after_lines(lines: u64) -> Self {
        Self { lines, ..Self::default() }
    }

    /// Adds a block that was parsed as if it were the first. Gives `None` if it is wrong where it really stands.
    pub fn followed_by(self, block: Self, header: &Header) -> Option<Self> {
        let sides = [0, 1].map(|side| self.sides[side].or(block.sides[side].map(|line| self.lines + line)));
        let stored = self.stored + block.stored;
        (stored <= header.stored && sides.contains(&None)).then_some(Self {
            lines: self.lines + block.lines,
            stored,
            sides,
        })
    }
}

/// Adds the entries of `text`, which is whole lines, to `list`.
pub fn parse<I: Index, V: Value>(
    text: &[u8],
    header: &Header,
    mut progress: Progress,
    list: &mut List<I, V>,
) -> Result<Progress> {
    let mut cursor = Cursor(text);
    while !cursor.is_at_end() {
        progress.lines += 1;
        if !cursor.finish_line() {
            let start = cursor;
            if let Err(error) = parse_entry(&mut cursor, header, &mut progress, list) {
                return Err(at_line(progress.lines)(blame_truncation(error, start, header, progress.stored)));
            }
        }
    }
    Ok(progress)
}

#[inline(always)]
fn parse_entry<I: Index, V: Value>(
    cursor: &mut Cursor,
    header: &Header,
    progress: &mut Progress,
    list: &mut List<I, V>,
) -> Result<()> {
    let &Header { layout, field, symmetry, shape: [rows, cols], stored } = header;
    if progress.stored == stored {
        return Err(too_many_entries(header));
    }
    if layout == Layout::Array {
        list.values.push(parse_value(cursor, field)?);
    } else {
        let (row, col) = (cursor.index("row", rows)?, cursor.index("column", cols)?);
        let value = parse_value(cursor, field)?;
        if symmetry != Symmetry::General {
            check_side([row, col], value == V::default(), symmetry, progress)?;
        }
        list.push(row, col, value, symmetry);
    }
    progress.stored += 1;
    Ok(())
}

/// Reads the rest of an entry's line.
#[inline(always)]
fn parse_value<V: Value>(cursor: &mut Cursor, field: Field) -> Result<V> {
    let value = match field {
        _ if V::FIELD == Field::Complex => Complex64::new(cursor.real("a value")?, cursor.real("an imaginary part")?),
        Field::Pattern if cursor.finish_line() => return Ok(V::narrow(Complex64::ONE)),
        // Some published patterns still have the weights of the graph that they came from.
        Field::Pattern => cursor.real("the end of the line").map(|_| Complex64::ONE)?,
        Field::Integer => cursor.integer()?.into(),
        Field::Real | Field::Complex => cursor.real("a value")?.into(),
    };
    if !cursor.finish_line() {
        return Err(cursor.word().unexpected(format_args!("the line to end after one {field} entry")));
    }
    Ok(V::narrow(value))
}

/// Either triangle may be stored. With both, mirroring would double the entries of a file that is really general.
#[inline(always)]
fn check_side([row, col]: [usize; 2], is_zero: bool, symmetry: Symmetry, progress: &mut Progress) -> Result<()> {
    if row == col {
        let fits = symmetry != Symmetry::SkewSymmetric || is_zero;
        ensure!(fits, Format, "the diagonal of a skew-symmetric matrix is zero, but entry ({0}, {0}) is not", row + 1);
        return Ok(());
    }
    let side = usize::from(row < col);
    if progress.sides[side].is_none() {
        if let Some(other) = progress.sides[1 - side] {
            let (entry, sides) = (format!("({}, {})", row + 1, col + 1), ["below", "above"]);
            return Err(error!(
                Format,
                "a {symmetry} file holds one triangle, but entry {entry} is {} the diagonal and line {other} has one \
                 {} it; label the file general if it holds both triangles",
                sides[side],
                sides[1 - side]
            ));
        }
        progress.sides[side] = Some(progress.lines);
    }
    Ok(())
}

#[cold]
fn too_many_entries(header: &Header) -> Error {
    let Header { layout, symmetry, stored, .. } = *header;
    let is_half_array = layout == Layout::Array && symmetry != Symmetry::General;
    let note = if is_half_array { format!(", one triangle of a {symmetry} array") } else { String::new() };
    error!(Format, "too many entries: the header announces {stored}{note}")
}

/// A file that was cut off mostly ends in half a line, and the cut is then the cause to name.
#[cold]
fn blame_truncation(error: Error, mut line: Cursor, header: &Header, stored: usize) -> Error {
    let is_unfinished = line.0.len() == line.take_line().len();
    if is_unfinished && stored + 1 < header.stored { truncated(header, stored) } else { error }
}

pub fn truncated(header: &Header, stored: usize) -> Error {
    error!(Format, "the file is truncated: it ends after {stored} of the {} entries that it announces", header.stored)
}

//! Reads the lines before the first entry.

use polykern_core::{Result, ensure, error};

use super::at_line;
use super::cursor::Cursor;
use super::source::Source;
use super::word::{Word, within_limit};
use crate::header::{check_banner, check_square};
use crate::{Field, Header, Layout, Symmetry};

const NAME: &str = "MatrixMarket";
const EXPECTED_BANNER: &str = "a banner such as `%%MatrixMarket matrix coordinate real general`";

type Banner = (Layout, Field, Symmetry);

/// The header, and the number of its last line. `source` is left at the line after that.
pub fn read(source: &mut Source) -> Result<(Header, u64)> {
    let (mut text, mut lines, mut banner) = (Vec::new(), 0, None);
    loop {
        source.next_block(&mut text).map_err(at_line(lines + 1))?;
        if text.is_empty() {
            return Err(match banner {
                Some(_) => at_line(lines)(error!(Format, "the file is truncated: it ends before the size line")),
                None if lines == 0 => at_line(1)(error!(Format, "expected {EXPECTED_BANNER}, but the file is empty")),
                None => at_line(lines)(error!(Format, "expected {EXPECTED_BANNER}, but the file ends here")),
            });
        }
        let mut cursor = Cursor(&text);
        while !cursor.is_at_end() {
            lines += 1;
            let line = cursor.take_line();
            let is_comment = Cursor(line).finish_line();
            match banner {
                None => banner = parse_banner(line, is_comment).map_err(at_line(lines))?,
                Some(_) if is_comment => {}
                Some(banner) => {
                    source.unread(cursor.0);
                    return Ok((parse_sizes(Cursor(line), banner).map_err(at_line(lines))?, lines));
                }
            }
        }
    }
}

/// Gives `None` for a blank line or a mere comment.
fn parse_banner(line: &[u8], is_comment: bool) -> Result<Option<Banner>> {
    let marks = line.iter().take_while(|byte| b"% \t".contains(byte)).count();
    let mut cursor = Cursor(&line[marks..]);
    let (name, object) = (cursor.word(), cursor.word());
    // A remark may begin with the format's name too. A damaged banner must not pass for one.
    let has_name = Word(name.0.get(..NAME.len()).unwrap_or_default()).is(NAME);
    if !(has_name && (object.is("matrix") || line[..marks].ends_with(b"%"))) {
        let hint = "Matrix Market is plain or gzip text, so unpack any other archive first";
        let is_text = !line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t');
        ensure!(is_comment || is_text, Format, "expected {EXPECTED_BANNER}, got binary data; {hint}");
        ensure!(is_comment, Format, "expected {EXPECTED_BANNER} before {}", Word(line));
        return Ok(None);
    }
    name.choice(&[(NAME, ())])?;
    object.choice(&[("matrix", ())])?;
    let layout = cursor.word().choice(Layout::SPELLINGS)?;
    let field = cursor.word().choice(Field::SPELLINGS)?;
    let symmetry = cursor.word().choice(Symmetry::SPELLINGS)?;
    ensure!(cursor.finish_line(), Format, "expected the end of the banner, got {}", cursor.word());
    check_banner(layout, field, symmetry)?;
    Ok(Some((layout, field, symmetry)))
}

fn parse_sizes(mut cursor: Cursor, (layout, field, symmetry): Banner) -> Result<Header> {
    let shape @ [rows, cols] = [cursor.word().count("rows")?, cursor.word().count("columns")?];
    check_square(symmetry, shape)?;
    let stored = match layout {
        Layout::Coordinate => cursor.word().count("entries")?,
        Layout::Array => {
            let elements = within_limit(rows as i128 * cols as i128, format_args!("{rows} x {cols} entries"))?;
            match symmetry {
                Symmetry::General => elements,
                Symmetry::Symmetric | Symmetry::Hermitian => (elements + rows) / 2,
                Symmetry::SkewSymmetric => (elements - rows) / 2,
            }
        }
    };
    ensure!(cursor.finish_line(), Format, "the banner says {layout}, but the size line goes on with {}", cursor.word());
    Ok(Header { layout, field, symmetry, shape, stored })
}

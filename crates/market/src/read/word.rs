//! Every spelling of a number that is accepted, and what is said of a word that is none.

use std::fmt;
use std::num::IntErrorKind;

use polykern_core::{Error, Result, ensure, error};
use smallvec::SmallVec;

use crate::limits::MAX_COUNT;

/// A piece of a line. It is displayed in quotes, shortened, and with only what is safe on a terminal.
#[derive(Clone, Copy)]
pub struct Word<'a>(pub &'a [u8]);

impl Word<'_> {
    pub fn is(self, spelling: &str) -> bool {
        self.0.eq_ignore_ascii_case(spelling.as_bytes())
    }

    /// What it stands for among `spellings`.
    pub fn choice<T: Copy>(self, spellings: &[(&str, T)]) -> Result<T> {
        spellings.iter().find(|(spelling, _)| self.is(spelling)).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<&str> = spellings.iter().map(|&(spelling, _)| spelling).collect();
            self.unexpected(format_args!("{} in the banner", names.join(" or ")))
        })
    }

    /// A number of rows, columns or entries, as `what` says.
    pub fn count(self, what: &str) -> Result<usize> {
        let count = self.whole().filter(|&count| count >= 0);
        let count = count.ok_or_else(|| self.unexpected(format_args!("the number of {what}")))?;
        within_limit(count, format_args!("{self} {what}"))
    }

    #[cold]
    pub fn index(self, what: &str, length: usize) -> Result<usize> {
        let index = self.whole().ok_or_else(|| self.unexpected(format_args!("a {what} number")))?;
        ensure!(index != 0, Format, "{what} 0 is out of range: Matrix Market counts rows and columns from 1");
        let fits = (1..=length as i128).contains(&index);
        ensure!(fits, Format, "{what} {} is out of range: the size line gives {length} {what}s", self.shortened());
        Ok(index as usize - 1)
    }

    #[cold]
    pub fn integer(self) -> Result<f64> {
        let value = self.real("an integer")?;
        // Of words such as `3.0` or `1e3`, only the small ones are sure not to have been rounded.
        let is_exact =
            value.abs() < 2f64.powi(53) || self.whole().is_some_and(|n| n != i128::MAX && n == value as i128);
        ensure!(value.fract() == 0.0, Format, "the banner says integer, but the value is {self}; label the file real");
        ensure!(is_exact, Format, "an f64 cannot hold the integer {self} exactly; label the file real to round it");
        Ok(value)
    }

    #[cold]
    pub fn real(self, what: &str) -> Result<f64> {
        // Fortran marks the exponent of a double with a D.
        let usual: SmallVec<[u8; 32]> =
            self.0.iter().map(|&byte| if b"dD".contains(&byte) { b'e' } else { byte }).collect();
        let value: f64 = fast_float2::parse(usual).map_err(|_| self.unexpected(what))?;
        let overflows = value.is_infinite() && self.0.iter().any(u8::is_ascii_digit);
        ensure!(!overflows, Format, "{self} is too large for an f64");
        Ok(value)
    }

    #[cold]
    pub fn unexpected(self, expected: impl fmt::Display) -> Error {
        let hints = [
            (",", "; a comma is neither a decimal point nor a separator here"),
            ("\u{a0}", "; a no-break space is no separator, so replace it with a plain one"),
        ];
        let text = String::from_utf8_lossy(self.0);
        let hint = hints.iter().find(|(mark, _)| text.contains(mark)).map_or("", |(_, hint)| hint);
        error!(Format, "expected {expected}, got {self}{hint}")
    }

    /// Digits with an optional sign. A number that no `i128` holds becomes the largest.
    fn whole(self) -> Option<i128> {
        match str::from_utf8(self.0).ok()?.parse() {
            Ok(number) => Some(number),
            Err(error) => {
                let overflows = matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow);
                (overflows && self.0[1..].iter().all(u8::is_ascii_digit)).then_some(i128::MAX)
            }
        }
    }

    fn shortened(self) -> String {
        const SHOWN: usize = 40;
        let start = String::from_utf8_lossy(&self.0[..self.0.len().min(SHOWN)]);
        format!("{}{}", start.escape_default(), if self.0.len() > SHOWN { "..." } else { "" })
    }
}

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("the end of the line") } else { write!(f, "`{}`", self.shortened()) }
    }
}

/// Checks a count that is not negative against [`MAX_COUNT`]. `claim` says what it counts.
pub fn within_limit(count: i128, claim: impl fmt::Display) -> Result<usize> {
    let limit = MAX_COUNT.min(isize::MAX as u64);
    ensure!(count <= limit.into(), Overflow, "the header claims {claim}, which is over the limit of {limit}");
    Ok(count as usize)
}

//! Walks over lines, words and numbers.
//!
//! Each kind of number has a quick way for its usual spelling, and leaves every other word to [`super::word`].

use polykern_core::Result;

use super::word::Word;

/// The text that is still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_at_end(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn skip_blanks(&mut self) {
        while let [b' ' | b'\t', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }

    /// Moves to the next line if this one has nothing more, or only a comment.
    #[inline]
    pub fn finish_line(&mut self) -> bool {
        self.skip_blanks();
        match self.0 {
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => self.0 = rest,
            [] | [b'%' | b'\r', ..] => _ = self.take_line(),
            _ => return false,
        }
        true
    }

    /// Moves to the next line, and gives what was left of this one.
    #[inline]
    pub fn take_line(&mut self) -> &'a [u8] {
        let length = self.0.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(self.0.len());
        let (line, rest) = self.0.split_at(length);
        self.0 = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or(rest);
        line
    }

    /// The next word of this line, which is empty if there is none.
    #[inline]
    pub fn word(&mut self) -> Word<'a> {
        self.skip_blanks();
        let (word, rest) = self.0.split_at(self.0.iter().position(|&byte| ends_word(byte)).unwrap_or(self.0.len()));
        self.0 = rest;
        Word(word)
    }

    /// A row or a column (`what` says which) from 1 to `length`, as counted from 0.
    #[inline(always)]
    pub fn index(&mut self, what: &str, length: usize) -> Result<usize> {
        self.skip_blanks();
        match short_digits(self.0) {
            Some((number, rest)) if (number as usize).wrapping_sub(1) < length => {
                self.0 = rest;
                Ok(number as usize - 1)
            }
            _ => self.word().index(what, length),
        }
    }

    /// A whole number that an `f64` holds exactly.
    #[inline(always)]
    pub fn integer(&mut self) -> Result<f64> {
        let (sign, digits) = self.split_sign();
        match short_digits(digits) {
            Some((number, rest)) => {
                self.0 = rest;
                Ok(f64::from(number).copysign(sign))
            }
            None => self.word().integer(),
        }
    }

    /// Any number. `what` names it in an error.
    #[inline(always)]
    pub fn real(&mut self, what: &str) -> Result<f64> {
        let (sign, digits) = self.split_sign();
        if let [b'.'..=b'9', ..] = digits
            && let Ok((number, length)) = fast_float2::parse_partial::<f64, _>(digits)
            && number.is_finite()
            && digits.get(length).is_some_and(|&next| ends_word(next))
        {
            self.0 = &digits[length..];
            return Ok(number.copysign(sign));
        }
        self.word().real(what)
    }

    /// A zero with the sign of the next word, and the text after that sign. Signs are too random to branch on.
    #[inline(always)]
    fn split_sign(&mut self) -> (f64, &'a [u8]) {
        self.skip_blanks();
        let minus = usize::from(self.0.first() == Some(&b'-'));
        // The compiler would turn a table that it can see back into a branch.
        (std::hint::black_box(&[0.0, -0.0])[minus], &self.0[minus..])
    }
}

#[inline]
fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b'%')
}

/// The value of a word of one to eight digits at the start of `text`, and what follows it.
///
/// The eight bytes are handled as one integer, because a loop over them mispredicts whenever the length changes.
#[inline(always)]
fn short_digits(text: &[u8]) -> Option<(u32, &[u8])> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let bytes = u64::from_le_bytes(*text.first_chunk()?) ^ (EACH_BYTE * u64::from(b'0'));
    // A digit is now its value, and only those stay below 0x80 when 0x76 is added.
    let not_digits = (bytes.wrapping_add(EACH_BYTE * 0x76) | bytes) & (EACH_BYTE * 0x80);
    let length = not_digits.trailing_zeros() / 8;
    let rest = &text[length as usize..];
    if length == 0 || !ends_word(*rest.first()?) {
        return None;
    }
    // The shift drops what follows and puts zeros in front. Each step then joins neighbouring numbers.
    let ones = bytes << (64 - 8 * length);
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours as u32) * 10_000 + (fours >> 32) as u32, rest))
}

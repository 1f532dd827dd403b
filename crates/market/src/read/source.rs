//! Cuts a stream, plain or gzip, into blocks of whole lines.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use polykern_core::{Error, Result, error};

use crate::limits::MAX_LINE_BYTES;

/// Small enough that a block and its entries stay in a core's own cache.
const BLOCK_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Source<'a> {
    stream: Box<dyn Read + Send + 'a>,
    /// Read, but not yet handed out.
    carried: Vec<u8>,
    /// Set when the stream has no more to give. A failure waits here until the lines before it are handed out.
    end: Option<Result<()>>,
}

impl<'a> Source<'a> {
    pub fn new(mut bytes: impl Read + Send + 'a) -> Result<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start).map_err(read_failure)?;
        let is_gzip = start == GZIP_MAGIC;
        let bytes = io::Cursor::new(start).chain(bytes);
        let plain: Box<dyn Read + Send> = if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Self { stream: Box::new(text), carried: Vec::new(), end: None })
    }

    /// Replaces `text` with the next lines, which are none only at the end. An error concerns the line that is next.
    pub fn next_block(&mut self, text: &mut Vec<u8>) -> Result<()> {
        text.clear();
        text.append(&mut self.carried);
        loop {
            if self.end.is_none() {
                self.read_more(text);
            }
            if text.len() > MAX_LINE_BYTES && !text[..=MAX_LINE_BYTES].iter().any(|byte| b"\r\n".contains(byte)) {
                self.end = Some(Err(error!(Format, "this line is longer than the limit of {MAX_LINE_BYTES} bytes")));
                text.clear();
            }
            match (&self.end, end_of_whole_lines(text)) {
                (Some(Ok(())), _) => return Ok(()),
                (_, Some(cut)) => {
                    self.carried.extend_from_slice(&text[cut..]);
                    text.truncate(cut);
                    return Ok(());
                }
                (Some(failure), None) => return failure.clone(),
                (None, None) => {}
            }
        }
    }

    /// Takes back the end of the latest block.
    pub fn unread(&mut self, text: &[u8]) {
        self.carried.splice(..0, text.iter().copied());
    }

    /// Whether nothing is left but what has already been read from the stream.
    pub fn is_drained(&self) -> bool {
        self.end.is_some()
    }

    fn read_more(&mut self, text: &mut Vec<u8>) {
        let mut filled = text.len();
        text.resize(filled + BLOCK_BYTES, 0);
        while filled < text.len() && self.end.is_none() {
            match self.stream.read(&mut text[filled..]) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.end = Some(Err(read_failure(error))),
            }
        }
        text.truncate(filled);
    }
}

fn end_of_whole_lines(text: &[u8]) -> Option<usize> {
    // A carriage return at the very end may be the first half of a pair.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    text.iter().rposition(|byte| b"\r\n".contains(byte)).map(|last| last + 1)
}

fn read_failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => error!(Format, "the file is truncated: its compressed data ends too soon"),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => error!(Format, "the file is damaged: {error}"),
        _ => error!(Io, "cannot read: {error}"),
    }
}

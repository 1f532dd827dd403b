//! Turns entries into lines, on several threads.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Mutex;

use polykern_pool::Pool;

use super::listing::{Entry, Listing};
use crate::{Field, Header, Layout, lock};

const ENTRIES_PER_TASK: usize = 8192;
const TASKS_PER_THREAD: usize = 4;

pub fn write(out: &mut dyn Write, header: &Header, listing: &Listing, pool: &Pool) -> io::Result<()> {
    out.write_all(format!("{header}\n").as_bytes())?;
    let texts: Vec<Mutex<Vec<u8>>> = (0..TASKS_PER_THREAD * pool.threads()).map(|_| Mutex::default()).collect();
    for first in (0..listing.len).step_by(texts.len() * ENTRIES_PER_TASK) {
        pool.run((listing.len - first).div_ceil(ENTRIES_PER_TASK).min(texts.len()), |task| {
            let start = first + task * ENTRIES_PER_TASK;
            let mut slot = lock(&texts[task]);
            // Neighbouring slots share a cache line, so the vector grows elsewhere.
            *slot = lines(std::mem::take(&mut slot), header, listing, start..listing.len.min(start + ENTRIES_PER_TASK));
        });
        for mut text in texts.iter().map(lock) {
            out.write_all(&text)?;
            text.clear();
        }
    }
    Ok(())
}

fn lines(mut text: Vec<u8>, header: &Header, listing: &Listing, numbers: Range<usize>) -> Vec<u8> {
    // `zmij` gives the shortest digits that read back as the same number.
    let (mut integer, mut real) = (itoa::Buffer::new(), zmij::Buffer::new());
    for Entry { row, col, value } in numbers.map(listing.entry).filter(|entry| entry.is_stored(header.symmetry)) {
        let mut push = |word: &str| {
            text.extend_from_slice(word.as_bytes());
            text.push(b' ');
        };
        if header.layout == Layout::Coordinate {
            push(integer.format(row + 1));
            push(integer.format(col + 1));
        }
        let mut push_real = |part: f64| {
            let digits = real.format(part);
            push(digits.strip_suffix(".0").unwrap_or(digits));
        };
        match header.field {
            Field::Real => push_real(value.re),
            Field::Complex => [value.re, value.im].into_iter().for_each(push_real),
            Field::Integer => push(integer.format(value.re as i64)),
            Field::Pattern => {}
        }
        text.pop();
        text.push(b'\n');
    }
    text
}

//! The columns of one row of a product, as the union of rows of bits.

use std::mem::MaybeUninit;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_sparse::{Index, Pattern};

use crate::sharing::{by_rows, room};

/// Words are copied this many at a time, whether or not a row has them, which spares a branch that is hard to predict.
const COPIED_AT_ONCE: usize = 8;

/// 64 columns, of which `bits` are present.
#[derive(Clone, Copy)]
struct Word {
    number: usize,
    bits: u64,
}

/// A pattern's rows as words. Each row's start where its entries do.
pub struct Words<I: Copy> {
    words: Buffer<MaybeUninit<Word>>,
    spans: Buffer<[I; 2]>,
    /// Whether each row is the one before it, moved one column on.
    pub shifted: Buffer<bool>,
}

impl<I: Index> Words<I> {
    pub fn of(cpu: &Cpu, pattern: &Pattern<I>) -> Result<Self> {
        // SAFETY: each row's span, and the words in it, are written by one task.
        unsafe {
            let ((words, all_words), (spans, all_spans)) =
                (room::<MaybeUninit<Word>>(pattern.entries() + COPIED_AT_ONCE)?, room::<[I; 2]>(pattern.rows)?);
            let (shifted, all_shifted) = room::<bool>(pattern.rows)?;
            by_rows(cpu, pattern, 1.0, |rows| {
                let mut end = pattern.span(rows.clone()).start;
                for row in rows {
                    let (start, mut number, mut bits) = (end, usize::MAX, 0);
                    for col in pattern.columns(row).iter().map(|col| col.get()) {
                        let is_new = col / 64 != number;
                        (end, number, bits) =
                            (end + usize::from(is_new), col / 64, if is_new { 0 } else { bits } | 1 << (col % 64));
                        all_words.at(end - 1).write(MaybeUninit::new(Word { number, bits }));
                    }
                    all_shifted.at(row).write(row > 0 && distance_from_last(pattern, row) == Some(1));
                    all_spans.at(row).write([I::of(start), I::of(end)]);
                }
            });
            Ok(Self { words, spans, shifted })
        }
    }
}

/// How far a row's columns are from those of the row before, if that is the same for all of them.
#[inline(always)]
pub fn distance_from_last<I: Index>(pattern: &Pattern<I>, row: usize) -> Option<usize> {
    let (last, own) = (pattern.columns(row - 1), pattern.columns(row));
    let distance = own.first().filter(|_| own.len() == last.len())?.get().checked_sub(last[0].get())?;
    (distance <= 1 && last.iter().zip(own).fold(true, |all, (last, &own)| all & (I::of(last.get() + distance) == own)))
        .then_some(distance)
}

/// One row's columns. It is empty between rows.
pub struct ColumnSet {
    bits: Buffer<u64>,
    /// A bit for each word, to find those that are not zero in order.
    summary: Buffer<u64>,
    /// The words of the rows that are united.
    listed: Vec<Word>,
    columns: Vec<usize>,
}

impl ColumnSet {
    pub fn new(cols: usize) -> Result<Self> {
        let (bits, summary) =
            (Buffer::filled(cols.div_ceil(64 * 64) * 64, 0)?, Buffer::filled(cols.div_ceil(64 * 64), 0)?);
        Ok(Self { bits, summary, listed: Vec::new(), columns: Vec::new() })
    }

    /// Lists the words of these rows.
    ///
    /// # Safety
    /// Here and below, the words have as many columns as the set, and `rows` are among theirs.
    #[inline(always)]
    pub unsafe fn list<I: Index>(&mut self, words: &Words<I>, rows: &[I]) {
        self.listed.clear();
        for row in rows {
            // SAFETY: the caller's contract. Both sides have room for a copy that overshoots.
            unsafe {
                let ([start, end], len) = (words.spans.get_unchecked(row.get()).map(|at| at.get()), self.listed.len());
                self.listed.reserve(end - start + COPIED_AT_ONCE);
                let (from, to) = (words.words.as_ptr().add(start), self.listed.spare_capacity_mut().as_mut_ptr());
                from.copy_to_nonoverlapping(to, COPIED_AT_ONCE);
                if end - start > COPIED_AT_ONCE {
                    from.copy_to_nonoverlapping(to, end - start);
                }
                self.listed.set_len(len + end - start);
            }
        }
    }

    /// The number of different columns that are listed.
    #[inline(always)]
    pub unsafe fn count(&mut self) -> usize {
        let (bits, mut count) = (self.bits.as_mut_ptr(), 0);
        // SAFETY: the caller's contract.
        unsafe {
            for word in &self.listed {
                count += (word.bits & !*bits.add(word.number)).count_ones() as usize;
                *bits.add(word.number) |= word.bits;
            }
            self.listed.iter().for_each(|word| *bits.add(word.number) = 0);
        }
        count
    }

    /// Those columns, of which there are `count`, in order.
    #[inline(always)]
    pub unsafe fn sorted(&mut self, count: usize) -> &[usize] {
        self.columns.resize(self.columns.len().max(count + 4), 0);
        let (bits, summary, mut next) = (self.bits.as_mut_ptr(), self.summary.as_mut_ptr(), self.columns.as_mut_ptr());
        // SAFETY: the caller's contract. Columns are written four at a time, for which there is room.
        unsafe {
            let (mut low, mut high) = (usize::MAX, 0);
            for &Word { number, bits: more } in &self.listed {
                *bits.add(number) |= more;

                (low, high) = (low.min(number / 64), high.max(number / 64));
            }
            // Setting a bit for each listed word makes a chain of stores to one place. Few groups are quicker to look
            // through.
            if 4 * high.saturating_sub(low) + 4 <= self.listed.len() {
                for group in low..high + 1 {
                    let words = &*bits.add(64 * group).cast::<[u64; 64]>();
                    *summary.add(group) =
                        words.iter().enumerate().fold(0, |set, (at, &word)| set | u64::from(word != 0) << at);
                }
            } else {
                self.listed.iter().for_each(|word| *summary.add(word.number / 64) |= 1 << (word.number % 64));
            }
            macro_rules! drain {
                ($group:expr) => {
                    let mut words = summary.add($group).replace(0);
                    while words != 0 {
                        let number = $group * 64 + words.trailing_zeros() as usize;
                        let mut word = bits.add(number).replace(0);
                        let end = next.add(word.count_ones() as usize);
                        while next < end {
                            for _ in 0..4 {
                                next.write(number * 64 + word.trailing_zeros() as usize);
                                (word, next) = (word & word.wrapping_sub(1), next.add(1));
                            }
                        }
                        (words, next) = (words & (words - 1), end);
                    }
                };
            }
            if high.saturating_sub(low) <= 16 * self.listed.len() {
                for group in low..high + 1 {
                    drain!(group);
                }
            } else {
                self.listed.sort_unstable_by_key(|word| word.number);
                for word in &self.listed {
                    drain!(word.number / 64);
                }
            }
        }
        &self.columns[..count]
    }
}

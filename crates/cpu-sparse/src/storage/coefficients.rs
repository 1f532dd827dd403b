//! The three ways to keep the values of a matrix of diagonals.

use std::ops::Range;

use polykern_core::Result;
use polykern_cpu_dense::memory::{Buffer, LINE};
use polykern_cpu_dense::{Cpu, part_of};
use polykern_sparse::{Csr, Index};

use super::shapes::{Diagonal, Dictionary, Shapes, Span, entries_in, lines_for_a_slice};
use super::{HALVED_FROM_BYTES, same_bits};
use crate::line::Number;
use crate::sharing::{all, collect, each, room, samples};

/// Lines of values are shared if that leaves at most one in this many, and few enough to stay in the cache.
const LEAST_SHARING: usize = 8;
const MOST_SHARED_LINES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term {
    pub diagonal: Diagonal,
    /// Where its line of values is, counted in values from the slice's base.
    pub at: isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slice {
    pub terms: Span,
    /// Counted in lines.
    pub base: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    /// Each different line once.
    Shared,
    /// The diagonals on and above the main one, each whole, with these offsets at most. Those below read them again.
    Mirrored { reach: usize },
    /// Each slice's own lines.
    Own,
}

/// What differs between the ways of keeping values.
pub type Kept<T> = (Keeping, Vec<Term>, Vec<Slice>, Buffer<T>);

pub struct Filler<'a, T, I> {
    pub cpu: &'a Cpu,
    pub csr: &'a Csr<'a, T, I>,
    pub shapes: &'a Shapes,
    pub tasks: usize,
}

/// A line of values as its bits.
type Bits = [u64; LINE / 8];

impl<T: Number, I: Index> Filler<'_, T, I> {
    fn slices_of(&self, task: usize) -> Range<usize> {
        part_of(self.shapes.slices.len(), self.tasks, task)
    }

    fn diagonals(&self, slice: usize) -> &[Diagonal] {
        &self.shapes.diagonals[self.shapes.slices[slice].range()]
    }

    /// Spreads a slice into `lines`, and gives its diagonals with them.
    fn lines<'l>(&'l self, slice: usize, lines: &'l mut [T]) -> impl Iterator<Item = (Diagonal, &'l [T])> {
        if self.shapes.slices[slice] != Span::IRREGULAR {
            self.shapes.spread(self.csr, slice, lines);
        }
        self.diagonals(slice).iter().copied().zip(lines.chunks_exact(T::PER_LINE))
    }

    pub fn shared(&self) -> Result<Option<Kept<T>>> {
        let most_lines = (self.shapes.regular / T::PER_LINE / LEAST_SHARING).min(MOST_SHARED_LINES);
        let values_of = |slice| &self.csr.values[entries_in::<T, I>(self.csr, slice)];
        let parts = collect(self.cpu, self.tasks, |task| {
            let (mut lines, mut terms, mut slices) = (Dictionary::<Bits>::new(), Dictionary::new(), Vec::<Span>::new());
            let (mut room, mut found) = (lines_for_a_slice(), Vec::new());
            for slice in self.slices_of(task) {
                let (shapes, last) = (&self.shapes.slices, slices.last().copied());
                let repeated = last.filter(|_| {
                    shapes[slice] == shapes[slice - 1] && same_bits(values_of(slice), values_of(slice - 1))
                });
                slices.push(repeated.or((shapes[slice] == Span::IRREGULAR).then_some(Span::IRREGULAR)).unwrap_or_else(
                    || {
                        found.clear();
                        found.extend(self.lines(slice, &mut room).map(|(diagonal, line)| {
                            // SAFETY: a line of values is as long as its bits.
                            let bits = unsafe { line.as_ptr().cast::<Bits>().read_unaligned() };
                            Term { diagonal, at: lines.span_of(&[bits]).first as isize }
                        }));
                        terms.span_of(&found)
                    },
                ));
                if lines.items.len() > most_lines {
                    return None;
                }
            }
            Some((lines.items, terms.items, slices))
        });

        // One list of lines for all the parts makes the outcome the same for any number of them.
        let (mut lines, mut terms, mut slices) =
            (Dictionary::new(), Vec::new(), Vec::with_capacity(self.shapes.slices.len()));
        for part in parts {
            let Some((own_lines, own_terms, spans)) = part else { return Ok(None) };
            let places: Vec<_> =
                own_lines.iter().map(|&bits| lines.span_of(&[bits]).first as usize * T::PER_LINE).collect();
            slices.extend(spans.into_iter().map(|span| Slice { terms: span.moved_by(terms.len()), base: 0 }));
            terms.extend(own_terms.into_iter().map(|term| Term { at: places[term.at as usize] as isize, ..term }));
        }
        if lines.items.len() > most_lines {
            return Ok(None);
        }
        let mut values = Buffer::filled(lines.items.len() * T::PER_LINE, T::ZERO)?;
        // SAFETY: the buffer is as long as the lines, whose bits are values.
        unsafe { values.as_mut_ptr().cast::<Bits>().copy_from_nonoverlapping(lines.items.as_ptr(), lines.items.len()) };
        Ok(Some((Keeping::Shared, terms, slices, values)))
    }

    /// The distances from the main diagonal, in order, if a sample says that the matrix is symmetric and worth halving.
    fn distances(&self) -> Option<Vec<usize>> {
        let csr = self.csr;
        let is_mirrored =
            |row| csr.row(row).all(|entry| csr.get(csr.indices[entry].get(), row) == Some(csr.values[entry]));
        if csr.rows != csr.cols
            || size_of_val(csr.values) < HALVED_FROM_BYTES
            || !samples(csr.rows, 16).all(is_mirrored)
        {
            return None;
        }
        let mut distances: Vec<_> =
            self.shapes.diagonals.iter().map(|diagonal| diagonal.offset.unsigned_abs() as usize).collect();
        distances.sort_unstable();
        distances.dedup();
        (4 * distances.len() * csr.rows <= 3 * csr.entries()).then_some(distances)
    }

    pub fn mirrored(&self) -> Result<Option<Kept<T>>> {
        let Some(distances) = self.distances() else { return Ok(None) };
        let (csr, count, line) = (self.csr, self.shapes.slices.len(), T::PER_LINE);
        // A line of zeros precedes each diagonal. An odd number of lines apart, they do not compete for sets of the
        // cache.
        let stride = ((count + 1).next_multiple_of(64) + 5) * line;
        let term = |&diagonal: &Diagonal| {
            let number = distances.partition_point(|&distance| distance < diagonal.offset.unsigned_abs() as usize);
            Term { diagonal, at: (number * stride + line) as isize + diagonal.offset.min(0) as isize }
        };
        let terms: Vec<_> = self.shapes.diagonals.iter().map(term).collect();

        // SAFETY: each task writes its own slices' lines of every diagonal, and only then are lines read. A diagonal's
        // mirrored line holds at least one of the matrix's rows, so it starts no earlier than the zeros.
        let (values, is_symmetric) = unsafe {
            let (values, shared) = room::<T>(distances.len() * stride)?;
            let line_at = |slice: usize, at: isize| {
                (slice * line).wrapping_add_signed(at)..((slice + 1) * line).wrapping_add_signed(at)
            };
            (0..distances.len()).for_each(|number| shared.part(number * stride..number * stride + line).fill(T::ZERO));
            each(self.cpu, self.tasks, &|task| {
                let mut room = lines_for_a_slice();
                for slice in self.slices_of(task) {
                    let is_regular = self.shapes.slices[slice] != Span::IRREGULAR;
                    let mut lines =
                        self.lines(slice, &mut room).skip_while(|(diagonal, _)| diagonal.offset < 0).peekable();
                    for (number, &distance) in distances.iter().enumerate() {
                        let to = shared.part(line_at(slice, (number * stride + line) as isize));
                        match lines.next_if(|(diagonal, _)| diagonal.offset as usize == distance) {
                            Some((_, values)) => to.copy_from_slice(values),
                            None if is_regular => to.fill(T::ZERO),
                            None => to.iter_mut().zip(slice * line..).for_each(|(to, row)| {
                                *to =
                                    (row < csr.rows).then(|| csr.get(row, row + distance)).flatten().unwrap_or(T::ZERO);
                            }),
                        }
                    }
                }
            });
            let checked = all(self.cpu, self.tasks, &|task| {
                let mut room = lines_for_a_slice();
                self.slices_of(task).all(|slice| {
                    let lines = self.lines(slice, &mut room).zip(&terms[self.shapes.slices[slice].range()]);
                    let mut below = lines.take_while(|((diagonal, _), _)| diagonal.offset < 0);
                    below.all(|((_, values), term)| same_bits(&values[..line], shared.view(line_at(slice, term.at))))
                })
            });
            (values, checked)
        };
        let slices = self.shapes.slices.iter().zip(0..).map(|(&terms, base)| Slice { terms, base }).collect();
        let keeping = Keeping::Mirrored { reach: distances.last().copied().unwrap_or(0) };
        Ok(is_symmetric.then_some((keeping, terms, slices, values)))
    }

    pub fn own(&self) -> Result<Kept<T>> {
        let mut terms: Vec<_> = self.shapes.diagonals.iter().map(|&diagonal| Term { diagonal, at: -1 }).collect();
        let mut lines = 0;
        let slices = self.shapes.slices.iter().map(|&span| {
            if terms[span.range()].first().is_some_and(|term| term.at < 0) {
                terms[span.range()].iter_mut().zip((0..).step_by(T::PER_LINE)).for_each(|(term, at)| term.at = at);
            }
            lines += span.len;
            Slice { terms: span, base: lines - span.len }
        });
        let slices: Vec<_> = slices.collect();
        // SAFETY: every slice's lines are written, each by one task.
        let values = unsafe {
            let (values, shared) = room::<T>(lines as usize * T::PER_LINE)?;
            each(self.cpu, self.tasks, &|task| {
                for slice in self.slices_of(task).filter(|&slice| slices[slice].terms.len > 0) {
                    let [start, len] =
                        [slices[slice].base, slices[slice].terms.len].map(|lines| lines as usize * T::PER_LINE);
                    self.shapes.spread(self.csr, slice, shared.part(start..start + len));
                }
            });
            values
        };
        Ok((Keeping::Own, terms, slices, values))
    }
}

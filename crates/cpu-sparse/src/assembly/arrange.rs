//! Sorting entries into compressed rows.
//!
//! Scattering them straight to their rows would miss the cache each time. So they go first to buckets of rows, in the
//! output itself; then each bucket is sorted by row within the cache, and each row by column on its way back.

use std::ops::Range;

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{Arrange, Coordinate};
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, part_of};
use polykern_simd::prefetch_near;
use polykern_sparse::Index;

use super::row_sort::{LONGEST_RANKED, RANKED_COLUMNS, rank, sort};
use crate::line::{MOST_PER_LINE, Number};
use crate::sharing::{Shared, collect, each, room};

const ENTRIES_IN_A_BUCKET: usize = 32 << 10;
const MOST_BUCKETS: usize = 1024;
/// A coordinate's array.
#[derive(Clone, Copy)]
enum Given<'a, I> {
    Listed(&'a [I]),
    Offsets(&'a [I]),
}

struct Sorter<'a, P, I> {
    cpu: &'a Cpu,
    rows: usize,
    cols: usize,
    entries: usize,
    offsets: Shared<I>,
    indices: Shared<I>,
    /// What moves with each entry: its value, or its number.
    cargo: Shared<P>,
}

pub unsafe fn arrange<T: Number, I: Index>(cpu: &Cpu, arrange: &Arrange, slots: &[Address]) -> Result<()> {
    let Arrange { output, sources, repeats, coordinates, values } = arrange;
    let ([rows, cols], entries, block) = (output.shape, output.entries(), output.block().iter().product::<usize>());
    let (offsets, indices, sorted) =
        (Shared::of(&output.offsets, slots), Shared::of(&output.indices, slots), Shared::of(&output.values, slots));
    // SAFETY: the launch's contract. Sorting writes every entry's cargo, and tasks move different entries.
    unsafe {
        let values = Shared::<T>::of(values, slots).view(0..values.len());
        let coordinates = coordinates.map(|coordinate| {
            let array = Shared::<I>::of(coordinate.operand(), slots).view(0..coordinate.operand().len());
            if let Coordinate::Listed(_) = coordinate { Given::Listed(array) } else { Given::Offsets(array) }
        });
        let count = if block == 1 && sources.is_none() {
            Sorter { cpu, rows, cols, entries, offsets, indices, cargo: sorted }
                .sort(coordinates, |entry| *values.get_unchecked(entry))?
        } else {
            let (_own, own) = room::<I>(if sources.is_some() { 0 } else { entries })?;
            let cargo = sources.as_ref().map_or(own, |sources| Shared::of(sources, slots));
            let count = Sorter { cpu, rows, cols, entries, offsets, indices, cargo }.sort(coordinates, I::of)?;
            let tasks = cpu.tasks(values.len() as f64, entries);
            each(cpu, tasks, &|task| {
                for entry in part_of(entries, tasks, task) {
                    let from = &values[(*cargo.at(entry)).get() * block..][..block];
                    sorted
                        .part(entry * block..(entry + 1) * block)
                        .iter_mut()
                        .zip(from)
                        .for_each(|(to, &value)| *to = value);
                }
            });
            count
        };
        Shared::<i64>::of(repeats, slots).at(0).write(count as i64);
    }
    Ok(())
}

impl<P: Copy + Default + Send + Sync, I: Index> Sorter<'_, P, I> {
    /// It gives the number of repeats.
    unsafe fn sort(&self, coordinates: [Given<I>; 2], cargo_of: impl Fn(usize) -> P + Sync) -> Result<usize> {
        // SAFETY: the caller vouches for the launch.
        unsafe {
            self.offsets.at(self.rows).write(I::of(self.entries));
            match coordinates {
                [Given::Listed(rows), cols] => self.sort_listed(rows, cols, &cargo_of),
                [Given::Offsets(offsets), Given::Listed(cols) | Given::Offsets(cols)] => {
                    self.sort_rows(offsets, cols, &cargo_of)
                }
            }
        }
    }

    unsafe fn sort_rows(&self, offsets: &[I], cols: &[I], cargo_of: &(impl Fn(usize) -> P + Sync)) -> Result<usize> {
        let tasks = self.cpu.tasks(3.0 * (self.entries + self.rows) as f64, self.rows);
        let repeats = collect(self.cpu, tasks, |task| {
            let (mut staged, mut repeats) = (Staged::default(), 0);
            for rows in polykern_cpu_dense::pieces_of(part_of(self.rows, tasks, task), 256) {
                let entries = offsets[rows.start].get()..offsets[rows.end].get();
                let (columns, cargo) = staged.room(entries.len())?;
                columns.copy_from_slice(&cols[entries.clone()]);
                cargo.iter_mut().zip(entries.clone()).for_each(|(to, entry)| *to = cargo_of(entry));
                // SAFETY: the caller vouches for the launch, and tasks have different rows.
                unsafe {
                    self.offsets.part(rows.clone()).copy_from_slice(&offsets[rows.clone()]);
                    repeats += self.write_rows(&mut staged, rows, entries);
                }
            }
            Ok(repeats)
        });
        repeats.into_iter().sum()
    }

    unsafe fn sort_listed(&self, rows: &[I], cols: Given<I>, cargo_of: &(impl Fn(usize) -> P + Sync)) -> Result<usize> {
        let wanted = (self.entries / ENTRIES_IN_A_BUCKET).clamp(8, MOST_BUCKETS);
        let shift = self.rows.div_ceil(wanted).next_power_of_two().ilog2().min(u16::BITS);
        let buckets = self.rows.div_ceil(1 << shift);
        let tasks =
            self.cpu.tasks(2.0 * self.entries as f64, self.entries / buckets.max(1)).min(self.cpu.pool.threads());

        let mut starts = collect(self.cpu, tasks, |task| {
            // Neighbours often share a bucket, so they take turns over several counters.
            let (mut counts, rows) = (vec![[0usize; 4]; buckets], &rows[part_of(self.entries, tasks, task)]);
            rows.iter().enumerate().for_each(|(at, row)| counts[row.get() >> shift][at % 4] += 1);
            Vec::<usize>::from_iter(counts.iter().map(|counts| counts.iter().sum()))
        });
        let mut ends = vec![0; buckets + 1];
        for bucket in 0..buckets {
            ends[bucket + 1] =
                starts.iter_mut().fold(ends[bucket], |start, own| start + std::mem::replace(&mut own[bucket], start));
        }

        // SAFETY: the caller vouches for the launch. Each task fills its own places in each bucket, and then each
        // bucket is one task's. The rows are valid, so each names a bucket.
        unsafe {
            let (_within, within) = room::<u16>(self.entries)?;
            each(self.cpu, tasks, &|task| {
                let (mut next, entries, indices, cargo) =
                    (starts[task].clone(), part_of(self.entries, tasks, task), self.indices, self.cargo);
                let mut deal = |entry: usize, col: I| {
                    let row = rows.get_unchecked(entry).get();
                    let place = next.get_unchecked_mut(row >> shift);
                    within.at(*place).write((row & ((1 << shift) - 1)) as u16);
                    indices.at(*place).write(col);
                    cargo.at(*place).write(cargo_of(entry));
                    // The processor follows far fewer streams than there are buckets.
                    prefetch_near(within.at(*place + 32));
                    prefetch_near(indices.at(*place + 16));
                    prefetch_near(cargo.at(*place).wrapping_byte_add(64));
                    *place += 1;
                };
                match cols {
                    Given::Listed(cols) => {
                        entries.clone().zip(&cols[entries]).for_each(|(entry, &col)| deal(entry, col))
                    }
                    Given::Offsets(offsets) => {
                        let first = offsets.partition_point(|offset| offset.get() <= entries.start).saturating_sub(1);
                        for (ends, col) in
                            offsets[first..].windows(2).zip(first..).take_while(|(ends, _)| ends[0].get() < entries.end)
                        {
                            (ends[0].get().max(entries.start)..ends[1].get().min(entries.end))
                                .for_each(|entry| deal(entry, I::of(col)));
                        }
                    }
                }
            });

            let tasks = self.cpu.tasks(3.0 * (self.entries + self.rows) as f64, buckets);
            let repeats = collect(self.cpu, tasks, |task| {
                let (mut staged, mut next, mut repeats) = (Staged::default(), Vec::new(), 0);
                for bucket in part_of(buckets, tasks, task) {
                    let (rows, entries) =
                        (bucket << shift..self.rows.min((bucket + 1) << shift), ends[bucket]..ends[bucket + 1]);
                    let (within, (columns, cargo)) = (within.view(entries.clone()), staged.room(entries.len())?);
                    next.clear();
                    next.resize(rows.len(), I::of(0));
                    within.iter().for_each(|&row| next[usize::from(row)] = I::of(next[usize::from(row)].get() + 1));
                    next.iter_mut().zip(self.offsets.part(rows.clone())).fold(0, |start, (next, offset)| {
                        *offset = I::of(entries.start + start);
                        start + std::mem::replace(next, I::of(start)).get()
                    });
                    for (&row, entry) in within.iter().zip(entries.clone()) {
                        let place = next.get_unchecked_mut(usize::from(row));
                        (*columns.get_unchecked_mut(place.get()), *cargo.get_unchecked_mut(place.get())) =
                            (*self.indices.at(entry), *self.cargo.at(entry));
                        *place = I::of(place.get() + 1);
                    }
                    repeats += self.write_rows(&mut staged, rows, entries);
                }
                Ok(repeats)
            });
            repeats.into_iter().sum()
        }
    }

    /// Writes staged rows, whose offsets are in the output, in the order of their columns. It counts the repeats.
    unsafe fn write_rows(&self, staged: &mut Staged<P, I>, rows: Range<usize>, entries: Range<usize>) -> usize {
        let Staged { room: Some((columns, cargo)), order } = staged else { return 0 };
        let mut count = 0;
        // SAFETY: the caller vouches for the launch, and that these rows are its alone.
        unsafe {
            let (offsets, to_columns, to_cargo) =
                (self.offsets.view(rows), self.indices.at(entries.start), self.cargo.at(entries.start));
            let repeats = &mut count;
            let longest_ranked = if self.cols <= RANKED_COLUMNS { LONGEST_RANKED } else { 0 };
            macro_rules! sort_in {
                ($Float:ty) => {
                    on_vectors!(self.cpu.isa, $Float, V => for (row, offset) in offsets.iter().enumerate() {
                        let end = offsets.get(row + 1).map_or(entries.end, |end| end.get());
                        let span = offset.get() - entries.start..end - entries.start;
                        let (columns, cargo) = (&columns[span.start..], &cargo[span.clone()]);
                        let (to_columns, to_cargo) = (to_columns.add(span.start), to_cargo.add(span.start));
                        let place = |from: usize, to: usize| {
                            *to_columns.add(to) = *columns.get_unchecked(from);
                            *to_cargo.add(to) = *cargo.get_unchecked(from);
                        };
                        *repeats += match cargo.len() {
                            len if len <= longest_ranked => rank::<V!(), I>(columns, len, place),
                            len => sort(&columns[..len], order, &place),
                        };
                    })
                };
            }
            if const { size_of::<I>() == 4 } { sort_in!(f32) } else { sort_in!(f64) }
        }
        count
    }
}

/// Some rows' entries, in the order of the rows.
#[derive(Default)]
struct Staged<P: Copy, I: Copy> {
    room: Option<(Buffer<I>, Buffer<P>)>,
    order: Vec<[I; 2]>,
}

impl<P: Copy + Default, I: Index> Staged<P, I> {
    fn room(&mut self, len: usize) -> Result<(&mut [I], &mut [P])> {
        let (columns, cargo) = match self.room.take().filter(|(_, cargo)| cargo.len() >= len) {
            Some(room) => self.room.insert(room),
            None => {
                let spare = len + len / 4;
                self.room
                    .insert((Buffer::filled(spare + MOST_PER_LINE, I::of(0))?, Buffer::filled(spare, P::default())?))
            }
        };
        Ok((&mut columns[..len], &mut cargo[..len]))
    }
}

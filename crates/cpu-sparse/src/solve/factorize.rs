//! ILU(0) and IC(0), row by row, each in a dense work row.
//!
//! With blocks, the same steps are done to whole blocks, and the diagonal one is then factorised densely.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{Boost, Factorization, Factorize};
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::prefetch_ahead;
use polykern_sparse::{Csr, Index};

use super::chunks::{Cut, Steps};
use super::pipeline::{self, Turn};
use crate::block::{Block, Rectangle, with_blocks};
use crate::line::Number;
use crate::sharing::{Shared, collect, tasks_for};

/// Progress is published after this many rows.
const GROUP: usize = 64;
/// An earlier row that is this many times longer than the own one is searched, rather than gone through.
const LOPSIDED: usize = 16;

struct Factoring<'a, T, I: Copy, B> {
    csr: Csr<'a, T, I>,
    steps: &'a Steps<'a, I>,
    starts: &'a [usize],
    block: B,
    output: Shared<T>,
    /// The work row is a ring that is longer than the matrix's band is wide. This takes a column to its place.
    mask: usize,
}

pub unsafe fn factorize<T: Number, I: Index>(cpu: &Cpu, factorize: &Factorize, slots: &[Address]) -> Result<()> {
    // SAFETY: the launch's contract.
    let (csr, block) = (unsafe { Csr::<T, I>::of(&factorize.matrix, slots) }, Rectangle::of(&factorize.matrix.values));
    let steps = &Steps::new(cpu, csr.pattern, true)?;
    let threads = cpu.pool.threads();
    let overlaps = |(cut, starts): &(Cut, Vec<usize>)| *cut != Cut::Evenly || steps.is_loose(starts[1]);
    let starts = (threads > 1).then(|| steps.cut(1)).filter(overlaps).map_or(vec![0, csr.rows], |(_, starts)| starts);
    let tasks = tasks_for(cpu, &csr, 0.2);
    let reaches = collect(cpu, tasks, |task| {
        let reach = |row: usize| {
            Some(row.abs_diff(csr.columns(row).first()?.get()).max(row.abs_diff(csr.columns(row).last()?.get())))
        };
        csr.share(tasks, task).filter_map(reach).max()
    });
    let ring = (2 * reaches.into_iter().flatten().max().unwrap_or(0) + 1).next_power_of_two();

    let (output, bad_row) = (Shared::of(&factorize.output, slots), AtomicUsize::new(usize::MAX));
    pipeline::run(cpu, threads, starts.len() - 1, &|turn| {
        let mut work = Buffer::filled(ring.min(csr.cols) * block.len(), T::ZERO)?;
        with_blocks!(block => {
            let factoring = Factoring { csr, steps, starts: &starts, block, output, mask: ring - 1 };
            // SAFETY: the launch's contract.
            bad_row.fetch_min(unsafe { factoring.take_turns(turn, factorize.kind, &mut work) }, Ordering::Relaxed);
        });
        Ok(())
    })?;
    // SAFETY: the launch's contract. Where no row is bad, the largest number becomes -1.
    unsafe { Shared::<i64>::of(&factorize.bad_row, slots).at(0).write(bad_row.into_inner() as isize as i64) };
    Ok(())
}

impl<T: Number, I: Index, B: Block> Factoring<'_, T, I, B> {
    /// Factorises chunks until there are none, and gives the first bad row among them.
    unsafe fn take_turns(&self, turn: &mut Turn, kind: Factorization, work: &mut [T]) -> usize {
        let mut bad_row = usize::MAX;
        while let Some(chunk) = turn.next_chunk() {
            let (rows, mut ready) = (self.starts[chunk]..self.starts[chunk + 1], 0..0);
            for row in rows.clone() {
                for needed in self.csr.indices[self.steps.entries(row)]
                    .iter()
                    .map(|col| col.get())
                    .take_while(|&col| col < rows.start)
                {
                    if !ready.contains(&needed) {
                        let other = self.starts.partition_point(|&start| start <= needed) - 1;
                        ready = self.starts[other]..turn.wait(other, needed + 1).min(self.starts[other + 1]);
                    }
                }
                let first = self.csr.offsets[row].get();
                for line in (0..self.block.span(self.csr.row(row)).len()).step_by(T::PER_LINE) {
                    prefetch_ahead(self.csr.values.as_ptr().wrapping_add(first * self.block.len() + line));
                    prefetch_ahead(self.output.at(first * self.block.len() + line));
                }
                prefetch_ahead(self.csr.indices.as_ptr().wrapping_add(first));
                // SAFETY: the caller vouches for the launch, and the rows that this one needs are finished.
                let bad = unsafe {
                    match kind {
                        Factorization::Lu(boost) => self.lu_row(row, boost, work),
                        Factorization::Cholesky { shift } => self.cholesky_row(row, shift, work),
                    }
                };
                bad_row = bad.map_or(bad_row, |within| bad_row.min(row * self.block.rows() + within));
                if row % GROUP == 0 {
                    turn.publish(row + 1);
                }
            }
        }
        bad_row
    }

    #[inline(always)]
    fn diagonal(&self, row: usize) -> Option<usize> {
        let entry = self.steps.entries(row).end;
        (entry < self.csr.row(row).end && self.csr.indices[entry].get() == row).then_some(entry)
    }

    /// The factor's block at an entry.
    #[inline(always)]
    unsafe fn done(&self, entry: usize) -> &[T] {
        // SAFETY: the caller vouches that the entry is finished.
        unsafe { self.output.view(self.block.span(entry..entry + 1)) }
    }

    /// The work row's block for an entry's column.
    #[inline(always)]
    unsafe fn slot<'w>(&self, work: *mut T, entry: usize) -> &'w mut [T] {
        // SAFETY: the caller vouches for the entry, and that it holds the block no other way. Its place is in the ring.
        unsafe {
            let place = self.csr.indices.get_unchecked(entry).get() & self.mask;
            std::slice::from_raw_parts_mut(work.add(place * self.block.len()), self.block.len())
        }
    }

    /// Calls `visit` with the entries in `other`, or if those are many, just the ones whose columns are in `own` too.
    #[inline(always)]
    fn each_meeting(&self, own: Range<usize>, other: Range<usize>, mut visit: impl FnMut(usize)) {
        if other.len() <= LOPSIDED * (own.len() + 2) {
            return other.for_each(visit);
        }
        let columns = &self.csr.indices[other.clone()];
        self.csr.indices[own]
            .iter()
            .filter_map(|col| columns.binary_search(col).ok())
            .for_each(|at| visit(other.start + at));
    }

    /// Columns outside the row's pattern collect rubbish in the work row, which spares a test for each. It gives the
    /// first bad pivot within the block.
    #[inline(always)]
    unsafe fn lu_row(&self, row: usize, boost: Option<Boost>, work: &mut [T]) -> Option<usize> {
        let (Self { csr, block, .. }, work) = (self, work.as_mut_ptr());
        let (entries, size, at) = (csr.row(row), block.rows(), |r, c| block.at(r, c));
        // SAFETY: the caller's contract. The row's part of the output is its alone, and different columns within the
        // band have different slots.
        unsafe {
            let own = |entry: usize| self.output.part(block.span(entry..entry + 1));
            entries
                .clone()
                .for_each(|entry| self.slot(work, entry).copy_from_slice(&csr.values[block.span(entry..entry + 1)]));
            for entry in self.steps.entries(row) {
                let (earlier, lower) = (csr.indices[entry].get(), own(entry));
                lower.copy_from_slice(self.slot(work, entry));
                let Some(diagonal) = self.diagonal(earlier) else { continue };
                let pivots = self.done(diagonal);
                block.each(|r, c| {
                    lower[at(r, c)] = (0..c)
                        .fold(lower[at(r, c)], |rest, k| rest - lower[at(r, k)] * pivots[at(k, c)])
                        .over(pivots[at(c, c)])
                });
                // A copy stays in a register, where the stores to the work row would have it loaded again.
                let only = lower[0];
                self.each_meeting(entry + 1..entries.end, diagonal + 1..csr.row(earlier).end, |other| {
                    let (target, upper) = (self.slot(work, other), self.done(other));
                    block.each(|r, k| {
                        (0..size).for_each(|c| {
                            target[at(r, c)] -= if size == 1 { only } else { lower[at(r, k)] } * upper[at(k, c)]
                        })
                    });
                });
            }
            (self.steps.entries(row).end..entries.end)
                .for_each(|entry| own(entry).copy_from_slice(self.slot(work, entry)));

            let Some(diagonal) = self.diagonal(row) else { return Some(0) };
            let (pivots, mut bad) = (own(diagonal), None);
            for k in 0..size {
                if let Some(Boost { value, .. }) = boost.filter(|boost| pivots[at(k, k)].magnitude() <= boost.tolerance)
                {
                    pivots[at(k, k)] = value.to();
                }
                bad = bad.or((pivots[at(k, k)] == T::ZERO || !pivots[at(k, k)].is_finite()).then_some(k));
                for r in k + 1..size {
                    let factor = pivots[at(r, k)].over(pivots[at(k, k)]);
                    pivots[at(r, k)] = factor;
                    (k + 1..size).for_each(|c| pivots[at(r, c)] = pivots[at(r, c)] - factor * pivots[at(k, c)]);
                    for upper in (diagonal + 1..entries.end).map(own) {
                        (0..size).for_each(|c| upper[at(r, c)] = upper[at(r, c)] - factor * upper[at(k, c)]);
                    }
                }
            }
            bad
        }
    }

    /// The work row holds the row's finished entries, and zeros elsewhere. It gives the first bad pivot within the
    /// block.
    #[inline(always)]
    unsafe fn cholesky_row(&self, row: usize, shift: f64, work: &mut [T]) -> Option<usize> {
        let (Self { csr, block, .. }, work) = (self, work.as_mut_ptr());
        let (entries, size, at) = (self.steps.entries(row), block.rows(), |r, c| block.at(r, c));
        // SAFETY: as in `lu_row`.
        unsafe {
            let own = |entry: usize| self.output.part(block.span(entry..entry + 1));
            let given = |entry: usize| &csr.values[block.span(entry..entry + 1)];
            // Element `(r, c)` of one block times the conjugate transpose of another, over the first `len` columns.
            let product = |a: &[T], b: &[T], r, c, len| {
                (0..len).map(|k| a[at(r, k)] * b[at(c, k)].conj()).reduce(|sum, term| sum + term)
            };
            for entry in entries.clone() {
                let (earlier, lower) = (csr.indices[entry].get(), own(entry));
                let pivots = self.diagonal(earlier).map(|diagonal| self.done(diagonal));
                block.each(|r, c| {
                    let term =
                        |other: usize| product(self.slot(work, other), self.done(other), r, c, size).unwrap_or(T::ZERO);
                    let (mut rest, mut others) = (given(entry)[at(r, c)], self.steps.entries(earlier));
                    if others.len() > LOPSIDED * (entry - entries.start + 2) {
                        self.each_meeting(entries.start..entry, std::mem::take(&mut others), |other| {
                            rest -= term(other)
                        });
                    }
                    // Only the last terms wait for the entry before this one.
                    while others.len() > 4 {
                        let [a, b, c, d] = [0, 1, 2, 3].map(|step| others.start + step);
                        rest -= (term(a) + term(b)) + (term(c) + term(d));
                        others.start += 4;
                    }
                    others.for_each(|other| rest -= term(other));
                    lower[at(r, c)] = pivots.map_or(T::ZERO, |pivots| {
                        product(lower, pivots, r, c, c).map_or(rest, |known| rest - known).over(pivots[at(c, c)])
                    });
                });
                self.slot(work, entry).copy_from_slice(lower);
            }
            entries.clone().for_each(|entry| self.slot(work, entry).fill(T::ZERO));
            (entries.end..csr.row(row).end).for_each(|entry| own(entry).copy_from_slice(given(entry)));

            let Some(diagonal) = self.diagonal(row) else { return Some(0) };
            let (pivots, mut bad) = (own(diagonal), None);
            for (r, c) in (0..size).flat_map(|r| (0..=r).map(move |c| (r, c))) {
                let start = if r == c { T::of(pivots[at(r, r)].real() * (1.0 + shift)) } else { pivots[at(r, c)] };
                let known = entries
                    .clone()
                    .map(|entry| product(self.done(entry), self.done(entry), r, c, size))
                    .chain([product(pivots, pivots, r, c, c)]);
                let rest = known.flatten().fold(start, |rest, term| rest - term);
                pivots[at(r, c)] = if r == c { T::of(rest.real().sqrt()) } else { rest.over(pivots[at(c, c)]) };
                bad = bad.or((r == c && !(rest.real() > 0.0 && rest.real().is_finite())).then_some(r));
            }
            bad
        }
    }
}

//! Triangular solves: by a schedule, or without one row by row.

use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::sparse::TriangularSolve;
use polykern_cpu_dense::Cpu;
use polykern_simd::{Isa, Vector, prefetch, prefetch_ahead};
use polykern_sparse::{Csr, Index};

use super::pipeline;
use super::schedule::{Schedule, WATCHED_CHUNKS, Word, announced_every, with_words};
use crate::direct;
use crate::line::{Line, Number, Sum};
use crate::product::columns::{Prefetch, Terms, combine};
use crate::sharing::Dense;

const PREFETCHED_FROM_BYTES: usize = 2 << 20;
const NEAREST: usize = 2;

pub fn plan(cpu: &Arc<Cpu>, solve: &TriangularSolve) -> Box<dyn Kernel> {
    let scheduled = polykern_sparse::with_value!(solve.output.dtype(), T => {
        let schedule = solve.prepared.as_ref().and_then(|prepared| prepared.of::<Schedule<T>>());
        schedule.map(|schedule| Box::new(Scheduled { cpu: cpu.clone(), solve: solve.clone(), schedule }) as Box<dyn Kernel>)
    });
    let plain = || {
        direct(cpu, solve, "triangular solve: row by row", instance!(solve.output, solve.matrix.indices, row_by_row))
    };
    scheduled.unwrap_or_else(plain)
}

/// This one divides, and so also serves pivots whose inverses are out of range.
unsafe fn row_by_row<T: Number, I: Index>(_: &Cpu, solve: &TriangularSolve, slots: &[Address]) -> Result<()> {
    let (x, b, triangle) = (Dense::<T>::of(&solve.output, slots), Dense::<T>::of(&solve.rhs, slots), solve.triangle);
    // SAFETY: the launch's contract. The indices are valid, and a row reads only rows of `x` that are finished.
    unsafe {
        let csr = Csr::<T, I>::of(&solve.matrix, slots);
        for row in (0..csr.rows).map(|step| if triangle.is_lower() { step } else { csr.rows - 1 - step }) {
            x.row(row).copy_from(b.row(row), x.cols);
            let (own, mut pivot) = (std::slice::from_raw_parts_mut(x.row(row), x.cols), T::ONE);
            for (col, &value) in csr.columns(row).iter().map(|col| col.get()).zip(&csr.values[csr.row(row)]) {
                if col == row {
                    pivot = value;
                } else if (col < row) == triangle.is_lower() {
                    own.iter_mut().enumerate().for_each(|(at, own)| *own -= value * *x.row(col).add(at));
                }
            }
            if !triangle.is_unit() {
                own.iter_mut().for_each(|own| *own = own.over(pivot));
            }
        }
    }
    Ok(())
}

struct Scheduled<T: Copy> {
    cpu: Arc<Cpu>,
    solve: TriangularSolve,
    schedule: Arc<Schedule<T>>,
}

/// A complex 1 would give an infinity a part that is NaN.
#[inline(always)]
fn scaled<T: Number>(value: T, inverse: T) -> T {
    if T::IS_COMPLEX && inverse == T::ONE { value } else { value * inverse }
}

/// A place in a schedule: the last row that was solved, and what follows it.
#[derive(Clone, Copy)]
struct Cursor<T, W> {
    row: isize,
    words: *const W,
    values: *const T,
}

impl<T: Number, W: Word> Cursor<T, W> {
    /// Moves on a row, and gives its length, the distances to its columns, and its values.
    #[inline(always)]
    unsafe fn advance(&mut self) -> (usize, *const W, *const T) {
        // SAFETY: the caller vouches that there is another row.
        unsafe {
            let (len, Self { words, values, .. }) = ((*self.words.add(1)).get() as usize, *self);
            *self = Self { row: self.row + (*words).get(), words: words.add(2 + len), values: values.add(len + 1) };
            (len, words.add(2), values)
        }
    }

    #[inline(always)]
    unsafe fn solve_vector<V: Vector, const FETCH: bool>(&mut self, rows: usize, x: *mut T, b: *const T, ahead: isize) {
        for _ in 0..rows {
            // SAFETY: the caller vouches for the rows, and that all which they need is finished.
            unsafe {
                let (len, distances, values) = self.advance();
                let x = x.offset(self.row);
                let term = |at: usize| *values.add(at) * *x.offset((*distances.add(at)).get());
                let (mut sum, mut at) = (*b.offset(self.row), 0);
                if FETCH {
                    prefetch_ahead(values);
                    prefetch_ahead(distances);
                    prefetch(b.wrapping_offset(self.row + ahead));
                    prefetch(x.wrapping_offset(ahead));
                    // The farthest column was most likely written by another core.
                    prefetch(x.wrapping_offset(ahead + if len > 0 { (*distances).get() } else { 0 }));
                }
                // The nearest terms come last and one by one, so that the sum across a line never waits for the last
                // row.
                if len >= T::PER_LINE + NEAREST {
                    let mut far = Sum::<V, T>::zero();
                    while at + T::PER_LINE + NEAREST <= len {
                        if FETCH {
                            prefetch_ahead(values.add(at + T::PER_LINE));
                        }
                        let known = Line::gather(
                            #[inline(always)]
                            |place| *x.offset((*distances.add(at + place)).get()),
                        );
                        (far, at) = (far.with(Line::load(values.add(at)), known), at + T::PER_LINE);
                    }
                    sum -= far.finish().total(T::PER_LINE);
                }
                while at + 3 < len {
                    sum -= term(at) + term(at + 1);
                    at += 2;
                }
                for _ in 0..3 {
                    if at < len {
                        sum -= term(at);
                        at += 1;
                    }
                }
                x.write(scaled(sum, *values.add(len)));
            }
        }
    }

    #[inline(never)]
    unsafe fn solve_columns(&mut self, isa: Isa, rows: usize, x: Dense<T>, b: Dense<T>) {
        let (mut sources, mut sums) = (Vec::new(), vec![T::ZERO; x.cols]);
        for _ in 0..rows {
            // SAFETY: as in `solve_vector`, and the instruction set is present.
            unsafe {
                let ((len, distances, factors), row) = (self.advance(), self.row);
                sources.clear();
                sources.extend((0..len).map(|at| (row + (*distances.add(at)).get()) as u32));
                let terms =
                    Terms { offsets: &[0, len as u32], sources: &sources, factors, x, prefetch: Prefetch::Nothing };
                combine(isa, terms, Dense::from_row(sums.as_mut_ptr(), 0, x.cols), 0, false);
                let (inverse, to, from) = (*factors.add(len), x.row(row as usize), b.row(row as usize));
                sums.iter_mut().enumerate().for_each(|(col, sum)| *sum = scaled(*from.add(col) - *sum, inverse));
                to.copy_from_nonoverlapping(sums.as_ptr(), x.cols);
            }
        }
    }
}

impl<T: Number> Scheduled<T> {
    unsafe fn run<W: Word>(&self, isa: Isa, words: &[W], x: Dense<T>, b: Dense<T>) -> Result<()> {
        let Schedule { layout, values } = &*self.schedule;
        let is_large = size_of_val(&**values) >= PREFETCHED_FROM_BYTES;
        let ahead = layout.ahead;
        pipeline::run(&self.cpu, layout.threads, layout.chunks.len(), &|turn| {
            while let Some(number) = turn.next_chunk() {
                let chunk = &layout.chunks[number];
                let mut cursor = Cursor {
                    row: chunk.first_row as isize,
                    words: words[chunk.entries_before + 2 * chunk.rows_before..].as_ptr(),
                    values: values[chunk.entries_before + chunk.rows_before..].as_ptr(),
                };
                let every = announced_every(chunk.groups.len());
                turn.settle(number.saturating_sub(WATCHED_CHUNKS));
                for ((group, needs), done) in chunk.groups().zip(1..) {
                    chunk.needs[needs].iter().for_each(|&(other, groups)| _ = turn.wait(other, groups));
                    // SAFETY: the caller vouches for the launch, and what the group needs has been waited for.
                    cursor = unsafe {
                        let (rows, to, from) = (group.rows, x.row(0), b.row(0));
                        on_vectors!(isa, T, V => {
                            match x.cols {
                                1 if is_large => cursor.solve_vector::<V!(), true>(rows, to, from, ahead),
                                1 => cursor.solve_vector::<V!(), false>(rows, to, from, ahead),
                                _ => cursor.solve_columns(isa, rows, x, b),
                            }
                            cursor
                        })
                    };
                    if done % every == 0 {
                        turn.publish(done);
                    }
                }
            }
            Ok(())
        })
    }
}

impl<T: Number> Kernel for Scheduled<T> {
    fn explain(&self) -> String {
        format!("triangular solve: {:?}; {}", self.schedule, self.cpu.isa)
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let (x, b) = (Dense::of(&self.solve.output, slots), Dense::of(&self.solve.rhs, slots));
        // SAFETY: the launch's contract.
        with_words!(&self.schedule.layout.words, words => unsafe { self.run(self.cpu.isa, words, x, b) })
    }
}

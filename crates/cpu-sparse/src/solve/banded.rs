//! Tridiagonal and pentadiagonal systems, by elimination with partial pivoting.

use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::BandedSolve;
use polykern_core::{Result, error};
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, part_of, pieces_of};

use crate::line::Number;
use crate::sharing::{Shared, try_each};

/// Each step waits for a division, so this many systems take their steps together.
const TOGETHER: usize = 4;

/// One of the operands.
#[derive(Clone, Copy)]
struct Batch<T>(Shared<T>, [isize; 3]);

impl<T: Copy> Batch<T> {
    fn of(operand: &Operand, slots: &[Address]) -> Self {
        Self(Shared::of(operand, slots), [0, 1, 2].map(|axis| operand.strides().get(axis).copied().unwrap_or(0)))
    }

    #[inline(always)]
    fn at(self, system: usize, row: usize, col: usize) -> *mut T {
        self.0.at(0).wrapping_offset(system as isize * self.1[0] + row as isize * self.1[1] + col as isize * self.1[2])
    }
}

pub unsafe fn banded<T: Number>(cpu: &Cpu, solve: &BandedSolve, slots: &[Address]) -> Result<()> {
    // SAFETY: the launch's contract.
    unsafe { if solve.diagonals.len() == 3 { run::<T, 3>(cpu, solve, slots) } else { run::<T, 5>(cpu, solve, slots) } }
}

unsafe fn run<T: Number, const WIDTH: usize>(cpu: &Cpu, solve: &BandedSolve, slots: &[Address]) -> Result<()> {
    let [batch, n, k] = [0, 1, 2].map(|axis| solve.output.shape()[axis]);
    let diagonals = std::array::from_fn(|number| Batch::of(&solve.diagonals[number], slots));
    let systems =
        Systems::<T, WIDTH> { diagonals, b: Batch::of(&solve.rhs, slots), x: Batch::of(&solve.output, slots), n, k };
    let tasks = cpu.tasks((batch * n * (WIDTH + k)) as f64, batch);
    try_each(cpu, tasks, &|task| {
        let share = part_of(batch, tasks, task);
        let mut upper = Buffer::filled(n * share.len().min(TOGETHER), [T::ZERO; WIDTH])?;
        for group in pieces_of(share, TOGETHER) {
            let mut rows = [[[T::ZERO; WIDTH]; 3]; TOGETHER];
            let mut zero_pivot = None::<(usize, usize)>;
            // SAFETY: the launch's contract, and tasks have different systems.
            unsafe {
                group
                    .clone()
                    .zip(&mut rows)
                    .for_each(|(system, rows)| (0..WIDTH / 2).for_each(|row| rows[row] = systems.load(system, row)));
                for (step, upper) in upper.chunks_exact_mut(group.len()).take(n).enumerate() {
                    for ((system, rows), upper) in group.clone().zip(&mut rows).zip(upper) {
                        *upper = systems.eliminate(system, step, rows);
                        if upper[0] == T::ZERO {
                            zero_pivot = Some(zero_pivot.map_or((system, step), |first| first.min((system, step))));
                        }
                    }
                }
                if let Some((system, row)) = zero_pivot {
                    return Err(error!(Singular, "system {system} is singular: the pivot of row {row} is zero"));
                }
                for (step, upper) in upper.chunks_exact(group.len()).take(n).enumerate().rev() {
                    group.clone().zip(upper).for_each(|(system, upper)| systems.substitute(system, step, upper));
                }
            }
        }
        Ok(())
    })
}

struct Systems<T, const WIDTH: usize> {
    diagonals: [Batch<T>; WIDTH],
    b: Batch<T>,
    x: Batch<T>,
    n: usize,
    k: usize,
}

impl<T: Number, const WIDTH: usize> Systems<T, WIDTH> {
    /// A row, from its first column within the matrix on, or zeros past the last. It copies the right-hand sides too.
    #[inline(always)]
    unsafe fn load(&self, system: usize, row: usize) -> [T; WIDTH] {
        let skipped = (WIDTH / 2).saturating_sub(row);
        // SAFETY: the caller vouches for the launch and the system.
        unsafe {
            (0..if row < self.n { self.k } else { 0 })
                .for_each(|col| *self.x.at(system, row, col) = *self.b.at(system, row, col));
            std::array::from_fn(|place| match self.diagonals.get(place + skipped) {
                Some(diagonal) if row < self.n && row + place + skipped < self.n + WIDTH / 2 => {
                    *diagonal.at(system, row, 0)
                }
                _ => T::ZERO,
            })
        }
    }

    /// Clears column `step` from `rows`, which start there, and gives the pivot's row.
    #[inline(always)]
    unsafe fn eliminate(&self, system: usize, step: usize, rows: &mut [[T; WIDTH]; 3]) -> [T; WIDTH] {
        let (reach, x) = ((WIDTH / 2).min(self.n - 1 - step), |row: usize, col| self.x.at(system, step + row, col));
        // SAFETY: the caller vouches for the launch and the system, and the rows within reach exist.
        unsafe {
            rows[WIDTH / 2] = self.load(system, step + WIDTH / 2);
            let best = (1..reach + 1)
                .fold(0, |best, row| if rows[row][0].magnitude() > rows[best][0].magnitude() { row } else { best });
            if best > 0 {
                rows.swap(0, best);
                (0..self.k).for_each(|col| x(0, col).swap(x(best, col)));
            }
            let pivot = rows[0];
            for row in (1..WIDTH / 2 + 1).filter(|&row| row <= reach) {
                let factor = rows[row][0].over(pivot[0]);
                rows[row - 1] = std::array::from_fn(|place| {
                    rows[row].get(place + 1).map_or(T::ZERO, |&own| own - factor * pivot[place + 1])
                });
                (0..self.k).for_each(|col| *x(row, col) -= factor * *x(0, col));
            }
            pivot
        }
    }

    #[inline(always)]
    unsafe fn substitute(&self, system: usize, step: usize, upper: &[T; WIDTH]) {
        for col in 0..self.k {
            // SAFETY: the caller vouches for the launch and the system, and the later rows are solved.
            unsafe {
                let later = (1..WIDTH).rev().filter(|place| step + place < self.n);
                let rest = later.fold(*self.x.at(system, step, col), |rest, place| {
                    rest - upper[place] * *self.x.at(system, step + place, col)
                });
                *self.x.at(system, step, col) = rest.over(upper[0]);
            }
        }
    }
}

//! Sharing work, and the arrays that it writes, between threads.

use std::ops::Range;
use std::sync::OnceLock;

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_sparse::{Index, Pattern};

/// An array of which each thread touches its own part.
#[derive(Clone, Copy)]
pub struct Shared<T>(*mut T);

// SAFETY: the pointer is used only in unsafe code, which keeps threads apart.
unsafe impl<T: Send> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    #[inline(always)]
    pub fn at_address(address: Address) -> Self {
        Self(address.0.cast())
    }

    #[inline(always)]
    pub fn of(operand: &Operand, slots: &[Address]) -> Self {
        Self::at_address(operand.address(slots))
    }

    pub fn over(buffer: &mut Buffer<T>) -> Self {
        Self(buffer.as_mut_ptr())
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }

    /// # Safety
    /// The range is within the array, and nothing else touches it meanwhile.
    #[inline(always)]
    pub unsafe fn part<'a>(self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the caller's contract.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.end - range.start) }
    }

    /// # Safety
    /// The range is within the array, and nothing writes it meanwhile.
    #[inline(always)]
    pub unsafe fn view<'a>(self, range: Range<usize>) -> &'a [T] {
        // SAFETY: the caller's contract.
        unsafe { std::slice::from_raw_parts(self.0.add(range.start), range.end - range.start) }
    }
}

/// A dense matrix, shared likewise, with adjacent elements in each row.
#[derive(Clone, Copy)]
pub struct Dense<T> {
    start: Shared<T>,
    stride: isize,
    pub cols: usize,
}

impl<T: Copy> Dense<T> {
    #[inline(always)]
    pub fn of(operand: &Operand, slots: &[Address]) -> Self {
        Self { start: Shared::of(operand, slots), stride: operand.strides()[0], cols: operand.shape()[1] }
    }

    /// Contiguous rows, of which only those from `first` on exist. That one is at `start`.
    #[inline(always)]
    pub fn from_row(start: *mut T, first: usize, cols: usize) -> Self {
        Self { start: Shared(start.wrapping_sub(first.wrapping_mul(cols))), stride: cols as isize, cols }
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> *mut T {
        self.start.0.wrapping_offset((row as isize).wrapping_mul(self.stride))
    }
}

/// Runs every task. Here and below the task is not generic, so that the pool's code and the task's are compiled once.
pub fn each(cpu: &Cpu, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    cpu.pool.run(tasks, task);
}

/// Runs tasks that can fail.
pub fn try_each(cpu: &Cpu, tasks: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    cpu.pool.try_run(tasks, task)
}

/// Whether every task says so.
pub fn all(cpu: &Cpu, tasks: usize, task: &(dyn Fn(usize) -> bool + Sync)) -> bool {
    cpu.pool.try_run(tasks, |number| task(number).then_some(()).ok_or(())).is_ok()
}

/// The tasks for work on a pattern that takes about `nanoseconds` for each entry, and as long for each row.
pub fn tasks_for<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, nanoseconds: f64) -> usize {
    cpu.tasks((pattern.entries() + pattern.rows) as f64 * nanoseconds, pattern.rows)
}

/// Calls `work` with shares of the rows, for work as [`tasks_for`] takes it.
pub fn by_rows<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, nanoseconds: f64, work: impl Fn(Range<usize>) + Sync) {
    let tasks = tasks_for(cpu, pattern, nanoseconds);
    each(cpu, tasks, &|task| work(pattern.share(tasks, task)));
}

/// What each task gives, in order.
pub fn collect<R: Send + Sync>(cpu: &Cpu, tasks: usize, task: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = (0..tasks).map(|_| OnceLock::new()).collect();
    each(cpu, tasks, &|number| _ = results[number].set(task(number)));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Whether `holds` for every share of the rows, for work as [`tasks_for`] takes it.
pub fn all_rows<I: Index>(
    cpu: &Cpu,
    pattern: &Pattern<I>,
    nanoseconds: f64,
    holds: impl Fn(Range<usize>) -> bool + Sync,
) -> bool {
    let tasks = tasks_for(cpu, pattern, nanoseconds);
    all(cpu, tasks, &|task| holds(pattern.share(tasks, task)))
}

/// Room that threads will fill.
///
/// # Safety
/// As for [`Buffer::uninit`].
pub unsafe fn room<T: Copy>(len: usize) -> Result<(Buffer<T>, Shared<T>)> {
    // SAFETY: the caller's contract.
    let mut buffer = unsafe { Buffer::uninit(len)? };
    let shared = Shared::over(&mut buffer);
    Ok((buffer, shared))
}

/// Up to `count` numbers below `len`, spread over it and following no period.
pub fn samples(len: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    let count = count.min(len);
    (0..count).map(move |number| number * (len / count) + (number.wrapping_mul(0x9e37_79b9) >> 8) % (len / count))
}

//! Working memory that each thread keeps from one kernel to the next.

use std::cell::Cell;

use polykern_core::backend::Address;
use polykern_core::{Result, host};

use super::LINE;

/// Larger scratch space is freed after each use.
const KEPT_BYTES: usize = 16 << 20;

struct Space {
    start: Address,
    bytes: usize,
}

impl Space {
    #[cold]
    fn new(asked: usize) -> Result<Self> {
        let bytes = asked.checked_next_multiple_of(64 << 10).ok_or_else(|| host::out_of_memory(asked))?;
        let start = super::allocate(bytes)?;
        // SAFETY: the range was just allocated. Kernels load whole vectors, some of whose lanes they never wrote.
        unsafe { start.0.write_bytes(0, bytes) };
        Ok(Self { start, bytes })
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        // SAFETY: these are the arguments of its allocation, and it is not lent out.
        unsafe { super::free(self.start, self.bytes) }
    }
}

thread_local! {
    /// Two, because a kernel's caller may hold space that all tasks share while it runs a task itself.
    static SPARE: [Cell<Option<Space>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

/// Lends `work` at least `bytes` of memory, aligned to a cache line and holding leftovers.
#[inline]
pub fn with_scratch<R>(bytes: usize, work: impl FnOnce(Address) -> Result<R>) -> Result<R> {
    let mut space = None;
    if bytes > 0 {
        let spare = SPARE.try_with(|[first, second]| first.take().or_else(|| second.take())).ok().flatten();
        space = Some(spare.filter(|space| space.bytes >= bytes).map_or_else(|| Space::new(bytes), Ok)?);
    }
    let result = work(space.as_ref().map_or(Address::EMPTY, |space| space.start));
    if let Some(space) = space.filter(|space| space.bytes <= KEPT_BYTES) {
        // While the thread is ending there is nowhere to keep it, and it is freed.
        _ = SPARE.try_with(|[first, second]| first.replace(Some(space)).map(|other| second.set(Some(other))));
    }
    result
}

/// Places the parts of a kernel's scratch space one after another.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// It saturates, so that a size past the address space fails as an allocation.
    bytes: usize,
}

impl Layout {
    /// Makes room for `rows` rows of `row_bytes`, and returns the offset of the first.
    pub fn reserve(&mut self, rows: usize, row_bytes: usize) -> isize {
        let offset = self.bytes;
        self.bytes = offset.saturating_add(rows.saturating_mul(row_bytes)).saturating_add(LINE - 1) / LINE * LINE;
        offset as isize
    }

    /// The room that all the parts take.
    #[inline]
    pub fn bytes(self) -> usize {
        self.bytes
    }
}

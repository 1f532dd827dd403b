//! What planning needs to know about one device, and how much work is worth a thread.

use std::ops::Range;

use polykern_core::DType;
use polykern_pool::Pool;
use polykern_simd::{Isa, Vector, with_vectors};

/// Work shorter than this stays on the caller: handing some over, and its data with it, would cost as much as it saves.
const SHARED_FROM_NS: f64 = 3000.0;
/// More tasks than threads let one that is early or fast take over from the others. That moves data between caches, and
/// pays only for tasks of at least this length.
const SPARE_TASK_NS: f64 = 6000.0;
const TASKS_PER_THREAD: usize = 8;

/// A rough rate for one core working from the outer caches.
const BYTES_PER_NS: f64 = 80.0;

/// With this much traffic, an output will have left the caches before anything reads it, so it may as well bypass them.
const STREAMED_FROM_BYTES: usize = 24 << 20;

/// One CPU device.
pub struct Cpu {
    /// The instruction set that its kernels use.
    pub isa: Isa,
    /// Its threads.
    pub pool: Pool,
}

impl Cpu {
    /// The number of lanes in a vector of `dtype`'s compute type.
    pub fn lanes(&self, dtype: DType) -> usize {
        with_vectors!(self.isa, S, D => if dtype == DType::F64 { D::LANES } else { S::LANES })
    }

    /// A guess at the nanoseconds that one core needs to move `bytes` and do `operations` on single `f32` values.
    pub fn cost(&self, bytes: usize, operations: f64) -> f64 {
        (bytes as f64 / BYTES_PER_NS).max(operations / (8 * self.lanes(DType::F32)) as f64)
    }

    /// How many tasks to cut work of this [`cost`](Self::cost) into, if it has `pieces` indivisible parts.
    pub fn tasks(&self, cost: f64, pieces: usize) -> usize {
        let threads = self.pool.threads();
        if threads == 1 || cost < SHARED_FROM_NS {
            return 1;
        }
        let (one_each, more) = ((2.0 * cost / SHARED_FROM_NS) as usize, (cost / SPARE_TASK_NS) as usize);
        let tasks = one_each.min(more.clamp(threads, threads * TASKS_PER_THREAD)).min(pieces).max(1);
        if tasks > threads { tasks - tasks % threads } else { tasks }
    }

    /// Whether a kernel with this much traffic should write with streaming stores.
    pub fn streams(&self, bytes: usize) -> bool {
        bytes >= STREAMED_FROM_BYTES && self.isa >= Isa::Avx2
    }

    /// The common end of a kernel's explanation.
    pub fn summary(&self, tasks: usize, scratch: usize) -> String {
        let threads = tasks.min(self.pool.threads());
        format!("{}; threads {threads}, tasks {tasks}; scratch {scratch} bytes a thread", self.isa)
    }
}

/// Part number `part` of `0..len`, cut into `parts` that differ by at most one. The longer ones are spread evenly, so
/// that each thread's run of parts is as long as the others'.
#[inline]
pub fn part_of(len: usize, parts: usize, part: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let start = |part: usize| len / parts * part + len % parts * part / parts;
    start(part)..start(part + 1)
}

/// `range` in consecutive pieces of at most `len`.
#[inline]
pub fn pieces_of(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min(start.saturating_add(len));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

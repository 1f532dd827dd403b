//! Threads that take chunks in order, and wait for each other's progress.
//!
//! A chunk waits only for earlier ones, and those have all been claimed by threads that are running. So it cannot
//! deadlock, however few of the pool's threads take part.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use polykern_core::Result;
use polykern_cpu_dense::Cpu;

const FINISHED: usize = usize::MAX;
/// After this many looks, a waiting thread offers its core to the one that it may be waiting for.
const SPINS: usize = 2000;

/// Two lines long, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

/// One thread's place in the pipeline.
pub struct Turn<'a> {
    next: &'a Counter,
    /// Empty if there is only one thread.
    progress: &'a [Counter],
    chunks: usize,
    own: Option<usize>,
    /// All chunks before this one are finished.
    settled: usize,
    /// The last chunk that was looked at, and how far it was.
    seen: (usize, usize),
}

/// Has up to `threads` threads call `work`, which takes chunks from its turn until there are none. It must not fail
/// once it has taken one.
pub fn run(cpu: &Cpu, threads: usize, chunks: usize, work: &(dyn Fn(&mut Turn) -> Result<()> + Sync)) -> Result<()> {
    let threads = threads.min(chunks).max(1);
    let (next, progress) =
        (&Counter::default(), &Vec::from_iter((0..if threads > 1 { chunks } else { 0 }).map(|_| Counter::default())));
    let settled = if threads > 1 { 0 } else { chunks };
    cpu.pool.try_run(threads, |_| work(&mut Turn { next, progress, chunks, own: None, settled, seen: (0, 0) }))
}

impl Turn<'_> {
    /// Finishes this thread's chunk, and takes the next that is free.
    #[inline]
    pub fn next_chunk(&mut self) -> Option<usize> {
        self.publish(FINISHED);
        self.own = Some(self.next.0.fetch_add(1, Relaxed)).filter(|&chunk| chunk < self.chunks);
        self.own
    }

    /// Says how far this thread is with its chunk.
    #[inline]
    pub fn publish(&self, progress: usize) {
        if let Some(counter) = self.own.and_then(|chunk| self.progress.get(chunk)) {
            counter.0.store(progress, Release);
        }
    }

    /// Waits until an earlier chunk is this far, and says how far it is known to be.
    #[inline]
    pub fn wait(&mut self, chunk: usize, progress: usize) -> usize {
        if chunk < self.settled {
            return FINISHED;
        }
        if self.seen.0 != chunk || self.seen.1 < progress {
            self.seen = (chunk, self.watch(chunk, progress));
        }
        self.seen.1
    }

    /// Waits until all chunks before this one are finished.
    #[inline]
    pub fn settle(&mut self, end: usize) {
        while self.settled < end {
            self.watch(self.settled, FINISHED);
            self.settled += 1;
        }
    }

    fn watch(&self, chunk: usize, progress: usize) -> usize {
        let mut looks = 0;
        loop {
            let reached = self.progress[chunk].0.load(Acquire);
            if reached >= progress {
                return reached;
            }
            if looks < SPINS {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
            looks += 1;
        }
    }
}

impl Drop for Turn<'_> {
    /// A panic must not leave the other threads waiting.
    fn drop(&mut self) {
        self.publish(FINISHED);
    }
}

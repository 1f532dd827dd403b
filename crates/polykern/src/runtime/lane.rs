//! Queues, and the order between them.
//!
//! On a device that works in the background, each block of memory remembers the last work queued on it. Work on another
//! queue, and the host, wait for that first. Remembering costs a counter, not an event: one is made only when someone
//! has to wait.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use polykern_core::backend::Queue;
use polykern_core::{Error, Result};
use smallvec::SmallVec;

use super::{Access, lock};

/// A back end's queue, and how far it has got. Submissions are numbered from 1.
pub struct Lane {
    queue: Box<dyn Queue>,
    synchronous: bool,
    queued: AtomicU64,
    /// The last submission known to be done, and whose faults have been collected.
    completed: AtomicU64,
    /// For other lanes, the last submission that this one already waits for.
    awaited: Mutex<Vec<(Weak<Lane>, u64)>>,
    /// A fault that was collected when nobody could be told.
    unreported: Mutex<Option<Error>>,
    /// Held while waiting for the queue, so that no thread returns before a fault that another one took has been kept.
    settling: Mutex<()>,
    /// Whether the queue's owner has taken it back. Histories outlive a stream, so they hold this to reach its queue.
    detached: RwLock<bool>,
}

/// One submission.
#[derive(Clone)]
struct Stamp {
    lane: Arc<Lane>,
    number: u64,
}

impl Stamp {
    fn is_pending(&self) -> bool {
        self.lane.completed.load(Ordering::Acquire) < self.number
    }

    /// Whether it may have met a fault that nobody has been told of.
    fn is_in_doubt(&self) -> bool {
        self.is_pending() || lock(&self.lane.unreported).is_some()
    }

    fn wait(&self) -> Result<()> {
        if self.is_pending() { self.lane.synchronize() } else { self.lane.report() }
    }
}

type Stamps = SmallVec<[Stamp; 1]>;

/// Adds a submission to a list that has only the last one of each lane.
fn include(stamps: &mut Stamps, lane: &Arc<Lane>, number: u64) {
    match stamps.iter_mut().find(|stamp| Arc::ptr_eq(&stamp.lane, lane)) {
        Some(stamp) => stamp.number = stamp.number.max(number),
        None => stamps.push(Stamp { lane: lane.clone(), number }),
    }
}

#[derive(Default)]
struct Uses {
    writer: Option<Stamp>,
    /// Since the writer.
    readers: Stamps,
    /// Work on other lanes that the contents were made from. A fault in it spoils them too.
    sources: Stamps,
}

/// The last work on a block of memory.
#[derive(Default)]
pub struct History(Mutex<Uses>);

impl History {
    /// Calls `wait` for each submission that has to come before `access`.
    fn each_conflict(&self, access: Access, wait: impl FnMut(&Stamp) -> Result<()>) -> Result<()> {
        let Uses { writer, readers, .. } = &*lock(&self.0);
        writer.iter().chain(readers.iter().filter(|_| access == Access::Write)).try_for_each(wait)
    }

    /// Adds to `sources` the doubtful work, on lanes other than `lane`, that made the contents.
    fn trace(&self, lane: &Arc<Lane>, sources: &mut Stamps) {
        let uses = lock(&self.0);
        let elsewhere = uses.writer.iter().chain(&uses.sources).filter(|stamp| !Arc::ptr_eq(&stamp.lane, lane));
        elsewhere.filter(|stamp| stamp.is_in_doubt()).for_each(|stamp| include(sources, &stamp.lane, stamp.number));
    }

    fn note(&self, access: Access, lane: &Arc<Lane>, number: u64, sources: &Stamps) {
        let mut uses = lock(&self.0);
        if access == Access::Write {
            *uses = Uses {
                writer: Some(Stamp { lane: lane.clone(), number }),
                readers: Stamps::new(),
                sources: sources.clone(),
            };
        } else {
            uses.readers.retain(|reader| reader.is_pending());
            include(&mut uses.readers, lane, number);
        }
    }

    /// Blocks until the host may have this `access`, and reports any fault in the work that made the contents.
    pub fn wait(&self, access: Access) -> Result<()> {
        self.each_conflict(access, Stamp::wait)?;
        lock(&self.0).sources.iter().try_for_each(Stamp::wait)
    }

    /// Blocks until nothing uses the memory. Faults are kept for their lane's next synchronisation.
    pub fn settle(&self) {
        _ = self.each_conflict(Access::Write, |stamp| {
            if stamp.is_pending() {
                stamp.lane.settle();
            }
            Ok(())
        });
    }
}

impl Lane {
    pub fn new(queue: Box<dyn Queue>) -> Arc<Self> {
        Arc::new(Self {
            synchronous: queue.is_synchronous(),
            queue,
            queued: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            awaited: Mutex::default(),
            unreported: Mutex::default(),
            settling: Mutex::default(),
            detached: RwLock::default(),
        })
    }

    #[inline]
    pub fn queue(&self) -> &dyn Queue {
        &*self.queue
    }

    #[inline]
    pub fn is_synchronous(&self) -> bool {
        self.synchronous
    }

    /// Lets `work` queue things, after whatever conflicts with its `uses` of memory. The caller's borrows or locks keep
    /// conflicting submissions out meanwhile.
    pub fn submit<'a>(
        self: &Arc<Self>,
        mut uses: impl Iterator<Item = (&'a History, Access)> + Clone,
        work: impl FnOnce(&dyn Queue) -> Result<()>,
    ) -> Result<()> {
        if self.synchronous {
            uses.try_for_each(|(history, access)| history.wait(access))?;
            return work(self.queue());
        }
        uses.clone().try_for_each(|(history, access)| history.each_conflict(access, |stamp| self.follow(stamp)))?;
        let mut sources = Stamps::new();
        uses.clone().for_each(|(history, _)| history.trace(self, &mut sources));
        // Even work that fails may have queued a part of itself.
        let queued = work(self.queue());
        let number = self.queued.fetch_add(1, Ordering::AcqRel) + 1;
        uses.for_each(|(history, access)| history.note(access, self, number, &sources));
        queued
    }

    /// Makes later work wait for a submission.
    fn follow(self: &Arc<Self>, stamp: &Stamp) -> Result<()> {
        if Arc::ptr_eq(self, &stamp.lane) || !stamp.is_pending() {
            return Ok(());
        }
        let mut awaited = lock(&self.awaited);
        let is_other = |lane: &Weak<Lane>| lane.as_ptr() == Arc::as_ptr(&stamp.lane);
        if !awaited.iter().any(|(lane, number)| is_other(lane) && *number >= stamp.number) {
            let number = stamp.lane.queued.load(Ordering::Acquire);
            if let Some(marker) = stamp.lane.unless_detached(|queue| queue.mark()) {
                self.queue.wait(&*marker?)?;
            }
            awaited.retain(|(lane, _)| !is_other(lane) && lane.strong_count() > 0);
            awaited.push((Arc::downgrade(&stamp.lane), number));
        }
        Ok(())
    }

    /// Blocks until all submissions so far are done, and reports a fault in any of them once.
    pub fn synchronize(&self) -> Result<()> {
        if self.synchronous {
            return self.queue.synchronize();
        }
        self.settle();
        self.report()
    }

    /// As [`synchronize`](Self::synchronize), keeping any fault for the next call of that.
    fn settle(&self) {
        let number = self.queued.load(Ordering::Acquire);
        let _settling = lock(&self.settling);
        if let Some(Err(fault)) = self.unless_detached(|queue| queue.synchronize()) {
            lock(&self.unreported).get_or_insert(fault);
        }
        self.completed.fetch_max(number, Ordering::AcqRel);
    }

    /// Waits for all submissions, and never touches the queue again. Nothing may be submitted from here on.
    pub fn detach(&self) {
        self.settle();
        *self.detached.write().unwrap_or_else(PoisonError::into_inner) = true;
    }

    fn unless_detached<T>(&self, call: impl FnOnce(&dyn Queue) -> T) -> Option<T> {
        let detached = self.detached.read().unwrap_or_else(PoisonError::into_inner);
        (!*detached).then(|| call(self.queue()))
    }

    fn report(&self) -> Result<()> {
        lock(&self.unreported).take().map_or(Ok(()), Err)
    }
}

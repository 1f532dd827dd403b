//! Device memory, and who may touch it when.
//!
//! Rust's borrows keep ordinary calls apart. A recording, though, reaches its buffers without borrowing them. So once
//! a recording holds a buffer, every use of that buffer also takes its lock; until then, none does.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use polykern_core::Result;
use polykern_core::backend::{Address, Memory};

use super::allocator::Block;
use super::{Device, History};

/// The memory behind a tensor.
pub struct Buffer {
    device: Device,
    /// Only dropping takes it out.
    block: ManuallyDrop<Block>,
    /// Whether its device works in the background, so that every use has to consult the block's history.
    tracked: bool,
    recordings: AtomicUsize,
    /// This only rises from 0 while the tensor is borrowed mutably, so a shared borrow that sees 0 can rely on it.
    writing_recordings: AtomicUsize,
    turn: RwLock<()>,
}

/// How a buffer is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Write,
    Read,
}

/// Keeps other users of a buffer out until it is dropped.
#[allow(dead_code)] // The guards are only held.
pub enum Turn<'a> {
    Write(RwLockWriteGuard<'a, ()>),
    Read(RwLockReadGuard<'a, ()>),
}

impl Buffer {
    #[inline]
    pub fn new(device: &Device, bytes: usize, memory: Memory) -> Result<Arc<Self>> {
        let allocator = device.allocator();
        let cached = memory == Memory::Device && !device.lane().is_synchronous();
        Ok(Self::of(device, if cached { allocator.reuse(bytes)? } else { allocator.allocate(bytes, memory)? }))
    }

    /// Device memory that someone else owns.
    pub fn foreign(device: &Device, address: Address) -> Arc<Self> {
        Self::of(device, Block::foreign(address))
    }

    #[inline]
    fn of(device: &Device, block: Block) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            block: ManuallyDrop::new(block),
            tracked: !device.lane().is_synchronous(),
            recordings: AtomicUsize::new(0),
            writing_recordings: AtomicUsize::new(0),
            turn: RwLock::new(()),
        })
    }

    pub fn history(&self) -> &History {
        &self.block.history
    }

    /// Whether borrowing the tensor is all that `access` needs.
    #[inline]
    pub fn is_plain(&self, access: Access) -> bool {
        !self.tracked && !self.is_contended(access)
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn address(&self) -> Address {
        self.block.address
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.block.is_pinned()
    }

    /// Whether a recording holds this buffer in a way that `access` could race with.
    #[inline]
    pub fn is_contended(&self, access: Access) -> bool {
        let rivals = if access == Access::Write { &self.recordings } else { &self.writing_recordings };
        rivals.load(Ordering::Acquire) > 0
    }

    /// Locks the contended ones among `uses`, in the order of their addresses so that no two callers deadlock.
    pub fn take_turns<'a>(uses: impl Iterator<Item = (&'a Self, Access)>) -> Vec<Turn<'a>> {
        let mut uses: Vec<_> = uses.filter(|(buffer, access)| buffer.is_contended(*access)).collect();
        uses.sort_by_key(|&(buffer, access)| (std::ptr::from_ref(buffer), access));
        uses.dedup_by_key(|(buffer, _)| std::ptr::from_ref(*buffer));
        uses.into_iter().map(|(buffer, access)| buffer.take_turn(access)).collect()
    }

    pub(super) fn take_turn(&self, access: Access) -> Turn<'_> {
        match access {
            Access::Write => Turn::Write(self.turn.write().unwrap_or_else(PoisonError::into_inner)),
            Access::Read => Turn::Read(self.turn.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        self.device.allocator().free(block, self.tracked);
    }
}

/// A recording's share in a buffer.
pub struct Hold {
    pub buffer: Arc<Buffer>,
    pub access: Access,
}

impl Hold {
    pub fn new(buffer: Arc<Buffer>, access: Access) -> Self {
        let hold = Self { buffer, access };
        hold.counters().for_each(|counter| _ = counter.fetch_add(1, Ordering::AcqRel));
        hold
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicUsize> {
        let writing = (self.access == Access::Write).then_some(&self.buffer.writing_recordings);
        [&self.buffer.recordings].into_iter().chain(writing)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.counters().for_each(|counter| _ = counter.fetch_sub(1, Ordering::AcqRel));
    }
}

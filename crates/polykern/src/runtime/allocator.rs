//! A device's memory, with a cache of freed blocks.
//!
//! Allocating on a GPU is slow, and freeing waits for the device. So a freed block is kept, along with the record of
//! the work still queued on it. Its next owner inherits that record, and is ordered after that work like any other user.

use std::sync::{Arc, Mutex};

use polykern_core::backend::{Address, Driver, Memory};
use polykern_core::{ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::{History, lock};

/// One allocation.
pub struct Block {
    pub address: Address,
    pub history: History,
    bytes: usize,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Cache,
    Driver(Memory),
    /// It is empty, or someone else's.
    Nobody,
}

impl Block {
    /// Memory that is not the allocator's to free.
    pub fn foreign(address: Address) -> Self {
        Self { address, history: History::default(), bytes: 0, source: Source::Nobody }
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.source == Source::Driver(Memory::Pinned)
    }
}

#[derive(Default)]
struct Spare {
    by_size: FxHashMap<usize, Vec<Block>>,
    bytes: usize,
}

pub struct Allocator {
    driver: Arc<dyn Driver>,
    spare: Mutex<Spare>,
    /// The most bytes that are kept.
    limit: usize,
}

impl Allocator {
    pub fn new(driver: Arc<dyn Driver>, limit: usize) -> Self {
        Self { driver, spare: Mutex::default(), limit }
    }

    /// A block straight from the driver.
    #[inline]
    pub fn allocate(&self, bytes: usize, memory: Memory) -> Result<Block> {
        if bytes == 0 {
            let source = if memory == Memory::Pinned { Source::Driver(memory) } else { Source::Nobody };
            return Ok(Block { source, ..Block::foreign(Address::EMPTY) });
        }
        let address = self.driver.allocate(bytes, memory).or_else(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return Err(error);
            }
            self.release_spare();
            self.driver.allocate(bytes, memory)
        })?;
        Ok(Block { address, history: History::default(), bytes, source: Source::Driver(memory) })
    }

    /// A block of device memory that may have been used before, and that is kept when it is freed.
    pub fn reuse(&self, bytes: usize) -> Result<Block> {
        if bytes == 0 {
            return self.allocate(0, Memory::Device);
        }
        // Sizes come in steps of a sixteenth at most, so that a growing tensor finds blocks and little is wasted.
        let bytes = bytes.checked_next_multiple_of(1 << bytes.ilog2().saturating_sub(4).max(9)).unwrap_or(bytes);
        let mut spare = lock(&self.spare);
        if let Some(block) = spare.by_size.get_mut(&bytes).and_then(Vec::pop) {
            spare.bytes -= bytes;
            return Ok(block);
        }
        drop(spare);
        Ok(Block { source: Source::Cache, ..self.allocate(bytes, Memory::Device)? })
    }

    /// Takes back one of this allocator's blocks, or waits for the work on a foreign one.
    #[inline]
    pub fn free(&self, block: Block, may_be_in_use: bool) {
        if block.source == Source::Cache && block.bytes <= self.limit {
            if lock(&self.spare).bytes + block.bytes > self.limit {
                self.release_spare();
            }
            let mut spare = lock(&self.spare);
            spare.bytes += block.bytes;
            return spare.by_size.entry(block.bytes).or_default().push(block);
        }
        self.release(&block, may_be_in_use);
    }

    /// Gives the kept blocks back to the driver.
    pub fn release_spare(&self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        spare.by_size.values().flatten().for_each(|block| self.release(block, true));
    }

    #[inline]
    fn release(&self, block: &Block, may_be_in_use: bool) {
        if may_be_in_use {
            block.history.settle();
        }
        if block.bytes > 0 {
            let memory = if block.is_pinned() { Memory::Pinned } else { Memory::Device };
            // SAFETY: this driver allocated the block, nothing owns it any more, and the work on it is done.
            unsafe { self.driver.free(block.address, block.bytes, memory) }
        }
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        self.release_spare();
    }
}

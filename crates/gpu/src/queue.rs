//! Queues and graphs, and how a kernel tells the host of a bad value in a tensor.
//!
//! A kernel that reads an index or a setting checks it, and notes the first bad one in a small record in device memory.
//! A synchronisation reads that record only if such a kernel has been queued since the last one.

use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use polykern_core::backend::{Address, Direction, Graph, Marker, Memory, Queue};
use polykern_core::{Error, Result, error};

use crate::vendor::{Context, Stream};

/// What a kernel can find wrong. `FAULT_*` in the kernels' prelude has the same numbers.
const FAULTS: [&str; 7] = ["an index", "a position", "a length", "a page", "temperature", "top-k", "top-p"];
/// Those from here on are settings, whose bad value is not kept.
const FIRST_SETTING: usize = 4;

/// The record: the fault's number plus one, in the low half of the first word; the value; and the limit.
type Record = [i64; 3];

struct FaultRecord {
    address: Address,
    context: Arc<dyn Context>,
}

impl FaultRecord {
    fn new(context: &Arc<dyn Context>, stream: &dyn Stream) -> Result<Arc<Self>> {
        let record = Self { address: context.allocate(size_of::<Record>(), Memory::Device)?, context: context.clone() };
        record.clear(stream).map(|()| Arc::new(record))
    }

    fn clear(&self, stream: &dyn Stream) -> Result<()> {
        // SAFETY: the record has this size.
        unsafe { stream.fill(self.address, 0, size_of::<Record>()) }.and(stream.synchronize())
    }

    /// Waits for `stream`, and takes the fault out of the record if there is one.
    fn collect(&self, stream: &dyn Stream) -> Result<()> {
        let mut record: Record = [0; 3];
        let to = Address(record.as_mut_ptr().cast());
        // SAFETY: both sides have this size, and the copy is done before the array is used.
        unsafe { stream.copy(to, self.address, size_of::<Record>(), Direction::DeviceToHost) }
            .and(stream.synchronize())?;
        if record[0] == 0 { Ok(()) } else { self.clear(stream).and(Err(describe(record))) }
    }
}

impl Drop for FaultRecord {
    fn drop(&mut self) {
        // SAFETY: a queue holds every record that its unfinished work may write.
        unsafe { self.context.free(self.address, Memory::Device) }
    }
}

fn describe([code, value, limit]: Record) -> Error {
    let number = (code as usize - 1).min(FAULTS.len() - 1);
    match FAULTS[number] {
        setting if number >= FIRST_SETTING => error!(Argument, "sample: the {setting} of row {value} is out of range"),
        what => error!(Index, "a call on the device expected {what} in 0..{limit}, got {value}"),
    }
}

#[derive(Default)]
struct Faults {
    own: Option<Arc<FaultRecord>>,
    /// The records that work queued since the last synchronisation may write: its own, and those of graphs.
    unread: Vec<Arc<FaultRecord>>,
}

impl Faults {
    fn watch(&mut self, record: &Arc<FaultRecord>) {
        if !self.unread.iter().any(|other| Arc::ptr_eq(other, record)) {
            self.unread.push(record.clone());
        }
    }
}

/// A vendor's stream, with its record of faults.
pub struct GpuQueue {
    pub stream: Box<dyn Stream>,
    faults: Mutex<Faults>,
    context: Arc<dyn Context>,
}

impl GpuQueue {
    pub fn new(context: &Arc<dyn Context>, stream: Box<dyn Stream>) -> Self {
        Self { stream, faults: Mutex::default(), context: context.clone() }
    }

    pub fn of(queue: &dyn Queue) -> Result<&Self> {
        (queue as &dyn Any).downcast_ref().ok_or_else(|| error!(Device, "expected a queue of a GPU"))
    }

    /// Lets `launch` queue a kernel that reports to the record at the address given.
    pub fn with_fault_record(&self, launch: impl FnOnce(Address) -> Result<()>) -> Result<()> {
        let mut faults = self.faults();
        let record = self.own_record(&mut faults)?;
        faults.watch(&record);
        launch(record.address)
    }

    fn own_record(&self, faults: &mut Faults) -> Result<Arc<FaultRecord>> {
        let record = faults.own.take().map_or_else(|| FaultRecord::new(&self.context, &*self.stream), Ok)?;
        Ok(faults.own.insert(record).clone())
    }

    fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for GpuQueue {
    fn drop(&mut self) {
        if !self.faults().unread.is_empty() {
            _ = self.stream.synchronize();
        }
    }
}

impl Queue for GpuQueue {
    fn is_synchronous(&self) -> bool {
        false
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, direction: Direction) -> Result<()> {
        // SAFETY: the caller's contract.
        if bytes == 0 { Ok(()) } else { unsafe { self.stream.copy(to, from, bytes, direction) } }
    }

    unsafe fn fill(&self, to: Address, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        if bytes == 0 { Ok(()) } else { unsafe { self.stream.fill(to, value, bytes) } }
    }

    fn mark(&self) -> Result<Box<dyn Marker>> {
        self.stream.mark()
    }

    fn wait(&self, marker: &dyn Marker) -> Result<()> {
        self.stream.wait(marker)
    }

    fn synchronize(&self) -> Result<()> {
        // The lock keeps a kernel from being queued between reading a record and clearing it.
        let mut faults = self.faults();
        if faults.unread.is_empty() {
            drop(faults);
            return self.stream.synchronize();
        }
        // Every record is collected, even after one has held a fault.
        let outcomes: Vec<_> = faults.unread.drain(..).map(|record| record.collect(&*self.stream)).collect();
        outcomes.into_iter().collect()
    }

    fn handle(&self) -> Option<*mut c_void> {
        self.stream.handle()
    }
}

/// A vendor's graph, and the record that was captured into it.
pub struct GpuGraph {
    graph: Box<dyn Graph>,
    record: Option<Arc<FaultRecord>>,
}

impl GpuGraph {
    /// `queue` is new, and serves only to capture on.
    pub fn capture(
        context: &dyn Context,
        queue: &GpuQueue,
        launches: &dyn Fn(&dyn Queue) -> Result<()>,
    ) -> Result<Option<Box<dyn Graph>>> {
        // Making the record waits for the stream, which is not allowed once capture has begun.
        queue.own_record(&mut queue.faults())?;
        let graph = context.capture(&*queue.stream, &|| launches(queue));
        let record = queue.faults().unread.pop();
        Ok(graph?.map(|graph| Box::new(Self { graph, record }) as _))
    }
}

impl Graph for GpuGraph {
    unsafe fn launch(&self, queue: &dyn Queue) -> Result<()> {
        let queue = GpuQueue::of(queue)?;
        let mut faults = queue.faults();
        self.record.iter().for_each(|record| faults.watch(record));
        // SAFETY: the caller's contract.
        unsafe { self.graph.launch(&*queue.stream) }
    }
}

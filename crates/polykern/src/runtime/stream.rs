//! Streams and events.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use polykern_core::backend::{Address, Driver, Marker, Memory, Queue};
use polykern_core::{Result, ensure};

use super::buffer::Allocation;
use super::{Device, Recording, lock};
use crate::{Operator, TensorRef, ops};

/// A back end's queue, and the workspace that plans borrow while they run on it.
pub struct Lane {
    queue: Box<dyn Queue>,
    synchronous: bool,
    /// One for each thread that has needed workspace at the same time.
    spare_workspaces: Mutex<Vec<Allocation>>,
    driver: Arc<dyn Driver>,
}

impl Lane {
    pub(super) fn new(driver: &Arc<dyn Driver>) -> Result<Self> {
        let queue = driver.queue()?;
        Ok(Self {
            synchronous: queue.is_synchronous(),
            queue,
            spare_workspaces: Mutex::default(),
            driver: driver.clone(),
        })
    }

    /// Lets `work` queue things, and returns once they are done, so that they cannot outlive what they borrow.
    #[inline]
    pub fn complete(&self, work: impl FnOnce(&dyn Queue) -> Result<()>) -> Result<()> {
        let queued = work(&*self.queue);
        if self.synchronous { queued } else { queued.and(self.queue.synchronize()) }
    }

    /// As [`complete`](Self::complete), lending `work` at least `bytes` of device memory.
    pub fn complete_with(&self, bytes: usize, work: impl FnOnce(&dyn Queue, Address) -> Result<()>) -> Result<()> {
        if bytes == 0 {
            return self.complete(|queue| work(queue, Address::EMPTY));
        }
        let spare = lock(&self.spare_workspaces).pop();
        let workspace = match spare {
            Some(spare) if spare.bytes() >= bytes => spare,
            too_small => {
                self.free(too_small);
                Allocation::new(&*self.driver, bytes, Memory::Device)?
            }
        };
        let done = self.complete(|queue| work(queue, workspace.address()));
        lock(&self.spare_workspaces).push(workspace);
        done
    }

    fn free(&self, workspaces: impl IntoIterator<Item = Allocation>) {
        for mut workspace in workspaces {
            // SAFETY: this lane's driver made it, and work that used it was complete before it became spare.
            unsafe { workspace.free(&*self.driver) }
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.free(lock(&self.spare_workspaces).drain(..));
    }
}

/// An ordered line of work on one device. On the CPU, work is done by the time the call that queues it returns.
///
/// ```
/// use polykern::{DType, Device, Operator, ops};
///
/// let device = Device::best()?;
/// let stream = device.stream()?;
/// let (x, mut y) = (device.zeros(DType::F32, [1024])?, device.zeros(DType::F32, [1024])?);
///
/// let start = stream.event()?;
/// ops::Exp.run(&stream, &mut [&mut y], &[&x])?;
/// println!("took {:?}", stream.event()?.elapsed_since(&start)?);
/// # Ok::<(), polykern::Error>(())
/// ```
pub struct Stream {
    lane: Lane,
    /// Where calls go instead of running, on the stream that [`record`](Self::record) hands out.
    recording: Option<Mutex<Recording>>,
    device: Device,
}

impl Stream {
    pub(super) fn new(device: &Device) -> Result<Self> {
        Ok(Self { lane: Lane::new(device.driver())?, recording: None, device: device.clone() })
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Blocks until all work queued so far is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue("synchronize")?.synchronize()
    }

    /// An event that is reached when all work queued so far is done.
    pub fn event(&self) -> Result<Event> {
        Ok(Event { marker: self.queue("event")?.mark()?, device: self.device.clone() })
    }

    /// Makes later work on this stream wait for `event`, which may belong to any device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.queue("wait")?.wait(&*event.marker)
    }

    /// Copies `from` into `to` after the work queued so far. Either may be on any device or in host memory; only a copy
    /// within this stream's device can be recorded.
    pub fn copy(&self, to: &mut TensorRef, from: &TensorRef) -> Result<()> {
        if to.is_usable_on(&self.device) && from.is_usable_on(&self.device) {
            return ops::Copy.run(self, &mut [to], &[from]);
        }
        self.queue("copy between devices")?.synchronize()?;
        to.copy_from(from)
    }

    /// Collects the calls that `calls` makes on the stream that it is given, without running them. Calls that do not
    /// name that stream run at once, as usual.
    pub fn record(&self, calls: impl FnOnce(&Self) -> Result<()>) -> Result<Recording> {
        let mut stream = Self::new(&self.device)?;
        stream.recording = Some(Mutex::new(Recording::new(&self.device)));
        calls(&stream)?;
        let recorded = stream.recording.take().and_then(|recording| recording.into_inner().ok());
        recorded.ok_or_else(|| polykern_core::error!(Backend, "record: a thread panicked while recording"))
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Lane {
        &self.lane
    }

    #[inline]
    pub(crate) fn recording(&self) -> Option<&Mutex<Recording>> {
        self.recording.as_ref()
    }

    fn queue(&self, call: &str) -> Result<&dyn Queue> {
        ensure!(self.recording.is_none(), Argument, "{call}: this cannot be recorded");
        Ok(&*self.lane.queue)
    }
}

/// A point in a stream's work, for waiting and for timing.
pub struct Event {
    marker: Box<dyn Marker>,
    device: Device,
}

impl Event {
    /// Whether the work before it is done.
    pub fn is_reached(&self) -> Result<bool> {
        self.marker.is_reached()
    }

    /// Blocks until it is.
    pub fn synchronize(&self) -> Result<()> {
        self.marker.synchronize()
    }

    /// Waits for both events, which must be of one device, and gives the time from `start` to this one.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let (here, there) = (&self.device, &start.device);
        ensure!(here == there, Device, "elapsed_since: expected two events of {here}, got one of {there}");
        start.synchronize()?;
        self.synchronize()?;
        self.marker.elapsed_since(&*start.marker)
    }
}

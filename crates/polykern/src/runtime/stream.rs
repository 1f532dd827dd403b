//! Streams and events.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use polykern_core::backend::{Marker, Queue};
use polykern_core::{Result, ensure};

use super::{Device, Lane, Recording};
use crate::{Operator, TensorRef, ops};

/// An ordered line of work on one device. On the CPU, work is done by the time the call that queues it returns.
///
/// On a GPU it runs in the background, and tensors keep it in order: reading one, or using it on another stream, waits
/// for the work on it, and dropping one early is safe. A bad index is then reported once: by the next
/// [`synchronize`](Self::synchronize) of the stream that met it, or by reading any tensor made from that call's output.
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
    lane: Arc<Lane>,
    foreign: bool,
    /// Where calls go instead of running, on the stream that [`record`](Self::record) hands out.
    recording: Option<Mutex<Recording>>,
    device: Device,
}

impl Stream {
    pub(super) fn new(device: &Device, lane: Arc<Lane>, foreign: bool) -> Self {
        Self { lane, foreign, recording: None, device: device.clone() }
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Blocks until all work queued so far is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue("synchronize")?;
        self.lane.synchronize()
    }

    /// The vendor's handle of this stream, for other libraries to queue work on, if the device has such handles.
    pub fn handle(&self) -> Option<*mut c_void> {
        self.lane.queue().handle()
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
    /// within this stream's device can be recorded. One between that device and its contiguous pinned memory does not wait.
    pub fn copy(&self, to: &mut TensorRef, from: &TensorRef) -> Result<()> {
        if to.is_usable_on(&self.device) && from.is_usable_on(&self.device) {
            return ops::Copy.run(self, &mut [to], &[from]);
        }
        self.queue("copy between devices")?;
        if let Some(direction) = to.pinned_direction(from, &self.device) {
            return to.copy_bytes(from, direction, &self.lane);
        }
        self.synchronize()?;
        to.copy_from(from)
    }

    /// Collects the calls that `calls` makes on the stream that it is given, without running them. Calls that do not
    /// name that stream run at once, as usual.
    pub fn record(&self, calls: impl FnOnce(&Self) -> Result<()>) -> Result<Recording> {
        let mut stream = Self::new(&self.device, self.lane.clone(), false);
        stream.recording = Some(Mutex::new(Recording::new(&self.device)));
        calls(&stream)?;
        let recorded = stream.recording.take().and_then(|recording| recording.into_inner().ok());
        recorded.ok_or_else(|| polykern_core::error!(Backend, "record: a thread panicked while recording"))?.finished()
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Arc<Lane> {
        &self.lane
    }

    #[inline]
    pub(crate) fn recording(&self) -> Option<&Mutex<Recording>> {
        self.recording.as_ref()
    }

    fn queue(&self, call: &str) -> Result<&dyn Queue> {
        ensure!(self.recording.is_none(), Argument, "{call}: this cannot be recorded");
        Ok(self.lane.queue())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.foreign {
            self.lane.detach();
        }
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

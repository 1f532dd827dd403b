//! Recording calls once and replaying them.

use std::collections::BTreeMap;
use std::sync::Arc;

use polykern_core::backend::{Address, Graph, Memory, Queue};
use polykern_core::{Result, ensure, error};

use super::buffer::Hold;
use super::{Access, Buffer, Device, Stream, lock};
use crate::TensorRef;
use crate::plan::{Compiled, Slots};

/// A sequence of calls that can be run again with no checks and no look-ups. [`Stream::record`] makes one.
///
/// It keeps the tensors of its calls alive, and works on what they hold at the time of each replay: change an input
/// with [`copy_from`](TensorRef::copy_from), and replay. Positions, lengths and random state are tensors for this
/// reason. Borrowed slices cannot be recorded.
///
/// ```
/// use polykern::{Device, Expr, Operator, ops::Map};
///
/// let device = Device::best()?;
/// let stream = device.stream()?;
/// let mut count = device.tensor(&[0i32], [1])?;
///
/// let increment = Map::new(Expr::input(0) + 1).in_place();
/// let step = stream.record(|stream| increment.run(stream, &mut [&mut count], &[]))?;
/// for _ in 0..3 {
///     step.replay(&stream)?;
/// }
/// assert_eq!(count.item::<i32>()?, 3);
/// # Ok::<(), polykern::Error>(())
/// ```
pub struct Recording {
    launches: Vec<(Arc<Compiled>, Slots)>,
    /// By the address of each buffer's record, which is the order that they are locked in.
    holds: BTreeMap<usize, Hold>,
    /// Where its workspace is, once it is finished. The holds keep that alive.
    workspace: Address,
    /// The launches as one, on a device that can do that.
    graph: Option<Box<dyn Graph>>,
    device: Device,
}

impl Recording {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            launches: Vec::new(),
            holds: BTreeMap::new(),
            workspace: Address::EMPTY,
            graph: None,
            device: device.clone(),
        }
    }

    /// Gives it its workspace, and its graph.
    pub(super) fn finished(mut self) -> Result<Self> {
        let bytes = self.launches.iter().map(|(plan, _)| plan.workspace()).max().unwrap_or(0);
        if bytes > 0 {
            let workspace = Buffer::new(&self.device, bytes, Memory::Device)?;
            self.workspace = workspace.address();
            self.hold(workspace, Access::Write);
        }
        if !self.launches.is_empty() && self.launches.iter().all(|(plan, _)| plan.is_capturable()) {
            // SAFETY: capturing runs nothing.
            self.graph = self.device.driver().capture(&|queue| unsafe { self.launch_each(queue) })?;
        }
        Ok(self)
    }

    unsafe fn launch_each(&self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the caller's contract, which is that of `Kernel::launch`.
        self.launches
            .iter()
            .try_for_each(|(plan, slots)| unsafe { plan.launch_with_workspace(queue, slots, self.workspace) })
    }

    /// Runs the calls again, in order, on a stream of the device that they were recorded on.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        let (here, there) = (&self.device, stream.device());
        ensure!(here == there, Device, "replay: expected a stream of {here}, got one of {there}");
        if let Some(outer) = stream.recording() {
            let mut outer = lock(outer);
            self.holds.values().for_each(|hold| outer.hold(hold.buffer.clone(), hold.access));
            self.launches.iter().for_each(|(plan, slots)| outer.launches.push((plan.clone(), slots.clone())));
            return Ok(());
        }
        let _turns: Vec<_> = self.holds.values().map(|hold| hold.buffer.take_turn(hold.access)).collect();
        let uses = self.holds.values().map(|hold| (hold.buffer.history(), hold.access));
        // SAFETY: the operands were checked against their plans when recorded. They and the workspace are kept alive by
        // the holds, and other users are kept out by the locks and then by the histories.
        let queued = stream.lane().submit(uses, |queue| unsafe {
            self.graph.as_ref().map_or_else(|| self.launch_each(queue), |graph| graph.launch(queue))
        });
        // Another device's pinned memory may keep no history, so it must be done with on return.
        let untracked = || self.holds.values().any(|hold| hold.buffer.device() != here);
        if !stream.lane().is_synchronous() && untracked() { queued.and(stream.synchronize()) } else { queued }
    }

    /// One line for each kernel that a replay launches.
    pub fn explain(&self) -> String {
        self.launches.iter().map(|(plan, _)| plan.explain()).collect::<Vec<_>>().join("\n")
    }

    /// Adds a launch whose operands are already checked against `plan`.
    pub(crate) fn add<'a>(
        &mut self,
        plan: &Arc<Compiled>,
        operands: impl Iterator<Item = (&'a TensorRef, Access)>,
    ) -> Result<()> {
        let mut slots = Slots::new();
        for (tensor, access) in operands {
            let buffer = tensor.share_buffer().ok_or_else(|| {
                error!(Argument, "{}: a recording cannot keep a borrowed slice; put it in a tensor", plan.operator())
            })?;
            self.hold(buffer, access);
            slots.push(tensor.address());
        }
        self.launches.push((plan.clone(), slots));
        Ok(())
    }

    fn hold(&mut self, buffer: Arc<Buffer>, access: Access) {
        let key = Arc::as_ptr(&buffer).addr();
        if access == Access::Write || !self.holds.contains_key(&key) {
            self.holds.insert(key, Hold::new(buffer, access));
        }
    }
}

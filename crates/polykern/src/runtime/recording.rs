//! Recording calls once and replaying them.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    workspace: usize,
    device: Device,
}

impl Recording {
    pub(super) fn new(device: &Device) -> Self {
        Self { launches: Vec::new(), holds: BTreeMap::new(), workspace: 0, device: device.clone() }
    }

    /// Runs the calls again, in order, on a stream of the device that they were recorded on.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        let (here, there) = (&self.device, stream.device());
        ensure!(here == there, Device, "replay: expected a stream of {here}, got one of {there}");
        if let Some(outer) = stream.recording() {
            let mut outer = lock(outer);
            self.holds.values().for_each(|hold| outer.hold(hold.buffer.clone(), hold.access));
            self.launches.iter().for_each(|(plan, slots)| outer.push(plan, slots.clone()));
            return Ok(());
        }
        let _turns: Vec<_> = self.holds.values().map(|hold| hold.buffer.take_turn(hold.access)).collect();
        stream.lane().complete_with(self.workspace, |queue, workspace| {
            self.launches.iter().try_for_each(|(plan, slots)| {
                // SAFETY: the operands were checked against the plan when recorded, are kept alive by the holds, and
                // are locked until the work is complete. The workspace is the largest that any launch needs.
                unsafe { plan.launch_with_workspace(queue, slots, workspace) }
            })
        })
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
        self.push(plan, slots);
        Ok(())
    }

    fn push(&mut self, plan: &Arc<Compiled>, slots: Slots) {
        self.workspace = self.workspace.max(plan.workspace());
        self.launches.push((plan.clone(), slots));
    }

    fn hold(&mut self, buffer: Arc<Buffer>, access: Access) {
        let key = Arc::as_ptr(&buffer).addr();
        if access == Access::Write || !self.holds.contains_key(&key) {
            self.holds.insert(key, Hold::new(buffer, access));
        }
    }
}

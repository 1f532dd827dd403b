//! Running a primitive that its device declined on the CPU, through copies.

use std::ops::Range;

use polykern_core::backend::{Address, Direction, Kernel, Planned, Queue};
use polykern_core::primitive::Primitive;
use polykern_core::{DType, Result, ensure, error};

use crate::Device;
use crate::runtime::FallbackPolicy;

pub(super) fn plan(device: &Device, primitive: &Primitive, reason: String) -> Result<Box<dyn Kernel>> {
    let declined = format!("{device} declined {} ({reason})", primitive.name());
    let policy = device.settings().fallback;
    ensure!(policy != FallbackPolicy::Deny, Unsupported, "{declined}, and POLYKERN_FALLBACK is deny");

    let mut regions: Vec<Region> = Vec::new();
    let written = primitive.outputs().into_iter().map(|operand| (operand, true));
    for (operand, written) in written.chain(primitive.inputs().into_iter().map(|operand| (operand, false))) {
        ensure!(!operand.is_packed(), Unsupported, "{declined}, and the CPU cannot read its packed operands");
        // An empty operand has no memory, and its offset may lie anywhere.
        if operand.is_empty() {
            continue;
        }
        let (span, size) = (operand.span(), operand.dtype().size() as isize);
        let bytes = operand.offset + span.start * size..operand.offset + span.end * size;
        match regions.iter_mut().find(|region| region.slot == operand.slot) {
            Some(region) => region.bytes = region.bytes.start.min(bytes.start)..region.bytes.end.max(bytes.end),
            None => regions.push(Region { slot: operand.slot, bytes, written }),
        }
    }

    let cpu = Device::default_cpu()?;
    let Planned::Kernel(kernel) = cpu.driver().plan(primitive)? else {
        return Err(error!(Unsupported, "{declined}, and so did the CPU"));
    };
    if policy == FallbackPolicy::Warn {
        device.warn_once(format!("{declined}; it runs on the CPU, through copies"));
    }
    Ok(Box::new(Fallback { kernel, regions, declined, cpu }))
}

/// The bytes around one slot's address that the primitive reaches.
struct Region {
    slot: usize,
    bytes: Range<isize>,
    written: bool,
}

struct Fallback {
    kernel: Box<dyn Kernel>,
    regions: Vec<Region>,
    declined: String,
    cpu: &'static Device,
}

impl Kernel for Fallback {
    fn explain(&self) -> String {
        format!("fallback to the CPU through copies, since {}: {}", self.declined, self.kernel.explain())
    }

    fn is_capturable(&self) -> bool {
        false
    }

    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()> {
        // The slack keeps each copy's elements aligned, whichever byte its region starts at.
        let copies = self.regions.iter().map(|region| self.cpu.zeros(DType::U8, [region.bytes.len() + 16]));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let mut host_slots = vec![Address::EMPTY; slots.len()];
        for (region, copy) in self.regions.iter().zip(&copies) {
            host_slots[region.slot] = copy.address().offset(region.bytes.start.rem_euclid(16) - region.bytes.start);
        }
        let workspace = self.cpu.zeros(DType::U8, [self.kernel.workspace()])?;
        host_slots.push(workspace.address());
        // Outputs are fetched too: they may be read, and the gaps between their elements must come back unchanged.
        let transfer = |to: &[Address], from: &[Address], direction| {
            let mut moved = self.regions.iter().filter(|r| r.written || direction == Direction::DeviceToHost);
            let queued = moved.try_for_each(|Region { slot, bytes, .. }| {
                let (to, from) = (to[*slot].offset(bytes.start), from[*slot].offset(bytes.start));
                // SAFETY: a region lies between elements of one allocation, and its copy is as long.
                unsafe { queue.copy(to, from, bytes.len(), direction) }
            });
            queued.and(queue.synchronize())
        };
        transfer(&host_slots, slots, Direction::DeviceToHost)?;
        // SAFETY: every operand has been copied whole to the address that it now has, and the workspace is last.
        unsafe { self.kernel.launch(self.cpu.lane().queue(), &host_slots)? };
        transfer(slots, &host_slots, Direction::HostToDevice)
    }
}

//! A back end that behaves as a GPU's does: the host cannot use its addresses, and queued work runs only when a
//! synchronisation forces it. It computes with the reference's kernels, but declines softmax and fails to plan rotary embedding.

mod memory;
mod queue;

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};

use polykern::{Device, Result};
use polykern_core::backend::{Address, Backend, DeviceInfo, Driver, Graph, Kernel, Memory, Planned, Queue};
use polykern_core::host::HostQueue;
use polykern_core::primitive::Primitive;
use polykern_core::{ensure, error};
use polykern_reference::ReferenceBackend;

use memory::Use;
use queue::MockQueue;

const DEVICES: usize = 64;
/// The bytes that each device has.
pub const MEMORY: usize = 1 << 20;

/// What one device has now, or has done so far.
pub struct Counters {
    pub live_allocations: Counter,
    pub live_kernels: Counter,
    pub plans: Counter,
    pub transfers: Counter,
    /// Kernels, copies and fills that are queued and have not run.
    pub waiting: Counter,
    /// How often a queue was told to wait for another.
    pub waits: Counter,
    pub graph_launches: Counter,
    bytes: Counter,
}

pub struct Counter(AtomicUsize);

impl Counter {
    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    fn add(&self, change: isize) {
        self.0.fetch_add(change as usize, SeqCst);
    }
}

static COUNTERS: [Counters; DEVICES] = [const {
    const fn zero() -> Counter {
        Counter(AtomicUsize::new(0))
    }
    Counters {
        live_allocations: zero(),
        live_kernels: zero(),
        plans: zero(),
        transfers: zero(),
        waiting: zero(),
        waits: zero(),
        graph_launches: zero(),
        bytes: zero(),
    }
}; DEVICES];

/// Opens a device that no other test uses.
pub fn open() -> (Device, &'static Counters) {
    static REGISTER: Once = Once::new();
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    REGISTER.call_once(|| polykern::register_backend(Arc::new(Named("mock"))).unwrap());
    let index = NEXT.fetch_add(1, SeqCst);
    (Device::open(&format!("mock:{index}")).unwrap(), &COUNTERS[index])
}

/// The back end, under any name.
pub struct Named(pub &'static str);

impl Backend for Named {
    fn name(&self) -> &str {
        self.0
    }

    fn device_count(&self) -> Result<usize> {
        Ok(DEVICES)
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(MockDriver(&COUNTERS[index])))
    }
}

struct MockDriver(&'static Counters);

// SAFETY: it is the reference behind other addresses, and says that the host cannot use them.
unsafe impl Driver for MockDriver {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo { name: "Mock".into(), memory: Some(MEMORY as u64), host_memory: false, ..DeviceInfo::default() }
    }

    fn allocate(&self, bytes: usize, memory: Memory) -> Result<Address> {
        ensure!(bytes <= MEMORY - self.0.bytes.get(), OutOfMemory, "the mock has no {bytes} bytes left");
        self.0.live_allocations.add(1);
        self.0.bytes.add(bytes as isize);
        memory::allocate(bytes, memory)
    }

    unsafe fn free(&self, address: Address, bytes: usize, memory: Memory) {
        self.0.live_allocations.add(-1);
        self.0.bytes.add(-(bytes as isize));
        // SAFETY: the caller's contract.
        unsafe { memory::free(address, bytes, memory) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(MockQueue::new(self.0)))
    }

    unsafe fn foreign_queue(&self, handle: *mut c_void) -> Result<Box<dyn Queue>> {
        // SAFETY: the caller's contract.
        Ok(Box::new(unsafe { MockQueue::foreign(handle) }))
    }

    fn capture(&self, launches: &dyn Fn(&dyn Queue) -> Result<()>) -> Result<Option<Box<dyn Graph>>> {
        MockQueue::capture(self.0, launches).map(Some)
    }

    fn plan(&self, primitive: &Primitive) -> Result<Planned> {
        self.0.plans.add(1);
        match (primitive, ReferenceBackend.plan(primitive)?) {
            (Primitive::Softmax(_), _) => Ok(Planned::Declined("no kernel for rows yet".into())),
            (Primitive::Rotary(_), _) => Err(error!(Backend, "the compiler crashed")),
            (_, Planned::Kernel(kernel)) => {
                self.0.live_kernels.add(1);
                let operands = primitive.outputs().into_iter().chain(primitive.inputs());
                let slots = operands.map(|operand| operand.slot).collect();
                Ok(Planned::Kernel(Box::new(MockKernel { kernel: kernel.into(), slots, counters: self.0 })))
            }
            (_, declined) => Ok(declined),
        }
    }
}

struct MockKernel {
    kernel: Arc<dyn Kernel>,
    /// Those that it uses.
    slots: Vec<usize>,
    counters: &'static Counters,
}

impl Kernel for MockKernel {
    fn explain(&self) -> String {
        "a mock kernel".into()
    }

    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()> {
        let (kernel, mut host_slots) = (self.kernel.clone(), slots.to_vec());
        let uses = Vec::from_iter(self.slots.iter().map(|&slot| Use::of(slots[slot], true)));
        self.slots.iter().zip(&uses).for_each(|(&slot, used)| host_slots[slot] = used.on_host);
        // SAFETY: the caller's contract, which lasts until the work is done.
        MockQueue::of(queue).push(uses, move || unsafe { kernel.launch(&HostQueue, &host_slots) })
    }
}

impl Drop for MockKernel {
    fn drop(&mut self) {
        self.counters.live_kernels.add(-1);
    }
}

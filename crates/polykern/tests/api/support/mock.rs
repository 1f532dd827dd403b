//! A back end that behaves as a GPU's does: the host cannot use its addresses, and queued work waits for a
//! synchronisation. It computes with the reference's kernels, but declines softmax and fails to plan rotary embedding.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Once};

use polykern::{Device, Result};
use polykern_core::backend::{Address, Backend, DeviceInfo, Direction, Driver, Kernel, Marker, Memory, Planned, Queue};
use polykern_core::error;
use polykern_core::host::HostQueue;
use polykern_core::primitive::Primitive;
use polykern_reference::ReferenceBackend;

const DEVICES: usize = 64;

/// Set in every device address, so that the host faults if it follows one.
const DEVICE_BIT: usize = 1 << 54;

/// What one device has now, or has done so far.
pub struct Counters {
    pub live_allocations: Counter,
    pub live_kernels: Counter,
    pub plans: Counter,
    pub transfers: Counter,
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
    Counters { live_allocations: zero(), live_kernels: zero(), plans: zero(), transfers: zero() }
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

/// The host's address for `address`, which must be of the kind that the caller claims.
fn on_host(address: Address, is_device_memory: bool) -> Address {
    let as_claimed = (address.0.addr() & DEVICE_BIT != 0) == is_device_memory;
    assert!(as_claimed || address == Address::EMPTY, "host and device memory were mixed up");
    Address(address.0.map_addr(|address| address & !DEVICE_BIT))
}

struct MockDriver(&'static Counters);

// SAFETY: it is the reference behind other addresses, and says that the host cannot use them.
unsafe impl Driver for MockDriver {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo { name: "Mock".into(), host_memory: false, ..DeviceInfo::default() }
    }

    fn allocate(&self, bytes: usize, memory: Memory) -> Result<Address> {
        let address = ReferenceBackend.allocate(bytes, memory)?;
        self.0.live_allocations.add(1);
        Ok(if memory == Memory::Device { Address(address.0.map_addr(|address| address | DEVICE_BIT)) } else { address })
    }

    unsafe fn free(&self, address: Address, bytes: usize, memory: Memory) {
        self.0.live_allocations.add(-1);
        // SAFETY: the caller's contract.
        unsafe { ReferenceBackend.free(on_host(address, memory == Memory::Device), bytes, memory) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(MockQueue { waiting: Mutex::default(), counters: self.0 }))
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
        self.slots.iter().for_each(|&slot| host_slots[slot] = on_host(slots[slot], true));
        let queue: &MockQueue = (queue as &dyn Any).downcast_ref().expect("a queue of this driver");
        // SAFETY: the caller's contract, which lasts until the work is done.
        queue.push(move || unsafe { kernel.launch(&HostQueue, &host_slots) })
    }
}

impl Drop for MockKernel {
    fn drop(&mut self) {
        self.counters.live_kernels.add(-1);
    }
}

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

struct MockQueue {
    waiting: Mutex<Vec<Work>>,
    counters: &'static Counters,
}

impl MockQueue {
    fn push(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.waiting.lock().unwrap().push(Box::new(work));
        Ok(())
    }
}

impl Queue for MockQueue {
    fn is_synchronous(&self) -> bool {
        false
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, direction: Direction) -> Result<()> {
        let to = on_host(to, direction != Direction::DeviceToHost);
        let from = on_host(from, direction != Direction::HostToDevice);
        self.counters.transfers.add(1);
        // SAFETY: the caller's contract, which lasts until the copy is done.
        self.push(move || unsafe { HostQueue.copy(to, from, bytes, direction) })
    }

    unsafe fn fill(&self, to: Address, value: u8, bytes: usize) -> Result<()> {
        let to = on_host(to, true);
        // SAFETY: as in `copy`.
        self.push(move || unsafe { HostQueue.fill(to, value, bytes) })
    }

    fn mark(&self) -> Result<Box<dyn Marker>> {
        self.synchronize()?;
        HostQueue.mark()
    }

    fn synchronize(&self) -> Result<()> {
        self.waiting.lock().unwrap().drain(..).try_for_each(|work| work())
    }
}

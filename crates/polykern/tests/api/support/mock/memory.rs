//! Memory that the host cannot reach, and that may not be freed while queued work uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use polykern::Result;
use polykern_core::backend::{Address, Driver, Memory};
use polykern_reference::ReferenceBackend;

/// Set in every device address, so that the host faults if it follows one.
const DEVICE_BIT: usize = 1 << 54;

/// The size of each allocation, by its start. Queued work holds a share of it.
static LIVE: Mutex<BTreeMap<usize, Arc<usize>>> = Mutex::new(BTreeMap::new());

pub fn allocate(bytes: usize, memory: Memory) -> Result<Address> {
    let address = ReferenceBackend.allocate(bytes, memory)?;
    let address = Address(address.0.map_addr(|at| if memory == Memory::Device { at | DEVICE_BIT } else { at }));
    LIVE.lock().unwrap().insert(address.0.addr(), Arc::new(bytes));
    Ok(address)
}

/// # Safety
/// The contract of [`Driver::free`].
pub unsafe fn free(address: Address, bytes: usize, memory: Memory) {
    let allocation = LIVE.lock().unwrap().remove(&address.0.addr());
    assert_eq!(allocation.map(Arc::try_unwrap), Some(Ok(bytes)), "memory was freed twice, or under queued work");
    // SAFETY: the caller's contract.
    unsafe { ReferenceBackend.free(on_host(address, memory == Memory::Device), bytes, memory) }
}

/// The host's address for `address`, which must be of the kind that the caller claims.
fn on_host(address: Address, is_device_memory: bool) -> Address {
    let as_claimed = (address.0.addr() & DEVICE_BIT != 0) == is_device_memory;
    assert!(as_claimed || address == Address::EMPTY, "host and device memory were mixed up");
    Address(address.0.map_addr(|address| address & !DEVICE_BIT))
}

/// An address that queued work will follow.
pub struct Use {
    pub on_host: Address,
    address: Address,
    /// `None` for pageable host memory.
    _allocation: Option<Arc<usize>>,
}

impl Use {
    pub fn of(address: Address, is_device_memory: bool) -> Self {
        let at = address.0.addr();
        let allocation = LIVE
            .lock()
            .unwrap()
            .range(..=at)
            .next_back()
            .and_then(|(&start, bytes)| (at < start + **bytes).then(|| bytes.clone()));
        assert!(allocation.is_some() || at & DEVICE_BIT == 0, "work was queued on freed memory");
        Self { on_host: on_host(address, is_device_memory), address, _allocation: allocation }
    }

    /// The address as the library gave it.
    pub fn address(&self) -> Address {
        self.address
    }
}

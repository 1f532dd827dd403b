//! Memory for tensors, and the kernels' scratch space.

mod arena;
mod buffer;
mod scratch;

pub use buffer::Buffer;
use polykern_core::backend::Address;
use polykern_core::{Result, host};
pub use scratch::{Layout, with_scratch};

/// Every allocation starts on a cache line.
pub const LINE: usize = 64;

/// Smaller allocations come from the system's allocator.
const ARENA_FROM_BYTES: usize = 64 << 10;

/// Uninitialised memory.
#[inline]
pub fn allocate(bytes: usize) -> Result<Address> {
    if bytes >= ARENA_FROM_BYTES {
        return arena::allocate(bytes);
    }
    // Asking the system for this alignment takes several times longer than its usual path. So take a line more, and
    // keep the distance that was skipped in the byte before the result.
    let start = host::allocate(bytes + LINE, 1)?;
    let skipped = LINE - start.0.addr() % LINE;
    // SAFETY: at least one and at most `LINE` bytes are skipped, all within the allocation.
    unsafe { start.0.add(skipped - 1).write(skipped as u8) };
    Ok(start.offset(skipped as isize))
}

/// Frees it.
///
/// # Safety
/// The arguments are those of one [`allocate`] call, and nothing uses the memory any more.
#[inline]
pub unsafe fn free(address: Address, bytes: usize) {
    // SAFETY: this undoes what `allocate` did for the same size.
    unsafe {
        if bytes >= ARENA_FROM_BYTES {
            arena::free(address, bytes);
        } else {
            host::free(address.offset(-isize::from(address.0.sub(1).read())), bytes + LINE, 1);
        }
    }
}

//! Large allocations, cut from regions of huge pages.
//!
//! Many weight matrices are smaller than a huge page, and would get none from an allocation of their own. Keeping freed
//! memory also spares each eager call the page faults of a new output, which can cost more than computing it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use polykern_core::backend::Address;
use polykern_core::{Result, host};

const HUGE_PAGE: usize = 2 << 20;
const GRAIN: usize = 4096;
/// Allocations up to half this size share regions. Pages that are never touched cost nothing.
const REGION_BYTES: usize = 32 << 20;
/// Empty regions are kept up to this total.
const KEPT_BYTES: usize = 64 << 20;
/// Up to this total they are lent back instead: the system takes their pages whenever it is short of any, and until then
/// using them again costs no page faults. Where it cannot do that, they go back at once.
const LENT_BYTES: usize = if cfg!(target_os = "linux") { 1 << 30 } else { KEPT_BYTES };

struct Region {
    start: Address,
    bytes: usize,
    /// Offsets and lengths, in order, and never adjacent.
    gaps: Vec<(usize, usize)>,
    is_lent: bool,
}

static REGIONS: Mutex<Vec<Region>> = Mutex::new(Vec::new());

fn lock_regions() -> MutexGuard<'static, Vec<Region>> {
    #[cfg(unix)]
    lock_around_forks();
    REGIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes every `fork` hold the lock. Otherwise the child could inherit it from a thread that it does not have.
#[cfg(unix)]
fn lock_around_forks() {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    thread_local! {
        static HELD: Cell<Option<MutexGuard<'static, Vec<Region>>>> = const { Cell::new(None) };
    }
    extern "C" fn before() {
        _ = HELD.try_with(|held| held.set(Some(lock_regions())));
    }
    extern "C" fn after() {
        _ = HELD.try_with(Cell::take);
    }
    // A `Once` would be one more lock to inherit.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Relaxed) && !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers run on the thread that forks, and the child's only releases that thread's own lock.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
}

impl Region {
    fn new(bytes: usize) -> Result<Self> {
        let start = host::allocate(bytes, HUGE_PAGE)?;
        // SAFETY: the range was just allocated, and this advice changes no contents. If it is refused, pages are small.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.0.cast(), bytes, libc::MADV_HUGEPAGE);
        }
        Ok(Self { start, bytes, gaps: vec![(0, bytes)], is_lent: false })
    }

    fn is_empty(&self) -> bool {
        self.gaps == [(0, self.bytes)]
    }

    fn take(&mut self, bytes: usize) -> Option<Address> {
        // A small allocation must not keep a large region alive.
        let suits = self.bytes == REGION_BYTES || bytes > self.bytes / 2;
        let gap = self.gaps.iter().position(|&(_, len)| suits && len >= bytes)?;
        let (offset, len) = self.gaps[gap];
        self.is_lent = false;
        self.gaps.splice(gap..=gap, (len > bytes).then_some((offset + bytes, len - bytes)));
        Some(self.start.offset(offset as isize))
    }

    fn lend(&mut self) {
        #[cfg(target_os = "linux")]
        if !self.is_lent {
            // SAFETY: the region is empty, so nothing needs what it holds. A page that is written again is no longer lent.
            unsafe { libc::madvise(self.start.0.cast(), self.bytes, libc::MADV_FREE) };
        }
        self.is_lent = true;
    }

    fn give_back(&mut self, offset: usize, bytes: usize) {
        self.gaps.insert(self.gaps.partition_point(|&(start, _)| start < offset), (offset, bytes));
        self.gaps.dedup_by(|later, earlier| {
            let adjacent = earlier.0 + earlier.1 == later.0;
            earlier.1 += if adjacent { later.1 } else { 0 };
            adjacent
        });
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: these are the arguments of its allocation, and only empty regions are dropped.
        unsafe { host::free(self.start, self.bytes, HUGE_PAGE) }
    }
}

pub fn allocate(asked: usize) -> Result<Address> {
    let failure = || host::out_of_memory(asked);
    let rounded = asked.checked_next_multiple_of(HUGE_PAGE).ok_or_else(failure)?;
    let bytes = asked.next_multiple_of(GRAIN);
    let mut regions = lock_regions();
    if let Some(address) = regions.iter_mut().find_map(|region| region.take(bytes)) {
        return Ok(address);
    }
    // Spare regions may at most double what is in use. With less, a call that frees and allocates in turn would never
    // find its own regions again.
    let size = if bytes <= REGION_BYTES / 2 { REGION_BYTES } else { rounded };
    let in_use: usize = regions.iter().filter(|region| !region.is_empty()).map(|region| region.bytes).sum();
    keep_spare(&mut regions, in_use.saturating_add(size));
    let retried = |_| {
        keep_spare(&mut regions, 0);
        Region::new(size)
    };
    let mut region = Region::new(size).or_else(retried).map_err(|_| failure())?;
    let address = region.take(bytes).ok_or_else(failure)?;
    // Looking at the smallest first finds the best fit.
    let place = regions.partition_point(|other| other.bytes <= size);
    regions.insert(place, region);
    Ok(address)
}

/// # Safety
/// The arguments are those of one [`allocate`] call, and nothing uses the memory any more.
pub unsafe fn free(address: Address, bytes: usize) {
    let mut regions = lock_regions();
    let offset = |region: &Region| address.0.addr().wrapping_sub(region.start.0.addr());
    if let Some(region) = regions.iter_mut().find(|region| offset(region) < region.bytes) {
        region.give_back(offset(region), bytes.next_multiple_of(GRAIN));
    }
    keep_spare(&mut regions, LENT_BYTES);
}

/// Gives back the empty regions beyond this total.
fn keep_spare(regions: &mut Vec<Region>, most: usize) {
    let mut kept = 0;
    regions.retain_mut(|region| {
        if !region.is_empty() {
            return true;
        }
        let fits = kept + region.bytes <= most;
        kept += if fits { region.bytes } else { 0 };
        if fits && kept > KEPT_BYTES {
            region.lend();
        }
        fits
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_merge_and_are_reused() {
        let mut region = Region::new(REGION_BYTES).unwrap();
        let parts = [1, 2, 3].map(|grains| region.take(grains * GRAIN).unwrap());
        region.give_back(0, GRAIN);
        region.give_back(GRAIN, 2 * GRAIN);
        assert_eq!(region.take(3 * GRAIN), Some(parts[0]));
        region.give_back(3 * GRAIN, 3 * GRAIN);
        region.give_back(0, 3 * GRAIN);
        assert!(region.is_empty());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_child_forked_while_another_thread_holds_the_lock_can_allocate() {
        let locked = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _regions = lock_regions();
                locked.wait();
                std::thread::sleep(std::time::Duration::from_millis(100));
            });
            locked.wait();
            // SAFETY: the child only allocates, and leaves without running the test harness's code.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(20);
                    libc::_exit(i32::from(allocate(GRAIN).is_err()));
                }
                let mut status = -1;
                libc::waitpid(child, &mut status, 0);
                assert_eq!(status, 0);
            }
        });
    }
}

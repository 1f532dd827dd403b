//! Large vectors.

use std::sync::Mutex;

use polykern_core::Result;
use polykern_core::host::out_of_memory;
use polykern_pool::Pool;

use crate::lock;

/// Makes room for `total` items in all, or gives an error where `Vec` would abort.
pub fn reserve<T>(items: &mut Vec<T>, total: usize) -> Result<()> {
    let more = total.saturating_sub(items.len());
    items.try_reserve_exact(more).map_err(|_| out_of_memory(total.saturating_mul(size_of::<T>())))?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(items.as_mut_ptr().cast(), items.capacity() * size_of::<T>());
    Ok(())
}

/// Makes the system supply the pages for the next `count` items, as far as there is room, on all threads at once.
pub fn touch<T: Default + Send>(items: &mut Vec<T>, count: usize, pool: &Pool) {
    const PAGE: usize = 4096;
    let count = count.min(items.capacity() - items.len());
    let spare = &mut items.spare_capacity_mut()[..count];
    let parts: Vec<_> = spare.chunks_mut(32 * PAGE / size_of::<T>()).map(Mutex::new).collect();
    pool.run(parts.len(), |part| {
        lock(&parts[part]).chunks_mut(PAGE / size_of::<T>()).for_each(|page| _ = page[0].write(T::default()));
    });
}

/// With small pages, the faults of a new vector take about as long as parsing what goes into it.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole_pages = bytes.saturating_sub(skipped) / HUGE_PAGE;
    if whole_pages > 0 {
        // SAFETY: the range lies inside the vector, and this advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(test)]
mod tests {
    use polykern_core::ErrorKind;

    #[test]
    fn memory_that_cannot_be_had_is_an_error() {
        for total in [usize::MAX / 32, usize::MAX] {
            assert_eq!(super::reserve(&mut Vec::<f64>::new(), total).unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
    }
}

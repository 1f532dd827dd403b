//! What the operating system knows about cores and forks. Only Linux is asked about cores.

use std::thread::JoinHandle;

/// The cores that this process may run on, or `None` where that cannot be found out.
pub fn allowed_cores() -> Option<Vec<usize>> {
    #[cfg(target_os = "linux")]
    // SAFETY: an all-zero set is valid, the call is told its size, and the cores tested lie within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(libc::getpid(), size_of_val(&set), &mut set) == 0)
            .then(|| (0..8 * size_of_val(&set)).filter(|&core| libc::CPU_ISSET(core, &set)).collect())
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// The allowed cores of each NUMA node that has any, or `None` where that cannot be found out.
pub fn numa_nodes() -> Option<Vec<Vec<usize>>> {
    let mut nodes = std::collections::BTreeMap::<usize, Vec<usize>>::new();
    for core in allowed_cores()? {
        let mut entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{core}")).ok()?;
        let node = entries.find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok())?;
        nodes.entry(node).or_default().push(core);
    }
    Some(nodes.into_values().collect())
}

/// The core that the calling thread is on, where that can be found out.
pub(crate) fn current() -> Option<usize> {
    // SAFETY: the call has no preconditions.
    #[cfg(target_os = "linux")]
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// Confines a thread of this process to `cores`, if the system lets it.
pub(crate) fn confine(thread: &JoinHandle<()>, cores: &[usize]) {
    #[cfg(target_os = "linux")]
    // SAFETY: as in `allowed_cores`, and the handle keeps the thread's name valid.
    unsafe {
        use std::os::unix::thread::JoinHandleExt;
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let capacity = 8 * size_of_val(&set);
        cores.iter().filter(|&&core| core < capacity).for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of_val(&set), &set);
    }
    let _ = (thread, cores);
}

/// A number that changes in the child of a `fork`, where no thread but the caller survives.
pub(crate) fn forks() -> usize {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    #[cfg(unix)]
    {
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static WATCH: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
    }
    FORKS.load(Ordering::Relaxed)
}

//! The worker threads, and where they may run.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::cores;

pub struct Workers {
    /// Each thread, and the core that it has been told to stay off.
    threads: Vec<(JoinHandle<()>, Option<usize>)>,
    /// Without these, they run wherever the process may.
    cores: Option<Arc<[usize]>>,
}

impl Workers {
    /// Starts as many of `count` as the system allows; with fewer, jobs only take longer. Each is given its number.
    pub fn start(count: usize, cores: Option<Arc<[usize]>>, life: impl Fn(usize) + Clone + Send + 'static) -> Self {
        let threads = (0..count).map_while(|number| {
            let life = life.clone();
            Some((thread::Builder::new().name(format!("polykern-{number}")).spawn(move || life(number)).ok()?, None))
        });
        let mut workers = Self { threads: threads.collect(), cores };
        (0..workers.count()).for_each(|worker| workers.place(worker));
        workers
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Wakes one to work beside the caller.
    #[cold]
    pub fn wake(&mut self, worker: usize) {
        self.place(worker);
        self.threads[worker].0.thread().unpark();
    }

    pub fn wake_all(&self) {
        self.threads.iter().for_each(|(thread, _)| thread.thread().unpark());
    }

    /// Lets go of threads that were left behind by a `fork`, and whose names may be given out again.
    pub fn abandon(&mut self) {
        self.threads.drain(..).for_each(std::mem::forget);
    }

    /// Keeps a worker off the caller's core. Linux likes to wake a thread where its waker is, in virtual machines above
    /// all, and can leave the two sharing a core for many milliseconds while another is idle.
    fn place(&mut self, worker: usize) {
        let ((thread, avoided), here) = (&mut self.threads[worker], cores::current());
        if std::mem::replace(avoided, here) != here
            && let Some(allowed) = self.cores.as_deref().map(<[usize]>::to_vec).or_else(cores::allowed_cores)
        {
            let others: Vec<_> = allowed.iter().copied().filter(|&core| Some(core) != here).collect();
            cores::confine(thread, if others.is_empty() { &allowed } else { &others });
        }
    }
}

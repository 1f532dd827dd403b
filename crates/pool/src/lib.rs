//! The thread pool of the CPU back end.
//!
//! A job is a number of tasks. Each thread is handed a consecutive share of them, so that repeating a job finds its
//! data in the same core's cache, and then helps with the others' shares. The caller is one of the threads, and never
//! waits for a worker that has not started: it does that share itself. So a job costs well under a microsecond when
//! the workers are awake, and is still correct when they are asleep, descheduled, or lost in a `fork`.

mod cores;
mod mailbox;
mod workers;

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, TryLockError};

pub use cores::{allowed_cores, numa_nodes};
use mailbox::{Job, Office};
use workers::Workers;

/// Threads that share out tasks. Workers start on first use, sleep when idle, and end when the pool is dropped.
pub struct Pool {
    threads: usize,
    cores: Option<Arc<[usize]>>,
    /// Held for the length of a job.
    crew: Mutex<Option<Crew>>,
}

impl Pool {
    /// A pool of `threads` threads, the caller included. Workers keep to `cores`, if given.
    pub fn new(threads: usize, cores: Option<&[usize]>) -> Self {
        Self { threads: threads.max(1), cores: cores.map(Arc::from), crew: Mutex::new(None) }
    }

    /// The number of threads, the caller included.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task` once with each number below `tasks`, and returns when all are done. While the pool is busy with
    /// another caller, this one does its own tasks. If a task panics, so does this, after the others have stopped.
    #[inline]
    pub fn run(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        if tasks == 1 { task(0) } else { self.share(tasks, &task) }
    }

    /// As [`run`](Self::run), for tasks that can fail. It gives the error of the lowest-numbered one that does.
    #[inline]
    pub fn try_run<E: Send>(&self, tasks: usize, task: impl Fn(usize) -> Result<(), E> + Sync) -> Result<(), E> {
        if tasks == 1 {
            return task(0);
        }
        let failure = Mutex::new(None::<(usize, E)>);
        let failure_slot = &failure;
        self.share(tasks, &move |number| {
            if let Err(error) = task(number)
                && let Ok(mut first) = failure_slot.lock()
                && first.as_ref().is_none_or(|(earlier, _)| number < *earlier)
            {
                *first = Some((number, error));
            }
        });
        failure.into_inner().ok().flatten().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn share(&self, tasks: usize, task: &Job<'_>) {
        let mut crew = match self.crew.try_lock() {
            Ok(crew) if self.threads.min(tasks) > 1 => crew,
            Err(TryLockError::Poisoned(poisoned)) if tasks > 0 => poisoned.into_inner(),
            busy_or_not_worth_it => {
                drop(busy_or_not_worth_it);
                return (0..tasks).for_each(task);
            }
        };
        let forks = cores::forks();
        let hired = crew.take_if(|crew| crew.forks == forks).unwrap_or_else(|| Crew::hire(self, forks));
        let Crew { office, workers, .. } = crew.insert(hired);
        let panic = office.lead(workers, tasks, task);
        drop(crew);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

struct Crew {
    office: Arc<Office>,
    workers: Workers,
    /// Which process of a line of forks the workers live in.
    forks: usize,
}

impl Crew {
    fn hire(pool: &Pool, forks: usize) -> Self {
        let office = Arc::new(Office::new(pool.threads));
        let shared = office.clone();
        let workers = Workers::start(pool.threads - 1, pool.cores.clone(), move |worker| shared.serve(worker + 1));
        Self { office, workers, forks }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.forks != cores::forks() {
            self.workers.abandon();
        }
        self.office.close(&self.workers);
    }
}

//! Handing a job to the workers, and knowing when they are done with it.
//!
//! Moving a cache line between cores can take a quarter of a microsecond, so all that a worker needs is in one line,
//! and the leader starts on its own share without waiting for any answer.

use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use crate::workers::Workers;

pub type Job<'a> = dyn Fn(usize) + Sync + 'a;

/// How long an idle worker stays awake. Waking one takes some 25 microseconds.
const SPIN: Duration = Duration::from_micros(250);
/// After this long, a waiting thread offers its core to any other that is ready.
const SPIN_ALONE: Duration = Duration::from_micros(40);

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const TAKEN: u8 = 2;
const CLOSED: u8 = 3;

#[derive(Clone, Copy)]
struct Order {
    job: *const Job<'static>,
    /// The task that goes to whoever takes the order. The rest of the share is claimed through the cursor.
    first: usize,
    /// The number of threads in the job, or 0 if each has just its first task.
    helpers: usize,
}

/// Two lines long, since processors fetch lines in pairs.
#[repr(align(128))]
#[derive(Default)]
struct Mailbox {
    state: AtomicU8,
    /// Written by the leader while the state is `IDLE`, and read by whoever moves it on from `POSTED`.
    order: UnsafeCell<Option<Order>>,
    cursor: AtomicUsize,
    end: AtomicUsize,
}

/// What the threads of a pool share. Seat 0 is the leader's: the thread that brought the job.
pub struct Office {
    mailboxes: Box<[Mailbox]>,
    asleep: Box<[AtomicBool]>,
    panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: each order is guarded by its mailbox's state, and points to a `Sync` job.
unsafe impl Send for Office {}
// SAFETY: as above.
unsafe impl Sync for Office {}

impl Office {
    pub fn new(seats: usize) -> Self {
        Self {
            mailboxes: (0..seats).map(|_| Mailbox::default()).collect(),
            asleep: (0..seats).map(|_| AtomicBool::new(false)).collect(),
            panicked: AtomicBool::new(false),
            panic: Mutex::new(None),
        }
    }

    /// Runs a job of at least one task, and returns a task's panic if there was one. The exclusive borrow of the
    /// workers makes this the only leader.
    pub fn lead(&self, workers: &mut Workers, tasks: usize, job: &Job<'_>) -> Option<Box<dyn Any + Send>> {
        let seats = tasks.min(workers.count() + 1);
        let share_start = |seat: usize| (tasks / seats) * seat + (tasks % seats).min(seat);
        // SAFETY: this only erases the lifetime. No worker holds the pointer once every mailbox is idle again.
        let job: *const Job<'static> = unsafe { std::mem::transmute(job) };
        let order = |seat| Order { job, first: share_start(seat), helpers: if tasks > seats { seats } else { 0 } };

        let mailboxes = &self.mailboxes[..seats];
        for (seat, mailbox) in mailboxes.iter().enumerate() {
            mailbox.cursor.store(share_start(seat) + 1, Relaxed);
            mailbox.end.store(share_start(seat + 1), Relaxed);
        }
        for (seat, mailbox) in mailboxes.iter().enumerate().skip(1) {
            // SAFETY: the mailbox is idle, so its worker does not read the order.
            unsafe { *mailbox.order.get() = Some(order(seat)) };
            mailbox.state.store(POSTED, Release);
            if self.asleep[seat].load(Relaxed) {
                workers.wake(seat - 1);
            }
        }

        self.work(0, order(0));
        for (seat, mailbox) in mailboxes.iter().enumerate().skip(1) {
            if mailbox.take_back() {
                self.work(seat, Order { helpers: 0, ..order(seat) });
            }
        }
        for mailbox in &mailboxes[1..] {
            spin_until(Duration::MAX, || mailbox.state.load(Acquire) == IDLE);
        }
        if !self.panicked.load(Relaxed) {
            return None;
        }
        self.panicked.store(false, Relaxed);
        self.panic.lock().ok()?.take()
    }

    /// A worker's life.
    pub fn serve(&self, seat: usize) {
        let mailbox = &self.mailboxes[seat];
        let has_mail = || mailbox.state.load(Relaxed) != IDLE;
        loop {
            if !spin_until(SPIN, has_mail) {
                // The leader uses no fence, and so may miss the flag just as it is set. The short first sleep covers
                // that. After any later wake-up the worker spins again, even if the job that woke it is over.
                self.asleep[seat].store(true, Relaxed);
                let (dozed, doze) = (Instant::now(), Duration::from_millis(1));
                thread::park_timeout(doze);
                if !has_mail() && dozed.elapsed() >= doze {
                    thread::park();
                }
                self.asleep[seat].store(false, Relaxed);
            } else if mailbox.state.compare_exchange(POSTED, TAKEN, Acquire, Relaxed).is_ok() {
                // SAFETY: this thread took the order, and the leader leaves it alone until the state is idle.
                if let Some(order) = unsafe { *mailbox.order.get() } {
                    self.work(seat, order);
                }
                mailbox.state.store(IDLE, Release);
            } else if mailbox.state.load(Relaxed) == CLOSED {
                return;
            }
        }
    }

    /// Tells the workers to end. No job is running.
    pub fn close(&self, workers: &Workers) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.state.store(CLOSED, Release));
        workers.wake_all();
    }

    /// Does the first task of `seat`, the rest of its share, and then whatever is left of the others'.
    fn work(&self, seat: usize, order: Order) {
        // SAFETY: the leader keeps the job alive until every order that was taken is done.
        let job = unsafe { &*order.job };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            job(order.first);
            for mailbox in (0..order.helpers).map(|step| &self.mailboxes[(seat + step) % order.helpers]) {
                std::iter::from_fn(|| mailbox.claim()).for_each(job);
            }
        }));
        if let Err(panic) = outcome
            && let Ok(mut slot) = self.panic.lock()
        {
            *slot = Some(panic);
            self.panicked.store(true, Relaxed);
        }
    }
}

impl Mailbox {
    /// The next task of this share. It looks before it writes, so that an empty share's line can stay shared.
    fn claim(&self) -> Option<usize> {
        let end = self.end.load(Relaxed);
        (self.cursor.load(Relaxed) < end).then(|| self.cursor.fetch_add(1, Relaxed)).filter(|&task| task < end)
    }

    /// Takes back an order that the worker has not started on.
    fn take_back(&self) -> bool {
        self.state.load(Relaxed) == POSTED && self.state.compare_exchange(POSTED, IDLE, Relaxed, Relaxed).is_ok()
    }
}

/// Waits for `done` without sleeping, and says whether it came within `limit`.
fn spin_until(limit: Duration, done: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > limit => return false,
            waited if waited > SPIN_ALONE => thread::yield_now(),
            _ => {}
        }
    }
}

//! Queues that are as lazy as the rules allow: waiting for one runs only its own work, and what that was told to wait
//! for. So a missing order between two queues gives a wrong result every time.

use std::any::Any;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use polykern::{Error, Result};
use polykern_core::backend::{Address, Direction, Graph, Marker, Queue};
use polykern_core::host::HostQueue;

use super::Counters;
use super::memory::Use;

type Work = Arc<dyn Fn() -> Result<()> + Send + Sync>;

enum Command {
    Run(Work, Vec<Use>),
    Wait(MockMarker),
}

#[derive(Default)]
struct Progress {
    waiting: VecDeque<Command>,
    done: usize,
    fault: Option<Error>,
}

/// What a queue's handle points to.
struct Line {
    progress: Mutex<Progress>,
    counters: &'static Counters,
}

impl Line {
    /// Runs commands until `count` are done. Later ones go on after a fault, as on a GPU.
    fn run_until(&self, count: usize) {
        let progress = || self.progress.lock().unwrap();
        while progress().done < count {
            let command = progress().waiting.pop_front().unwrap();
            match command {
                Command::Run(work, _uses) => {
                    self.counters.waiting.add(-1);
                    if let Err(fault) = work() {
                        progress().fault.get_or_insert(fault);
                    }
                }
                Command::Wait(marker) => marker.line.run_until(marker.count),
            }
            progress().done += 1;
        }
    }
}

pub struct MockQueue {
    line: Weak<Line>,
    /// `None` for a foreign queue, whose owner may destroy it.
    _owned: Option<Arc<Line>>,
}

impl MockQueue {
    pub fn new(counters: &'static Counters) -> Self {
        let line = Arc::new(Line { progress: Mutex::default(), counters });
        Self { line: Arc::downgrade(&line), _owned: Some(line) }
    }

    /// # Safety
    /// `handle` is that of a mock queue that is alive.
    pub unsafe fn foreign(handle: *mut c_void) -> Self {
        // SAFETY: a handle points into an `Arc`, whose count is left as it is.
        let line = std::mem::ManuallyDrop::new(unsafe { Arc::from_raw(handle.cast::<Line>()) });
        Self { line: Arc::downgrade(&line), _owned: None }
    }

    pub fn of(queue: &dyn Queue) -> &Self {
        (queue as &dyn Any).downcast_ref().expect("a queue of this driver")
    }

    pub fn push(&self, uses: Vec<Use>, work: impl Fn() -> Result<()> + Send + Sync + 'static) -> Result<()> {
        let line = self.line();
        line.counters.waiting.add(1);
        line.progress.lock().unwrap().waiting.push_back(Command::Run(Arc::new(work), uses));
        Ok(())
    }

    pub fn capture(counters: &'static Counters, launches: &dyn Fn(&dyn Queue) -> Result<()>) -> Result<Box<dyn Graph>> {
        let queue = Self::new(counters);
        launches(&queue)?;
        let commands = std::mem::take(&mut queue.line().progress.lock().unwrap().waiting);
        counters.waiting.add(-(commands.len() as isize));
        let node = |command| match command {
            Command::Run(work, uses) => (work, uses.iter().map(Use::address).collect()),
            Command::Wait(_) => panic!("only launches can be captured"),
        };
        Ok(Box::new(MockGraph(commands.into_iter().map(node).collect())))
    }

    fn line(&self) -> Arc<Line> {
        self.line.upgrade().expect("a foreign queue was used after its owner destroyed it")
    }

    fn end(&self) -> MockMarker {
        let line = self.line();
        let _running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let progress = line.progress.lock().unwrap();
        MockMarker { count: progress.done + progress.waiting.len(), line: line.clone() }
    }
}

/// Held while commands run, since running one queue may run another.
static RUNNING: Mutex<()> = Mutex::new(());

impl Queue for MockQueue {
    fn is_synchronous(&self) -> bool {
        false
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, direction: Direction) -> Result<()> {
        let uses =
            [Use::of(to, direction != Direction::DeviceToHost), Use::of(from, direction != Direction::HostToDevice)];
        let [to, from] = uses.each_ref().map(|used| used.on_host);
        self.line().counters.transfers.add(1);
        // SAFETY: the caller's contract, which lasts until the copy is done.
        self.push(uses.into(), move || unsafe { HostQueue.copy(to, from, bytes, direction) })
    }

    unsafe fn fill(&self, to: Address, value: u8, bytes: usize) -> Result<()> {
        let used = Use::of(to, true);
        let to = used.on_host;
        // SAFETY: as in `copy`.
        self.push(vec![used], move || unsafe { HostQueue.fill(to, value, bytes) })
    }

    fn mark(&self) -> Result<Box<dyn Marker>> {
        Ok(Box::new(self.end()))
    }

    fn wait(&self, marker: &dyn Marker) -> Result<()> {
        let Some(marker) = (marker as &dyn Any).downcast_ref::<MockMarker>() else { return marker.synchronize() };
        self.line().counters.waits.add(1);
        self.line().progress.lock().unwrap().waiting.push_back(Command::Wait(marker.clone()));
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.end().synchronize()?;
        self.line().progress.lock().unwrap().fault.take().map_or(Ok(()), Err)
    }

    fn handle(&self) -> Option<*mut c_void> {
        Some(self.line.as_ptr().cast_mut().cast())
    }
}

#[derive(Clone)]
struct MockMarker {
    line: Arc<Line>,
    /// How many commands come before it.
    count: usize,
}

impl Marker for MockMarker {
    fn is_reached(&self) -> Result<bool> {
        Ok(self.line.progress.lock().unwrap().done >= self.count)
    }

    fn synchronize(&self) -> Result<()> {
        let _running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        self.line.run_until(self.count);
        Ok(())
    }

    /// Each command takes a second.
    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration> {
        let earlier: &Self = (earlier as &dyn Any).downcast_ref().expect("a marker of this driver");
        Ok(Duration::from_secs((self.count - earlier.count) as u64))
    }
}

/// Each launch, with the device addresses that it uses.
struct MockGraph(Vec<(Work, Vec<Address>)>);

impl Graph for MockGraph {
    unsafe fn launch(&self, queue: &dyn Queue) -> Result<()> {
        let queue = MockQueue::of(queue);
        queue.line().counters.graph_launches.add(1);
        self.0.iter().cloned().try_for_each(|(work, addresses)| {
            queue.push(addresses.into_iter().map(|address| Use::of(address, true)).collect(), move || work())
        })
    }
}

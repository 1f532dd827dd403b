//! Timing, done the same way as in the peers' drivers.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::request::Request;

/// Few enough launches for a driver to queue them without waiting for the device.
const QUEUE_DEPTH: u32 = 128;

/// One turn at being timed.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    budget: Duration,
    /// Whether the clock stops once the work is queued, rather than once it is done.
    host_time: bool,
}

impl Stopwatch {
    /// Reads the next request. Any but `time` ends the turns at `case`.
    pub fn for_next_turn(case: &Request) -> Result<Option<Self>> {
        let Some(turn) = Request::read()?.filter(|request| request.command() == "time") else { return Ok(None) };
        Ok(Some(Self { budget: Duration::try_from_secs_f64(turn.get("budget")?)?, host_time: case.get("host_time")? }))
    }

    pub fn new(budget: Duration) -> Self {
        Self { budget, host_time: false }
    }

    pub fn halved(self) -> Self {
        Self { budget: self.budget / 2, ..self }
    }

    /// The median seconds of one call. Calls are batched so that neither the clock nor the `wait` for a device shows.
    /// A budget of zero asks for one call, with no warm-up.
    pub fn median<E>(
        self,
        mut call: impl FnMut() -> Result<(), E>,
        wait: impl Fn() -> Result<(), E>,
    ) -> Result<f64, E> {
        if self.budget.is_zero() {
            let start = Instant::now();
            call()?;
            wait()?;
            return Ok(start.elapsed().as_secs_f64());
        }
        let (warm_up, mut warm_up_calls) = (Instant::now(), 0);
        while warm_up_calls == 0 || warm_up.elapsed() < self.budget / 4 {
            call()?;
            wait()?;
            warm_up_calls += 1;
        }
        let batch = if self.host_time { QUEUE_DEPTH } else { (warm_up_calls / 8).max(1) };
        let (total, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < 3 || total.elapsed() < self.budget {
            let sample = Instant::now();
            for _ in 0..batch {
                call()?;
            }
            let queued = sample.elapsed();
            wait()?;
            samples.push(if self.host_time { queued } else { sample.elapsed() }.as_secs_f64() / f64::from(batch));
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[samples.len() / 2])
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::thread;

    use super::*;

    #[test]
    fn work_that_is_done_only_when_waited_for_is_counted() {
        let (cost, queued) = (Duration::from_millis(1), Cell::new(0));
        let call = || {
            queued.set(queued.get() + 1);
            Ok::<_, ()>(())
        };
        let wait = || {
            thread::sleep(cost * queued.take());
            Ok(())
        };
        let seconds = Stopwatch::new(4 * cost).median(call, wait).unwrap();
        assert!(seconds >= cost.as_secs_f64());
    }
}

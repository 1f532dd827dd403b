//! A line on the terminal that follows a solve, and is wiped afterwards.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);
const WIDTH: usize = 50;

pub struct Progress {
    is_wanted: bool,
    last_shown: Cell<Option<Instant>>,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_wanted: io::stderr().is_terminal(), last_shown: Cell::new(None) }
    }

    pub fn show(&self, iteration: usize, residual: f64) {
        if self.is_wanted && self.last_shown.get().is_none_or(|shown| shown.elapsed() >= INTERVAL) {
            overwrite(&format!("iteration {iteration}, residual {residual:.1e}"));
            self.last_shown.set(Some(Instant::now()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.last_shown.get().is_some() {
            overwrite("");
        }
    }
}

fn overwrite(line: &str) {
    _ = io::stderr().write_all(format!("{line:WIDTH$}\r").as_bytes());
}

//! A library under test, in a process of its own, spoken to as `bench/README.md` describes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::process;
use crate::record::PlanCost;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Prepared {
    pub declined: Option<String>,
    pub probes: Vec<f64>,
    pub setup_seconds: Option<f64>,
    /// The time of the call whose result is checked.
    pub first_seconds: Option<f64>,
    pub kernel: Option<String>,
    pub iterations: Option<usize>,
    pub plan: Option<PlanCost>,
}

#[derive(Deserialize)]
pub struct Timing {
    pub seconds: f64,
    pub eager_seconds: Option<f64>,
}

/// The process is paused between requests: an idle thread pool that spins would halve the next contestant's speed.
pub struct Contestant {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Contestant {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = process::spawn_tethered(command)?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).context("no pipes to the contestant")?;
        Ok(Self { child, requests, replies: BufReader::new(replies) })
    }

    pub fn ask<Reply: DeserializeOwned>(&mut self, request: &str) -> Result<Reply> {
        process::resume(&self.child);
        let mut reply = String::new();
        let received = writeln!(self.requests, "{request}").and_then(|()| self.replies.read_line(&mut reply));
        process::pause(&self.child);
        ensure!(received.is_ok_and(|bytes| bytes > 0), "the process ended without a reply");
        serde_json::from_str(&reply).with_context(|| format!("unexpected reply `{}`", reply.trim_end()))
    }

    pub fn prepare(&mut self, fields: &str) -> Result<Prepared> {
        // Writing 5 resets the peak of resident memory. Where that is refused, the peak covers earlier cases too.
        fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5").ok();
        self.ask(&format!("prepare {fields}"))
    }

    pub fn time(&mut self, budget_seconds: f64) -> Result<Timing> {
        self.ask(&format!("time budget={budget_seconds}"))
    }

    pub fn release(&mut self) -> Result<()> {
        self.ask("release").map(|IgnoredAny| ())
    }

    /// Peak resident memory since the case was sent.
    pub fn peak_bytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    }
}

impl Drop for Contestant {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

//! How a command ends.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use polykern::Device;
use serde::Serialize;

/// A command's result, for people and as JSON.
pub trait Report: fmt::Display + Serialize {
    /// Whether all that it checked was right.
    fn passed(&self) -> bool {
        true
    }

    fn print(&self, json: bool) -> Result<ExitCode> {
        let text = if json { serde_json::to_string(self)? } else { self.to_string() };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // A reader such as `head` closes the pipe when it has seen enough, which changes no verdict.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
            _ => Ok(if self.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        }
    }
}

/// An error in arguments that parse, but make no sense.
#[derive(Debug)]
pub struct BadUsage(pub String);

impl fmt::Display for BadUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadUsage {}

/// A device, as every report describes it.
#[derive(Serialize)]
pub struct DeviceSummary {
    place: String,
    name: String,
    instruction_set: String,
    compute_units: usize,
    memory_bytes: Option<u64>,
    #[serde(skip)]
    unit: &'static str,
}

impl From<&Device> for DeviceSummary {
    fn from(device: &Device) -> Self {
        let info = device.info();
        Self {
            place: device.to_string(),
            name: info.name.clone(),
            instruction_set: info.instruction_set.clone(),
            compute_units: info.compute_units,
            memory_bytes: info.memory,
            unit: if info.host_memory { "thread" } else { "compute unit" },
        }
    }
}

impl fmt::Display for DeviceSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, name, instruction_set, compute_units, memory_bytes, unit } = self;
        let plural = if *compute_units == 1 { "" } else { "s" };
        write!(f, "{place}  {name}, {instruction_set}, {compute_units} {unit}{plural}")?;
        memory_bytes.map_or(Ok(()), |bytes| write!(f, ", {:.1} GiB", bytes as f64 / f64::from(1 << 30)))
    }
}

//! `polykern check`.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use polykern::Device;
use polykern_conformance::Case;
use serde::Serialize;

use crate::DeviceOption;
use crate::report::{BadUsage, DeviceSummary, Report};

#[derive(clap::Args)]
pub struct Options {
    /// Run only the cases whose name contains this, such as matmul or rope/bf16.
    filter: Option<String>,
    #[command(flatten)]
    device: DeviceOption,
}

#[derive(Serialize)]
pub struct Tally {
    device: DeviceSummary,
    passed: usize,
    failed: usize,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    case: String,
    reason: String,
}

pub fn run(options: &Options) -> Result<Tally> {
    let (all, filter) = (polykern_conformance::cases(), options.filter.as_deref().unwrap_or_default());
    let chosen: Vec<&Case> = all.iter().filter(|case| case.name().contains(filter)).collect();
    if chosen.is_empty() {
        let mut families: Vec<&str> = all.iter().map(Case::family).collect();
        families.dedup();
        return Err(
            BadUsage(format!("no case's name contains {filter:?}; they start with {}", families.join(", "))).into()
        );
    }
    Ok(tally(&options.device.open()?, &chosen))
}

fn tally(device: &Device, cases: &[&Case]) -> Tally {
    let mut failures = Vec::new();
    for family in cases.chunk_by(|a, b| a.family() == b.family()) {
        _ = writeln!(io::stderr(), "checking {} ({})", family[0].family(), family.len());
        for case in family {
            if let Err(failure) = case.check(device) {
                failures.push(Failure { case: case.name().to_owned(), reason: failure.to_string() });
            }
        }
    }
    Tally { device: device.into(), passed: cases.len() - failures.len(), failed: failures.len(), failures }
}

impl Report for Tally {
    fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.device)?;
        self.failures.iter().try_for_each(|Failure { case, reason }| writeln!(f, "FAILED {case}: {reason}"))?;
        writeln!(f, "{} passed, {} failed", self.passed, self.failed)
    }
}

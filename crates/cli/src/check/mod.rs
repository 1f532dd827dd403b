//! `polykern check`.

mod selection;

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result};
use polykern::Device;
use polykern_conformance::Case;
use serde::Serialize;

use crate::DeviceOption;
use crate::report::{BadUsage, DeviceSummary, Report};
use selection::Selection;

#[derive(clap::Args)]
pub struct Options {
    /// Run only the cases whose name contains this, such as matmul or rope/bf16.
    filter: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// How many cases to run at once. Much of a first run on a GPU goes to compiling kernels, which this shares out.
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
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
    let (device, chosen) = (options.device.open()?, options.selection.of(&chosen));
    let failures = failures(&device, &chosen, options.jobs.get())?;
    Ok(Tally { device: (&device).into(), passed: chosen.len() - failures.len(), failed: failures.len(), failures })
}

/// In the order of the cases. Each case runs on a stream of its own, so one's bad index is never reported to another.
fn failures(device: &Device, cases: &[&Case], jobs: usize) -> Result<Vec<Failure>> {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<(usize, Failure)> {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.take_while(|&i| i < cases.len()).filter_map(|i| Some((i, check(device, cases, i)?))).collect()
    };
    let mut failures = thread::scope(|scope| {
        // If the system refuses a thread, the others take its cases.
        let others = (1..jobs.min(cases.len())).map_while(|_| thread::Builder::new().spawn_scoped(scope, work).ok());
        let others: Vec<_> = others.collect();
        others.into_iter().try_fold(work(), |mut failures, other| {
            other.join().map(|more| failures.extend(more)).ok().context("a job panicked").map(|()| failures)
        })
    })?;
    failures.sort_by_key(|&(i, _)| i);
    Ok(failures.into_iter().map(|(_, failure)| failure).collect())
}

fn check(device: &Device, cases: &[&Case], i: usize) -> Option<Failure> {
    let (case, family) = (cases[i], cases[i].family());
    if i == 0 || cases[i - 1].family() != family {
        let count = cases[i..].iter().take_while(|case| case.family() == family).count();
        _ = writeln!(io::stderr(), "checking {family} ({count})");
    }
    let failure = case.check(device).err()?;
    // The report comes only at the end, which a run that crashes or is cut short never reaches.
    _ = writeln!(io::stderr(), "failed {}", case.name());
    Some(Failure { case: case.name().to_owned(), reason: failure.to_string() })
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

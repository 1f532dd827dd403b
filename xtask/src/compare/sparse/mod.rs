//! Sparse linear algebra on the CPU. The GPU suite runs its own sparse cases through the same tasks.

pub mod case;
mod cases;
mod check;
mod lineup;
pub mod matrices;
mod reference;
pub mod task;

use anyhow::{Context, Result};

use super::Options;
use super::contest::Contest;
use super::entrant::Entrant;
use super::peers::Peers;
use super::results::Results;
use crate::record::{CostPerEntry, Record};
use case::Case;
use lineup::peers_for;
use matrices::{Store, real};

const TURN_SECONDS: f64 = 0.03;

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let mut cases = options.select(cases::all(options.seed), Case::name)?;
    if !real::folder().is_dir() {
        for case in cases.extract_if(.., |case| case.source.needs_files()) {
            eprintln!("{}: SKIPPED, since there is no {}", case.name(), real::folder().display());
        }
    }
    if cases.is_empty() {
        return Ok(());
    }
    let store = Store::new(&Peers::open(options)?.matrix_cache(), options.seed);
    let mut contest = Contest::start(cases.iter().flat_map(|case| peers_for(case, options)), TURN_SECONDS, options)?;
    for family in cases.chunk_by(|a, b| a.family == b.family) {
        // Measuring them takes a second, and would show in a profile.
        let bounded = !options.alone && family.iter().any(Case::streams_its_matrix);
        let ceilings = if bounded { contest.ask(Entrant::POLYKERN, "ceilings")? } else { None };
        for case in family {
            match &case.smaller {
                None => task::run(case, &store, &mut contest, &peers_for(case, options), ceilings, results)?,
                Some(smaller) => contest.run(case.blank_record(), results, |contest, _| {
                    scaling(&Case { source: *smaller, ..*case }, case, &store, contest)
                })?,
            }
        }
    }
    Ok(())
}

/// The record of the `large` case, with the costs per entry of both.
fn scaling(small: &Case, large: &Case, store: &Store, contest: &mut Contest) -> Result<Record> {
    let mut measure = |case| {
        contest.release()?;
        let task = task::Loaded::new(case, store, contest)?;
        let record = contest.measure(large.blank_record(), &task, &[])?;
        let per_entry = |cost: f64| cost / task.entries() as f64;
        let cost = CostPerEntry {
            entries: task.entries(),
            seconds: per_entry(record.seconds.with_context(|| record.error.clone().unwrap_or_default())?),
            setup_seconds: record.setup_seconds.map(per_entry),
            peak_bytes: record.peak_bytes.map(|bytes| per_entry(bytes as f64)),
        };
        anyhow::Ok((record, cost))
    };
    let ((_, small_cost), (record, large_cost)) = (measure(small)?, measure(large)?);
    Ok(Record { scaling: Some([small_cost, large_cost]), ..record })
}

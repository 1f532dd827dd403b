//! From the times of each round to printed records.

use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::Options;
use crate::record::{Conditions, PlanCost, Record};
use crate::report::terminal;

/// What one contestant did on one case.
#[derive(Default)]
pub struct Measurement {
    pub contestant: String,
    /// One time for each round.
    pub seconds: Vec<f64>,
    pub eager_seconds: Vec<f64>,
    pub setup_seconds: Option<f64>,
    pub first_seconds: Option<f64>,
    pub peak_bytes: Option<u64>,
    pub kernel: Option<String>,
    pub iterations: Option<usize>,
    pub plan: Option<PlanCost>,
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// Fills in our side of `record`, and that of the fastest peer.
pub fn against_best_peer(record: Record, ours: Result<Measurement>, peers: &[Measurement]) -> Result<Record> {
    let timed = || peers.iter().filter_map(|peer| Some((peer, median(&peer.seconds)?)));
    let (best, peer_seconds) = timed().min_by(|a, b| a.1.total_cmp(&b.1)).context("every peer declined")?;
    let mut record = with_ours(record, ours);
    record.peers = timed().map(|(peer, seconds)| (peer.contestant.clone(), seconds)).collect();
    record.peer = best.contestant.clone();
    record.peer_seconds = peer_seconds;
    record.peer_setup_seconds = best.setup_seconds;
    record.peer_peak_bytes = best.peak_bytes;
    record.peer_kernel = best.kernel.clone();
    record.peer_iterations = best.iterations;
    record.ratio = record.seconds.map(|seconds| peer_seconds / seconds);
    Ok(record)
}

/// Fills in our side of `record`.
pub fn with_ours(mut record: Record, ours: Result<Measurement>) -> Record {
    match ours {
        Ok(ours) => {
            record.seconds = median(&ours.seconds);
            record.eager_seconds = median(&ours.eager_seconds);
            record.setup_seconds = ours.setup_seconds;
            record.peak_bytes = ours.peak_bytes;
            record.kernel = ours.kernel;
            record.iterations = ours.iterations;
            record.plan = ours.plan;
        }
        Err(error) => record.error = Some(format!("{error:#}")),
    }
    record
}

/// Prints records as they arrive, and the table at the end.
pub struct Results {
    json: bool,
    conditions: Conditions,
    records: Vec<Record>,
}

impl Results {
    pub fn new(options: &Options) -> Self {
        let isa = options.isa.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        let conditions = Conditions {
            processor: processor(),
            threads: options.threads.get(),
            isa,
            seed: options.seed,
            devices: None,
        };
        Self { json: options.json, conditions, records: Vec::new() }
    }

    pub fn set_devices(&mut self, devices: String) {
        eprintln!("{devices}");
        self.conditions.devices = Some(devices);
    }

    /// Adds what `measure` makes of `blank`. If that fails there is no ratio, since one against the remaining peers
    /// could mislead, but the suite goes on.
    pub fn attempt(&mut self, blank: Record, measure: impl FnOnce(Record) -> Result<Record>) -> Result<()> {
        self.add(measure(blank.clone()).unwrap_or_else(|error| Record { error: Some(format!("{error:#}")), ..blank }))
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        let record = Record { conditions: self.conditions.clone(), ..record };
        eprintln!("{}", terminal::progress(&record));
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&record)?)?;
        }
        self.records.push(record);
        Ok(())
    }

    /// A missed target is a finding, but a case that Polykern declined or got wrong is a failure.
    pub fn finish(self) -> Result<()> {
        if !self.json && !self.records.is_empty() {
            write!(io::stdout(), "{}", terminal::table(&self.records))?;
        }
        let failed = self.records.iter().filter(|record| record.error.is_some()).count();
        ensure!(failed == 0, "{failed} of {} cases failed", self.records.len());
        Ok(())
    }
}

/// Virtual machines often hide the model's name, so the family and model numbers are given too.
fn processor() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |key: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.trim() == key).map_or("unknown", |(_, value)| value.trim())
    };
    format!("{} (family {}, model {})", field("model name"), field("cpu family"), field("model"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measurement(contestant: &str, seconds: &[f64]) -> Measurement {
        Measurement { contestant: contestant.to_owned(), seconds: seconds.to_vec(), ..Measurement::default() }
    }

    #[test]
    fn the_ratio_is_against_the_peer_with_the_best_median() {
        let peers = [measurement("lucky", &[1.0, 9.0, 9.0]), measurement("steady", &[5.0, 7.0])];
        let record = against_best_peer(Record::default(), Ok(measurement("polykern", &[3.0])), &peers).unwrap();
        assert_eq!((record.peer.as_str(), record.ratio), ("steady", Some(2.0)));
    }
}

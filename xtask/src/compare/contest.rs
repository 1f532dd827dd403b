//! All contestants hold a case at once and take short turns at it, because the speed of memory on a shared machine
//! drifts within minutes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::Options;
use super::contestant::{Contestant, Prepared};
use super::entrant::Entrant;
use super::results::{Measurement, Results, against_best_peer, with_ours};
use crate::record::Record;

/// A peer this many times slower than the best one in the first round takes no further turns.
const HOPELESS: f64 = 2.0;
/// The same for long calls, whose times vary less and cost more to repeat.
const HOPELESS_WHEN_LONG: f64 = 1.5;

/// A call that takes longer than this needs no warm-up but the call that was checked, so a turn is one call.
const LONG_SECONDS: f64 = 0.1;

/// A case whose inputs are in the contest's folder.
pub trait Task {
    /// The case as `key=value` words.
    fn fields(&self) -> String;

    /// Fails if the result of the entrant's first call is wrong.
    fn verify(&self, entrant: Entrant, prepared: &Prepared) -> Result<()>;
}

pub struct Contest<'a> {
    pub options: &'a Options,
    turn_seconds: f64,
    /// The working folder of the contestants, where they find the inputs.
    inputs: TempDir,
    running: BTreeMap<Entrant, (Command, Contestant)>,
}

impl<'a> Contest<'a> {
    /// Builds and starts Polykern and all `peers`, so that none of that work disturbs the timing.
    pub fn start(peers: impl IntoIterator<Item = Entrant>, turn_seconds: f64, options: &'a Options) -> Result<Self> {
        let (inputs, mut running) = (TempDir::new()?, BTreeMap::new());
        for entrant in [Entrant::POLYKERN].into_iter().chain(peers) {
            if let Entry::Vacant(place) = running.entry(entrant) {
                let mut command = entrant.command(options)?;
                let mut contestant = Contestant::start(command.current_dir(&inputs))?;
                contestant.release().with_context(|| format!("{entrant} did not start"))?;
                place.insert((command, contestant));
            }
        }
        Ok(Self { options, turn_seconds, inputs, running })
    }

    pub fn folder(&self) -> &Path {
        self.inputs.path()
    }

    pub fn contestant(&mut self, entrant: Entrant) -> Result<&mut Contestant> {
        Ok(&mut self.running.get_mut(&entrant).with_context(|| format!("{entrant} was not started"))?.1)
    }

    pub fn ask<Reply: DeserializeOwned>(&mut self, entrant: Entrant, request: &str) -> Result<Reply> {
        self.contestant(entrant)?.ask(request).with_context(|| format!("{entrant} did not answer `{request}`"))
    }

    /// Our process is replaced, so that neither a crash nor memory kept by the allocator reaches the next case. So is
    /// that of a peer that has died.
    pub fn release(&mut self) -> Result<()> {
        for (&entrant, (command, contestant)) in &mut self.running {
            if entrant == Entrant::POLYKERN || contestant.release().is_err() {
                *contestant = Contestant::start(command)?;
                contestant.release().with_context(|| format!("{entrant} did not start again"))?;
            }
        }
        Ok(())
    }

    /// Adds what `measure` makes of `blank` to `results`, and makes room for the next case.
    pub fn run(
        &mut self,
        blank: Record,
        results: &mut Results,
        measure: impl FnOnce(&mut Self, Record) -> Result<Record>,
    ) -> Result<()> {
        results.attempt(blank, |record| measure(self, record))?;
        self.release()
    }

    /// Times `task` beside `peers`. If only our side fails, the record still has the times of the peers.
    pub fn measure(&mut self, record: Record, task: &impl Task, peers: &[Entrant]) -> Result<Record> {
        let mut ours = match self.prepare(Entrant::POLYKERN, task) {
            Ok(prepared) => prepared.map_err(|reason| anyhow!("declined: {reason}")),
            Err(error) => Err(error),
        };
        let mut rivals = Vec::new();
        for &peer in peers {
            if let Ok(measurement) = self.prepare(peer, task).with_context(|| peer.to_string())? {
                rivals.push((peer, measurement));
            }
        }
        for _ in 0..self.options.rounds.get() {
            ours = ours.and_then(|mut ours| self.take_turn(Entrant::POLYKERN, &mut ours).map(|()| ours));
            let first_round = |measurement: &Measurement| measurement.seconds.first().copied().unwrap_or(0.0);
            let best = rivals.iter().map(|(_, rival)| first_round(rival)).fold(f64::INFINITY, f64::min);
            let limit = best * if best > LONG_SECONDS { HOPELESS_WHEN_LONG } else { HOPELESS };
            for (peer, rival) in rivals.iter_mut().filter(|(_, rival)| first_round(rival) <= limit) {
                self.take_turn(*peer, rival).with_context(|| peer.to_string())?;
            }
        }

        let rivals: Vec<Measurement> = rivals.into_iter().map(|(_, rival)| rival).collect();
        if peers.is_empty() { Ok(with_ours(record, ours)) } else { against_best_peer(record, ours, &rivals) }
    }

    /// Hands the case over and checks the result. The inner error is the reason why the entrant declined.
    fn prepare(&mut self, entrant: Entrant, task: &impl Task) -> Result<Result<Measurement, String>> {
        let fields = format!("{} threads={}", task.fields(), entrant.threads(self.options));
        let contestant = self.contestant(entrant)?;
        let prepared = contestant.prepare(&fields)?;
        if let Some(reason) = prepared.declined {
            return Ok(Err(reason));
        }
        task.verify(entrant, &prepared)?;
        Ok(Ok(Measurement {
            contestant: entrant.to_string(),
            setup_seconds: prepared.setup_seconds,
            first_seconds: prepared.first_seconds,
            kernel: prepared.kernel,
            iterations: prepared.iterations,
            plan: prepared.plan,
            peak_bytes: contestant.peak_bytes(),
            ..Measurement::default()
        }))
    }

    pub fn take_turn(&mut self, entrant: Entrant, measurement: &mut Measurement) -> Result<()> {
        let budget = if measurement.first_seconds > Some(LONG_SECONDS) { 0.0 } else { self.turn_seconds };
        let timing = self.contestant(entrant)?.time(budget)?;
        measurement.seconds.push(timing.seconds);
        measurement.eager_seconds.extend(timing.eager_seconds);
        Ok(())
    }
}

//! All contestants hold a case at once and take short turns at it, because the speed of memory on a shared machine
//! drifts within minutes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::case::Case;
use super::check::SpotCheck;
use super::inputs::Inputs;
use super::lineup::Entrant;
use super::work::{Ceilings, Work};
use crate::compare::Options;
use crate::compare::contestant::Contestant;
use crate::compare::random::Random;
use crate::compare::results::{Measurement, Results, against_best_peer};
use crate::record::Record;

/// A peer this many times slower than the best one in the first round takes no further turns.
const HOPELESS: f64 = 2.0;

pub struct Contest<'a> {
    options: &'a Options,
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

    /// Times `case` beside `peers`, and adds its record to `results`.
    pub fn run(
        &mut self,
        case: &Case,
        peers: &[Entrant],
        ceilings: Option<Ceilings>,
        results: &mut Results,
    ) -> Result<()> {
        let blank = Record::new(case.name(), case.family.name, case.family.target);
        results.attempt(blank, |record| self.measure(record, case, peers, ceilings))?;
        self.release()
    }

    /// If only our side fails, the record still has the times of the peers.
    fn measure(
        &mut self,
        record: Record,
        case: &Case,
        peers: &[Entrant],
        ceilings: Option<Ceilings>,
    ) -> Result<Record> {
        let mut random = Random::new(self.options.seed, &case.name());
        let inputs = Inputs::draw(case, &mut random);
        inputs.write(self.inputs.path())?;
        let check = SpotCheck::new(case, &inputs, &mut random);

        let mut ours = match self.prepare(Entrant::POLYKERN, case, &check) {
            Ok(prepared) => prepared.map_err(|reason| anyhow!("declined: {reason}")),
            Err(error) => Err(error),
        };
        let mut rivals = Vec::new();
        for &peer in peers {
            if let Ok(measurement) = self.prepare(peer, case, &check).with_context(|| peer.to_string())? {
                rivals.push((peer, measurement));
            }
        }
        for _ in 0..self.options.rounds.get() {
            ours = ours.and_then(|mut ours| self.take_turn(Entrant::POLYKERN, &mut ours).map(|()| ours));
            let first_round = |measurement: &Measurement| measurement.seconds.first().copied().unwrap_or(0.0);
            let best = rivals.iter().map(|(_, rival)| first_round(rival)).fold(f64::INFINITY, f64::min);
            for (peer, rival) in rivals.iter_mut().filter(|(_, rival)| first_round(rival) <= HOPELESS * best) {
                self.take_turn(*peer, rival).with_context(|| peer.to_string())?;
            }
        }

        let rivals: Vec<Measurement> = rivals.into_iter().map(|(_, rival)| rival).collect();
        let mut record = against_best_peer(record, ours, &rivals)?;
        if let Some((ceiling, least_seconds)) = ceilings.and_then(|limits| Work::of(case).least_seconds(&limits)) {
            record.ceiling = Some(ceiling);
            record.share = record.seconds.map(|seconds| least_seconds / seconds);
        }
        Ok(record)
    }

    /// Hands the case over and checks the result. The inner error is the reason why the entrant declined.
    fn prepare(&mut self, entrant: Entrant, case: &Case, check: &SpotCheck) -> Result<Result<Measurement, String>> {
        let fields = format!("{} threads={} probes={}", case.fields(), entrant.threads(self.options), check.indices());
        let contestant = self.contestant(entrant)?;
        let prepared = contestant.prepare(&fields)?;
        if let Some(reason) = prepared.declined {
            return Ok(Err(reason));
        }
        if entrant != Entrant::CUDA_DRIVER {
            check.verify(&prepared.probes)?;
        }
        Ok(Ok(Measurement {
            contestant: entrant.to_string(),
            setup_seconds: prepared.setup_seconds,
            kernel: prepared.kernel,
            peak_bytes: contestant.peak_bytes(),
            ..Measurement::default()
        }))
    }

    pub fn take_turn(&mut self, entrant: Entrant, measurement: &mut Measurement) -> Result<()> {
        let budget = self.turn_seconds;
        let timing = self.contestant(entrant)?.time(budget)?;
        measurement.seconds.push(timing.seconds);
        measurement.eager_seconds.extend(timing.eager_seconds);
        Ok(())
    }
}

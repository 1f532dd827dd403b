//! Dense operators. All contestants hold a case at once and take short turns at it, because the speed of memory on a
//! shared machine drifts within minutes.

mod case;
mod cases;
mod check;
mod inputs;
mod lineup;
mod reference;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use super::Options;
use super::contestant::Contestant;
use super::peers::Peers;
use super::random::Random;
use super::results::{Measurement, Results, against_best_peer};
use crate::record::Record;
use case::Case;
use check::SpotCheck;
use inputs::Inputs;
use lineup::Entrant;
use work::{Ceilings, Work};

const TURN_SECONDS: f64 = 0.03;
/// A peer this many times slower than the best one in the first round takes no further turns.
const HOPELESS: f64 = 2.0;

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let cases = options.select(cases::all(options.seed), Case::name)?;
    if cases.is_empty() {
        return Ok(());
    }
    let mut contest = Contest::start(&cases, options)?;
    for family in cases.chunk_by(|a, b| a.family == b.family) {
        // Measuring them takes a second, which a filtered run would feel.
        let bounded = family.iter().any(|case| Work::of(case).has_ceiling());
        let ceilings = if bounded { contest.ceilings()? } else { None };
        for case in family {
            results.add(contest.measure(case, ceilings).with_context(|| case.name())?)?;
        }
    }
    Ok(())
}

struct Contest<'a> {
    options: &'a Options,
    /// The working folder of the contestants, where they find the inputs.
    inputs: TempDir,
    running: BTreeMap<Entrant, Contestant>,
    polykern: Command,
}

impl<'a> Contest<'a> {
    /// Builds and starts everything that `cases` need, so that none of that work disturbs the timing.
    fn start(cases: &[Case], options: &'a Options) -> Result<Self> {
        let (peers, inputs) = (Peers::open(options)?, TempDir::new()?);
        let mut polykern = Entrant::POLYKERN.command(&peers, options)?;
        let mut running = BTreeMap::from([(Entrant::POLYKERN, Contestant::start(polykern.current_dir(&inputs))?)]);
        for peer in cases.iter().flat_map(|case| lineup::peers_for(case, options)).collect::<BTreeSet<_>>() {
            let mut contestant = Contestant::start(peer.command(&peers, options)?.current_dir(&inputs))?;
            contestant.release().with_context(|| format!("{peer} did not start"))?;
            running.insert(peer, contestant);
        }
        Ok(Self { options, inputs, running, polykern })
    }

    fn contestant(&mut self, entrant: Entrant) -> Result<&mut Contestant> {
        self.running.get_mut(&entrant).with_context(|| format!("{entrant} was not started"))
    }

    /// Our process is replaced, so that neither a crash nor memory kept by the allocator reaches the next case.
    fn release(&mut self) -> Result<()> {
        self.running.insert(Entrant::POLYKERN, Contestant::start(&mut self.polykern)?);
        self.running.values_mut().try_for_each(Contestant::release)
    }

    fn ceilings(&mut self) -> Result<Option<Ceilings>> {
        self.contestant(Entrant::POLYKERN)?.ask("ceilings").context("cannot measure the ceilings")
    }

    /// A failure of ours goes into the record, and the suite goes on. A failure of a peer ends it, since a ratio
    /// against the remaining peers could mislead.
    fn measure(&mut self, case: &Case, ceilings: Option<Ceilings>) -> Result<Record> {
        let mut random = Random::new(self.options.seed, &case.name());
        let inputs = Inputs::draw(case, &mut random);
        inputs.write(self.inputs.path())?;
        let check = SpotCheck::new(case, &inputs, &mut random);

        let mut ours = match self.prepare(Entrant::POLYKERN, case, &check) {
            Ok(prepared) => prepared.map_err(|reason| anyhow!("declined: {reason}")),
            Err(error) => Err(error),
        };
        let mut rivals = Vec::new();
        for peer in lineup::peers_for(case, self.options) {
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
        self.release()?;

        let (family, target) = (case.family.name.to_owned(), case.family.target);
        let record = Record { case: case.name(), family, target, ..Record::default() };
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
        check.verify(&prepared.probes)?;
        Ok(Ok(Measurement {
            contestant: entrant.to_string(),
            setup_seconds: prepared.setup_seconds,
            kernel: prepared.kernel,
            peak_bytes: contestant.peak_bytes(),
            ..Measurement::default()
        }))
    }

    fn take_turn(&mut self, entrant: Entrant, measurement: &mut Measurement) -> Result<()> {
        let timing = self.contestant(entrant)?.time(TURN_SECONDS)?;
        measurement.seconds.push(timing.seconds);
        measurement.eager_seconds.extend(timing.eager_seconds);
        Ok(())
    }
}

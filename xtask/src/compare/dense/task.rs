//! One dense case in a contest.

use anyhow::Result;

use super::case::Case;
use super::check::SpotCheck;
use super::inputs::Inputs;
use super::work::{Ceilings, Work};
use crate::compare::contest::{Contest, Task};
use crate::compare::contestant::Prepared;
use crate::compare::entrant::Entrant;
use crate::compare::random::Random;
use crate::compare::results::Results;
use crate::record::Record;

struct Checked<'a> {
    case: &'a Case,
    check: SpotCheck,
}

impl Task for Checked<'_> {
    fn fields(&self) -> String {
        format!("{} probes={}", self.case.fields(), self.check.indices())
    }

    fn verify(&self, entrant: Entrant, prepared: &Prepared) -> Result<()> {
        if entrant == Entrant::CUDA_DRIVER { Ok(()) } else { self.check.verify(&prepared.probes) }
    }
}

/// Times `case` beside `peers`, and adds its record to `results`.
pub fn run(
    case: &Case,
    contest: &mut Contest,
    peers: &[Entrant],
    ceilings: Option<Ceilings>,
    results: &mut Results,
) -> Result<()> {
    contest.run(Record::new(case.name(), case.family.name, case.family.target), results, |contest, record| {
        let mut random = Random::new(contest.options.seed, &case.name());
        let inputs = Inputs::draw(case, &mut random);
        inputs.write(contest.folder())?;
        let task = Checked { case, check: SpotCheck::new(case, &inputs, &mut random) };
        let least = ceilings.and_then(|limits| Work::of(case).least_seconds(&limits));
        Ok(contest.measure(record, &task, peers)?.bounded_by(least))
    })
}

//! Dense operators on the CPU. The GPU suite runs its own cases through the same contest.

pub mod case;
pub mod cases;
mod check;
pub mod inputs;
mod lineup;
mod reference;
pub mod task;
pub mod work;

use anyhow::Result;

use super::Options;
use super::contest::Contest;
use super::entrant::Entrant;
use super::results::Results;
use case::Case;
use lineup::peers_for;
use work::Work;

const TURN_SECONDS: f64 = 0.03;

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let cases = options.select(cases::all(options.seed), Case::name)?;
    if cases.is_empty() {
        return Ok(());
    }
    let mut contest = Contest::start(cases.iter().flat_map(|case| peers_for(case, options)), TURN_SECONDS, options)?;
    for family in cases.chunk_by(|a, b| a.family == b.family) {
        // Measuring them takes a second, which a filtered run would feel.
        let bounded = family.iter().any(|case| Work::of(case).has_ceiling());
        let ceilings = if bounded { contest.ask(Entrant::POLYKERN, "ceilings")? } else { None };
        family
            .iter()
            .try_for_each(|case| task::run(case, &mut contest, &peers_for(case, options), ceilings, results))?;
    }
    Ok(())
}

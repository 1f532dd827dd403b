//! One replayed decode step at batch 1. Our side is the `generate` example, so what is timed is what users run.

use anyhow::{Context, Result, ensure};

use super::checkpoint::{LETTERS, Shape};
use crate::compare::contest::Contest;
use crate::compare::entrant::Entrant;
use crate::compare::models::{DECODE_STEPS, Engine};
use crate::compare::random::Random;
use crate::compare::results::{Measurement, Results, against_best_peer};
use crate::compare::{Options, peers};
use crate::record::{Record, Target};

const FAMILY: &str = "decode-step";
const TARGET: Target = Target::OverPytorch { eager: 2.0, graphs: Some(1.2) };

/// How far below PyTorch's best logit a chosen token may be, in standard deviations of the logits. Rounding in bf16
/// can swap the best few, while a token picked by a wrong computation is three or four below.
const TOLERANCE: f64 = 0.25;

pub fn name(shape: &Shape) -> String {
    format!("{FAMILY}/{}-bf16-after-{}", shape.name, shape.prompt_tokens)
}

pub fn run(
    shape: &Shape,
    contest: &mut Contest,
    peers: &[Entrant],
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    results.attempt(Record::new(name(shape), FAMILY, TARGET), |record| measure(record, shape, contest, peers, options))
}

fn measure(
    record: Record,
    shape: &Shape,
    contest: &mut Contest,
    peers: &[Entrant],
    options: &Options,
) -> Result<Record> {
    let mut random = Random::new(options.seed, FAMILY);
    shape.write(contest.folder(), &mut random).context("cannot write the model")?;
    let prompt: String = (0..shape.prompt_tokens).map(|_| random.pick(&LETTERS)).collect();
    let mut generate = peers::polykern("polykern-examples", "generate", options)?;
    generate.arg("--model").arg(contest.folder()).args(["--tokens", &(DECODE_STEPS + 1).to_string()]);
    generate.args(["--warm-up", "--greedy", "--raw", "--ignore-eos", "--json", &prompt]);
    let mut ours = Engine::new("polykern", generate);

    // Rounding soon sends two engines down different paths, so the peers follow our tokens and judge each of them.
    ours.run()?;
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let fields = format!("op=decoder prompt={} generated={}", list(&ours.runs[0].prompt_ids), list(&ours.runs[0].ids));
    let mut rivals = Vec::new();
    for &peer in peers {
        let shortfalls = contest.contestant(peer)?.prepare(&fields).and_then(|prepared| verify(&prepared.probes));
        shortfalls.with_context(|| peer.to_string())?;
        rivals.push(Measurement { contestant: peer.to_string(), ..Measurement::default() });
    }

    for round in 0..options.rounds.get() {
        if round > 0 {
            ours.run()?;
            ensure!(ours.runs[round].ids == ours.runs[0].ids, "wrong result: two runs gave different tokens");
        }
        for (&peer, rival) in peers.iter().zip(&mut rivals) {
            contest.take_turn(peer, rival).with_context(|| peer.to_string())?;
        }
    }
    against_best_peer(record, Ok(ours.measurement(|run| run.decode_tokens_per_s.recip())), &rivals)
}

/// There is a shortfall for each of our tokens, and then one for the token of the peer's own timed step.
fn verify(shortfalls: &[f64]) -> Result<()> {
    let (own, ours) = shortfalls.split_last().context("no token was judged")?;
    ensure!(*own <= TOLERANCE, "its decode step disagrees with its own pass over the whole sequence");
    for (index, shortfall) in ours.iter().enumerate() {
        ensure!(*shortfall <= TOLERANCE, "wrong result: our token {index} is {shortfall:.2} deviations below the best");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tokens_near_the_best_pass() {
        assert!(verify(&[0.0, 0.1, 0.0]).is_ok());
        for shortfalls in [&[0.0, 3.0, 0.0][..], &[0.0, 3.0], &[f64::NAN, 0.0], &[]] {
            assert!(verify(shortfalls).is_err(), "{shortfalls:?}");
        }
    }
}

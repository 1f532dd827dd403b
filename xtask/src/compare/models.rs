//! A whole language model: prefill of a prompt, then decoding after it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::peers::{self, MODEL, Peers};
use super::random::Random;
use super::results::{Measurement, Results, against_best_peer};
use super::{Options, process};
use crate::record::{Record, Target};

const PROMPT_TOKENS: usize = 512;
pub const DECODE_STEPS: usize = 64;

/// Each is one token of the model, with a space before it or without.
const WORDS: [&str; 12] = ["the", "water", "and", "light", "of", "time", "in", "work", "to", "day", "is", "house"];

/// The object that `generate --json` prints. The peers' drivers print the same.
#[derive(Deserialize)]
pub struct Generation {
    /// Absent from an engine that is given ids instead of text.
    #[serde(default)]
    pub prompt_ids: Vec<u32>,
    pub ids: Vec<u32>,
    prefill_tokens_per_s: f64,
    pub decode_tokens_per_s: f64,
}

struct Phase {
    family: &'static str,
    name: &'static str,
    target_ratio: f64,
    seconds: fn(&Generation) -> f64,
}

const PHASES: [Phase; 2] = [
    Phase {
        family: "model-prefill",
        name: "smollm2-135m-bf16-512",
        target_ratio: 1.4,
        seconds: |run| PROMPT_TOKENS as f64 / run.prefill_tokens_per_s,
    },
    Phase {
        family: "model-decode",
        name: "smollm2-135m-bf16-64-after-512",
        target_ratio: 1.2,
        seconds: |run| DECODE_STEPS as f64 / run.decode_tokens_per_s,
    },
];

impl Phase {
    fn case(&self) -> String {
        format!("{}/{}", self.family, self.name)
    }
}

/// A program that prints a [`Generation`] of one token more than [`DECODE_STEPS`].
pub struct Engine {
    name: &'static str,
    command: Command,
    pub runs: Vec<Generation>,
    peak_bytes: u64,
}

impl Engine {
    pub fn new(name: &'static str, command: Command) -> Self {
        Self { name, command, runs: Vec::new(), peak_bytes: 0 }
    }

    pub fn run(&mut self) -> Result<()> {
        let finished = process::measure(&mut self.command)?;
        let run: Generation = serde_json::from_str(&finished.stdout).with_context(|| self.name)?;
        ensure!(run.ids.len() == DECODE_STEPS + 1, "{} generated {} tokens", self.name, run.ids.len());
        let (prefill, decode) = (run.prefill_tokens_per_s, run.decode_tokens_per_s);
        eprintln!("{}: prefill {prefill:.0} tokens/s, decode {decode:.1} tokens/s", self.name);
        self.runs.push(run);
        self.peak_bytes = self.peak_bytes.max(finished.peak_bytes);
        Ok(())
    }

    pub fn measurement(&self, seconds: fn(&Generation) -> f64) -> Measurement {
        Measurement {
            contestant: self.name.to_owned(),
            seconds: self.runs.iter().map(seconds).collect(),
            peak_bytes: Some(self.peak_bytes),
            ..Measurement::default()
        }
    }
}

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let phases = options.select(PHASES, Phase::case)?;
    if phases.is_empty() {
        return Ok(());
    }
    let prompt = prompt(options.seed);
    // Prefill yields the first token.
    let tokens = (DECODE_STEPS + 1).to_string();
    let common = ["--model", MODEL, "--weights", "bf16", "--warm-up", "--tokens", &tokens];
    let mut generate = peers::polykern("polykern-examples", "generate", options)?;
    generate.args(common).args(["--greedy", "--raw", "--ignore-eos", "--json", &prompt]);
    let mut ours = Engine::new("polykern", generate);

    // This first run is not counted. It may download the model, and it gives llama.cpp the ids of the prompt.
    ours.run()?;
    let prompt_ids = ours.runs.remove(0).prompt_ids;
    ours.peak_bytes = 0;
    ensure!(prompt_ids.len() == PROMPT_TOKENS, "the prompt has {} tokens, not {PROMPT_TOKENS}", prompt_ids.len());

    let (peers, threads) = (Peers::open(options)?, options.threads.get());
    let llama = |attention: &str| -> Result<Command> {
        let mut command = peers.llama_driver("models_llama.cpp", threads)?;
        command.arg(peers.gguf_model()?).args([&threads.to_string(), attention, &tokens]);
        command.args(prompt_ids.iter().map(u32::to_string));
        Ok(command)
    };
    let mut transformers = peers.python_driver("models_transformers.py", threads)?;
    transformers.args(common).arg(&prompt);
    let mut rivals = [
        Engine::new("llama.cpp-flash", llama("flash")?),
        Engine::new("llama.cpp", llama("plain")?),
        Engine::new("transformers", transformers),
    ];

    for _ in 0..options.rounds.get() {
        ours.run()?;
        rivals.iter_mut().try_for_each(Engine::run)?;
    }
    for rival in &rivals {
        // Rounding in bf16 soon sends engines down different paths, so only the first token is compared.
        let (our_token, their_token) = (ours.runs[0].ids[0], rival.runs[0].ids[0]);
        ensure!(our_token == their_token, "our first token is {our_token}, that of {} is {their_token}", rival.name);
    }
    for phase in phases {
        let target = Target::Ratio { ratio: phase.target_ratio };
        let record = Record::new(phase.case(), phase.family, target);
        let measurements = rivals.each_ref().map(|rival| rival.measurement(phase.seconds));
        results.add(against_best_peer(record, Ok(ours.measurement(phase.seconds)), &measurements)?)?;
    }
    Ok(())
}

/// A random phrase, repeated. The token that follows is then beyond doubt, whatever an engine's rounding.
fn prompt(seed: u64) -> String {
    let mut random = Random::new(seed, "prompt");
    let phrase: Vec<&str> = (0..23).map(|_| random.pick(&WORDS)).collect();
    phrase.into_iter().cycle().take(PROMPT_TOKENS).collect::<Vec<_>>().join(" ")
}

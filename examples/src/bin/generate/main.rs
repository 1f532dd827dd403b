//! Generates text with a Llama, Mistral, Qwen2 or Qwen3 model.
//!
//! ```sh
//! cargo run --release -p polykern-examples --bin generate -- "Why is the sky blue?"
//! ```
//!
//! Polykern is at work in `model` (packing), `forward` (the operators) and `generator` (recording and replay).

mod config;
mod forward;
mod generator;
mod model;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser};
use polykern::{DType, Device, ErrorKind, Place, Sampler, Sampling};
use polykern_examples::{Checkpoint, ModelFiles};
use serde::Serialize;

use config::Config;
use generator::Generator;
use model::Model;
use text::Text;

/// Generates text with a Llama, Mistral, Qwen2 or Qwen3 model.
#[derive(Parser)]
#[command(name = "generate", version, allow_negative_numbers = true)]
struct Options {
    /// A folder with config.json, tokenizer.json and safetensors weights, or OWNER/MODEL on the Hugging Face hub.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Where to compute, such as cpu or cpu:1 [default: the best device].
    #[arg(long)]
    device: Option<Place>,
    /// The type of the weights and the key-value cache [default: the checkpoint's].
    #[arg(long, value_name = "TYPE")]
    #[arg(value_parser = PossibleValuesParser::new(["f32", "bf16", "f16"]).try_map(|name| name.parse::<DType>()))]
    weights: Option<DType>,
    /// The most tokens to generate.
    #[arg(long, value_name = "N", default_value_t = 256)]
    tokens: usize,
    /// Always take the likeliest token.
    #[arg(long, conflicts_with = "temperature")]
    greedy: bool,
    /// What logits are divided by.
    #[arg(long, value_name = "T", default_value_t = 0.7)]
    temperature: f32,
    /// Draw only from this many of the likeliest tokens; 0 allows all.
    #[arg(long, value_name = "K", default_value_t = 40)]
    top_k: u32,
    /// Of those, draw only from the likeliest that hold this share of the probability.
    #[arg(long, value_name = "P", default_value_t = 0.9)]
    top_p: f32,
    /// The same seed gives the same text.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Continue the prompt as it is, without the model's chat template.
    #[arg(long)]
    raw: bool,
    /// Go on past the token that ends a reply.
    #[arg(long)]
    ignore_eos: bool,
    /// Run the prompt once before timing it.
    #[arg(long)]
    warm_up: bool,
    /// Print one JSON object at the end instead of streaming the text.
    #[arg(long)]
    json: bool,
    /// What to reply to, or with --raw to continue.
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    prompt: String,
}

#[derive(Serialize)]
struct Report<'a> {
    prompt_ids: &'a [u32],
    /// The new tokens, with the one that ended the reply.
    ids: &'a [u32],
    text: String,
    /// The prefill includes drawing the first new token.
    prefill_tokens_per_s: f64,
    /// Of the tokens after the first; 0 if there were none.
    decode_tokens_per_s: f64,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        // A reader such as `head` closes the pipe when it has seen enough.
        Err(error) if error.downcast_ref::<io::Error>().is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(options: &Options) -> Result<()> {
    let device = options.device.as_ref().map_or_else(Device::best, Device::at)?;
    let sampler = sampler(options, &device)?;

    // Whatever can be wrong with the configuration or the prompt is found before the weights are downloaded.
    let files = ModelFiles::open(&options.model)?;
    let config = Config::load(&files)?;
    let mut text = Text::load(&files)?;
    let prompt = if options.raw { &options.prompt } else { &text::apply_chat_template(&files, &options.prompt)? };
    let prompt_ids = text.encode(prompt, options.raw)?;
    let limit = options.tokens.min(room_after(&prompt_ids, &config)?);
    let end_ids = if options.ignore_eos { Vec::new() } else { text::end_ids(&files)? };

    let model = Model::load(config, Checkpoint::open(&files, &device)?, &device, options.weights)?;
    let mut generator = Generator::new(&model, &device, sampler, &prompt_ids, limit.max(1))?;
    if options.warm_up {
        generator.prefill()?;
        generator.decode()?;
    }

    let mut stdout = io::stdout().lock();
    let (mut prefill_time, mut decode_time) = (Duration::ZERO, Duration::ZERO);
    let first = timed(&mut prefill_time, || generator.prefill())?;
    let mut ids = Vec::new();
    let ended = |ids: &[u32]| ids.last().is_some_and(|id| end_ids.contains(id));
    while ids.len() < limit && !ended(&ids) {
        let id = if ids.is_empty() { first } else { timed(&mut decode_time, || generator.decode())? };
        ids.push(id);
        if !options.json {
            stdout.write_all(text.stream(id).as_bytes())?;
            stdout.flush()?;
        }
    }

    let decoded = ids.len().saturating_sub(1);
    let report = Report {
        prompt_ids: &prompt_ids,
        ids: &ids,
        text: text.decode(&ids)?,
        prefill_tokens_per_s: prompt_ids.len() as f64 / prefill_time.as_secs_f64(),
        decode_tokens_per_s: if decoded == 0 { 0.0 } else { decoded as f64 / decode_time.as_secs_f64() },
    };
    if options.json {
        writeln!(stdout, "{}", serde_json::to_string(&report)?)?;
    } else {
        writeln!(stdout)?;
        let Report { prefill_tokens_per_s: prefill, decode_tokens_per_s: decode, .. } = report;
        let (old, new, dtype) = (prompt_ids.len(), ids.len(), model.dtype());
        note(format_args!("{device}, {dtype}: {old} prompt tokens at {prefill:.0}/s, {new} new at {decode:.1}/s"));
    }
    if ids.len() < options.tokens && !ended(&ids) {
        note(format_args!("stopped early: the model's context of {} tokens is full", model.config.context));
    }
    Ok(())
}

/// The library judges the settings. Those that it refuses are bad usage.
fn sampler(options: &Options, device: &Device) -> Result<Sampler> {
    let Options { temperature, top_k, top_p, seed, .. } = *options;
    let sampling = Sampling { temperature: if options.greedy { 0.0 } else { temperature }, top_k, top_p, seed };
    match Sampler::new(device, &[sampling]) {
        Err(error) if error.kind() == ErrorKind::Argument => {
            Options::command().error(clap::error::ErrorKind::ValueValidation, error).exit()
        }
        sampler => Ok(sampler?),
    }
}

/// How many tokens fit after the prompt, if the model can take it at all.
fn room_after(prompt_ids: &[u32], config: &Config) -> Result<usize> {
    let (len, Config { context, vocabulary, .. }) = (prompt_ids.len(), config);
    let highest = prompt_ids.iter().max().context("the prompt has no tokens")?;
    ensure!((*highest as usize) < *vocabulary, "the tokeniser gave id {highest}, but vocab_size is {vocabulary}");
    ensure!(len < *context, "the prompt has {len} tokens, which leaves no room in the model's context of {context}");
    Ok(context - len)
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

/// Unlike `eprintln!`, this does not panic if standard error is closed.
fn note(message: std::fmt::Arguments) {
    _ = writeln!(io::stderr(), "{message}");
}

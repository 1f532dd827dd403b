//! Runs `generate` on tiny models that the tests write themselves. Nothing here needs a network.

mod architectures;
mod bad_input;
mod plain;
mod replies;
mod tiny;

use std::path::Path;
use std::process::Command;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Report {
    prompt_ids: Vec<u32>,
    ids: Vec<u32>,
    text: String,
    prefill_tokens_per_s: f64,
    decode_tokens_per_s: f64,
}

fn generate(model: &impl AsRef<Path>, flags: &str, prompt: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_generate"));
    command.env("HF_HUB_OFFLINE", "1").arg("--model").arg(model.as_ref()).args(flags.split_whitespace()).arg(prompt);
    command
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(model: &impl AsRef<Path>, flags: &str, prompt: &str) -> Report {
    serde_json::from_str(&stdout(generate(model, flags, prompt).arg("--json"))).unwrap()
}

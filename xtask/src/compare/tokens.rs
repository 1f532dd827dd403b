//! Checks that greedy generation in f32 gives the same tokens as transformers.

use anyhow::{Result, ensure};
use serde_json::json;

use super::models::Generation;
use super::peers::{self, MODEL, Peers};
use super::{Options, process};

const TOKENS: &str = "64";

const PROMPTS: [(&str, &str); 5] = [
    ("tokens/fact", "The capital of France is"),
    ("tokens/story", "Once upon a time, in a village at the edge of a great forest,"),
    ("tokens/code", "def binary_search(items, target):\n    low, high = 0, len(items) - 1\n"),
    ("tokens/arithmetic", "A train covers 180 km in 2.5 hours. To find its average speed, we"),
    ("tokens/accents", "The café's menu listed crème brûlée, jalapeño soup and 寿司, so"),
];

pub fn run(options: &Options) -> Result<()> {
    let prompts = options.select(PROMPTS, |(case, _)| (*case).to_owned())?;
    if prompts.is_empty() {
        return Ok(());
    }
    let common = ["--model", MODEL, "--weights", "f32", "--tokens", TOKENS];
    let mut transformers = Peers::open(options)?.python_driver("models_transformers.py", options.threads.get())?;
    let expected = process::measure(transformers.args(common).args(prompts.iter().map(|(_, prompt)| prompt)))?.stdout;
    ensure!(expected.lines().count() == prompts.len(), "transformers did not answer every prompt");

    let mut failed = 0;
    for ((case, prompt), expected) in prompts.iter().zip(expected.lines()) {
        let mut generate = peers::polykern("polykern-examples", "generate", options)?;
        generate.args(common).args(["--greedy", "--raw", "--ignore-eos", "--json", prompt]);
        let ours: Generation = serde_json::from_str(&process::measure(&mut generate)?.stdout)?;
        let expected: Generation = serde_json::from_str(expected)?;
        let error = first_difference("prompt", &ours.prompt_ids, &expected.prompt_ids)
            .or_else(|| first_difference("generated", &ours.ids, &expected.ids));
        failed += usize::from(error.is_some());
        if options.json {
            println!("{}", json!({ "case": case, "peer": "transformers", "error": error }));
        } else {
            println!("{case}: {}", error.unwrap_or_else(|| format!("the same {TOKENS} tokens")));
        }
    }
    ensure!(failed == 0, "{failed} of {} prompts differ from transformers", prompts.len());
    Ok(())
}

fn first_difference(part: &str, ours: &[u32], expected: &[u32]) -> Option<String> {
    let index = (0..ours.len().max(expected.len())).find(|&index| ours.get(index) != expected.get(index))?;
    let show = |ids: &[u32]| ids.get(index).map_or_else(|| "nothing".to_owned(), u32::to_string);
    Some(format!("{part} token {index} is {}, where transformers has {}", show(ours), show(expected)))
}

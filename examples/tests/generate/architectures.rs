//! Greedy tokens against those of the plain forward pass.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use safetensors::Dtype;
use serde_json::json;

use crate::tiny::Tiny;
use crate::{plain, report};

const PROMPT: &str = "The quick brown fox";
const F32_TOLERANCE: f64 = 1e-3;

fn frequencies(model: &Tiny, base: f64) -> Vec<f64> {
    let pairs = model.head_width() / 2;
    (0..pairs).map(|pair| 1.0 / base.powf(pair as f64 / pairs as f64)).collect()
}

/// The furthest that a generated token's true logit lies below the highest. Unlike comparing ids, this allows for
/// rounding where two tokens are nearly tied.
fn regret(model: &Tiny, frequencies: &[f64], flags: &str, prompt: &str) -> f64 {
    let (folder, mut seen, mut regret) = (model.save(), BTreeSet::new(), 0.0);
    // A random model soon falls into a loop, so a few short runs show more than a long one.
    for ending in ".?!,".chars() {
        let run = report(&folder, &format!("--raw --greedy --tokens 12 {flags}"), &format!("{prompt}{ending}"));
        let logits = plain::logits(model, frequencies, &[&run.prompt_ids[..], &run.ids].concat());
        for (&id, row) in run.ids.iter().zip(&logits[run.prompt_ids.len() - 1..]) {
            regret = row.iter().map(|logit| logit - row[id as usize]).fold(regret, f64::max);
            seen.insert(id);
        }
    }
    assert!(seen.len() >= 8, "so repetitive a text proves little: {seen:?}");
    regret
}

#[track_caller]
fn assert_agrees(model: &Tiny, frequencies: &[f64]) {
    let regret = regret(model, frequencies, "", PROMPT);
    assert!(regret < F32_TOLERANCE, "{regret} with {}", model.config);
}

#[test]
fn each_family_and_option_agrees() {
    let variants = [
        ("llama", json!({})),
        ("llama", json!({ "tie_word_embeddings": true, "num_key_value_heads": 4 })),
        ("llama", json!({ "attention_bias": true, "num_key_value_heads": 1 })),
        ("llama", json!({ "mlp_bias": true, "head_dim": 8, "num_hidden_layers": 1 })),
        ("mistral", json!({ "sliding_window": null })),
        ("qwen2", json!({ "sliding_window": 4, "use_sliding_window": false, "tie_word_embeddings": true })),
        ("qwen3", json!({ "head_dim": 16, "layer_types": ["full_attention", "full_attention"] })),
        ("qwen3", json!({ "head_dim": 10, "attention_bias": true })),
    ];
    for (family, settings) in variants {
        let model = Tiny::new(family, settings);
        assert_agrees(&model, &frequencies(&model, 10_000.0));
    }
}

#[test]
fn a_small_difference_would_be_noticed() {
    let model = Tiny::llama();
    assert!(regret(&model, &frequencies(&model, 5_000.0), "", PROMPT) > 10.0 * F32_TOLERANCE);
}

#[test]
fn rope_settings_are_read_in_both_layouts() {
    let plain = frequencies(&Tiny::llama(), 50.0);
    let llama3 = plain.iter().map(|&frequency| match TAU / frequency {
        wavelength if wavelength < 48.0 / 4.0 => frequency,
        wavelength if wavelength > 48.0 / 1.0 => frequency / 8.0,
        wavelength => {
            let smooth = (48.0 / wavelength - 1.0) / (4.0 - 1.0);
            (1.0 - smooth) * frequency / 8.0 + smooth * frequency
        }
    });
    let llama3_scaling = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 48,
    });
    let scalings = [
        (json!({ "rope_type": "default" }), plain.clone()),
        (json!({ "type": "linear", "factor": 3 }), plain.iter().map(|frequency| frequency / 3.0).collect()),
        (llama3_scaling, llama3.collect()),
    ];
    for (mut scaling, expected) in scalings {
        assert_agrees(&Tiny::new("llama", json!({ "rope_theta": 50, "rope_scaling": scaling })), &expected);
        scaling["rope_theta"] = json!(50.0);
        assert_agrees(&Tiny::new("llama", json!({ "rope_parameters": scaling })), &expected);
    }
}

#[test]
fn prompts_around_the_chunk_size_agree() {
    let model = Tiny::llama();
    let mut random = fastrand::Rng::with_seed(1);
    for tokens in [512, 513, 600] {
        let prompt: String = (2..tokens).map(|_| random.alphanumeric()).collect();
        assert!(regret(&model, &frequencies(&model, 10_000.0), "", &prompt) < F32_TOLERANCE, "{tokens} tokens");
    }
}

#[test]
fn sixteen_bit_weights_stay_close() {
    let model = Tiny::new("qwen3", json!({ "head_dim": 16, "tie_word_embeddings": true }));
    for (flags, tolerance) in [("--weights bf16", 0.15), ("--weights f16", 0.02)] {
        assert!(regret(&model, &frequencies(&model, 10_000.0), flags, PROMPT) < tolerance, "{flags}");
    }
}

#[test]
fn stored_type_and_sharding_make_no_difference() {
    // The embedding is large enough to be read in several pieces.
    let model = Tiny::new("qwen2", json!({ "vocab_size": 12_000 }));
    assert_agrees(&model, &frequencies(&model, 10_000.0));
    let ids =
        |dtype, shards| report(&model.save_as(dtype, shards), "--raw --greedy --tokens 8 --weights f32", "Hi").ids;
    let expected = ids(Dtype::F32, 1);
    assert_eq!([ids(Dtype::F16, 1), ids(Dtype::BF16, 3), ids(Dtype::F32, 2)], [&expected[..]; 3]);
}

//! Whatever is wrong, the program says what and exits with the right status.

use std::fs;
use std::process::Command;

use safetensors::Dtype;
use serde_json::json;

use crate::generate;
use crate::tiny::{Tiny, write_json};

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && message.contains(cause), "expected {cause:?}, got {message}");
    assert!(output.stdout.is_empty());
}

#[test]
fn bad_usage_has_status_2() {
    let folder = Tiny::llama().save();
    let cases = [
        ("--weights i8", "--weights"),
        ("--tokens -1", "--tokens"),
        ("--tokens 99999999999999999999", "--tokens"),
        ("--device cpu:x", "device number"),
        ("--temperature -1", "temperature"),
        ("--temperature nan", "temperature"),
        ("--top-p 2", "top-p"),
        ("--greedy --temperature 1", "cannot be used with"),
    ];
    for (flags, cause) in cases {
        assert_fails(&mut generate(&folder, flags, "Hi"), 2, cause);
    }
    assert_fails(&mut generate(&folder, "", ""), 2, "<PROMPT>");
}

#[test]
fn an_absent_model_or_device_is_named() {
    let folder = Tiny::llama().save();
    assert_fails(&mut generate(&folder.path().join("absent"), "", "Hi"), 1, "neither a folder nor a hub name");
    assert_fails(&mut generate(&folder.path().join("config.json"), "", "Hi"), 1, "give the folder");
    assert_fails(generate(&"owner/model", "", "Hi").env("HF_HUB_CACHE", folder.path()), 1, "owner/model");
    assert_fails(&mut generate(&folder, "--device ipu", "Hi"), 1, "ipu");
    assert_fails(generate(&folder, "", "Hi").env("POLYKERN_LOG", "loud"), 1, "POLYKERN_LOG");
}

#[test]
fn unsupported_or_wrong_settings_are_refused() {
    let cases = [
        (json!({ "model_type": "gpt2" }), "gpt2"),
        (json!({ "architectures": ["LlamaForSequenceClassification"] }), "LlamaForSequenceClassification"),
        (json!({ "model_type": "mistral" }), "sliding window"),
        (json!({ "model_type": "mistral", "sliding_window": 4 }), "sliding window"),
        (json!({ "model_type": "qwen2", "use_sliding_window": true }), "sliding window"),
        (json!({ "layer_types": ["full_attention", "sliding_attention"] }), "sliding_attention"),
        (json!({ "rope_scaling": { "rope_type": "yarn" } }), "yarn"),
        (json!({ "rope_parameters": { "rope_type": "linear" } }), "factor is missing"),
        (json!({ "partial_rotary_factor": 0.5 }), "partial_rotary_factor"),
        (json!({ "quantization_config": { "bits": 4 } }), "quantised"),
        (json!({ "hidden_act": "gelu" }), "gelu"),
        (json!({ "num_attention_heads": 0 }), "num_attention_heads"),
        (json!({ "num_key_value_heads": 3 }), "cannot share"),
        (json!({ "hidden_size": u64::MAX }), "hidden_size"),
        (json!({ "hidden_size": "24" }), "hidden_size"),
        (json!({ "vocab_size": 200 }), "vocab_size is 200"),
        (json!({ "intermediate_size": 38 }), "mlp.gate_proj.weight has shape [37, 24]"),
        (json!({ "num_hidden_layers": 1 << 24 }), "lacks the tensor model.layers.2."),
        (json!({ "num_hidden_layers": 1 }), "has the tensor model.layers.1."),
        (json!({ "max_position_embeddings": 3 }), "the prompt has 3 tokens"),
    ];
    for (settings, cause) in cases {
        assert_fails(&mut generate(&Tiny::llama().with(settings).save(), "--raw", "Hi"), 1, cause);
    }
    assert_fails(&mut generate(&Tiny::llama().save_as(Dtype::I8, 1), "--raw", "Hi"), 1, "stored as I8");
}

#[test]
fn damaged_weights_are_refused() {
    let folder = Tiny::llama().save();
    let path = folder.path().join("model.safetensors");
    let whole = fs::read(&path).unwrap();
    let cases = [
        (Vec::new(), "truncated"),
        (whole[..100].to_vec(), "truncated"),
        (whole[..whole.len() - 1].to_vec(), "truncated"),
        ([&whole[..], &[0]].concat(), "damaged"),
        ([&[0xff; 8], &whole[8..]].concat(), "not safetensors"),
        ([&whole[..8], &[b'?'; 40], &whole[48..]].concat(), "header is damaged"),
    ];
    for (contents, cause) in cases {
        fs::write(&path, contents).unwrap();
        assert_fails(&mut generate(&folder, "--raw", "Hi"), 1, cause);
    }
}

#[test]
fn a_missing_or_unreadable_file_is_named() {
    for file in ["config.json", "tokenizer.json", "model.safetensors.index.json", "model-1.safetensors"] {
        let folder = Tiny::llama().save_as(Dtype::F32, 2);
        fs::write(folder.path().join(file), "{\"cut").unwrap();
        assert_fails(&mut generate(&folder, "--raw", "Hi"), 1, file);
        fs::remove_file(folder.path().join(file)).unwrap();
        assert_fails(&mut generate(&folder, "--raw", "Hi"), 1, file.trim_end_matches(".index.json"));
    }
}

#[test]
fn a_shard_outside_the_folder_is_refused() {
    let folder = Tiny::llama().save_as(Dtype::F32, 2);
    write_json(&folder, "model.safetensors.index.json", &json!({ "weight_map": { "x": "../model-0.safetensors" } }));
    assert_fails(&mut generate(&folder, "--raw", "Hi"), 1, "not a file's name");
}

#[test]
fn chat_template_trouble_is_explained() {
    let folder = Tiny::llama().save();
    assert_fails(&mut generate(&folder, "", "Hi"), 1, "use --raw");
    let cases = [("{% if", "syntax error"), ("{{ raise_exception('no users') }}", "no users"), ("", "has no tokens")];
    for (template, cause) in cases {
        fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        assert_fails(&mut generate(&folder, "", "Hi"), 1, cause);
    }
}

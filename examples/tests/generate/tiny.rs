//! A tiny model with random weights, which the tests write to a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use polykern::{bf16, f16};
use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// Ids below 256 are bytes, and these two follow.
pub const BOS: u32 = 256;
pub const EOS: u32 = 257;

#[derive(Clone)]
pub struct Weight {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Clone)]
pub struct Tiny {
    pub config: Value,
    pub weights: BTreeMap<String, Weight>,
}

impl Tiny {
    /// `settings` are added to the configuration, or replace its defaults.
    pub fn new(family: &str, settings: Value) -> Self {
        let config = json!({
            "model_type": family, "vocab_size": 258, "hidden_size": 24, "intermediate_size": 37,
            "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
            "max_position_embeddings": 700, "rms_norm_eps": 0.01,
        });
        let mut model = Self { config, weights: BTreeMap::new() }.with(settings);
        let (vocabulary, width) = (model.size("vocab_size"), model.size("hidden_size"));
        let (mlp, head) = (model.size("intermediate_size"), model.head_width());
        let (q, kv) = (model.size("num_attention_heads") * head, model.size("num_key_value_heads") * head);
        let (attention_bias, mlp_bias) = (model.config["attention_bias"] == true, model.config["mlp_bias"] == true);
        let qkv_bias = attention_bias || family == "qwen2";

        // With a large embedding or a final norm of one sign, a tied model would only repeat its last token.
        let tied = model.config["tie_word_embeddings"] == true;
        model.add("model.embed_tokens.weight", &[vocabulary, width], 0.0, if tied { 0.3 } else { 1.9 });
        model.add("model.norm.weight", &[width], 0.0, 1.0);
        if !tied {
            model.add("lm_head.weight", &[vocabulary, width], 0.0, 0.5);
        }
        for layer in 0..model.size("num_hidden_layers") {
            let linears = [
                ("self_attn.q_proj", q, width, qkv_bias),
                ("self_attn.k_proj", kv, width, qkv_bias),
                ("self_attn.v_proj", kv, width, qkv_bias),
                ("self_attn.o_proj", width, q, attention_bias),
                ("mlp.gate_proj", mlp, width, mlp_bias),
                ("mlp.up_proj", mlp, width, mlp_bias),
                ("mlp.down_proj", width, mlp, mlp_bias),
            ];
            for (name, outputs, inputs, bias) in linears {
                model.add(&format!("model.layers.{layer}.{name}.weight"), &[outputs, inputs], 0.0, 0.5);
                if bias {
                    model.add(&format!("model.layers.{layer}.{name}.bias"), &[outputs], 0.0, 0.5);
                }
            }
            let mut norms = vec![("input_layernorm", width), ("post_attention_layernorm", width)];
            if family == "qwen3" {
                norms.extend([("self_attn.q_norm", head), ("self_attn.k_norm", head)]);
            }
            for (name, len) in norms {
                model.add(&format!("model.layers.{layer}.{name}.weight"), &[len], 1.0, 0.5);
            }
        }
        model
    }

    pub fn llama() -> Self {
        Self::new("llama", json!({}))
    }

    /// Changes the configuration, but not the weights.
    pub fn with(mut self, settings: Value) -> Self {
        self.config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self
    }

    pub fn size(&self, key: &str) -> usize {
        self.config[key].as_u64().unwrap() as usize
    }

    pub fn head_width(&self) -> usize {
        let default = self.size("hidden_size") / self.size("num_attention_heads");
        self.config["head_dim"].as_u64().map_or(default, |width| width as usize)
    }

    /// Values are multiples of 1/128 below 2, which all three stored types hold exactly.
    fn add(&mut self, name: &str, shape: &[usize], centre: f32, spread: f32) {
        let mut random = fastrand::Rng::with_seed(self.weights.len() as u64);
        let mut value = || ((centre + spread * (2.0 * random.f32() - 1.0)) * 128.0).round() / 128.0;
        let values = (0..shape.iter().product()).map(|_| value()).collect();
        self.weights.insert(name.to_owned(), Weight { shape: shape.to_vec(), values });
    }

    pub fn save(&self) -> TempDir {
        self.save_as(Dtype::F32, 1)
    }

    pub fn save_as(&self, dtype: Dtype, shards: usize) -> TempDir {
        let folder = TempDir::new().unwrap();
        write_json(&folder, "config.json", &self.config);
        write_json(&folder, "tokenizer.json", &byte_tokenizer());
        let mut weight_map = Map::new();
        for shard in 0..shards {
            let file = if shards == 1 { "model.safetensors".to_owned() } else { format!("model-{shard}.safetensors") };
            let weights = self.weights.iter().skip(shard).step_by(shards);
            let stored: Vec<_> = weights.map(|(name, weight)| (name, weight, bytes(&weight.values, dtype))).collect();
            let views = stored.iter().map(|(name, weight, bytes)| {
                weight_map.insert(name.to_string(), json!(file));
                (name, TensorView::new(dtype, weight.shape.clone(), bytes).unwrap())
            });
            fs::write(folder.path().join(&file), safetensors::serialize(views, None).unwrap()).unwrap();
        }
        if shards > 1 {
            write_json(&folder, "model.safetensors.index.json", &json!({ "weight_map": weight_map }));
        }
        folder
    }
}

pub fn write_json(folder: impl AsRef<Path>, file: &str, value: &Value) {
    fs::write(folder.as_ref().join(file), value.to_string()).unwrap();
}

fn bytes(values: &[f32], dtype: Dtype) -> Vec<u8> {
    let element = |&value: &f32| match dtype {
        Dtype::F32 => value.to_le_bytes().to_vec(),
        Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
        Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
        Dtype::I8 => vec![(value * 64.0) as i8 as u8],
        _ => panic!("the tests do not write {dtype}"),
    };
    values.iter().flat_map(element).collect()
}

/// A byte-level tokeniser with no merges, which starts every text with `<s>`. It also asks for truncation, which
/// must not happen to a prompt.
fn byte_tokenizer() -> Value {
    let mut stand_ins = '\u{100}'..;
    let mut vocab = Map::new();
    for byte in 0..=255u8 {
        let printable = matches!(byte, 33..=126 | 161..=172 | 174..=255);
        vocab.insert(if printable { byte.into() } else { stand_ins.next().unwrap() }.to_string(), json!(byte));
    }
    let special = |id: u32, content: &str| {
        json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let byte_level = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true });
    let sequence = |id: &str| json!({ "Sequence": { "id": id, "type_id": 0 } });
    json!({
        "version": "1.0",
        "truncation": { "direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0 },
        "added_tokens": [special(BOS, "<s>"), special(EOS, "</s>")],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{ "SpecialToken": { "id": "<s>", "type_id": 0 } }, sequence("A")],
            "pair": [sequence("A"), sequence("B")],
            "special_tokens": { "<s>": { "id": "<s>", "ids": [BOS], "tokens": ["<s>"] } },
        },
        "model": { "type": "BPE", "vocab": vocab, "merges": [] },
    })
}

//! A Llama model with random bf16 weights, written in the usual files so that `generate` can run it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::compare::dense::case::DType;
use crate::compare::dense::inputs::Pattern;
use crate::compare::random::Random;

/// Each is one token.
pub const LETTERS: [char; 8] = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];

pub struct Shape {
    pub name: &'static str,
    pub prompt_tokens: usize,
    vocabulary: usize,
    width: usize,
    mlp_width: usize,
    layers: usize,
    heads: usize,
    kv_heads: usize,
}

impl Shape {
    /// The sizes of Llama 3.2 1B.
    pub const LLAMA_1B: Self = Self {
        name: "llama-1b",
        prompt_tokens: 512,
        vocabulary: 128_256,
        width: 2048,
        mlp_width: 8192,
        layers: 16,
        heads: 32,
        kv_heads: 8,
    };
    pub const TINY: Self = Self {
        name: "llama-tiny",
        prompt_tokens: 16,
        vocabulary: 1000,
        width: 128,
        mlp_width: 256,
        layers: 2,
        heads: 4,
        kv_heads: 2,
    };

    pub fn write(&self, folder: &Path, random: &mut Random) -> Result<()> {
        fs::write(folder.join("config.json"), self.config().to_string())?;
        fs::write(folder.join("tokenizer.json"), tokenizer().to_string())?;
        write_safetensors(&folder.join("model.safetensors"), &self.tensors(), random)
    }

    fn config(&self) -> Value {
        json!({
            "model_type": "llama", "vocab_size": self.vocabulary, "hidden_size": self.width,
            "intermediate_size": self.mlp_width, "num_hidden_layers": self.layers, "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads, "head_dim": self.width / self.heads, "tie_word_embeddings": true,
            "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 500_000.0,
        })
    }

    fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let Self { vocabulary, width, mlp_width, .. } = *self;
        let kv_width = width / self.heads * self.kv_heads;
        let layer = [
            ("input_layernorm", vec![width]),
            ("self_attn.q_proj", vec![width, width]),
            ("self_attn.k_proj", vec![kv_width, width]),
            ("self_attn.v_proj", vec![kv_width, width]),
            ("self_attn.o_proj", vec![width, width]),
            ("post_attention_layernorm", vec![width]),
            ("mlp.gate_proj", vec![mlp_width, width]),
            ("mlp.up_proj", vec![mlp_width, width]),
            ("mlp.down_proj", vec![width, mlp_width]),
        ];
        let mut tensors = vec![
            ("model.embed_tokens.weight".to_owned(), vec![vocabulary, width]),
            ("model.norm.weight".to_owned(), vec![width]),
        ];
        for index in 0..self.layers {
            tensors.extend(
                layer.iter().map(|(part, shape)| (format!("model.layers.{index}.{part}.weight"), shape.clone())),
            );
        }
        tensors
    }
}

fn tokenizer() -> Value {
    let vocab: Map<_, _> = LETTERS.iter().zip(0..).map(|(letter, id)| (letter.to_string(), json!(id))).collect();
    json!({ "version": "1.0", "added_tokens": [], "model": { "type": "BPE", "vocab": vocab, "merges": [] } })
}

/// The file has the length of a JSON header, that header, and then the tensors.
fn write_safetensors(path: &Path, tensors: &[(String, Vec<usize>)], random: &mut Random) -> Result<()> {
    let (mut header, mut end) = (Map::new(), 0);
    for (name, shape) in tensors {
        let start = end;
        end += shape.iter().product::<usize>() * DType::Bf16.size();
        header.insert(name.clone(), json!({ "dtype": "BF16", "shape": shape, "data_offsets": [start, end] }));
    }
    let (header, mut file) = (serde_json::to_vec(&header)?, File::create(path)?);
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for (_, shape) in tensors {
        // Matrices keep activations at unit size. Norms take both signs, or a tied model would repeat its last token.
        let deviation = shape.get(1).map_or(1.0, |&inputs| (inputs as f64).sqrt().recip());
        let pattern = Pattern::normal(random, DType::Bf16, deviation);
        pattern.repeated(shape.iter().product()).try_for_each(|piece| file.write_all(piece))?;
    }
    Ok(())
}

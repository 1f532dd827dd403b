//! A model's `config.json`, and whether it asks for anything that is not implemented here.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use polykern_examples::ModelFiles;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The sizes and options that the forward pass depends on.
pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub epsilon: f64,
    pub tied_embeddings: bool,
    pub qkv_bias: bool,
    pub output_bias: bool,
    pub mlp_bias: bool,
    pub qk_norm: bool,
    /// The angle per position of each pair of a head's values.
    pub rope_frequencies: Vec<f64>,
}

/// A JSON object, in which `null` means the same as leaving a key out.
#[derive(Default, Deserialize)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        Option::deserialize(self.0.get(key).unwrap_or(&Value::Null)).with_context(|| format!("bad {key}"))
    }

    /// Sizes are bounded, so that the product of two cannot overflow.
    fn size(&self, key: &str, default: Option<usize>) -> Result<usize> {
        let size = self.get(key)?.or(default).with_context(|| format!("{key} is missing"))?;
        ensure!((1..=1 << 24).contains(&size), "expected {key} between 1 and 2^24, got {size}");
        Ok(size)
    }

    fn positive(&self, key: &str, default: Option<f64>) -> Result<f64> {
        let number = self.get(key)?.or(default).with_context(|| format!("{key} is missing"))?;
        ensure!(number > 0.0, "expected {key} above 0, got {number}");
        Ok(number)
    }

    fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }
}

impl Config {
    pub fn load(files: &ModelFiles) -> Result<Self> {
        files.require("config.json")?;
        Self::parse(&files.json("config.json")?.unwrap_or_default()).context("config.json")
    }

    fn parse(settings: &Settings) -> Result<Self> {
        let family: &str = settings.get("model_type")?.context("model_type is missing")?;
        refuse_unsupported(settings, family)?;
        let (width, heads) = (settings.size("hidden_size", None)?, settings.size("num_attention_heads", None)?);
        let kv_heads = settings.size("num_key_value_heads", Some(heads))?;
        ensure!(heads.is_multiple_of(kv_heads), "{heads} attention heads cannot share {kv_heads} key-value heads");
        let head_width = settings.size("head_dim", Some(if family == "qwen3" { 128 } else { width / heads }))?;
        ensure!(head_width.is_multiple_of(2), "expected an even head_dim, got {head_width}");
        let attention_bias = settings.flag("attention_bias")?;
        Ok(Self {
            vocabulary: settings.size("vocab_size", None)?,
            width,
            mlp_width: settings.size("intermediate_size", None)?,
            layers: settings.size("num_hidden_layers", None)?,
            heads,
            kv_heads,
            head_width,
            context: settings.size("max_position_embeddings", None)?,
            epsilon: settings.positive("rms_norm_eps", Some(1e-6))?,
            tied_embeddings: settings.flag("tie_word_embeddings")?,
            qkv_bias: attention_bias || family == "qwen2",
            output_bias: attention_bias && family != "qwen2",
            mlp_bias: settings.flag("mlp_bias")?,
            qk_norm: family == "qwen3",
            rope_frequencies: rope_frequencies(settings, head_width)?,
        })
    }
}

fn refuse_unsupported(settings: &Settings, family: &str) -> Result<()> {
    const FAMILIES: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];
    ensure!(FAMILIES.contains(&family), "model_type {family:?} is not supported, only {}", FAMILIES.join(", "));
    for class in settings.get::<Vec<&str>>("architectures")?.unwrap_or_default() {
        ensure!(class.ends_with("ForCausalLM"), "the architecture {class} is not supported: it does not generate text");
    }
    ensure!(settings.get::<Value>("quantization_config")?.is_none(), "quantised checkpoints are not supported");
    let activation = settings.get("hidden_act")?.unwrap_or("silu");
    ensure!(matches!(activation, "silu" | "swish"), "hidden_act {activation:?} is not supported, only silu");
    ensure!(!settings.flag("rope_interleaved")?, "rope_interleaved is not supported");

    // Qwen names a window even where it uses none, and Mistral has one unless it says otherwise.
    let windowed = match family {
        "qwen2" | "qwen3" => settings.flag("use_sliding_window")?,
        "mistral" => settings.0.get("sliding_window") != Some(&json!(null)),
        _ => settings.get::<Value>("sliding_window")?.is_some(),
    };
    ensure!(!windowed, "sliding window attention is not supported");
    for kind in settings.get::<Vec<&str>>("layer_types")?.unwrap_or_default() {
        ensure!(kind == "full_attention", "layers of type {kind:?} are not supported");
    }
    Ok(())
}

/// Older files have `rope_theta` and `rope_scaling`; newer ones have all of that under `rope_parameters`.
fn rope_frequencies(settings: &Settings, head_width: usize) -> Result<Vec<f64>> {
    let rope: Settings = settings.get("rope_scaling")?.or(settings.get("rope_parameters")?).unwrap_or_default();
    let share = rope.get("partial_rotary_factor")?.or(settings.get("partial_rotary_factor")?).unwrap_or(1.0);
    ensure!(share == 1.0, "a partial_rotary_factor of {share} is not supported");
    let base = rope.positive("rope_theta", settings.get("rope_theta")?.or(Some(10_000.0)))?;
    let plain = polykern::rope_frequencies(head_width, base).into_iter();

    Ok(match rope.get("rope_type")?.or(rope.get("type")?).unwrap_or("default") {
        "default" => plain.collect(),
        "linear" => {
            let factor = rope.positive("factor", None)?;
            plain.map(|frequency| frequency / factor).collect()
        }
        "llama3" => {
            let [factor, low, high, context] =
                ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"]
                    .map(|key| rope.positive(key, None));
            let (factor, low, high, context) = (factor?, low?, high?, context?);
            ensure!(low <= high, "expected low_freq_factor to be at most high_freq_factor");
            // Pairs that turn few times within the original context are slowed, those that turn often are kept.
            let scaled = |frequency: f64| {
                let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            };
            plain.map(scaled).collect()
        }
        other => bail!("the rope type {other:?} is not supported, only default, linear and llama3"),
    })
}

//! The weights, laid out on the device for the forward pass.

use anyhow::{Result, bail};
use polykern::{DType, Device, Tensor};
use polykern_examples::Checkpoint;

use crate::config::Config;

const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

pub struct Model {
    pub config: Config,
    /// `[vocabulary, width]`, or `None` if it is the head's transpose.
    pub embedding: Option<Tensor>,
    pub layers: Vec<Layer>,
    pub final_norm: Tensor,
    /// `[width, vocabulary]`, packed.
    pub head: Tensor,
}

pub struct Layer {
    pub attention_norm: Tensor,
    /// Queries, keys and values side by side.
    pub qkv: Linear,
    /// A row for each query head and each key head, so that one call normalises them all.
    pub qk_norm: Option<Tensor>,
    pub output: Linear,
    pub mlp_norm: Tensor,
    pub gate: Linear,
    pub up: Linear,
    pub down: Linear,
}

pub struct Linear {
    /// `[inputs, outputs]`, packed.
    pub weight: Tensor,
    pub bias: Option<Tensor>,
}

impl Model {
    /// Matrices get the type `dtype`, or by default the one that they are stored in. Vectors are always `f32`.
    pub fn load(config: Config, checkpoint: Checkpoint, device: &Device, dtype: Option<DType>) -> Result<Self> {
        let dtype = dtype.map_or_else(|| checkpoint.dtype(EMBEDDING), Ok)?;
        let mut loader = Loader { checkpoint, device, dtype };
        let Config { vocabulary, width, tied_embeddings: tied, .. } = config;

        // A matrix exists twice while it is packed. The largest goes first, while there is still room for that.
        let head = loader.packed(&[(if tied { EMBEDDING } else { HEAD }.into(), vocabulary)], width)?;
        let embedding = (!tied).then(|| loader.checkpoint.load(&[(EMBEDDING.into(), vocabulary)], &[width], dtype));
        let embedding = embedding.transpose()?;
        let layers = (0..config.layers).map(|index| loader.layer(&config, index)).collect::<Result<_>>()?;
        let final_norm = loader.vector(&[("model.norm.weight".into(), width)])?;

        let redundant = |name: &str| name == HEAD || name.ends_with("rotary_emb.inv_freq");
        if let Some(name) = loader.checkpoint.unused().find(|name| !redundant(name)) {
            bail!("the checkpoint has the tensor {name}, for which the model in config.json has no place");
        }
        Ok(Self { config, embedding, layers, final_norm, head })
    }

    /// The type of the matrices, and so of what they are multiplied by.
    pub fn dtype(&self) -> DType {
        self.head.dtype()
    }
}

struct Loader<'a> {
    checkpoint: Checkpoint,
    device: &'a Device,
    dtype: DType,
}

impl Loader<'_> {
    fn layer(&mut self, config: &Config, index: usize) -> Result<Layer> {
        let Config { width, mlp_width, heads, kv_heads, head_width, .. } = *config;
        let (q_width, kv_width) = (heads * head_width, kv_heads * head_width);
        let names = |parts: &[(&str, usize)], kind: &str| -> Vec<_> {
            parts.iter().map(|(part, len)| (format!("model.layers.{index}.{part}.{kind}"), *len)).collect()
        };
        let mut linear = |parts: &[(&str, usize)], inputs: usize, bias: bool| -> Result<Linear> {
            let weight = self.packed(&names(parts, "weight"), inputs)?;
            Ok(Linear { weight, bias: bias.then(|| self.vector(&names(parts, "bias"))).transpose()? })
        };
        let qkv = [("self_attn.q_proj", q_width), ("self_attn.k_proj", kv_width), ("self_attn.v_proj", kv_width)];
        Ok(Layer {
            qkv: linear(&qkv, width, config.qkv_bias)?,
            output: linear(&[("self_attn.o_proj", width)], q_width, config.output_bias)?,
            gate: linear(&[("mlp.gate_proj", mlp_width)], width, config.mlp_bias)?,
            up: linear(&[("mlp.up_proj", mlp_width)], width, config.mlp_bias)?,
            down: linear(&[("mlp.down_proj", width)], mlp_width, config.mlp_bias)?,
            attention_norm: self.vector(&names(&[("input_layernorm", width)], "weight"))?,
            mlp_norm: self.vector(&names(&[("post_attention_layernorm", width)], "weight"))?,
            qk_norm: if config.qk_norm {
                let mut rows = vec![("self_attn.q_norm", head_width); heads];
                rows.resize(heads + kv_heads, ("self_attn.k_norm", head_width));
                Some(self.vector(&names(&rows, "weight"))?.into_shape([rows.len(), head_width])?)
            } else {
                None
            },
        })
    }

    fn packed(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Tensor> {
        Ok(self.device.pack(&self.checkpoint.load(parts, &[inputs], self.dtype)?.t())?)
    }

    fn vector(&mut self, parts: &[(String, usize)]) -> Result<Tensor> {
        self.checkpoint.load(parts, &[], DType::F32)
    }
}

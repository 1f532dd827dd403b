//! The forward pass in plain `f64` loops. It shares no code with the program or the library.

use crate::tiny::Tiny;

/// For each token, the logits of the next. `frequencies` has RoPE's angle per position for each pair.
pub fn logits(model: &Tiny, frequencies: &[f64], ids: &[u32]) -> Vec<Vec<f64>> {
    let table = &model.weights["model.embed_tokens.weight"];
    let embed = |&id: &u32| table.values.chunks(table.shape[1]).nth(id as usize).unwrap();
    let mut xs: Vec<Vec<f64>> = ids.iter().map(|id| embed(id).iter().map(|&x| x.into()).collect()).collect();

    for layer in 0..model.size("num_hidden_layers") {
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (position, x) in xs.iter_mut().enumerate() {
            let normed = norm(model, &name("input_layernorm"), x);
            let heads = |letter: &str| -> Vec<Vec<f64>> {
                let all = linear(model, &name(&format!("self_attn.{letter}_proj")), &normed);
                let head_norm = name(&format!("self_attn.{letter}_norm"));
                let head = |head: &[f64]| match (letter, model.config["model_type"] == "qwen3") {
                    ("v", _) => head.to_vec(),
                    (_, true) => rotate(&norm(model, &head_norm, head), position, frequencies),
                    (_, false) => rotate(head, position, frequencies),
                };
                all.chunks(model.head_width()).map(head).collect()
            };
            keys.push(heads("k"));
            values.push(heads("v"));
            add(x, &linear(model, &name("self_attn.o_proj"), &attend(&heads("q"), &keys, &values)));

            let normed = norm(model, &name("post_attention_layernorm"), x);
            let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|part| linear(model, &name(part), &normed));
            let hidden: Vec<f64> = gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
            add(x, &linear(model, &name("mlp.down_proj"), &hidden));
        }
    }
    let head = if model.config["tie_word_embeddings"] == true { "model.embed_tokens" } else { "lm_head" };
    xs.iter().map(|x| linear(model, head, &norm(model, "model.norm", x))).collect()
}

/// `keys` and `values` are indexed by token, and then by head.
fn attend(queries: &[Vec<f64>], keys: &[Vec<Vec<f64>>], values: &[Vec<Vec<f64>>]) -> Vec<f64> {
    let mut attended = Vec::new();
    for (head, query) in queries.iter().enumerate() {
        let shared = head / (queries.len() / keys[0].len());
        let score = |key: &[f64]| key.iter().zip(query).map(|(k, q)| k * q).sum::<f64>() / (query.len() as f64).sqrt();
        let weights: Vec<f64> = keys.iter().map(|key| score(&key[shared]).exp()).collect();
        let total: f64 = weights.iter().sum();
        for i in 0..query.len() {
            attended.push(weights.iter().zip(values).map(|(w, value)| w * value[shared][i]).sum::<f64>() / total);
        }
    }
    attended
}

fn rotate(head: &[f64], position: usize, frequencies: &[f64]) -> Vec<f64> {
    let (half, mut turned) = (head.len() / 2, head.to_vec());
    for i in 0..half {
        let (sin, cos) = (position as f64 * frequencies[i]).sin_cos();
        turned[i] = head[i] * cos - head[i + half] * sin;
        turned[i + half] = head[i + half] * cos + head[i] * sin;
    }
    turned
}

fn linear(model: &Tiny, name: &str, x: &[f64]) -> Vec<f64> {
    let bias = model.weights.get(&format!("{name}.bias"));
    let rows = model.weights[&format!("{name}.weight")].values.chunks(x.len()).enumerate();
    let dot = |row: &[f32]| row.iter().zip(x).map(|(&w, x)| f64::from(w) * x).sum::<f64>();
    rows.map(|(i, row)| dot(row) + bias.map_or(0.0, |bias| bias.values[i].into())).collect()
}

fn norm(model: &Tiny, name: &str, x: &[f64]) -> Vec<f64> {
    let mean_square = x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64;
    let rms = (mean_square + model.config["rms_norm_eps"].as_f64().unwrap()).sqrt();
    x.iter().zip(&model.weights[&format!("{name}.weight")].values).map(|(x, &w)| x / rms * f64::from(w)).collect()
}

fn add(x: &mut [f64], y: &[f64]) {
    x.iter_mut().zip(y).for_each(|(x, y)| *x += y);
}

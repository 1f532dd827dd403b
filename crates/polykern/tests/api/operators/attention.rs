use polykern::ops::{Attention, CacheWrite};
use polykern::{DType, Device, KvCache, Operator, Result, Tensor};

use crate::support::{assert_close, indices, on_each_device, seeded, vector};

/// Two sequences, of four heads that share two, with three queries and six keys each.
const QUERIES: [usize; 4] = [2, 4, 3, 4];
const KEYS: [usize; 4] = [2, 2, 6, 4];
const VALUES: [usize; 4] = [2, 2, 6, 5];
const OUTPUT: [usize; 4] = [2, 4, 3, 5];
const HIDDEN: f64 = f64::NEG_INFINITY;

struct Operands {
    q: Tensor,
    k: Tensor,
    v: Tensor,
    values: [Vec<f64>; 3],
}

impl Operands {
    fn new(device: &Device) -> Result<Self> {
        let [(q, queries), (k, keys), (v, values)] =
            [seeded(device, 1, &QUERIES)?, seeded(device, 2, &KEYS)?, seeded(device, 3, &VALUES)?];
        Ok(Self { q, k, v, values: [queries, keys, values] })
    }

    /// Attention by its definition. `bias` takes the sequence, the query and the key.
    fn expected(&self, scale: f64, bias: impl Fn(usize, usize, usize) -> f64) -> Vec<f64> {
        let [q, k, v] = &self.values;
        let mut output = Vec::new();
        for (row, index) in indices(&QUERIES[..3]).iter().enumerate() {
            let first_key = (index[0] * 2 + index[1] / 2) * 6;
            let dot = |key: usize| (0..4).map(|i| q[row * 4 + i] * k[(first_key + key) * 4 + i]).sum::<f64>();
            let weights = Vec::from_iter((0..6).map(|key| (scale * dot(key) + bias(index[0], index[2], key)).exp()));
            let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            output.extend(
                (0..5).map(|i| (0..6).map(|key| weights[key] * v[(first_key + key) * 5 + i]).sum::<f64>() / total),
            );
        }
        output
    }
}

fn seen_if(seen: bool) -> f64 {
    if seen { 0.0 } else { HIDDEN }
}

#[test]
fn grouped_heads_with_and_without_causal_order() -> Result<()> {
    on_each_device(|device| {
        let x = Operands::new(device)?;
        assert_close(&polykern::attention(&x.q, &x.k, &x.v)?, &OUTPUT, &x.expected(0.5, |_, _, _| 0.0));
        let causal = x.expected(0.5, |_, query, key| seen_if(key <= query + 3));
        assert_close(&polykern::causal_attention(&x.q, &x.k, &x.v)?, &OUTPUT, &causal);
        assert_close(
            &Attention::new().scale(-0.2).call(&[&x.q, &x.k, &x.v])?,
            &OUTPUT,
            &x.expected(-0.2, |_, _, _| 0.0),
        );

        let [q, k, v] = [x.q.select(0, 1)?, x.k.select(0, 1)?, x.v.select(0, 1)?];
        assert_close(&polykern::causal_attention(&q, &k, &v)?, &OUTPUT[1..], &causal[60..]);
        Ok(())
    })
}

#[test]
fn lengths_hide_later_keys_and_a_query_that_sees_none_gives_zeros() -> Result<()> {
    on_each_device(|device| {
        let x = Operands::new(device)?;
        for lengths in [[6, 4], [2, 0]] {
            let counts = vector(device, &lengths.map(|length| length as u16))?;
            let inputs = [&*x.q, &x.k, &x.v, &counts];
            let expected = x.expected(0.5, |sequence, _, key| seen_if(key < lengths[sequence]));
            assert_close(&Attention::new().lengths().call(&inputs)?, &OUTPUT, &expected);
            let expected = x.expected(0.5, |sequence, query, key| seen_if(key + 3 <= lengths[sequence] + query));
            assert_close(&Attention::new().lengths().causal().call(&inputs)?, &OUTPUT, &expected);
        }
        Ok(())
    })
}

#[test]
fn masks_broadcast_and_hide_whatever_a_key_holds() -> Result<()> {
    on_each_device(|device| {
        let mut x = Operands::new(device)?;
        let nan = vector(device, &[f32::NAN])?;
        x.k.view_mut().select(2, 4)?.copy_from(&nan)?;
        x.v.view_mut().select(2, 4)?.copy_from(&nan)?;

        let seen = [true, false, true, true, false, true];
        let y = Attention::new().mask().call(&[&x.q, &x.k, &x.v, &vector(device, &seen)?])?;
        assert_close(&y, &OUTPUT, &x.expected(0.5, |_, _, key| seen_if(seen[key])));

        let bias = |query: usize, key: usize| if key == 4 { HIDDEN } else { (query * key) as f64 / 4.0 };
        let mask = device.tensor(&Vec::from_iter((0..18).map(|i| bias(i / 6, i % 6) as f32)), [3, 6])?;
        let y = Attention::new().mask().call(&[&x.q, &x.k, &x.v, &mask])?;
        assert_close(&y, &OUTPUT, &x.expected(0.5, |_, query, key| bias(query, key)));
        Ok(())
    })
}

#[test]
fn a_kv_cache_filled_in_steps_serves_like_the_tensors() -> Result<()> {
    on_each_device(|device| {
        let (x, stream) = (Operands::new(device)?, device.stream()?);
        let mut cache = KvCache::with_value_width(device, DType::F32, [2, 2, 40, 4], 5)?;
        for step in [0..4, 4..5, 5..6] {
            let positions = vector(device, &Vec::from_iter(step.clone().map(|position| position as u32)))?;
            cache.write(&stream, &x.k.slice(2, step.clone())?, &x.v.slice(2, step)?, &positions)?;
        }
        let (attention, length) = (Attention::new().causal().lengths(), vector(device, &[6u32])?);
        let expected = x.expected(0.5, |_, query, key| seen_if(key <= query + 3));
        assert_close(&attention.call(&[&x.q, cache.keys(), cache.values(), &length])?, &OUTPUT, &expected);

        let [q, k, v] = [x.q.slice(0, 1..)?, cache.keys().slice(0, 1..)?, cache.values().slice(0, 1..)?];
        assert_close(&attention.call(&[&q, &k, &v, &length])?, &[1, 4, 3, 5], &expected[60..]);
        let saved = polykern::contiguous(cache.keys())?;
        assert_close(&saved.slice(2, ..6)?, &KEYS, &x.values[1]);
        assert_close(&saved.slice(2, 6..)?, &[2, 2, 34, 4], &[0.0; 544]);
        Ok(())
    })
}

#[test]
fn a_paged_cache_follows_its_table() -> Result<()> {
    on_each_device(|device| {
        let x = Operands::new(device)?;
        let (table, positions) = (device.tensor(&[4, 1, -1, 0, 3, -1], [2, 3])?, vector(device, &[0, 1, 2, 3, 4, 5])?);
        let [mut keys, mut values] = [device.zeros(DType::F32, [5, 2, 4, 4])?, device.zeros(DType::F32, [5, 2, 4, 5])?];
        CacheWrite::new().paged().call_into(&mut [&mut keys], &[&x.k, &positions, &table])?;
        CacheWrite::new().paged().call_into(&mut [&mut values], &[&x.v, &positions, &table])?;
        // Positions 4 and 5 of the second sequence's second head open page 3.
        assert_close(&keys.select(0, 3)?.select(0, 1)?.slice(0, ..2)?, &[2, 4], &x.values[1][88..]);

        let y = Attention::new().paged().call(&[&x.q, &keys, &values, &vector(device, &[6, 5])?, &table])?;
        assert_close(&y, &OUTPUT, &x.expected(0.5, |sequence, _, key| seen_if(key < 6 - sequence)));
        Ok(())
    })
}

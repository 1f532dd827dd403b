//! The data of an attention call, and its error bound.

use polykern::DType::*;
use polykern::MathMode;

use super::spec::{Cache, Hazard, Mask, Spec};
use crate::array::Array;
use crate::data::Data;
use crate::precision::Precision;

/// Hides a key by making its weight underflow. Even `f16` holds it.
const HUGE_BIAS: f64 = -6e4;

pub struct Operands {
    queries: Array,
    /// `[batch, kv_heads, capacity, d]`, whatever the form of the cache.
    keys: Array,
    values: Array,
    mask: Option<Array>,
}

impl Operands {
    pub fn new(spec: &Spec, data: &mut Data) -> Self {
        let ([d, dv], capacity) = (spec.widths, spec.capacity());
        let mut queries = data.between(spec.types[0], &[spec.batch, spec.heads(), spec.tokens, d], -2.0, 2.0);
        let [mut keys, mut values] =
            [d, dv].map(|width| data.floats(spec.types[1], &[spec.batch, spec.kv_heads, capacity, width]));
        let mask = mask(spec, data);
        // The first element of a key then adds itself to every score.
        (0..queries.len()).step_by(d).for_each(|i| queries.set(i, (d as f64).sqrt()));

        for row in 0..spec.batch * spec.kv_heads * capacity {
            let (sequence, position) = (row / capacity / spec.kv_heads, row % capacity);
            let length = spec.length(sequence);
            let padding = mask.as_ref().filter(|_| spec.mask == Mask::Padding);
            if position >= length || padding.is_some_and(|seen| !seen.get(sequence * capacity + position).to::<bool>())
            {
                let poison = |i: usize| [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][i % 3];
                (0..d).for_each(|i| keys.set(row * d + i, poison(row + i)));
                (0..dv).for_each(|i| values.set(row * dv + i, poison(row + i)));
                continue;
            }
            // Among many keys one is lost in the bound, so those at the ends, where mistakes are made, weigh more.
            if position == 0 || position + 1 == length {
                keys.set(row * d, (length as f64).ln() - 1.0);
            }
            match spec.hazard {
                Hazard::NanKey if position + 2 == length => keys.set(row * d + d - 1, f64::NAN),
                Hazard::NanValue if position + 2 == length => {
                    values.set(row * dv, f64::NAN);
                    values.set(row * dv + dv - 1, f64::INFINITY);
                }
                Hazard::Extreme => keys.set(row * d, if position > length / 2 { 120.0 } else { -120.0 }),
                _ => {}
            }
        }
        Self { queries, keys, values, mask }
    }

    /// One bound for every result, as a multiple of the largest value. The parts are: the error of a score, which
    /// moves both a weight and the total; that of `exp`, over distances of up to twice the largest score; the two sums
    /// over the keys; and, where it is allowed, rounding the weights to `bf16`.
    pub fn bound(&self, spec: &Spec) -> f64 {
        let (d, u) = (spec.widths[0], Precision::of(spec.types[0]).unit());
        let longest_row =
            |array: &Array| largest(array.floats().chunks(d).map(|row| row.iter().map(|x| x * x).sum())).sqrt();
        let scale = spec.scale.map_or(1.0 / (d as f64).sqrt(), f64::abs);
        let bias = largest(self.mask.iter().flat_map(Array::floats).filter(|&bias| bias > HUGE_BIAS / 2.0));
        let score = scale * longest_row(&self.queries) * longest_row(&self.keys) + bias;

        let arithmetic = (2.0 * (d + 3) as f64 * score + 6.0 * score + 2.0 * spec.keys as f64 + 10.0) * u;
        let narrow_weights = spec.types[..2] == [BF16; 2] && spec.mode == MathMode::Fast;
        (arithmetic + if narrow_weights { 2f64.powi(-8) } else { 0.0 }) * largest(self.values.floats().into_iter())
    }

    /// The operator's inputs, in its order and in their layouts.
    pub fn into_inputs(self, spec: &Spec, data: &mut Data) -> Vec<Array> {
        let lengths = Array::from_fn(spec.index_type, &[spec.batch], |sequence| match spec.hazard {
            Hazard::BadLength if sequence + 1 == spec.batch => spec.capacity() as i64 + 1,
            Hazard::NegativeLength if sequence + 1 == spec.batch => -1,
            _ => spec.length(sequence) as i64,
        });
        let mut inputs = vec![self.queries.laid(spec.layout)];
        if let Cache::Paged(size) = spec.cache {
            let pages = data.permutation(spec.batch * spec.capacity() / size);
            inputs.extend([&self.keys, &self.values].map(|cache| paginate(cache, size, &pages)));
            inputs.extend([lengths, page_table(spec, size, &pages)]);
        } else {
            let laid = |cache: Array| if let Cache::Plain(layout) = spec.cache { cache.laid(layout) } else { cache };
            inputs.extend([self.keys, self.values].map(laid));
            inputs.extend(spec.lengths.is_some().then_some(lengths));
        }
        inputs.extend(self.mask.map(|mask| mask.laid(spec.layout)));
        inputs
    }
}

/// The largest magnitude that is finite.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.filter(|value| value.is_finite()).map(f64::abs).fold(0.0, f64::max)
}

fn mask(spec: &Spec, data: &mut Data) -> Option<Array> {
    let capacity = spec.capacity();
    let full = [spec.batch, spec.heads(), spec.tokens, capacity];
    let is_seen = |data: &mut Data, i: usize| match i / capacity {
        1 => false,
        2 => i % capacity > capacity * 2 / 3,
        _ => data.rng.u8(..3) > 0,
    };
    Some(match spec.mask {
        Mask::None => return None,
        Mask::Bool => Array::from_fn(Bool, &full, |i| is_seen(data, i)),
        Mask::Float => {
            let bias = |i| if is_seen(data, i) { data.number(-2.0, 2.0) } else { f64::NEG_INFINITY };
            Array::from_fn(spec.types[0], &full, bias)
        }
        Mask::Padding => Array::from_fn(Bool, &[spec.batch, 1, 1, capacity], |_| data.rng.u8(..4) > 0),
        // Every query keeps the first key, since among huge biases alone `f32` could not tell the scores apart.
        Mask::Finite => {
            let bias = |i| if i % capacity == 0 || data.rng.bool() { 0.0 } else { HUGE_BIAS };
            Array::from_fn(spec.types[0].compute(), &full[2..], bias)
        }
    })
}

/// Moves each run of `size` positions to the page that `pages` has for it.
fn paginate(cache: &Array, size: usize, pages: &[usize]) -> Array {
    let [_, heads, capacity, width] = std::array::from_fn(|axis| cache.shape()[axis]);
    let mut pool = Array::poison(cache.dtype(), &[pages.len(), heads, size, width]);
    for row in 0..cache.len() / width.max(1) {
        let (sequence, head, position) = (row / capacity / heads, row / capacity % heads, row % capacity);
        let page = pages[(sequence * capacity + position) / size];
        let target = (page * heads + head) * size + position % size;
        (0..width).for_each(|i| pool.set(target * width + i, cache.get(row * width + i)));
    }
    pool
}

/// Entries that no position reaches are out of range, which must not matter.
fn page_table(spec: &Spec, size: usize, pages: &[usize]) -> Array {
    let per_sequence = spec.capacity() / size;
    let mut table = Array::poison(spec.index_type, &[spec.batch, per_sequence]);
    let reached = |entry: &usize| entry % per_sequence * size < spec.length(entry / per_sequence);
    let entries = Vec::from_iter((0..pages.len()).filter(reached));
    entries.iter().for_each(|&entry| table.set(entry, pages[entry] as u64));
    if spec.hazard == Hazard::BadPage {
        table.set(entries[entries.len() - 1], pages.len() as u64);
    }
    table
}

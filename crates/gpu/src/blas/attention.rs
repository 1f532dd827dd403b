//! Prefill attention in 16 bits, as two of the vendor's products with a kernel between them.
//!
//! Queries are taken in blocks whose scores fit a bounded workspace. A hidden key gets the weight 0, which does not
//! cancel an infinite or NaN value, so the portable kernel afterwards redoes each row that did not come out finite.

use std::ops::Range;

use polykern_core::primitive::{Attention, MathMode, Operand};
use polykern_core::{DType, Result};

use super::Blas;
use super::gemm::Product;
use crate::GpuDriver;
use crate::kernels::attention::{plan_portable, shape_of};
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const REAL: &str = include_str!("../kernels/c/real.h");
const WEIGHTS: &Skeleton = &Skeleton { name: "attention weights", parts: &[REAL, include_str!("c/weights.c")] };
const QUOTIENT: &Skeleton = &Skeleton { name: "attention quotient", parts: &[REAL, include_str!("c/quotient.c")] };
/// `RUN` in `real.h`.
const RUN: usize = 8;

/// The most that a block's scores, weights and sums take.
const BLOCK_BYTES: usize = 256 << 20;
/// Fewer tokens than this would leave most of a tensor core's tile empty.
const FEWEST_TOKENS: usize = 16;
/// Lengths are on the device, so the products cover a cache's whole capacity. With more than this for each token, most
/// of it may be unused, and the portable kernel, which stops at the length, is the safer choice.
const MOST_CAPACITY_PER_TOKEN: usize = 8;
/// A causal block leaves out the keys after its last token, so a long sequence is cut into this many.
const CAUSAL_BLOCKS: usize = 8;
const CAUSAL_TOKENS: usize = 128;
/// These keep the number of the library's calls within reason.
const MOST_SEQUENCES: usize = 8;
const MOST_BLOCKS: usize = 1024;

pub fn plan(gpu: &GpuDriver, attention: &Attention) -> Result<Option<Steps>> {
    let Some(blas) = suits(attention).then(|| gpu.context.blas()).flatten() else { return Ok(None) };
    let Some(cut) = Cut::new(attention) else { return Ok(None) };
    let mut steps = Steps::default();
    let room = Room::new(&mut steps, attention, &cut)?;

    let [batch, _, tokens, _] = shape_of(&attention.queries);
    let mut blocks = Vec::new();
    for sequences in pieces(batch, cut.sequences) {
        for tokens in pieces(tokens, cut.tokens) {
            let block = Block::new(attention, &room, sequences.clone(), tokens)?;
            let Some(products) = block.products(blas)? else { return Ok(None) };
            blocks.push((block, products));
        }
    }
    let workspace = Product::workspace(&mut steps, blocks.iter().flat_map(|(_, products)| products))?;
    for (block, [score, weigh]) in blocks {
        steps.push(score.with_workspace(workspace));
        block.plan_weights(gpu, &mut steps)?;
        steps.push(weigh.with_workspace(workspace));
        block.plan_quotient(gpu, &mut steps)?;
    }
    plan_portable(gpu, &mut steps, attention, true)?;
    Ok(Some(steps))
}

fn suits(Attention { queries, keys, lengths, pages, mode, .. }: &Attention) -> bool {
    let (tokens, capacity) = (queries.shape()[2], keys.shape()[2]);
    matches!(keys.dtype(), DType::F16 | DType::BF16)
        && queries.dtype() == keys.dtype()
        && *mode == MathMode::Fast
        && pages.is_none()
        && tokens >= FEWEST_TOKENS
        && capacity > 0
        && (lengths.is_none() || capacity / MOST_CAPACITY_PER_TOKEN <= tokens)
}

/// How many 16-bit numbers hold one weight. Only `bf16` may round them; `f16` keeps what rounding lost in a second one.
fn parts(attention: &Attention) -> usize {
    if attention.keys.dtype() == DType::F16 { 2 } else { 1 }
}

fn pieces(len: usize, each: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(each).map(move |first| first..len.min(first + each))
}

fn slice(operand: &Operand, axis: usize, range: &Range<usize>) -> Result<Operand> {
    let (desc, first) = operand.desc.slice(axis, range.clone(), 1)?;
    Ok(Operand { desc, slot: operand.slot, offset: operand.offset + first * desc.dtype().size() as isize })
}

/// The largest block.
struct Cut {
    sequences: usize,
    tokens: usize,
}

impl Cut {
    fn new(attention: &Attention) -> Option<Self> {
        let ([batch, heads, all_tokens, _], [_, _, capacity, width]) =
            (shape_of(&attention.queries), shape_of(&attention.values));
        let parts = parts(attention);
        let per_key = capacity.next_multiple_of(RUN).checked_mul(4 + 2 * parts)?;
        let fitting = BLOCK_BYTES / per_key.checked_add(width.checked_mul(4 * parts)?)?.saturating_add(4) / heads;
        let wanted =
            all_tokens.div_ceil(if attention.causal { CAUSAL_BLOCKS } else { 1 }).next_multiple_of(CAUSAL_TOKENS);
        let tokens = all_tokens.min(wanted).min(fitting / FEWEST_TOKENS * FEWEST_TOKENS);
        let sequences = fitting.checked_div(tokens)?.min(batch).min(MOST_SEQUENCES);
        (batch.div_ceil(sequences) * all_tokens.div_ceil(tokens) <= MOST_BLOCKS).then_some(Self { sequences, tokens })
    }
}

/// The temporaries, which all blocks share. Each has a row for each query, or for each part of each query's weights.
struct Room {
    scores: Operand,
    weights: Operand,
    sums: Operand,
    totals: Operand,
}

impl Room {
    fn new(steps: &mut Steps, attention: &Attention, cut: &Cut) -> Result<Self> {
        let [_, _, capacity, width] = shape_of(&attention.values);
        let (queries, parts) = (cut.sequences * attention.queries.shape()[1] * cut.tokens, parts(attention));
        // Rows start on multiples of 16 bytes, which tensor cores need.
        let padded = capacity.next_multiple_of(RUN);
        Ok(Self {
            scores: steps.temporary(DType::F32, &[queries, padded])?,
            weights: steps.temporary(attention.keys.dtype(), &[queries * parts, padded])?,
            sums: steps.temporary(DType::F32, &[queries * parts, width])?,
            totals: steps.temporary(DType::F32, &[queries])?,
        })
    }
}

/// Some tokens of some sequences.
struct Block<'a> {
    /// The problem, narrowed to these queries and to the keys that they can see.
    attention: Attention,
    room: &'a Room,
    /// The whole cache's capacity.
    capacity: usize,
    /// How many tokens of the sequence come after the block's first.
    later_tokens: usize,
}

impl<'a> Block<'a> {
    fn new(whole: &Attention, room: &'a Room, sequences: Range<usize>, tokens: Range<usize>) -> Result<Self> {
        let (all_tokens, capacity) = (whole.queries.shape()[2], whole.keys.shape()[2]);
        let keys = 0..if whole.causal { capacity.saturating_sub(all_tokens - tokens.end).max(1) } else { capacity };
        let narrow = |operand: &Operand, rows: &Range<usize>| slice(&slice(operand, 0, &sequences)?, 2, rows);
        let attention = Attention {
            output: narrow(&whole.output, &tokens)?,
            queries: narrow(&whole.queries, &tokens)?,
            keys: narrow(&whole.keys, &keys)?,
            values: narrow(&whole.values, &keys)?,
            lengths: whole.lengths.map(|lengths| slice(&lengths, 0, &sequences)).transpose()?,
            mask: whole.mask.map(|mask| narrow(&mask, &tokens)).transpose()?,
            ..*whole
        };
        Ok(Self { attention, room, capacity, later_tokens: all_tokens - 1 - tokens.start })
    }

    /// `scores = queries @ keys^T` and `sums = weights @ values`.
    fn products(&self, blas: &dyn Blas) -> Result<Option<[Product; 2]>> {
        let Attention { queries, keys, values, .. } = &self.attention;
        let ([sequences, heads, tokens, width], [_, kv_heads, seen, value_width]) =
            (shape_of(queries), shape_of(values));
        let group = heads / kv_heads;
        // A corner of a temporary, with its rows spread over the leading axes of `shape`.
        let corner = |temporary: &Operand, shape: &[usize]| {
            let rows = slice(temporary, 0, &(0..shape[..shape.len() - 1].iter().product()))?;
            slice(&rows, 1, &(0..shape[shape.len() - 1]))?.view(|desc| desc.reshape(shape))
        };

        let queries = queries.view(|desc| desc.reshape(&[sequences, kv_heads, group, tokens, width]))?;
        let keys = keys.t().view(|desc| desc.unsqueeze(2)?.broadcast(&[sequences, kv_heads, group, width, seen]))?;
        let scores = corner(&self.room.scores, &[sequences, kv_heads, group, tokens, seen])?;
        let rows = group * tokens * parts(&self.attention);
        let weights = corner(&self.room.weights, &[sequences, kv_heads, rows, seen])?;
        let sums = corner(&self.room.sums, &[sequences, kv_heads, rows, value_width])?;
        let products = Product::new(blas, &scores, &queries, &keys).zip(Product::new(blas, &sums, &weights, values));
        Ok(products.map(Into::into))
    }

    fn kernel(&self, skeleton: &'static Skeleton) -> Builder {
        let [_, heads, tokens, _] = shape_of(&self.attention.queries);
        let mut kernel = Builder::new(skeleton);
        kernel.define("REAL_BYTES", 4).define("PARTS", parts(&self.attention)).pointer("totals", &self.room.totals);
        kernel.number("heads", heads).number("tokens", tokens);
        kernel
    }

    fn plan_weights(&self, gpu: &GpuDriver, steps: &mut Steps) -> Result<()> {
        let (Attention { queries, keys, lengths, mask, causal, scale, .. }, room) = (&self.attention, self.room);
        let (count, seen) = (queries.shape()[..3].iter().product::<usize>(), keys.shape()[2]);
        let width = seen.div_ceil(2 * RUN).min(GROUP).next_power_of_two();
        let mut kernel = self.kernel(WEIGHTS);
        kernel.pointer("scores", &room.scores).pointer("weights", &room.weights).reports_faults();
        kernel.tensor::<1>("lengths", lengths.as_ref(), queries).tensor::<4>("mask", mask.as_ref(), queries);
        kernel.number("queries", count).number("keys", seen).number("padded_keys", room.scores.shape()[1]);
        kernel.number("capacity", self.capacity).number("later_tokens", self.later_tokens).number("causal", *causal);
        kernel.real("scale", DType::F32, *scale).number("width", width);
        steps.push(kernel.finish(gpu, (count * width).div_ceil(GROUP), format_args!("{width} threads a query"))?);
        Ok(())
    }

    fn plan_quotient(&self, gpu: &GpuDriver, steps: &mut Steps) -> Result<()> {
        let output = &self.attention.output;
        let value_width = output.shape()[3];
        let runs = output.len() / value_width * value_width.div_ceil(RUN);
        let mut kernel = self.kernel(QUOTIENT);
        kernel.pointer("sums", &self.room.sums).tensor::<4>("output", Some(output), output);
        kernel.number("value_width", value_width).number("runs", runs);
        steps.push(kernel.finish(gpu, runs.div_ceil(GROUP), format_args!("{RUN} elements a thread"))?);
        Ok(())
    }
}

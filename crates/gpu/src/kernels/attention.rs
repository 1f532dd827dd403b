//! Attention, and writing its cache.

use polykern_core::Result;
use polykern_core::primitive::{Attention, CacheWrite, Operand};
use polykern_core::walk::{Axis, Walk};

use super::{RUN, groups_to_fill, real_kernel, threads_for};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const ATTENTION: &Skeleton = skeleton!("attention": "real.h", "cache.h", "attention.c");
const MERGE: &Skeleton = skeleton!("attention merge": "real.h", "attention_merge.c");
const WRITE: &Skeleton = skeleton!("cache write": "real.h", "cache.h", "cache_write.c");
/// `QUERIES` and `COLUMNS` in `attention.c`.
const QUERIES: usize = 8;
const COLUMNS: usize = 256;

pub fn shape_of(operand: &Operand) -> [usize; 4] {
    std::array::from_fn(|axis| operand.shape()[axis])
}

/// Adds what `cache.h` needs, and returns a sequence's capacity.
fn describe_cache(kernel: &mut Builder, cache: &Operand, pages: Option<&Operand>) -> usize {
    let [page_count, _, page_size, _] = shape_of(cache);
    let capacity = page_size * pages.map_or(1, |table| table.shape()[1]);
    kernel.tensor::<2>("pages", pages, cache).number("page_count", page_count).number("page_size", page_size);
    kernel.number("capacity", capacity).reports_faults();
    capacity
}

pub fn plan(gpu: &GpuDriver, steps: &mut Steps, attention: &Attention) -> Result<()> {
    let Some(decomposed) = crate::blas::plan_attention(gpu, attention)? else {
        return plan_portable(gpu, steps, attention, false);
    };
    *steps = decomposed;
    Ok(())
}

/// With `repair`, the output has been computed another way, and is computed again only where it is not finite.
pub fn plan_portable(gpu: &GpuDriver, steps: &mut Steps, attention: &Attention, repair: bool) -> Result<()> {
    let Attention { output, queries, keys, values, lengths, pages, mask, causal, scale, .. } = attention;
    let ([batch, heads, tokens, width], [_, kv_heads, _, value_width]) = (shape_of(queries), shape_of(values));
    let (compute, per_key) = (keys.dtype().compute(), heads / kv_heads * tokens);
    let mut kernel = real_kernel(gpu, ATTENTION, compute)?;
    let capacity = describe_cache(&mut kernel, keys, pages.as_ref());

    // With too few queries to occupy the device, as in decoding, the keys are split too.
    let pieces = batch * kv_heads * per_key.div_ceil(QUERIES) * value_width.div_ceil(COLUMNS);
    let splits = if repair { 1 } else { (groups_to_fill(gpu) / pieces).min(capacity.div_ceil(GROUP)).max(1) };
    let states =
        (splits > 1).then(|| steps.temporary(compute, &[batch, heads, tokens, splits, value_width + 2])).transpose()?;

    let present =
        [("output", output), ("queries", queries), ("keys", keys), ("values", values)].map(|(name, t)| (name, Some(t)));
    for (name, operand) in
        present.into_iter().chain([("lengths", lengths.as_ref()), ("mask", mask.as_ref()), ("states", states.as_ref())])
    {
        kernel.tensor::<4>(name, operand, output);
    }
    kernel.define("REPAIR", u8::from(repair)).number("causal", *causal).real("scale", compute, *scale);
    kernel.number("tokens", tokens).number("kv_heads", kv_heads).number("heads_per_key", heads / kv_heads);
    kernel.number("queries_per_key", per_key).number("width", width).number("value_width", value_width);
    kernel.number("column_lanes", threads_for(value_width.min(COLUMNS), RUN));
    kernel.number("splits", splits).number("pieces", pieces * splits);
    let method =
        if repair { "only where the output is not finite".to_owned() } else { format!("fused, key splits {splits}") };
    steps.push(kernel.finish(gpu, pieces * splits, method)?);

    if let Some(states) = &states {
        let queries = Walk::new(2, (0..3).map(|axis| Axis::of(&[output, states], &[], axis)));
        let mut merge = real_kernel(gpu, MERGE, compute)?;
        merge.tensor::<4>("output", Some(output), output).pointer("states", states).number("splits", splits);
        merge.number("value_width", value_width).number("elements", output.len()).loops(
            "queries",
            2,
            queries.axes().iter().rev(),
        );
        steps.push(merge.finish(gpu, output.len().div_ceil(GROUP), "one element a thread")?);
    }
    Ok(())
}

pub fn plan_write(gpu: &GpuDriver, steps: &mut Steps, write: &CacheWrite) -> Result<()> {
    let CacheWrite { cache, rows, positions, pages } = write;
    let [batch, heads, tokens, width] = shape_of(rows);
    let mut kernel = real_kernel(gpu, WRITE, rows.dtype())?;
    describe_cache(&mut kernel, cache, pages.as_ref());
    for (name, operand) in [("cache", cache), ("rows", rows), ("positions", positions)] {
        kernel.tensor::<4>(name, Some(operand), cache);
    }
    kernel.number("heads", heads).number("width", width).number("tokens", tokens).number("all_tokens", batch * tokens);
    steps.push(kernel.finish(gpu, batch * tokens, "one group a token")?);
    Ok(())
}

//! Attention, and the key-value caches that it reads.
//!
//! A cache has one of three forms:
//! - **contiguous**: `[batch, kv_heads, capacity, d]`, with any strides;
//! - **packed**: the same shape, with keys packed as transposed and values as not transposed;
//! - **paged**: `[pages, kv_heads, page_size, d]`, with a table `[batch, pages_per_sequence]`. Position `p` of
//!   sequence `b` is row `p % page_size` of page `table[b, p / page_size]`, and the capacity is
//!   `pages_per_sequence * page_size`. Entries that no position reaches may hold anything.

use super::{MathMode, Operand};

/// `softmax(scale * queries @ keys^T + mask) @ values`, without storing the scores.
///
/// Float operands are all `f64` or a mix of `f32`, `f16` and `bf16`; keys and values have one type and form. Each run
/// of `heads / kv_heads` query heads shares a key-value head.
///
/// A key is *hidden* from a query if it is at or past its sequence's length, after the query in causal order, or if its
/// mask is false or minus infinity. Hidden keys and their values have no effect whatever they hold, and a query that
/// sees no key gives zeros. Bad lengths and pages are reported before anything is written.
#[derive(Clone, Debug)]
pub struct Attention {
    /// `[batch, heads, tokens, dv]`.
    pub output: Operand,
    /// `[batch, heads, tokens, d]`, where `d` is not 0.
    pub queries: Operand,
    /// A cache of width `d`.
    pub keys: Operand,
    /// A cache of width `dv`.
    pub values: Operand,
    /// `[batch]`: how many keys each sequence has, at most the capacity. Without it, each has the capacity.
    pub lengths: Option<Operand>,
    /// The table of a paged cache.
    pub pages: Option<Operand>,
    /// `[batch, heads, tokens, capacity]`: bools, true where a key is seen, or floats added to the scores.
    pub mask: Option<Operand>,
    /// Whether the queries are the last `tokens` of their sequence, each seeing keys up to its own position.
    pub causal: bool,
    /// What scores are multiplied by. It is finite.
    pub scale: f64,
    /// The shortcuts allowed.
    pub mode: MathMode,
}

/// Stores rows in a cache, casting them to its type. Of rows with one destination, the last in row-major order of
/// `positions` wins. Bad positions and pages are reported before anything is written.
#[derive(Clone, Debug)]
pub struct CacheWrite {
    /// A cache of keys or of values, of floats.
    pub cache: Operand,
    /// `[batch, kv_heads, tokens, d]` floats.
    pub rows: Operand,
    /// `[batch, tokens]`: where each token goes, below the capacity.
    pub positions: Operand,
    /// The table of a paged cache.
    pub pages: Option<Operand>,
}

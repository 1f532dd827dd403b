//! Fused attention.
//!
//! A task takes the queries of a few tokens, for all the heads that share one key-value head, through the keys a block
//! at a time. It keeps each query's highest score, total weight and weighted sum so far, and so never holds more scores
//! than one strip of queries has for one block. When there are too few queries to occupy the threads, as in decoding,
//! the keys are split as well, in a way that depends only on their number, and the parts are merged at the end.

mod cache;
mod task;
mod weights;
mod write;

use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::host::check_index;
use polykern_core::primitive::{Attention, MathMode};
use polykern_core::{DType, Result};
pub use write::plan_write;

use self::cache::{Cache, Pages};
use self::task::{Place, Task};
use self::weights::{STRIP_ROWS, Weigher};
use crate::blocks::{Transfer, value};
use crate::cpu::{Cpu, part_of};
use crate::matmul::Engine;
use crate::memory::{LINE, Layout, with_scratch};

/// With at most this many queries per key-value head, a caller's cache is read in place rather than packed.
const FEW_QUERIES: usize = 12;
/// The keys that are scored at a time.
const BLOCK_KEYS: usize = 512;
/// Keys are split until there are about this many pieces of work, or until a part has about the second number of them.
const PIECES: usize = 32;
const SPLIT_KEYS: usize = 512;

/// How the tiles get at the keys and values.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Packed,
    /// Each task packs the block that it needs.
    Repacked,
    InPlace,
}

/// Where rows of one kind are in a task's scratch memory.
#[derive(Clone, Copy)]
struct Area {
    offset: isize,
    row_bytes: usize,
}

/// A task's scratch memory.
struct Areas {
    /// The running results, laid out as in shared memory.
    state: Area,
    queries: Area,
    scores: Area,
    weights: Area,
    /// One block's weighted values.
    update: Area,
    mask: Area,
    keys: Area,
    values: Area,
    /// One value as stored, and one widened.
    spare: Area,
    bytes: usize,
}

struct AttentionKernel {
    cpu: Arc<Cpu>,
    attention: Attention,
    compute: DType,
    keys: Cache,
    values: Cache,
    pages: Option<Pages>,
    access: Access,
    /// For scores, and for weighted values.
    engines: [Engine; 2],
    weigher: Weigher,
    load_queries: Transfer,
    load_mask: Option<Transfer>,
    widen_values: Transfer,
    store: Transfer,
    capacity: usize,
    /// The query heads per key-value head.
    group: usize,
    /// The tokens in a task.
    task_tokens: usize,
    /// The pieces of work before keys are split, and the most parts that they are split into.
    pieces: usize,
    most_splits: usize,

    areas: Areas,
}

pub fn plan(cpu: &Arc<Cpu>, attention: &Attention) -> Box<dyn Kernel> {
    let Attention { output, queries, keys, values, mask, .. } = attention;
    let (&[batch, heads, tokens, d], kv_heads, dv) = (shape_of(queries), keys.shape()[1], values.shape()[3]);
    let (isa, dtype, compute, group) = (cpu.isa, keys.dtype(), keys.dtype().compute(), heads / kv_heads);
    let pages = attention.pages.map(|table| Pages::new(table, keys));
    let capacity = pages.as_ref().map_or(keys.shape()[2], Pages::capacity);
    let (key_cache, value_cache) = (Cache::new(cpu, keys, true), Cache::new(cpu, values, false));

    let dense = key_cache.has_dense_rows() && value_cache.has_dense_rows();
    let access = match keys.is_packed() {
        true => Access::Packed,
        false if dense && group * tokens <= FEW_QUERIES => Access::InPlace,
        false => Access::Repacked,
    };
    let dot_pairs = attention.mode == MathMode::Fast && queries.dtype() == DType::BF16;
    let engines = match access {
        Access::InPlace => [Engine::transposed(isa, dtype, dot_pairs, d), Engine::plain(isa, dtype)],
        _ => [Engine::packed(isa, dtype, dot_pairs); 2],
    };

    // Packing a block is worth it only for many queries. Otherwise small tasks even out the causal triangle better.
    let task_rows = if access == Access::Repacked { 288 } else { 96 };
    let task_tokens = tokens.div_ceil(tokens.div_ceil((task_rows / group).max(1)));
    let rows = task_tokens * group;
    let strip_rows = rows.min(STRIP_ROWS);
    let pieces = batch * kv_heads * tokens.div_ceil(task_tokens);
    let most_splits = if group * tokens <= 64 { (PIECES / pieces).max(1) } else { 1 };

    let mut layout = Layout::default();
    let mut area = |rows: usize, len: usize, size: usize| {
        // An odd number of lines keeps rows from sharing cache sets.
        let row_bytes = (len.saturating_mul(size).div_ceil(LINE) | 1).saturating_mul(LINE);
        Area { offset: layout.reserve(rows, row_bytes), row_bytes }
    };
    let repacks = usize::from(access == Access::Repacked);
    let areas = Areas {
        state: area(rows, dv + 2, compute.size()),
        queries: area(rows, d, engines[0].left.size()),
        scores: area(strip_rows, BLOCK_KEYS, compute.size()),
        weights: area(strip_rows, BLOCK_KEYS, engines[1].left.size()),
        update: area(strip_rows, dv, compute.size()),
        mask: area(1, BLOCK_KEYS, compute.size()),
        keys: area(repacks, key_cache.block_panels(BLOCK_KEYS).bytes(), 1),
        values: area(repacks, value_cache.block_panels(BLOCK_KEYS).bytes(), 1),
        spare: area(2, dv, compute.size()),
        bytes: layout.bytes(),
    };

    Box::new(AttentionKernel {
        cpu: cpu.clone(),
        attention: attention.clone(),
        weigher: Weigher::new(cpu, compute, engines[1].left),
        load_queries: Transfer::new(isa, queries.dtype(), engines[0].left),
        load_mask: mask.map(|mask| Transfer::new(isa, mask.dtype(), compute)),
        widen_values: Transfer::new(isa, dtype, compute),
        store: Transfer::new(isa, compute, output.dtype()),
        keys: key_cache,
        values: value_cache,
        compute,
        pages,
        access,
        engines,
        capacity,
        group,
        task_tokens,
        pieces,
        most_splits,
        areas,
    })
}

fn shape_of(operand: &polykern_core::primitive::Operand) -> &[usize; 4] {
    operand.shape().try_into().expect("the operands of attention have four axes")
}

impl AttentionKernel {
    /// How many keys a sequence has.
    unsafe fn length(&self, slots: &[Address], sequence: usize) -> Result<usize> {
        let Some(lengths) = &self.attention.lengths else { return Ok(self.capacity) };
        // SAFETY: the caller vouches for the launch and the sequence.
        check_index(unsafe { value(lengths, slots, &[sequence]) }, self.capacity + 1, "a length")
    }

    /// Into how many parts a sequence's keys are split.
    fn splits(&self, length: usize) -> usize {
        // An even number suits the usual thread counts.
        let wanted = if length < SPLIT_KEYS / 2 { 1 } else { (length / SPLIT_KEYS).max(1).next_multiple_of(2) };
        wanted.min(self.most_splits)
    }

    /// Which sequence, head and tokens a piece of work is. Later tokens see more keys, so they come first.
    fn place(&self, piece: usize) -> Place {
        let (tokens, kv_heads) = (self.attention.queries.shape()[2], self.attention.keys.shape()[1]);
        let parts = tokens.div_ceil(self.task_tokens);
        let first = (parts - 1 - piece % parts) * self.task_tokens;
        Place {
            sequence: piece / parts / kv_heads,
            kv_head: piece / parts % kv_heads,
            tokens: first..tokens.min(first + self.task_tokens),
        }
    }

    fn tasks(&self, keys: usize, pieces: usize) -> usize {
        let Attention { queries, values, keys: cache, .. } = &self.attention;
        let (&[_, heads, tokens, d], dv) = (shape_of(queries), values.shape()[3]);
        let factors = [2, cache.shape()[1], d + dv, cache.dtype().size()];
        let bytes = factors.into_iter().fold(keys, usize::saturating_mul);
        let cost = self.cpu.cost(bytes, keys as f64 * (heads * tokens) as f64 * (d + dv + 16) as f64);
        if self.cpu.tasks(cost, pieces) == 1 { 1 } else { pieces.min((cost / 1000.0) as usize) }
    }
}

impl Kernel for AttentionKernel {
    fn explain(&self) -> String {
        let access = match self.access {
            Access::Packed => "packed",
            Access::Repacked => "packed block by block",
            Access::InPlace => "in place",
        };
        let (rows, keys, splits) = (self.task_tokens * self.group, BLOCK_KEYS, self.splits(self.capacity));
        let tasks = self.tasks(self.capacity.saturating_mul(self.attention.queries.shape()[0]), self.pieces * splits);
        let (engine, summary) = (self.engines[0].name, self.cpu.summary(tasks, self.areas.bytes));
        format!(
            "attention: {engine}, cache {access}, {rows} queries by {keys} keys, key splits up to {splits}; {summary}"
        )
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract. Lengths and pages are checked first. Each task has its own running results,
        // and each piece its own part of the output.
        unsafe {
            let (mut keys, mut splits) = (0usize, 1);
            for sequence in 0..self.attention.queries.shape()[0] {
                let length = self.length(slots, sequence)?;
                self.pages.iter().try_for_each(|pages| pages.check(slots, sequence, 0..length))?;
                (keys, splits) = (keys.saturating_add(length), splits.max(self.splits(length)));
            }
            let (parts, state_bytes) =
                (self.pieces * splits, self.task_tokens * self.group * self.areas.state.row_bytes);
            let tasks = self.tasks(keys, parts);

            with_scratch(if splits > 1 { parts.saturating_mul(state_bytes) } else { 0 }, |shared| {
                let state_of = |part: usize| shared.offset((part * state_bytes) as isize);
                self.cpu.pool.try_run(tasks, move |task| {
                    with_scratch(self.areas.bytes, |scratch| {
                        for part in part_of(parts, tasks, task) {
                            let (place, split) = (self.place(part / splits), part % splits);
                            let length = self.length(slots, place.sequence)?;
                            let state =
                                if splits > 1 { state_of(part) } else { scratch.offset(self.areas.state.offset) };
                            let task = Task { kernel: self, slots, scratch, state, place, length };
                            if split < self.splits(length) {
                                task.attend(self.splits(length), split);
                            }
                            if splits == 1 {
                                task.store();
                            }
                        }
                        Ok(())
                    })
                })?;
                for piece in (0..self.pieces).take_while(|_| splits > 1) {
                    let (place, first) = (self.place(piece), piece * splits);
                    let length = self.length(slots, place.sequence)?;
                    let task =
                        Task { kernel: self, slots, scratch: Address::EMPTY, state: state_of(first), place, length };
                    (1..self.splits(length)).for_each(|split| task.merge(state_of(first + split)));
                    task.store();
                }
                Ok(())
            })
        }
    }
}

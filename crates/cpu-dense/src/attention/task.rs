//! One task's walk through the keys.
//!
//! Its queries are rows, token by token and within a token head by head, so that neighbours see nearly the same keys.

use std::ops::Range;

use polykern_core::DType;
use polykern_core::backend::Address;
use polykern_core::primitive::Operand;

use super::cache::{Cache, Head};
use super::weights::{Decays, STRIP_ROWS, Scores};
use super::{Access, Area, AttentionKernel, BLOCK_KEYS};
use crate::blocks::{Block, byte_stride, element};
use crate::cpu::{part_of, pieces_of};
use crate::matmul::{Panels, Prefetch, Strip};

/// How far ahead of the tiles a packed cache is fetched.
const READ_AHEAD_BYTES: isize = 6 << 10;
/// The rows of a caller's values that are read at a time, while the next are fetched.
const IN_PLACE_VALUES: usize = 32;

/// Which queries a task has.
pub struct Place {
    pub sequence: usize,
    pub kv_head: usize,
    pub tokens: Range<usize>,
}

/// The callers of its unsafe methods vouch for the launch, for checked lengths and pages, and for the memory.
pub struct Task<'a> {
    pub kernel: &'a AttentionKernel,
    pub slots: &'a [Address],
    pub scratch: Address,
    pub state: Address,
    pub place: Place,
    /// The number of keys in the sequence.
    pub length: usize,
}

/// A block of keys or values in packed form: the layout, where it is, and the position in it of the block's first.
type Packed = (Panels, Address, usize);

impl Task<'_> {
    fn rows(&self) -> usize {
        self.place.tokens.len() * self.kernel.group
    }

    fn head(&self) -> Head<'_> {
        let Place { sequence, kv_head, .. } = self.place;
        Head { slots: self.slots, pages: self.kernel.pages.as_ref(), sequence, number: kv_head }
    }

    fn area(&self, area: Area, dtype: DType) -> Block {
        Block::rows(self.scratch.offset(area.offset), area.row_bytes, dtype.size())
    }

    fn states(&self, start: Address) -> Block {
        Block::rows(start, self.kernel.areas.state.row_bytes, self.kernel.compute.size())
    }

    /// What differences of scores are multiplied by, unless scores have to be scaled beforehand.
    fn late_scale(&self) -> Option<f64> {
        let attention = &self.kernel.attention;
        (attention.mask.is_none() && (1e-30..1e30).contains(&attention.scale)).then_some(attention.scale)
    }

    /// How many keys the queries of the task's token number `token` see, the mask aside.
    fn seen_by(&self, token: usize) -> usize {
        let attention = &self.kernel.attention;
        let later_tokens = attention.queries.shape()[2] - 1 - (self.place.tokens.start + token);
        if attention.causal { self.length.saturating_sub(later_tokens) } else { self.length }
    }

    /// Calls `visit` with matching blocks of `tensor` and of `rows` that cover the task's queries, and their height.
    fn each_query_block(&self, tensor: &Operand, rows: Block, visit: impl Fn(&Block, &Block, usize)) {
        let (Place { sequence, kv_head, tokens }, group) = (&self.place, self.kernel.group);
        let first =
            Block::matrix(tensor).moved_to(element(tensor, self.slots, &[*sequence, kv_head * group, tokens.start]));
        let by_head = Block { row: byte_stride(tensor, 1), ..first };
        if tokens.len() == 1 {
            return visit(&by_head, &rows, group);
        }
        for head in 0..group {
            let every_token = Block { row: rows.row * group as isize, ..rows.at(head, 0) };
            visit(&first.moved_to(by_head.at(head, 0).start), &every_token, tokens.len());
        }
    }

    /// Takes the queries through part `split` of `splits` of the keys, and leaves the result in the state.
    pub unsafe fn attend(&self, splits: usize, split: usize) {
        let kernel = self.kernel;
        let (queries, d) = (self.area(kernel.areas.queries, kernel.engines[0].left), kernel.keys.width());
        let width = kernel.keys.panels.width;
        let own = part_of(self.length.div_ceil(width), splits, split);
        let keys = own.start * width..(own.end * width).min(self.seen_by(self.place.tokens.len() - 1));
        // SAFETY: the contract of a `Task`.
        unsafe {
            (kernel.weigher.clear)(&self.states(self.state), self.rows(), kernel.values.width());
            self.each_query_block(&kernel.attention.queries, queries, |from, to, rows| {
                kernel.load_queries.run(to, from, rows, d)
            });
            for block in pieces_of(keys, BLOCK_KEYS) {
                let packed_keys = self.packed(&kernel.keys, kernel.areas.keys, block.clone());
                let packed_values = self.packed(&kernel.values, kernel.areas.values, block.clone());
                for rows in pieces_of(0..self.rows(), STRIP_ROWS) {
                    self.attend_strip(rows, block.clone(), packed_keys.as_ref(), packed_values.as_ref());
                }
            }
        }
    }

    /// A block of `cache` in packed form, unless it is read in place.
    unsafe fn packed(&self, cache: &Cache, room: Area, block: Range<usize>) -> Option<Packed> {
        match self.kernel.access {
            Access::InPlace => None,
            Access::Packed => Some((cache.panels, cache.matrix(&self.head()), block.start)),
            Access::Repacked => {
                let room = self.scratch.offset(room.offset);
                // SAFETY: the contract of a `Task`.
                unsafe { cache.repack(&self.head(), block.clone(), room) };
                Some((cache.block_panels(block.len()), room, 0))
            }
        }
    }

    unsafe fn attend_strip(
        &self,
        rows: Range<usize>,
        block: Range<usize>,
        keys: Option<&Packed>,
        values: Option<&Packed>,
    ) {
        let kernel = self.kernel;
        let AttentionKernel { areas, compute, engines, weigher, group, .. } = kernel;
        let mut seen = [0; STRIP_ROWS];
        let (mut token, mut head) = (rows.start / group, rows.start % group);
        for seen in &mut seen[..rows.len()] {
            *seen = self.seen_by(token).clamp(block.start, block.end) - block.start;
            (token, head) = if head + 1 == *group { (token + 1, 0) } else { (token, head + 1) };
        }
        let strip = Scores {
            scores: self.area(areas.scores, *compute),
            weights: self.area(areas.weights, engines[1].left),
            state: self.states(self.state).at(rows.start, 0),
            rows: rows.len(),
            keys: seen[rows.len() - 1],
            seen,
            value_width: kernel.values.width(),
            scale: self.late_scale().unwrap_or(1.0),
        };
        if strip.keys == 0 {
            return;
        }

        let (update, mut decays) = (self.area(areas.update, *compute), Decays([0.0; _]));
        // SAFETY: the contract of a `Task`; the areas were laid out for the largest strip and block.
        unsafe {
            self.score(&strip, rows.start, block.start, keys);
            if self.late_scale().is_none() {
                rows.clone().for_each(|row| self.adjust(&strip, row, row - rows.start, block.start));
            }
            (weigher.weigh)(&strip, &mut decays);
            self.combine_values(&strip, update, rows.start, block.start, values);
            let mut first = 0;
            while let Some(row) = (weigher.absorb)(&strip, &update, &decays, first) {
                (weigher.absorb_exactly)(&strip, &decays, row, &|key| self.widened_value(block.start, key, values));
                first = row + 1;
            }
        }
    }

    /// What to fetch while reading `bytes` of the cache from `start`. Only the first strip finds them in memory.
    fn read_ahead(&self, first_row: usize, start: Address, bytes: usize) -> Prefetch {
        let from_memory = first_row == 0 && self.kernel.access == Access::Packed;
        if from_memory { Prefetch::Run(start.offset(READ_AHEAD_BYTES), bytes) } else { Prefetch::Nothing }
    }

    /// `queries @ keys^T`.
    unsafe fn score(&self, strip: &Scores, first_row: usize, first_key: usize, packed: Option<&Packed>) {
        let (kernel, engine) = (self.kernel, &self.kernel.engines[0]);
        let (a, depth) = (self.area(kernel.areas.queries, engine.left).at(first_row, 0), kernel.keys.width());
        let product = |b, keys: Range<usize>| {
            let (c, cols) = (strip.scores.at(0, keys.start), keys.len());
            Strip { a, b, c, rows: strip.rows, cols, depth, accumulate: false, prefetch: Prefetch::Nothing }
        };
        // SAFETY: the contract of a `Task`.
        unsafe {
            if let Some((panels, matrix, first)) = packed {
                for keys in panels.pieces(0..strip.keys) {
                    let b = panels.panel(*matrix, 0, first + keys.start);
                    let prefetch = self.read_ahead(first_row, b.start, panels.column_bytes() * keys.len());
                    engine.multiply(&Strip { prefetch, ..product(b, keys) });
                }
            } else {
                for (run, rows) in kernel.keys.runs(&self.head(), first_key..first_key + strip.keys) {
                    engine.multiply_transposed(&product(rows.t(), run.start - first_key..run.end - first_key));
                }
            }
        }
    }

    /// Scales and masks the scores of the task's query `row`, which is `strip_row` of the strip.
    unsafe fn adjust(&self, strip: &Scores, row: usize, strip_row: usize, first_key: usize) {
        let AttentionKernel { attention, load_mask, weigher, areas, compute, group, .. } = self.kernel;
        let Place { sequence, kv_head, tokens } = &self.place;
        let (staged, seen) = (self.area(areas.mask, *compute), strip.seen[strip_row]);
        // SAFETY: the contract of a `Task`.
        unsafe {
            let mask = attention.mask.as_ref().zip(load_mask.as_ref()).filter(|_| seen > 0).map(|(mask, load)| {
                let index = [*sequence, kv_head * group + row % group, tokens.start + row / group, first_key];
                load.run(&staged, &Block::matrix(mask).moved_to(element(mask, self.slots, &index)), 1, seen);
                staged.start
            });
            let of_bools = attention.mask.is_some_and(|mask| mask.dtype() == DType::Bool);
            (weigher.adjust)(strip.scores.at(strip_row, 0).start, mask, seen, attention.scale, of_bools);
        }
    }

    /// `update = weights @ values`.
    unsafe fn combine_values(
        &self,
        strip: &Scores,
        update: Block,
        first_row: usize,
        first_key: usize,
        packed: Option<&Packed>,
    ) {
        let (cache, engine) = (&self.kernel.values, &self.kernel.engines[1]);
        let product = |b, keys: Range<usize>, cols: Range<usize>| {
            let (a, c, depth) = (strip.weights.at(0, keys.start), update.at(0, cols.start), keys.len());
            Strip {
                a,
                b,
                c,
                rows: strip.rows,
                cols: cols.len(),
                depth,
                accumulate: keys.start > 0,
                prefetch: Prefetch::Nothing,
            }
        };
        // SAFETY: the contract of a `Task`.
        unsafe {
            if let Some((panels, matrix, first)) = packed {
                for cols in panels.pieces(0..cache.width()) {
                    let b = panels.panel(*matrix, *first, cols.start);
                    let prefetch =
                        self.read_ahead(first_row, b.start, panels.resized(strip.keys, 1).column_bytes() * cols.len());
                    engine.multiply(&Strip { prefetch, ..product(b, 0..strip.keys, cols) });
                }
            } else {
                for (run, rows) in cache.runs(&self.head(), first_key..first_key + strip.keys) {
                    // A few rows at a time, so that all the panels' parts of them are read close together.
                    for keys in pieces_of(0..run.len(), IN_PLACE_VALUES) {
                        let first = run.start - first_key;
                        for cols in cache.panels.pieces(0..cache.width()) {
                            let (b, piece) = (rows.at(keys.start, cols.start), first + keys.start..first + keys.end);
                            let prefetch = Prefetch::Like(b.at(IN_PLACE_VALUES, 0).start);
                            engine.multiply(&Strip { prefetch, ..product(b, piece, cols) });
                        }
                    }
                }
            }
        }
    }

    /// The value of the block's key number `key`, in the compute type.
    unsafe fn widened_value(&self, first_key: usize, key: usize, packed: Option<&Packed>) -> Address {
        let AttentionKernel { attention, values, widen_values, areas, compute, .. } = self.kernel;
        let (mut stored, widened) =
            (self.area(areas.spare, attention.values.dtype()), self.area(areas.spare, *compute).at(1, 0));
        // SAFETY: the contract of a `Task`.
        unsafe {
            match packed {
                Some((panels, matrix, first)) => {
                    panels.read(stored, *matrix, first + key..first + key + 1, 0..values.width())
                }
                None => {
                    values.runs(&self.head(), first_key + key..first_key + key + 1).for_each(|(_, row)| stored = row)
                }
            }
            widen_values.run(&widened, &stored, 1, values.width());
        }
        widened.start
    }

    /// Folds in the state that another split of the keys left.
    pub unsafe fn merge(&self, other: Address) {
        let (width, scale) = (self.kernel.values.width(), self.late_scale().unwrap_or(1.0));
        // SAFETY: the contract of a `Task`.
        unsafe { (self.kernel.weigher.merge)(&self.states(self.state), &self.states(other), self.rows(), width, scale) }
    }

    /// Turns the state into the output.
    pub unsafe fn store(&self) {
        let (kernel, state, width) = (self.kernel, self.states(self.state), self.kernel.values.width());
        // SAFETY: the contract of a `Task`.
        unsafe {
            (kernel.weigher.conclude)(&state, self.rows(), width);
            self.each_query_block(&kernel.attention.output, state, |to, from, rows| {
                kernel.store.run(to, from, rows, width)
            });
        }
    }
}

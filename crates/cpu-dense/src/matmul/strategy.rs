//! Choosing how to do a product: where each factor is read from, and how the work is cut up.

use polykern_core::DType;

use super::{Engine, Panels};
use crate::blocks::Block;
use crate::cpu::Cpu;

/// Up to this many rows, the time goes into reading `b`, so it is read once and not rearranged.
const FEW_ROWS: usize = 16;
/// A `b` of up to this size stays in the first-level cache however it is laid out.
const SMALL_BYTES: usize = 40 << 10;
/// A `b` that spans up to this much stays in the second-level cache without being packed.
const IN_CACHE_BYTES: usize = 640 << 10;
/// The part of `b` that is kept in the second-level cache while rows of `a` go by.
const BLOCK_BYTES: usize = 384 << 10;
/// The part of a panel that a few rows work on while the next is fetched.
const CHUNK_BYTES: usize = 32 << 10;
/// The most of each row of `a` that is worked on before going on to the next rows.
const DEPTH_BYTES: usize = 4 << 10;
/// The most rows and columns whose sums wait together for the epilogue.
const BLOCK_SHAPE: [usize; 2] = [96, 256];

/// Where the tiles read `b` from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// It is already packed.
    Packed,
    /// Each task packs the block that it needs.
    Repacked,
    /// In place, by rows.
    Rows,
    /// In place, by columns, as dot products.
    Columns,
}

/// One matrix product of a batch.
pub struct Problem {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: (DType, Block),
    pub b: (DType, Block),
    pub packed: bool,
    /// Whether the `bf16` dot-product instruction may be used.
    pub dot_pairs: bool,
}

pub struct Strategy {
    pub source: Source,
    pub engine: Engine,
    /// The layout of a packed `b`.
    pub panels: Panels,
    /// Whether `a` goes through scratch memory, to change its type or layout.
    pub stages_a: bool,
    /// The most rows, columns and values of `k` that are worked on at a time.
    pub block: [usize; 3],
    /// Into how many parts the rows and the panels of each product are cut.
    pub parts: [usize; 2],
    pub tasks: usize,
}

impl Problem {
    fn has_few_rows(&self) -> bool {
        self.m <= FEW_ROWS
    }

    fn b_is_small(&self) -> bool {
        self.k.saturating_mul(self.n * self.b.0.size()) <= SMALL_BYTES
    }

    /// Whether `b` can be read by rows again and again without being packed. Gaps between its rows count, because they
    /// leave some of a cache's sets unused.
    fn b_stays_in_cache(&self) -> bool {
        let row_bytes = self.b.1.row.unsigned_abs().max(self.n * self.b.0.size());
        self.b_is_small() || self.k.saturating_mul(row_bytes) <= IN_CACHE_BYTES
    }

    fn source(&self, cpu: &Cpu) -> Source {
        let &Self { m, n, k, b: (dtype, b), .. } = self;
        // Each dot product ends in a sum across lanes, which only a long one makes up for.
        let dots_pay = k >= 32 && (n <= 4 || (self.has_few_rows() && (k >= 8 * m || !self.b_is_small())));
        // Packing `bf16` makes pairs, which double the rate.
        let pairs_pay = self.dot_pairs && cpu.isa.has_bf16_pairs();
        if self.packed {
            Source::Packed
        } else if b.t().is_dense(dtype.size()) && dots_pay {
            Source::Columns
        } else if b.is_dense(dtype.size()) && (self.has_few_rows() || (self.b_stays_in_cache() && !pairs_pay)) {
            Source::Rows
        } else {
            Source::Repacked
        }
    }

    /// The values of `k` and the panels in one block of `b`.
    fn block_of_b(&self, source: Source, engine: &Engine, panels: &Panels) -> (usize, usize) {
        let (k, size) = (self.k.max(1), self.b.0.size());
        match source {
            Source::Columns => (k, 1),
            Source::Rows if self.b_stays_in_cache() => (k, self.n.div_ceil(panels.width)),
            // A few rows of it at a time, each read as a long stream.
            Source::Rows => (8 * size.min(4), 32),
            _ if self.has_few_rows() => (even_part(k, CHUNK_BYTES / (panels.width * size)).next_multiple_of(2), 1),
            _ => {
                let depth = even_part(k, DEPTH_BYTES / engine.left.size()).next_multiple_of(2);
                (depth, (BLOCK_BYTES / (depth * panels.width * size)).clamp(1, BLOCK_SHAPE[1] / panels.width))
            }
        }
    }

    /// Into how many parts the rows and the panels are cut, to give about `tasks` in all. No result depends on this, so
    /// it may depend on the threads.
    fn parts(&self, source: Source, [panels, block_panels]: [usize; 2], tasks: usize, threads: usize) -> [usize; 2] {
        let (batch, m, few_rows) = (self.batch, self.m, self.has_few_rows());
        let wanted = match source {
            // Narrow parts of its rows would not be read as streams.
            Source::Rows if !self.b_stays_in_cache() => tasks.min(threads * batch),
            // Memory serves the threads unevenly.
            _ if few_rows && tasks > threads => 2 * tasks,
            _ => tasks,
        };
        // A part's rows share the fetching or packing of each block, so they are many. Where there are enough, giving
        // each thread its own keeps them in its cache from one operator to the next.
        let mut row_parts = m.div_ceil(if source == Source::Repacked { 1024 } else { 256 });
        if row_parts > 1 && tasks > 1 {
            row_parts = row_parts.next_multiple_of(threads).min(m.div_ceil(128));
        }
        let mut col_parts = wanted.div_ceil(batch * row_parts).min(panels);
        if !few_rows && source != Source::Columns {
            col_parts = col_parts.min(panels.div_ceil(block_panels).max(threads.div_ceil(batch * row_parts)));
        }

        // The threads need equal shares. A few panels may not divide evenly, but rows nearly always do.
        let even = batch >= 8 * threads || (batch * row_parts).is_multiple_of(threads);
        if tasks > 1 && !even {
            if panels.is_multiple_of(threads) || panels >= 16 * threads {
                col_parts = col_parts.next_multiple_of(threads).min(panels);
            } else if !few_rows || panels < threads {
                row_parts = row_parts.next_multiple_of(threads).min(m.div_ceil(6));
            }
        }
        [row_parts, col_parts]
    }
}

/// The length of each part when `len` is cut into as few equal parts as keep to `most`.
fn even_part(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

impl Strategy {
    pub fn new(cpu: &Cpu, problem: &Problem) -> Self {
        let &Problem { batch, m, n, k, a: (a_type, a), b: (b_type, _), dot_pairs, .. } = problem;
        let (source, panels) = (problem.source(cpu), Panels::new(cpu, b_type, k, n));
        let engine = match source {
            Source::Packed | Source::Repacked => Engine::packed(cpu.isa, b_type, dot_pairs),
            Source::Rows => Engine::plain(cpu.isa, b_type),
            Source::Columns => Engine::transposed(cpu.isa, b_type, dot_pairs, k),
        };
        // Tiles that broadcast single values can step through `a` in any way, which is fine while there is little of it.
        let broadcasts = source != Source::Columns && engine.left != DType::BF16;
        let readable = a.is_dense(a_type.size()) || (broadcasts && (problem.b_is_small() || problem.has_few_rows()));

        let operations = batch as f64 * m as f64 * n as f64 * k as f64 * engine.left.size() as f64 / 4.0;
        let bytes = k.saturating_mul(n * b_type.size()).saturating_add(m * n).saturating_mul(2).saturating_mul(batch);
        let (tasks, threads) = (cpu.tasks(cpu.cost(bytes, operations), usize::MAX), cpu.pool.threads());
        let (panel_count, (depth, block_panels)) =
            (n.div_ceil(panels.width), problem.block_of_b(source, &engine, &panels));
        let parts = problem.parts(source, [panel_count, block_panels], tasks, threads);
        let block_rows = m.div_ceil(parts[0]).min(BLOCK_SHAPE[0]);
        let block_cols = even_part(panel_count.div_ceil(parts[1]), block_panels) * panels.width;
        Self {
            source,
            engine,
            panels,
            stages_a: a_type != engine.left || !readable,
            block: [block_rows, block_cols, depth],
            parts,
            tasks: if tasks == 1 { 1 } else { (batch * parts[0] * parts[1]).min(threads * 64) },
        }
    }
}

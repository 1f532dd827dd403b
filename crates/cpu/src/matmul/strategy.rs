//! Choosing how to do a product: where each factor is read from, and how the work is cut up.

use polykern_core::DType;

use super::{Engine, Panels};
use crate::blocks::Block;
use crate::cpu::Cpu;

/// Up to this many rows, the time goes into reading `b`, so it is read once and not rearranged.
const FEW_ROWS: usize = 16;
/// A `b` of up to this size stays in the first-level cache however it is laid out.
const SMALL_BYTES: usize = 40 << 10;
/// The part of `b` that is kept in the second-level cache while rows of `a` go by.
const BLOCK_BYTES: usize = 384 << 10;
/// The part of a panel that a few rows work on while the next is fetched.
const CHUNK_BYTES: usize = 32 << 10;

pub fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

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
    /// Whether `a` goes through scratch memory, to change its type or layout or to pad it.
    pub stages_a: bool,
    /// The most rows, columns and values of `k` that are worked on at a time.
    pub block: [usize; 3],
    /// Into how many parts the rows and the panels of each product are cut.
    pub parts: [usize; 2],
    pub tasks: usize,
}

impl Strategy {
    pub fn new(cpu: &Cpu, problem: &Problem) -> Self {
        let &Problem { batch, m, n, k, a: (a_type, a), b: (b_type, b), packed, dot_pairs } = problem;
        let size = b_type.size();
        let panels = Panels::new(cpu, b_type, k, n);
        let (small, few_rows) = (k.saturating_mul(n * size) <= SMALL_BYTES, m <= FEW_ROWS);
        let pairs_pay = dot_pairs && cpu.isa.has_bf16_pairs() && m > 8 && !small;
        let source = match () {
            _ if packed => Source::Packed,
            _ if b.t().is_dense(size) && k >= 32 && ((few_rows && (k >= 8 * m || !small)) || n <= 4) => Source::Columns,
            _ if b.is_dense(size)
                && (small || few_rows)
                && !(pairs_pay || (dot_pairs && cpu.isa.has_bf16_pairs() && m > 16)) =>
            {
                Source::Rows
            }
            _ => Source::Repacked,
        };
        let engine = match source {
            Source::Packed | Source::Repacked => Engine::packed(cpu.isa, b_type, dot_pairs),
            Source::Rows => Engine::plain(cpu.isa, b_type),
            Source::Columns => Engine::transposed(cpu.isa, b_type, dot_pairs, k),
        };
        let any_step = source != Source::Columns && engine.left != DType::BF16 && (small || few_rows);
        let stages_a =
            a_type != engine.left || !k.is_multiple_of(engine.step) || !(any_step || a.is_dense(a_type.size()));

        // How the work is cut up changes no result, so it may depend on the threads.
        let (width, threads) = (panels.width, cpu.pool.threads());
        let panel_count = n.div_ceil(width);
        let operations = batch as f64 * m as f64 * n as f64 * k as f64 * engine.left.size() as f64 / 4.0;
        let bytes = (k.saturating_mul(n * size).saturating_mul(2)).saturating_add(4 * m * n).saturating_mul(batch);
        let tasks = cpu.tasks(cpu.cost(bytes, operations), usize::MAX);

        let in_even_parts = |len: usize, most: usize, unit: usize| {
            len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(unit).max(unit)
        };
        let (depth, block_panels) = match source {
            Source::Columns => (k.max(1), knob("PK_CP", 1)),
            Source::Rows if small => (k.max(1), panel_count),
            Source::Rows => (knob("PK_RD", 16), knob("PK_RP", 16)),
            Source::Repacked if few_rows && b.is_dense(size) => (knob("PK_RD", 16) * 2, knob("PK_RP", 16)),
            _ if few_rows => (in_even_parts(k, knob("PK_CH", CHUNK_BYTES) / (width * size), 2), 1),
            _ => {
                let depth = in_even_parts(k, knob("PK_KB", 4096) / engine.left.size(), 2);
                (depth, (knob("PK_BB", BLOCK_BYTES) / (depth * width * size)).clamp(1, knob("PK_NC", 256) / width))
            }
        };

        // A task's rows share each block of `b`, so they are many; but enough of them also keep a thread's rows its own.
        let mut row_parts = m.div_ceil(knob("PK_M", if source == Source::Repacked { 1024 } else { 256 }));
        let wanted = tasks.div_ceil(batch);
        if row_parts > 1 && tasks > 1 {
            row_parts = row_parts.next_multiple_of(threads).min(m.div_ceil(128));
        }
        let mut col_parts = wanted.div_ceil(row_parts).min(panel_count);
        if !few_rows && source != Source::Columns {
            col_parts = col_parts.min(panel_count.div_ceil(block_panels).max(threads.div_ceil(row_parts * batch)));
        }
        if row_parts * col_parts < wanted.min(2 * threads)
            || (tasks > 1 && !(batch * row_parts * col_parts).is_multiple_of(threads) && panel_count < 8 * threads)
        {
            row_parts = row_parts.next_multiple_of(threads).min(m.div_ceil(if few_rows { m } else { 12 }));
        }
        let part_panels = panel_count.div_ceil(col_parts);
        let block_cols = in_even_parts(part_panels, block_panels, 1) * width;
        let block_rows = m.div_ceil(row_parts).min(knob("PK_MC", 48));
        let tasks = if tasks == 1 { 1 } else { batch * row_parts * col_parts };
        let tasks = tasks.min(threads * 64);
        Self {
            source,
            engine,
            panels,
            stages_a,
            block: [block_rows, block_cols, depth],
            parts: [row_parts, col_parts],
            tasks,
        }
    }
}

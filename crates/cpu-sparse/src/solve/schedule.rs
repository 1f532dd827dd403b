//! The analysis for triangular solves: the triangle's rows, packed in the order that they are solved in, and what each
//! group of them waits for.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_core::primitive::sparse::{Analysis, Purpose, Study, Triangle};
use polykern_cpu_dense::memory::Buffer;
use polykern_cpu_dense::{Cpu, part_of};
use polykern_sparse::{Csr, Index};

use super::chunks::{Cut, Steps};
use super::order::{LARGEST_WINDOW, Orderer, chains_for};
use crate::line::Number;
use crate::sharing::{collect, room, tasks_for};

/// Progress is counted in groups of this many rows.
const GROUP: usize = 128;
const ROWS_AHEAD: isize = 768;
/// A chunk keeps up to this many groups behind what it needs, or its prefetches would take lines that are being
/// written.
const TRAILING_GROUPS: usize = 24;
/// A chunk waits for this many before it one by one, and for any earlier ones to be finished.
pub const WATCHED_CHUNKS: usize = 64;
/// What it costs to hear of another thread's progress, in units of one entry's work.
const LATENCY: usize = 600;

/// Where the chunks are cut at no good places, threads gain only once they spend their time waiting for memory.
const EVENLY_SHARED_FROM: usize = 1 << 20;

/// After how many groups a chunk of this many says how far it is. Between distant cores, each word of it can cost more
/// than a group does.
pub fn announced_every(groups: usize) -> usize {
    (groups / 8).clamp(1, 8)
}

/// A distance between rows, or a row's length.
pub trait Word: Copy + Send + Sync {
    fn of(number: isize) -> Self;
    fn get(self) -> isize;
}

macro_rules! words {
    ($($word:ty),+) => {$(
        impl Word for $word {
            #[inline(always)]
            fn of(number: isize) -> Self {
                number as Self
            }

            #[inline(always)]
            fn get(self) -> isize {
                self as isize
            }
        }
    )+};
}

words!(i16, i32);

/// For each row: how far it is from the row before, its length, and how far each of its columns is from it. The nearest
/// column comes last, since its element of `x` is the last to be known.
pub enum Words {
    Narrow(Buffer<i16>),
    Wide(Buffer<i32>),
}

/// Evaluates `$body` with `$words` as a slice of either width.
macro_rules! with_words {
    ($of:expr, $words:ident => $body:expr) => {
        match $of {
            $crate::solve::schedule::Words::Narrow($words) => $body,
            $crate::solve::schedule::Words::Wide($words) => $body,
        }
    };
}

pub(super) use with_words;

pub struct Group {
    pub rows: usize,
    /// Where its needs end among the chunk's.
    pub needs_end: usize,
    work: usize,
}

pub struct Chunk {
    pub first_row: usize,
    /// The rows, and the entries off the diagonal, of the chunks before it.
    pub rows_before: usize,
    pub entries_before: usize,
    pub groups: Vec<Group>,
    /// Earlier chunks, and how many of their groups.
    pub needs: Vec<(usize, usize)>,
}

/// What depends on the pattern alone.
pub struct Layout {
    pub chunks: Vec<Chunk>,
    pub words: Words,
    pub threads: usize,
    /// How many rows ahead the vectors are asked for.
    pub ahead: isize,
    entries: usize,
    cut: Cut,
    chains: usize,
}

pub struct Schedule<T: Copy> {
    pub layout: Arc<Layout>,
    /// For each row, its values in the order of the words, and then the inverse of its pivot.
    pub values: Buffer<T>,
}

/// # Safety
/// As for [`analyse`](crate::analyse).
pub unsafe fn schedule<T: Number, I: Index>(cpu: &Cpu, study: &Study<'_>) -> Result<Option<Arc<dyn Analysis>>> {
    // SAFETY: the caller's contract.
    let csr = unsafe { Csr::<T, I>::of(&study.matrix, study.slots) };
    let (Purpose::Solve(triangle), 1..0x7fff_ffff) = (study.purpose, csr.rows) else { return Ok(None) };
    let layout = match study.earlier.and_then(|earlier| (earlier as &dyn Any).downcast_ref::<Schedule<T>>()) {
        Some(earlier) => earlier.layout.clone(),
        None => Arc::new(Layout::new(cpu, &Steps::new(cpu, csr.pattern, triangle.is_lower())?)?),
    };
    let values = with_words!(&layout.words, words => pack_values(cpu, &csr, triangle, &layout, words)?);
    Ok(values.map(|values| Arc::new(Schedule { layout, values }) as _))
}

/// Runs `work` on every chunk's number, and collects what it gives. Each task has its own `S`.
fn each_chunk<I: Index, S: Default, R: Send + Sync>(
    cpu: &Cpu,
    steps: &polykern_sparse::Pattern<I>,
    chunks: usize,
    work: impl Fn(&mut S, usize) -> R + Sync,
) -> Vec<R> {
    let tasks = tasks_for(cpu, steps, 2.0).min(chunks);
    let parts = collect(cpu, tasks, |task| {
        let mut state = S::default();
        Vec::from_iter(part_of(chunks, tasks, task).map(|chunk| work(&mut state, chunk)))
    });
    parts.into_iter().flatten().collect()
}

/// The order of a triangle's steps.
struct Sequence<'a, I: Copy> {
    steps: &'a Steps<'a, I>,
    starts: Vec<usize>,
    order: Buffer<u32>,
    /// Each step's group within its chunk.
    groups: Buffer<u32>,
    /// Whether chunks may have to wait for each other.
    has_needs: bool,
    /// A chunk lags by at most this fraction of the one before, which leaves room for every thread.
    lags_in_a_chunk: usize,
}

impl Layout {
    fn new<I: Index>(cpu: &Cpu, steps: &Steps<I>) -> Result<Self> {
        let chains = chains_for(steps.mean_entries());
        let (cut, starts) = steps.cut(chains);
        // SAFETY: each chunk's part of the order, and its steps' groups, are written by one task.
        let (order, groups, sizes) = unsafe {
            let ((order, orders), (groups, all_groups)) = (room::<u32>(steps.len())?, room::<u32>(steps.len())?);
            let sizes = each_chunk(cpu, &steps.pattern, starts.len() - 1, |orderer: &mut Orderer, chunk| {
                let (chunk, order) = (starts[chunk]..starts[chunk + 1], orders.part(starts[chunk]..starts[chunk + 1]));
                orderer.order(steps, chunk.clone(), chains, order);
                order
                    .iter()
                    .enumerate()
                    .for_each(|(at, &step)| all_groups.at(step as usize).write((at / GROUP) as u32));
                let farthest = chunk
                    .clone()
                    .filter_map(|step| steps.reach(step))
                    .fold(0, |most, [_, farthest]| most.max(farthest));
                (chunk.map(|step| steps.entries(step).len()).sum::<usize>(), farthest)
            });
            (order, groups, sizes)
        };
        let mut entries_before = vec![0];
        sizes.iter().for_each(|(entries, _)| entries_before.push(entries_before[entries_before.len() - 1] + entries));

        let may_share =
            cpu.pool.threads() > 1 && (cut != Cut::Evenly || entries_before[sizes.len()] >= EVENLY_SHARED_FROM);
        let lags_in_a_chunk = if cut == Cut::Trailing && starts.len() > 32 { cpu.pool.threads() + 1 } else { 6 };
        let sequence =
            Sequence { steps, starts, order, groups, has_needs: may_share && cut != Cut::Apart, lags_in_a_chunk };
        const { assert!(2 * LARGEST_WINDOW <= 1 << 15, "the step from one window to the next fits a narrow word") };
        let farthest = sizes.iter().fold(0, |most, &(_, farthest)| most.max(farthest));
        let (chunks, words) = match farthest <= i16::MAX as usize {
            true => sequence.pack(cpu, &entries_before, Words::Narrow)?,
            false => sequence.pack(cpu, &entries_before, Words::Wide)?,
        };
        let threads = cpu.pool.threads().min(chunks.len());
        let threads = if may_share && 5 * duration(&chunks, threads) <= 4 * duration(&chunks, 1) { threads } else { 1 };
        // Rows move on by whole windows, except on a flat grid: there a chunk is a few lines that go side by side.
        let is_flat = cut == Cut::Trailing && chains > 1 && 2 * farthest * chunks.len() <= steps.len();
        let ahead = if is_flat { ROWS_AHEAD / 8 } else { ROWS_AHEAD } * if steps.is_lower { 1 } else { -1 };
        Ok(Self { ahead, entries: entries_before[chunks.len()], chunks, words, threads, cut, chains })
    }
}

impl<I: Index> Sequence<'_, I> {
    fn pack<W: Word>(
        &self,
        cpu: &Cpu,
        entries_before: &[usize],
        wrap: fn(Buffer<W>) -> Words,
    ) -> Result<(Vec<Chunk>, Words)> {
        let (Self { steps, starts, .. }, count) = (self, self.starts.len() - 1);
        let word_of = |chunk: usize| entries_before[chunk] + 2 * starts[chunk];
        // SAFETY: each chunk's words are written whole, by one task.
        unsafe {
            let (words, shared) = room::<W>(word_of(count))?;
            let chunks = each_chunk(cpu, &steps.pattern, count, |(): &mut (), chunk| {
                let (first_row, order) = (steps.row(starts[chunk]), &self.order[starts[chunk]..starts[chunk + 1]]);
                let (mut words, mut last_row) = (shared.part(word_of(chunk)..word_of(chunk + 1)), first_row as isize);
                for &step in order {
                    let (row, columns, own) = (
                        steps.row(step as usize) as isize,
                        &steps.pattern.indices[steps.entries(step as usize)],
                        words,
                    );
                    let (own, rest) = own.split_at_mut(2 + columns.len());
                    (own[0], own[1]) = (W::of(row - last_row), W::of(columns.len() as isize));
                    copy_nearest_last(&mut own[2..], columns, steps.is_lower, |col| W::of(col.get() as isize - row));
                    (words, last_row) = (rest, row);
                }
                let (groups, needs) = self.groups_of(chunk);
                Chunk { first_row, rows_before: starts[chunk], entries_before: entries_before[chunk], groups, needs }
            });
            Ok((chunks, wrap(words)))
        }
    }

    fn groups_of(&self, chunk: usize) -> (Vec<Group>, Vec<(usize, usize)>) {
        let (Self { steps, starts, .. }, first_watched) = (self, chunk.saturating_sub(WATCHED_CHUNKS));
        let (watched, mut needs) = (&starts[first_watched..=chunk], Vec::new());
        let (mut needed, mut listed) = ([0; WATCHED_CHUNKS], [0; WATCHED_CHUNKS]);
        let groups = self.order[starts[chunk]..starts[chunk + 1]].chunks(GROUP).map(|group| {
            let mut work = 4 * group.len();
            for &step in group {
                work += steps.entries(step as usize).len();
                if !self.has_needs {
                    continue;
                }
                let mut other = watched.len() - 1;
                steps.each_need(step as usize, |step| {
                    if (watched[0]..starts[chunk]).contains(&step) {
                        while watched[other] > step {
                            other -= 1;
                        }
                        needed[other] = needed[other].max(self.groups[step] as usize + 1);
                    }
                    step >= watched[0]
                });
            }
            for other in (0..watched.len() - 1).filter(|&other| needed[other] > 0) {
                let groups = (watched[other + 1] - watched[other]).div_ceil(GROUP);
                let awaited = (needed[other] + TRAILING_GROUPS.min(groups / self.lags_in_a_chunk))
                    .next_multiple_of(announced_every(groups))
                    .min(groups);
                if awaited > std::mem::replace(&mut listed[other], awaited) {
                    needs.push((first_watched + other, awaited));
                }
            }
            Group { rows: group.len(), needs_end: needs.len(), work }
        });
        (groups.collect(), needs)
    }
}

#[inline(always)]
fn copy_nearest_last<A: Copy, B>(to: &mut [B], from: &[A], is_lower: bool, convert: impl Fn(A) -> B) {
    if is_lower {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from));
    } else {
        to.iter_mut().zip(from.iter().rev()).for_each(|(to, &from)| *to = convert(from));
    }
}

impl Chunk {
    /// Each group, with its part of the needs.
    #[inline]
    pub fn groups(&self) -> impl Iterator<Item = (&Group, Range<usize>)> {
        self.groups
            .iter()
            .scan(0, |start, group| Some((group, std::mem::replace(start, group.needs_end)..group.needs_end)))
    }
}

/// How long this many threads would take, by playing the pipeline through.
fn duration(chunks: &[Chunk], threads: usize) -> usize {
    let (mut free, mut done) = (vec![0; threads], Vec::<Vec<usize>>::with_capacity(chunks.len()));
    let latency = if threads == 1 { 0 } else { LATENCY };
    for chunk in chunks {
        let Some(now) = free.iter_mut().min() else { break };
        *now += latency;
        let times = chunk.groups().map(|(group, needs)| {
            let ready = chunk.needs[needs].iter().map(|&(other, groups)| done[other][groups - 1] + latency).max();
            *now = ready.unwrap_or(0).max(*now) + group.work;
            *now
        });
        done.push(times.collect());
    }
    free.into_iter().max().unwrap_or(0)
}

/// `None` if some pivot has no inverse to multiply by.
fn pack_values<T: Number, I: Index, W: Word>(
    cpu: &Cpu,
    csr: &Csr<T, I>,
    triangle: Triangle,
    layout: &Layout,
    words: &[W],
) -> Result<Option<Buffer<T>>> {
    let smallest = if T::DTYPE.real().size() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    // SAFETY: each chunk's values are written whole, by one task.
    unsafe {
        let (values, shared) = room::<T>(layout.entries + csr.rows)?;
        let invertible = each_chunk(cpu, csr, layout.chunks.len(), |(): &mut (), chunk| {
            let Chunk { first_row, rows_before, entries_before, groups, .. } = &layout.chunks[chunk];
            let (mut row, mut word, mut at) =
                (*first_row, entries_before + 2 * rows_before, entries_before + rows_before);
            (0..groups.iter().map(|group| group.rows).sum()).fold(true, |invertible, _: usize| {
                row = row.wrapping_add_signed(words[word].get());
                let (len, entries) = (words[word + 1].get() as usize, csr.row(row));
                let (first, pivot) = if triangle.is_lower() {
                    (entries.start, entries.start + len)
                } else {
                    (entries.end - len, (entries.end - len).wrapping_sub(1))
                };
                copy_nearest_last(
                    shared.part(at..at + len),
                    &csr.values[first..first + len],
                    triangle.is_lower(),
                    |value| value,
                );
                let inverse = if triangle.is_unit() { T::ONE } else { T::ONE.over(csr.values[pivot]) };
                shared.at(at + len).write(inverse);
                (word, at) = (word + 2 + len, at + 1 + len);
                invertible & (smallest..f64::INFINITY).contains(&inverse.magnitude())
            })
        });
        Ok(invertible.into_iter().all(|invertible| invertible).then_some(values))
    }
}

impl<T: Copy> fmt::Debug for Schedule<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout { chunks, words, threads, cut, chains, .. } = &*self.layout;
        write!(f, "packed rows with {}-bit offsets", with_words!(words, words => 8 * size_of_val(&words[0])))?;
        if *chains > 1 {
            write!(f, ", ordered to interleave {chains} chains")?;
        }
        match (threads, cut) {
            (1, _) => write!(f, "; one thread"),
            (_, Cut::Apart) => write!(f, "; {threads} threads on {} independent chunks", chunks.len()),
            _ => write!(f, "; {threads} threads in a pipeline of {} chunks", chunks.len()),
        }
    }
}

impl<T: Number> Analysis for Schedule<T> {
    fn explain(&self) -> String {
        format!("{self:?}")
    }

    fn bytes(&self) -> usize {
        let chunks = self
            .layout
            .chunks
            .iter()
            .map(|chunk| size_of::<Chunk>() + size_of_val(&*chunk.groups) + size_of_val(&*chunk.needs));
        chunks.sum::<usize>()
            + with_words!(&self.layout.words, words => size_of_val(&**words))
            + size_of_val(&*self.values)
    }

    fn depends_on_values(&self) -> bool {
        true
    }
}

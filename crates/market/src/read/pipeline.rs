//! Shares the body of a file between threads.
//!
//! A thread takes the next block of lines from the source, parses it as if it were the first, and hands it in. Blocks
//! join the result in the order of the file, so neither it nor an error depends on the threads. Reading or inflating,
//! parsing, and joining all overlap, and the text is never in memory as a whole.

use std::collections::BTreeMap;
use std::sync::Mutex;

use polykern_core::Result;
use polykern_pool::Pool;

use super::at_line;
use super::body::{self, Progress};
use super::list::List;
use super::source::Source;
use crate::{Header, Index, Layout, Value, lock};

/// The threads meet after this many blocks each, which bounds what can pile up behind one that has stalled.
const BLOCKS_PER_ROUND: usize = 32;
/// Memory is touched this far ahead between rounds, since a page fault while joining holds up every thread.
const ENTRIES_TOUCHED: usize = 4 << 20;

struct Block<I, V> {
    text: Vec<u8>,
    list: List<I, V>,
    outcome: Outcome,
}

enum Outcome {
    Unread(polykern_core::Error),
    Parsed(Progress),
    Refused,
}

struct Assembly<'a, I, V> {
    header: &'a Header,
    list: List<I, V>,
    /// How many entries to make room for at once.
    plausible: usize,
    progress: Progress,
    joined: usize,
    /// Blocks that were handed in before their turn, by number.
    early: BTreeMap<usize, Block<I, V>>,
    /// Buffers to use again.
    spare: Vec<(Vec<u8>, List<I, V>)>,
    /// Set by the end of the file or its first error.
    verdict: Option<Result<()>>,
}

/// Reads all that follows the `header_lines` of a file, whose size is `file_bytes` if that is known.
pub fn read<I: Index, V: Value>(
    source: Source,
    header: &Header,
    header_lines: u64,
    file_bytes: usize,
    pool: &Pool,
) -> Result<List<I, V>> {
    let source = Mutex::new((source, 0));
    let assembly = Mutex::new(Assembly {
        header,
        list: List::default(),
        // No entry is shorter than two bytes, unless it is compressed.
        plausible: file_bytes / 2,
        progress: Progress::after_lines(header_lines),
        joined: 0,
        early: BTreeMap::new(),
        spare: Vec::new(),
        verdict: None,
    });
    // The first block comes alone: it may be all there is, and otherwise it reserves the memory to be touched.
    let (mut tasks, mut touched) = (1, 0);
    loop {
        pool.run(tasks, |_| process_block(&source, &assembly, header));
        let mut assembly = lock(&assembly);
        if let Some(verdict) = assembly.verdict.take() {
            return verdict.map(|()| std::mem::take(&mut assembly.list));
        }
        let joined = assembly.list.values.len();
        if touched <= joined + ENTRIES_TOUCHED / 4 {
            assembly.list.touch(ENTRIES_TOUCHED, pool);
            touched = assembly.list.values.capacity().min(joined + ENTRIES_TOUCHED);
        }
        tasks = if lock(&source).0.is_drained() { 1 } else { BLOCKS_PER_ROUND * pool.threads() };
    }
}

fn process_block<I: Index, V: Value>(
    source: &Mutex<(Source, usize)>,
    assembly: &Mutex<Assembly<I, V>>,
    header: &Header,
) {
    let (mut text, mut list) = match &mut *lock(assembly) {
        Assembly { verdict: Some(_), .. } => return,
        Assembly { spare, .. } => spare.pop().unwrap_or_default(),
    };
    let (number, read) = {
        let (source, taken) = &mut *lock(source);
        *taken += 1;
        (*taken - 1, source.next_block(&mut text))
    };
    let outcome = match read {
        Ok(()) => body::parse(&text, header, Progress::default(), &mut list).map_or(Outcome::Refused, Outcome::Parsed),
        Err(error) => Outcome::Unread(error),
    };
    lock(assembly).hand_in(number, Block { text, list, outcome });
}

impl<I: Index, V: Value> Assembly<'_, I, V> {
    fn hand_in(&mut self, number: usize, block: Block<I, V>) {
        self.early.insert(number, block);
        while self.verdict.is_none()
            && let Some(mut block) = self.early.remove(&self.joined)
        {
            self.verdict = match self.join(&mut block) {
                Ok(()) if block.text.is_empty() => Some(self.check_complete()),
                Ok(()) => None,
                failure => Some(failure),
            };
            self.joined += 1;
            self.spare.push((block.text, block.list));
        }
    }

    fn join(&mut self, block: &mut Block<I, V>) -> Result<()> {
        let progress = match &block.outcome {
            Outcome::Unread(error) => return Err(at_line(self.progress.lines + 1)(error.clone())),
            Outcome::Parsed(progress) => self.progress.followed_by(*progress, self.header),
            Outcome::Refused => None,
        };
        self.progress = match progress {
            Some(progress) => progress,
            // Now that its place is known, a second reading finds the first fault and its true line.
            None => body::parse(&block.text, self.header, self.progress, &mut List::<I, V>::default())?,
        };
        let needed = self.list.values.len() + block.list.values.len();
        if needed > self.list.values.capacity() {
            // The header only ever lowers this, so a false claim costs no more than the file could really hold.
            let with_indices = self.header.layout == Layout::Coordinate;
            let claimed = if with_indices { self.header.mirrored() } else { self.header.stored };
            self.list.reserve(self.plausible.max(needed.saturating_mul(4)).min(claimed), with_indices)?;
        }
        self.list.append(&mut block.list);
        Ok(())
    }

    fn check_complete(&self) -> Result<()> {
        let Progress { lines, stored, .. } = self.progress;
        if stored < self.header.stored { Err(at_line(lines)(body::truncated(self.header, stored))) } else { Ok(()) }
    }
}

//! Storing new rows in a cache.

use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::CacheWrite;
use polykern_core::{Format, Result};

use super::cache::{Cache, Head, Pages};
use super::shape_of;
use crate::blocks::{Block, Transfer, element, value};
use crate::cpu::{Cpu, part_of};
use crate::indexing::IndexCheck;
use crate::memory::with_scratch;

/// The most tokens with consecutive positions that are stored together.
const RUN: usize = 64;

struct WriteKernel {
    cpu: Arc<Cpu>,
    write: CacheWrite,
    cache: Cache,
    pages: Option<Pages>,
    check: IndexCheck,
    transfer: Transfer,
    /// For rows that must be cast before they are packed.
    scratch: usize,
    tasks: usize,
}

pub fn plan_write(cpu: &Arc<Cpu>, write: &CacheWrite) -> Box<dyn Kernel> {
    let CacheWrite { cache, rows, positions, pages } = write;
    let pages = pages.map(|table| Pages::new(table, cache));
    let capacity = pages.as_ref().map_or(cache.shape()[2], Pages::capacity);
    let (&[_, heads, tokens, d], casts) = (shape_of(rows), cache.is_packed() && cache.dtype() != rows.dtype());
    Box::new(WriteKernel {
        cpu: cpu.clone(),
        write: write.clone(),
        cache: Cache::new(cpu, cache, cache.format() == Format::Packed { transposed: true }),
        check: IndexCheck::new(cpu, positions, capacity, "a position"),
        transfer: Transfer::new(cpu.isa, rows.dtype(), cache.dtype()),
        scratch: if casts { (d * cache.dtype().size()).saturating_mul(RUN.min(tokens)) } else { 0 },
        // Sequences may share pages, so only heads are sure not to collide.
        tasks: cpu.tasks(cpu.cost(rows.len().saturating_mul(16), 0.0), heads),
        pages,
    })
}

impl WriteKernel {
    unsafe fn position(&self, slots: &[Address], sequence: usize, token: usize) -> usize {
        // SAFETY: the caller vouches for the launch and the token.
        unsafe { value(&self.write.positions, slots, &[sequence, token]) }.to::<u64>() as usize
    }

    unsafe fn write_head(&self, head: &Head<'_>, scratch: Address) {
        let CacheWrite { cache, rows, .. } = &self.write;
        let (&[.., tokens, d], size) = (shape_of(rows), cache.dtype().size());
        let mut token = 0;
        // SAFETY: the caller vouches for the launch; positions and pages have been checked.
        unsafe {
            while token < tokens {
                let first = self.position(head.slots, head.sequence, token);
                let follows = |&more: &usize| self.position(head.slots, head.sequence, token + more) == first + more;
                let count = 1 + (1..RUN.min(tokens - token)).take_while(follows).count();
                let mut from =
                    Block::matrix(rows).moved_to(element(rows, head.slots, &[head.sequence, head.number, token]));
                if cache.is_packed() {
                    if self.scratch > 0 {
                        let uncast = std::mem::replace(&mut from, Block::rows(scratch, d * size, size));
                        self.transfer.run(&from, &uncast, count, d);
                    }
                    self.cache.pack(&self.cache.panels, self.cache.matrix(head), first..first + count, from);
                } else {
                    for (run, to) in self.cache.runs(head, first..first + count) {
                        self.transfer.run(&to, &from.at(run.start - first, 0), run.len(), d);
                    }
                }
                token += count;
            }
        }
    }
}

impl Kernel for WriteKernel {
    fn explain(&self) -> String {
        format!("cache write: by runs of positions; {}", self.cpu.summary(self.tasks, self.scratch))
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let &[batch, heads, tokens, _] = shape_of(&self.write.rows);
        // SAFETY: the launch's contract; tasks get different heads.
        unsafe {
            self.check.run(slots)?;
            if let Some(pages) = &self.pages {
                for (sequence, token) in (0..batch * tokens).map(|row| (row / tokens, row % tokens)) {
                    let position = self.position(slots, sequence, token);
                    pages.check(slots, sequence, position..position + 1)?;
                }
            }
            self.cpu.pool.try_run(self.tasks, |task| {
                with_scratch(self.scratch, |scratch| {
                    for number in part_of(heads, self.tasks, task) {
                        for sequence in 0..batch {
                            self.write_head(&Head { slots, pages: self.pages.as_ref(), sequence, number }, scratch);
                        }
                    }
                    Ok(())
                })
            })
        }
    }
}

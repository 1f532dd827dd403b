//! Finding a sequence's keys or values, in any form of cache.

use std::ops::Range;

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::host::check_index;
use polykern_core::primitive::Operand;

use crate::blocks::{Block, element, value};
use crate::cpu::Cpu;
use crate::matmul::Panels;

/// The table of a paged cache.
pub struct Pages {
    table: Operand,
    /// How many pages the cache has, and how many positions each holds.
    count: usize,
    size: usize,
}

impl Pages {
    pub fn new(table: Operand, cache: &Operand) -> Self {
        Self { table, count: cache.shape()[0], size: cache.shape()[2] }
    }

    pub fn capacity(&self) -> usize {
        self.table.shape()[1] * self.size
    }

    /// Checks the entries that these positions of a sequence go through.
    ///
    /// # Safety
    /// `slots` are those of a launch, and the sequence and the positions exist.
    pub unsafe fn check(&self, slots: &[Address], sequence: usize, positions: Range<usize>) -> Result<()> {
        if positions.is_empty() {
            return Ok(());
        }
        (positions.start / self.size..positions.end.div_ceil(self.size)).try_for_each(|entry| {
            // SAFETY: the caller's contract.
            check_index(unsafe { value(&self.table, slots, &[sequence, entry]) }, self.count, "a page").map(drop)
        })
    }
}

/// The keys or the values.
pub struct Cache {
    operand: Operand,
    /// The steps between positions and along a row, if it is strided.
    steps: Block,
    /// The layout of one head, if it is packed. Keys are its columns, and values its rows.
    pub panels: Panels,
    by_columns: bool,
}

/// One head of one sequence in one launch.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub slots: &'a [Address],
    pub pages: Option<&'a Pages>,
    pub sequence: usize,
    pub number: usize,
}

impl Cache {
    /// `by_columns` says whether positions are the columns of its packed form, as they are for keys.
    pub fn new(cpu: &Cpu, operand: &Operand, by_columns: bool) -> Self {
        let (positions, width) = (operand.shape()[2], operand.shape()[3]);
        let (k, n) = if by_columns { (width, positions) } else { (positions, width) };
        Self {
            operand: *operand,
            steps: Block::matrix(operand),
            panels: Panels::new(cpu, operand.dtype(), k, n),
            by_columns,
        }
    }

    pub fn width(&self) -> usize {
        self.operand.shape()[3]
    }

    pub fn has_dense_rows(&self) -> bool {
        self.steps.is_dense(self.operand.dtype().size())
    }

    /// The packed layout of `positions` positions on their own.
    #[inline]
    pub fn block_panels(&self, positions: usize) -> Panels {
        let (k, n) = if self.by_columns { (self.width(), positions) } else { (positions, self.width()) };
        self.panels.resized(k, n)
    }

    /// Where a head of a packed cache is.
    #[inline]
    pub fn matrix(&self, head: &Head<'_>) -> Address {
        element(&self.operand, head.slots, &[head.sequence, head.number])
    }

    /// The rows at `positions` of a strided cache, in the runs that lie in one page each.
    ///
    /// # Safety
    /// The positions exist, and their pages have been checked.
    #[inline]
    pub unsafe fn runs<'a>(
        &'a self,
        head: &'a Head<'_>,
        positions: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Block)> + 'a {
        let mut start = positions.start;
        std::iter::from_fn(move || {
            let (page, row, end) = match head.pages.filter(|_| start < positions.end) {
                None => (head.sequence, start, positions.end),
                Some(Pages { table, size, .. }) => {
                    // SAFETY: the caller's contract.
                    let page = unsafe { value(table, head.slots, &[head.sequence, start / size]) }.to::<u64>();
                    (page as usize, start % size, positions.end.min(start - start % size + size))
                }
            };
            let run = std::mem::replace(&mut start, end)..end;
            (!run.is_empty())
                .then(|| (run, self.steps.moved_to(element(&self.operand, head.slots, &[page, head.number, row]))))
        })
    }

    /// Sets `positions` of a packed matrix with this layout to `rows`.
    ///
    /// # Safety
    /// The positions lie within the matrix, and `rows` holds one for each, of the cache's type.
    #[inline]
    pub unsafe fn pack(&self, panels: &Panels, matrix: Address, positions: Range<usize>, rows: Block) {
        // SAFETY: the caller's contract.
        unsafe {
            if self.by_columns {
                panels.write(matrix, rows.t(), 0..self.width(), positions)
            } else {
                panels.write(matrix, rows, positions, 0..self.width())
            }
        }
    }

    /// Packs `positions` of a strided cache into `room`, as [`block_panels`](Self::block_panels) lays them out.
    ///
    /// # Safety
    /// As for [`runs`](Self::runs), and the room is large enough.
    pub unsafe fn repack(&self, head: &Head<'_>, positions: Range<usize>, room: Address) {
        let (panels, first) = (self.block_panels(positions.len()), positions.start);
        // SAFETY: the caller's contract.
        unsafe {
            for (run, rows) in self.runs(head, positions) {
                self.pack(&panels, room, run.start - first..run.end - first, rows);
            }
        }
    }
}

//! Running a formula over tiles.
//!
//! A formula becomes a list of passes, each a compiled vector loop over one tile. Values between passes live in
//! registers: tiles of scratch memory small enough to stay in the first-level cache. Operands with adjacent columns
//! are read and written where they are.

mod compile;
mod float;
mod plain;

use polykern_core::DType;
use polykern_core::backend::Address;
use smallvec::SmallVec;

pub use compile::Destination;

use crate::blocks::{Block, Pass};
use crate::memory::LINE;

/// What all the registers together should stay within.
const REGISTER_BYTES: usize = 16 << 10;
/// Longer tiles would let memory lie idle while later passes compute, and shorter ones cost more in calls.
const TILE_ELEMENTS: usize = 1024;

/// The blocks that passes work on: a grid's operands, and then the registers.
pub type Table = SmallVec<[Block; 12]>;

struct Step {
    pass: Pass,
    /// Positions in the table.
    to: usize,
    from: [usize; 3],
    /// Whether every row has the same values, so that one is enough.
    one_row: bool,
}

/// One entry of the table, after the operands.
#[derive(Clone, Copy)]
struct Register {
    /// Which tile of scratch memory it is. Registers that are not needed at the same time share one, and a constant
    /// needs none if its readers can repeat it themselves.
    storage: Option<usize>,
    dtype: DType,
    one_row: bool,
    /// Its bytes, if it is a constant.
    constant: Option<[u64; 2]>,
}

/// A formula, ready to run on tiles of operands with known layouts.
pub struct Evaluator {
    steps: Vec<Step>,
    operands: usize,
    registers: Vec<Register>,
    storages: usize,
    /// The size of the largest element in a register.
    widest: usize,
    /// Where in the table a result with [`Destination::Anywhere`] is left.
    result: usize,
    fill: [Pass; 5],
    /// Roughly the vector instructions per element.
    pub weight: usize,
}

impl Evaluator {
    /// How many elements a tile should have.
    pub fn tile_elements(&self) -> usize {
        if self.storages == 0 && self.steps.len() <= 1 {
            return usize::MAX;
        }
        1 << (REGISTER_BYTES / (self.storages.max(1) * self.widest)).clamp(16, TILE_ELEMENTS).ilog2()
    }

    /// The scratch memory needed for tiles of this size.
    #[inline]
    pub fn scratch_bytes(&self, [rows, cols]: [usize; 2]) -> usize {
        if self.storages == 0 { 0 } else { self.storages * (rows * cols * self.widest).next_multiple_of(LINE) }
    }

    pub fn passes(&self) -> usize {
        self.steps.len()
    }

    /// Fills `table`, which is empty, for tiles of this size. Its operands are still to be located.
    ///
    /// # Safety
    /// `scratch` has [`scratch_bytes`](Self::scratch_bytes) for the same size.
    #[inline]
    pub unsafe fn prepare(&self, table: &mut Table, scratch: Address, [rows, cols]: [usize; 2]) {
        table.extend(std::iter::repeat_n(Block::EMPTY, self.operands));
        for register in &self.registers {
            let size = register.dtype.size();
            let constant = register.constant.as_ref().map(|bytes| Block::EMPTY.moved_to(Address(bytes.as_ptr() as _)));
            let stored = register.storage.map(|storage| {
                let start = scratch.offset((storage * (rows * cols * self.widest).next_multiple_of(LINE)) as isize);
                Block::rows(start, if register.one_row { 0 } else { cols * size }, size)
            });
            if let (Some(stored), Some(constant)) = (&stored, &constant) {
                // SAFETY: the register has room for a row.
                unsafe { self.fill[size.ilog2() as usize](stored, [constant; 3], 1, cols) };
            }
            let block = stored.or(constant).unwrap_or(Block::EMPTY);
            table.push(block);
        }
    }

    /// Evaluates one tile, and returns where a result with [`Destination::Anywhere`] is.
    ///
    /// # Safety
    /// `table` was prepared for tiles at least this large, and its operands are valid tiles with the compiled layouts.
    #[inline]
    pub unsafe fn run<'a>(&self, table: &'a [Block], rows: usize, cols: usize) -> &'a Block {
        for step in &self.steps {
            let [a, b, c] = step.from;
            // SAFETY: the caller's contract, and compiling gave each pass blocks of its types.
            unsafe {
                (step.pass)(
                    &table[step.to],
                    [&table[a], &table[b], &table[c]],
                    if step.one_row { 1 } else { rows },
                    cols,
                )
            };
        }
        &table[self.result]
    }
}

//! Gather and scatter, and checking a tensor of indices.

use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::host::{self, check_index};
use polykern_core::primitive::{Gather, Operand, Scatter};
use polykern_core::{Complex32, Complex64, DType, Result};

use crate::blocks::{self, Axis, Block, Grid, Origin, Pass, Transfer, Walk, byte_stride};
use crate::cpu::{Cpu, part_of, pieces_of};
use crate::map::origins;

/// Indices that are widened to 64 bits at a time.
const BATCH: usize = 256;

/// Checks every distinct element of an integer tensor against a limit, so that a kernel can fail before it writes.
pub struct IndexCheck {
    origin: Origin,
    dtype: DType,
    outer: Walk,
    inner: Axis,
    widen: Transfer,
    limit: usize,
    what: &'static str,
}

impl IndexCheck {
    /// `what` names one element in the error.
    pub fn new(cpu: &Cpu, indices: &Operand, limit: usize, what: &'static str) -> Self {
        let axes = (0..indices.rank()).map(|axis| Axis::of(&[indices], &[], axis));
        let mut outer = Walk::in_memory_order(1, axes.filter(|axis| axis.steps[0] != 0), 0);
        let (inner, dtype) = (outer.pop(), indices.dtype());
        Self {
            origin: Origin::of(indices),
            dtype,
            outer,
            inner,
            widen: Transfer::new(cpu.isa, dtype, DType::U64),
            limit,
            what,
        }
    }

    /// # Safety
    /// `slots` are those of a launch that has the tensor, which is not empty.
    #[inline]
    pub unsafe fn run(&self, slots: &[Address]) -> Result<()> {
        for line in 0..self.outer.len() {
            let mut row = Block { start: self.origin.address(slots), row: 0, col: self.inner.steps[0] };
            self.outer.locate(line, |_, bytes| row.start = row.start.offset(bytes));
            for cols in pieces_of(0..self.inner.len, BATCH) {
                // SAFETY: the caller's contract.
                unsafe {
                    let all_valid = |wide: &[u64]| wide.iter().all(|&index| index < self.limit as u64);
                    if cols.len() < 8 || !with_widened(&self.widen, row.at(0, cols.start), cols.len(), all_valid) {
                        let mut values = cols.map(|col| host::read(self.dtype, row.at(0, col).start.0));
                        values.try_for_each(|value| check_index(value, self.limit, self.what).map(drop))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Lends `work` the first `count` integers of a row, at most [`BATCH`], as `u64`.
#[inline]
unsafe fn with_widened<R>(widen: &Transfer, row: Block, count: usize, work: impl FnOnce(&[u64]) -> R) -> R {
    let mut wide = std::mem::MaybeUninit::<[u64; BATCH]>::uninit();
    // SAFETY: the caller vouches for the row, and only the part that was written is lent.
    unsafe {
        widen.run(&Block::rows(Address(wide.as_mut_ptr().cast()), 0, 8), &row, 1, count);
        work(std::slice::from_raw_parts(wide.as_ptr().cast(), count))
    }
}

/// `(listed, indexed, bytes per index, indices)`: moves one element for each index, along one row of both blocks.
type Elements = unsafe fn(&Block, &Block, isize, &[u64]);

/// Both directions: one side is *indexed*, and the other *listed* in the order of the indices.
struct IndexKernel {
    cpu: Arc<Cpu>,
    name: &'static str,
    check: IndexCheck,
    /// Over the listed side, the indexed side at index 0, and the indices.
    grid: Grid,
    index_step: isize,
    widen: Transfer,
    /// `(to, from)` for a run of elements that share an index, if each row is such a run.
    run: Option<Pass>,
    elements: Elements,
    scatters: bool,
    /// Loops that all of a tile's work is repeated over, in order, because their updates may collide.
    colliding: Walk,
    tasks: usize,
}

pub fn plan_gather(cpu: &Arc<Cpu>, gather: &Gather) -> Box<dyn Kernel> {
    let Gather { output, source, indices, axis } = gather;
    plan(cpu, [output, source, indices], *axis, Direction::Gather)
}

pub fn plan_scatter(cpu: &Arc<Cpu>, scatter: &Scatter) -> Box<dyn Kernel> {
    let Scatter { target, updates, indices, axis, add } = scatter;
    plan(cpu, [updates, target, indices], *axis, if *add { Direction::Add } else { Direction::Store })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Gather,
    Store,
    Add,
}

fn plan(cpu: &Arc<Cpu>, operands: [&Operand; 3], indexed_axis: usize, direction: Direction) -> Box<dyn Kernel> {
    let [listed, indexed, indices] = operands;
    let (dtype, scatters) = (listed.dtype(), direction != Direction::Gather);
    let axes = (0..listed.rank()).map(|number| {
        let mut axis = Axis::of(&operands, &[], number);
        axis.steps[1] *= isize::from(number != indexed_axis);
        axis
    });
    // Updates collide only along axes that do not move the target. Those keep their order and stay within a task.
    let collides = |axis: &Axis| scatters && axis.steps[1] == 0;
    let mut free = Walk::in_memory_order(3, axes.clone().filter(|axis| !collides(axis)), 0);
    let mut colliding = Walk::new(3, axes.filter(collides));
    let finest = |walk: &Walk| walk.axes().last().map_or(usize::MAX, |axis| axis.steps[0].unsigned_abs());
    let (cols, rows, ordered) = match (scatters, finest(&colliding) < finest(&free)) {
        (false, _) => (free.pop(), free.pop(), None),
        (true, true) => (colliding.pop(), free.pop(), Some(1)),
        (true, false) => (free.pop(), colliding.pop(), Some(0)),
    };

    let shares_index = cols.steps[2] == 0 && cols.steps[1] != 0 && cols.len >= 4;
    let tasks =
        cpu.tasks(cpu.cost(2 * listed.len() * dtype.size(), 0.0) * if shares_index { 1.0 } else { 8.0 }, usize::MAX);
    let area = listed.len().div_ceil(tasks * colliding.len());
    let mut grid = Grid::new(origins(&operands, 0), free, &rows, &cols);
    grid.cut(match ordered {
        None => [area / cols.len, area],
        Some(0) => [rows.len, (area / rows.len).next_multiple_of(64)],
        Some(_) => [area / cols.len, cols.len],
    });

    let (elements, add_run) = movers(dtype, direction);
    Box::new(IndexKernel {
        cpu: cpu.clone(),
        name: if scatters { "scatter" } else { "gather" },
        check: IndexCheck::new(cpu, indices, indexed.shape()[indexed_axis], "an index"),
        index_step: byte_stride(indexed, indexed_axis),
        widen: Transfer::new(cpu.isa, indices.dtype(), DType::U64),
        run: shares_index.then(|| add_run.unwrap_or_else(|| blocks::copy(cpu.isa, dtype.size()))),
        tasks: tasks.min(grid.tiles()),
        grid,
        elements,
        scatters,
        colliding,
    })
}

impl IndexKernel {
    unsafe fn move_tile(&self, [listed, indexed, indices]: [Block; 3], rows: usize, cols: usize) {
        // SAFETY: the caller vouches for the tile, and every index has been checked.
        unsafe {
            if let Some(run) = self.run {
                for batch in pieces_of(0..rows, BATCH) {
                    with_widened(&self.widen, indices.at(batch.start, 0).t(), batch.len(), |wide| {
                        for (row, &index) in batch.clone().zip(wide) {
                            let picked = indexed.moved_to(indexed.start.offset(index as isize * self.index_step));
                            let (listed, picked) = (listed.at(row, 0), picked.at(row, 0));
                            let (to, from) = if self.scatters { (&picked, &listed) } else { (&listed, &picked) };
                            run(to, [from; 3], 1, cols);
                        }
                    });
                }
                return;
            }
            for (row, batch) in (0..rows).flat_map(|row| pieces_of(0..cols, BATCH).map(move |batch| (row, batch))) {
                let [listed, indexed, indices] = [listed, indexed, indices].map(|block| block.at(row, batch.start));
                with_widened(&self.widen, indices, batch.len(), |wide| {
                    (self.elements)(&listed, &indexed, self.index_step, wide)
                });
            }
        }
    }
}

impl Kernel for IndexKernel {
    fn explain(&self) -> String {
        let unit = if self.run.is_some() { "rows" } else { "elements" };
        format!("{}: by {unit}; {}", self.name, self.cpu.summary(self.tasks, 0))
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract. Different tiles write different elements.
        unsafe {
            self.check.run(slots)?;
            self.cpu.pool.run(self.tasks, |task| {
                for tile in self.grid.visit(part_of(self.grid.tiles(), self.tasks, task)) {
                    for repeat in 0..self.colliding.len() {
                        let mut blocks = [Block::EMPTY; 3];
                        self.grid.locate(slots, &tile, &mut blocks);
                        self.colliding.locate(repeat, |i, bytes| blocks[i].start = blocks[i].start.offset(bytes));
                        self.move_tile(blocks, tile.rows, tile.cols);
                    }
                }
            });
        }
        Ok(())
    }
}

/// The mover of single elements and, when adding, the pass that adds a run.
fn movers(dtype: DType, direction: Direction) -> (Elements, Option<Pass>) {
    macro_rules! mover {
        ($T:ty, |$listed:ident, $indexed:ident| $body:expr) => {{
            unsafe fn mover(listed: &Block, indexed: &Block, index_step: isize, indices: &[u64]) {
                for (col, &index) in indices.iter().enumerate() {
                    let $listed = listed.at(0, col).row::<$T>(0);
                    let $indexed = indexed.at(0, col).row::<$T>(0).wrapping_byte_offset(index as isize * index_step);
                    // SAFETY: the caller vouches for the rows and has checked the indices.
                    unsafe { $body };
                }
            }
            mover as Elements
        }};
    }
    macro_rules! copying {
        ($bytes:literal) => {
            if direction == Direction::Gather {
                (mover!([u8; $bytes], |listed, indexed| *listed = *indexed), None)
            } else {
                (mover!([u8; $bytes], |listed, indexed| *indexed = *listed), None)
            }
        };
    }
    macro_rules! adding {
        ($T:ty, $add:path) => {{
            unsafe fn run(to: &Block, [from, ..]: [&Block; 3], _: usize, cols: usize) {
                let (to, from) = (to.t(), from.t());
                for col in 0..cols {
                    // SAFETY: the contract of a `Pass`, for one row.
                    unsafe { *to.row::<$T>(col) = $add(*to.row::<$T>(col), *from.row::<$T>(col)) };
                }
            }
            (mover!($T, |listed, indexed| *indexed = $add(*indexed, *listed)), Some(run as Pass))
        }};
    }
    match (direction, dtype, dtype.size()) {
        (Direction::Add, DType::F32, _) => adding!(f32, std::ops::Add::add),
        (Direction::Add, DType::F64, _) => adding!(f64, std::ops::Add::add),
        (Direction::Add, DType::C32, _) => adding!(Complex32, std::ops::Add::add),
        (Direction::Add, DType::C64, _) => adding!(Complex64, std::ops::Add::add),
        (Direction::Add, _, 1) => adding!(u8, u8::wrapping_add),
        (Direction::Add, _, 2) => adding!(u16, u16::wrapping_add),
        (Direction::Add, _, 4) => adding!(u32, u32::wrapping_add),
        (Direction::Add, ..) => adding!(u64, u64::wrapping_add),
        (.., 1) => copying!(1),
        (.., 2) => copying!(2),
        (.., 4) => copying!(4),
        (.., 8) => copying!(8),
        _ => copying!(16),
    }
}

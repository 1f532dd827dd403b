//! The primitives that fill packed matrices and read them back.

use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::{Operand, Pack, Unpack};

use super::Panels;
use crate::blocks::{Axis, Block, Walk, value};
use crate::cpu::{Cpu, part_of, pieces_of};
use crate::indexing::IndexCheck;

/// Rows moved at a time, so that the lines of a row-major source are used whole before they leave the cache.
const ROWS: usize = 256;

struct PackingKernel {
    cpu: Arc<Cpu>,
    panels: Panels,
    packed: Operand,
    plain: Operand,
    packs: bool,
    /// Which packed column each plain one is, if they are not the same.
    columns: Option<(Operand, IndexCheck)>,
    batch: Walk,
    /// The pieces of work in one matrix, each a panel's width of plain columns.
    pieces: usize,
    tasks: usize,
}

pub fn plan_pack(cpu: &Arc<Cpu>, pack: &Pack) -> Box<dyn Kernel> {
    plan(cpu, pack.output, pack.input, true, None)
}

pub fn plan_unpack(cpu: &Arc<Cpu>, unpack: &Unpack) -> Box<dyn Kernel> {
    plan(cpu, unpack.input, unpack.output, false, unpack.columns)
}

fn plan(cpu: &Arc<Cpu>, packed: Operand, plain: Operand, packs: bool, columns: Option<Operand>) -> Box<dyn Kernel> {
    let matrix = packed.rank() - 2;
    let (k, n) = (packed.shape()[matrix], packed.shape()[matrix + 1]);
    let panels = Panels::new(cpu, packed.dtype(), k, n);
    let batch = Walk::new(2, (0..matrix).map(|axis| Axis::of(&[&packed, &plain], &[], axis)));
    let pieces = plain.shape()[matrix + 1].div_ceil(panels.width);
    let cost = cpu.cost(2 * plain.len() * plain.dtype().size(), 0.0) * if columns.is_some() { 16.0 } else { 1.0 };
    let columns = columns.map(|columns| (columns, IndexCheck::new(cpu, &columns, n, "an index")));
    let tasks = cpu.tasks(cost, batch.len() * pieces);
    Box::new(PackingKernel { cpu: cpu.clone(), panels, packed, plain, packs, columns, batch, pieces, tasks })
}

impl PackingKernel {
    unsafe fn move_piece(&self, slots: &[Address], piece: usize) {
        let mut starts = [self.packed.address(slots), self.plain.address(slots)];
        self.batch.locate(piece / self.pieces, |operand, bytes| starts[operand] = starts[operand].offset(bytes));
        let (matrix, plain) = (starts[0], Block::matrix(&self.plain).moved_to(starts[1]));
        let &[.., k, n] = self.plain.shape() else { return };
        let first = piece % self.pieces * self.panels.width;
        let cols = first..n.min(first + self.panels.width);
        // SAFETY: the caller vouches for the launch, and chosen columns have been checked.
        unsafe {
            if let Some((columns, _)) = &self.columns {
                for col in cols {
                    let chosen = value(columns, slots, &[col]).to::<u64>() as usize;
                    self.panels.read(plain.at(0, col), matrix, 0..k, chosen..chosen + 1);
                }
                return;
            }
            for rows in pieces_of(0..k, ROWS) {
                let plain = plain.at(rows.start, first);
                if self.packs {
                    self.panels.write(matrix, plain, rows, cols.clone())
                } else {
                    self.panels.read(plain, matrix, rows, cols.clone())
                }
            }
        }
    }
}

impl Kernel for PackingKernel {
    fn explain(&self) -> String {
        let name = if self.packs { "pack" } else { "unpack" };
        format!("{name}: panels of {} columns; {}", self.panels.width, self.cpu.summary(self.tasks, 0))
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract; pieces write different columns.
        unsafe {
            self.columns.iter().try_for_each(|(_, check)| check.run(slots))?;
            self.cpu.pool.run(self.tasks, |task| {
                part_of(self.batch.len() * self.pieces, self.tasks, task)
                    .for_each(|piece| self.move_piece(slots, piece));
            });
        }
        Ok(())
    }
}

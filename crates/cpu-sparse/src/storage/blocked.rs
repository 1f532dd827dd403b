//! Small dense blocks, with one index for each; and of a symmetric matrix only the upper ones.
//!
//! A block below the diagonal is then read again from where its mirror image is stored, rather than that one being
//! scattered. So every row is still summed by one thread, in one order.

use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::Isa;
use polykern_sparse::{Csr, Index, Pattern};

use super::pieces::{Pieces, across_planes, in_order};
use super::{Chosen, HALVED_FROM_BYTES, Storage};
use crate::block::{Block, Rectangle};
use crate::line::Number;
use crate::product::Operands;
use crate::product::blocks::{self, Blocks, SIZES};
use crate::sharing::{all_rows, room, samples};

/// The largest block that is halved.
const LARGEST: usize = 16;

/// The pattern of the blocks.
struct Grid {
    size: usize,
    cols: usize,
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
}

impl Grid {
    fn pattern(&self) -> Pattern<'_, u32> {
        Pattern { rows: self.offsets.len() - 1, cols: self.cols, offsets: &self.offsets, indices: &self.columns }
    }
}

/// Where a symmetric matrix's blocks are stored.
struct Mirror {
    /// For each block row, the blocks on and above the diagonal in the rows before it.
    stored: Buffer<u32>,
    /// For each block below the diagonal, the stored one that it is the transpose of.
    images: Buffer<u32>,
}

pub struct Blocked<T: Copy> {
    grid: Arc<Grid>,
    mirror: Option<Arc<Mirror>>,
    /// Column-major.
    values: Buffer<T>,
}

/// Whether `size` rows from `size * row` on have the same columns, in whole blocks.
fn is_block_row<I: Index>(pattern: &Pattern<I>, size: usize, row: usize) -> bool {
    let columns = pattern.columns(row * size);
    let is_block =
        |run: &[I]| run.len() == size && run[0].get() % size == 0 && run[size - 1].get() == run[0].get() + size - 1;
    (1..size).all(|within| pattern.columns(row * size + within) == columns) && columns.chunks(size).all(is_block)
}

impl Grid {
    /// `step` is how many of the matrix's rows, and of its columns, make a block.
    fn new<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, size: usize, step: usize) -> Result<Option<Self>> {
        let rows = pattern.rows / step;
        // SAFETY: each block row is written by one task, where its offset says once those before it have been found whole.
        // If one is not, the offsets still rise within bounds, and nothing is read.
        unsafe {
            let (mut offsets, _) = room::<u32>(rows + 1)?;
            offsets
                .iter_mut()
                .zip(pattern.offsets.iter().step_by(step))
                .for_each(|(to, at)| *to = (at.get() / (step * step)) as u32);
            let (columns, shared) = room::<u32>(offsets[rows] as usize)?;
            let is_whole = all_rows(cpu, pattern, 0.3, |share| {
                (share.start.div_ceil(step)..share.end.div_ceil(step)).all(|row| {
                    let to = shared.part(offsets[row] as usize..offsets[row + 1] as usize);
                    to.iter_mut()
                        .zip(pattern.columns(row * step).iter().step_by(step))
                        .for_each(|(to, col)| *to = col.get() as u32 / step as u32);
                    step == 1 || is_block_row(pattern, step, row)
                })
            });
            Ok(is_whole.then_some(Self { size, cols: pattern.cols / step, offsets, columns }))
        }
    }
}

impl Mirror {
    /// If the pattern is symmetric.
    fn new(cpu: &Cpu, pattern: &Pattern<u32>) -> Result<Option<Self>> {
        let (mut stored, mut diagonal) = (Buffer::filled(pattern.rows + 1, 0u32)?, 0);
        for row in 0..pattern.rows {
            let found = pattern.find(row, row);
            stored[row + 1] = stored[row] + (pattern.row(row).end - found.unwrap_or_else(|next| next)) as u32;
            diagonal += usize::from(found.is_ok());
        }
        let lower = pattern.entries() - stored[pattern.rows] as usize;
        if 2 * lower + diagonal != pattern.entries() {
            return Ok(None);
        }
        // SAFETY: each row's images are written by one task, and are read only if all were.
        unsafe {
            let (images, shared) = room::<u32>(lower)?;
            let is_symmetric = all_rows(cpu, pattern, 5.0, |mut rows| {
                rows.all(|row| {
                    let [start, end] = [row, row + 1].map(|row| (pattern.offsets[row] - stored[row]) as usize);
                    shared.part(start..end).iter_mut().zip(pattern.columns(row)).all(|(image, &col)| {
                        let after = |entry: usize| (pattern.row(col as usize).end - entry) as u32;
                        pattern
                            .find(col as usize, row)
                            .map(|entry| *image = stored[col as usize + 1] - after(entry))
                            .is_ok()
                    })
                })
            });
            Ok(is_symmetric.then_some(Self { stored, images }))
        }
    }

    #[inline(always)]
    fn stored(&self, row: usize) -> Range<usize> {
        self.stored[row] as usize..self.stored[row + 1] as usize
    }

    #[inline(always)]
    fn images(&self, pattern: &Pattern<u32>, row: usize) -> &[u32] {
        &self.images[pattern.row(row).start - self.stored(row).start..pattern.row(row).end - self.stored(row).end]
    }
}

/// The given values, as blocks of the grid.
struct Source<'a, T> {
    values: &'a [T],
    grid: &'a Grid,
    /// The given blocks, if they are not single elements.
    block: Option<Rectangle>,
}

impl<T: Number> Source<'_, T> {
    /// The elements of a block row's block number `number`.
    #[inline(always)]
    fn block(&self, row: usize, number: usize) -> impl Fn(usize, usize) -> T {
        let (size, entries) = (self.grid.size, self.grid.pattern().row(row));
        let (start, down, across) = match self.block {
            Some(block) => (number * size * size, block.at(1, 0), block.at(0, 1)),
            None => (number * size, entries.len() * size, 1),
        };
        let values = &self.values[entries.start * size * size + start..];
        move |r, c| values[r * down + c * across]
    }

    fn looks_symmetric(&self) -> bool {
        let (pattern, last) = (self.grid.pattern(), self.grid.size - 1);
        let is_mirrored = |row: usize| {
            pattern.columns(row).iter().enumerate().all(|(number, &col)| {
                let image = pattern
                    .find(col as usize, row)
                    .map(|entry| self.block(col as usize, entry - pattern.row(col as usize).start));
                image.is_ok_and(|image| image(last, 0) == self.block(row, number)(0, last))
            })
        };
        pattern.rows == pattern.cols
            && size_of_val(self.values) >= HALVED_FROM_BYTES
            && samples(pattern.rows, 16).all(is_mirrored)
    }

    /// The last blocks of each row, as many as `kept` has room for, column-major.
    fn copy(&self, cpu: &Cpu, kept: &[u32]) -> Result<Buffer<T>> {
        let (pattern, size) = (self.grid.pattern(), self.grid.size);
        // SAFETY: each row's blocks are written by one task.
        unsafe {
            let (values, shared) = room::<T>(kept[pattern.rows] as usize * size * size)?;
            crate::sharing::by_rows(cpu, &pattern, (size * size) as f64, |rows| {
                for row in rows {
                    let (entries, len) = (kept[row] as usize..kept[row + 1] as usize, pattern.row(row).len());
                    for (entry, number) in entries.clone().zip(len - entries.len()..) {
                        let (from, to) =
                            (self.block(row, number), shared.part(entry * size * size..(entry + 1) * size * size));
                        to.chunks_exact_mut(size)
                            .enumerate()
                            .for_each(|(c, column)| column.iter_mut().enumerate().for_each(|(r, to)| *to = from(r, c)));
                    }
                }
            });
            Ok(values)
        }
    }

    /// The upper blocks, if the lower ones are their transposes.
    fn halve(&self, cpu: &Cpu, mirror: &Mirror) -> Result<Option<Buffer<T>>> {
        let (pattern, size, values) = (self.grid.pattern(), self.grid.size, self.copy(cpu, &mirror.stored)?);
        let is_symmetric = all_rows(cpu, &pattern, (size * size) as f64, |mut rows| {
            rows.all(|row| {
                mirror.images(&pattern, row).iter().enumerate().all(|(number, &image)| {
                    let (own, image) =
                        (self.block(row, number), &values[image as usize * size * size..][..size * size]);
                    image
                        .chunks_exact(size)
                        .enumerate()
                        .all(|(r, line)| line.iter().enumerate().all(|(c, value)| value.bits() == own(r, c).bits()))
                })
            })
        });
        Ok(is_symmetric.then_some(values))
    }
}

impl<T: Number> Blocked<T> {
    pub(super) fn find<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>> {
        let looks_blocked = |&size: &usize| {
            csr.rows.is_multiple_of(size)
                && csr.entries().is_multiple_of(size * size)
                && samples(csr.rows / size, 16).all(|row| is_block_row(csr, size, row))
        };
        let grid = match block.len() {
            1 => SIZES
                .into_iter()
                .filter(looks_blocked)
                .find_map(|size| Grid::new(cpu, csr, size, size).transpose())
                .transpose()?,
            _ if block.rows == block.cols && block.rows <= LARGEST => Grid::new(cpu, csr, block.rows, 1)?,
            _ => None,
        };
        grid.map_or(Ok(None), |grid| Self::fill(cpu, csr, block, Arc::new(grid), None))
    }

    fn fill<I: Index>(
        cpu: &Cpu,
        csr: &Csr<T, I>,
        block: Rectangle,
        grid: Arc<Grid>,
        known: Option<Arc<Mirror>>,
    ) -> Result<Chosen<T, I>> {
        let source = Source { values: csr.values, grid: &grid, block: (block.len() > 1).then_some(block) };
        if source.looks_symmetric()
            && let Some(mirror) = known.map_or_else(
                || Mirror::new(cpu, &grid.pattern()).map(|new| new.map(Arc::new)),
                |known| Ok(Some(known)),
            )?
            && let Some(values) = source.halve(cpu, &mirror)?
        {
            return Ok(Some(Box::new(Self { grid, mirror: Some(mirror), values })));
        }
        if source.block.is_some() {
            return Ok(None);
        }
        let values = source.copy(cpu, &grid.offsets)?;
        Ok(Some(Box::new(Self { grid, mirror: None, values })))
    }
}

impl<T: Number, I: Index> Storage<T, I> for Blocked<T> {
    fn describe(&self) -> String {
        let (name, why) = match self.mirror {
            Some(_) => (", symmetric and half stored", ", and the matrix equals its transpose"),
            None => ("", ""),
        };
        format!("dense {0}x{0} blocks{name}: every entry lies in a full block{why}", self.grid.size)
    }

    fn bytes(&self) -> usize {
        let mirror = self.mirror.as_ref().map_or(0, |mirror| mirror.stored.len() + mirror.images.len());
        4 * (self.grid.offsets.len() + self.grid.columns.len() + mirror) + size_of_val(&*self.values)
    }

    fn pieces(&self, _: &Csr<T, I>) -> Pieces {
        let (pattern, size) = (self.grid.pattern(), self.grid.size);
        let reach = |row: usize| pattern.columns(row).last().map_or(0, |&col| (col as usize).saturating_sub(row));
        let mut reaches: Vec<_> = samples(pattern.rows, 31).map(reach).collect();
        reaches.sort_unstable();
        let rows = pattern.rows * size;
        let ranges = match self.mirror {
            Some(_) => across_planes(rows, size, reaches[reaches.len() / 2] * size, size_of_val(&*self.values) / rows),
            None => in_order(rows, size),
        };
        Pieces::new(ranges, |rows| pattern.span(rows.start / size..rows.end / size).len() * size * size)
    }

    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>> {
        Self::fill(cpu, csr, block, self.grid.clone(), self.mirror.clone())
    }

    unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        let (size, mirror) = (self.grid.size, self.mirror.as_ref().map(|mirror| [&*mirror.stored, &*mirror.images]));
        let block = Rectangle { rows: size, cols: size, is_row_major: false };
        let matrix = Blocks { pattern: self.grid.pattern(), block, values: &self.values, mirror };
        // SAFETY: the caller's contract; the grid's columns are the matrix's, and every block that is named is stored.
        unsafe {
            blocks::multiply(isa, matrix, rows.start / size..rows.end / size, operands.x.row(0), operands.y.row(0))
        }
    }
}

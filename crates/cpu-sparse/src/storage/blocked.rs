//! Small dense blocks, with one index for each; and of a symmetric matrix only the upper ones.
//!
use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::Isa;
use polykern_sparse::{Csr, Index, Pattern};

use super::mirror::{LARGEST, Mirror};
use super::pieces::{Pieces, in_order};
use super::{Chosen, HALVED_FROM_BYTES, Storage};
use crate::block::{Block, Rectangle};
use crate::line::Number;
use crate::product::Operands;
use crate::product::blocks::{self, Blocks, SIZES};
use crate::sharing::{all_rows, room, samples};

/// The pattern of the blocks.
struct Grid {
    size: usize,
    cols: usize,
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
}

fn looks_blocked<I: Index>(pattern: &Pattern<I>, size: usize) -> bool {
    let divides = pattern.rows.is_multiple_of(size) && pattern.entries().is_multiple_of(size * size);
    divides && samples(pattern.rows / size, 16).all(|row| is_block_row(pattern, size, row))
}

impl Grid {
    fn pattern(&self) -> Pattern<'_, u32> {
        Pattern { rows: self.offsets.len() - 1, cols: self.cols, offsets: &self.offsets, indices: &self.columns }
    }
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
    let is_block = |run: &[I]| {
        run.len() == size && run[0].get().is_multiple_of(size) && run[size - 1].get() == run[0].get() + size - 1
    };
    (1..size).all(|within| pattern.columns(row * size + within) == columns) && columns.chunks(size).all(is_block)
}

impl Grid {
    /// `step` is how many of the matrix's rows, and of its columns, make a block.
    fn new<I: Index>(cpu: &Cpu, pattern: &Pattern<I>, size: usize, step: usize) -> Result<Option<Self>> {
        let rows = pattern.rows / step;
        // SAFETY: each block row is written by one task, where its offset says once those before it have been found
        // whole. If one is not, the offsets still rise within bounds, and nothing is read.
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
    /// As [`find`](Self::find), for the blocks that do better than diagonals: those of 2x2 fill too little of a vector,
    /// and constant coefficients need not be read at all.
    pub(super) fn find_large<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>> {
        let is_large =
            SIZES.into_iter().find(|&size| looks_blocked(csr, size)).filter(|&size| size > 2).is_some_and(|size| {
                let repeats = |&row: &usize| csr.values[csr.row(row)] == csr.values[csr.row(row + size)];
                samples(csr.rows - size, 16).filter(repeats).count() < 8
            });
        if is_large { Self::find(cpu, csr, block) } else { Ok(None) }
    }

    pub(super) fn find<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>> {
        let grid = match block.len() {
            1 => SIZES
                .into_iter()
                .filter(|&size| looks_blocked(csr, size))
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
        let ranges = match self.mirror {
            Some(_) => Mirror::pieces(&pattern).map(|rows| rows.start * size..rows.end * size).collect(),
            None => in_order(pattern.rows * size, size),
        };
        Pieces::new(ranges, 0.15, |rows| pattern.span(rows.start / size..rows.end / size).len() * size * size)
    }

    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>> {
        Self::fill(cpu, csr, block, self.grid.clone(), self.mirror.clone())
    }

    unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        let (size, pattern, values) = (self.grid.size, self.grid.pattern(), &*self.values);
        let (rows, x, y) = (rows.start / size..rows.end / size, operands.x.row(0), operands.y.row(0));
        let matrix =
            Blocks { csr: Csr { pattern, values }, block: Rectangle { rows: size, cols: size, is_row_major: false } };
        // SAFETY: the caller's contract; the grid's columns are the matrix's, and the values are those that it names.
        unsafe {
            match &self.mirror {
                Some(mirror) => mirror.multiply(isa, matrix, rows, x, y),
                None => blocks::multiply(isa, matrix, rows, x, y),
            }
        }
    }
}

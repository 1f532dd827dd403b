//! A symmetric matrix of blocks, of which only those on and above the diagonal are stored.
//!
//! Within a piece of rows, each stored block serves its own row and is scattered to its column's as well. A block whose
//! mirror image belongs to an earlier piece is read from there instead. So pieces never touch each other's rows, and
//! they depend on the matrix alone.

use std::ops::Range;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::{Isa, prefetch_ahead, prefetch_near};
use polykern_sparse::{Csr, Pattern};

use crate::block::{Block, Square};
use crate::line::Number;
use crate::product::blocks::{Blocks, prefetch_block};
use crate::sharing::{all_rows, room, samples};

/// The largest side of a block.
pub const LARGEST: usize = 16;
/// A piece is about this many times as long as its rows reach, so that few blocks are read twice.
const REACHES_IN_A_PIECE: usize = 8;

const ROWS_AHEAD: usize = 4;

pub struct Mirror {
    /// For each block row, the blocks on and above the diagonal in the rows before it.
    pub stored: Buffer<u32>,
    /// For each block below the diagonal, the stored one that it is the transpose of.
    pub images: Buffer<u32>,
}

impl Mirror {
    /// If the pattern is symmetric.
    pub fn new(cpu: &Cpu, pattern: &Pattern<u32>) -> Result<Option<Self>> {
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
    pub fn stored(&self, row: usize) -> Range<usize> {
        self.stored[row] as usize..self.stored[row + 1] as usize
    }

    #[inline(always)]
    pub fn images(&self, pattern: &Pattern<u32>, row: usize) -> &[u32] {
        &self.images[pattern.row(row).start - self.stored(row).start..pattern.row(row).end - self.stored(row).end]
    }

    /// The pieces, in block rows.
    pub fn pieces<'a>(pattern: &'a Pattern<u32>) -> impl Iterator<Item = Range<usize>> + 'a {
        let reach = |row: usize| pattern.columns(row).last().map_or(0, |&col| (col as usize).saturating_sub(row));
        let mut reaches: Vec<_> = samples(pattern.rows, 31).map(reach).collect();
        reaches.sort_unstable();
        let count =
            1 << (pattern.rows / (REACHES_IN_A_PIECE * reaches[reaches.len() / 2]).max(64)).clamp(4, 256).ilog2();
        (0..count).map(move |piece| pattern.share(count, piece))
    }

    /// Computes a piece.
    ///
    /// # Safety
    /// The instruction set is present, the matrix has this mirror's pattern and its stored blocks, column-major, and
    /// `x` and `y` are vectors for it.
    pub unsafe fn multiply<T: Number>(
        &self,
        isa: Isa,
        Blocks { csr, block }: Blocks<T, u32>,
        rows: Range<usize>,
        x: *const T,
        y: *mut T,
    ) {
        macro_rules! by_size {
            ($($size:literal)+) => {
                $(if const { !T::IS_COMPLEX } && block.rows == $size {
                    on_vectors!(isa, T, V => self.multiply_rows(csr, Square::<$size>, rows, x, y))
                } else)+ {
                    self.multiply_rows(csr, block, rows, x, y)
                }
            };
        }
        // SAFETY: the caller's contract.
        unsafe { by_size!(6 4 3 2) }
    }

    #[inline(always)]
    unsafe fn multiply_rows<T: Number>(
        &self,
        csr: Csr<T, u32>,
        block: impl Block,
        rows: Range<usize>,
        x: *const T,
        y: *mut T,
    ) {
        let (size, values) = (block.rows(), |number: usize| csr.values.as_ptr().wrapping_add(number * block.len()));
        // SAFETY: the caller's contract. Only this piece's rows of `y` are touched.
        unsafe {
            std::slice::from_raw_parts_mut(y.wrapping_add(rows.start * size), rows.len() * size).fill(T::ZERO);
            for row in rows.clone() {
                let (columns, stored, mut sums, mut own) =
                    (csr.columns(row), self.stored(row), [T::ZERO; LARGEST], [T::ZERO; LARGEST]);
                let (lower, upper) = columns.split_at(columns.len() - stored.len());
                own.as_mut_ptr().copy_from_nonoverlapping(x.add(row * size), size);
                prefetch_ahead(upper.as_ptr());
                for (at, &col) in lower.iter().enumerate().take_while(|&(_, &col)| (col as usize) < rows.start) {
                    let (values, x) = (values(self.images(&csr, row)[at] as usize), x.add(col as usize * size));
                    prefetch_block(block, values);
                    block.each(
                        #[inline(always)]
                        |r, c| sums[r] += *values.add(r * size + c) * *x.add(c),
                    );
                }
                // The far columns are the first to reach their parts of both vectors.
                let later = csr.row(row).end + ROWS_AHEAD * columns.len();
                for &col in csr.indices.get(later.saturating_sub(upper.len() / 3 + 1)..later).unwrap_or_default() {
                    prefetch_near(x.wrapping_add((col as usize + 1) * size - 1));
                    prefetch_near(y.wrapping_add((col as usize + 1) * size - 1));
                }
                for (number, &col) in stored.zip(upper) {
                    let (values, col, mut direct, mut mirrored) =
                        (values(number), col as usize, [T::ZERO; LARGEST], [T::ZERO; LARGEST]);
                    prefetch_block(block, values);
                    // Each sum starts from its first product, and so has one addition fewer.
                    block.each(
                        #[inline(always)]
                        |r, c| {
                            let value = *values.add(c * size + r);
                            let (across, down) = (value * *x.add(col * size + c), value * own[r]);
                            direct[r] = if c == 0 { across } else { direct[r] + across };
                            mirrored[c] = if r == 0 { down } else { mirrored[c] + down };
                        },
                    );
                    for within in 0..size {
                        sums[within] += direct[within];
                    }
                    if col != row && col < rows.end {
                        for (within, &sum) in mirrored[..size].iter().enumerate() {
                            *y.wrapping_add(col * size + within) += sum;
                        }
                    }
                }
                for (within, &sum) in sums[..size].iter().enumerate() {
                    *y.wrapping_add(row * size + within) += sum;
                }
            }
        }
    }
}

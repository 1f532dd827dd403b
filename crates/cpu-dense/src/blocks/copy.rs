//! Copying a block between any two layouts, keeping every bit.

use polykern_core::backend::Address;
use polykern_simd::{Isa, Single, Vector, prefetch, transpose, with_vectors};

use super::{Block, Pass, write_row};
use crate::memory::LINE;

/// With fewer rows or columns than this, transposing in registers is slower than moving single elements.
const NARROWEST_TRANSPOSE: usize = 3;

/// The pass that copies elements of `size` bytes. Unlike most, it takes any steps between columns.
pub fn copy(isa: Isa, size: usize) -> Pass {
    with_vectors!(isa, S, D => match size {
        1 => copy_as::<S, u8, NoSquares>,
        2 => copy_as::<S, u16, HalfSquares<S>>,
        4 => copy_as::<S, u32, Squares<S>>,
        8 => copy_as::<S, u64, Squares<D>>,
        _ => copy_as::<S, [u64; 2], NoSquares>,
    })
}

/// The pass that copies rows of adjacent elements with streaming stores. A fence follows before the task ends.
pub fn stream(isa: Isa) -> Pass {
    with_vectors!(isa, S, D => stream_rows::<S>)
}

/// As [`stream`], from a source whose rows are adjacent instead, if there is such a pass for elements of `size` bytes.
pub fn stream_transposed(isa: Isa, size: usize) -> Option<Pass> {
    with_vectors!(isa, S, D => match size {
        2 => Some(stream_bands::<S, u16, HalfSquares<S>> as Pass),
        4 => Some(stream_bands::<S, u32, Squares<S>>),
        8 => Some(stream_bands::<S, u64, Squares<D>>),
        _ => None,
    })
}

/// Goes down the output in bands two cache lines wide. That reads the source as a few sequential streams, which memory
/// serves fast, and scatters only streaming stores, which nothing waits for. Each row's band is shifted to start on a
/// line, so where rows are not aligned, a third line's worth is transposed as well.
unsafe fn stream_bands<S: Single, T, Q: Square>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    #[repr(align(64))]
    struct Lines([[u8; 3 * LINE]; LINE / 2]);
    let (to, from, size) = (*to, *from, size_of::<T>());
    let (line, aligned) = (LINE / size, (to.start.0.addr() | to.row as usize).is_multiple_of(LINE));
    let mut lines = std::mem::MaybeUninit::<Lines>::uninit();
    // SAFETY: the contract of a `Pass`. Only the part of the lines that was just written is read.
    unsafe {
        let turned = Block::rows(Address((&raw mut (*lines.as_mut_ptr()).0).cast()), 3 * LINE, size);
        vectorized!(S, {
            for col in (0..cols).step_by(2 * line) {
                let width = (cols - col).min(if aligned { 2 * line } else { 3 * line });
                for row in (0..rows).step_by(line) {
                    let (to, from, height) = (to.at(row, col), from.at(row, col), line.min(rows - row));
                    (0..width).for_each(|col| prefetch(from.at(4 * line, col).start.0));
                    transpose_squares::<Q>(turned, from, height, width);
                    for (to, turned) in (0..height).map(|row| (to.row::<u8>(row), turned.row::<u8>(row))) {
                        let shift = to.addr().wrapping_neg() % LINE / size * size;
                        if shift + 2 * LINE <= width * size && col > 0 && to.add(shift).addr().is_multiple_of(LINE) {
                            for at in (shift..shift + 2 * LINE).step_by(size_of::<S>()).take(2 * LINE / size_of::<S>())
                            {
                                S::load(turned.add(at).cast()).stream(to.add(at).cast());
                            }
                        } else {
                            let end = (shift + 2 * LINE).min(width * size);
                            let start = if col == 0 { 0 } else { shift.min(end) };
                            copy_bytes::<S>(to.add(start), turned.add(start), end - start, true);
                        }
                    }
                }
            }
        });
    }
}

unsafe fn stream_rows<S: Single>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    let (to, from, bytes) = (*to, *from, cols * to.col as usize);
    // SAFETY: the contract of a `Pass`.
    unsafe {
        vectorized!(S, {
            for row in 0..rows {
                copy_bytes::<S>(to.row(row), from.row(row), bytes, true);
            }
        });
    }
}

#[inline(always)]
unsafe fn copy_bytes<S: Single>(to: *mut u8, from: *const u8, bytes: usize, streamed: bool) {
    // SAFETY: the caller vouches for both ranges and for the instruction set. Vectors are moved without being looked at.
    unsafe {
        if bytes.is_multiple_of(4) {
            write_row(
                to.cast(),
                bytes / 4,
                streamed,
                #[inline(always)]
                |at, count| S::load_some(from.cast::<f32>().add(at), count),
            );
        } else {
            to.copy_from(from, bytes);
        }
    }
}

unsafe fn copy_as<S: Single, T: Copy, Q: Square>(to: &Block, [from, ..]: [&Block; 3], rows: usize, cols: usize) {
    let size = size_of::<T>();
    // Writing along the rows is the cheaper side to favour, and long rows are cheaper than many.
    let turned = if rows == 1 || cols == 1 { cols == 1 } else { !to.is_dense(size) && to.t().is_dense(size) };
    let (to, from, rows, cols) = if turned { (to.t(), from.t(), cols, rows) } else { (*to, *from, rows, cols) };
    // SAFETY: the contract of a `Pass`.
    unsafe {
        vectorized!(S, {
            if to.is_dense(size) && from.is_dense(size) {
                for row in 0..rows {
                    copy_bytes::<S>(to.row(row), from.row(row), cols * size, false);
                }
            } else if to.is_dense(size) && from.col == 0 {
                for row in 0..rows {
                    let (to, value) = (to.row::<T>(row), from.row::<T>(row).read_unaligned());
                    for col in 0..cols {
                        to.add(col).write_unaligned(value);
                    }
                }
            } else if to.is_dense(size) && from.t().is_dense(size) && Q::SIDE.min(rows).min(cols) >= NARROWEST_TRANSPOSE
            {
                transpose_squares::<Q>(to, from, rows, cols);
            } else {
                for row in 0..rows {
                    let (to, from) = (to.at(row, 0).t(), from.at(row, 0).t());
                    for col in 0..cols {
                        to.row::<T>(col).write_unaligned(from.row::<T>(col).read_unaligned());
                    }
                }
            }
        });
    }
}

#[inline(always)]
unsafe fn transpose_squares<Q: Square>(to: Block, from: Block, rows: usize, cols: usize) {
    for row in (0..rows).step_by(Q::SIDE) {
        for col in (0..cols).step_by(Q::SIDE) {
            let (to, from) = (to.at(row, col), from.at(row, col).t());
            // SAFETY: the caller's contract, for the part of the square that lies within the blocks.
            unsafe {
                if row + Q::SIDE <= rows && col + Q::SIDE <= cols {
                    Q::transpose(to, from, Q::SIDE, Q::SIDE);
                } else {
                    Q::transpose(to, from, Q::SIDE.min(rows - row), Q::SIDE.min(cols - col));
                }
            }
        }
    }
}

/// A way to transpose a small square in registers.
trait Square {
    const SIDE: usize;

    /// Writes `rows` rows of `cols` elements, reading `cols` rows of `rows`.
    unsafe fn transpose(to: Block, from: Block, rows: usize, cols: usize);
}

struct NoSquares;
struct Squares<V>(V);
/// Elements of two bytes, each given a whole lane on the way.
struct HalfSquares<S>(S);

impl Square for NoSquares {
    const SIDE: usize = 1;

    unsafe fn transpose(_: Block, _: Block, _: usize, _: usize) {
        unreachable!("a side of 1 is below the narrowest transpose")
    }
}

macro_rules! squares {
    ($($Square:ident<$V:ident: $Bound:ident> |$from:ident, $count:ident| $load:expr, |$vector:ident, $to:ident| $store:expr;)+) => {$(
        impl<$V: $Bound> Square for $Square<$V> {
            const SIDE: usize = $V::LANES;

            #[inline(always)]
            unsafe fn transpose(to: Block, from: Block, rows: usize, cols: usize) {
                // SAFETY: the caller vouches for the instruction set and for these rows and columns.
                unsafe {
                    // Loops of fixed length keep the square in registers.
                    let mut square = [$V::zero(); 16];
                    for (col, vector) in square.iter_mut().enumerate().take($V::LANES) {
                        let ($from, $count) = (from.row(col.min(cols - 1)), rows);
                        *vector = $load;
                    }
                    transpose(&mut square);
                    for (row, &$vector) in square.iter().enumerate().take($V::LANES) {
                        if row < rows {
                            let ($to, $count) = (to.row(row), cols);
                            $store;
                        }
                    }
                }
            }
        }
    )+};
}

squares! {
    Squares<V: Vector> |from, count| V::load_some(from, count), |vector, to| vector.store_some(to, count);
    HalfSquares<S: Single> |from, count| S::from_bf16(S::load_halves(from, count)),
        |vector, to| S::store_halves(vector.upper_halves(), to, count);
}

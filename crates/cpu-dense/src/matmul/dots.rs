//! Products of a few rows with a transposed right-hand side, as dot products. Nothing is packed: each column is read
//! once from memory, in order.

use polykern_simd::{Vector, prefetch};

use super::engine::Strip;
use super::factor::Factor;
use super::tiles::steps;
use crate::blocks::each_vector;

/// Columns per tile. Four sums can be reduced across their lanes together.
const COLS: usize = 4;
const PREFETCH_BYTES: usize = 8 << 10;

pub unsafe fn multiply<F: Factor>(strip: &Strip) {
    // SAFETY: the contract of `Engine::multiply_transposed`.
    unsafe {
        vectorized!(F::Vector, {
            let tallest = const { if F::Vector::REGISTERS == 32 { 6 } else { 2 } };
            let tiles = strip.rows.div_ceil(tallest);
            // The tiles of some columns share the fetching of later ones. Short columns go by too fast for the very next to arrive.
            let (per_tile, step) = (strip.rows.div_ceil(tiles), (F::Vector::LANES * F::LANE_BYTES).div_ceil(tiles));
            let columns_ahead = COLS.max(PREFETCH_BYTES >> (steps::<F>(strip) * F::LANE_BYTES).max(1).ilog2());
            for col in (0..strip.cols).step_by(COLS) {
                let mut ahead = strip.b.at(0, col + columns_ahead).start.0;
                for row in (0..strip.rows).step_by(per_tile) {
                    macro_rules! by_rows {
                        ($($rows:literal)+) => {
                            match per_tile.min(strip.rows - row) {
                                $($rows if $rows <= tallest => tile::<F, $rows>(strip, row, col, &mut ahead, step),)+
                                _ => unreachable!(),
                            }
                        };
                    }
                    by_rows!(1 2 3 4 5 6);
                }
            }
        });
    }
}

#[inline(always)]
unsafe fn tile<F: Factor, const ROWS: usize>(
    strip: &Strip,
    first_row: usize,
    first_col: usize,
    ahead: &mut *mut u8,
    step: usize,
) {
    type Elem<F> = <<F as Factor>::Vector as Vector>::Elem;
    let (a, b, c) = (strip.a.at(first_row, 0), strip.b.at(0, first_col).t(), strip.c.at(first_row, first_col));
    let cols = COLS.min(strip.cols - first_col);
    // SAFETY: the caller vouches for the strip. Past its last column, that one is read again and nothing is written.
    unsafe {
        let mut columns = [b.row::<u8>(0); COLS];
        for (col, column) in columns.iter_mut().enumerate() {
            *column = b.row(col.min(cols - 1));
        }
        let mut sums = [[F::Vector::zero(); COLS]; ROWS];
        each_vector::<F::Vector>(
            steps::<F>(strip),
            #[inline(always)]
            |at, count| {
                let mut right = [F::Vector::zero(); COLS];
                (0..COLS as isize).for_each(|col| prefetch(ahead.wrapping_offset(col * b.row)));
                *ahead = ahead.wrapping_add(step);
                for (right, column) in right.iter_mut().zip(columns) {
                    *right = F::load(column.add(at * F::LANE_BYTES), count, 0);
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = F::Vector::load_some(a.row::<Elem<F>>(row).add(at), count);
                    for (sum, &right) in sums.iter_mut().zip(&right) {
                        *sum = F::multiply_add(*sum, left, right);
                    }
                }
            },
        );
        for (row, sums) in sums.into_iter().enumerate() {
            let (totals, to) = (totals(sums), c.row::<Elem<F>>(row));
            if cols == COLS {
                to.cast::<[Elem<F>; COLS]>().write(totals);
            } else {
                for (col, total) in totals.into_iter().enumerate().take(COLS - 1).filter(|&(col, _)| col < cols) {
                    to.add(col).write(total);
                }
            }
        }
    }
}

/// The sum of each vector's lanes.
#[inline(always)]
fn totals<V: Vector>([a, b, c, d]: [V; COLS]) -> [V::Elem; COLS] {
    if V::LANES < COLS {
        return [a.sum(), b.sum(), c.sum(), d.sum()];
    }
    #[inline(always)]
    fn halve<V: Vector>(a: V, b: V) -> V {
        let (low, high) = a.interleave(b);
        low + high
    }
    // Now lane `i` holds a part of sum `i % 4`.
    let (mut lanes, mut width) = (halve(halve(a, c), halve(b, d)).lanes(), V::LANES / 2);
    while width >= COLS {
        for lane in 0..width {
            lanes[lane] = lanes[lane] + lanes[lane + width];
        }
        width /= 2;
    }
    [lanes[0], lanes[1], lanes[2], lanes[3]]
}

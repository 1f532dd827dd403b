//! The register tile: a few rows of the left-hand side, each value broadcast against a few vectors of the right.

use polykern_simd::{Vector, prefetch};

use super::engine::{Prefetch, Strip, panel_vectors};
use super::factor::Factor;
use crate::memory::LINE;

/// Computes a strip that is `VECTORS` wide, the last of them perhaps in part, one tile of rows after another.
pub unsafe fn multiply<F: Factor, const VECTORS: usize>(strip: &Strip) {
    // SAFETY: the contract of `Engine::multiply`.
    unsafe {
        vectorized!(F::Vector, {
            // Three quarters of the registers hold sums. Past eight rows, the general registers would run out.
            let tallest = const { if F::Vector::REGISTERS == 32 && VECTORS < 4 { 8 } else { 6 } };
            // A lone tile of six rows would fetch only half of what comes next.
            let height = if strip.rows == 6 && !matches!(strip.prefetch, Prefetch::Nothing) { 3 } else { tallest };
            let last_lanes = strip.cols - (VECTORS - 1) * F::Vector::LANES;
            let mut ahead = match strip.prefetch {
                Prefetch::Run(start, bytes) => Ahead {
                    at: start.0,
                    step: bytes.div_ceil(strip.rows.div_ceil(height) * steps::<F>(strip).max(1)) as isize,
                },
                // It stays on a line that is in the cache. An unmapped one would cost page walks.
                _ => Ahead { at: strip.b.start.0, step: 0 },
            };

            let mut row = 0;
            while row < strip.rows {
                // A short last tile would be slow, so the last two share their rows evenly.
                let left = strip.rows - row;
                let rows = if left <= height { left } else { height.min(left.div_ceil(2)) };
                if let Prefetch::Like(start) = strip.prefetch {
                    // Tall tiles take one half of each row in turn.
                    let half = if rows < 6 || row == 0 { 0 } else { VECTORS * F::Vector::LANES * F::LANE_BYTES / 2 };
                    ahead = Ahead { at: start.0.wrapping_add(half), step: strip.b.row };
                }
                macro_rules! by_rows {
                    ($($rows:literal)+) => {
                        match rows {
                            $($rows if $rows <= tallest => {
                                if F::PAIRS || (!F::Vector::FREE_MASKS && last_lanes == F::Vector::LANES) {
                                    tile::<F, $rows, VECTORS>(strip, row, F::Vector::LANES, last_lanes, &mut ahead);
                                } else {
                                    tile::<F, $rows, VECTORS>(strip, row, last_lanes, last_lanes, &mut ahead);
                                }
                            })+
                            _ => unreachable!(),
                        }
                    };
                }
                by_rows!(1 2 3 4 5 6 7 8);
                row += rows;
            }
        });
    }
}

/// The number of whole steps.
#[inline(always)]
pub fn steps<F: Factor>(strip: &Strip) -> usize {
    strip.depth >> usize::from(F::PAIRS)
}

/// Where prefetching has got to, and how far it goes with each step.
struct Ahead {
    at: *mut u8,
    step: isize,
}

/// Of the last vector, `readable` lanes of `b` are read and `written` lanes of `c` are written.
#[inline(always)]
unsafe fn tile<F: Factor, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    first_row: usize,
    readable: usize,
    written: usize,
    ahead: &mut Ahead,
) {
    type Elem<F> = <<F as Factor>::Vector as Vector>::Elem;
    let lanes = F::Vector::LANES;
    let (a, c) = (strip.a.at(first_row, 0), strip.c.at(first_row, 0));
    // A step of pairs that are multiplied whole takes two values of `a` at once.
    let a_step = if F::PAIRS && F::PARTS == 1 { 2 * a.col } else { a.col };
    // SAFETY: the caller vouches for the strip, of which these rows are a part.
    unsafe {
        let mut sums = [[F::Vector::zero(); VECTORS]; ROWS];
        macro_rules! each_sum {
            (|$sum:ident, $place:ident, $count:ident| $body:expr) => {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (vector, $sum) in sums.iter_mut().enumerate() {
                        let $place = c.row::<Elem<F>>(row).add(vector * lanes);
                        let $count = if vector + 1 == VECTORS { written } else { lanes };
                        $body;
                    }
                }
            };
        }
        if strip.accumulate {
            each_sum!(|sum, place, count| *sum = F::Vector::load_some(place, count));
        }

        let (mut a_offset, mut b) = (0, strip.b.start.0);
        for _ in 0..steps::<F>(strip) {
            if VECTORS == panel_vectors(F::Vector::REGISTERS) {
                // Tall tiles usually come several to a strip, and share the prefetching.
                for line in 0..(VECTORS * lanes * F::LANE_BYTES).div_ceil(if ROWS < 6 { LINE } else { 2 * LINE }) {
                    prefetch(ahead.at.wrapping_add(line * LINE));
                }
                ahead.at = ahead.at.wrapping_offset(ahead.step);
            }
            for part in 0..F::PARTS {
                let mut right = [F::Vector::zero(); VECTORS];
                for (vector, right) in right.iter_mut().enumerate() {
                    let count = if vector + 1 == VECTORS { readable } else { lanes };
                    *right = F::load(b.add(vector * lanes * F::LANE_BYTES), count, part);
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = F::Vector::splat(a.row::<Elem<F>>(row).byte_offset(a_offset).read_unaligned());
                    for (sum, &right) in sums.iter_mut().zip(&right) {
                        *sum = F::multiply_add(*sum, left, right);
                    }
                }
                a_offset += a_step;
            }
            b = b.wrapping_offset(strip.b.row);
        }
        if F::PAIRS && strip.depth % 2 == 1 {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let right = F::load(b.add(vector * lanes * F::LANE_BYTES), lanes, 0);
                    let (left, right) = F::half_step(a.row::<u8>(row).offset(a_offset), right);
                    *sum = F::multiply_add(*sum, left, right);
                }
            }
        }
        each_sum!(|sum, place, count| sum.store_some(place, count));
    }
}

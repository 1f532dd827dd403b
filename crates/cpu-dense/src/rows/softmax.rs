//! Softmax and its logarithm.

use std::f64::consts::LOG2_E;
use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::Softmax;
use polykern_simd::{Float, Vector, math, prefetch};

use super::{Arithmetic, BATCH, Rows, Shape};
use crate::blocks::{highest, sum_of, write_row};
use crate::cpu::Cpu;

/// The operands are the output, the input, and when causal the row's number in its matrix.
struct Softener {
    run: unsafe fn(&Self, &Rows<'_>),
    log: bool,
    /// How many values the first row of a matrix sees, when causal.
    first_seen: Option<usize>,
}

pub fn plan_softmax(cpu: &Arc<Cpu>, softmax: &Softmax) -> Box<dyn Kernel> {
    let Softmax { log, causal, output, input } = softmax;
    let (rank, shape) = (input.rank(), input.shape());
    let first_seen = causal.then(|| shape[rank - 1] - shape[rank - 2] + 1);
    let row_axis = causal.then(|| rank - 2);
    // A streamed output is written only once, so its exponentials wait in one of two spare rows.
    let spare_rows = |streamed| 2 * usize::from(streamed);
    let shape =
        Shape { operands: &[output, input], outputs: 1, indices: row_axis.as_slice(), weight: 24.0, spare_rows };
    super::plan(cpu, &shape, Softener { run: instance!(cpu, input.dtype(), run), log: *log, first_seen })
}

impl Arithmetic for Softener {
    fn name(&self) -> &'static str {
        "softmax"
    }

    #[inline]
    unsafe fn run(&self, rows: &Rows<'_>) {
        // SAFETY: the caller's contract.
        unsafe { (self.run)(self, rows) }
    }
}

unsafe fn run<V: Vector>(settings: &Softener, rows: &Rows<'_>) {
    let ([output, input, number, ..], len, streamed) = (*rows.blocks, rows.tile.cols, rows.streamed);
    // SAFETY: the blocks are rows of adjacent elements, and a streamed kernel has two spare ones. In place, each vector
    // is read for the last time before it is written.
    unsafe {
        vectorized!(V, {
            let (zero, mut pending) = (V::zero(), Pending::<V>::none());
            let (log2_e, unseen) =
                (zero.constant(LOG2_E), zero.constant(if settings.log { f64::NEG_INFINITY } else { 0.0 }));
            let seen_by = |row: usize| settings.first_seen.map_or(len, |first| first + number.row::<u8>(row).addr());
            for batch in rows.batches() {
                let (mut tops, mut scales) = ([V::Elem::default(); BATCH], [V::Elem::default(); BATCH]);
                // The highest value ignores NaN, which reaches the whole row through the sum instead.
                for (row, top) in batch.clone().zip(&mut tops) {
                    *top = highest::<V>(input.row(row), seen_by(row));
                }
                for ((row, top), scale) in batch.clone().zip(tops).zip(&mut scales) {
                    let (x, y, upcoming) = (input.row::<V::Elem>(row), output.row::<V::Elem>(row), rows.upcoming);
                    let (seen, top) = (seen_by(row), V::splat(top));
                    macro_rules! sum_powers {
                        (|$power:ident, $at:ident, $n:ident| $also:expr) => {
                            sum_of::<V>(
                                seen,
                                #[inline(always)]
                                |sums, $at, $n| {
                                    let $power = math::exp2_of_negative((V::load_some(x.add($at), $n) - top) * log2_e);
                                    if let Some(upcoming) = upcoming {
                                        prefetch(upcoming.at(row, $at).start.0);
                                    }
                                    $also;
                                    sums + $power
                                },
                            )
                        };
                    }
                    if settings.log {
                        let log_total = math::log(zero.constant(sum_powers!(|power, at, n| {})));
                        write_row(
                            y,
                            seen,
                            streamed,
                            #[inline(always)]
                            |at, n| V::load_some(x.add(at), n) - top - log_total,
                        );
                    } else if streamed {
                        let powers = rows.spare.0.cast::<V::Elem>().add(row % 2 * len.next_multiple_of(V::LANES));
                        let total = sum_powers!(|power, at, n| {
                            power.store_some(powers.add(at), n);

                            pending.advance();
                        });
                        std::mem::replace(&mut pending, Pending::new(y, powers, seen, zero.constant(1.0 / total)))
                            .finish();
                    } else {
                        *scale = V::Elem::of(1.0 / sum_powers!(|power, at, n| power.store_some(y.add(at), n)));
                    }
                    write_row(
                        y.add(seen),
                        len - seen,
                        streamed,
                        #[inline(always)]
                        |_, _| unseen,
                    );
                }
                for (row, scale) in batch.zip(scales).take_while(|_| !settings.log && !streamed) {
                    let (y, scale) = (output.row::<V::Elem>(row), V::splat(scale));
                    write_row(
                        y,
                        seen_by(row),
                        false,
                        #[inline(always)]
                        |at, n| V::load_some(y.add(at), n) * scale,
                    );
                }
            }
            pending.finish();
        });
    }
}

/// A finished row that is streamed out a vector at a time while the next is computed, so that memory never lies idle.
struct Pending<V: Vector> {
    to: *mut V::Elem,
    powers: *const V::Elem,
    left: usize,
    scale: V,
}

impl<V: Vector> Pending<V> {
    #[inline(always)]
    unsafe fn none() -> Self {
        // SAFETY: the caller vouches for the instruction set.
        Self { to: std::ptr::dangling_mut(), powers: std::ptr::dangling(), left: 0, scale: unsafe { V::zero() } }
    }

    /// Writes the part before the first whole vector at once.
    #[inline(always)]
    unsafe fn new(to: *mut V::Elem, powers: *const V::Elem, len: usize, scale: V) -> Self {
        let head = to.align_offset(size_of::<V>()).min(len);
        // SAFETY: the caller vouches for both rows.
        unsafe {
            Self { to, powers, left: head, scale }.finish();
            Self { to: to.add(head), powers: powers.add(head), left: len - head, scale }
        }
    }

    #[inline(always)]
    unsafe fn advance(&mut self) {
        if self.left >= V::LANES {
            // SAFETY: a whole vector is left, and `new` aligned it.
            unsafe {
                (V::load(self.powers) * self.scale).stream(self.to);
                (self.to, self.powers, self.left) =
                    (self.to.add(V::LANES), self.powers.add(V::LANES), self.left - V::LANES);
            }
        }
    }

    #[inline(always)]
    unsafe fn finish(self) {
        // SAFETY: this is the rest of both rows.
        unsafe {
            write_row(
                self.to,
                self.left,
                true,
                #[inline(always)]
                |at, n| V::load_some(self.powers.add(at), n) * self.scale,
            )
        }
    }
}

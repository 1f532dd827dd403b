//! Softmax and its logarithm.

use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::Softmax;
use polykern_simd::{Float, Vector, math, prefetch};

use super::{Arithmetic, Rows, Shape};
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
    // A streamed output is written only once, so its exponentials wait in a spare row.
    let spare_rows = usize::from;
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
    // SAFETY: the blocks are rows of adjacent elements, and a streamed kernel has a spare row. In place, each vector is
    // read for the last time before it is written.
    unsafe {
        vectorized!(V, {
            for row in 0..rows.tile.rows {
                let (x, y, next) =
                    (input.row::<V::Elem>(row), output.row::<V::Elem>(row), input.row::<V::Elem>(row + 1));
                let seen = settings.first_seen.map_or(len, |first| first + number.row::<u8>(row).addr());
                // The highest value ignores NaN, which reaches the whole row through the sum instead.
                let top = V::splat(highest::<V>(x, seen));
                if settings.log {
                    let total = sum_of::<V>(
                        seen,
                        #[inline(always)]
                        |sums, at, n| {
                            prefetch(next.wrapping_add(at));
                            sums + math::exp_of_negative(V::load_some(x.add(at), n) - top)
                        },
                    );
                    let log_total = math::log(top.constant(total));
                    write_row(
                        y,
                        seen,
                        streamed,
                        #[inline(always)]
                        |at, n| V::load_some(x.add(at), n) - top - log_total,
                    );
                } else {
                    let powers = if streamed { rows.spare.0.cast() } else { y };
                    let total = sum_of::<V>(
                        seen,
                        #[inline(always)]
                        |sums, at, n| {
                            prefetch(next.wrapping_add(at));
                            let power = math::exp_of_negative(V::load_some(x.add(at), n) - top);
                            power.store_some(powers.add(at), n);
                            sums + power
                        },
                    );
                    let scale = top.constant(1.0 / total);
                    write_row(
                        y,
                        seen,
                        streamed,
                        #[inline(always)]
                        |at, n| V::load_some(powers.add(at), n) * scale,
                    );
                }
                let unseen = V::splat(V::Elem::of(if settings.log { f64::NEG_INFINITY } else { 0.0 }));
                write_row(
                    y.add(seen),
                    len - seen,
                    streamed,
                    #[inline(always)]
                    |_, _| unseen,
                );
            }
        });
    }
}

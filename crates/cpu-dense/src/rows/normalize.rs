//! RMS norm and layer norm.

use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::{Norm, Normalize, Operand};
use polykern_simd::{Float, Vector, prefetch};
use smallvec::SmallVec;

use super::{Arithmetic, BATCH, Rows, Shape};
use crate::blocks::{each_vector, sum_of, write_row};
use crate::cpu::Cpu;

/// The operands are the output, any sum, the input, and then the other inputs at the positions given here.
struct Normalizer {
    run: unsafe fn(&Self, &Rows<'_>),
    centred: bool,
    epsilon: f64,
    input: usize,
    addend: Option<usize>,
    weight: Option<usize>,
    bias: Option<usize>,
}

pub fn plan_normalize(cpu: &Arc<Cpu>, normalize: &Normalize) -> Box<dyn Kernel> {
    let residual = normalize.residual.as_ref();
    let mut operands: SmallVec<[&Operand; 6]> =
        [&normalize.output].into_iter().chain(residual.map(|r| &r.sum)).collect();
    let outputs = operands.len();
    operands.push(&normalize.input);
    let optional = [residual.map(|r| &r.addend), normalize.weight.as_ref(), normalize.bias.as_ref()];
    let [addend, weight, bias] = optional.map(|operand| {
        operands.push(operand?);
        Some(operands.len() - 1)
    });
    let (centred, epsilon) = (normalize.norm == Norm::Layer, normalize.epsilon);
    let run = instance!(cpu, normalize.input.dtype(), run);
    let shape = Shape { operands: &operands, outputs, indices: &[], weight: 6.0, spare_rows: |_| 0 };
    super::plan(cpu, &shape, Normalizer { run, centred, epsilon, input: outputs, addend, weight, bias })
}

impl Arithmetic for Normalizer {
    fn name(&self) -> &'static str {
        if self.centred { "layer norm" } else { "RMS norm" }
    }

    #[inline]
    unsafe fn run(&self, rows: &Rows<'_>) {
        // SAFETY: the caller's contract.
        unsafe { (self.run)(self, rows) }
    }
}

unsafe fn run<V: Vector>(settings: &Normalizer, rows: &Rows<'_>) {
    let (blocks, len, streamed, upcoming) = (rows.blocks, rows.tile.cols, rows.streamed, rows.upcoming);
    // SAFETY: the blocks are rows of adjacent elements. Where an output is an input, each vector is read before it is
    // written, and not needed afterwards.
    unsafe {
        vectorized!(V, {
            let source = blocks[if settings.addend.is_some() { 1 } else { settings.input }];
            for batch in rows.batches() {
                let (mut means, mut scales) = ([V::Elem::default(); BATCH], [V::Elem::default(); BATCH]);
                if let Some(addend) = settings.addend {
                    for row in batch.clone() {
                        let (x, addend) =
                            (blocks[settings.input].row::<V::Elem>(row), blocks[addend].row::<V::Elem>(row));
                        write_row::<V>(
                            source.row(row),
                            len,
                            false,
                            #[inline(always)]
                            |at, n| V::load_some(x.add(at), n) + V::load_some(addend.add(at), n),
                        );
                    }
                }
                if settings.centred {
                    for (row, mean) in batch.clone().zip(&mut means) {
                        *mean = mean_of::<V>(source.row(row), len);
                    }
                }
                let mut in_range = true;
                for ((row, &mean), scale) in batch.clone().zip(&means).zip(&mut scales) {
                    let square = variance_of::<V>(source.row(row), len, mean) + settings.epsilon;
                    in_range &= is_normal::<V::Elem>(square);
                    *scale = V::Elem::of(1.0 / square.sqrt());
                }
                let mut source = source;
                if !in_range {
                    for ((row, mean), scale) in batch.clone().zip(&mut means).zip(&mut scales) {
                        (*mean, *scale) = rescale::<V>(settings, blocks[0].row(row), source.row(row), len, *mean);
                    }
                    source = blocks[0];
                }

                for ((row, mean), scale) in batch.zip(means).zip(scales) {
                    let (x, mean, scale) = (source.row::<V::Elem>(row), V::splat(mean), V::splat(scale));
                    let weight = settings.weight.map(|weight| blocks[weight].row::<V::Elem>(row));
                    let bias = settings.bias.map(|bias| blocks[bias].row::<V::Elem>(row));
                    // One loop for each combination, so that none tests for the optional inputs.
                    macro_rules! write {
                        (|$y:ident, $at:ident, $n:ident| $finished:expr) => {
                            write_row(
                                blocks[0].row(row),
                                len,
                                streamed,
                                #[inline(always)]
                                |$at, $n| {
                                    if let Some(upcoming) = upcoming {
                                        prefetch(upcoming.at(row, $at).start.0);
                                    }
                                    let $y = (V::load_some(x.add($at), $n) - mean) * scale;
                                    $finished
                                },
                            )
                        };
                    }
                    match (weight, bias) {
                        (None, None) => write!(|y, at, n| y),
                        (Some(w), None) => write!(|y, at, n| y * V::load_some(w.add(at), n)),
                        (None, Some(b)) => write!(|y, at, n| y + V::load_some(b.add(at), n)),
                        (Some(w), Some(b)) => {
                            write!(|y, at, n| y.mul_add(V::load_some(w.add(at), n), V::load_some(b.add(at), n)))
                        }
                    }
                }
            }
        });
    }
}

#[inline(always)]
unsafe fn mean_of<V: Vector>(x: *const V::Elem, len: usize) -> V::Elem {
    // SAFETY: the caller vouches for the instruction set and the row.
    let sum = unsafe {
        sum_of::<V>(
            len,
            #[inline(always)]
            |sums, at, n| sums + V::load_some(x.add(at), n),
        )
    };
    V::Elem::of(sum / len as f64)
}

/// The mean square of a row's distances from `mean`.
#[inline(always)]
unsafe fn variance_of<V: Vector>(x: *const V::Elem, len: usize, mean: V::Elem) -> f64 {
    // SAFETY: the caller vouches for the instruction set and the row.
    let squares = unsafe {
        let mean = V::splat(mean);
        sum_of::<V>(
            len,
            #[inline(always)]
            |sums, at, n| {
                let deviation = V::load_some(x.add(at), n) - mean;
                deviation.mul_add(deviation, sums)
            },
        )
    };
    squares / len as f64
}

#[inline(always)]
fn smallest_normal<T: Float>() -> f64 {
    T::from_bits(1 << T::FRACTION_BITS).into()
}

/// Whether a mean square neither overflowed nor lost bits to underflow.
#[inline(always)]
fn is_normal<T: Float>(square: f64) -> bool {
    (smallest_normal::<T>()..=T::LARGEST).contains(&square)
}

/// Copies the row `x` to `to`, and returns the copy's mean and scale. If the row's squares are out of range, the copy
/// is multiplied by a power of two that brings them back. Any other row keeps its result, bit for bit.
#[cold]
#[inline(never)]
unsafe fn rescale<V: Vector>(
    settings: &Normalizer,
    to: *mut V::Elem,
    x: *const V::Elem,
    len: usize,
    mean: V::Elem,
) -> (V::Elem, V::Elem) {
    // SAFETY: the caller vouches for the instruction set and both rows, which are the same or apart.
    unsafe {
        vectorized!(V, {
            let (square, mut magnitudes) = (variance_of::<V>(x, len, mean) + settings.epsilon, V::zero());
            each_vector::<V>(
                len,
                #[inline(always)]
                |at, n| magnitudes = magnitudes.at_least(V::load_some(x.add(at), n).abs()),
            );
            let (largest, least) = (magnitudes.highest().into(), smallest_normal::<V::Elem>());
            let kept = is_normal::<V::Elem>(square) || largest.is_infinite();
            let factor = if kept { 1.0 } else { 1.0 / power_of_two_below(largest.clamp(least, 1.0 / least)) };
            write_row::<V>(
                to,
                len,
                false,
                #[inline(always)]
                |at, n| V::load_some(x.add(at), n) * magnitudes.constant(factor),
            );
            if kept {
                return (mean, V::Elem::of(1.0 / square.sqrt()));
            }
            let mean = if settings.centred { mean_of::<V>(to, len) } else { mean };
            // An infinite term would make `hypot` hide a NaN.
            let floor = (settings.epsilon.sqrt() * factor).min(f64::MAX);
            let spread = variance_of::<V>(to, len, mean).sqrt().hypot(floor);
            // Epsilon keeps a row of equal values from becoming NaN, however small the factor has made it.
            let spread = if settings.epsilon > 0.0 && spread < least { least } else { spread };
            (mean, V::Elem::of(1.0 / spread))
        })
    }
}

/// The largest power of two that is at most `value`, which is positive and normal.
fn power_of_two_below(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

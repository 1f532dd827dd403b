//! RMS norm and layer norm.

use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::{Norm, Normalize, Operand};
use polykern_simd::{Float, Vector, prefetch};
use smallvec::SmallVec;

use super::{Arithmetic, BATCH, Rows, Shape};
use crate::blocks::{sum_of, write_row};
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
                        let x = source.row::<V::Elem>(row);
                        *mean = V::Elem::of(
                            sum_of::<V>(
                                len,
                                #[inline(always)]
                                |sums, at, n| sums + V::load_some(x.add(at), n),
                            ) / len as f64,
                        );
                    }
                }
                for ((row, &mean), scale) in batch.clone().zip(&means).zip(&mut scales) {
                    let (x, mean) = (source.row::<V::Elem>(row), V::splat(mean));
                    let squares = sum_of::<V>(
                        len,
                        #[inline(always)]
                        |sums, at, n| {
                            let deviation = V::load_some(x.add(at), n) - mean;
                            deviation.mul_add(deviation, sums)
                        },
                    );
                    *scale = V::Elem::of(1.0 / (squares / len as f64 + settings.epsilon).sqrt());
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

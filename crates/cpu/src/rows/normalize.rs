//! RMS norm and layer norm.

use std::sync::Arc;

use polykern_core::backend::Kernel;
use polykern_core::primitive::{Norm, Normalize, Operand};
use polykern_simd::{Float, Vector, prefetch};
use smallvec::SmallVec;

use super::{Arithmetic, Rows, Shape};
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
    let (blocks, len, streamed) = (rows.blocks, rows.tile.cols, rows.streamed);
    // SAFETY: the blocks are rows of adjacent elements. Where an output is an input, each vector is read before it is
    // written, and not needed afterwards.
    unsafe {
        vectorized!(V, {
            let per_element = 1.0 / len as f64;
            for row in 0..rows.tile.rows {
                let mut x = blocks[settings.input].row::<V::Elem>(row);
                if let Some(addend) = settings.addend {
                    let (addend, sum) = (blocks[addend].row::<V::Elem>(row), blocks[1].row::<V::Elem>(row));
                    each_vector::<V>(
                        len,
                        #[inline(always)]
                        |at, n| {
                            (V::load_some(x.add(at), n) + V::load_some(addend.add(at), n)).store_some(sum.add(at), n)
                        },
                    );
                    x = sum;
                }

                let mut mean = V::zero();
                let squares = if settings.centred {
                    let total = sum_of::<V>(
                        len,
                        #[inline(always)]
                        |sums, at, n| sums + V::load_some(x.add(at), n),
                    );
                    mean = mean.constant(total / len as f64);
                    sum_of::<V>(
                        len,
                        #[inline(always)]
                        |sums, at, n| {
                            let deviation = V::load_some(x.add(at), n) - mean;
                            deviation.mul_add(deviation, sums)
                        },
                    )
                } else {
                    sum_of::<V>(
                        len,
                        #[inline(always)]
                        |sums, at, n| {
                            let value = V::load_some(x.add(at), n);
                            value.mul_add(value, sums)
                        },
                    )
                };
                let scale = V::splat(V::Elem::of(1.0 / (squares * per_element + settings.epsilon).sqrt()));

                let weight = settings.weight.map(|weight| blocks[weight].row::<V::Elem>(row));
                let bias = settings.bias.map(|bias| blocks[bias].row::<V::Elem>(row));
                let next = blocks[settings.input].row::<V::Elem>(row + 1);
                // One loop for each combination, so that none tests for the optional inputs.
                macro_rules! write {
                    (|$y:ident, $at:ident, $n:ident| $finished:expr) => {
                        write_row(
                            blocks[0].row(row),
                            len,
                            streamed,
                            #[inline(always)]
                            |$at, $n| {
                                prefetch(next.wrapping_add($at));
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
        });
    }
}

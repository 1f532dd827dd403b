//! The small primitives that look at each row once.

use polykern_core::Result;
use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{Diagonal, Expand, SparseSoftmax};
use polykern_cpu_dense::{Cpu, part_of, pieces_of};
use polykern_simd::{Vector, math};
use polykern_sparse::{Csr, Index};

use crate::block::{Block, Rectangle, with_blocks};
use crate::line::Number;
use crate::sharing::{Shared, by_rows, each};

pub unsafe fn expand<I: Index>(cpu: &Cpu, expand: &Expand, slots: &[Address]) -> Result<()> {
    let (output, rows) = (Shared::<I>::of(&expand.output, slots), expand.offsets.len() - 1);
    let tasks = cpu.tasks((expand.output.len() + rows) as f64 * 0.3, rows);
    // SAFETY: the launch's contract, and rows have different entries.
    unsafe {
        let offsets = Shared::<I>::of(&expand.offsets, slots).view(0..rows + 1);
        each(cpu, tasks, &|task| {
            part_of(rows, tasks, task)
                .for_each(|row| output.part(offsets[row].get()..offsets[row + 1].get()).fill(I::of(row)));
        });
    }
    Ok(())
}

pub unsafe fn diagonal<T: Number, I: Index>(cpu: &Cpu, diagonal: &Diagonal, slots: &[Address]) -> Result<()> {
    // SAFETY: the launch's contract.
    let (csr, block) = (unsafe { Csr::<T, I>::of(&diagonal.matrix, slots) }, Rectangle::of(&diagonal.matrix.values));
    let (output, len) = (Shared::<T>::of(&diagonal.output, slots), diagonal.output.len());
    with_blocks!(block => by_rows(cpu, &csr, 0.3, |rows| {
        for at in rows.start * block.rows()..len.min(rows.end * block.rows()) {
            let (row, within) = (at / block.rows(), block.at(at % block.rows(), at % block.cols()));
            let entries = csr.row(row).zip(csr.columns(row)).filter(|(_, col)| col.get() == at / block.cols());
            let sum = entries.map(|(entry, _)| csr.values[entry * block.len() + within]).reduce(|sum, value| sum + value);
            // SAFETY: the element is within the output, and in this task's rows.
            unsafe { output.at(at).write(sum.unwrap_or(T::ZERO)) };
        }
    }));
    Ok(())
}

/// Rows are short, so the exponentials are taken over several at once, between two passes that go by rows.
pub unsafe fn softmax<T: Number, I: Index>(cpu: &Cpu, softmax: &SparseSoftmax, slots: &[Address]) -> Result<()> {
    const ROWS_AT_ONCE: usize = 64;
    // SAFETY: the launch's contract.
    let (csr, block) = (unsafe { Csr::<T, I>::of(&softmax.matrix, slots) }, Rectangle::of(&softmax.matrix.values));
    let output = Shared::<T>::of(&softmax.output, slots);
    with_blocks!(block => by_rows(cpu, &csr, 2.0 * block.len() as f64, |rows| {
            for rows in pieces_of(rows, ROWS_AT_ONCE) {
                let span = block.span(csr.span(rows.clone()));
                // SAFETY: these entries are within the output, and in this task's rows.
                let (input, output) = (&csr.values[span.clone()], unsafe { output.part(span.clone()) });
                let lines = rows.flat_map(|row| (0..block.rows()).map(move |within| (row, within))).map(|(row, within)| {
                    let starts = csr.row(row).map(|entry| entry * block.len() - span.start);
                    starts.flat_map(move |start| (0..block.cols()).map(move |col| start + block.at(within, col)))
                });
                for line in lines.clone() {
                    let highest = T::of(line.clone().fold(f64::NEG_INFINITY, |highest, at| highest.max(input[at].real())));
                    line.for_each(|at| output[at] = input[at] - highest);
                }
                let (start, len) = (output.as_mut_ptr(), output.len());
    // SAFETY: the device has its instruction set, and real values are lanes.
                unsafe { on_vectors!(cpu.isa, T, V => exponentiate::<V!()>(start.cast(), len)) };
                for line in lines {
                    let scale = T::of(line.clone().map(|at| output[at].real()).sum::<f64>().recip());
                    line.for_each(|at| output[at] = output[at] * scale);
                }
            }
        }));
    Ok(())
}

#[inline(always)]
unsafe fn exponentiate<V: Vector>(values: *mut V::Elem, len: usize) {
    for piece in pieces_of(0..len, V::LANES) {
        // SAFETY: the caller vouches for the instruction set and the values.
        unsafe {
            math::exp(V::load_some(values.add(piece.start), piece.len()))
                .store_some(values.add(piece.start), piece.len())
        }
    }
}

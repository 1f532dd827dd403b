//! Moving a matrix between layouts, a row at a time: reading it, tidying it, and writing it.

use std::ops::Range;

use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Convert, Keep, Sink, Source};
use polykern_core::{DType, Result};
use polykern_cpu_dense::{Cpu, part_of};
use polykern_sparse::{Csr, Index, with_index, with_value};

use super::Output;
use crate::Run;
use crate::block::{Block, Rectangle, Square};
use crate::line::Number;
use crate::sharing::{Shared, each};

pub fn instance(convert: &Convert) -> Run<Convert> {
    let (values, indices) = match &convert.from {
        Source::Compressed(matrix) => (&matrix.values, Some(&matrix.indices)),
        Source::Padded { columns, values } => (values, Some(columns)),
        Source::Dense(matrix) => (matrix, None),
    };
    let index = match &convert.to {
        Sink::Compressed { assembly, .. } => assembly.offsets.dtype(),
        Sink::Padded { columns, .. } => columns.dtype(),
        Sink::Dense(_) => indices.map_or(DType::I64, |indices| indices.dtype()),
    };
    with_value!(values.dtype(), T => with_index!(index, I => run::<T, I>))
}

/// A matrix with any strides.
#[derive(Clone, Copy)]
struct Grid<T> {
    start: Shared<T>,
    strides: [isize; 2],
    cols: usize,
}

impl<T: Copy> Grid<T> {
    fn of(operand: &Operand, slots: &[Address]) -> Self {
        Self {
            start: Shared::of(operand, slots),
            strides: [operand.strides()[0], operand.strides()[1]],
            cols: operand.shape()[1],
        }
    }

    #[inline(always)]
    fn at(self, row: usize, col: usize) -> *mut T {
        self.start.at(0).wrapping_offset(row as isize * self.strides[0] + col as isize * self.strides[1])
    }

    #[inline(always)]
    fn row(self, row: usize) -> impl Iterator<Item = *mut T> {
        (0..self.cols).map(move |col| self.at(row, col))
    }
}

/// Gives each row as its columns and values: sorted, summed and filtered.
struct Reader<'a, T, I> {
    from: From<'a, T, I>,
    keep: &'a Keep,
    /// The source, if the rows that will be asked for can be used as they are stored.
    tidy: Option<Csr<'a, T, I>>,
    /// Where a row is made otherwise.
    columns: Vec<I>,
    values: Vec<T>,
    pairs: Vec<(I, T)>,
}

#[derive(Clone, Copy)]
enum From<'a, T, I> {
    Compressed(Csr<'a, T, I>, Rectangle),
    Padded(Grid<I>, Grid<T>),
    Dense(Grid<T>),
}

#[inline(always)]
fn is_kept<T: Number>(value: T, above: Option<f64>) -> bool {
    match above {
        None => true,
        Some(0.0) => value != T::ZERO,
        Some(threshold) => value.magnitude() > threshold || !value.is_finite() && value.magnitude().is_nan(),
    }
}

impl<T: Number, I: Index> Reader<'_, T, I> {
    /// # Safety
    /// The source is valid, and has this row.
    #[inline(always)]
    unsafe fn row(&mut self, row: usize) -> (&[I], &[T]) {
        let (columns, values) = match self.tidy {
            Some(csr) => (csr.columns(row), &csr.values[csr.row(row)]),
            None => {
                // SAFETY: the caller's contract.
                unsafe { self.stage(row) };
                (&self.columns[..], &self.values[..])
            }
        };
        let Keep { diagonals, positions, .. } = self.keep;
        let diagonal = |col: &I| col.get() as i64 - row as i64;
        let start = columns.iter().take_while(|col| diagonal(col) < *diagonals.start()).count();
        let end = columns.len() - columns.iter().rev().take_while(|col| diagonal(col) > *diagonals.end()).count();
        let end = end.min(start.saturating_add(positions.end));
        let kept = start.saturating_add(positions.start).min(end)..end;
        (&columns[kept.clone()], &values[kept])
    }

    unsafe fn stage(&mut self, row: usize) {
        let Self { from, keep, columns, values, pairs, .. } = self;
        pairs.clear();
        // SAFETY: the caller's contract.
        unsafe {
            match *from {
                From::Compressed(csr, block) => {
                    let (block_row, within) = (row / block.rows, row % block.rows);
                    for (entry, col) in csr.row(block_row).zip(csr.columns(block_row)) {
                        let element = |c| {
                            (I::of(col.get() * block.cols + c), csr.values[entry * block.len() + block.at(within, c)])
                        };
                        pairs.extend((0..block.cols).map(element));
                    }
                }
                From::Padded(columns, values) => {
                    pairs.extend(
                        columns
                            .row(row)
                            .zip(values.row(row))
                            .map(|(col, value)| (*col, *value))
                            .filter(|(col, _)| *col != I::PADDING),
                    );
                }
                From::Dense(matrix) => {
                    let elements = matrix.row(row).enumerate().map(|(col, value)| (I::of(col), *value));
                    pairs.extend(elements.filter(|(_, value)| is_kept(*value, keep.above)));
                }
            }
        }
        pairs.sort_by_key(|(col, _)| *col);
        pairs.dedup_by(|later, earlier| (later.0 == earlier.0).then(|| earlier.1 += later.1).is_some());
        pairs.retain(|(_, value)| is_kept(*value, keep.above));
        columns.clear();
        values.clear();
        columns.extend(pairs.iter().map(|pair| pair.0));
        values.extend(pairs.iter().map(|pair| pair.1));
    }
}

/// Writes a share of the output's rows from what a reader gives.
type Writer<'a, T, I> = dyn Fn(Reader<T, I>, Range<usize>) + Sync + 'a;

unsafe fn run<T: Number, I: Index>(cpu: &Cpu, convert: &Convert, slots: &[Address]) -> Result<()> {
    let Convert { shape: [rows, cols], from, keep, to } = convert;
    // SAFETY: the launch's contract, and tasks have different rows.
    unsafe {
        let (from, elements) = match from {
            Source::Compressed(matrix) => {
                (From::Compressed(Csr::of(matrix, slots), Rectangle::of(&matrix.values)), matrix.values.len())
            }
            Source::Padded { columns, values } => {
                (From::Padded(Grid::of(columns, slots), Grid::of(values, slots)), values.len())
            }
            Source::Dense(matrix) => (From::Dense(Grid::<T>::of(matrix, slots)), matrix.len()),
        };
        let share = |count: usize, work: &Writer<T, I>| {
            let written = if let Sink::Dense(_) = to { rows * cols / 8 } else { *rows };
            let tasks = cpu.tasks((elements + written) as f64, count);
            let height = if let Sink::Compressed { block: [height, _], .. } = to { *height } else { 1 };
            each(cpu, tasks, &|task| {
                let share = part_of(count, tasks, task);
                let tidy = match from {
                    From::Compressed(csr, block) if block.len() == 1 && keep.above.is_none() => Some(csr),
                    _ => None,
                };
                let tidy = tidy
                    .filter(|csr| csr.is_canonical((share.start * height).min(*rows)..(share.end * height).min(*rows)));
                work(Reader { from, keep, tidy, columns: Vec::new(), values: Vec::new(), pairs: Vec::new() }, share);
            });
        };
        match to {
            Sink::Compressed { block: [r, c], assembly } => {
                let (output, block) =
                    (Output::of(assembly, slots), Rectangle { rows: *r, cols: *c, is_row_major: true });
                share(output.rows, &|reader, share| match block.len() {
                    1 => write_rows(reader, share, output),
                    _ => write_blocks(reader, share, output, block, *rows),
                });
                return output.finish();
            }
            Sink::Padded { columns, values } => {
                let (to_columns, to_values) = (Grid::<I>::of(columns, slots), Grid::<T>::of(values, slots));
                share(*rows, &|mut reader, share| {
                    for row in share {
                        let (columns, values) = reader.row(row);
                        for place in 0..to_columns.cols {
                            to_columns.at(row, place).write(columns.get(place).copied().unwrap_or(I::PADDING));
                            to_values.at(row, place).write(values.get(place).copied().unwrap_or(T::ZERO));
                        }
                    }
                });
            }
            Sink::Dense(matrix) => {
                let matrix = Grid::<T>::of(matrix, slots);
                share(*rows, &|mut reader, share| {
                    for row in share {
                        let (columns, values) = reader.row(row);
                        matrix.row(row).for_each(|to| to.write(T::ZERO));
                        columns.iter().zip(values).for_each(|(col, &value)| matrix.at(row, col.get()).write(value));
                    }
                });
            }
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn write_rows<T: Number, I: Index>(mut reader: Reader<T, I>, rows: Range<usize>, output: Output<T, I>) {
    for row in rows {
        // SAFETY: the caller vouches for the launch and the rows.
        unsafe {
            let (columns, values) = reader.row(row);
            if output.is_counting() {
                output.count(row, columns.len());
            } else {
                let (to_columns, to_values) = output.row(row, Square::<1>);
                // One loop for both is not turned into two calls, which would cost more than a short row does.
                for ((to_col, to_value), (&col, &value)) in
                    to_columns.iter_mut().zip(to_values).zip(columns.iter().zip(values))
                {
                    (*to_col, *to_value) = (std::hint::black_box(col), value);
                }
            }
        }
    }
}

unsafe fn write_blocks<T: Number, I: Index>(
    mut reader: Reader<T, I>,
    share: Range<usize>,
    output: Output<T, I>,
    block: Rectangle,
    rows: usize,
) {
    let mut found: Vec<I> = Vec::new();
    for block_row in share {
        let own_rows = block_row * block.rows..rows.min((block_row + 1) * block.rows);
        found.clear();
        // SAFETY: the caller vouches for the launch and the rows.
        unsafe {
            for row in own_rows.clone() {
                let mut end = 0;
                for col in reader.row(row).0.iter().map(|col| col.get()) {
                    if col >= end {
                        found.push(I::of(col / block.cols));
                        end = (col / block.cols + 1) * block.cols;
                    }
                }
            }
            found.sort();
            found.dedup();
            if output.is_counting() {
                output.count(block_row, found.len());
                continue;
            }
            let (to_columns, to_values) = output.row(block_row, block);
            to_columns.copy_from_slice(&found);
            to_values.fill(T::ZERO);
            for (within, row) in own_rows.enumerate() {
                let ((columns, values), mut number) = (reader.row(row), 0);
                for (col, &value) in columns.iter().zip(values) {
                    number += found[number..].iter().take_while(|at| (at.get() + 1) * block.cols <= col.get()).count();
                    to_values[number * block.len() + block.at(within, col.get() - found[number].get() * block.cols)] =
                        value;
                }
            }
        }
    }
}

//! Moving a matrix's elements between layouts and orders.

use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Arrange, Convert, Coordinate, Expand, Keep, Sink, Source};
use polykern_core::{Complex64, DType, Result, Scalar};

use super::assembly::{Row, assemble};
use super::{rows_of, spans};
use crate::array::{Launch, indices};

pub fn convert(convert: &Convert, launch: &Launch) -> Result<()> {
    let (rows, dtype) = read(&convert.from, launch);
    let rows = rows.into_iter().enumerate().map(|(i, elements)| kept(&convert.keep, i, summed(elements, dtype)));
    let rows = Vec::from_iter(rows);
    match &convert.to {
        Sink::Compressed { block, assembly } => assemble(assembly, *block, &rows, launch)?,
        Sink::Padded { columns, values } => {
            let (columns, values) = (launch.array(columns), launch.array(values));
            for (i, row) in rows.iter().enumerate() {
                let elements = row.iter().map(|(&col, &value)| (col as i64, value));
                let padded = elements.chain(std::iter::repeat((-1, Complex64::ZERO)));
                for (position, (col, value)) in padded.take(columns.shape()[1]).enumerate() {
                    columns.set(&[i, position], col);
                    values.set(&[i, position], value);
                }
            }
        }
        Sink::Dense(matrix) => {
            for index in indices(&convert.shape) {
                launch.array(matrix).set(&index, rows[index[0]].get(&index[1]).copied().unwrap_or_default());
            }
        }
    }
    Ok(())
}

/// The columns and values of each row, and the type that the values had.
fn read(source: &Source, launch: &Launch) -> (Vec<Vec<(usize, Complex64)>>, DType) {
    let table = |values: &Operand, column_at: &dyn Fn([usize; 2]) -> Option<usize>| {
        let element = |at: [usize; 2]| Some((column_at(at)?, launch.array(values).get(&at).to()));
        let row = |i| (0..values.shape()[1]).filter_map(|position| element([i, position])).collect();
        ((0..values.shape()[0]).map(row).collect(), values.dtype())
    };
    match source {
        Source::Compressed(matrix) => (rows_of(matrix, launch), matrix.values.dtype()),
        Source::Padded { columns, values } => {
            let padding = Scalar::Int(-1).cast(columns.dtype());
            let column = |at: [usize; 2]| Some(launch.array(columns).get(&at)).filter(|&column| column != padding);
            table(values, &|at| column(at).map(|column| column.to::<u64>() as usize))
        }
        Source::Dense(matrix) => table(matrix, &|[_, col]| Some(col)),
    }
}

/// The order of these additions is given, and what is dropped depends on them, so each is rounded as a device's is.
fn summed(elements: Vec<(usize, Complex64)>, dtype: DType) -> Row<Complex64> {
    let mut row = Row::<Complex64>::new();
    for (col, value) in elements {
        row.entry(col).and_modify(|sum| *sum = Scalar::from(*sum + value).cast(dtype).to()).or_insert(value);
    }
    row
}

fn kept(keep: &Keep, i: usize, row: Row<Complex64>) -> Row<Complex64> {
    let is_large = |value: Complex64| keep.above.is_none_or(|limit| value.norm() > limit || value.is_nan());
    let row =
        row.into_iter().filter(|&(col, value)| is_large(value) && keep.diagonals.contains(&(col as i64 - i as i64)));
    row.take(keep.positions.end).skip(keep.positions.start).collect()
}

/// A coordinate of each entry.
fn listed(coordinate: &Coordinate, launch: &Launch) -> Vec<usize> {
    let array = launch.array(coordinate.operand());
    match coordinate {
        Coordinate::Listed(_) => (0..array.shape()[0]).map(|entry| array.trusted_index(entry)).collect(),
        Coordinate::Offsets(_) => spans(array).enumerate().flat_map(|(line, span)| span.map(move |_| line)).collect(),
    }
}

pub fn arrange(arrange: &Arrange, launch: &Launch) {
    let [rows, cols] = arrange.coordinates.each_ref().map(|coordinate| listed(coordinate, launch));
    let position = |entry: usize| (rows[entry], cols[entry]);
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&entry| position(entry));

    let output = &arrange.output;
    let [offsets, columns, values] = [&output.offsets, &output.indices, &output.values].map(|o| launch.array(o));
    for row in 0..=output.shape[0] {
        offsets.set(&[row], order.partition_point(|&entry| rows[entry] < row) as u64);
    }
    for (entry, &source) in order.iter().enumerate() {
        columns.set(&[entry], cols[source] as u64);
        for within in indices(&output.block()) {
            values.copy(
                &[entry, within[0], within[1]],
                &launch.array(&arrange.values),
                &[source, within[0], within[1]],
            );
        }
        if let Some(sources) = launch.optional(&arrange.sources) {
            sources.set(&[entry], source as u64);
        }
    }
    let repeats = order.windows(2).filter(|pair| position(pair[0]) == position(pair[1])).count();
    launch.array(&arrange.repeats).set(&[], repeats as u64);
}

pub fn expand(expand: &Expand, launch: &Launch) {
    for (entry, row) in listed(&Coordinate::Offsets(expand.offsets), launch).into_iter().enumerate() {
        launch.array(&expand.output).set(&[entry], row as u64);
    }
}

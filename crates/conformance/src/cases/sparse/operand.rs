//! A sparse operand: its elements, put into the arrays of a format, and the matrix that borrows those.

use std::fmt;

use fastrand::Rng;
use polykern::sparse::{Format, Matrix};
use polykern::{Complex64, DType, Result, Tensor, TensorRef};

use super::content::{Content, Element};
use super::graph::Graph;
use crate::array::Array;
use crate::cases::option;
use crate::data::Data;
use crate::job::copies;
use crate::layout::Layout::{Contiguous, Transposed};

/// The entries of a row that HYB keeps in its ELL part.
const HYB_WIDTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Sorted,
    Shuffled,
    /// Shuffled, with some entries split into two or three at one position.
    Repeated,
}

/// What is done to the stored matrix to get the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    None,
    Transpose,
    Adjoint,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub content: Content,
    pub dtype: DType,
    pub index: DType,
    /// A block has these rows and columns once the matrix is turned.
    pub format: Format,
    /// Whether blocks, or ELL's arrays, are column-major.
    pub column_major: bool,
    pub order: Order,
    pub turn: Turn,
}

/// One stored entry, which is `share` times a block.
#[derive(Clone, Copy)]
struct Entry {
    row: usize,
    col: usize,
    block: usize,
    share: f64,
}

impl Operand {
    /// Sorted CSR with 32-bit indices.
    pub fn new(dtype: DType, graph: Graph) -> Self {
        let (content, index, format) = (Content::new(graph), DType::I32, Format::Csr);
        Self { content, dtype, index, format, column_major: false, order: Order::Sorted, turn: Turn::None }
    }

    pub fn shape(&self) -> [usize; 2] {
        self.content.shape()
    }

    /// The same operand with its content changed.
    pub fn with(mut self, change: impl FnOnce(&mut Content)) -> Self {
        change(&mut self.content);
        self
    }

    /// Its elements, and the arrays that hold them.
    pub fn generate(&self, data: &mut Data) -> (Vec<Element>, Vec<Array>) {
        let elements = self.content.elements(self.dtype, data);
        let arrays = self.store(&elements, &mut data.rng);
        (elements, arrays)
    }

    pub fn arrays(&self, data: &mut Data) -> Vec<Array> {
        self.generate(data).1
    }

    /// A row and a column of the operand as those of its arrays, whose entries are grouped by the first.
    fn as_stored(&self, [row, col]: [usize; 2]) -> [usize; 2] {
        if (self.turn != Turn::None) == (self.format == Format::Csc) { [row, col] } else { [col, row] }
    }

    fn stored_block(&self) -> [usize; 2] {
        if let Format::Bsr(block) = self.format { self.as_stored(block) } else { [1, 1] }
    }

    pub fn store(&self, elements: &[Element], rng: &mut Rng) -> Vec<Array> {
        let (mut entries, blocks) = self.in_blocks(elements);
        if self.order == Order::Repeated {
            entries = entries.into_iter().flat_map(|entry| split(entry, rng)).collect();
        }
        if self.order != Order::Sorted {
            rng.shuffle(&mut entries);
        }
        if self.format != Format::Coo {
            entries.sort_by_key(|entry| entry.row);
        }

        let ([r, c], lines) = (self.stored_block(), self.as_stored(self.shape())[0]);
        let value = |entry: &Entry, within: usize| blocks[entry.block * r * c + within] * entry.share;
        let list = |entries: &[Entry], index: fn(&Entry) -> usize| {
            Array::from_fn(self.index, &[entries.len()], |i| index(&entries[i]) as u64)
        };
        let listed = |entries: &[Entry]| {
            let values = Array::from_fn(self.dtype, &[entries.len()], |i| value(&entries[i], 0));
            vec![list(entries, |entry| entry.row), list(entries, |entry| entry.col), values]
        };
        let offsets = Vec::from_iter((0..=lines / r).map(|row| entries.partition_point(|entry| entry.row < row)));
        let rows = || offsets.windows(2).map(|ends| &entries[ends[0]..ends[1]]);
        match self.format {
            Format::Coo => listed(&entries),
            Format::Ell => self.padded(rows(), rows().map(<[_]>::len).max().unwrap_or(0), value, rng),
            Format::Hyb => {
                let rest = Vec::from_iter(rows().flat_map(|row| row.iter().skip(HYB_WIDTH).copied()));
                [self.padded(rows(), HYB_WIDTH, value, rng), listed(&rest)].concat()
            }
            Format::Csr | Format::Csc | Format::Bsr(_) => {
                let shape = [entries.len(), r, c];
                let shape = if let Format::Bsr(_) = self.format { &shape[..] } else { &shape[..1] };
                let values = Array::from_fn(self.dtype, shape, |i| value(&entries[i / (r * c)], i % (r * c)));
                let offsets = Array::from_fn(self.index, &[offsets.len()], |row| offsets[row] as u64);
                vec![offsets, list(&entries, |entry| entry.col), self.laid(values)]
            }
        }
    }

    /// The sorted entries of the stored matrix, and their row-major blocks one after another.
    fn in_blocks(&self, elements: &[Element]) -> (Vec<Entry>, Vec<Complex64>) {
        let [r, c] = self.stored_block();
        let stored = |element: &Element| {
            let value = if self.turn == Turn::Adjoint { element.value.conj() } else { element.value };
            let [row, col] = self.as_stored([element.row, element.col]);
            ([row / r, col / c], row % r * c + col % c, value)
        };
        let mut elements = Vec::from_iter(elements.iter().map(stored));
        elements.sort_by_key(|&(position, ..)| position);
        let (mut entries, mut blocks) = (Vec::new(), Vec::new());
        for (block, members) in elements.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let [row, col] = members[0].0;
            entries.push(Entry { row, col, block, share: 1.0 });
            blocks.resize((block + 1) * r * c, Complex64::ZERO);
            members.iter().for_each(|&(_, within, value)| blocks[block * r * c + within] = value);
        }
        (entries, blocks)
    }

    /// ELL, whose padding has NaN for its values. Unless the entries are sorted, it lies among them.
    fn padded<'e>(
        &self,
        rows: impl ExactSizeIterator<Item = &'e [Entry]>,
        width: usize,
        value: impl Fn(&Entry, usize) -> Complex64,
        rng: &mut Rng,
    ) -> Vec<Array> {
        let shape = [rows.len(), width];
        let mut slots = Vec::from_iter(rows.flat_map(|row| (0..width).map(|position| row.get(position))));
        if self.order != Order::Sorted {
            slots.chunks_mut(width.max(1)).for_each(|row| rng.shuffle(row));
        }
        let columns = Array::from_fn(self.index, &shape, |i| slots[i].map_or(-1, |entry| entry.col as i64));
        let values = Array::from_fn(self.dtype, &shape, |i| slots[i].map_or(f64::NAN.into(), |entry| value(entry, 0)));
        vec![self.laid(columns), self.laid(values)]
    }

    pub fn laid(&self, array: Array) -> Array {
        array.laid(if self.column_major { Transposed } else { Contiguous })
    }

    /// The matrix whose arrays come first among `inputs`, and the inputs after those.
    pub fn borrow<'a, 'i>(&self, inputs: &'i [&'a TensorRef]) -> Result<(Matrix<'a>, &'i [&'a TensorRef])> {
        let [m, n] = self.shape();
        let shape = if self.turn == Turn::None { [m, n] } else { [n, m] };
        let ell = || Matrix::ell(shape, inputs[0], inputs[1]);
        let (stored, used) = match self.format {
            Format::Csr => (Matrix::csr(shape, inputs[0], inputs[1], inputs[2])?, 3),
            Format::Csc => (Matrix::csc(shape, inputs[0], inputs[1], inputs[2])?, 3),
            Format::Coo => (Matrix::coo(shape, inputs[0], inputs[1], inputs[2])?, 3),
            Format::Bsr(_) => (Matrix::bsr(shape, inputs[0], inputs[1], inputs[2])?, 3),
            Format::Ell => (ell()?, 2),
            Format::Hyb => (Matrix::hyb(&ell()?, &Matrix::coo(shape, inputs[2], inputs[3], inputs[4])?)?, 5),
        };
        let matrix = match self.turn {
            Turn::None => stored,
            Turn::Transpose => stored.t(),
            Turn::Adjoint => stored.h()?,
        };
        Ok((matrix, &inputs[used..]))
    }

    /// The part of its name that says how it is stored.
    pub fn storage(&self) -> String {
        let settings = [
            format_name(self.format),
            option(self.column_major, "column-major"),
            option(self.order != Order::Sorted, format_args!("{:?}", self.order)),
            option(self.turn != Turn::None, format_args!("{:?}", self.turn)),
        ];
        settings.concat().to_lowercase()
    }
}

/// Shares of one sign that add up to the entry. They are not round, so that the order of adding them matters.
fn split(entry: Entry, rng: &mut Rng) -> Vec<Entry> {
    let shares: &[f64] = [&[1.0][..], &[1.0], &[0.3, 0.7], &[0.17, 0.6, 0.23]][rng.usize(..4)];
    shares.iter().map(|&share| Entry { share, ..entry }).collect()
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.dtype, self.index, self.content, self.storage())
    }
}

pub fn format_name(format: Format) -> String {
    format.to_string().to_lowercase().replace(' ', "-")
}

/// Copies of all of a matrix's arrays. Unless it is HYB, the values come last.
pub fn arrays_of(matrix: &Matrix<'_>) -> Result<Vec<Tensor>> {
    let values = matrix.values();
    let own = [matrix.offsets(), matrix.rows(), matrix.columns(), Some(&*values)];
    let mut arrays = copies(matrix.device(), own.into_iter().flatten())?;
    arrays.extend(matrix.remainder().map(|rest| arrays_of(&rest)).transpose()?.into_iter().flatten());
    Ok(arrays)
}

//! A matrix's elements, apart from how they are stored.

use std::fmt;

use fastrand::Rng;
use polykern::{Complex64, DType};

use super::graph::Graph;
use crate::cases::option;
use crate::data::Data;

#[derive(Clone, Copy)]
pub struct Element {
    pub row: usize,
    pub col: usize,
    pub value: Complex64,
}

/// What the values have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Varied,
    /// Like the next, it makes the pattern symmetric too.
    Symmetric,
    Hermitian,
    /// One for each diagonal.
    Constant,
    /// One for all.
    Uniform,
}

#[derive(Clone, Copy)]
pub struct Content {
    pub graph: Graph,
    /// Each entry of the graph becomes a dense block of this size.
    pub unknowns: usize,
    pub values: Values,
    /// Whether a few rows have an extra entry, and a few lack one.
    pub irregular: bool,
    /// Whether the diagonal is at least 1, and the rest of each row and of each column adds up to less. Such a matrix
    /// has good pivots, and if it is Hermitian it is positive definite.
    pub dominant: bool,
    /// Whether a few elements are infinite or NaN.
    pub infinities: bool,
}

impl Content {
    pub fn new(graph: Graph) -> Self {
        Self { graph, unknowns: 1, values: Values::Varied, irregular: false, dominant: false, infinities: false }
    }

    pub fn shape(&self) -> [usize; 2] {
        self.graph.shape().map(|len| len * self.unknowns)
    }

    fn is_mirrored(&self) -> bool {
        matches!(self.values, Values::Symmetric | Values::Hermitian)
    }

    /// In the order of the rows and then of the columns.
    pub fn elements(&self, dtype: DType, data: &mut Data) -> Vec<Element> {
        let (positions, seed) = (self.positions(&mut data.rng), data.rng.u64(..));
        let element = |(row, col)| Element { row, col, value: self.value(dtype, seed, row, col) };
        let mut elements = Vec::from_iter(positions.into_iter().map(element));
        if self.dominant {
            self.make_dominant(&mut elements);
        }
        if let Some(last) = elements.len().checked_sub(1).filter(|_| self.infinities) {
            for (at, value) in [(0, f64::INFINITY), (last / 3, f64::NAN), (last, f64::NEG_INFINITY)] {
                elements[at].value = value.into();
            }
        }
        elements
    }

    fn positions(&self, rng: &mut Rng) -> Vec<(usize, usize)> {
        const ROWS_PER_IRREGULAR: usize = 100;
        let [m, n] = self.graph.shape();
        let mut rows = Vec::from_iter((0..m).map(|row| self.graph.columns(row, rng)));
        for _ in (0..m.div_ceil(ROWS_PER_IRREGULAR)).filter(|_| self.irregular) {
            rows[rng.usize(..m)].pop();
            rows[rng.usize(..m)].push(rng.usize(..n));
        }
        for (row, columns) in rows.clone().into_iter().enumerate() {
            columns.into_iter().filter(|_| self.is_mirrored()).for_each(|col| rows[col].push(row));
            rows[row].extend(self.dominant.then_some(row));
        }

        let spread = |node: usize| node * self.unknowns..(node + 1) * self.unknowns;
        let mut positions = Vec::new();
        for (node, mut columns) in rows.into_iter().enumerate() {
            columns.sort_unstable();
            columns.dedup();
            for row in spread(node) {
                positions.extend(columns.iter().copied().flat_map(spread).map(|col| (row, col)));
            }
        }
        positions
    }

    /// Of a magnitude from 0.1 to 1. Elements that must be equal get the same seed.
    fn value(&self, dtype: DType, seed: u64, row: usize, col: usize) -> Complex64 {
        let key = match self.values {
            Values::Varied => [row, col],
            Values::Symmetric | Values::Hermitian => [row.min(col), row.max(col)],
            Values::Constant => [0, col.wrapping_sub(row)],
            Values::Uniform => [0, 0],
        };
        let seed = key.into_iter().fold(seed, |seed, part| Rng::with_seed(seed ^ part as u64).u64(..));
        let mut data = Data { rng: Rng::with_seed(seed) };
        let value = data.number(0.1, 1.0) * data.direction(dtype);
        match self.values {
            Values::Hermitian if row == col => value.norm().into(),
            Values::Hermitian if row > col => value.conj(),
            _ => value,
        }
    }

    fn make_dominant(&self, elements: &mut [Element]) {
        let mut counts = vec![[0; 2]; self.shape()[0]];
        for element in &*elements {
            counts[element.row][0] += 1;
            counts[element.col][1] += 1;
        }
        if matches!(self.values, Values::Constant | Values::Uniform) {
            let most = counts.as_flattened().iter().copied().max().unwrap_or(0);
            counts.fill([most; 2]);
        }
        for Element { row, col, value } in elements {
            let count = counts[*row][0].max(counts[*col][1]);
            *value *= if row == col { 1.0 + value.norm().recip() } else { f64::from(count).recip() };
        }
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = [
            option(self.unknowns > 1, format_args!("unknowns-{}", self.unknowns)),
            option(self.values != Values::Varied, format_args!("{:?}", self.values)),
            option(self.irregular, "irregular"),
            option(self.infinities, "infinities"),
        ];
        write!(f, "{}{}", self.graph, settings.concat().to_lowercase())
    }
}

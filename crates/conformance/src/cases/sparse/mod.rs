//! Sparse matrices. Each family takes its operands from the lists here, and adds those that its own kernels tell apart.

mod algebra;
mod content;
mod convert;
mod factor;
mod graph;
mod operand;
mod product;
mod solve;
mod values;

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::sparse::Format::{self, *};

use self::content::Values;
use self::graph::Graph::{self, *};
use self::operand::{Operand, Order, Turn};
use super::{FIELDS, pick};
use crate::Case;

const INDICES: [DType; 4] = [I32, I64, U32, U64];
const ORDERS: [Order; 3] = [Order::Sorted, Order::Shuffled, Order::Repeated];
const TURNS: [Turn; 3] = [Turn::None, Turn::Transpose, Turn::Adjoint];
/// Each format, and whether it is column-major. Every block divides 12.
const STORAGES: [(Format, bool); 13] = [
    (Csr, false),
    (Csc, false),
    (Coo, false),
    (Bsr([2, 2]), false),
    (Bsr([3, 3]), true),
    (Bsr([4, 4]), false),
    (Bsr([6, 6]), true),
    (Bsr([2, 3]), false),
    (Bsr([4, 3]), true),
    (Bsr([1, 12]), false),
    (Ell, false),
    (Ell, true),
    (Hyb, true),
];

const WIDE: Graph = Scattered([36, 60], 9);
const SQUARE: Graph = Scattered([48, 48], 9);

pub fn cases() -> Vec<Case> {
    let modules = [product::cases, values::cases, algebra::cases, convert::cases, solve::cases, factor::cases];
    let mut cases: Vec<_> = modules.into_iter().flat_map(|module| module()).collect();
    // A module may take turns between families.
    cases.sort_by(|a, b| a.family().cmp(b.family()));
    cases
}

pub fn random(rng: &mut Rng) -> Case {
    let families = [product::random, values::random, algebra::random, convert::random, solve::random, factor::random];
    pick(rng, &families)(rng)
}

/// Operands with this graph, whose types follow one another so that 16 in a row have every pair.
fn with_each_type(graph: Graph) -> impl Iterator<Item = Operand> {
    (0..).map(move |i: usize| Operand { index: INDICES[(i + i / 4) % 4], ..Operand::new(FIELDS[i % 4], graph) })
}

/// Every storage in every order, as it is and turned. The sides of the graph are multiples of 12.
fn in_every_storage(graph: Graph) -> impl Iterator<Item = Operand> {
    let storages = STORAGES.into_iter().flat_map(|storage| ORDERS.map(|order| (storage, order)));
    let settings = storages.flat_map(|settings| TURNS.map(|turn| (settings, turn)));
    settings.zip(with_each_type(graph)).map(|((((format, column_major), order), turn), operand)| Operand {
        format,
        column_major,
        order,
        turn,
        ..operand
    })
}

/// Sorted CSR with each type of value, two of them with wide indices.
fn in_every_type(graph: Graph) -> [Operand; 4] {
    [(F32, I32), (F64, I32), (C32, I64), (C64, U64)]
        .map(|(dtype, index)| Operand { index, ..Operand::new(dtype, graph) })
}

/// Matrices of these shapes that have no entries, in each format.
fn empty(shapes: &[[usize; 2]]) -> impl Iterator<Item = Operand> {
    shapes.iter().flat_map(|&shape| {
        let formats = [Csr, Csc, Coo, Bsr([2, 2]), Ell, Hyb].into_iter();
        formats.zip(with_each_type(Scattered(shape, 0))).map(|(format, operand)| Operand { format, ..operand })
    })
}

/// With no entries: in no rows, in no columns, in neither, and in some of each.
const EMPTY_SHAPES: [[usize; 2]; 4] = [[0, 4], [4, 0], [0, 0], [6, 4]];

/// Marks a case whose matrix has so many rows that an emulator would be slow over it.
fn weighed(case: Case, operand: &Operand) -> Case {
    const MOST_LINES: usize = 20_000;
    if operand.shape().into_iter().any(|len| len > MOST_LINES) { case.heavy() } else { case }
}

/// A side of a matrix that every block divides.
fn random_side(rng: &mut Rng) -> usize {
    12 * rng.usize(1..=8)
}

fn random_operand(rng: &mut Rng, graph: Graph) -> Operand {
    let (format, column_major) = if rng.bool() { (Csr, false) } else { pick(rng, &STORAGES) };
    let (index, order, turn) = (pick(rng, &INDICES), pick(rng, &ORDERS), pick(rng, &TURNS));
    Operand { index, format, column_major, order, turn, ..Operand::new(pick(rng, &FIELDS), graph) }
}

fn random_of_shape(rng: &mut Rng, shape: [usize; 2]) -> Operand {
    let graph = if rng.u8(..4) == 0 { Skewed(shape) } else { Scattered(shape, pick(rng, &[1, 5, 40])) };
    random_operand(rng, graph)
}

/// A square operand, often with the structure that a plan looks for.
fn random_square(rng: &mut Rng) -> Operand {
    let (n, grid) = (random_side(rng), [rng.usize(1..=3), 3 * rng.usize(1..=2), 4 * rng.usize(1..=6)]);
    let graphs = [Scattered([n; 2], 6), Skewed([n; 2]), Near(n, 9), Star(grid), Cube(grid), Parts(n / 4, 4)];
    let graph = pick(rng, &graphs);
    random_operand(rng, graph).with(|content| {
        content.values = pick(rng, &[Values::Varied, Values::Symmetric, Values::Hermitian, Values::Constant]);
        content.irregular = rng.u8(..4) == 0;
        content.unknowns = if content.shape()[0] <= 48 { pick(rng, &[1, 1, 2, 3]) } else { 1 };
    })
}

fn random_matrix(rng: &mut Rng) -> Operand {
    let shape = [random_side(rng), random_side(rng)];
    if rng.bool() { random_square(rng) } else { random_of_shape(rng, shape) }
}

/// The shape of a vector of `len`, or with `columns` of a matrix.
fn dense_shape(len: usize, columns: Option<usize>) -> Vec<usize> {
    [len].into_iter().chain(columns).collect()
}

fn columns_name(columns: Option<usize>) -> String {
    columns.map_or("vector".into(), |count| format!("columns-{count}"))
}

fn random_columns(rng: &mut Rng) -> Option<usize> {
    rng.bool().then(|| rng.usize(1..=70))
}

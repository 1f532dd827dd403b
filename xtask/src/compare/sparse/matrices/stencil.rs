//! Diffusion on a grid in two or three dimensions, with one or several unknowns at each node.

use std::fmt;

use super::{Csr, DOMINANCE};
use crate::compare::random::Random;

/// Relabelled nodes are shuffled within runs of this many, which keeps neighbours near each other as a mesher does.
const RELABELLED_RUN: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Coefficients {
    /// The same in every row, and symmetric.
    Constant,
    Symmetric,
    Unsymmetric,
}

#[derive(Clone, Copy)]
pub struct Stencil {
    /// 5 or 9 on a plane, 7 or 27 in space.
    points: usize,
    /// The first side is the one along which the nodes are numbered.
    sides: [usize; 3],
    /// The unknowns of a node, which are all coupled with all those of its neighbours.
    pub block: usize,
    pub coefficients: Coefficients,
    is_relabelled: bool,
}

impl Stencil {
    /// A grid with unequal sides that gives about `entries` entries.
    pub fn draw(seed: u64, points: usize, block: usize, coefficients: Coefficients, entries: usize) -> Self {
        let mut random = Random::new(seed, &format!("{points} {block} {} {entries}", coefficients as u8));
        let (nodes, is_plane) = (entries / (points * block * block), matches!(points, 5 | 9));
        let mean_side = (nodes as f64).powf(if is_plane { 1.0 / 2.0 } else { 1.0 / 3.0 });
        let mut side = || (mean_side * (0.75 + 0.55 * random.uniform())).ceil() as usize;
        let (x, y) = (side(), side());
        let sides = if is_plane { [x, nodes.div_ceil(x), 1] } else { [x, y, nodes.div_ceil(x * y)] };
        Self { points, sides, block, coefficients, is_relabelled: false }
    }

    /// Like an unstructured mesh: the blocks stay, but no longer lie on a few diagonals.
    pub fn relabelled(self) -> Self {
        Self { is_relabelled: true, ..self }
    }

    /// The steps from a node to itself and its neighbours. The list read backwards has the opposite steps.
    fn steps(&self) -> Vec<[isize; 3]> {
        let cube = (0..27).map(|index| [index % 3 - 1, index / 3 % 3 - 1, index / 9 - 1]);
        let (is_plane, is_star) = (matches!(self.points, 5 | 9), matches!(self.points, 5 | 7));
        cube.filter(|&[x, y, z]: &[isize; 3]| (!is_plane || z == 0) && (!is_star || x.abs() + y.abs() + z.abs() <= 1))
            .collect()
    }

    fn neighbour(&self, node: usize, step: [isize; 3]) -> Option<usize> {
        let [width, depth, _] = self.sides;
        let place = [node % width, node / width % depth, node / (width * depth)];
        let moved = |axis: usize| place[axis].checked_add_signed(step[axis]).filter(|&at| at < self.sides[axis]);
        Some(moved(0)? + width * (moved(1)? + depth * moved(2)?))
    }

    pub fn generate(&self, random: &mut Random) -> Csr {
        let (nodes, block, steps) = (self.sides.iter().product(), self.block, self.steps());
        let mut node_of = Vec::from_iter(0..nodes);
        if self.is_relabelled {
            node_of.chunks_mut(RELABELLED_RUN).for_each(|run| random.shuffle(run));
        }
        let mut label_of = vec![0; nodes];
        node_of.iter().enumerate().for_each(|(label, &node)| label_of[node] = label);

        let (mut matrix, mut entries) = (Csr::without_rows(nodes * block), Vec::new());
        for row in 0..nodes * block {
            let mut total = 0.0;
            for (index, &step) in steps.iter().enumerate() {
                let neighbour = self.neighbour(node_of[row / block], step);
                for unknown in 0..block {
                    let column = neighbour.map(|node| label_of[node] * block + unknown);
                    if column != Some(row) {
                        let weight = self.weight(random, row, column, index.min(steps.len() - 1 - index));
                        // A neighbour beyond the edge counts too, as a fixed boundary value does.
                        total += weight;
                        entries.extend(column.map(|column| (column, -weight)));
                    }
                }
            }
            entries.push((row, DOMINANCE * total));
            entries.sort_unstable_by_key(|&(column, _)| column);
            matrix.push_row(entries.drain(..));
        }
        matrix
    }

    /// Opposite steps have the same `direction`.
    fn weight(&self, random: &Random, row: usize, column: Option<usize>, direction: usize) -> f64 {
        let column = column.unwrap_or(row);
        let (high, low) = match self.coefficients {
            Coefficients::Constant => (0, direction),
            Coefficients::Symmetric => (row.max(column), row.min(column)),
            Coefficients::Unsymmetric => (row, column),
        };
        0.5 + random.keyed((high as u64) << 32 | low as u64).uniform()
    }
}

impl fmt::Display for Stencil {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let coefficients = match self.coefficients {
            Coefficients::Constant => "const",
            Coefficients::Symmetric => "sym",
            Coefficients::Unsymmetric => "general",
        };
        let block = if self.block > 1 { format!("block{}-", self.block) } else { String::new() };
        let kind = if self.is_relabelled { "mesh" } else { "grid" };
        let sides = Vec::from_iter(self.sides.iter().filter(|&&side| side > 1).map(usize::to_string)).join("x");
        write!(formatter, "{block}{kind}{}-{coefficients}-{sides}", self.points)
    }
}

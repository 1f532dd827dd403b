//! Power-law graphs by the R-MAT rule, with shuffled labels and random weights.

use std::fmt;

use super::{Csr, DOMINANCE};
use crate::compare::random::Random;

/// Out of 256, the running totals of the chances of the first three quadrants: 57%, 19% and 19%.
const QUADRANTS: [u8; 3] = [146, 195, 243];

#[derive(Clone, Copy)]
pub struct Graph {
    vertices: usize,
    degree: usize,
    /// Undirected, with negated weights and a diagonal that outweighs them.
    pub is_laplacian: bool,
}

impl Graph {
    /// A graph with about `entries` edges, `degree` for each vertex.
    pub fn draw(seed: u64, degree: usize, entries: usize) -> Self {
        let vertices = entries / degree;
        let vertices = Random::new(seed, &format!("{degree} {entries}")).within(vertices * 9 / 10..vertices * 11 / 10);
        Self { vertices, degree, is_laplacian: false }
    }

    pub fn laplacian(self) -> Self {
        Self { is_laplacian: true, ..self }
    }

    fn edge(&self, random: &mut Random) -> [usize; 2] {
        let levels = self.vertices.next_power_of_two().ilog2() as usize;
        loop {
            let chances = [(); 4].map(|()| random.bits().to_le_bytes());
            let edge = chances.as_flattened()[..levels].iter().fold([0, 0], |[from, to], chance| {
                let quadrant = QUADRANTS.iter().filter(|&total| chance >= total).count();
                [2 * from + quadrant / 2, 2 * to + quadrant % 2]
            });
            if edge[0] != edge[1] && edge.iter().all(|&end| end < self.vertices) {
                return edge;
            }
        }
    }

    pub fn generate(&self, random: &mut Random) -> Csr {
        let mut labels = Vec::from_iter(0..self.vertices as u32);
        random.shuffle(&mut labels);
        let count = self.vertices * if self.is_laplacian { self.degree / 2 } else { self.degree };
        let ends = Vec::from_iter((0..count).map(|_| self.edge(random).map(|end| labels[end])));
        let weight = |from: u32, to: u32| 0.5 + random.keyed(u64::from(from) << 32 | u64::from(to)).uniform();
        let shape = [self.vertices; 2];
        if !self.is_laplacian {
            return Csr::from_entries(shape, ends.iter().map(|&[from, to]| (from, to, weight(from, to))).collect());
        }

        let both_ways = ends.iter().flat_map(|&[from, to]| [[from, to], [to, from]]);
        let edges = both_ways.map(|[from, to]| (from, to, -weight(from.max(to), from.min(to))));
        let edges = Csr::from_entries(shape, edges.collect());
        let mut laplacian = Csr::without_rows(self.vertices);
        for vertex in 0..self.vertices {
            // The 1 is for vertices with no edge.
            let diagonal = 1.0 - DOMINANCE * edges.row(vertex).map(|(_, value)| value).sum::<f64>();
            let side = |is_left| edges.row(vertex).filter(move |&(column, _)| (column < vertex) == is_left);
            laplacian.push_row(side(true).chain([(vertex, diagonal)]).chain(side(false)));
        }
        laplacian
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_laplacian { "rmat-laplacian" } else { "rmat" };
        write!(formatter, "{kind}-degree{}-{}", self.degree, self.vertices)
    }
}

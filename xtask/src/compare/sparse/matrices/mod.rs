//! The matrices of the sparse cases. Each is made once for a seed and kept on disk.

pub mod arrays;
mod csr;
mod graph;
pub mod real;
mod stencil;
mod store;

use std::fmt;

use anyhow::Result;

use crate::compare::random::Random;
pub use csr::{CSR_FILES, Csr, Entry};
pub use graph::Graph;
pub use stencil::{Coefficients, Stencil};
pub use store::{GZIP_FILE, PLAIN_FILE, Store};

/// How far a generated diagonal outweighs the rest of its row. It keeps a Krylov method to a few hundred steps.
const DOMINANCE: f64 = 1.003;

#[derive(Clone, Copy)]
pub enum Source {
    Stencil(Stencil),
    Graph(Graph),
    File(&'static str),
    /// Copies of a file down the diagonal, each with its own values. Only if `symmetric` do they keep its symmetry.
    Tiled {
        file: &'static str,
        entries: usize,
        symmetric: bool,
    },
}

impl Source {
    fn generate(self, seed: u64) -> Result<Csr> {
        let mut random = Random::new(seed, &self.to_string());
        Ok(match self {
            Self::Stencil(stencil) => stencil.generate(&mut random),
            Self::Graph(graph) => graph.generate(&mut random),
            Self::File(file) => real::read(file)?,
            Self::Tiled { file, entries, symmetric } => real::tile(&real::read(file)?, entries, symmetric, &mut random),
        })
    }

    pub fn needs_files(self) -> bool {
        matches!(self, Self::File(_) | Self::Tiled { .. })
    }

    /// Peers are told this, while Polykern must find it out. `matrix` is looked at only if it is small.
    pub fn is_symmetric(self, matrix: &Csr) -> bool {
        match self {
            Self::Stencil(stencil) => stencil.coefficients != Coefficients::Unsymmetric,
            Self::Graph(graph) => graph.is_laplacian,
            Self::File(_) => matrix.is_symmetric(),
            Self::Tiled { symmetric, .. } => symmetric,
        }
    }

    /// The side of the matrix's dense blocks, which peers are told too.
    pub fn block(self) -> usize {
        if let Self::Stencil(stencil) = self { stencil.block } else { 1 }
    }
}

impl From<Stencil> for Source {
    fn from(stencil: Stencil) -> Self {
        Self::Stencil(stencil)
    }
}

impl From<Graph> for Source {
    fn from(graph: Graph) -> Self {
        Self::Graph(graph)
    }
}

/// With the seed, the name tells all that a matrix depends on.
impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stencil(stencil) => stencil.fmt(formatter),
            Self::Graph(graph) => graph.fmt(formatter),
            Self::File(file) => write!(formatter, "file-{file}"),
            Self::Tiled { file, entries, symmetric } => {
                write!(formatter, "tiled-{file}{}-{}M", if *symmetric { "-sym" } else { "" }, entries / 1_000_000)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Coefficients::{Constant, Symmetric, Unsymmetric};
    use super::*;

    #[test]
    fn generated_matrices_are_what_the_peers_are_told() {
        let graph = Graph::draw(1, 11, 20_000);
        let mut sources = vec![graph.into(), graph.laplacian().into()];
        for (points, block) in [(5, 1), (9, 2), (7, 1), (27, 3)] {
            for coefficients in [Constant, Symmetric, Unsymmetric] {
                let stencil = Stencil::draw(1, points, block, coefficients, 20_000);
                sources.extend([stencil, stencil.relabelled()].map(Source::from));
            }
        }
        for source in sources {
            let matrix = source.generate(1).unwrap();
            matrix.validate().unwrap();
            assert_eq!(matrix.is_symmetric(), source.is_symmetric(&matrix), "{source}");
            assert!((8000..25_000).contains(&matrix.entries()), "{source} has {} entries", matrix.entries());
        }
    }
}

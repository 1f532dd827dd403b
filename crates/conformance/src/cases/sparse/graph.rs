//! Where a matrix has entries.

use std::fmt;

use fastrand::Rng;

use crate::array::shape_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Graph {
    /// This shape, with up to so many entries anywhere in each row. Some rows are empty.
    Scattered([usize; 2], usize),
    /// As `Scattered`, with a few entries in most rows, and one row that is full.
    Skewed([usize; 2]),
    /// Square, with up to 12 entries in each row within this distance of the diagonal.
    Near(usize, usize),
    /// A grid, each of whose points is joined to its neighbours along the axes.
    Star([usize; 3]),
    /// A grid, each of whose points is joined to all that touch it.
    Cube([usize; 3]),
    /// So many unconnected parts of this size along the diagonal.
    Parts(usize, usize),
}

use Graph::*;

impl Graph {
    pub fn shape(self) -> [usize; 2] {
        match self {
            Scattered(shape, _) | Skewed(shape) => shape,
            Near(n, _) => [n; 2],
            Star(grid) | Cube(grid) => [grid.iter().product(); 2],
            Parts(count, size) => [count * size; 2],
        }
    }

    /// The columns of one row, in any order and perhaps some twice.
    pub fn columns(self, row: usize, rng: &mut Rng) -> Vec<usize> {
        let [m, n] = self.shape();
        let (range, most) = match self {
            _ if n == 0 => return Vec::new(),
            Scattered(_, most) => (0..n, most),
            Skewed(_) if row == m / 2 => return (0..n).collect(),
            Skewed(_) => (0..n, (2.0 / rng.f64()).min(n as f64) as usize),
            Near(_, reach) => (row.saturating_sub(reach)..n.min(row + reach + 1), 12),
            Parts(_, size) => (row / size * size..(row / size + 1) * size, 12),
            Star(grid) => return neighbours(grid, row, 1),
            Cube(grid) => return neighbours(grid, row, 3),
        };
        (0..rng.usize(..=most)).map(|_| rng.usize(range.clone())).collect()
    }
}

/// The points of a grid that are a step from `point` along at most `most_axes`.
fn neighbours(grid: [usize; 3], point: usize, most_axes: usize) -> Vec<usize> {
    let (mut found, mut stride) = (vec![(point, 0)], 1);
    for len in grid.into_iter().rev() {
        let place = point / stride % len;
        for (start, axes) in found.clone().into_iter().filter(|&(_, axes)| axes < most_axes) {
            found.extend((place > 0).then(|| (start - stride, axes + 1)));
            found.extend((place + 1 < len).then_some((start + stride, axes + 1)));
        }
        stride *= len;
    }
    found.into_iter().map(|(neighbour, _)| neighbour).collect()
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scattered(shape, most) => write!(f, "scattered-{}-{most}", shape_name(shape)),
            Skewed(shape) => write!(f, "skewed-{}", shape_name(shape)),
            Near(n, reach) => write!(f, "near-{n}-{reach}"),
            Star(grid) => write!(f, "star-{}", shape_name(grid)),
            Cube(grid) => write!(f, "cube-{}", shape_name(grid)),
            Parts(count, size) => write!(f, "parts-{count}x{size}"),
        }
    }
}

//! A square pattern as a graph: which rows depend on which, and orders to put them in.

use crate::{Index, Pattern};

/// The rows of a triangle, grouped so that each needs only rows of earlier groups.
pub struct Levels {
    /// Every row, level by level, and rising within each.
    pub rows: Vec<usize>,
    /// Where each level starts in `rows`, and last where they all end.
    pub starts: Vec<usize>,
}

impl Levels {
    /// Of the part below the diagonal if `lower`, and otherwise of the part above it.
    pub fn of<I: Index>(pattern: &Pattern<I>, lower: bool) -> Self {
        let (mut levels, mut starts) = (vec![0; pattern.rows], vec![0]);
        for step in 0..pattern.rows {
            let row = if lower { step } else { pattern.rows - 1 - step };
            let needed =
                pattern.columns(row).iter().map(|col| col.get()).filter(|&col| col != row && (col < row) == lower);
            levels[row] = needed.map(|col| levels[col] + 1).max().unwrap_or(0);
            starts.resize(starts.len().max(levels[row] + 2), 0);
            starts[levels[row] + 1] += 1;
        }
        (1..starts.len()).for_each(|level| starts[level] += starts[level - 1]);
        let (mut rows, mut next) = (vec![0; pattern.rows], starts.clone());
        for (row, &level) in levels.iter().enumerate() {
            rows[next[level]] = row;
            next[level] += 1;
        }
        Self { rows, starts }
    }
}

/// For each row of a symmetric pattern in turn, the lowest colour that none of its neighbours has.
pub fn colors<I: Index>(pattern: &Pattern<I>) -> Vec<usize> {
    let mut colors = Vec::with_capacity(pattern.rows);
    // For each colour, the last row that had a neighbour of it.
    let mut seen_by: Vec<usize> = Vec::new();
    for row in 0..pattern.rows {
        pattern.columns(row).iter().filter_map(|col| colors.get(col.get())).for_each(|&color| seen_by[color] = row);
        let color = seen_by.iter().position(|&last| last != row).unwrap_or(seen_by.len());
        seen_by.resize(seen_by.len().max(color + 1), row);
        colors.push(color);
    }
    colors
}

/// The rows of a symmetric pattern, in an order that brings its entries near the diagonal.
pub fn reverse_cuthill_mckee<I: Index>(pattern: &Pattern<I>) -> Vec<usize> {
    /// Looking for a start at the rim of a component nearly always settles in two rounds.
    const MOST_ROUNDS: usize = 5;
    let mut search = Search { pattern, order: Vec::with_capacity(pattern.rows), seen: vec![false; pattern.rows] };
    for first in 0..pattern.rows {
        if search.seen[first] {
            continue;
        }
        let placed = search.order.len();
        let (mut depth, mut farthest) = search.spread_from(first);
        for _ in 0..MOST_ROUNDS {
            search.order.drain(placed..).for_each(|row| search.seen[row] = false);
            let before = depth;
            (depth, farthest) = search.spread_from(farthest);
            if depth == before {
                break;
            }
        }
    }
    search.order.reverse();
    search.order
}

struct Search<'a, I> {
    pattern: &'a Pattern<'a, I>,
    order: Vec<usize>,
    seen: Vec<bool>,
}

impl<I: Index> Search<'_, I> {
    /// Appends a component breadth first, each row's neighbours by rising degree. It gives the number of levels, and
    /// the row of least degree in the last one.
    fn spread_from(&mut self, start: usize) -> (usize, usize) {
        let Self { pattern, order, seen } = self;
        let degree = |row: &usize| (pattern.row(*row).len(), *row);
        let (mut level, mut depth) = (order.len()..order.len() + 1, 1);
        order.push(start);
        seen[start] = true;
        loop {
            for at in level.clone() {
                let (first, neighbours) = (order.len(), pattern.columns(order[at]).iter().map(|col| col.get()));
                order.extend(neighbours.filter(|&row| !std::mem::replace(&mut seen[row], true)));
                order[first..].sort_unstable_by_key(degree);
            }
            if order.len() == level.end {
                return (depth, order[level].iter().copied().min_by_key(degree).unwrap_or(start));
            }
            (level, depth) = (level.end..order.len(), depth + 1);
        }
    }
}

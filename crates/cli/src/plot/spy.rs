//! Where a matrix has entries.

use std::fmt::Write;

use super::{INK, Svg, WIDTH};

/// The most cells along either side.
const CELLS: usize = 128;
const OPACITIES: [f64; 4] = [0.35, 0.55, 0.78, 1.0];

/// A cell stands for a square of the matrix, and is darker the more entries that has.
pub fn spy(name: &str, [rows, cols]: [usize; 2], positions: impl Iterator<Item = [usize; 2]>) -> String {
    let span = rows.max(cols).div_ceil(CELLS).max(1);
    let [high, wide] = [rows, cols].map(|length| length.div_ceil(span).max(1));
    let mut counts = vec![0u64; high * wide];
    positions.for_each(|[row, col]| counts[row / span * wide + col / span] += 1);

    let (total, most) = (counts.iter().sum::<u64>(), counts.iter().copied().max().unwrap_or(0));
    // On a logarithmic scale, since a diagonal would otherwise outshine all else.
    let shade = |count: u64| ((count as f64).ln_1p() / (most as f64).ln_1p() * OPACITIES.len() as f64).ceil() as usize;
    let mut paths = OPACITIES.map(|_| String::new());
    for (y, line) in counts.chunks(wide).enumerate() {
        let mut x = 0;
        for run in line.chunk_by(|&a, &b| shade(a) == shade(b)) {
            if run[0] > 0 {
                _ = write!(paths[shade(run[0]) - 1], "M{x} {y}h{}", run.len());
            }
            x += run.len();
        }
    }

    let scale = WIDTH / high.max(wide) as f64;
    let cell = if span > 1 { format!("; a cell is {span} x {span}") } else { String::new() };
    let mut svg = Svg::new(high as f64 * scale, name, &format!("{rows} x {cols}, {total} entries{cell}"));
    svg.frame(wide as f64 * scale, high as f64 * scale);
    // A run of cells is a line through their middles, as thick as they are.
    svg.add(format_args!(
        r#"<g transform="scale({scale}) translate(0 .5)" stroke="{INK}" shape-rendering="crispEdges">"#
    ));
    for (path, opacity) in paths.iter().zip(OPACITIES).filter(|(path, _)| !path.is_empty()) {
        svg.add(format_args!(r#"<path stroke-opacity="{opacity}" d="{path}"/>"#));
    }
    svg.add(format_args!("</g>"));
    svg.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_drawn_where_they_are() {
        let picture = spy("a", [2, 4], [[0, 1], [0, 2], [1, 0]].into_iter());
        assert!(picture.contains(r#"d="M1 0h2M0 1h1""#) && picture.contains("2 x 4, 3 entries"), "{picture}");
        assert!(!spy("a", [3, 0], std::iter::empty()).contains("<path"));
    }

    #[test]
    fn even_a_huge_chequerboard_is_a_small_file() {
        let span = 1 << 20;
        let cells = (0..CELLS * CELLS).map(|cell| [cell / CELLS, cell % CELLS]);
        let entries = cells.flat_map(|[y, x]| std::iter::repeat_n([y * span, x * span], 1 + (x + y) % 2 * 50));
        assert!(spy("a", [CELLS * span; 2], entries).len() < 160_000);
    }
}

//! How a solver's residual fell.

use super::{INK, RULE, Svg, WIDTH};

const HEIGHT: f64 = 320.0;
/// Longer histories are drawn as the highest and lowest residual of this many stretches.
const STRETCHES: usize = 512;
const MOST_RULES: f64 = 12.0;

/// `history` has iteration numbers in rising order, each with its relative residual.
pub fn convergence(name: &str, outcome: &str, history: &[(usize, f64)], tolerance: f64) -> String {
    let logarithms = history.iter().map(|&(_, residual)| residual).chain([1.0, tolerance]).map(f64::log10);
    let logarithms = logarithms.filter(|logarithm| logarithm.is_finite());
    let top = logarithms.clone().fold(0.0, f64::max).ceil();
    let bottom = logarithms.fold(-1.0, f64::min).floor();
    let last = history.last().map_or(1, |&(iteration, _)| iteration.max(1));
    let x = |iteration: usize| WIDTH * iteration as f64 / last as f64;
    // Zero and infinity go to the edges.
    let y = |logarithm: f64| HEIGHT * (top - logarithm.clamp(bottom, top)) / (top - bottom);

    let mut svg = Svg::new(HEIGHT, name, outcome);
    for power in (bottom as i32..=top as i32).rev().step_by(((top - bottom) / MOST_RULES).ceil() as usize) {
        let y = y(power.into());
        svg.add(format_args!(r#"<path d="M0 {y:.1}h{WIDTH}" stroke="{RULE}" stroke-opacity=".4"/>"#));
        svg.label([-6.0, y + 4.0], "end", &format!("1e{power}"));
    }
    for iteration in (0..=last).step_by(round_step(last)) {
        svg.label([x(iteration), HEIGHT + 16.0], "middle", &iteration.to_string());
    }
    svg.label(
        [WIDTH / 2.0, HEIGHT + 38.0],
        "middle",
        "relative residual by iteration; the dashed line is the tolerance",
    );
    svg.frame(WIDTH, HEIGHT);
    svg.add(format_args!(r#"<path d="M0 {:.1}h{WIDTH}" stroke="black" stroke-dasharray="4"/>"#, y(tolerance.log10())));
    let point = |(iteration, residual): (usize, f64)| format!("{:.1},{:.1}", x(iteration), y(residual.log10()));
    let points = outline(history).map(point).collect::<Vec<_>>().join(" ");
    svg.add(format_args!(r#"<polyline points="{points}" fill="none" stroke="{INK}" stroke-width="1.5"/>"#));
    svg.finish()
}

/// The extremes of each stretch, in their order, so that no spike is lost.
fn outline(history: &[(usize, f64)]) -> impl Iterator<Item = (usize, f64)> {
    history.chunks(history.len().div_ceil(STRETCHES).max(1)).flat_map(|stretch| {
        let points = stretch.iter().copied().filter(|(_, residual)| !residual.is_nan());
        let by_residual = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
        let mut extremes =
            Vec::from_iter(points.clone().min_by(by_residual).into_iter().chain(points.max_by(by_residual)));
        extremes.sort_by_key(|&(iteration, _)| iteration);
        extremes.dedup();
        extremes
    })
}

/// The smallest of 1, 2, 5, 10, 20 and so on that reaches `last` in eight steps.
fn round_step(last: usize) -> usize {
    let steps = (0..usize::MAX.ilog10()).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    steps.into_iter().find(|step| last.div_ceil(8) <= *step).unwrap_or(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_is_a_small_file_that_keeps_its_spike() {
        let residual = |iteration| if iteration == 333_333 { 1e3 } else { 1e-3 / (1 + iteration % 7) as f64 };
        let history: Vec<_> = (0..=1_000_000).map(|iteration| (iteration, residual(iteration))).collect();
        let picture = convergence("a", "", &history, 1e-8);
        assert!(picture.len() < 20_000 && picture.contains(" 170.7,0.0 "), "{picture}");
    }

    #[test]
    fn residuals_without_a_logarithm_give_no_bad_coordinates() {
        for history in [&[][..], &[(0, 0.0)], &[(0, 1.0), (1, f64::INFINITY), (2, f64::NAN)]] {
            let picture = convergence("a", "", history, 0.0);
            assert!(!picture.contains("NaN") && !picture.contains("inf"), "{picture}");
        }
    }
}

//! An SVG chart with a row for each family and a dot for each case, on a logarithmic axis of ratios.

use super::Family;
use crate::record::Target;

const WIDTH: f64 = 820.0;
const PLOT_LEFT: f64 = 170.0;
const PLOT_RIGHT: f64 = WIDTH - 30.0;
const PLOT_TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 28.0;

// Blue and orange stay apart for readers with any common colour blindness.
const STYLE: &str = "<style>
text { font: 13px sans-serif; fill: #222 }
.title { font-weight: bold; font-size: 15px }
.grid { stroke: #ddd } .parity { stroke: #888 } .target { stroke: #222; stroke-width: 2 }
.met { fill: #0072b2; opacity: 0.7 } .missed { fill: #e66100; opacity: 0.7 }
</style>";

/// The range of the axis, in powers of two.
struct Axis {
    low: i32,
    high: i32,
}

impl Axis {
    fn covering(ratios: impl Iterator<Item = f64>) -> Self {
        ratios.map(f64::log2).fold(Self { low: -1, high: 2 }, |axis, power| Self {
            low: axis.low.min(power.floor() as i32),
            high: axis.high.max(power.ceil() as i32),
        })
    }

    fn x(&self, ratio: f64) -> f64 {
        let along = (ratio.log2() - f64::from(self.low)) / f64::from(self.high - self.low);
        PLOT_LEFT + along * (PLOT_RIGHT - PLOT_LEFT)
    }
}

pub fn draw(families: &[Family]) -> String {
    let axis = Axis::covering(families.iter().flat_map(Family::ratios));
    let bottom = PLOT_TOP + ROW_HEIGHT * families.len() as f64;
    let height = bottom + 32.0;
    let mut elements = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">"#),
        STYLE.to_owned(),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text(16.0, 26.0, r#"class="title""#, "Speed of Polykern over the best peer (higher is better)"),
        text(16.0, 46.0, "", "A dot is a case: blue meets its target, orange misses it. A bar is the target ratio."),
    ];
    for ratio in (axis.low..=axis.high).map(|power| 2f64.powi(power)) {
        elements.push(upright(axis.x(ratio), PLOT_TOP, bottom, if ratio == 1.0 { "parity" } else { "grid" }));
        elements.push(text(axis.x(ratio), bottom + 18.0, r#"text-anchor="middle""#, &format!("{ratio}×")));
    }
    for (index, family) in families.iter().enumerate() {
        elements.extend(row(family, &axis, PLOT_TOP + ROW_HEIGHT * (index as f64 + 0.5)));
    }
    elements.join("\n") + "\n</svg>\n"
}

fn row(family: &Family, axis: &Axis, y: f64) -> Vec<String> {
    let mut elements = vec![text(PLOT_LEFT - 12.0, y + 4.0, r#"text-anchor="end""#, family.name)];
    if let Target::Ratio { ratio }
    | Target::Mean { ratio, .. }
    | Target::RatioAndPeak { ratio, .. }
    | Target::RatioOrBandwidth { ratio, .. } = family.records[0].target
    {
        elements.push(upright(axis.x(ratio), y - 10.0, y + 10.0, "target"));
    }
    elements.extend(family.records.iter().filter_map(|record| {
        let (x, case) = (axis.x(record.ratio?), escape(&record.case));
        let class = if family.is_on_target(record) { "met" } else { "missed" };
        Some(format!("<circle cx=\"{x:.1}\" cy=\"{y}\" r=\"5\" class=\"{class}\">\n<title>{case}</title></circle>"))
    }));
    elements
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{}</text>"#, escape(content))
}

fn upright(x: f64, top: f64, bottom: f64, class: &str) -> String {
    format!(r#"<path d="M{x:.1} {top}V{bottom}" class="{class}"/>"#)
}

fn escape(content: &str) -> String {
    content.replace('&', "&amp;").replace('<', "&lt;")
}

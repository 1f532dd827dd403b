//! Pictures as SVG, whose size has a bound however much they show.

mod convergence;
mod spy;

use std::fmt::{self, Write};
use std::path::Path;

use polykern::sparse::market::write_whole;

pub use convergence::convergence;
pub use spy::spy;

const INK: &str = "#17508c";
const RULE: &str = "#bbb";
/// The room around the framed area, for the headings and the labels.
const MARGIN: f64 = 64.0;
const WIDTH: f64 = 512.0;

/// What a picture of this file's contents is called.
pub fn title(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn save(path: &Path, picture: &str) -> polykern::Result<()> {
    write_whole(path, |file| file.write_all(picture.as_bytes()))
}

/// A picture, with its origin at the top left of a framed area.
struct Svg(String);

impl Svg {
    fn new(height: f64, title: &str, subtitle: &str) -> Self {
        let (full_width, full_height) = (WIDTH + 2.0 * MARGIN, height + 2.0 * MARGIN);
        let mut svg = Self(String::new());
        svg.add(format_args!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{full_width}" height="{full_height}""#));
        svg.add(format_args!(r#" viewBox="-{MARGIN} -{MARGIN} {full_width} {full_height}""#));
        svg.add(format_args!(r#" font-family="sans-serif" font-size="12">"#));
        svg.add(format_args!("<title>{}</title>", escaped(title)));
        svg.add(format_args!(r#"<rect x="-{MARGIN}" y="-{MARGIN}" width="100%" height="100%" fill="white"/>"#));
        svg.add(format_args!(r#"<text y="-38" font-size="16" font-weight="bold">{}</text>"#, escaped(title)));
        svg.label([0.0, -18.0], "start", subtitle);
        svg
    }

    fn add(&mut self, element: fmt::Arguments) {
        _ = writeln!(self.0, "{element}");
    }

    fn frame(&mut self, width: f64, height: f64) {
        self.add(format_args!(r#"<rect width="{width}" height="{height}" fill="none" stroke="{RULE}"/>"#));
    }

    fn label(&mut self, [x, y]: [f64; 2], anchor: &str, text: &str) {
        self.add(format_args!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escaped(text)));
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// Text that stays text inside an element.
fn escaped(text: &str) -> String {
    // XML has no way to write most control characters.
    let legal = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}");
    legal.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

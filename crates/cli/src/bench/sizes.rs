//! Sizes on the command line. None may be 0, since there would be nothing to time.

use std::ops::Deref;
use std::str::FromStr;

pub fn parse_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse().ok().filter(|&size| size > 0);
    size.ok_or_else(|| format!("expected a whole number above 0, got {text:?}"))
}

/// Written as `512x4096` or `512,4096`. It has at least one axis.
#[derive(Clone)]
pub struct Shape(Vec<usize>);

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(['x', 'X', '×', ',']).map(parse_size).collect::<Result<_, _>>().map(Self)
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

/// The option of every operator that works on one array. The default is too large for a cache.
#[derive(clap::Args)]
pub struct Array {
    /// The length of each axis.
    #[arg(long, default_value = "8192x4096")]
    pub shape: Shape,
}

//! Polykern's contestant in `cargo xtask compare`.

fn main() {}

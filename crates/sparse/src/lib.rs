//! Sparse matrices in host memory, and the analyses of them that do not depend on a device: validation, the checks
//! that solves need, levels of dependence, and orderings.

mod graph;
mod number;
mod pattern;
mod validate;

pub use graph::{Levels, colors, reverse_cuthill_mckee};
pub use number::{Index, Value};
pub use pattern::{Csr, Pattern};
pub use validate::{validate_compressed, validate_indices, validate_listed, validate_padded};

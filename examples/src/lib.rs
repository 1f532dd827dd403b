//! What the examples share: finding a model's files, and reading its weights.

mod checkpoint;
mod files;

pub use checkpoint::Checkpoint;
pub use files::ModelFiles;

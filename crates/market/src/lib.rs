//! Reads and writes Matrix Market files, plain or gzip, on a pool of threads.
//!
//! Programs use `polykern::sparse::market`, which gives matrices and tensors. This crate deals in plain arrays.
//!
//! ```
//! use polykern_market::{Indices, Reader, Values};
//! use polykern_pool::Pool;
//!
//! let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 1.5D+02\n";
//! let entries = Reader::new(text.as_bytes())?.entries(&Pool::new(2, None))?;
//! assert_eq!(entries.indices, Indices::I32 { rows: vec![1, 0], cols: vec![0, 1] });
//! assert_eq!(entries.values, Values::Real(vec![150.0, 150.0]));
//! # Ok::<(), polykern_core::Error>(())
//! ```

mod header;
pub mod limits;
mod matrix;
mod memory;
mod read;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use header::{Field, Header, Layout, Symmetry};
pub use matrix::{Dense, Entries, Index, Indices, Value, Values};
pub use read::Reader;
pub use write::{Writer, write_whole};

/// A panic on another thread reaches the caller through the pool, so a poisoned lock needs no report of its own.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

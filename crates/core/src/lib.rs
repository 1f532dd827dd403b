//! What every part of Polykern agrees on: element types, layouts, places, errors, expressions, the primitives that
//! operators lower to, and the interface of a back end.
//!
//! Programs use the `polykern` crate, which re-exports what they need. This crate is for those who write a back end.

pub mod backend;
mod desc;
mod dims;
mod dtype;
mod element;
pub mod env;
mod error;
pub mod expr;
pub mod host;
mod place;
pub mod primitive;
pub mod walk;

pub use desc::{Desc, Format, broadcast_shapes};
pub use dims::{Dims, MAX_RANK};
pub use dtype::DType;
pub use element::{Element, Real, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use num_complex::{Complex, Complex32, Complex64};
pub use place::{Place, PlaceKind};

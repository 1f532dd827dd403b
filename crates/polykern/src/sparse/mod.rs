//! Sparse matrices and vectors.
//!
//! A [`Matrix`] borrows the arrays that you have, in any of six formats, and checks them once:
//!
//! ```
//! use polykern::View;
//! use polykern::sparse::Matrix;
//!
//! let a = Matrix::csr([2, 3], &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
//! assert_eq!(a.dot(&View::new(&[1.0, 1.0, 1.0], [3])?)?.to_vec::<f64>()?, [3.0, 3.0]);
//! assert_eq!(a.t().dot(&View::new(&[1.0, 2.0], [2])?)?.to_vec::<f64>()?, [1.0, 6.0, 2.0]);
//!
//! // For many products, let the device look at the matrix and choose its storage.
//! let a = a.planned()?;
//! println!("{}", a.explain());
//! # Ok::<(), polykern::Error>(())
//! ```
//!
//! Values are `f32`, `f64`, `c32` or `c64`, and indices are integers of 32 or 64 bits that count from 0. Entries may
//! come in any order, and those at one position add up. Every operation takes every format, and [`t`](Matrix::t) and
//! [`h`](Matrix::h) give the transposes to pass to it. A stored zero is an entry like any other, and what is not stored
//! takes no part: an infinity in a vector reaches only the rows that have an entry for it.
//!
//! The error of a sum of `n` products is at most `n * u` times the same sum of magnitudes.

mod algebra;
mod array;
mod convert;
mod create;
mod factor;
pub mod market;
mod matrix;
mod ordering;
mod prepared;
mod product;
mod rows;
mod triangular;
mod values;
mod vector;

pub use algebra::SymbolicProduct;
pub use array::Array;
pub use convert::Permutation;
pub use factor::{Ic0, Ilu0};
pub use matrix::{Format, Matrix};
pub use polykern_core::primitive::sparse::Triangle;
pub use product::Product;
pub use triangular::Triangular;
pub use vector::Vector;

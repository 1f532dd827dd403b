//! One compute library for every device.
//!
//! Call an operator on slices that you already have, with no set-up and no copy:
//!
//! ```
//! use polykern::View;
//!
//! let x = View::new(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
//! let w = View::new(&[1.0f32, 0.0, 0.0, 1.0, 1.0, 1.0], [3, 2])?;
//! let y = polykern::matmul(&x, &w.t())?;
//! assert_eq!(y.to_vec::<f32>()?, [1.0, 2.0, 3.0, 3.0, 4.0, 7.0]);
//! # Ok::<(), polykern::Error>(())
//! ```
//!
//! Or pack the weights and plan once, then run without allocating:
//!
//! ```
//! use polykern::{DType, Device, Operator, View, ops::Matmul};
//!
//! let device = Device::best()?;
//! let x = device.tensor(&[1.0f32, -2.0], [1, 2])?;
//! let w = device.pack(&View::new(&[1.0f32, 0.0, 0.0, 1.0], [2, 2])?)?;
//! let bias = device.tensor(&[0.5f32, 0.5], [2])?;
//! let mut y = device.zeros(DType::F32, [1, 2])?;
//!
//! let layer = Matmul::new().bias().then(|y| y.relu()).plan(&device, &[x.desc(), w.desc(), bias.desc()])?;
//! println!("{}", layer.explain());
//! layer.run(&device.stream()?, &mut [&mut y], &[&x, &w, &bias])?;
//! assert_eq!(y.to_vec::<f32>()?, [1.5, 0.0]);
//! # Ok::<(), polykern::Error>(())
//! ```
//!
//! - [`Device`], [`Stream`], [`Event`] and [`Recording`] are the runtime.
//! - [`Tensor`] owns memory, and [`View`] and [`ViewMut`] borrow it. All three dereference to [`TensorRef`], which is
//!   what operators take.
//! - [`ops`] holds the operators with all their settings, and [`Operator`] the ways to call one. The functions at the
//!   top of this crate are shorthands for their usual forms.
//! - [`sparse`] has sparse matrices, and [`solve`] the iterative solvers.
//! - [`Expr`] is element-wise arithmetic of your own, which runs fused on any device.

mod operator;
pub mod ops;
mod plan;
mod runtime;
pub mod solve;
pub mod sparse;
mod tensor;

pub use operator::{InPlace, Operator};
pub use ops::functions::*;
pub use ops::{Axes, KvCache, Sampler, Sampling};
pub use plan::Plan;
pub use polykern_core::backend::{Ceilings, DeviceInfo};
pub use polykern_core::expr::Expr;
pub use polykern_core::primitive::{MathMode, Pairing, Reduction};
pub use polykern_core::{
    Complex, Complex32, Complex64, DType, Desc, Element, Error, ErrorKind, Format, MAX_RANK, Place, PlaceKind, Result,
    Scalar, bf16, f16, with_element,
};
pub use polykern_cpu::{CpuOptions, Isa};
pub use runtime::{BackendStatus, Device, Event, Recording, Stream, backends, device_count, register_backend};
pub use tensor::{Tensor, TensorRef, View, ViewMut};

/// Runs the README's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

/// And that of the page on sparse matrices.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/sparse.md")]
struct SparsePage;

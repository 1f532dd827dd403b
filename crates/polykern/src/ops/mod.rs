//! The operators, with all their settings. [`Operator`](crate::Operator) has the ways to call them.
//!
//! In the error bounds, `u` is the unit roundoff of the type that arithmetic is done in: 2^-53 for `f64`, and 2^-24 for
//! `f32` and the 16-bit floats. Storing a 16-bit result rounds it once more.

/// Declares an operator's two shorthand functions: one that returns the output, and one that is given it.
macro_rules! shorthand {
    ($(#[$doc:meta])* $name:ident, $into:ident ($($input:ident),+ $(; $($setting:ident: $type:ty),+)?) => $operator:expr) => {
        $(#[$doc])*
        pub fn $name($($input: &$crate::TensorRef),+ $($(, $setting: $type)+)?) -> $crate::Result<$crate::Tensor> {
            $crate::Operator::call(&$operator, &[$($input),+])
        }

        #[doc = concat!("[`", stringify!($name), "()`] into a given output.")]
        pub fn $into(
            output: &mut $crate::TensorRef,
            $($input: &$crate::TensorRef),+
            $($(, $setting: $type)+)?
        ) -> $crate::Result<()> {
            $crate::Operator::call_into(&$operator, &mut [output], &[$($input),+])
        }
    };
}

mod attention;
mod banded;
pub(crate) mod check;
mod copy;
mod elementwise;
pub(crate) mod finish;
mod indexing;
mod kv_cache;
mod map;
mod matmul;
mod normalize;
mod reduce;
mod rope;
mod sample;
mod softmax;
mod update;

pub use attention::Attention;
pub use banded::BandedSolve;
pub use copy::Copy;
pub use elementwise::operators::*;
pub use indexing::{Gather, Scatter};
pub use kv_cache::{CacheWrite, KvCache};
pub use map::Map;
pub use matmul::Matmul;
pub use normalize::Normalize;
pub use reduce::{Axes, Reduce};
pub use rope::Rope;
pub use sample::{Sample, Sampler, Sampling};
pub use softmax::Softmax;
pub use update::Update;

/// What the crate's root exports.
pub(crate) mod functions {
    pub use super::attention::{attention, attention_into, causal_attention, causal_attention_into};
    pub use super::banded::{solve_pentadiagonal, solve_tridiagonal};
    pub use super::copy::contiguous;
    pub use super::elementwise::functions::*;
    pub use super::indexing::{gather, gather_into, index_add, index_copy, scatter, scatter_add, take, take_into};
    pub use super::map::{cast, map};
    pub use super::matmul::{matmul, matmul_into};
    pub use super::normalize::{add_rms_norm, layer_norm, layer_norm_into, rms_norm, rms_norm_into};
    pub use super::reduce::functions::*;
    pub use super::rope::{rope, rope_frequencies, rope_into, rope_tables};
    pub use super::softmax::{log_softmax, log_softmax_into, softmax, softmax_into};
}

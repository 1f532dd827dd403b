//! What a back end learns from a sparse matrix once, to use in many launches.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use super::{Compressed, Operand, Triangle};
use crate::backend::Address;

/// Which primitive an analysis serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A [`SparseProduct`](super::SparseProduct) that is not transposed.
    Product,
    /// A [`TriangularSolve`](super::TriangularSolve) with this triangle, whose conditions the matrix meets.
    Solve(Triangle),
}

/// A request to [analyse](crate::backend::Driver::analyse) a matrix.
pub struct Study<'a> {
    /// What for.
    pub purpose: Purpose,
    /// It is canonical, and in host memory whatever the device.
    pub matrix: Compressed,
    /// Where its operands are.
    pub slots: &'a [Address],
    /// This device's analysis, for the same purpose, of the same pattern with other values.
    pub earlier: Option<&'a dyn Analysis>,
}

/// The host's part of an analysis. It is immutable, and only its own back end looks inside.
pub trait Analysis: Any + Debug + Send + Sync {
    /// The storage or schedule that was chosen, and why.
    fn explain(&self) -> String;

    /// The host memory that it holds.
    fn bytes(&self) -> usize;

    /// Whether it would be another for other values. If not, it is kept when they change.
    fn depends_on_values(&self) -> bool;
}

/// A back end's answer to a [`Study`].
pub struct Analysed {
    /// What stays on the host.
    pub analysis: Arc<dyn Analysis>,
    /// Numbers that its kernels need in device memory. The library keeps them there, as it does any tensor.
    pub table: Vec<i64>,
}

/// An [`Analysed`] as a primitive carries it. A back end that did not make it goes by the matrix alone.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// The host's part.
    pub analysis: Arc<dyn Analysis>,
    /// The table, as contiguous `i64`.
    pub table: Operand,
}

impl Prepared {
    /// The analysis, if it is a `T`.
    pub fn of<T: Analysis>(&self) -> Option<Arc<T>> {
        (self.analysis.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

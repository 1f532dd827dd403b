//! What a solver multiplies by.

use polykern_core::Result;

use crate::sparse::{Ic0, Ilu0, Matrix, Product, Triangular};
use crate::{Stream, TensorRef};

/// A linear map between vectors of one length: a system's matrix, or a preconditioner's approximate inverse of it.
/// Any closure with the arguments of [`apply`](Self::apply) is one.
pub trait LinearOperator {
    /// Overwrites `y` with the image of `x`. Both are contiguous, and on the stream's device.
    fn apply(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef) -> Result<()>;

    /// Whether `apply` does nothing but make calls on the stream, so that a GPU can [record](Stream::record) whole
    /// iterations.
    fn is_recordable(&self) -> bool {
        false
    }
}

impl<F: Fn(&Stream, &mut TensorRef, &TensorRef) -> Result<()>> LinearOperator for F {
    fn apply(&self, stream: &Stream, y: &mut TensorRef, x: &TensorRef) -> Result<()> {
        self(stream, y, x)
    }
}

macro_rules! recordable {
    ($($Operator:ty: |$own:ident, $stream:ident, $y:ident, $x:ident| $apply:expr;)+) => {$(
        impl LinearOperator for $Operator {
            fn apply(&self, $stream: &Stream, $y: &mut TensorRef, $x: &TensorRef) -> Result<()> {
                let $own = self;
                $apply
            }

            fn is_recordable(&self) -> bool {
                true
            }
        }
    )+};
}

recordable! {
    Matrix<'_>: |matrix, stream, y, x| Product::new().run(stream, y, matrix, &[x]);
    Triangular<'_>: |triangle, stream, y, x| triangle.run(stream, y, Some(x));
    Ilu0<'_>: |factors, stream, y, x| factors.run(stream, y, x);
    Ic0: |factors, stream, y, x| factors.run(stream, y, x);
}

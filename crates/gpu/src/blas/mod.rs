//! Products by a vendor's library, where one is installed.
//!
//! Each planner gives `None` for what the library cannot do or would do slowly, and the portable kernel takes over.

mod attention;
mod cublaslt;
mod gemm;
mod matmul;

use std::ffi::c_void;

pub(crate) use attention::plan as plan_attention;
pub(crate) use cublaslt::CublasLt;
pub(crate) use matmul::plan as plan_matmul;
use polykern_core::backend::Address;
use polykern_core::{DType, Result};

/// What a routine's workspace is aligned to.
const WORKSPACE_ALIGNMENT: usize = 256;

/// A batch of column-major matrices.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The element type.
    pub dtype: DType,
    /// The rows and the columns, as stored.
    pub shape: [usize; 2],
    /// The elements from one column to the next, which are at least the rows.
    pub leading: usize,
    /// The elements from one matrix to the next.
    pub batch_step: usize,
    /// Whether the product uses its transpose. An output never is.
    pub transposed: bool,
}

/// `output = left @ right` for a batch. No size is 0, and the output has the factors' type or that of their sums.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// The left factor, the right factor and the output.
    pub matrices: [Matrix; 3],
    /// The number of products.
    pub batch: usize,
}

/// A vendor's library of matrix products, on one device.
pub trait Blas: Send + Sync {
    /// What users know it as.
    fn name(&self) -> &'static str;

    /// A way to compute `gemm` that narrows neither its factors nor its sums, if the library has one.
    fn plan(&self, gemm: &Gemm) -> Option<Box<dyn Routine>>;
}

/// A planned [`Gemm`].
pub trait Routine: Send + Sync {
    /// The bytes of workspace that it needs.
    fn workspace(&self) -> usize;

    /// Queues it.
    ///
    /// # Safety
    /// `stream` is the handle of a stream of its device. Until the work is done, `matrices` are valid for the [`Gemm`],
    /// and the output and the workspace, which is aligned to 256 bytes, are its own.
    unsafe fn run(&self, stream: *mut c_void, matrices: [Address; 3], workspace: Address) -> Result<()>;
}

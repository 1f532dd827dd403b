//! Who takes part in each dense case, and how each is started.

use std::fmt;
use std::process::Command;

use anyhow::Result;

use super::case::{Case, DType, Matmul, Matrix, MatrixOp, Problem, Weights};
use super::cases::{OVERHEAD, ROW_ONE};
use super::work::Work;
use crate::compare::Options;
use crate::compare::peers::{self, Peers};
use crate::record;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Library {
    Polykern,
    OneDnn,
    OneDnnFused,
    OpenBlas,
    Ggml,
    PyTorch,
    PyTorchGraphs,
    CudaDriver,
}

/// A library at one setting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entrant {
    library: Library,
    one_thread: bool,
}

impl Entrant {
    pub const POLYKERN: Self = Self::of(Library::Polykern);
    pub const PYTORCH: Self = Self::of(Library::PyTorch);
    pub const PYTORCH_GRAPHS: Self = Self::of(Library::PyTorchGraphs);
    /// It launches an empty kernel, so it has no result to check.
    pub const CUDA_DRIVER: Self = Self::of(Library::CudaDriver);

    const fn of(library: Library) -> Self {
        Self { library, one_thread: false }
    }

    pub fn threads(self, options: &Options) -> usize {
        if self.one_thread { 1 } else { options.threads.get() }
    }

    pub fn command(self, options: &Options) -> Result<Command> {
        let (threads, installed) = (self.threads(options), || Peers::open(options));
        let mut command = match self.library {
            Library::Polykern | Library::CudaDriver => peers::polykern("polykern-bench", "polykern-bench", options),
            Library::OneDnn | Library::OneDnnFused => installed()?.native_driver("dense_onednn.cpp", "dnnl", threads),
            Library::OpenBlas => installed()?.native_driver("dense_openblas.cpp", "openblas", threads),
            Library::Ggml => installed()?.llama_driver("dense_ggml.cpp", threads),
            Library::PyTorch | Library::PyTorchGraphs => peers::pytorch("dense_pytorch.py", options),
        }?;
        match self.library {
            Library::OneDnnFused => command.arg("fused"),
            Library::PyTorchGraphs => command.arg("graphs"),
            Library::CudaDriver => command.args(["cuda-driver", options.place().1]),
            _ => &mut command,
        };
        Ok(command)
    }
}

impl fmt::Display for Entrant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = match self.library {
            Library::Polykern => "polykern",
            Library::OneDnn => "onednn",
            Library::OneDnnFused => "onednn-fused",
            Library::OpenBlas => "openblas",
            Library::Ggml => "ggml",
            Library::PyTorch => record::PYTORCH,
            Library::PyTorchGraphs => record::PYTORCH_GRAPHS,
            Library::CudaDriver => record::CUDA_DRIVER,
        };
        write!(formatter, "{name}{}", if self.one_thread { "-1t" } else { "" })
    }
}

/// The peers for a case. Each may still decline it.
pub fn peers_for(case: &Case, options: &Options) -> Vec<Entrant> {
    use Library::{Ggml, OneDnn, OneDnnFused, OpenBlas};
    let native: &[Library] = match case.problem {
        Problem::Matmul(_) => &[OneDnn, OpenBlas, Ggml],
        Problem::Attention(_) => &[OneDnn, OneDnnFused, Ggml],
        Problem::Rope(_) => &[Ggml],
        Problem::Matrix(Matrix { op: MatrixOp::Transpose, .. }) => &[OneDnn, OpenBlas],
        Problem::Matrix(_) => &[OneDnn, Ggml],
    };
    let thread_settings: &[bool] =
        if options.threads.get() > 1 && Work::of(case).is_small() { &[false, true] } else { &[false] };
    let settings = |&library| thread_settings.iter().map(move |&one_thread| Entrant { library, one_thread });
    // PyTorch keeps small work on one thread by itself.
    let pytorch = pytorch_can_win(case).then_some(Entrant::PYTORCH);
    native.iter().flat_map(settings).chain(pytorch).collect()
}

/// PyTorch takes seconds to start, so it sits out where it is never the best peer: tiny calls, on which it spends a
/// microsecond, and the products that it hands to MKL or to an older oneDNN with unpacked weights.
fn pytorch_can_win(case: &Case) -> bool {
    match case.problem {
        _ if [ROW_ONE, OVERHEAD].contains(&case.family) => false,
        Problem::Matmul(Matmul { batch, m, weights, .. }) => {
            let own_vector_kernel = m == 1 && (case.dtype == DType::F16 || weights == Weights::Transposed);
            let mkl_competes = (batch > 1 || case.dtype == DType::F64) && !Work::of(case).is_small();
            own_vector_kernel || mkl_competes
        }
        _ => true,
    }
}

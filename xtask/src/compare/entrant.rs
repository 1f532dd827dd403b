//! The libraries that take part in a contest, and how each is started.

use std::fmt;
use std::process::Command;

use anyhow::Result;

use super::Options;
use super::peers::{self, Peers};
use crate::record;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Library {
    Polykern,
    OneDnn,
    OneDnnFused,
    OpenBlas,
    Ggml,
    PyTorch,
    PyTorchGraphs,
    CudaDriver,
    Mkl,
    /// MKL, told that the processor is Intel's.
    MklIntel,
    Eigen,
    SciPy,
    Faer,
}

/// A library at one setting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entrant {
    pub library: Library,
    pub one_thread: bool,
}

impl Entrant {
    pub const POLYKERN: Self = Self::of(Library::Polykern);
    pub const PYTORCH: Self = Self::of(Library::PyTorch);
    pub const PYTORCH_GRAPHS: Self = Self::of(Library::PyTorchGraphs);
    /// It launches an empty kernel, so it has no result to check.
    pub const CUDA_DRIVER: Self = Self::of(Library::CudaDriver);

    pub const fn of(library: Library) -> Self {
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
            Library::Mkl | Library::MklIntel => installed()?.mkl_driver(threads),
            Library::Eigen => installed()?.eigen_driver(threads),
            Library::SciPy => installed()?.scipy_driver(threads),
            Library::Faer => installed()?.faer_driver(threads),
        }?;
        match self.library {
            Library::OneDnnFused => command.arg("fused"),
            Library::MklIntel => command.arg("intel"),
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
            Library::Mkl => "mkl",
            Library::MklIntel => "mkl-intel",
            Library::Eigen => "eigen",
            Library::SciPy => "scipy",
            Library::Faer => "faer",
        };
        write!(formatter, "{name}{}", if self.one_thread { "-1t" } else { "" })
    }
}

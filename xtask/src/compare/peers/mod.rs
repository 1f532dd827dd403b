//! Commands that start each library at its best settings, installing it first if need be.

mod folder;
mod recipes;
mod sparse_recipes;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{Isa, Options};
use crate::{kit, workspace};
use folder::Folder;
pub use recipes::MODEL;

pub struct Peers {
    folder: Folder,
    isa: Isa,
}

impl Peers {
    pub fn open(options: &Options) -> Result<Self> {
        Ok(Self { folder: Folder::open()?, isa: options.isa })
    }

    /// A C++ driver from `bench/peers`, linked with oneDNN (`dnnl`) or OpenBLAS (`openblas`).
    pub fn native_driver(&self, source: &str, library: &str, threads: usize) -> Result<Command> {
        Ok(self.tuned(recipes::native_driver(&self.folder, source, library)?, threads))
    }

    /// A C++ driver from `bench/peers`, linked with llama.cpp and ggml.
    pub fn llama_driver(&self, source: &str, threads: usize) -> Result<Command> {
        Ok(self.tuned(recipes::llama_driver(&self.folder, source, self.isa)?, threads))
    }

    /// A script from `bench/peers`, with PyTorch and transformers at hand.
    pub fn python_driver(&self, script: &str, threads: usize) -> Result<Command> {
        let mut command = self.allocating(recipes::python(&self.folder)?.join("bin/python"), threads);
        command.arg("-B").arg(workspace::peer_sources().join(script)).env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
        Ok(command)
    }

    pub fn mkl_driver(&self, threads: usize) -> Result<Command> {
        Ok(self.allocating(sparse_recipes::mkl_driver(&self.folder)?, threads))
    }

    pub fn eigen_driver(&self, threads: usize) -> Result<Command> {
        Ok(self.allocating(sparse_recipes::eigen_driver(&self.folder, self.isa)?, threads))
    }

    pub fn faer_driver(&self, threads: usize) -> Result<Command> {
        Ok(self.allocating(sparse_recipes::faer_driver(&self.folder, self.isa)?, threads))
    }

    pub fn scipy_driver(&self, threads: usize) -> Result<Command> {
        let mut command = self.allocating(sparse_recipes::environment(&self.folder)?.join("bin/python"), threads);
        command.arg("-B").arg(workspace::peer_sources().join("sparse_scipy.py"));
        Ok(command)
    }

    /// Where generated matrices are kept from one run to the next.
    pub fn matrix_cache(&self) -> PathBuf {
        self.folder.path("matrices")
    }

    /// The path of [`MODEL`] in the format of llama.cpp, with bf16 weights.
    pub fn gguf_model(&self) -> Result<PathBuf> {
        recipes::gguf_model(&self.folder)
    }

    /// For a peer that cannot always be given its output. Keeping freed memory saves it a fault for every page.
    fn allocating(&self, program: impl AsRef<OsStr>, threads: usize) -> Command {
        let keep_freed = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000";
        let mut command = self.tuned(program, threads);
        command.env("GLIBC_TUNABLES", format!("{HUGE_PAGE_HEAP}:{keep_freed}"));
        command
    }

    fn tuned(&self, program: impl AsRef<OsStr>, threads: usize) -> Command {
        let mut command = Command::new(program);
        command.envs(["OMP_NUM_THREADS", "MKL_NUM_THREADS"].map(|name| (name, threads.to_string())));
        command.envs([("OMP_PROC_BIND", "close"), ("OMP_PLACES", "cores"), ("OMP_WAIT_POLICY", "active")]);
        command.env("GLIBC_TUNABLES", HUGE_PAGE_HEAP);
        // Some systems set these for the sake of an old OpenBLAS, and they hold a new one back.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE").env_remove("OPENBLAS_NUM_THREADS");
        match self.isa {
            // The last level below AMX, which Polykern does not use.
            Isa::Native => command.env("ONEDNN_MAX_CPU_ISA", "AVX10_1_512"),
            Isa::Avx2 => command.envs([
                ("ONEDNN_MAX_CPU_ISA", "AVX2"),
                ("OPENBLAS_CORETYPE", "Haswell"),
                ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
                ("ATEN_CPU_CAPABILITY", "avx2"),
            ]),
        };
        command
    }
}

/// Makes `malloc` ask for huge pages, for the buffers that a peer allocates itself.
const HUGE_PAGE_HEAP: &str = "glibc.malloc.hugetlb=1";

/// A script from `bench/peers` that takes PyTorch's device as its first argument. The pinned PyTorch has no GPU
/// support, so on a GPU, and in a kit, the machine's own is used.
pub fn pytorch(script: &str, options: &Options) -> Result<Command> {
    let gpu = options.pytorch_gpu();
    let mut command = if gpu.is_some() || options.kit.is_some() {
        let scripts = options.kit.as_ref().map_or_else(workspace::peer_sources, |folder| folder.join(kit::PEERS));
        let mut python = Command::new("python3");
        python.arg("-B").arg(scripts.join(script));
        python
    } else {
        Peers::open(options)?.python_driver(script, options.threads.get())?
    };
    command.arg(gpu.as_deref().unwrap_or("cpu"));
    Ok(command)
}

/// One of our own binaries, built in release mode, at the device, threads and instruction set of the comparison.
pub fn polykern(package: &str, binary: &str, options: &Options) -> Result<Command> {
    let mut command = Command::new(match &options.kit {
        Some(folder) => folder.join(kit::BINARIES).join(binary),
        None => workspace::build_binary(package, binary)?,
    });
    // A time must be that of the device that was asked for.
    command.env("POLYKERN_FALLBACK", "deny");
    command.env("POLYKERN_DEVICE", options.device()).env("POLYKERN_THREADS", options.threads.to_string());
    match options.isa {
        Isa::Native => command.env_remove("POLYKERN_ISA"),
        Isa::Avx2 => command.env("POLYKERN_ISA", "avx2"),
    };
    Ok(command)
}

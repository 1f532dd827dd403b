//! `cargo xtask compare`. A suite is one module that turns [`Options`] into records.

mod contest;
mod contestant;
mod dense;
mod entrant;
mod gpu;
mod models;
mod peers;
mod process;
mod random;
mod results;
mod sparse;
mod tokens;
mod words;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;

use anyhow::Result;
use clap::ValueEnum;
use clap::error::ErrorKind;

use results::Results;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Dense operators, against oneDNN, OpenBLAS, ggml and PyTorch.
    Dense,
    /// Dense and sparse operators and a decode step on a GPU, against PyTorch, eager and with CUDA graphs.
    Gpu,
    /// A whole language model, against llama.cpp and transformers.
    Models,
    /// Sparse products, factorisations, solvers and files, against MKL, Eigen, SciPy and faer.
    Sparse,
    /// No timing: checks that greedy generation in f32 gives the same tokens as transformers.
    Tokens,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Isa {
    /// The best that the processor has, short of AMX.
    Native,
    Avx2,
}

const GPU_ONLY: &str = "Options of the gpu suite";

#[derive(clap::Args)]
pub struct Options {
    suite: Suite,
    /// Print a JSON line for each case instead of the table.
    #[arg(long)]
    json: bool,
    /// Draws the odd shapes and the data.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Keep the cases whose name contains this. Commas join parts that must all occur; repeat the option for more.
    #[arg(long = "filter", value_name = "SUBSTRING")]
    filters: Vec<String>,
    /// Print the names of the cases and stop.
    #[arg(long)]
    list: bool,
    /// How many turns each contestant takes at each case.
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// Threads for every contestant.
    #[arg(long, value_name = "N", default_value_t = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))]
    threads: NonZeroUsize,
    /// The widest instruction set that any contestant may use.
    #[arg(long, default_value = "native")]
    isa: Isa,
    /// Run Polykern with no peer, to profile it or to see a time quickly.
    #[arg(long, help_heading = "Options of the sparse suite")]
    alone: bool,
    /// Where Polykern runs [default: cuda:0].
    #[arg(long, value_name = "PLACE", help_heading = GPU_ONLY)]
    device: Option<String>,
    /// Shrink every case, to try the suite on any device. The figures then mean nothing.
    #[arg(long, help_heading = GPU_ONLY)]
    small: bool,
    /// Build and install nothing: use the programs in this folder from `gpu-kit`, and the PyTorch of `python3`.
    #[arg(long, value_name = "DIR", help_heading = GPU_ONLY, value_parser = |text: &str| std::path::absolute(text))]
    kit: Option<PathBuf>,
}

impl Options {
    fn device(&self) -> &str {
        self.device.as_deref().unwrap_or(if self.suite == Suite::Gpu { "cuda:0" } else { "cpu" })
    }

    /// The name of the device's back end, and its index.
    fn place(&self) -> (&str, &str) {
        self.device().split_once(':').unwrap_or((self.device(), "0"))
    }

    /// PyTorch's name for the device, if it can use it. Its build for AMD calls those GPUs `cuda` too.
    fn pytorch_gpu(&self) -> Option<String> {
        let (backend, index) = self.place();
        matches!(backend, "cuda" | "hip").then(|| format!("cuda:{index}"))
    }

    fn misuse(&self) -> Option<&'static str> {
        if self.alone && self.suite != Suite::Sparse {
            Some("--alone belongs to the sparse suite")
        } else if self.suite == Suite::Gpu {
            let unmatched = self.pytorch_gpu().is_none() && !self.small;
            unmatched.then_some("PyTorch can share only cuda:N and hip:N; add --small to try another device")
        } else {
            let for_gpu = self.device.is_some() || self.small || self.kit.is_some();
            for_gpu.then_some("--device, --small and --kit belong to the gpu suite")
        }
    }

    fn selects(&self, case: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| filter.split(',').all(|part| case.contains(part)))
    }

    /// The cases to run: those that pass the filters, or none when only their names are wanted.
    fn select<T>(&self, cases: impl IntoIterator<Item = T>, name: impl Fn(&T) -> String) -> Result<Vec<T>> {
        let selected: Vec<T> = cases.into_iter().filter(|case| self.selects(&name(case))).collect();
        anyhow::ensure!(!selected.is_empty(), "no case matches the filters; `--list` names the cases");
        if self.list {
            selected.iter().try_for_each(|case| writeln!(io::stdout(), "{}", name(case)))?;
            return Ok(Vec::new());
        }
        Ok(selected)
    }
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(message) = options.misuse() {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit();
    }
    let mut results = Results::new(options);
    match options.suite {
        Suite::Dense => dense::run(options, &mut results)?,
        Suite::Gpu => gpu::run(options, &mut results)?,
        Suite::Models => models::run(options, &mut results)?,
        Suite::Sparse => sparse::run(options, &mut results)?,
        Suite::Tokens => tokens::run(options)?,
    }
    results.finish()
}

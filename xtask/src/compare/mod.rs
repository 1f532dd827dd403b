//! `cargo xtask compare`. A suite is one module that turns [`Options`] into records.

mod contestant;
mod dense;
mod models;
mod peers;
mod process;
mod random;
mod results;
mod tokens;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::thread;

use anyhow::Result;
use clap::ValueEnum;

use results::Results;

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Dense operators, against oneDNN, OpenBLAS, ggml and PyTorch.
    Dense,
    /// A whole language model, against llama.cpp and transformers.
    Models,
    /// No timing: checks that greedy generation in f32 gives the same tokens as transformers.
    Tokens,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Isa {
    /// The best that the processor has, short of AMX.
    Native,
    Avx2,
}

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
}

impl Options {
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
    let mut results = Results::new(options);
    match options.suite {
        Suite::Dense => dense::run(options, &mut results)?,
        Suite::Models => models::run(options, &mut results)?,
        Suite::Tokens => tokens::run(options)?,
    }
    results.finish()
}

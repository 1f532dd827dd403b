//! Project tasks, run as `cargo xtask`.

// The comparisons pause processes, read `/proc` and install Linux builds of the peers.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod compare;
mod install;
#[cfg(target_os = "linux")]
mod kit;
mod record;
mod report;
mod workspace;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Project tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time Polykern beside its peers, which are installed on first use.
    #[cfg(target_os = "linux")]
    Compare(compare::Options),
    /// Write a folder that checks and times a GPU on a machine with no Rust and no network.
    #[cfg(target_os = "linux")]
    GpuKit(kit::Options),
    /// Build a release and copy it under a prefix.
    Install(install::Options),
    /// Turn the output of `compare --json` into Markdown tables and a chart.
    Report(report::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        #[cfg(target_os = "linux")]
        Task::Compare(options) => compare::run(&options),
        #[cfg(target_os = "linux")]
        Task::GpuKit(options) => kit::run(&options),
        Task::Install(options) => install::run(&options),
        Task::Report(options) => report::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

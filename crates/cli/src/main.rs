//! The `polykern` command. Each subcommand is a module whose `run` gives a [`Report`].

mod bench;
mod check;
mod demo;
mod devices;
mod matrix;
mod plot;
mod random;
mod report;
mod solve;
mod speed;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use polykern::{Device, Place};

use report::{BadUsage, Report};

/// One compute library for every device.
#[derive(Parser)]
#[command(name = "polykern", version)]
#[command(after_help = "Exit status: 0 done, 1 failed or wrong, 2 bad usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run real work, check it against the reference device, and print the speeds.
    Demo(demo::Options),
    /// List every back end and its devices.
    Devices,
    /// Run the conformance cases on a device, and compare with the reference device.
    Check(check::Options),
    /// Time one operator, and compare it with the device's measured limits.
    Bench(bench::Options),
    /// Describe the matrix in a Matrix Market file, and the storage that a device chooses for it.
    Matrix(matrix::Options),
    /// Solve A x = b for the matrix in a Matrix Market file.
    Solve(solve::Options),
}

/// The option of every command that computes.
#[derive(clap::Args)]
struct DeviceOption {
    /// Where to compute, such as cpu or cpu:1 [default: POLYKERN_DEVICE, or else the best device].
    #[arg(long, global = true)]
    device: Option<Place>,
}

impl DeviceOption {
    fn open(&self) -> polykern::Result<Device> {
        self.device.as_ref().map_or_else(Device::best, Device::at)
    }
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let status = match command {
        Command::Demo(options) => demo::run(&options).and_then(|report| report.print(json)),
        Command::Devices => devices::run().and_then(|report| report.print(json)),
        Command::Check(options) => check::run(&options).and_then(|report| report.print(json)),
        Command::Bench(options) => bench::run(&options).and_then(|report| report.print(json)),
        Command::Matrix(options) => matrix::run(&options).and_then(|report| report.print(json)),
        Command::Solve(options) => solve::run(&options).and_then(|report| report.print(json)),
    };
    status.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(if error.is::<BadUsage>() { 2 } else { 1 })
    })
}

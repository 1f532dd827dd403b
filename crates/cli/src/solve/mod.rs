//! `polykern solve`.

mod progress;
mod settings;

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use polykern::sparse::{Matrix, market};
use polykern::{Device, Error, ErrorKind, Expr, Tensor};
use serde::Serialize;

use crate::report::{DeviceSummary, Report};
use crate::speed::with_prefix;
use crate::{DeviceOption, plot};
use progress::Progress;
use settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// The matrix A: a Matrix Market file, plain or gzip.
    file: PathBuf,
    /// The right-hand side b: a Matrix Market file of one column or one row [default: A times a vector of ones].
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Write the solution, or else the best that was found, as a Matrix Market array.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw the residual by iteration.
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
}

#[derive(Serialize)]
pub struct Outcome {
    device: DeviceSummary,
    rows: usize,
    nnz: usize,
    method: String,
    preconditioner: &'static str,
    tolerance: f64,
    converged: bool,
    stop: String,
    iterations: usize,
    residual: f64,
    /// Planning, the preconditioner and the iterations.
    seconds: f64,
    notes: Vec<String>,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let (device, file) = (options.device.open()?, options.file.display());
    let (a, b) = system(options, &device)?;
    let (start, progress) = (Instant::now(), Progress::new());
    let watch = |iteration, residual| {
        progress.show(iteration, residual);
        ControlFlow::Continue(())
    };
    let (x, report) =
        options.settings.solver().progress(&watch).solve(&a, &b).map_err(|error| explain(error, &file))?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);
    // Zero solves that system at once, which would look like success.
    let is_b_zero = report.iterations == 0 && report.residual == 0.0 && !b.is_empty();
    ensure!(
        options.rhs.is_some() || !is_b_zero,
        "{file}: the matrix is singular: each row sums to zero, so the default right-hand side is zero; give --rhs"
    );

    let (tolerance, preconditioner) = (options.settings.tol, report.preconditioner);
    if let Some(path) = &options.output {
        market::write_dense(path, &x)?;
    }
    if let Some(path) = &options.plot {
        let verdict = if report.converged() { "converged" } else { "did not converge" };
        let (method, residual) = (report.method, report.residual);
        let subtitle = format!("{method} with preconditioner {preconditioner} {verdict}; true residual {residual:.1e}");
        plot::save(path, &plot::convergence(&plot::title(&options.file), &subtitle, &report.history, tolerance))?;
    }
    Ok(Outcome {
        device: (&device).into(),
        rows: b.len(),
        nnz: a.nnz(),
        method: report.method.to_string(),
        preconditioner,
        tolerance,
        converged: report.converged(),
        stop: report.stop.to_string(),
        iterations: report.iterations,
        residual: report.residual,
        seconds,
        notes: report.notes,
    })
}

/// The matrix and the right-hand side on `device`. Both are complex if either file is.
fn system(options: &Options, device: &Device) -> Result<(Matrix<'static>, Tensor)> {
    let a = market::read_csr(&options.file)?;
    let b = options.rhs.as_ref().map_or_else(|| Ok(a.row_sums()?), |path| read_vector(path, a.shape()[0]))?;
    let dtype = a.dtype().promote(b.dtype());
    let b = polykern::map(&Expr::input(0).cast(dtype), &[&b])?;
    Ok((a.cast(dtype)?.to_device(device)?, device.upload(&b)?))
}

fn read_vector(path: &Path, len: usize) -> Result<Tensor> {
    let reader = market::Reader::open(path)?;
    let shape @ [rows, cols] = reader.header().shape;
    ensure!(
        shape == [len, 1] || shape == [1, len],
        "{}: expected a right-hand side of {len} x 1, as the matrix has {len} rows, got {rows} x {cols}",
        path.display()
    );
    // The matrix has shown that this length is real, however few entries the vector has.
    Ok(reader.free_length(len.max(1)).dense()?.into_shape([len])?)
}

/// The library counts rows from 0, and the user's file from 1.
fn explain(error: Error, file: impl fmt::Display) -> anyhow::Error {
    let names_a_line =
        error.kind() != ErrorKind::Shape && ["row ", "column "].iter().any(|word| error.to_string().contains(word));
    anyhow!("{file}: {error}{}", if names_a_line { " (counting from 0)" } else { "" })
}

impl Report for Outcome {
    fn passed(&self) -> bool {
        self.converged
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, rows, nnz, method, preconditioner, tolerance, stop, iterations, residual, .. } = self;
        writeln!(f, "{device}")?;
        writeln!(f, "{rows} x {rows}, {nnz} entries")?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        let verdict = if self.converged { "" } else { "NOT CONVERGED: " };
        writeln!(f, "{verdict}{method} with preconditioner {preconditioner} {stop}")?;
        let time = with_prefix(self.seconds, "s");
        writeln!(f, "{iterations} iterations in {time}; true relative residual {residual:.2e}, asked {tolerance:e}")
    }
}

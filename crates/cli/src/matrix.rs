//! `polykern matrix`.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use polykern::ops::Reduce;
use polykern::sparse::Matrix;
use polykern::sparse::market::Reader;
use polykern::{DType, Expr, Operator, Reduction, TensorRef};
use serde::Serialize;

use crate::report::{DeviceSummary, Report};
use crate::{DeviceOption, plot};

#[derive(clap::Args)]
pub struct Options {
    /// A Matrix Market file, plain or gzip.
    file: PathBuf,
    /// Draw where the entries are.
    #[arg(long, value_name = "OUT.svg")]
    spy: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
}

#[derive(Serialize)]
pub struct Description {
    device: DeviceSummary,
    rows: usize,
    cols: usize,
    nnz: usize,
    field: String,
    symmetry: String,
    sum_re: f64,
    sum_abs: f64,
    storage: String,
}

pub fn run(options: &Options) -> Result<Description> {
    let (device, reader) = (options.device.open()?, Reader::open(&options.file)?);
    let header = *reader.header();
    let matrix = reader.matrix()?;
    if let Some(path) = &options.spy {
        plot::save(path, &spy(&plot::title(&options.file), &matrix)?)?;
    }
    let sum = |values: Expr| Reduce::new(Reduction::Sum, ..).of(values).call(&[&matrix.values()])?.item::<f64>();
    Ok(Description {
        device: (&device).into(),
        rows: header.shape[0],
        cols: header.shape[1],
        nnz: matrix.nnz(),
        field: header.field.to_string(),
        symmetry: header.symmetry.to_string(),
        sum_re: sum(Expr::input(0).real())?,
        sum_abs: sum(Expr::input(0).abs())?,
        storage: matrix.to_csr()?.to_device(&device)?.planned()?.explain(),
    })
}

fn spy(title: &str, matrix: &Matrix) -> Result<String> {
    let (rows, cols) = matrix.rows().zip(matrix.columns()).context("expected a matrix that lists its entries")?;
    Ok(plot::spy(title, matrix.shape(), indices(rows)?.zip(indices(cols)?).map(<[usize; 2]>::from)))
}

fn indices(array: &TensorRef) -> Result<Box<dyn Iterator<Item = usize> + '_>> {
    Ok(match array.dtype() {
        DType::I32 => Box::new(array.as_slice::<i32>()?.iter().map(|&index| index as usize)),
        _ => Box::new(array.as_slice::<i64>()?.iter().map(|&index| index as usize)),
    })
}

impl Report for Description {}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, rows, cols, nnz, field, symmetry, sum_re, sum_abs, storage } = self;
        writeln!(f, "{device}")?;
        writeln!(f, "{rows} x {cols}, {field} {symmetry}, {nnz} entries")?;
        writeln!(f, "sum of the real parts {sum_re:.11e}, and of the magnitudes {sum_abs:.11e}")?;
        writeln!(f, "storage: {storage}")
    }
}

//! What every sparse case does: load its operands, analyse, save its result, and take turns at being timed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polykern::sparse::Matrix;
use polykern::{DType, Device, Tensor, TensorRef};
use serde_json::{Value, json};

use crate::files;
use crate::request::Request;
use crate::timing::Stopwatch;

/// For timing the plain product that an analysis is measured in.
const PLAIN_PRODUCT_BUDGET: Duration = Duration::from_millis(10);

pub struct Contest<'a> {
    pub device: &'a Device,
    pub request: &'a Request,
    /// The reply to the request to prepare, which grows until the first call is made.
    pub reply: Value,
}

impl<'a> Contest<'a> {
    pub fn new(device: &'a Device, request: &'a Request) -> Self {
        Self { device, request, reply: json!({}) }
    }

    pub fn shape(&self) -> Result<[usize; 2]> {
        self.request.sizes(["rows", "columns"])
    }

    pub fn load(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        files::load(self.device, DType::F64, name, shape)
    }

    pub fn load_indices(&self, name: &str, len: usize) -> Result<Tensor> {
        files::load(self.device, DType::I32, name, &[len])
    }

    pub fn load_csr(&self) -> Result<Matrix<'static>> {
        let (shape @ [rows, _], entries) = (self.shape()?, self.request.get("entries")?);
        let (offsets, columns) = (self.load_indices("offsets", rows + 1)?, self.load_indices("columns", entries)?);
        Ok(Matrix::csr(shape, offsets, columns, self.load("values", &[entries])?)?)
    }

    /// Reports what `analysis` of `a` costs, as a time and in unplanned products.
    pub fn analyse<T>(&mut self, a: &Matrix, analysis: impl Fn() -> polykern::Result<T>) -> Result<T> {
        let plain_seconds = self.plain_product_seconds(a)?;
        let (mut analysed, mut seconds) = (None, [0.0; 3]);
        for seconds in &mut seconds {
            drop(analysed.take());
            let start = Instant::now();
            analysed = Some(analysis()?);
            self.device.synchronize()?;
            *seconds = start.elapsed().as_secs_f64();
        }
        seconds.sort_by(f64::total_cmp);
        self.reply["setup_seconds"] = json!(seconds[1]);
        self.reply["plan"] = json!({ "plain_products": seconds[1] / plain_seconds });
        analysed.context("no analysis ran")
    }

    fn plain_product_seconds(&self, a: &Matrix) -> Result<f64> {
        let (x, mut y) = (self.load("x", &[a.shape()[1]])?, self.device.zeros(DType::F64, [a.shape()[0]])?);
        Ok(Stopwatch::new(PLAIN_PRODUCT_BUDGET).median(|| a.dot_into(&mut y, &x), || self.device.synchronize())?)
    }

    /// Times a `call` that writes a dense result of this `shape`.
    pub fn run_into(self, shape: &[usize], call: impl Fn(&mut TensorRef) -> polykern::Result<()>) -> Result<()> {
        let y = self.device.zeros(DType::F64, shape)?;
        self.serve(y, |y| call(y), |y, _| save_dense(y))
    }

    /// Times a `call` that returns its result. As in the peers, the last result is freed first and that is timed too.
    pub fn run<T>(
        self,
        call: impl Fn() -> polykern::Result<T>,
        save: impl FnOnce(&T, &mut Value) -> Result<()>,
    ) -> Result<()> {
        let replace = |result: &mut Option<T>| {
            *result = None;
            call().map(|new| *result = Some(new))
        };
        self.serve(None, replace, |result, reply| save(result.as_ref().context("no result")?, reply))
    }

    /// Answers the request to prepare, then each request to time, until any other arrives.
    fn serve<T>(
        mut self,
        mut result: T,
        call: impl Fn(&mut T) -> polykern::Result<()>,
        save: impl FnOnce(&T, &mut Value) -> Result<()>,
    ) -> Result<()> {
        let wait = || self.device.synchronize();
        self.reply["first_seconds"] = json!(Stopwatch::new(Duration::ZERO).median(|| call(&mut result), wait)?);
        save(&result, &mut self.reply)?;
        println!("{}", self.reply);
        while let Some(stopwatch) = Stopwatch::for_next_turn(self.request)? {
            println!("{}", json!({ "seconds": stopwatch.median(|| call(&mut result), wait)? }));
        }
        Ok(())
    }
}

pub fn save_dense(tensor: &TensorRef) -> Result<()> {
    files::save::<f64>("values", tensor)
}

pub fn save_csr(matrix: &Matrix) -> Result<()> {
    let (offsets, columns) = matrix.offsets().zip(matrix.columns()).context("the result is not CSR")?;
    files::save::<i32>("offsets", offsets)?;
    files::save::<i32>("columns", columns)?;
    save_dense(&matrix.values())
}

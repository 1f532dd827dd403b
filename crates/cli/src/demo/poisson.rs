//! A sparse system: Poisson's equation on a cube, solved with the default method and preconditioner.

use std::time::Duration;

use polykern::solve::{Report, Solver};
use polykern::sparse::{Matrix, Product};
use polykern::{DType, Device, Error, ErrorKind, Result, Tensor};

use super::{Outcome, Stage, Timing};
use crate::random::Random;
use crate::speed::{self, Speed, Work};

const SIDE: usize = 64;
/// The reference finishes this in a moment.
const SMALL_SIDE: usize = 9;
const TOLERANCE: f64 = 1e-8;

pub fn run(stage: &Stage) -> Result<Outcome> {
    let (side, budget) = if stage.small { (SMALL_SIDE, 20) } else { (SIDE, 300) };
    let (budget, stream) = (Duration::from_millis(budget), stage.device.stream()?);
    let (a, b) = system(&stage.device, side)?;

    let (planned, mut y) = (a.planned()?, stage.device.zeros(DType::F64, b.shape())?);
    let product_seconds = speed::median_time(&stream, budget, || Product::new().run(&stream, &mut y, &planned, &[&b]))?;
    let (_, Report { method, preconditioner, iterations, .. }) = solve(&a, &b)?;
    let solve_seconds = speed::median_time(&stream, budget, || solve(&a, &b).map(drop))?;

    // The least work is in the vectors, since a plan need not read a constant stencil at all.
    let timing = |name: &str, [read, written]: [f64; 2], seconds: f64| {
        let (flops, vector) = (2.0 * a.nnz() as f64, speed::bytes(&[&b]));
        let work = Work { flops, bytes_read: read * vector, bytes_written: written * vector };
        Timing { name: name.to_owned(), speed: Speed::new(work, DType::F64, seconds, stage.ceilings.as_ref()) }
    };
    let timings = vec![
        timing("f64 product", [1.0, 1.0], product_seconds),
        // An iteration is a product, and three updates of one vector from another.
        timing("f64 solve, 1 iteration", [7.0, 4.0], solve_seconds / iterations as f64),
    ];

    let [ours, expected] = [&stage.device, &stage.reference].map(|device| -> Result<_> {
        let (a, b) = system(device, SMALL_SIDE)?;
        Ok([a.planned()?.dot(&b)?, solve(&a, &b)?.0])
    });
    let ([product, solution], [expected_product, expected_solution]) = (ours?, expected?);
    let checks = vec![
        stage.check("f64 product".to_owned(), &product, &expected_product, 1e-14)?,
        // Each solution may be off by the tolerance times the condition number, which is about 40.
        stage.check("f64 solve".to_owned(), &solution, &expected_solution, 100.0 * TOLERANCE)?,
    ];
    let title = format!(
        "Poisson's equation on a cube of side {side}, by {method} with preconditioner {preconditioner}: {iterations} \
         iterations in {}",
        speed::with_prefix(solve_seconds, "s")
    );
    Ok(Outcome { title, timings, checks })
}

fn solve(a: &Matrix, b: &Tensor) -> Result<(Tensor, Report)> {
    let (x, report) = Solver::new().tolerance(TOLERANCE).solve(a, b)?;
    if report.converged() { Ok((x, report)) } else { Err(Error::new(ErrorKind::Backend, report)) }
}

/// The seven-point stencil, and a random right-hand side.
fn system(device: &Device, side: usize) -> Result<(Matrix<'static>, Tensor)> {
    let (mut rows, mut cols, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut add = |row: usize, col: usize, value: f64| {
        rows.push(row as i32);
        cols.push(col as i32);
        values.push(value);
    };
    let points = side.pow(3);
    for point in 0..points {
        add(point, point, 6.0);
        for stride in [1, side, side * side].into_iter().filter(|stride| point / stride % side > 0) {
            add(point, point - stride, -1.0);
            add(point - stride, point, -1.0);
        }
    }
    let a = Matrix::coo([points; 2], rows, cols, values)?.to_csr()?.to_device(device)?;
    Ok((a, Random::new(device).uniform(DType::F64, &[points], 1.0)?))
}

//! faer in the sparse suite.

#[path = "../../../src/request.rs"]
mod request;
#[expect(dead_code, reason = "shared with Polykern's contestant, which uses all of it")]
#[path = "../../../src/timing.rs"]
mod timing;

use std::fs;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use bytemuck::Pod;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::matrix_free::conjugate_gradient::{CgParams, conjugate_gradient, conjugate_gradient_scratch};
use faer::sparse::linalg::matmul::{sparse_dense_matmul, sparse_sparse_matmul};
use faer::sparse::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::sparse::{SparseRowMat, SymbolicSparseRowMat, Triplet};
use faer::{Accum, Col, Conj, Mat, Par};
use serde_json::json;

use request::Request;
use timing::Stopwatch;

type Csr = SparseRowMat<u32, f64>;

fn main() -> Result<()> {
    request::serve(|request| run(request).map(|()| json!({})))
}

fn run(request: &Request) -> Result<()> {
    let par = Par::rayon(request.get("threads")?);
    match request.text("op")? {
        "product" => product(request, par),
        "lower_solve" => lower_solve(request, par),
        "square" => square(request, par),
        "compress" => compress(request),
        "solve" if (request.text("method")?, request.text("preconditioner")?) == ("cg", "jacobi") => {
            jacobi_cg(request, par)
        }
        op => bail!("no such {op}"),
    }
}

fn product(request: &Request, par: Par) -> Result<()> {
    let (a, width) = (load_csr(request)?, request.get("width")?);
    let x = load_dense("x", a.ncols(), width)?;
    let call = |y: &mut Mat<f64>| {
        sparse_dense_matmul(y.as_mut(), Accum::Replace, a.as_ref(), x.as_ref(), 1.0, par);
        Ok(())
    };
    contest(request, Mat::zeros(a.nrows(), width), call, save_dense)
}

fn lower_solve(request: &Request, par: Par) -> Result<()> {
    let lower = load_csr(request)?.to_col_major()?;
    let x = load_dense("x", lower.nrows(), 1)?;
    let call = |y: &mut Mat<f64>| {
        y.copy_from(&x);
        solve_lower_triangular_in_place(lower.as_ref(), Conj::No, y.as_mut(), par);
        Ok(())
    };
    contest(request, x.clone(), call, save_dense)
}

/// faer multiplies by columns, and the columns of the transpose are our rows.
fn square(request: &Request, par: Par) -> Result<()> {
    let a = load_csr(request)?;
    let call = |square: &mut Csr| {
        *square = sparse_sparse_matmul(a.transpose(), a.transpose(), 1.0, par)?.into_transpose();
        Ok(())
    };
    contest(request, Csr::try_new_from_triplets(0, 0, &[])?, call, save_csr)
}

fn compress(request: &Request) -> Result<()> {
    let [height, width] = request.sizes(["rows", "columns"])?;
    let positions = load::<u32>("rows")?.into_iter().zip(load("columns")?);
    let triplets = Vec::from_iter(positions.zip(load("values")?).map(|((i, j), value)| Triplet::new(i, j, value)));
    let call = |csr: &mut Csr| {
        *csr = Csr::try_new_from_triplets(height, width, &triplets)?;
        Ok(())
    };
    contest(request, Csr::try_new_from_triplets(0, 0, &[])?, call, save_csr)
}

fn jacobi_cg(request: &Request, par: Par) -> Result<()> {
    let a = load_csr(request)?;
    let b = load_dense("b", a.nrows(), 1)?;
    // Told that the first guess is zero, this version of faer leaves its residual unset.
    let settings = CgParams {
        rel_tolerance: request.get("tolerance")?,
        max_iters: request.get("iterations")?,
        ..CgParams::default()
    };
    let call = |x: &mut Mat<f64>| {
        let jacobi = Col::from_fn(a.nrows(), |row| a[(row, row)].recip()).into_diagonal();
        let mut scratch = MemBuffer::new(conjugate_gradient_scratch::<f64>(&jacobi, &a, 1, par));
        x.fill(0.0);
        conjugate_gradient(x.as_mut(), &jacobi, &a, b.as_ref(), settings, |_| (), par, MemStack::new(&mut scratch))
            .map(drop)
            .map_err(|error| anyhow!("{error:?}"))
    };
    contest(request, b.clone(), call, save_dense)
}

/// Answers the request to prepare, then each request to time.
fn contest<T>(
    request: &Request,
    mut result: T,
    call: impl Fn(&mut T) -> Result<()>,
    save: fn(&T) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    call(&mut result)?;
    let first_seconds = start.elapsed().as_secs_f64();
    save(&result)?;
    println!("{}", json!({ "first_seconds": first_seconds }));
    while let Some(stopwatch) = Stopwatch::for_next_turn(request)? {
        println!("{}", json!({ "seconds": stopwatch.median(|| call(&mut result), || Ok(()))? }));
    }
    Ok(())
}

fn load<T: Pod>(name: &str) -> Result<Vec<T>> {
    Ok(bytemuck::pod_collect_to_vec(&fs::read(name)?))
}

fn load_csr(request: &Request) -> Result<Csr> {
    let [rows, columns] = request.sizes(["rows", "columns"])?;
    let pattern = SymbolicSparseRowMat::new_checked(rows, columns, load("offsets")?, None, load("columns")?);
    Ok(Csr::new(pattern, load("values")?))
}

/// The file is a row-major pattern to repeat. faer's kernels take a column at a time, so they get columns.
fn load_dense(name: &str, rows: usize, width: usize) -> Result<Mat<f64>> {
    let pattern: Vec<f64> = load(name)?;
    Ok(Mat::from_fn(rows, width, |row, column| pattern[(row * width + column) % pattern.len()]))
}

fn save<T: Pod>(name: &str, elements: &[T]) -> Result<()> {
    Ok(fs::write(format!("result/{name}"), bytemuck::cast_slice(elements))?)
}

fn save_dense(matrix: &Mat<f64>) -> Result<()> {
    save("values", &Vec::from_iter(matrix.row_iter().flat_map(|row| row.iter().copied())))
}

fn save_csr(matrix: &Csr) -> Result<()> {
    save("offsets", matrix.row_ptr())?;
    save("columns", matrix.col_idx())?;
    save("values", matrix.val())
}

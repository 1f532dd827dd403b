//! The sparse cases, written as a user of Polykern would write them.

mod contest;

use anyhow::{Result, bail};
use polykern::solve::{Method, Preconditioner, Report, Solver};
use polykern::sparse::{Matrix, Triangle, Triangular, market};
use polykern::{Device, Tensor};
use serde_json::{Value, json};

use crate::request::Request;
use contest::{Contest, save_csr, save_dense};

pub fn run(device: &Device, request: &Request) -> Result<()> {
    let contest = Contest::new(device, request);
    match request.text("op")? {
        "product" => product(contest),
        "sampled_product" => sampled_product(contest),
        "lower_solve" => lower_solve(contest),
        "ilu0" => ilu0(contest),
        "ic0" => ic0(contest),
        "square" => square(contest),
        "compress" => compress(contest),
        "solve" => solve(contest),
        "cg_steps" => cg_steps(contest),
        "read" => read(contest),
        unknown => bail!("unknown operation {unknown}"),
    }
}

fn product(mut contest: Contest) -> Result<()> {
    let mut a = contest.load_csr()?;
    let ([rows, columns], width) = (a.shape(), contest.request.get("width")?);
    if contest.request.get("planned")? {
        a = contest.analyse(&a, || a.planned())?;
        let csr_bytes = a.nnz() * size_of::<f64>() + (a.nnz() + rows + 1) * size_of::<i32>();
        contest.reply["plan"]["bytes_over_csr"] = json!(a.plan_bytes() as f64 / csr_bytes as f64);
    }
    contest.reply["kernel"] = json!(a.explain());
    let shape = |len| if width == 1 { vec![len] } else { vec![len, width] };
    let x = contest.load("x", &shape(columns))?;
    contest.run_into(&shape(rows), |y| a.dot_into(y, &x))
}

fn sampled_product(contest: Contest) -> Result<()> {
    let a = contest.load_csr()?;
    let ([rows, columns], width) = (a.shape(), contest.request.get("width")?);
    let (left, right) = (contest.load("y", &[rows, width])?, contest.load("x", &[columns, width])?);
    contest.run(|| a.sample(&left, &right.t()), |sampled, _| save_dense(&sampled.values()))
}

fn lower_solve(mut contest: Contest) -> Result<()> {
    let a = contest.load_csr()?;
    let lower = contest.analyse(&a, || Triangular::new(&a, Triangle::Lower))?;
    contest.reply["kernel"] = json!(lower.explain());
    let x = contest.load("x", &[a.shape()[0]])?;
    contest.run_into(x.shape(), |y| lower.solve_into(y, &x))
}

/// As in the peers, what is timed ends with the factors. Analysing them for solves is part of a whole solve.
fn ilu0(contest: Contest) -> Result<()> {
    let a = contest.load_csr()?;
    let x = contest.load("x", &[a.shape()[0]])?;
    contest.run(|| a.ilu0_factors(), |lu, _| save_applied(&x, (lu, Triangle::UnitLower), lu))
}

fn ic0(contest: Contest) -> Result<()> {
    let a = contest.load_csr()?;
    let x = contest.load("x", &[a.shape()[0]])?;
    contest.run(|| a.ic0_factor(), |(l, _shift), _| save_applied(&x, (l, Triangle::Lower), &l.t()))
}

fn save_applied(x: &Tensor, (lower, triangle): (&Matrix, Triangle), upper: &Matrix) -> Result<()> {
    let between = Triangular::new(lower, triangle)?.solve(x)?;
    let applied = Triangular::new(upper, Triangle::Upper)?.solve(&between)?;
    save_dense(&applied)
}

fn square(contest: Contest) -> Result<()> {
    let a = contest.load_csr()?;
    contest.run(|| a.matmul(&a), |square, _| save_csr(square))
}

/// Checking the arrays is timed too.
fn compress(contest: Contest) -> Result<()> {
    let (shape, entries) = (contest.shape()?, contest.request.get("entries")?);
    let (rows, columns) = (contest.load_indices("rows", entries)?, contest.load_indices("columns", entries)?);
    let values = contest.load("values", &[entries])?;
    contest.run(|| Matrix::coo(shape, &rows, &columns, &values)?.to_csr(), |csr, _| save_csr(csr))
}

fn solve(contest: Contest) -> Result<()> {
    let request = contest.request;
    let method = match request.text("method")? {
        "cg" => Method::Cg,
        "bicgstab" => Method::BiCgStab,
        "gmres" => Method::Gmres { restart: request.get("restart")? },
        unknown => bail!("unknown method {unknown}"),
    };
    let preconditioner = match request.text("preconditioner")? {
        "jacobi" => Preconditioner::Jacobi,
        "ic0" => Preconditioner::Ic0,
        "ilu0" => Preconditioner::Ilu0,
        unknown => bail!("unknown preconditioner {unknown}"),
    };
    let solver = Solver::new().method(method).preconditioner(preconditioner);
    let solver = solver.tolerance(request.get("tolerance")?).max_iterations(request.get("iterations")?);
    let a = contest.load_csr()?;
    let b = contest.load("b", &[a.shape()[0]])?;
    contest.run(|| solver.solve(&a, &b), save_solution)
}

fn cg_steps(contest: Contest) -> Result<()> {
    let solver = Solver::new().method(Method::Cg).tolerance(0.0).max_iterations(contest.request.get("iterations")?);
    let a = contest.load_csr()?.planned()?;
    let x = contest.load("x", &[a.shape()[0]])?;
    contest.run(|| solver.solve_operator(&a, &x), save_solution)
}

fn read(contest: Contest) -> Result<()> {
    let file = contest.request.text("file")?;
    contest.run(|| market::read(file), |matrix, _| save_csr(&matrix.to_csr()?))
}

fn save_solution((x, report): &(Tensor, Report), reply: &mut Value) -> Result<()> {
    reply["iterations"] = json!(report.iterations);
    reply["kernel"] = json!(report.to_string());
    save_dense(x)
}

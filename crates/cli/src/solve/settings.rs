//! The options that set the solver up.

use polykern::solve::{Method, Preconditioner, Solver};

#[derive(clap::Args)]
pub struct Settings {
    /// The Krylov method.
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    method: MethodName,
    /// The preconditioner.
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    precond: PreconditionerName,
    /// The relative residual to reach, |b - A x| / |b|.
    #[arg(long, default_value = "1e-8", value_parser = tolerance, allow_hyphen_values = true)]
    pub tol: f64,
    /// The most iterations [default: ten for each row and method, from 1,000 to 100,000].
    #[arg(long, value_name = "N")]
    max_iterations: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodName {
    Auto,
    Cg,
    Bicgstab,
    Gmres,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PreconditionerName {
    Auto,
    None,
    Jacobi,
    Ic0,
    Ilu0,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&tolerance| 0.0 < tolerance && tolerance < 1.0).ok_or("expected a number between 0 and 1")
}

impl Settings {
    pub fn solver<'a>(&self) -> Solver<'a> {
        let solver = Solver::new().tolerance(self.tol);
        let solver = self.max_iterations.map_or(solver, |count| solver.max_iterations(count));
        let solver = match self.method {
            MethodName::Auto => solver,
            MethodName::Cg => solver.method(Method::Cg),
            MethodName::Bicgstab => solver.method(Method::BiCgStab),
            MethodName::Gmres => solver.method(Method::GMRES),
        };
        match self.precond {
            PreconditionerName::Auto => solver,
            PreconditionerName::None => solver.preconditioner(Preconditioner::None),
            PreconditionerName::Jacobi => solver.preconditioner(Preconditioner::Jacobi),
            PreconditionerName::Ic0 => solver.preconditioner(Preconditioner::Ic0),
            PreconditionerName::Ilu0 => solver.preconditioner(Preconditioner::Ilu0),
        }
    }
}

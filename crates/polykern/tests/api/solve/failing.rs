//! Systems that cannot be solved, and solves that must not claim to have.

use polykern::DType::*;
use polykern::ErrorKind::{self, Argument, Shape, Singular, Type};
use polykern::solve::{Method, Preconditioner, Solver, Stop};
use polykern::{Complex64, Device, Error, Result, Stream, TensorRef, View};

use super::{METHODS, PRECONDITIONERS, System, default_tolerance};
use crate::support::plain::{FIELDS, Plain};
use crate::support::{assert_fails, mock, on_each_device, on_each_kind_of_device};

fn solvers() -> impl Iterator<Item = Solver<'static>> {
    METHODS
        .map(|method| Solver::new().method(method).preconditioner(Preconditioner::None))
        .into_iter()
        .chain([Solver::new()])
}

#[test]
fn a_tolerance_below_the_precision_ends_soon_and_is_not_claimed() -> Result<()> {
    on_each_kind_of_device(|device| {
        for (dtype, tolerance) in [(F32, 1e-12), (C64, 0.0)] {
            for solver in solvers() {
                let report =
                    System::positive_definite(dtype).solve(device, solver.tolerance(tolerance).max_iterations(9000))?;
                assert!(!report.converged() && report.iterations < 9000, "{report}");
                assert!(report.residual < default_tolerance(dtype), "{report}");
            }
        }
        Ok(())
    })
}

#[test]
fn an_inconsistent_system_is_never_solved() -> Result<()> {
    on_each_kind_of_device(|device| {
        // Every column adds up to zero, and `b` does not.
        let a = Plain::grid([1, 8], |i, j| {
            if i != j {
                -1.0
            } else if i % 7 == 0 {
                1.0
            } else {
                2.0
            }
        });
        for dtype in [F32, C64] {
            let mut system = System::new(a.clone(), dtype);
            system.b = Vec::from_iter((0..8).map(|i| Complex64::from(f64::from(i))));
            for solver in solvers() {
                let report = system.solve(device, solver)?;
                assert!(!report.converged() && report.residual <= 1.0, "{report}");
            }
        }
        Ok(())
    })
}

#[test]
fn cg_says_when_the_matrix_is_not_positive_definite() -> Result<()> {
    on_each_kind_of_device(|device| {
        let system = System::new(Plain::grid([4, 5], |i, j| if i == j { 1.25 } else { -1.0 }), F64);
        let report = system.solve(device, Solver::new().method(Method::Cg).preconditioner(Preconditioner::None))?;
        assert_eq!(report.stop, Stop::Indefinite);
        Ok(())
    })
}

/// Their estimates drift far from the true residual on such matrices.
#[test]
fn no_method_claims_more_than_the_true_residual_allows() -> Result<()> {
    let (cpu, mut outcomes) = (Device::cpu()?, [0, 0]);
    for (seed, dtype) in (0..24).zip(FIELDS.into_iter().cycle()) {
        let graded = Plain::new([12, 12], (0..12).map(|i| ([i, i], 0.125f64.powi((i * (seed as usize % 3)) as i32))));
        let random = Plain::seeded(seed, dtype, [12, 12], 3).filter(|[i, j], _| i != j);
        let system = System::new(random.plus(&graded), dtype);
        for (method, choice) in METHODS.into_iter().flat_map(|method| PRECONDITIONERS.map(|choice| (method, choice))) {
            match system.solve(&cpu, Solver::new().method(method).preconditioner(choice)) {
                Ok(report) => {
                    assert_eq!(report.converged(), report.residual <= default_tolerance(dtype), "{report}");
                    outcomes[usize::from(report.converged())] += 1;
                }
                Err(error) => assert_eq!(error.kind(), Singular, "{error}"),
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
    Ok(())
}

#[test]
fn an_operator_that_fails_or_gives_nan_ends_the_solve() -> Result<()> {
    let b = View::new(&[1.0, 2.0], [2])?;
    let nan = |_: &Stream, y: &mut TensorRef, _: &TensorRef| y.copy_from(&View::scalar(&f64::NAN));
    let broken = |_: &Stream, _: &mut TensorRef, _: &TensorRef| Err(Error::new(ErrorKind::Backend, "out of order"));
    for solver in solvers() {
        let (x, report) = solver.solve_operator(&nan, &b)?;
        assert!(!report.converged() && report.iterations <= 2 && report.residual == 1.0, "{report}");
        assert_eq!(x.to_vec::<f64>()?, [0.0; 2]);
        assert_fails(solver.solve_operator(&broken, &b), ErrorKind::Backend, &["out of order"]);
    }
    Ok(())
}

#[test]
fn a_plainly_singular_or_infinite_matrix_is_an_error_that_names_the_line() -> Result<()> {
    on_each_kind_of_device(|device| {
        let solve = |rows: [[f64; 2]; 2], solver| System::new(Plain::of(&rows), F64).solve(device, solver);
        assert_fails(solve([[1.0, 2.0], [0.0, 0.0]], Solver::new()), Singular, &["singular", "row 1"]);
        assert_fails(solve([[0.0, 2.0], [0.0, 1.0]], Solver::new()), Singular, &["singular", "column 0"]);
        assert_fails(solve([[1.0, 0.0], [f64::INFINITY, 1.0]], Solver::new()), Argument, &["row 1", "infinity"]);
        for choice in &PRECONDITIONERS[1..] {
            assert_fails(solve([[0.0, 1.0], [1.0, 1.0]], Solver::new().preconditioner(*choice)), Singular, &["row 0"]);
        }
        Ok(())
    })
}

#[test]
fn operands_and_settings_that_do_not_fit_are_refused() -> Result<()> {
    on_each_device(|device| {
        let (a, solver) = (Plain::laplacian([1, 2]).csr(device, F64)?, Solver::new());
        let (b, long, nan) = (View::new(&[1.0; 2], [2])?, View::new(&[1.0; 3], [3])?, View::new(&[f64::NAN; 2], [2])?);
        assert_fails(solver.solve(&Plain::of(&[[1.0; 3]; 2]).csr(device, F64)?, &b), Shape, &["square", "2 by 3"]);
        assert_fails(solver.solve(&a, &long), Shape, &["b to have 2 elements"]);
        assert_fails(solver.solve(&a, &View::new(&[1f32; 2], [2])?), Type, &["f64", "f32"]);
        assert_fails(solver.solve(&a, &nan), Argument, &["b to be finite"]);
        assert_fails(solver.guess(&long).solve(&a, &b), Shape, &["guess"]);
        assert_fails(solver.guess(&nan).solve(&a, &b), Argument, &["guess", "not finite"]);
        assert_fails(solver.tolerance(-1.0).solve(&a, &b), Argument, &["tolerance"]);
        assert_fails(solver.method(Method::Gmres { restart: 0 }).solve(&a, &b), Argument, &["restart"]);
        assert_fails(solver.preconditioner(Preconditioner::Ilu0).solve_operator(&a, &b), Argument, &["needs a matrix"]);
        assert_fails(solver.solve(&a.to_device(&mock::open().0)?, &b), ErrorKind::Device, &["b on mock"]);
        Ok(())
    })
}

#[test]
fn a_huge_solution_whose_product_rounds_to_b_is_not_claimed() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        // The last row is the sum of the others, and the last element of `b` is not.
        let [first, second] = [0, 1].map(|_| [0; 3].map(|_| f64::from(rng.u8(1..10))));
        let dense = [first, second, [0, 1, 2].map(|col| first[col] + second[col])].concat();
        for dtype in [F32, F64] {
            let a = polykern::sparse::Matrix::from_dense(&View::new(&dense, [3, 3])?.view())?.cast(dtype)?;
            let b = polykern::cast(&View::new(&[1.0, 2.0, 4.0], [3])?.view(), dtype)?;
            let (_, report) = Solver::new().solve(&a, &b)?;
            assert!(!report.converged(), "{dense:?} in {dtype}: {report}");
        }
    }
    Ok(())
}

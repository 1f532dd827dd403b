//! Guesses, tolerances, limits and progress.

use std::cell::RefCell;
use std::ops::ControlFlow;

use polykern::DType::*;
use polykern::Result;
use polykern::solve::{Preconditioner, Solver, Stop};

use super::{METHODS, System};
use crate::support::on_each_kind_of_device;
use crate::support::plain::{numbers, tensor};

fn solvers() -> [Solver<'static>; 3] {
    METHODS.map(|method| Solver::new().method(method).preconditioner(Preconditioner::None))
}

#[test]
fn a_guess_is_started_from_and_left_as_it_is() -> Result<()> {
    on_each_kind_of_device(|device| {
        let system = System::positive_definite(F64);
        let (a, b) = (system.a.csr(device, F64)?, tensor(device, F64, &system.b, &[120])?);
        for solver in solvers() {
            let ((rough, first), (exact, whole)) = (solver.tolerance(1e-5).solve(&a, &b)?, solver.solve(&a, &b)?);
            assert!(first.converged() && (1e-8..=1e-5).contains(&first.residual), "{first}");
            let before = numbers(&rough)?;
            assert!(system.assert_converges(device, solver.guess(&rough)).iterations < whole.iterations);
            assert_eq!(numbers(&rough)?, before);

            let (x, report) = solver.guess(&exact).solve(&a, &b)?;
            assert_eq!((report.iterations, report.residual, numbers(&x)?), (0, whole.residual, numbers(&exact)?));
            let far = tensor(device, F64, &[1e12.into(); 120], &[120])?;
            system.assert_converges(device, solver.guess(&far));
        }
        Ok(())
    })
}

#[test]
fn the_limit_of_iterations_is_kept_exactly() -> Result<()> {
    on_each_kind_of_device(|device| {
        for solver in solvers().into_iter().chain([Solver::new()]) {
            for limit in [0, 1, 9] {
                let report = System::positive_definite(F64).solve(device, solver.max_iterations(limit))?;
                assert_eq!((report.stop, report.iterations), (Stop::IterationLimit, limit), "{report}");
                assert!(report.residual <= 1.0, "{report}");
            }
        }
        Ok(())
    })
}

#[test]
fn progress_sees_the_history_and_can_cancel() -> Result<()> {
    on_each_kind_of_device(|device| {
        let system = System::positive_definite(F64);
        for solver in solvers().into_iter().chain([Solver::new()]) {
            for last in [8, usize::MAX] {
                let seen = RefCell::new(Vec::new());
                let progress = |iteration, residual| {
                    seen.borrow_mut().push((iteration, residual));
                    if iteration >= last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                };
                let report = system.solve(device, solver.progress(&progress))?;
                assert_eq!(report.history, seen.into_inner());
                assert_eq!(report.history.last().unwrap().0, report.iterations);
                assert_eq!(report.stop, if last == 8 { Stop::Cancelled } else { Stop::Converged });
                assert!(report.iterations <= last && report.residual < 1.0, "{report}");
            }
        }
        Ok(())
    })
}

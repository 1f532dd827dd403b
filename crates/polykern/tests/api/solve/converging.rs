//! Systems that can be solved.

use polykern::DType::*;
use polykern::solve::{Method, Preconditioner, Solver};
use polykern::sparse::{Ilu0, Matrix};
use polykern::{Complex64, CpuOptions, Device, Expr, Operator, Result, Stream, TensorRef, ops};

use super::{METHODS, PRECONDITIONERS, System};
use crate::support::plain::{FIELDS, Plain, numbers, tensor};
use crate::support::{assert_holds, mock, on_each_device, on_each_kind_of_device, vector};

#[test]
fn every_method_converges_with_every_preconditioner_and_better_ones_save_iterations() -> Result<()> {
    on_each_kind_of_device(|device| {
        for (dtype, method) in FIELDS.into_iter().flat_map(|dtype| METHODS.map(|method| (dtype, method))) {
            let (system, solver) = (System::positive_definite(dtype), Solver::new().method(method));
            let reports = PRECONDITIONERS.map(|choice| system.assert_converges(device, solver.preconditioner(choice)));
            assert!(reports.iter().all(|report| report.method == method && report.notes.is_empty()), "{reports:?}");
            assert_eq!(reports.each_ref().map(|report| report.preconditioner), ["none", "jacobi", "ic0", "ilu0"]);
            let [none, jacobi, ic, ilu] = reports.map(|report| report.iterations);
            assert!(none > jacobi && jacobi > ic.max(ilu), "{method} in {dtype}: {none}, {jacobi}, {ic}, {ilu}");
        }
        Ok(())
    })
}

#[test]
fn unsymmetric_systems_are_solved_by_the_methods_for_them() -> Result<()> {
    on_each_kind_of_device(|device| {
        for system in FIELDS.map(System::unsymmetric) {
            for method in [Method::BiCgStab, Method::GMRES, Method::Gmres { restart: 4 }] {
                for choice in [Preconditioner::None, Preconditioner::Jacobi, Preconditioner::Ilu0] {
                    system.assert_converges(device, Solver::new().method(method).preconditioner(choice));
                }
            }
        }
        Ok(())
    })
}

#[test]
fn the_defaults_suit_the_matrix() -> Result<()> {
    on_each_device(|device| {
        for dtype in FIELDS {
            let report = System::positive_definite(dtype).assert_converges(device, Solver::new());
            assert_eq!((report.method, report.preconditioner), (Method::Cg, "ic0"));
            let report = System::unsymmetric(dtype).assert_converges(device, Solver::new());
            assert_eq!((report.method, report.preconditioner), (Method::BiCgStab, "ilu0"));
        }
        Ok(())
    })
}

#[test]
fn a_matrix_in_any_form_is_solved() -> Result<()> {
    on_each_kind_of_device(|device| {
        let system = System::unsymmetric(F64);
        let reversed = tensor(device, F64, &Vec::from_iter(system.b.iter().rev().copied()), &[120])?;
        for a in system.a.forms(device, F64)? {
            let (x, report) = Solver::new().solve(&a, &reversed.step_by(0, -1)?)?;
            assert!(report.converged(), "{a:?}: {report}");
            system.assert_truthful(&x, &report);
        }
        Ok(())
    })
}

/// In exact arithmetic each of these methods ends after as many iterations as there are different eigenvalues.
#[test]
fn three_eigenvalues_take_three_iterations() -> Result<()> {
    on_each_device(|device| {
        let system = System::new(Plain::new([30, 30], (0..30).map(|i| ([i, i], (1 + i % 3) as f64))), C64);
        for solver in METHODS.map(|method| Solver::new().method(method)) {
            assert_eq!(system.assert_converges(device, solver.preconditioner(Preconditioner::None)).iterations, 3);
            for exact in &PRECONDITIONERS[1..] {
                assert_eq!(system.assert_converges(device, solver.preconditioner(*exact)).iterations, 1);
            }
        }
        Ok(())
    })
}

#[test]
fn a_zero_or_empty_right_hand_side_gives_zero_whatever_the_guess() -> Result<()> {
    on_each_kind_of_device(|device| {
        for n in [0, 3] {
            let (a, guess) = (Plain::laplacian([n, 1]).csr(device, F64)?, vector(device, &vec![5.0; n])?);
            for solver in METHODS.map(|method| Solver::new().method(method)).into_iter().chain([Solver::new()]) {
                let (x, report) = solver.guess(&guess).solve(&a, &device.zeros(F64, [n])?)?;
                assert_holds(&x, &[n], &vec![0.0; n]);
                assert_eq!((report.converged(), report.iterations, report.residual), (true, 0, 0.0));
            }
        }
        Ok(())
    })
}

#[test]
fn the_size_of_b_changes_nothing_even_where_its_square_is_out_of_range() -> Result<()> {
    on_each_device(|device| {
        for (dtype, method) in FIELDS.into_iter().flat_map(|dtype| METHODS.map(|method| (dtype, method))) {
            let solver = Solver::new().method(method).preconditioner(Preconditioner::Ilu0);
            let usual = System::positive_definite(dtype).assert_converges(device, solver).iterations;
            for exponent in if dtype.real() == F32 { [-90, 100] } else { [-900, 1000] } {
                let mut system = System::positive_definite(dtype);
                system.b.iter_mut().for_each(|b| *b *= 2f64.powi(exponent));
                assert!(system.assert_converges(device, solver).iterations.abs_diff(usual) <= 1);
            }
        }
        Ok(())
    })
}

#[test]
fn the_size_of_the_matrix_does_not_matter_to_the_defaults() -> Result<()> {
    on_each_device(|device| {
        for (dtype, exponent) in [(F32, -80), (C32, 80), (F64, 700), (C64, -700)] {
            for system in [System::positive_definite(dtype), System::unsymmetric(dtype)] {
                let a = system.a.map(|_, value| value * 2f64.powi(exponent));
                System::new(a, dtype).assert_converges(device, Solver::new());
            }
        }
        Ok(())
    })
}

#[test]
fn a_shift_of_the_diagonal_is_reported() -> Result<()> {
    on_each_kind_of_device(|device| {
        let solver = Solver::new().preconditioner(Preconditioner::Ic0);
        let report = System::new(Plain::needing_a_shift(), F64).assert_converges(device, solver);
        assert!(report.method == Method::Cg && report.to_string().contains("shifted the diagonal"), "{report}");
        Ok(())
    })
}

#[test]
fn the_defaults_get_past_an_indefinite_matrix_and_a_zero_diagonal() -> Result<()> {
    on_each_kind_of_device(|device| {
        let indefinite = Plain::grid([4, 5], |i, j| if i == j { 1.25 } else { -1.0 });
        let report = System::new(indefinite, F64).assert_converges(device, Solver::new());
        assert!(report.method == Method::BiCgStab && report.to_string().contains("not positive definite"), "{report}");

        // Skew-symmetric, so that BiCGStab divides by zero at once.
        let skew = Plain::grid([1, 12], |i, j| i as f64 - j as f64).filter(|[i, j], _| i != j);
        let report = System::new(skew, F64).assert_converges(device, Solver::new());
        assert!(report.preconditioner == "none" && report.to_string().contains("row 0"), "{report}");
        Ok(())
    })
}

#[test]
fn a_singular_system_is_solved_if_it_is_consistent() -> Result<()> {
    on_each_device(|device| {
        let grid = Plain::laplacian([6, 7]);
        let sums = grid.dot(&[Complex64::ONE; 42]);
        let mut system = System::new(grid.map(|[i, j], value| if i == j { value - sums[i] } else { value }), F64);
        system.b = system.a.dot(&system.b);
        system.assert_converges(device, Solver::new());
        Ok(())
    })
}

#[test]
fn closures_and_factorisations_serve_as_operators() -> Result<()> {
    on_each_kind_of_device(|device| {
        let system = System::positive_definite(C64);
        let (a, b) = (system.a.csr(device, C64)?, tensor(device, C64, &system.b, &[120])?);
        let (diagonal, ilu) = (a.diagonal()?, Ilu0::new(&a)?);
        // It computes on the host, so it cannot be recorded.
        let multiply = |_: &Stream, y: &mut TensorRef, x: &TensorRef| {
            y.copy_from(&tensor(device, C64, &system.a.dot(&numbers(x)?), &[120])?)
        };
        let divide = |stream: &Stream, y: &mut TensorRef, x: &TensorRef| {
            ops::Map::new(Expr::input(0) / Expr::input(1)).run(stream, &mut [y], &[x, &diagonal])
        };
        for solver in METHODS.map(|method| Solver::new().method(method)) {
            let choices = [Preconditioner::None, Preconditioner::Custom(&divide), Preconditioner::Custom(&ilu)];
            let [none, scaled, factored] = choices.map(|choice| {
                let (x, report) = solver.preconditioner(choice).solve_operator(&multiply, &b).unwrap();
                system.assert_truthful(&x, &report);
                assert!(report.converged(), "{report}");
                report.iterations
            });
            assert!(none > scaled && scaled > factored, "{none}, {scaled}, {factored}");
            assert_eq!(system.assert_converges(device, solver.preconditioner(choices[1])).preconditioner, "custom");
        }
        Ok(())
    })
}

#[test]
fn a_device_that_works_in_the_background_replays_whole_iterations() -> Result<()> {
    let (device, counters) = mock::open();
    let system = System::positive_definite(F64);
    let on_cpu = system.a.csr(&Device::cpu()?, F64)?;
    let [offsets, columns] =
        [on_cpu.offsets(), on_cpu.columns()].map(|indices| device.upload(indices.unwrap()).unwrap());
    let (values, b) = (system.a.values(&device, F64)?, tensor(&device, F64, &system.b, &[120])?);
    let (x, report) = Solver::new().solve(&Matrix::csr([120; 2], &offsets, &columns, &values)?, &b)?;
    system.assert_truthful(&x, &report);
    assert!(report.converged() && report.history.len() < report.iterations / 4, "{report:?}");
    assert_eq!(counters.graph_launches.get(), report.iterations);
    Ok(())
}

#[test]
fn the_solution_has_the_same_bits_at_any_number_of_threads() -> Result<()> {
    let system = System::new(Plain::grid([12, 3000], |i, j| if i == j { 5.0 + (i % 7) as f64 } else { -1.0 }), F64);
    for (method, choice) in METHODS.into_iter().zip([Preconditioner::Ic0, Preconditioner::Ilu0, Preconditioner::Jacobi])
    {
        let solve = |threads| {
            let cpu = Device::cpu_with(CpuOptions { threads: Some(threads), isa: None })?;
            let (a, b) = (system.a.csr(&cpu, F64)?, tensor(&cpu, F64, &system.b, &[system.b.len()])?);
            Solver::new().method(method).preconditioner(choice).solve(&a, &b)?.0.to_vec::<f64>()
        };
        assert!(solve(1)? == solve(3)?, "{method}");
    }
    Ok(())
}

#[test]
fn the_defaults_solve_an_indefinite_grid_with_a_positive_diagonal() -> Result<()> {
    let a = Plain::grid([40, 40], |i, j| Complex64::from(if i == j { 3.0 } else { -1.0 }));
    System::new(a, F64).assert_converges(&Device::cpu()?, Solver::new());
    Ok(())
}

#[test]
fn cg_that_is_cut_short_while_its_residual_rises_keeps_its_work() -> Result<()> {
    let a = Plain::grid([100, 100], |i, j| Complex64::from(if i == j { 4.0 } else { -1.0 }));
    let system = System { b: vec![1.0.into(); 10_000], a, dtype: F64 };
    let solver = Solver::new().method(Method::Cg).preconditioner(Preconditioner::None).max_iterations(10);
    let report = system.solve(&Device::cpu()?, solver)?;
    assert!(report.residual > 1.0, "{report}");
    Ok(())
}

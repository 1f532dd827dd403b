//! The storage that the CPU chooses, and new values for it.

use std::io::Write;
use std::path::Path;

use fastrand::Rng;
use polykern::DType::*;
use polykern::sparse::{Matrix, Triangle, Triangular, market};
use polykern::{Complex64, CpuOptions, Device, Result};

use super::everywhere;
use crate::support::plain::{Plain, numbers, seeded_numbers, tensor};

/// Eighths that depend on the whole of `key`.
fn hashed(key: [usize; 2]) -> f64 {
    f64::from(Rng::with_seed((key[0] as u64) << 32 | key[1] as u64).i8(1..=16)) / 8.0
}

fn varied(plain: &Plain) -> Plain {
    plain.map(|at, _| hashed(at))
}

fn symmetric(plain: &Plain) -> Plain {
    plain.map(|[i, j], _| hashed([i.min(j), i.max(j)]))
}

/// Ones: up to 15 in each row, within `reach` columns after the diagonal.
fn scattered([m, n]: [usize; 2], reach: usize) -> Plain {
    let mut rng = Rng::with_seed(1);
    let row = |i: usize| Vec::from_iter((0..rng.usize(5..16)).map(|_| ([i, (i + rng.usize(..reach)) % n], 1.0)));
    Plain::new([m, n], (0..m).flat_map(row)).map(|_, _| 1.0)
}

/// Ones in full blocks, on a symmetric pattern.
fn blocks(nodes: usize, size: usize) -> Plain {
    let graph = scattered([nodes; 2], 100);
    let block = |([i, j], _): ([usize; 2], _)| {
        (0..size * size).map(move |at| ([i * size + at / size, j * size + at % size], 1.0))
    };
    Plain::new([nodes * size; 2], graph.plus(&graph.t()).iter().flat_map(block))
}

#[track_caller]
fn assert_multiplies_as(matrix: &Matrix<'_>, plain: &Plain) -> Result<()> {
    let x = seeded_numbers(2, matrix.dtype(), plain.shape[1]);
    let y = matrix.dot(&tensor(matrix.device(), matrix.dtype(), &x, &[x.len()])?)?;
    assert!(numbers(&y)? == plain.dot(&x), "{matrix:?}: {}", matrix.explain());
    Ok(())
}

#[test]
fn the_plan_names_the_storage_that_suits_and_stays_small() -> Result<()> {
    let (grid, near) = (Plain::laplacian([170, 170]), scattered([3000; 2], 500));
    let expectations = [
        (grid.clone(), "shared diagonals with constant coefficients:"),
        (symmetric(&grid), "shared diagonals, symmetric and half stored:"),
        (varied(&grid), "shared diagonals:"),
        (varied(&blocks(300, 2)), "dense 2x2 blocks:"),
        (symmetric(&blocks(900, 3)), "dense 3x3 blocks, symmetric and half stored:"),
        (varied(&blocks(100, 6)), "dense 6x6 blocks:"),
        (varied(&near), "sliced rows with 16-bit offsets:"),
        (near, "sliced rows with 16-bit offsets and one value:"),
        (varied(&scattered([3000, 120_000], 120_000)), "sliced rows with 32-bit offsets:"),
        (varied(&scattered([8000, 600_000], 600_000)), "column panels:"),
        (Plain::seeded(3, F64, [3, 2000], 2), "plain CSR:"),
    ];
    for (plain, storage) in expectations {
        let csr = plain.csr(&Device::cpu()?, F64)?;
        let planned = csr.planned()?;
        assert!(planned.explain().starts_with(storage), "expected {storage} got {}", planned.explain());
        assert!(4 * planned.plan_bytes() <= 5 * (12 * csr.nnz() + 4 * plain.shape[0]), "{}", planned.explain());
        assert_multiplies_as(&planned, &plain)?;
    }
    Ok(())
}

#[test]
fn without_a_plan_it_says_what_products_use() -> Result<()> {
    let csr = Plain::laplacian([4, 4]).csr(&Device::cpu()?, F64)?;
    assert_eq!((csr.explain().as_str(), csr.plan_bytes()), ("CSR as it is: there is no plan", 0));
    assert_eq!(csr.planned()?.t().explain(), "CSC as it is, column by column: there is no plan");
    assert_eq!(csr.to_coo()?.explain(), "a copy of the COO as compressed rows: there is no plan");
    Ok(())
}

#[test]
fn new_values_may_break_or_restore_what_a_plan_relied_on() -> Result<()> {
    let cpu = Device::cpu()?;
    for first in [Plain::laplacian([170, 170]), blocks(900, 3), scattered([3000; 2], 500)] {
        let middle = *first.entries.keys().filter(|[i, j]| i != j).nth(first.entries.len() / 2).unwrap();
        let nudged = |plain: &Plain| plain.map(|at, value| if at == middle { value + 0.125 } else { value });
        let mirrored = symmetric(&first);
        let mut matrix = first.csr(&cpu, F64)?.planned()?;
        let first_storage = matrix.explain();
        for next in [nudged(&first), mirrored.clone(), nudged(&mirrored), varied(&first), first] {
            matrix = matrix.with_values(next.values(&cpu, F64)?)?;
            assert_multiplies_as(&matrix, &next)?;
        }
        assert_eq!(matrix.explain(), first_storage);
    }
    Ok(())
}

#[test]
fn new_values_reach_every_form_and_the_plans_of_both_sides() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::seeded(4, dtype, [12, 18], 3);
        let turned = plain.map(|_, value| value * Complex64::I);
        for old in plain.forms(device, dtype)?.into_iter().filter(|matrix| matrix.remainder().is_none()) {
            assert_multiplies_as(&old, &plain)?;
            for old in [old.planned()?.t().planned()?.t(), old] {
                let factor = tensor(device, C64, &[Complex64::I], &[])?;
                let new = old.with_values(polykern::mul(&old.values(), &factor)?)?;
                assert_eq!(new.explain().contains("no plan"), old.explain().contains("no plan"));
                assert_multiplies_as(&new, &turned)?;
                assert_multiplies_as(&new.t(), &turned.t())?;
                assert_multiplies_as(&old, &plain)?;
            }
        }
        Ok(())
    })
}

#[test]
fn a_large_stencil_is_solved_in_a_pipeline_and_separate_parts_side_by_side() -> Result<()> {
    let cpu = Device::cpu_with(CpuOptions { threads: Some(2), isa: None })?;
    let explain =
        |plain: Plain| Ok::<_, polykern::Error>(Triangular::new(&plain.csr(&cpu, F64)?, Triangle::Lower)?.explain());
    let part = Plain::laplacian([30, 30]);
    let parts = (0..40).flat_map(|number| part.iter().map(move |(at, value)| (at.map(|i| i + 900 * number), value)));
    for (plain, schedule) in [
        (part.clone(), "one thread"),
        (Plain::laplacian([24, 6000]), "2 threads in a pipeline"),
        (Plain::new([36_000; 2], parts), "independent chunks"),
    ] {
        let explained = explain(plain)?;
        assert!(explained.contains(schedule), "expected {schedule}, got {explained}");
    }
    Ok(())
}

#[test]
fn a_plan_changes_no_value_of_a_real_matrix() -> Result<()> {
    let Ok(files) = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/matrices").read_dir() else {
        // Writing directly gets past the capture of a test's output.
        std::io::stderr().write_all(b"skipped the plans of real matrices: ../shared/matrices is absent\n").unwrap();
        return Ok(());
    };
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "gz"));
    let mut count = 0;
    for path in paths {
        let planned = market::read_csr(&path)?.planned()?;
        let (plain, dtype) = (Plain::stored_in(&planned)?, planned.dtype());
        let x = seeded_numbers(5, dtype, plain.shape[1]);
        let got = numbers(&planned.dot(&tensor(planned.device(), dtype, &x, &[x.len()])?)?)?;
        // Here and in the plan, each term is rounded a few times, and its sum once for each term.
        let (mut sizes, mut terms) = (vec![0.0; got.len()], vec![3.0; got.len()]);
        for ([i, j], value) in plain.iter() {
            (sizes[i], terms[i]) = (sizes[i] + (value * x[j]).norm(), terms[i] + 1.0);
        }
        for (i, expected) in plain.dot(&x).into_iter().enumerate() {
            let is_near = (got[i] - expected).norm() <= terms[i] * f64::EPSILON * sizes[i];
            assert!(is_near, "row {i} of {path:?}, as {}", planned.explain());
        }
        count += 1;
    }
    assert!(count > 0);
    Ok(())
}

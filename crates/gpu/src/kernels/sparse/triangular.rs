//! Triangular solves, by the stages of their [`Schedule`].

use polykern_core::backend::Address;
use polykern_core::primitive::sparse::{Analysis, TriangularSolve};
use polykern_core::{Result, error};

use super::matrix_kernel;
use super::schedule::{Schedule, Stage};
use crate::GpuDriver;
use crate::launch::{Launch, Skeleton, Step, Steps};
use crate::queue::GpuQueue;

const TRIANGULAR: &Skeleton =
    skeleton!("sparse triangular": "real.h", "formula.h", "field.h", "sparse.h", "triangular.c");
/// How much of each row of right-hand sides a group takes: one sector of memory. Any more would leave fewer groups to
/// work on a small level.
const PANEL_BYTES: usize = 32;

pub fn plan(gpu: &GpuDriver, steps: &mut Steps, solve: &TriangularSolve) -> Result<()> {
    let TriangularSolve { output, matrix, triangle, rhs, prepared } = solve;
    let known = prepared.as_ref().and_then(|prepared| Some((prepared.of::<Schedule>()?, &prepared.table)));
    let (schedule, table) = known.ok_or_else(|| error!(Unsupported, "this device has not analysed the triangle"))?;
    let columns = output.shape()[1];
    let across = columns.min(PANEL_BYTES / output.dtype().size());
    let panels = columns.div_ceil(across);

    let mut kernel = matrix_kernel(gpu, TRIANGULAR, matrix)?;
    kernel.strided("output", output).strided("rhs", rhs).pointer("table", table);
    kernel.number("lower", triangle.is_lower()).number("unit", triangle.is_unit());
    kernel.number("columns", columns).number("across", across).number("panels", panels);
    let launch = |Stage { batches, is_serial }: &Stage| {
        let (mut kernel, in_turn) = (kernel.clone(), if *is_serial { batches.len() } else { 1 });
        kernel.number("first_batch", batches.start).number("batches", batches.len()).number("in_turn", in_turn);
        kernel.finish(gpu, batches.len() / in_turn * panels, "")
    };
    let launches = schedule.stages.iter().map(launch).collect::<Result<_>>()?;
    steps.push(Stages { launches, summary: format!("{}: {}", TRIANGULAR.name, schedule.explain()) });
    Ok(())
}

/// Launches that may be too many to explain one by one.
struct Stages {
    launches: Vec<Launch>,
    summary: String,
}

impl Step for Stages {
    fn explain(&self) -> String {
        self.summary.clone()
    }

    unsafe fn run(&self, queue: &GpuQueue, slots: &[Address]) -> Result<()> {
        // SAFETY: the caller's contract.
        self.launches.iter().try_for_each(|launch| unsafe { launch.run(queue, slots) })
    }
}

//! `polykern demo`. A demo is a module with a function from a [`Stage`] to an [`Outcome`], listed in [`DEMOS`].

mod poisson;
mod transformer;

use std::fmt;

use anyhow::Result;
use polykern::ops::Reduce;
use polykern::{Ceilings, DType, Device, Expr, Operator, Reduction, TensorRef};
use serde::Serialize;

use crate::DeviceOption;
use crate::report::{DeviceSummary, Report};
use crate::speed::{self, Speed};

const DEMOS: [fn(&Stage) -> polykern::Result<Outcome>; 2] = [transformer::run, poisson::run];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// Time small problems instead of realistic ones, for a slow or emulated device.
    #[arg(long)]
    small: bool,
}

/// What every demo is given.
struct Stage {
    device: Device,
    reference: Device,
    ceilings: Option<Ceilings>,
    small: bool,
}

#[derive(Serialize)]
struct Outcome {
    title: String,
    timings: Vec<Timing>,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Timing {
    name: String,
    #[serde(flatten)]
    speed: Speed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    /// The largest difference from the reference, over the reference's largest value.
    error: f64,
    tolerance: f64,
    passed: bool,
}

impl Stage {
    /// Compares a result with `expected`, which is on the reference device.
    fn check(&self, name: String, result: &TensorRef, expected: &TensorRef, tolerance: f64) -> polykern::Result<Check> {
        let result = self.reference.upload(result)?;
        let largest = |values: Expr, inputs: &[&TensorRef]| {
            Reduce::new(Reduction::Max, ..).of(values.abs().cast(DType::F64)).call(inputs)?.item::<f64>()
        };
        let [x, y] = Expr::inputs();
        let error = largest(&x - y, &[expected, &result])? / largest(x, &[expected])?;
        Ok(Check { name, error, tolerance, passed: error <= tolerance })
    }
}

#[derive(Serialize)]
pub struct Outcomes {
    device: DeviceSummary,
    demos: Vec<Outcome>,
    passed: bool,
}

pub fn run(options: &Options) -> Result<Outcomes> {
    let (device, reference) = (options.device.open()?, Device::open("reference")?);
    let small = options.small || device == reference;
    let stage = Stage { ceilings: speed::ceilings(&device)?, device, reference, small };
    let demos = DEMOS.iter().map(|demo| demo(&stage)).collect::<polykern::Result<Vec<_>>>()?;
    let passed = demos.iter().flat_map(|demo| &demo.checks).all(|check| check.passed);
    Ok(Outcomes { device: (&stage.device).into(), demos, passed })
}

impl Report for Outcomes {
    fn passed(&self) -> bool {
        self.passed
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.device)?;
        for Outcome { title, timings, checks } in &self.demos {
            let names = timings.iter().map(|timing| &timing.name).chain(checks.iter().map(|check| &check.name));
            let width = names.map(String::len).max().unwrap_or(0);
            writeln!(f, "\n{title}")?;
            timings.iter().try_for_each(|Timing { name, speed }| writeln!(f, "  {name:width$}  {speed}"))?;
            writeln!(f, "Against the reference device, at a smaller size")?;
            for Check { name, error, tolerance, passed } in checks {
                let verdict = if *passed { "ok" } else { "WRONG" };
                writeln!(f, "  {name:width$}  {verdict}: relative error {error:.1e}, allowed {tolerance:.0e}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_or_nan_result_fails_its_check() -> polykern::Result<()> {
        let device = Device::open("reference")?;
        let stage = Stage { device: device.clone(), reference: device.clone(), ceilings: None, small: true };
        let expected = device.tensor(&[-10.0f32, 1.0], [2])?;
        for (value, passes) in [(1.05f32, true), (0.8, false), (f32::NAN, false)] {
            let result = device.tensor(&[-10.0, value], [2])?;
            assert_eq!(stage.check(String::new(), &result, &expected, 0.01)?.passed, passes);
        }
        Ok(())
    }
}

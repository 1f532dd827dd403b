//! A named case, and the ways to run it.

use std::fmt;
use std::sync::Arc;

use polykern::{Device, Result};

use crate::array::Array;
use crate::data::Data;
use crate::problem::Problem;
use crate::{Failure, judge};

type Build = dyn Fn(&mut Data) -> Result<Problem> + Send + Sync;

/// One call with fixed data. It holds no data itself until it is run.
#[derive(Clone)]
pub struct Case {
    name: String,
    heavy: bool,
    build: Arc<Build>,
}

impl Case {
    pub(crate) fn new(
        name: impl ToString,
        build: impl Fn(&mut Data) -> Result<Problem> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.to_string(), heavy: false, build: Arc::new(build) }
    }

    pub(crate) fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }

    pub(crate) fn suffixed(self, suffix: impl fmt::Display) -> Self {
        Self { name: format!("{}/{suffix}", self.name), ..self }
    }

    /// The family, then types, layouts, sizes and settings, as in `matmul/bf16/packed/7x65x33` (m, n, k).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first part of the name.
    pub fn family(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether it is too slow for an emulator: its dense operands hold over 24 MiB, or its sparse ones are large.
    pub fn is_heavy(&self) -> bool {
        self.heavy
    }

    /// Runs on `device` and on the reference, and compares.
    pub fn check(&self, device: &Device) -> Result<(), Failure> {
        self.prepare()?.check(device).map(drop)
    }

    /// Makes the data and runs the reference, once for any number of devices.
    pub fn prepare(&self) -> Result<Trial, Failure> {
        let problem = (self.build)(&mut Data::named(&self.name))?;
        Ok(Trial { expected: problem.solve()?, problem })
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A case with its data and the reference's results.
pub struct Trial {
    problem: Problem,
    expected: Vec<Array>,
}

impl Trial {
    /// Runs on `device`, compares with the reference, and returns what the device gave.
    pub fn check(&self, device: &Device) -> Result<Bits, Failure> {
        let outputs = self.problem.run(device)?;
        judge::compare(&self.problem.expectation, &outputs, &self.expected)?;
        Ok(Bits::of(&outputs))
    }

    /// Runs on `device`, and returns what it gave without comparing. Errors and stray writes still fail.
    pub fn bits(&self, device: &Device) -> Result<Bits, Failure> {
        Ok(Bits::of(&self.problem.run(device)?))
    }
}

/// The bytes of a case's outputs, one after another and each in row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bits(pub Vec<u8>);

impl Bits {
    fn of(outputs: &[Array]) -> Self {
        Self(Vec::from_iter(outputs.iter().map(Array::bytes)).concat())
    }
}

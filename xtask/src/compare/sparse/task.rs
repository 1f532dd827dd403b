//! One sparse case in a contest: its input files, and the check of what each contestant writes back.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::case::{Case, Operation};
use super::check::Expectation;
use super::matrices::{CSR_FILES, Csr, Store, arrays};
use crate::compare::contest::{Contest, Task};
use crate::compare::contestant::Prepared;
use crate::compare::dense::case::DType;
use crate::compare::dense::inputs::Pattern;
use crate::compare::dense::work::{CACHE_BYTES, Ceilings};
use crate::compare::entrant::Entrant;
use crate::compare::random::Random;
use crate::compare::results::Results;
use crate::compare::words::words;
use crate::record::{Ceiling, Record};

/// Times `case` beside `peers`, and adds its record to `results`.
pub fn run(
    case: &Case,
    store: &Store,
    contest: &mut Contest,
    peers: &[Entrant],
    ceilings: Option<Ceilings>,
    results: &mut Results,
) -> Result<()> {
    contest.run(case.blank_record(), results, |contest, record| {
        let task = Loaded::new(case, store, contest)?;
        let record = contest.measure(record, &task, peers)?;
        let least = ceilings.and_then(|ceilings| task.least_seconds(&record, &ceilings));
        Ok(record.bounded_by(least))
    })
}

pub struct Loaded<'a> {
    case: &'a Case,
    matrix: Csr,
    expectation: Expectation,
    /// The links and files that are the inputs. They are removed with the task.
    inputs: Vec<PathBuf>,
    result: PathBuf,
}

impl<'a> Loaded<'a> {
    pub fn new(case: &'a Case, store: &Store, contest: &Contest) -> Result<Self> {
        let mut random = Random::new(contest.options.seed, &case.name());
        let stored = store.folder_of(case.source)?;
        let whole = Csr::load(&stored)?;
        let matrix = if case.operation == Operation::LowerSolve { whole.lower() } else { whole };
        let patterns = [(); 2].map(|()| Pattern::normal(&mut random, DType::F64, 1.0));
        let expectation = Expectation::new(case, &matrix, &patterns);
        let folder = contest.folder();
        let mut task = Self { case, matrix, expectation, inputs: Vec::new(), result: folder.join("result") };

        fs::create_dir_all(&task.result)?;
        patterns.iter().zip(["x", "y"]).try_for_each(|(pattern, name)| pattern.write(&folder.join(name)))?;
        task.write_matrix(&stored, store, folder, &mut random)?;
        Ok(task)
    }

    fn write_matrix(&mut self, stored: &Path, store: &Store, folder: &Path, random: &mut Random) -> Result<()> {
        self.inputs = Vec::from_iter(CSR_FILES.iter().chain(&["rows", "b"]).map(|name| folder.join(name)));
        if let Expectation::Solution { b, .. } = &self.expectation {
            arrays::write(&folder.join("b"), b)?;
        }
        match self.case.operation {
            Operation::LowerSolve => self.matrix.save(folder),
            Operation::Compress => self.matrix.save_shuffled(folder, random),
            Operation::Read { file } => {
                self.inputs.push(folder.join(file));
                Ok(symlink(store.market_file(self.case.source, &self.matrix, file)?, folder.join(file))?)
            }
            _ => Ok(CSR_FILES.iter().try_for_each(|name| symlink(stored.join(name), folder.join(name)))?),
        }
    }

    pub fn entries(&self) -> usize {
        self.matrix.entries()
    }

    /// The time to move the dense operands and the matrix as our plan holds it, unless the cache could hold them all.
    fn least_seconds(&self, record: &Record, ceilings: &Ceilings) -> Option<(Ceiling, f64)> {
        let held = record.plan.and_then(|plan| plan.bytes_over_csr).unwrap_or(1.0) * self.matrix.bytes() as f64;
        let dense = (self.matrix.rows() + self.matrix.width) * self.case.width() * size_of::<f64>();
        let bytes = held + dense as f64;
        let bandwidth = ceilings.read_bandwidth.max(ceilings.copy_bandwidth);
        (self.case.streams_its_matrix() && bytes >= CACHE_BYTES as f64).then_some((Ceiling::Memory, bytes / bandwidth))
    }
}

impl Task for Loaded<'_> {
    fn fields(&self) -> String {
        let Case { operation, source, .. } = self.case;
        let (rows, columns, entries) = (self.matrix.rows(), self.matrix.width, self.entries());
        let (symmetric, block) = (source.is_symmetric(&self.matrix), source.block());
        format!(
            "suite=sparse {} rows={rows} columns={columns} entries={entries} symmetric={symmetric} block={block} \
             copies=1 host_time=false probes=",
            words(operation)
        )
    }

    fn verify(&self, entrant: Entrant, _: &Prepared) -> Result<()> {
        let verdict = self.expectation.verify(&self.matrix, &self.result, entrant);
        // The next contestant must not pass on this one's result.
        fs::remove_dir_all(&self.result)?;
        fs::create_dir(&self.result)?;
        verdict.context("wrong result")
    }
}

/// A link that stayed would let a later case write into the store.
impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        for input in &self.inputs {
            fs::remove_file(input).ok();
        }
    }
}

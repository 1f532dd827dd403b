//! What a sparse case is. An operation's serialised fields are words of the request that every contestant receives.

use serde::Serialize;

use super::matrices::Source;
use crate::compare::dense::case::Family;
use crate::compare::words::word;
use crate::record::Record;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Cg,
    Bicgstab,
    Gmres,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Preconditioner {
    Jacobi,
    Ic0,
    Ilu0,
}

/// The matrix A is the files `offsets`, `columns` and `values`, with 32-bit indices, f64 values and sorted rows. The
/// files `x` and `y` are patterns to repeat. A result goes in the folder `result`: a CSR matrix as the same three
/// files, and a dense one as `values`.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "op")]
pub enum Operation {
    /// A times `x`, which has `width` columns and is stored by rows. Only if `planned` may A be analysed beforehand.
    Product { width: usize, planned: bool },
    /// `y` times the transpose of `x`, which both have `width` columns, at the entries of A. The result is the values.
    SampledProduct { width: usize },
    /// The solution for `x`. The files hold only the lower triangle, which may be analysed beforehand.
    LowerSolve,
    /// The factors, from nothing but A. The result is what solving with them makes of `x`, which is not timed.
    Ilu0,
    /// The same for a positive definite matrix.
    Ic0,
    /// A times A, with sorted rows.
    Square,
    /// A with sorted rows, from entries in random order: the file `rows` takes the place of `offsets`.
    Compress,
    /// The solution for the file `b`, from zero, in at most `iterations` steps. All set-up is timed.
    Solve { method: Method, preconditioner: Preconditioner, tolerance: f64, iterations: usize, restart: usize },
    /// Where so many steps of CG for `x` lead, from zero and with no preconditioner. A may be analysed beforehand.
    CgSteps { iterations: usize },
    /// Reads a Matrix Market file into memory, in any sparse format. Converting that to CSR is not timed.
    Read { file: &'static str },
}

#[derive(Clone, Copy)]
pub struct Case {
    pub family: Family,
    pub operation: Operation,
    pub source: Source,
    /// A case with this is compared with itself on a smaller matrix, rather than with peers.
    pub smaller: Option<Source>,
}

impl Case {
    pub fn new(family: Family, operation: Operation, source: Source) -> Self {
        Self { family, operation, source, smaller: None }
    }

    pub fn name(&self) -> String {
        let detail = match self.operation {
            Operation::Product { width: width @ 2.., .. } | Operation::SampledProduct { width } => {
                format!("by{width}-")
            }
            Operation::CgSteps { iterations } => format!("steps{iterations}-"),
            Operation::Solve { method, preconditioner, .. } => format!("{}-{}-", word(preconditioner), word(method)),
            Operation::Read { file } => if file.ends_with(".gz") { "gzip-" } else { "plain-" }.to_owned(),
            _ => String::new(),
        };
        format!("{}/{detail}{}", self.family.name, self.source)
    }

    pub fn blank_record(&self) -> Record {
        Record::new(self.name(), self.family.name, self.family.target)
    }

    /// The columns of `x`.
    pub fn width(&self) -> usize {
        match self.operation {
            Operation::Product { width, .. } | Operation::SampledProduct { width } => width,
            _ => 1,
        }
    }

    /// Whether a call is one pass over a large matrix, so that the speed of memory bounds it.
    pub fn streams_its_matrix(&self) -> bool {
        matches!(self.operation, Operation::Product { .. } | Operation::SampledProduct { .. } | Operation::LowerSolve)
            && !matches!(self.source, Source::File(_))
            && self.smaller.is_none()
    }
}

//! Looking at a matrix: refusing one that is plainly singular, and choosing methods and preconditioners.

use polykern_core::{Complex64, ErrorKind, Result, ensure, error};

use super::restarts::Solution;
use super::space::{Inverse, read_all};
use super::{Method, Preconditioner, Solver};
use crate::sparse::{Ic0, Ilu0, Matrix};
use crate::{Expr, Tensor};

/// A method, and the preconditioners of which it gets the first that can be made.
pub struct Attempt<'a> {
    pub method: Method,
    pub preconditioners: Vec<Preconditioner<'a>>,
}

/// Refuses a matrix that has fewer entries than rows, before any vector is made for it.
pub fn check_enough_entries(matrix: &Matrix<'_>) -> Result<()> {
    if matrix.nnz() >= matrix.shape()[0] {
        return Ok(());
    }
    let listed = matrix.to_device(&crate::Device::cpu()?)?.to_coo()?.with_index_type(crate::DType::U64)?;
    let mut rows = listed.rows().map_or(Ok(Vec::new()), |rows| rows.to_vec::<u64>())?;
    rows.dedup();
    let empty = rows.iter().zip(0..).take_while(|&(&row, number)| row == number).count();
    Err(error!(Singular, "the matrix is singular: row {empty} is all zeros"))
}

pub struct Chooser<'m, 'a> {
    matrix: &'m Matrix<'a>,
    diagonal: Tensor,
    first_zero: Option<usize>,
    is_positive: bool,
    is_uniform: bool,
}

impl<'m, 'a> Chooser<'m, 'a> {
    pub fn new(matrix: &'m Matrix<'a>) -> Result<Self> {
        let diagonal = matrix.diagonal()?;
        let (first_zero, is_positive, is_uniform) = polykern_sparse::with_value!(diagonal.dtype(), T => {
            use polykern_sparse::Value;
            let copy = if diagonal.is_on_host() { None } else { Some(diagonal.to_vec::<T>()?) };
            let elements = copy.as_deref().map_or_else(|| diagonal.as_slice::<T>(), Ok)?;
            let is_positive = elements.iter().all(|element| element.real() > 0.0);
            let first_zero = if is_positive { None } else { elements.iter().position(|&element| element == Value::of(0.0)) };
            (first_zero, is_positive, elements.iter().all(|element| *element == elements[0] && (1e-4..1e4).contains(&element.real())))
        });
        let chooser = Self { matrix, diagonal, first_zero, is_positive, is_uniform };
        chooser.check_finite()?;
        if first_zero.is_some() {
            chooser.check_lines()?;
        }
        Ok(chooser)
    }

    /// Zero times a finite number is zero, and times any other NaN.
    fn check_finite(&self) -> Result<()> {
        let products =
            self.matrix.dot(&self.matrix.device().zeros(self.diagonal.dtype(), self.diagonal.shape())?.view())?;
        if products.is_empty() || read_all(&crate::sum(&products, 0)?)? == [Complex64::ZERO] {
            return Ok(());
        }
        let row = read_all(&products)?.iter().position(|product| product.is_nan()).unwrap_or(0);
        Err(error!(Argument, "row {row} of the matrix holds an infinity or NaN"))
    }

    fn check_lines(&self) -> Result<()> {
        let magnitudes = self.matrix.to_device(&crate::Device::cpu()?)?.map(|value| value.abs())?;
        for (line, sums) in [("row", magnitudes.row_sums()?), ("column", magnitudes.column_sums()?)] {
            if let Some(number) = read_all(&sums)?.iter().position(|&sum| sum == Complex64::ZERO) {
                return Err(error!(Singular, "the matrix is singular: {line} {number} is all zeros"));
            }
        }
        Ok(())
    }

    /// What to try, in order.
    pub fn attempts<'s>(&self, solver: &Solver<'s>) -> Result<Vec<Attempt<'s>>> {
        let methods = match solver.method {
            Some(method) => vec![method],
            None if self.is_positive && self.matrix.is_hermitian()? => {
                vec![Method::Cg, Method::BiCgStab, Method::GMRES]
            }
            None => vec![Method::BiCgStab, Method::GMRES],
        };
        let mut attempts = Vec::new();
        for &method in &methods {
            let factored = if method == Method::Cg { Preconditioner::Ic0 } else { Preconditioner::Ilu0 };
            let simple = vec![Preconditioner::Jacobi, Preconditioner::None];
            let preconditioners = match solver.preconditioner {
                Some(given) => vec![given],
                None if attempts.is_empty() && self.products_are_cheap(method) => simple.clone(),
                None => [&[factored], &simple[..]].concat(),
            };
            attempts.push(Attempt { method, preconditioners });
        }
        // An unstable factorisation can be worse than none.
        if let (None, None, Some(last)) = (solver.method, solver.preconditioner, methods.last()) {
            attempts.push(Attempt { method: *last, preconditioners: vec![Preconditioner::None] });
        }
        Ok(attempts)
    }

    /// Whether the two triangular solves of a factorisation would cost more than the iterations that they save. They do
    /// on a GPU; and in CG, where they typically save two in three, if the plan hardly has to read the matrix.
    fn products_are_cheap(&self, method: Method) -> bool {
        let (bytes, values) = (self.matrix.plan_bytes(), self.matrix.nnz() * self.matrix.dtype().size());
        self.first_zero.is_none()
            && (!self.matrix.device().info().host_memory || method == Method::Cg && (1..values / 8).contains(&bytes))
    }

    /// The first of `choices` that meets no bad pivot, with its name. If none does, that is an error, unless an earlier
    /// method has a result to show.
    pub fn first_usable<'s>(
        &self,
        choices: &[Preconditioner<'s>],
        solution: &mut Solution<'_>,
    ) -> Result<Option<(&'static str, Inverse<'s>)>>
    where
        'a: 's,
    {
        let report = &mut solution.report;
        for (number, choice) in choices.iter().enumerate() {
            match self.make(*choice, &mut report.notes) {
                Ok(inverse) => return Ok(Some((choice.name(), inverse))),
                Err(fault)
                    if fault.kind() == ErrorKind::Singular && (number + 1 < choices.len() || report.iterations > 0) =>
                {
                    let note = format!("did without {fault}");
                    if !report.notes.contains(&note) {
                        report.notes.push(note);
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    fn make<'s>(&self, choice: Preconditioner<'s>, notes: &mut Vec<String>) -> Result<Inverse<'s>>
    where
        'a: 's,
    {
        Ok(match choice {
            Preconditioner::None => Inverse::Identity,
            Preconditioner::Custom(operator) => Inverse::Borrowed(operator),
            Preconditioner::Jacobi => {
                let row = self.first_zero.unwrap_or(0);
                ensure!(self.first_zero.is_none(), Singular, "Jacobi: the pivot of row {row} is zero or missing");
                // A multiple of the identity changes no iterate, and a moderate one is not needed to keep them in
                // range.
                if self.is_uniform {
                    return Ok(Inverse::Identity);
                }
                Inverse::Scaling(crate::map(&(Expr::from(1) / Expr::input(0)), &[&self.diagonal])?.into())
            }
            Preconditioner::Ilu0 => Inverse::Owned(Box::new(Ilu0::new(self.matrix)?)),
            Preconditioner::Ic0 => {
                let factor = Ic0::new(self.matrix)?;
                if factor.shift() > 0.0 {
                    notes.push(format!(
                        "IC(0) met a pivot that was not positive, and shifted the diagonal by {} of itself",
                        factor.shift()
                    ));
                }
                Inverse::Owned(Box::new(factor))
            }
        })
    }
}

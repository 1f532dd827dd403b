//! Incomplete factorisations.

use polykern_core::primitive::sparse::{Boost, Factorization, Factorize, Keep, Triangle};
use polykern_core::{DType, Desc, Result, Scalar, ensure, error};
use polykern_sparse::Value;

use super::array::produce;
use super::create::check_scalar;
use super::rows::{Rows, as_blocks, compressed, with_csr};
use super::triangular::{check_square, check_successor};
use super::{Matrix, Triangular};
use crate::{Stream, Tensor, TensorRef};

/// A square matrix as canonical rows with square blocks.
fn factorable<'a>(name: &str, matrix: &Matrix<'a>) -> Result<Rows<'a>> {
    check_square(name, matrix)?;
    let rows = matrix.as_rows()?;
    if rows.block()[0] == rows.block()[1] { rows.canonical() } else { rows.scalar() }
}

/// The factors, or the first row with a bad pivot.
fn factorize<'a>(name: &'static str, rows: &Rows<'a>, kind: Factorization) -> Result<Result<Rows<'a>, usize>> {
    let descs = [*rows.values.desc(), Desc::scalar(DType::I64)];
    let [values, bad_row] = produce(name, &rows.device, descs, &rows.arrays(), |written, read| Factorize {
        output: as_blocks(&written[0]),
        bad_row: written[1],
        matrix: compressed(rows.shape, read),
        kind,
    })?;
    Ok(usize::try_from(bad_row.item::<i64>()?).map_or_else(|_| Ok(rows.with_values(values)), Err))
}

/// Solves with one triangle and then with another.
#[derive(Clone)]
struct Sweeps<'a>([Triangular<'a>; 2]);

impl<'a> Sweeps<'a> {
    fn new(factors: [(Rows<'a>, Triangle); 2], earlier: Option<&Sweeps<'_>>) -> Result<Self> {
        let [first, second] = factors;
        let sweep = |(rows, triangle), number: usize| Triangular::of(rows, triangle, earlier.map(|old| &old.0[number]));
        Ok(Self([sweep(first, 0)?, sweep(second, 1)?]))
    }
}

/// The methods that apply a factorisation with a field `sweeps`.
macro_rules! solving_methods {
    () => {
        /// Solves with the product of the factors, for a vector or the columns of a matrix.
        pub fn solve(&self, b: &TensorRef) -> Result<Tensor> {
            self.sweeps.0[1].solve(&self.sweeps.0[0].solve(b)?.view())
        }

        /// As [`solve`](Self::solve), on a stream of the matrix's device and into `x`.
        pub fn run(&self, stream: &Stream, x: &mut TensorRef, b: &TensorRef) -> Result<()> {
            self.sweeps.0[0].run(stream, x, Some(b))?;
            self.sweeps.0[1].run(stream, x, None)
        }
    };
}

/// ILU(0): a unit lower `L` and an upper `U` on a square matrix's own pattern, whose product equals it there.
///
/// ```
/// use polykern::View;
/// use polykern::sparse::{Ilu0, Matrix};
///
/// let a = Matrix::csr([2, 2], &[0, 2, 4], &[0, 1, 0, 1], &[2.0, 1.0, 4.0, 6.0])?;
/// let ilu = Ilu0::new(&a)?;
/// assert_eq!(ilu.factors().values().to_vec::<f64>()?, [2.0, 1.0, 2.0, 4.0]);
/// assert_eq!(ilu.solve(&View::new(&[3.0, 10.0], [2])?)?.to_vec::<f64>()?, [1.0, 1.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone)]
pub struct Ilu0<'a> {
    factors: Rows<'a>,
    boost: Option<Boost>,
    sweeps: Sweeps<'a>,
}

const ILU: &str = "ILU(0)";

impl<'a> Ilu0<'a> {
    /// Factorises, and analyses the factors for solving. A pivot that is missing, zero or not finite is an error of
    /// kind [`Singular`](crate::ErrorKind::Singular), which names the row.
    pub fn new(matrix: &Matrix<'a>) -> Result<Self> {
        Self::of(lu(&factorable(ILU, matrix)?, None)?, None, None)
    }

    /// As [`new`](Self::new), but a pivot whose magnitude is at most `tolerance` is replaced by `value`.
    pub fn boosted(matrix: &Matrix<'a>, tolerance: f64, value: impl Into<Scalar>) -> Result<Self> {
        let value = value.into();
        ensure!(tolerance >= 0.0, Argument, "{ILU}: expected a tolerance of 0 or more, got {tolerance}");
        check_scalar(ILU, "boost", value, matrix.dtype())?;
        let boost = Some(Boost { tolerance, value });
        Self::of(lu(&factorable(ILU, matrix)?, boost)?, boost, None)
    }

    /// For a matrix with the same pattern and other values. It reuses the analysis.
    pub fn updated<'b>(&self, matrix: &Matrix<'b>) -> Result<Ilu0<'b>> {
        let rows = factorable(ILU, matrix)?;
        check_successor(ILU, &self.factors, &rows)?;
        Ilu0::of(lu(&rows, self.boost)?, self.boost, Some(&self.sweeps))
    }

    fn of(factors: Rows<'a>, boost: Option<Boost>, earlier: Option<&Sweeps<'_>>) -> Result<Self> {
        let rows = factors.scalar()?;
        let sweeps = Sweeps::new([(rows.clone(), Triangle::UnitLower), (rows, Triangle::Upper)], earlier)?;
        Ok(Self { factors, boost, sweeps })
    }

    /// `L` below the diagonal and `U` on and above it, in one CSR or BSR matrix.
    pub fn factors(&self) -> Matrix<'a> {
        self.factors.clone().into_matrix()
    }

    solving_methods!();
}

fn lu<'a>(rows: &Rows<'a>, boost: Option<Boost>) -> Result<Rows<'a>> {
    factorize(ILU, rows, Factorization::Lu(boost))?.or_else(|row| {
        let stored = with_csr!(rows.scalar()?, csr => csr.get(row, row).is_some());
        let fault = if stored { "zero or not finite" } else { "missing" };
        Err(error!(Singular, "{ILU}: the pivot of row {row} is {fault}"))
    })
}

/// IC(0): a lower `L` on the pattern of a Hermitian positive definite matrix's lower triangle, which is all that it
/// reads, such that `L L^H` equals the matrix there.
///
/// Even such a matrix can meet a pivot that is not positive. Then the diagonal is enlarged until none does, and
/// [`shift`](Self::shift) says by how much.
#[derive(Clone)]
pub struct Ic0 {
    factor: Rows<'static>,
    shift: f64,
    sweeps: Sweeps<'static>,
}

const IC: &str = "IC(0)";

impl Ic0 {
    /// Factorises, and analyses the factor for solving. A diagonal element that is missing or not positive is an error
    /// of kind [`Singular`](crate::ErrorKind::Singular), which names the row.
    pub fn new(matrix: &Matrix<'_>) -> Result<Self> {
        Self::of(cholesky(matrix)?, None)
    }

    /// For a matrix with the same pattern and other values. It reuses the analysis.
    pub fn updated(&self, matrix: &Matrix<'_>) -> Result<Self> {
        let factored = cholesky(matrix)?;
        check_successor(IC, &self.factor, &factored.0)?;
        Self::of(factored, Some(&self.sweeps))
    }

    fn of((factor, shift): (Rows<'static>, f64), earlier: Option<&Sweeps<'_>>) -> Result<Self> {
        let lower = factor.scalar()?;
        let upper = lower.clone().into_matrix().h()?.as_rows()?;
        Ok(Self { factor, shift, sweeps: Sweeps::new([(lower, Triangle::Lower), (upper, Triangle::Upper)], earlier)? })
    }

    /// `L`, as CSR or BSR.
    pub fn factor(&self) -> Matrix<'static> {
        self.factor.clone().into_matrix()
    }

    /// The matrix that was factorised had its diagonal multiplied by one plus this. Mostly it is 0.
    pub fn shift(&self) -> f64 {
        self.shift
    }

    solving_methods!();
}

/// The factor and the shift that it took.
fn cholesky(matrix: &Matrix<'_>) -> Result<(Rows<'static>, f64)> {
    const FIRST_SHIFT: f64 = 1e-3;
    /// Beyond the length of its rows, a shift makes any positive definite matrix diagonally dominant.
    const MOST_DOUBLINGS: i32 = 40;
    let rows = factorable(IC, matrix)?;
    let lower = rows.filtered(IC, rows.block(), &Keep { diagonals: i64::MIN..=0, ..Keep::ALL })?;
    let mut bad_row = 0;
    for doublings in -1..MOST_DOUBLINGS {
        let shift = if doublings < 0 { 0.0 } else { FIRST_SHIFT * 2f64.powi(doublings) };
        match factorize(IC, &lower, Factorization::Cholesky { shift })? {
            Ok(factor) => return Ok((factor, shift)),
            Err(row) => bad_row = row,
        }
        if doublings < 0 {
            check_shiftable(&lower.scalar()?)?;
        }
    }
    Err(error!(
        Singular,
        "{IC}: no shift makes the pivot of row {bad_row} positive; the matrix is not positive definite"
    ))
}

/// Checks for what no shift can mend.
fn check_shiftable(lower: &Rows<'_>) -> Result<()> {
    with_csr!(lower, csr => (0..csr.rows).try_for_each(|row| {
        let is_finite = csr.values[csr.row(row)].iter().copied().all(Value::is_finite);
        let fault = match csr.get(row, row).map(Value::real) {
            None => format!("the pivot of row {row} is missing"),
            Some(_) if !is_finite => format!("row {row} is not finite"),
            Some(pivot) if pivot > 0.0 => return Ok(()),
            Some(pivot) => format!("the diagonal of row {row} is {pivot}, so the matrix is not positive definite"),
        };
        Err(error!(Singular, "{IC}: {fault}"))
    }))
}

impl<'a> Matrix<'a> {
    /// Just the factors of [`Ilu0`], with no analysis for solving.
    pub fn ilu0_factors(&self) -> Result<Self> {
        Ok(lu(&factorable(ILU, self)?, None)?.into_matrix())
    }

    /// Just the factor of [`Ic0`] and its shift, with no analysis for solving.
    pub fn ic0_factor(&self) -> Result<(Matrix<'static>, f64)> {
        cholesky(self).map(|(factor, shift)| (factor.into_matrix(), shift))
    }
}

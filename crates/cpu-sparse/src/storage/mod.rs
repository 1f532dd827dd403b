//! Choosing how to keep a matrix for products with vectors.
//!
//! Such a product is bound by the bytes that it reads, and then by its scattered loads of `x`. Each storage saves one
//! or both where a matrix has some structure, and says so if it has not. None changes a value, or lets padding meet
//! `x`.

mod blocked;
mod coefficients;
mod diagonals;
mod mirror;
mod panels;
mod pieces;
mod shapes;
mod sliced;
mod windows;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use blocked::Blocked;
use diagonals::Diagonals;
use panels::Panels;
use pieces::Pieces;
use polykern_core::Result;
use polykern_core::primitive::sparse::{Analysis, Study};
use polykern_cpu_dense::Cpu;
use polykern_simd::Isa;
use polykern_sparse::{Csr, Index};
use sliced::Sliced;

use crate::block::{Block, Rectangle};
use crate::line::Number;
use crate::product::{Operands, rows};
use crate::sharing::{all_rows, samples};

/// A matrix in another form than compressed rows. It may leave some rows to those.
trait Storage<T, I>: Send + Sync {
    /// What it is, and why it suits.
    fn describe(&self) -> String;

    fn bytes(&self) -> usize;

    /// The ranges of rows, counted in elements, that it can multiply.
    fn pieces(&self, csr: &Csr<T, I>) -> Pieces;

    /// The same storage for other values, from what it knows of the pattern.
    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, block: Rectangle) -> Result<Chosen<T, I>>;

    /// Computes one of its pieces.
    ///
    /// # Safety
    /// The instruction set is present, and the operands are the matrix that it was made from and vectors for that.
    unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>);
}

/// A product's vectors, for a kernel that does not depend on the index type.
#[derive(Clone, Copy)]
struct Vectors<'a, T> {
    x: *const T,
    y: *mut T,
    streamed: bool,
    /// Whether the operands are beyond a core's own caches, so that prefetching pays.
    is_large: bool,
    /// Computes rows that were left to the matrix as it was given.
    plain: &'a dyn Fn(Range<usize>),
}

/// # Safety
/// As for [`Storage::multiply`], and the kernel leaves only the matrix's rows to `plain`.
unsafe fn with_vectors_of<T: Number, I: Index>(isa: Isa, operands: Operands<T, I>, kernel: impl FnOnce(Vectors<T>)) {
    let (x, y) = (operands.x.row(0).cast_const(), operands.y.row(0));
    // SAFETY: the caller's contract.
    let plain = |rows| unsafe { rows::multiply(isa, operands.csr, rows, x, y) };
    let is_large = size_of_val(operands.csr.values) >= 2 * HALVED_FROM_BYTES;
    kernel(Vectors { x, y, is_large, streamed: operands.streamed, plain: &plain });
}

/// A storage, or `None` if it does not suit.
type Chosen<T, I> = Option<Box<dyn Storage<T, I>>>;

/// The analysis for products.
pub struct Plan<T, I> {
    storage: Chosen<T, I>,
    pub pieces: Pieces,
    pub description: String,
}

/// # Safety
/// As for [`analyse`](crate::analyse).
pub unsafe fn choose<T: Number, I: Index>(cpu: &Cpu, study: &Study<'_>) -> Result<Option<Arc<dyn Analysis>>> {
    // SAFETY: the caller's contract.
    let (csr, block) = (&unsafe { Csr::<T, I>::of(&study.matrix, study.slots) }, Rectangle::of(&study.matrix.values));
    let given = size_of_val(csr.values) + size_of_val(csr.indices) + size_of_val(csr.offsets);
    let storage = match study.earlier.and_then(|earlier| (earlier as &dyn Any).downcast_ref::<Plan<T, I>>()) {
        Some(Plan { storage: Some(earlier), .. }) => earlier.renewed(cpu, csr, block)?,
        // Storages keep their own positions in 32 bits.
        _ if csr.values.is_empty() || csr.values.len().max(csr.rows).max(csr.cols) > i32::MAX as usize => None,
        _ if block.len() > 1 => Blocked::find(cpu, csr, block)?,
        _ => {
            let finders = [Blocked::find_large, Diagonals::find, Blocked::find, Panels::find, Sliced::find];
            finders.into_iter().find_map(|find| find(cpu, csr, block).transpose()).transpose()?
        }
    };
    let storage = storage.filter(|storage| storage.bytes() + PLAN_OVERHEAD * csr.rows / 256 <= given + given / 4);
    let (pieces, description) = match &storage {
        Some(storage) => {
            let (bytes, entries) = (storage.bytes() as f64, csr.values.len() as f64);
            let sizes = format!("{:.1} bytes an entry against {:.1}", bytes / entries, given as f64 / entries);
            (storage.pieces(csr), format!("{}; {sizes}", storage.describe()))
        }
        None if block.len() > 1 => (Pieces::default(), "plain BSR: its blocks are compact as they are".into()),
        None => {
            (Pieces::default(), "plain CSR: its rows are too few, too long or too uneven to gain from another".into())
        }
    };
    Ok(Some(Arc::new(Plan { storage, pieces, description })))
}

/// The most that the list of pieces takes for every 256 rows.
const PLAN_OVERHEAD: usize = 24;

impl<T: Number, I: Index> Plan<T, I> {
    /// Whether a product with this many columns should go by its pieces.
    pub fn serves(&self, columns: usize) -> bool {
        self.storage.is_some() && columns == 1
    }

    /// # Safety
    /// As for [`Storage::multiply`].
    pub unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        if let Some(storage) = &self.storage {
            // SAFETY: the caller's contract.
            unsafe { storage.multiply(isa, operands, rows) }
        }
    }
}

impl<T, I> fmt::Debug for Plan<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl<T: Number, I: Index> Analysis for Plan<T, I> {
    fn explain(&self) -> String {
        self.description.clone()
    }

    fn bytes(&self) -> usize {
        self.storage.as_ref().map_or(0, |storage| storage.bytes()) + self.pieces.bytes()
    }

    fn depends_on_values(&self) -> bool {
        true
    }
}

/// Below this many bytes of values a matrix stays in a core's own cache, where halving it gains nothing.
const HALVED_FROM_BYTES: usize = 1 << 20;

/// Whether two runs of values have the same bits.
#[inline]
fn same_bits<T: Number>(a: &[T], b: &[T]) -> bool {
    // SAFETY: values have no padding, and bytes need no alignment.
    let bytes = |values: &[T]| unsafe { std::slice::from_raw_parts(values.as_ptr().cast::<u8>(), size_of_val(values)) };
    bytes(a) == bytes(b)
}

/// The value of every entry, if they all have one and it is finite.
fn uniform_value<T: Number, I: Index>(cpu: &Cpu, csr: &Csr<T, I>) -> Option<T> {
    let first = csr.values[0];
    let is_uniform = first.is_finite()
        && samples(csr.entries(), 64).all(|entry| csr.values[entry] == first)
        && all_rows(cpu, csr, 0.2, |rows| match &csr.values[csr.span(rows)] {
            [] => true,
            values => values[0].bits() == first.bits() && same_bits(&values[1..], &values[..values.len() - 1]),
        });
    is_uniform.then_some(first)
}

//! Stencils: slices of rows whose entries lie on diagonals, so that `x` is loaded whole and no index is read.
//!
//! One kernel serves three ways to keep the values, which differ only in where a diagonal's line of them is found.

use std::ops::Range;
use std::sync::Arc;

use polykern_core::Result;
use polykern_cpu_dense::Cpu;
use polykern_cpu_dense::memory::Buffer;
use polykern_simd::{Isa, Vector, prefetch_ahead, prefetch_near};
use polykern_sparse::{Csr, Index};

use super::coefficients::{Filler, Keeping, Slice, Term};
use super::pieces::{Pieces, across_planes, in_order};
use super::shapes::{Diagonal, Shapes, Span};
use super::{Chosen, Storage, Vectors, with_vectors_of};
use crate::block::Rectangle;
use crate::line::{Line, Number, Sum};
use crate::product::Operands;
use crate::sharing::tasks_for;

pub struct Diagonals<T: Copy> {
    shapes: Arc<Shapes>,
    keeping: Keeping,
    terms: Vec<Term>,
    slices: Vec<Slice>,
    values: Buffer<T>,
    entries: usize,
}

impl<T: Number> Diagonals<T> {
    pub(super) fn find<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        Shapes::find::<T, I>(cpu, csr).map_or(Ok(None), |shapes| Self::fill(cpu, csr, Arc::new(shapes)))
    }

    fn fill<I: Index>(cpu: &Cpu, csr: &Csr<T, I>, shapes: Arc<Shapes>) -> Result<Chosen<T, I>> {
        let filler = Filler { cpu, csr, shapes: &shapes, tasks: tasks_for(cpu, csr, 1.0).min(shapes.slices.len()) };
        let compact = filler.shared()?.map_or_else(|| filler.mirrored(), |shared| Ok(Some(shared)))?;
        let (keeping, terms, slices, values) = compact.map_or_else(|| filler.own(), Ok)?;
        Ok(Some(Box::new(Self { shapes, keeping, terms, slices, values, entries: csr.entries() })))
    }

    unsafe fn run(&self, isa: Isa, vectors: Vectors<T>, rows: Range<usize>) {
        // SAFETY: the caller's contract.
        unsafe {
            on_vectors!(isa, T, V => match self.keeping {
                Keeping::Shared => self.multiply_slices::<V!(), true>(vectors, rows),
                _ => self.multiply_slices::<V!(), false>(vectors, rows),
            })
        }
    }

    #[inline(always)]
    unsafe fn multiply_slices<V: Vector, const SHARED: bool>(&self, vectors: Vectors<T>, rows: Range<usize>) {
        let (mut slices, mut row) =
            (&self.slices[rows.start / T::PER_LINE..rows.end.div_ceil(T::PER_LINE)], rows.start);
        while let Some(&first) = slices.first() {
            let is_like = |other: &Slice| other.terms == first.terms;
            // SAFETY: the caller's contract, and these slices have the same terms.
            let done = unsafe {
                match slices {
                    _ if first.terms == Span::IRREGULAR => {
                        (vectors.plain)(row..rows.end.min(row + T::PER_LINE));
                        1
                    }
                    [_, b, c, d, ..]
                        if const { size_of::<V>() >= 32 && !T::IS_COMPLEX } && is_like(b) & is_like(c) & is_like(d) =>
                    {
                        self.multiply_run::<V, SHARED, 4>(vectors, slices, row)
                    }
                    [_, b, ..] if is_like(b) => self.multiply_run::<V, SHARED, 2>(vectors, slices, row),
                    _ => self.multiply_run::<V, SHARED, 1>(vectors, slices, row),
                }
            };
            (slices, row) = (&slices[done..], row + done * T::PER_LINE);
        }
    }

    /// Multiplies the first `N` slices, which have the same terms, and gives `N`.
    #[inline(always)]
    unsafe fn multiply_run<V: Vector, const SHARED: bool, const N: usize>(
        &self,
        vectors: Vectors<T>,
        slices: &[Slice],
        row: usize,
    ) -> usize {
        let (x, y, Span { first, len }) = (vectors.x.wrapping_add(row), vectors.y.wrapping_add(row), slices[0].terms);
        // SAFETY: the caller's contract. Masks name only the matrix's entries, and every line of values exists.
        unsafe {
            let terms = std::slice::from_raw_parts(self.terms.as_ptr().add(first as usize), len as usize);
            let values = self.values.as_ptr().add(slices[0].base as usize * T::PER_LINE);
            let apart = if SHARED || N == 1 { 0 } else { (slices[1].base - slices[0].base) as usize * T::PER_LINE };
            // Own lines are one stream, asked for in order. Whole diagonals are many, which must not crowd the cache.
            let (spread, ahead) =
                if self.keeping == Keeping::Own { (N as isize, 48 * T::PER_LINE) } else { (1, 8 * T::PER_LINE) };
            let mut sums = [Sum::<V, T>::zero(); N];
            for &Term { diagonal: Diagonal { offset, mask }, at } in terms {
                let (later, values, x) = (
                    values.wrapping_offset(spread * at).wrapping_add(ahead),
                    values.offset(at),
                    x.wrapping_offset(offset as isize),
                );
                for (number, sum) in sums.iter_mut().enumerate() {
                    if !SHARED && vectors.is_large {
                        prefetch_near(later.wrapping_add(number * T::PER_LINE));
                    }
                    *sum = sum.with(
                        Line::load(values.add(number * apart)),
                        Line::load_where(x.wrapping_add(number * T::PER_LINE), mask),
                    );
                }
            }
            // The last diagonal is the first to reach a part of `x`, and the first the longest after it was used.
            let ends = terms.first().zip(terms.last()).filter(|_| vectors.is_large);
            for (number, sum) in sums.iter().enumerate() {
                let (x, y) = (x.wrapping_add(number * T::PER_LINE), y.add(number * T::PER_LINE));
                if let Some((first, last)) = ends {
                    prefetch_ahead(x.wrapping_offset(first.diagonal.offset as isize));
                    prefetch_ahead(x.wrapping_offset(last.diagonal.offset as isize));
                }
                if vectors.streamed { sum.finish().stream(y) } else { sum.finish().store(y) }
            }
        }
        N
    }
}

impl<T: Number, I: Index> Storage<T, I> for Diagonals<T> {
    fn describe(&self) -> String {
        let (name, why) = match self.keeping {
            Keeping::Shared => (" with constant coefficients", ", and their values repeat"),
            Keeping::Mirrored { .. } => (", symmetric and half stored", ", and the matrix equals its transpose"),
            Keeping::Own => ("", ""),
        };
        let (share, rows) = (100 * self.shapes.regular / self.entries, T::PER_LINE);
        format!("shared diagonals{name}: {share}% of the entries lie on diagonals that {rows} rows have in common{why}")
    }

    fn bytes(&self) -> usize {
        self.shapes.bytes() + size_of_val(&*self.terms) + size_of_val(&*self.slices) + size_of_val(&*self.values)
    }

    fn pieces(&self, csr: &Csr<T, I>) -> Pieces {
        let ranges = match self.keeping {
            Keeping::Mirrored { reach } => {
                across_planes(csr.rows, T::PER_LINE, reach, size_of_val(&*self.values) / csr.rows)
            }
            _ => in_order(csr.rows, T::PER_LINE),
        };
        Pieces::new(ranges, 0.08, |rows| csr.span(rows).len())
    }

    fn renewed(&self, cpu: &Cpu, csr: &Csr<T, I>, _: Rectangle) -> Result<Chosen<T, I>> {
        Self::fill(cpu, csr, self.shapes.clone())
    }

    unsafe fn multiply(&self, isa: Isa, operands: Operands<T, I>, rows: Range<usize>) {
        // SAFETY: the caller's contract.
        unsafe { with_vectors_of(isa, operands, |vectors| self.run(isa, vectors, rows)) }
    }
}

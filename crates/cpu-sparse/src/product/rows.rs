//! CSR times a vector.

use std::ops::Range;

use polykern_simd::{Isa, Vector, prefetch_ahead};
use polykern_sparse::{Csr, Index};

use crate::line::{Line, Number, Sum};

const PREFETCHED_FROM_BYTES: usize = 8 << 20;

/// # Safety
/// The instruction set is present, the rows are the matrix's, and `x` and `y` are vectors for it.
pub unsafe fn multiply<T: Number, I: Index>(isa: Isa, csr: Csr<T, I>, rows: Range<usize>, x: *const T, y: *mut T) {
    // SAFETY: the caller's contract.
    unsafe {
        on_vectors!(isa, T, V => if size_of_val(csr.values) < PREFETCHED_FROM_BYTES {
            for row in rows {
                y.wrapping_add(row).write(row_sum::<V!(), T, I, false>(csr, row, x));
            }
        } else {
            for row in rows {
                prefetch_ahead(y.wrapping_add(row));
                y.wrapping_add(row).write(row_sum::<V!(), T, I, true>(csr, row, x));
            }
        })
    }
}

#[inline(always)]
unsafe fn row_sum<V: Vector, T: Number, I: Index, const FETCH: bool>(csr: Csr<T, I>, row: usize, x: *const T) -> T {
    // SAFETY: the caller's contract, and the offsets and indices are valid.
    unsafe {
        let (mut at, end) = (csr.offsets.get_unchecked(row).get(), csr.offsets.get_unchecked(row + 1).get());
        let (values, indices) = (csr.values.as_ptr(), csr.indices.as_ptr());
        let element = |at: usize| *x.add((*indices.add(at)).get());
        let fetch = |at: usize| {
            if FETCH {
                prefetch_ahead(values.add(at));
                prefetch_ahead(indices.add(at));
            }
        };
        let (mut even, mut odd) = (T::ZERO, T::ZERO);
        fetch(at);

        if end - at >= T::PER_LINE.max(8) {
            let mut sum = Sum::<V, T>::zero();
            while at + T::PER_LINE <= end {
                sum = sum.with(
                    Line::load(values.add(at)),
                    Line::gather(
                        #[inline(always)]
                        |place| element(at + place),
                    ),
                );
                at += T::PER_LINE;
                fetch(at);
            }
            odd = sum.finish().total(T::PER_LINE);
        }
        while at + 2 <= end {
            even += *values.add(at) * element(at);
            odd += *values.add(at + 1) * element(at + 1);
            at += 2;
        }
        if at < end {
            even += *values.add(at) * element(at);
        }
        even + odd
    }
}

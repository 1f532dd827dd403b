//! Combining tiles of values into running totals. These are plain loops, which the compiler vectorises.

use std::hint::black_box;
use std::marker::PhantomData;

use polykern_core::backend::Address;
use polykern_core::primitive::Reduction;
use polykern_core::{Complex64, DType, Element};
use polykern_simd::{Isa, Vector, with_vectors};

use crate::blocks::Block;

/// Independent totals along a row. The same on every instruction set.
const CHAINS: usize = 32;

/// For each of some outputs, the total so far and, where it is wanted, the position that it came from.
#[derive(Clone, Copy)]
pub struct Totals {
    start: Address,
    pub len: usize,
}

impl Totals {
    /// The room that `len` of them need: a total and a position take eight bytes each, or a complex total both.
    pub fn bytes(len: usize) -> usize {
        (16 * len).next_multiple_of(64)
    }

    pub fn new(start: Address, len: usize) -> Self {
        Self { start, len }
    }

    #[inline(always)]
    unsafe fn values<'a, T>(self) -> &'a mut [T] {
        // SAFETY: the caller vouches that the room is there, and is its alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.0.cast(), self.len) }
    }

    #[inline(always)]
    fn positions(self) -> Self {
        Self { start: self.start.offset(8 * self.len as isize), ..self }
    }
}

/// `(totals, values, rows, cols, position of the first value)`.
type Combine = unsafe fn(Totals, &Block, usize, usize, usize);

/// The functions of one reduction on one type. Callers vouch for the instruction set, the totals and the values.
pub struct Fold {
    pub total: DType,
    wants_position: bool,
    pub clear: unsafe fn(Totals),
    /// Combines each row into its own total.
    pub rows: Combine,
    /// Combines each column into its own total.
    pub columns: Combine,
    /// Combines the totals of later values into those of earlier ones.
    pub merge: unsafe fn(Totals, Totals),
}

impl Fold {
    pub fn new(isa: Isa, reduction: Reduction, values: DType) -> Self {
        fn ordered<V: Vector, T: Ordered>(reduction: Reduction) -> Fold {
            match reduction {
                Reduction::Max => Fold::of::<V, Extreme<T, true>, false>(),
                Reduction::Min => Fold::of::<V, Extreme<T, false>, false>(),
                Reduction::ArgMax => Fold::of::<V, Extreme<T, true>, true>(),
                _ => Fold::of::<V, Extreme<T, false>, true>(),
            }
        }
        let sums = matches!(reduction, Reduction::Sum | Reduction::Mean);
        with_vectors!(isa, S, D => match values {
            DType::F32 if sums => Self::of::<S, Sum<f32>, false>(),
            DType::F64 if sums => Self::of::<S, Sum<f64>, false>(),
            DType::I64 if sums => Self::of::<S, Sum<i64>, false>(),
            DType::U64 if sums => Self::of::<S, Sum<u64>, false>(),
            DType::F32 => ordered::<S, f32>(reduction),
            DType::F64 => ordered::<S, f64>(reduction),
            DType::I64 => ordered::<S, i64>(reduction),
            DType::U64 => ordered::<S, u64>(reduction),
            _ => Self::of::<S, Sum<Complex64>, false>(),
        })
    }

    fn of<V: Vector, R: Rule, const POSITION: bool>() -> Self {
        Self {
            total: R::Total::DTYPE,
            wants_position: POSITION,
            clear: clear::<R, POSITION>,
            rows: rows::<V, R, POSITION>,
            columns: columns::<V, R, POSITION>,
            merge: merge::<R, POSITION>,
        }
    }

    /// Turns the totals into one row of results, which are positions where those are wanted.
    ///
    /// # Safety
    /// The totals are this fold's. Only `f64` and `c64` ones have a divisor.
    pub unsafe fn results(&self, totals: Totals, divisor: Option<f64>) -> Block {
        if let Some(divisor) = divisor {
            let parts = Totals { len: totals.len * self.total.size() / 8, ..totals };
            // SAFETY: the caller's contract.
            unsafe { parts.values::<f64>() }.iter_mut().for_each(|part| *part /= divisor);
        }
        if self.wants_position {
            Block::rows(totals.positions().start, 0, 8)
        } else {
            Block::rows(totals.start, 0, self.total.size())
        }
    }
}

trait Rule: 'static {
    type Value: Copy;
    type Total: Element;
    const NEUTRAL: Self::Total;

    fn widen(value: Self::Value) -> Self::Total;
    fn combine(earlier: Self::Total, later: Self::Total) -> Self::Total;

    /// Whether the position of `later` replaces that of `earlier`.
    #[inline(always)]
    fn displaces(_earlier: Self::Total, _later: Self::Total) -> bool {
        false
    }
}

struct Sum<T>(PhantomData<T>);

macro_rules! sums {
    ($($Value:ty => $Total:ty, $zero:expr, $add:path;)+) => {$(
        impl Rule for Sum<$Value> {
            type Value = $Value;
            type Total = $Total;
            const NEUTRAL: $Total = $zero;

            #[inline(always)]
            fn widen(value: $Value) -> $Total {
                value.into()
            }

            #[inline(always)]
            fn combine(earlier: $Total, later: $Total) -> $Total {
                $add(earlier, later)
            }
        }
    )+};
}

sums! {
    f32 => f64, 0.0, std::ops::Add::add;
    f64 => f64, 0.0, std::ops::Add::add;
    Complex64 => Complex64, Complex64::ZERO, std::ops::Add::add;
    i64 => i64, 0, i64::wrapping_add;
    u64 => u64, 0, u64::wrapping_add;
}

trait Ordered: Element + PartialOrd {
    const RANGE: [Self; 2];
}

macro_rules! ordered {
    ($($T:ident $lowest:ident $highest:ident),+) => {$(
        impl Ordered for $T {
            const RANGE: [Self; 2] = [$T::$lowest, $T::$highest];
        }
    )+};
}

ordered!(f32 NEG_INFINITY INFINITY, f64 NEG_INFINITY INFINITY, i64 MIN MAX, u64 MIN MAX);

struct Extreme<T, const LARGEST: bool>(PhantomData<T>);

#[allow(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord)] // NaN is what these comparisons are about.
impl<T: Ordered, const LARGEST: bool> Rule for Extreme<T, LARGEST> {
    type Value = T;
    type Total = T;
    const NEUTRAL: T = T::RANGE[!LARGEST as usize];

    #[inline(always)]
    fn widen(value: T) -> T {
        value
    }

    #[inline(always)]
    fn combine(earlier: T, later: T) -> T {
        let further = if (LARGEST && later > earlier) || (!LARGEST && later < earlier) { later } else { earlier };
        if later == later { further } else { later }
    }

    #[inline(always)]
    fn displaces(earlier: T, later: T) -> bool {
        (earlier == earlier) & if LARGEST { !(later <= earlier) } else { !(later >= earlier) }
    }
}

unsafe fn clear<R: Rule, const POSITION: bool>(totals: Totals) {
    // SAFETY: the contract of a `Fold`.
    unsafe {
        totals.values().fill(R::NEUTRAL);
        if POSITION {
            totals.positions().values().fill(0i64);
        }
    }
}

/// Combines whole chunks of `values` into `chains`, lane by lane, and returns the values left over.
#[inline(always)]
fn feed<'a, R: Rule, const N: usize>(chains: &mut [R::Total; N], values: &'a [R::Value]) -> &'a [R::Value] {
    let (chunks, rest) = values.as_chunks::<N>();
    let mut own = *chains;
    for chunk in chunks {
        for lane in 0..N {
            own[lane] = R::combine(own[lane], R::widen(chunk[lane]));
        }
    }
    // If the compiler saw the narrowing that follows, it would make the loop above just as narrow.
    *chains = black_box(own);
    rest
}

#[inline(always)]
fn total_of<R: Rule>(values: &[R::Value]) -> R::Total {
    let (mut wide, mut narrow) = ([R::NEUTRAL; CHAINS], [R::NEUTRAL; 8]);
    let rest = feed::<R, CHAINS>(&mut wide, values);
    for (lane, total) in narrow.iter_mut().enumerate() {
        *total = R::combine(R::combine(wide[lane], wide[lane + 8]), R::combine(wide[lane + 16], wide[lane + 24]));
    }
    let rest = feed::<R, 8>(&mut narrow, rest);
    let [a, b, c, d, e, f, g, h] = narrow;
    let mut total =
        R::combine(R::combine(R::combine(a, e), R::combine(c, g)), R::combine(R::combine(b, f), R::combine(d, h)));
    for &value in rest {
        total = R::combine(total, R::widen(value));
    }
    total
}

/// The position of the first of `values` that `extreme`, which is among them, does not displace.
#[inline(always)]
fn position_of<R: Rule>(values: &[R::Value], extreme: R::Total) -> usize {
    let mut start = 0;
    for chunk in values.as_chunks::<CHAINS>().0 {
        let mut found = false;
        for &value in chunk {
            found |= !R::displaces(R::widen(value), extreme);
        }
        if found {
            break;
        }
        start += CHAINS;
    }
    start + values[start..].iter().take_while(|&&value| R::displaces(R::widen(value), extreme)).count()
}

unsafe fn rows<V: Vector, R: Rule, const POSITION: bool>(
    totals: Totals,
    values: &Block,
    _: usize,
    cols: usize,
    first: usize,
) {
    // SAFETY: the contract of a `Fold`; there is one total for each row.
    unsafe {
        vectorized!(V, {
            for (row, total) in totals.values::<R::Total>().iter_mut().enumerate() {
                let values = std::slice::from_raw_parts(values.row(row), cols);
                let own = total_of::<R>(values);
                if POSITION && R::displaces(*total, own) {
                    totals.positions().values()[row] = (first + position_of::<R>(values, own)) as i64;
                }
                *total = R::combine(*total, own);
            }
        });
    }
}

unsafe fn columns<V: Vector, R: Rule, const POSITION: bool>(
    totals: Totals,
    values: &Block,
    rows: usize,
    cols: usize,
    first: usize,
) {
    // SAFETY: the contract of a `Fold`; there is one total for each column.
    unsafe {
        vectorized!(V, {
            let (running, row_at) =
                (totals.values::<R::Total>(), |row| std::slice::from_raw_parts(values.row(row), cols));
            let mut row = 0;
            // Four rows at a time read and write the totals a quarter as often.
            while !POSITION && row + 4 <= rows {
                let [a, b, c, d] = [row, row + 1, row + 2, row + 3].map(row_at);
                for (col, total) in running[..cols].iter_mut().enumerate() {
                    let [a, b, c, d] = [R::widen(a[col]), R::widen(b[col]), R::widen(c[col]), R::widen(d[col])];
                    *total = R::combine(*total, R::combine(R::combine(a, b), R::combine(c, d)));
                }
                row += 4;
            }
            for row in row..rows {
                if POSITION {
                    let positions = totals.positions().values::<i64>();
                    for ((position, &total), &value) in positions.iter_mut().zip(&*running).zip(row_at(row)) {
                        *position = if R::displaces(total, R::widen(value)) { (first + row) as i64 } else { *position };
                    }
                }
                for (total, &value) in running.iter_mut().zip(row_at(row)) {
                    *total = R::combine(*total, R::widen(value));
                }
            }
        });
    }
}

unsafe fn merge<R: Rule, const POSITION: bool>(earlier: Totals, later: Totals) {
    // SAFETY: the contract of a `Fold`; the two are of one length, and apart.
    unsafe {
        for (output, (total, &other)) in earlier.values::<R::Total>().iter_mut().zip(&*later.values()).enumerate() {
            if POSITION && R::displaces(*total, other) {
                earlier.positions().values::<i64>()[output] = later.positions().values()[output];
            }
            *total = R::combine(*total, other);
        }
    }
}

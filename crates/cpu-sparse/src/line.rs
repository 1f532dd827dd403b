//! A cache line of values in registers, real or complex, on any instruction set.
//!
//! Kernels and storages count in lines rather than in vectors, so a matrix is laid out alike for every processor. The
//! rules of [`Vector`] apply: what makes a line out of nothing is unsafe, and all of this must be inlined.

use std::marker::PhantomData;

use polykern_core::Complex;
use polykern_cpu_dense::memory::LINE;
use polykern_simd::{Float, Vector};
use polykern_sparse::Value;

/// A value that vectors can hold, as one lane or as two.
pub trait Number: Value {
    /// How many fill a line.
    const PER_LINE: usize = LINE / size_of::<Self>();
    /// Of an instruction set's two vectors, the one for this type.
    type Vector<S: Vector, D: Vector>: Vector;
}

macro_rules! numbers {
    ($($T:ty: $chosen:ident),+) => {$(
        impl Number for $T {
            type Vector<S: Vector, D: Vector> = $chosen;
        }
    )+};
}

numbers!(f32: S, f64: D, Complex<f32>: S, Complex<f64>: D);

/// The most values in a line.
pub const MOST_PER_LINE: usize = 16;

/// [`Number::PER_LINE`] values. Wide vectors need only the first of the parts, and the rest compile to nothing.
pub struct Line<V, T>([V; 4], PhantomData<T>);

impl<V: Copy, T> Copy for Line<V, T> {}

impl<V: Copy, T> Clone for Line<V, T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// The line whose every part is what an expression gives for its number. Spelling them out, rather than looping over a
/// closure, halves the time that the kernels take to compile.
macro_rules! line {
    ($part:ident => $value:expr $(,)?) => {{
        let first = line!(@ $part = 0 => $value);
        let parts = [
            first,
            if const { size_of::<V>() < LINE } { line!(@ $part = 1 => $value) } else { first },
            if const { size_of::<V>() < LINE / 2 } { line!(@ $part = 2 => $value) } else { first },
            if const { size_of::<V>() < LINE / 2 } { line!(@ $part = 3 => $value) } else { first },
        ];
        Line::<V, T>(parts, PhantomData)
    }};
    (@ $part:ident = $number:literal => $value:expr) => {{
        let $part: usize = $number;
        $value
    }};
}

impl<V: Vector, T: Number> Line<V, T> {
    const PARTS: usize = LINE / size_of::<V>();
    /// The values in a part.
    const STEP: usize = size_of::<V>() / size_of::<T>();
    const LANES_EACH: usize = V::LANES / Self::STEP;

    /// How many of a part's lanes the first `count` values take.
    #[inline(always)]
    fn lanes_in(part: usize, count: usize) -> usize {
        let count = if Self::PARTS == 1 { count } else { count.saturating_sub(part * Self::STEP).min(Self::STEP) };
        count * Self::LANES_EACH
    }

    #[inline(always)]
    pub unsafe fn zero() -> Self {
        // SAFETY: the caller vouches for the instruction set.
        Self([unsafe { V::zero() }; 4], PhantomData)
    }

    /// The line of what `value` gives for each place.
    #[inline(always)]
    pub unsafe fn gather(mut value: impl FnMut(usize) -> T) -> Self {
        // SAFETY: the caller vouches for the instruction set, and a vector is an array of `STEP` values.
        line!(part => unsafe {
                let mut vector = V::zero();
                for place in 0..Self::STEP {
                    (&raw mut vector).cast::<T>().add(place).write(value(part * Self::STEP + place));
                }
                vector
            },
        )
    }

    #[inline(always)]
    pub unsafe fn splat(value: T) -> Self {
        // SAFETY: the caller vouches for the instruction set, and a value is one lane or two.
        let vector = unsafe {
            let lanes = (&raw const value).cast::<V::Elem>();
            if const { T::IS_COMPLEX } {
                V::splat(*lanes).interleave(V::splat(*lanes.add(1))).0
            } else {
                V::splat(*lanes)
            }
        };
        Self([vector; 4], PhantomData)
    }

    #[inline(always)]
    pub unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller's contract.
        line!(part => unsafe { V::load(from.add(part * Self::STEP).cast()) },
        )
    }

    /// The first `count` values, at most all, and then zeros.
    #[inline(always)]
    pub unsafe fn load_first(from: *const T, count: usize) -> Self {
        // SAFETY: the caller's contract.
        line!(part => unsafe { V::load_some(from.wrapping_add(part * Self::STEP).cast(), Self::lanes_in(part, count)) },
        )
    }

    /// The values that a mask of [`bits_of`] names, and zeros.
    #[inline(always)]
    pub unsafe fn load_where(from: *const T, mask: u32) -> Self {
        // SAFETY: the caller's contract.
        line!(part => unsafe { V::load_where(from.wrapping_add(part * Self::STEP).cast(), mask >> (part * V::LANES)) },
        )
    }

    /// The first `count` values, at most all, and then zeros.
    #[inline(always)]
    pub fn first(self, count: usize) -> Self {
        line!(part => self.0[part].first_or(Self::lanes_in(part, count), self.0[0].constant(0.0)),
        )
    }

    #[inline(always)]
    pub unsafe fn store(self, to: *mut T) {
        // SAFETY: the caller's contract.
        _ = line!(part => unsafe { self.0[part].store(to.add(part * Self::STEP).cast()) ; self.0[part] });
    }

    #[inline(always)]
    pub unsafe fn store_first(self, to: *mut T, count: usize) {
        for part in 0..Self::PARTS {
            // SAFETY: the caller's contract.
            unsafe { self.0[part].store_some(to.wrapping_add(part * Self::STEP).cast(), Self::lanes_in(part, count)) }
        }
    }

    /// As [`Vector::stream`], to the start of a cache line.
    #[inline(always)]
    pub unsafe fn stream(self, to: *mut T) {
        // SAFETY: the caller's contract.
        _ = line!(part => unsafe { self.0[part].stream(to.add(part * Self::STEP).cast()) ; self.0[part] });
    }

    /// The values, followed by zeros.
    #[inline(always)]
    pub fn values(self) -> [T; MOST_PER_LINE] {
        let mut values = [T::ZERO; MOST_PER_LINE];
        // SAFETY: the array has room for any line.
        unsafe { self.store(values.as_mut_ptr()) };
        values
    }

    /// The sum of the first `count` values, in a fixed order.
    #[inline(always)]
    pub fn total(self, count: usize) -> T {
        if T::IS_COMPLEX || count <= 4 {
            let values = self.values();
            return values[1..count].iter().fold(values[0], |sum, &value| sum + value);
        }
        let [a, b, c, d] = if count < T::PER_LINE { self.first(count).0 } else { self.0 };
        T::of(
            if Self::PARTS == 1 {
                a
            } else if Self::PARTS == 2 {
                a + b
            } else {
                (a + b) + (c + d)
            }
            .sum()
            .into(),
        )
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        if const { T::IS_COMPLEX } {
            line!(part => self.0[part] ^ self.imaginary_signs(),
            )
        } else {
            self
        }
    }

    /// The sign bit in every second lane.
    #[inline(always)]
    fn imaginary_signs(self) -> V {
        self.0[0].constant(0.0).interleave(self.0[0].constant_bits(V::Elem::of(-0.0).to_bits())).0
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        line!(part => self.0[part] + other.0[part],
        )
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Sum::zero() }.with(self, other).finish()
    }
}

/// The bits for a line's value number `place`, in a mask for [`Line::load_where`].
#[inline(always)]
pub fn bits_of<T: Number>(place: usize) -> u32 {
    if const { T::IS_COMPLEX } { 3 << (2 * place) } else { 1 << place }
}

/// A line of running sums of products. A complex one keeps the four real products apart until the end.
pub struct Sum<V, T> {
    straight: Line<V, T>,
    crossed: Line<V, T>,
}

impl<V: Copy, T> Copy for Sum<V, T> {}

impl<V: Copy, T> Clone for Sum<V, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V: Vector, T: Number> Sum<V, T> {
    #[inline(always)]
    pub unsafe fn zero() -> Self {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { Self { straight: Line::zero(), crossed: Line::zero() } }
    }

    /// With `a * b` added.
    #[inline(always)]
    #[must_use]
    pub fn with(self, a: Line<V, T>, b: Line<V, T>) -> Self {
        let straight = line!(part => a.0[part].mul_add(b.0[part], self.straight.0[part]),
        );
        if const { !T::IS_COMPLEX } {
            return Self { straight, ..self };
        }
        let crossed = line!(part => a.0[part].swap_pairs().mul_add(b.0[part], self.crossed.0[part]),
        );
        Self { straight, crossed }
    }

    #[inline(always)]
    pub fn finish(self) -> Line<V, T> {
        if const { !T::IS_COMPLEX } {
            return self.straight;
        }
        let (straight, signs) = (self.straight.conj(), self.straight.imaginary_signs());
        let is_real_part = (signs | signs.constant(1.0)).eq(signs.constant(1.0));
        line!(part => {
                let (real, imaginary) = (straight.0[part], self.crossed.0[part]);
                (real + real.swap_pairs()).select(is_real_part, imaginary + imaginary.swap_pairs())
            },
        )
    }
}

/// The sum of the products of what `factors` gives for each line of `len` values. That is told where the line starts
/// and how many values it has, and gives zeros for the rest.
///
/// # Safety
/// The instruction set is present.
#[inline(always)]
pub unsafe fn dot<V: Vector, T: Number>(len: usize, factors: impl Fn(usize, usize) -> [Line<V, T>; 2]) -> T {
    // SAFETY: the caller's contract.
    let (mut sums, step) = ([unsafe { Sum::zero() }; 4], T::PER_LINE);
    let chains = if V::LANES * size_of::<V::Elem>() == LINE { 4 } else { 2 };
    let mut at = 0;
    while at + chains * step <= len {
        for (chain, sum) in sums[..chains].iter_mut().enumerate() {
            let [a, b] = factors(at + chain * step, step);
            *sum = sum.with(a, b);
        }
        at += chains * step;
    }
    while at < len {
        let [a, b] = factors(at, step.min(len - at));
        (sums[0], at) = (sums[0].with(a, b), at + step);
    }
    sums[0].finish().plus(sums[1].finish()).plus(sums[2].finish().plus(sums[3].finish())).total(step)
}

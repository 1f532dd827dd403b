//! What every instruction set provides, and what is built from that alone.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use crate::Float;

/// The most lanes that any vector has.
const MAX_LANES: usize = 16;

/// A register full of floats. The bit operators work on the lanes' representations.
///
/// # Safety
/// Every function that makes a vector out of nothing is unsafe, and needs the type's instruction set to be present.
/// Holding a vector therefore proves that it is, which makes the other functions safe. Pointers need only the
/// alignment of one element, and must be valid for the lanes named.
#[allow(clippy::missing_safety_doc)]
pub trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + 'static
{
    /// The type of a lane.
    type Elem: Float;
    /// One truth value per lane.
    type Mask: Copy;
    /// The number of lanes.
    const LANES: usize = size_of::<Self>() / size_of::<Self::Elem>();
    /// The number of vector registers.
    const REGISTERS: usize;
    /// Whether [`load_first`](Self::load_first) costs no more than a whole load.
    const FREE_MASKS: bool = false;
    /// Whether [`look_up`](Self::look_up) is a single instruction.
    const LOOKS_UP: bool = false;

    /// Runs `body`, which must be `#[inline(always)]`, compiled for this type's instruction set.
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R;
    /// `value` in every lane.
    unsafe fn splat(value: Self::Elem) -> Self;

    /// `self * factor + addend`, rounded once if the instruction set can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// Rounds down.
    fn floor(self) -> Self;
    /// Rounds to the nearest integer, ties to even.
    fn round(self) -> Self;
    /// Where `self < other`.
    fn lt(self, other: Self) -> Self::Mask;
    /// Where `self == other`.
    fn eq(self, other: Self) -> Self::Mask;
    /// One bit per lane, the first lane lowest.
    fn mask_bits(self, mask: Self::Mask) -> u32;
    /// `self` where `mask` is set, otherwise `other`.
    fn select(self, mask: Self::Mask, other: Self) -> Self;
    /// Shifts each lane's bits up.
    fn shift_left(self, bits: u32) -> Self;
    /// Shifts each lane's bits down, filling with zeros.
    fn shift_right(self, bits: u32) -> Self;
    /// The lanes of both in turn: `[self[0], other[0], self[1], ..]`, continued in the second vector.
    fn interleave(self, other: Self) -> (Self, Self);
    /// Exchanges each even lane with the next.
    fn swap_pairs(self) -> Self;

    /// Zero in every lane.
    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self::splat(Self::Elem::default()) }
    }

    /// Reads every lane.
    #[inline(always)]
    unsafe fn load(from: *const Self::Elem) -> Self {
        // SAFETY: the caller's contract; a vector is laid out as an array of its lanes.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// Reads the first `count` lanes, at most all, and makes the others zero.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Elem, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe { read_first(from, count) }
    }

    /// Reads the lanes whose bits are set, the first lane lowest, and makes the others zero. Further bits are ignored.
    #[inline(always)]
    unsafe fn load_where(from: *const Self::Elem, bits: u32) -> Self {
        let mut lanes = [Self::Elem::default(); MAX_LANES];
        // SAFETY: the caller's contract, and the array fills any vector.
        unsafe {
            if !bits & ((1 << Self::LANES) - 1) == 0 {
                return Self::load(from);
            }
            for lane in (0..Self::LANES).filter(|lane| bits >> lane & 1 == 1) {
                lanes[lane] = from.wrapping_add(lane).read();
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes every lane.
    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Elem) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Writes the first `count` lanes, at most all.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Elem, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { write_first(self, to, count) }
    }

    /// [`load_first`](Self::load_first), as a plain load where `count` is known to be all.
    #[inline(always)]
    unsafe fn load_some(from: *const Self::Elem, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            if Self::FREE_MASKS || count < Self::LANES { Self::load_first(from, count) } else { Self::load(from) }
        }
    }

    /// [`store_first`](Self::store_first), likewise.
    #[inline(always)]
    unsafe fn store_some(self, to: *mut Self::Elem, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { if Self::FREE_MASKS || count < Self::LANES { self.store_first(to, count) } else { self.store(to) } }
    }

    /// Writes every lane past the caches. `to` is aligned to the vector's size, and a
    /// [`stream_fence`](crate::stream_fence) follows before anything else touches that memory.
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self::Elem) {
        // SAFETY: the caller's contract.
        unsafe { self.store(to) }
    }

    /// A vector of `value`s, on the proof that `self` exists.
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self::splat(Self::Elem::of(value)) }
    }

    /// A vector whose lanes have these bits.
    #[inline(always)]
    fn constant_bits(self, bits: u64) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self::splat(Self::Elem::from_bits(bits)) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self) -> [Self::Elem; MAX_LANES] {
        let mut lanes = [Self::Elem::default(); MAX_LANES];
        // SAFETY: the array has room for any vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// `self` in the first `count` lanes, and `other` in the rest.
    #[inline(always)]
    fn first_or(self, count: usize, other: Self) -> Self {
        let mut numbers = [Self::Elem::default(); MAX_LANES];
        for (lane, number) in numbers.iter_mut().enumerate() {
            *number = Self::Elem::of(lane as f64);
        }
        // SAFETY: `self` proves the instruction set, and the array fills any vector.
        let numbers = unsafe { Self::load(numbers.as_ptr()) };
        self.select(numbers.lt(self.constant(count as u8 as f64)), other)
    }

    /// Flips the sign.
    #[inline(always)]
    fn neg(self) -> Self {
        self ^ self.constant(-0.0)
    }

    /// Clears the sign.
    #[inline(always)]
    fn abs(self) -> Self {
        self & self.constant_bits(Self::Elem::of(-0.0).to_bits() - 1)
    }

    /// The larger of the two, and `self` if either is NaN.
    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        low.select(self.lt(low), self)
    }

    /// The smaller of the two, and `self` if either is NaN.
    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        high.select(high.lt(self), self)
    }

    /// The larger of the two, and NaN if either is.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.at_least(other).select(other.eq(other), other)
    }

    /// The smaller of the two, and NaN if either is.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.at_most(other).select(other.eq(other), other)
    }

    /// `self * 2^exponent`, for whole exponents up to twice the type's range.
    #[inline(always)]
    fn scale(self, exponent: Self) -> Self {
        // Adding this puts a biased exponent in the lowest bits, from where a shift makes it a power of two.
        let offset = self.constant((1u64 << Self::Elem::FRACTION_BITS) as f64 + f64::from(Self::Elem::EXPONENT_BIAS));
        let first = exponent.mul_add(self.constant(0.5), offset);
        let second = exponent - (first - offset) + offset;
        self * first.shift_left(Self::Elem::FRACTION_BITS) * second.shift_left(Self::Elem::FRACTION_BITS)
    }

    /// For each lane, the entry of `table` that its lowest five bits number.
    #[inline(always)]
    fn look_up(self, table: &[f32; 32]) -> Self {
        let entries = self.lanes().map(|lane| Self::Elem::of(table[lane.to_bits() as usize % 32].into()));
        // SAFETY: `self` proves the instruction set, and the array fills any vector.
        unsafe { Self::load(entries.as_ptr()) }
    }

    /// The sum of the lanes, in a fixed order.
    #[inline(always)]
    fn sum(self) -> Self::Elem {
        let mut sums = self;
        for _ in 0..Self::LANES.ilog2() {
            let (low, high) = sums.interleave(sums);
            sums = low + high;
        }
        sums.lanes()[0]
    }

    /// The largest lane, if none is NaN.
    #[inline(always)]
    fn highest(self) -> Self::Elem {
        let mut highest = self;
        for _ in 0..Self::LANES.ilog2() {
            let (low, high) = highest.interleave(highest);
            highest = low.at_least(high);
        }
        highest.lanes()[0]
    }
}

/// A vector of `f32`, which also converts from and to the 16-bit floats.
///
/// # Safety
/// As for [`Vector`].
#[allow(clippy::missing_safety_doc)]
pub trait Single: Vector<Elem = f32> {
    /// As many 16-bit values as there are lanes.
    type Halves: Copy;

    /// Widens `f16` values.
    unsafe fn from_f16(halves: Self::Halves) -> Self;
    /// Widens `bf16` values, which is to put each in the upper half of a lane.
    unsafe fn from_bf16(halves: Self::Halves) -> Self;
    /// Rounds to `f16`.
    fn to_f16(self) -> Self::Halves;
    /// The upper half of each lane.
    fn upper_halves(self) -> Self::Halves;
    /// Adds the lanes' bits as integers.
    fn add_bits(self, other: Self) -> Self;

    /// Reads `count` 16-bit values, at most one per lane, and makes the others zero.
    #[inline(always)]
    unsafe fn load_halves(from: *const u16, count: usize) -> Self::Halves {
        // SAFETY: the caller's contract.
        unsafe {
            if count == Self::LANES { from.cast::<Self::Halves>().read_unaligned() } else { read_first(from, count) }
        }
    }

    /// Writes the first `count` 16-bit values, at most all.
    #[inline(always)]
    unsafe fn store_halves(halves: Self::Halves, to: *mut u16, count: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            if count == Self::LANES {
                to.cast::<Self::Halves>().write_unaligned(halves)
            } else {
                write_first(halves, to, count)
            }
        }
    }

    /// Rounds to `bf16`, to nearest even. Unlike the x86 instruction for it, this keeps subnormals.
    #[inline(always)]
    fn to_bf16(self) -> Self::Halves {
        let is_odd = self.shift_right(16) & self.constant_bits(1);
        let rounded = self.add_bits(is_odd.add_bits(self.constant_bits(0x7fff)));
        rounded.select(self.eq(self), self | self.constant_bits(0x40_0000)).upper_halves()
    }

    /// Whether any lane is subnormal.
    #[inline(always)]
    fn has_subnormal(self) -> bool {
        self.lanes().iter().any(|lane| lane.is_subnormal())
    }

    /// Adds to each lane the dot product of the two `bf16` values in that lane of `a` and of `b`, flushing subnormals.
    /// It needs [`Isa::has_bf16_pairs`](crate::Isa::has_bf16_pairs).
    unsafe fn dot_pairs(self, _a: Self, _b: Self) -> Self {
        unreachable!("this instruction set has no bf16 dot product")
    }

    /// The lanes of `self` and then of `next`, rounded to `bf16` with subnormals flushed, two to a lane. It needs
    /// [`Isa::has_bf16_pairs`](crate::Isa::has_bf16_pairs).
    unsafe fn round_pairs(self, _next: Self) -> Self {
        unreachable!("this instruction set has no bf16 conversion")
    }
}

/// A `V` whose first `count` elements are read, and whose others are zero.
#[inline(always)]
unsafe fn read_first<V: Copy, T: Copy>(from: *const T, count: usize) -> V {
    let mut value = std::mem::MaybeUninit::<V>::zeroed();
    // The fixed trip count keeps this from becoming a call to memcpy, which would spill every vector register.
    for lane in (0..size_of::<V>() / size_of::<T>()).filter(|&lane| lane < count) {
        // SAFETY: the caller vouches for `count` elements, and `V` is an array of `T`.
        unsafe { value.as_mut_ptr().cast::<T>().add(lane).write(from.add(lane).read_unaligned()) };
    }
    // SAFETY: any bits are a valid vector.
    unsafe { value.assume_init() }
}

#[inline(always)]
unsafe fn write_first<V: Copy, T: Copy>(value: V, to: *mut T, count: usize) {
    for lane in (0..size_of::<V>() / size_of::<T>()).filter(|&lane| lane < count) {
        // SAFETY: as in `read_first`.
        unsafe { to.add(lane).write_unaligned((&raw const value).cast::<T>().add(lane).read()) };
    }
}

/// Transposes the square held in the first [`Vector::LANES`] of `rows`.
#[inline(always)]
pub fn transpose<V: Vector>(rows: &mut [V; MAX_LANES]) {
    // Each round moves one bit of the row number into the lane number. They are spelt out so that all is unrolled.
    macro_rules! rounds {
        ($($lanes:literal)+) => {$(
            if V::LANES >= $lanes {
                let before = *rows;
                for row in 0..V::LANES / 2 {
                    (rows[2 * row], rows[2 * row + 1]) = before[row].interleave(before[row + V::LANES / 2]);
                }
            }
        )+};
    }
    rounds!(2 4 8 16);
}

/// Defines methods whose bodies use intrinsics.
macro_rules! intrinsics {
    ($($($keyword:ident)+ ($($parameters:tt)*) $(-> $result:ty)? $body:block)+) => {$(
        #[inline(always)]
        $($keyword)+ ($($parameters)*) $(-> $result)? {
            // SAFETY: a vector among the arguments, or else the caller, vouches for the instruction set, and the caller
            // vouches for any pointer.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )+};
}

/// Implements arithmetic and bit operators, each from an expression in the two inner values.
macro_rules! operators {
    ($Vector:ty, |$a:ident, $b:ident| $($Trait:ident $method:ident $body:expr;)+) => {$(
        impl std::ops::$Trait for $Vector {
            type Output = Self;

            $crate::vector::intrinsics! {
                fn $method(self, other: Self) -> Self {
                    let ($a, $b) = (self.0, other.0);
                    Self($body)
                }
            }
        }
    )+};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use {intrinsics, operators};

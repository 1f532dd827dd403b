//! A small seeded generator, so that a seed means the same shapes and data on every machine and in every release.

use std::f64::consts::TAU;
use std::ops::Range;

/// The SplitMix64 sequence.
pub struct Random(u64);

impl Random {
    /// Each `purpose` has its own sequence, so that drawing more for one does not change another.
    pub fn new(seed: u64, purpose: &str) -> Self {
        purpose.bytes().fold(Self(seed), |mut random, byte| Self(random.bits() ^ u64::from(byte)))
    }

    /// A sequence of its own for each `key`, for draws that must not depend on their order.
    pub fn keyed(&self, key: u64) -> Self {
        Self(Self(self.0 ^ key).bits())
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn within(&mut self, range: Range<usize>) -> usize {
        range.start + (self.bits() % range.len() as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.within(0..items.len())]
    }

    pub fn prime(&mut self, range: Range<usize>) -> usize {
        let is_prime = |&number: &usize| (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor));
        self.pick(&range.filter(is_prime).collect::<Vec<_>>())
    }

    /// One more or one less than a multiple of `tile`.
    pub fn beside_tile(&mut self, tile: usize, multiples: Range<usize>) -> usize {
        tile * self.within(multiples) + self.pick(&[0, 2]) - 1
    }

    /// A value above 0 and at most 1.
    pub fn uniform(&mut self) -> f64 {
        ((self.bits() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.within(0..last + 1));
        }
    }

    /// A standard normal value, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

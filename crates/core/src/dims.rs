//! Shapes and strides, stored inline.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use crate::{Result, ensure};

/// The largest number of axes that a tensor may have.
pub const MAX_RANK: usize = 12;

/// One value per axis, for up to [`MAX_RANK`] axes. It dereferences to a slice.
#[derive(Clone, Copy, Default)]
pub struct Dims<T = usize> {
    len: usize,
    /// Those past the length have the default value.
    items: [T; MAX_RANK],
}

impl<T: Copy + Default> Dims<T> {
    /// A copy of `items`, or an error if there are too many.
    #[inline]
    pub fn new(items: &[T]) -> Result<Self> {
        let mut dims = Self::zeros(items.len())?;
        dims.copy_from_slice(items);
        Ok(dims)
    }

    /// `len` default values, or an error if that is too many.
    #[inline]
    pub fn zeros(len: usize) -> Result<Self> {
        ensure!(len <= MAX_RANK, Shape, "expected at most {MAX_RANK} axes, got {len}");
        Ok(Self { len, items: [T::default(); MAX_RANK] })
    }

    /// Adds a last axis.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.insert(self.len, item)
    }

    /// Adds an axis before `axis`, which must be at most the length.
    pub fn insert(&mut self, axis: usize, item: T) -> Result<()> {
        ensure!(self.len < MAX_RANK, Shape, "expected at most {MAX_RANK} axes, got {}", self.len + 1);
        self.items.copy_within(axis..self.len, axis + 1);
        self.items[axis] = item;
        self.len += 1;
        Ok(())
    }

    /// Takes out `axis`, which must exist.
    pub fn remove(&mut self, axis: usize) -> T {
        let item = self[axis];
        self.items.copy_within(axis + 1..self.len, axis);
        self.len -= 1;
        self.items[self.len] = T::default();
        item
    }
}

impl<T> Deref for Dims<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[..self.len.min(MAX_RANK)]
    }
}

impl<T> DerefMut for Dims<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len.min(MAX_RANK)]
    }
}

impl<T> AsRef<[T]> for Dims<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: PartialEq> PartialEq for Dims<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Every planned call compares layouts. Pieces of fixed size take a few vector instructions and no loop.
        const USUAL: usize = 4;
        self.len == other.len
            && self.items[..USUAL] == other.items[..USUAL]
            && (self.len <= USUAL || self.items[USUAL..] == other.items[USUAL..])
    }
}

impl<T: Eq> Eq for Dims<T> {}

impl<T: Hash> Hash for Dims<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|item| item.hash(state));
    }
}

impl<T: fmt::Debug> fmt::Debug for Dims<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

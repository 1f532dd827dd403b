//! Reading and writing single elements. All of this crate's access to tensors is here.

use polykern_core::backend::Address;
use polykern_core::primitive::Operand;
use polykern_core::{Desc, Dims, Result, Scalar, host};

/// The addresses of one launch.
pub struct Launch<'a> {
    slots: &'a [Address],
}

impl<'a> Launch<'a> {
    /// # Safety
    /// Every operand later given to [`array`](Self::array) is valid host memory that no other thread writes, only
    /// outputs are written, and only initialised elements are read.
    pub unsafe fn new(slots: &'a [Address]) -> Self {
        Self { slots }
    }

    pub fn array(&self, operand: &'a Operand) -> Array<'a> {
        Array { desc: &operand.desc, first: operand.address(self.slots) }
    }

    pub fn optional(&self, operand: &'a Option<Operand>) -> Option<Array<'a>> {
        operand.as_ref().map(|operand| self.array(operand))
    }

    pub fn arrays(&self, operands: &'a [Operand]) -> Vec<Array<'a>> {
        operands.iter().map(|operand| self.array(operand)).collect()
    }
}

/// An operand at its address. Like a `Cell`, it is written through a shared reference, since operands may alias.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    desc: &'a Desc,
    first: Address,
}

impl<'a> Array<'a> {
    pub fn shape(&self) -> &'a [usize] {
        self.desc.shape()
    }

    /// The shape of an operand whose rank the primitive fixes.
    pub fn dims<const RANK: usize>(&self) -> [usize; RANK] {
        std::array::from_fn(|axis| self.shape()[axis])
    }

    /// The lengths of all axes but the last, and that of the last.
    pub fn rows_and_width(&self) -> (&'a [usize], usize) {
        let (rows, last) = self.shape().split_at(self.desc.rank() - 1);
        (rows, last[0])
    }

    pub fn get(&self, index: &[usize]) -> Scalar {
        // SAFETY: `element` stays within the operand, which `Launch::new` was told is valid.
        unsafe { host::read(self.desc.dtype(), self.element(index)) }
    }

    /// Stores `value`, cast to the operand's type.
    pub fn set(&self, index: &[usize], value: impl Into<Scalar>) {
        // SAFETY: as in `get`.
        unsafe { host::write(self.desc.dtype(), self.element(index), value.into()) }
    }

    /// Copies one element bit for bit, which going through a `Scalar` would not do for a NaN.
    pub fn copy(&self, index: &[usize], source: &Self, source_index: &[usize]) {
        assert_eq!(self.desc.dtype(), source.desc.dtype());
        // SAFETY: as in `get`, and both elements have this size.
        unsafe { self.element(index).copy_from(source.element(source_index), self.desc.dtype().size()) }
    }

    /// An element that is itself an index, checked against `0..limit`.
    pub fn get_index(&self, index: &[usize], limit: usize, what: &str) -> Result<usize> {
        host::check_index(self.get(index), limit, what)
    }

    /// An element of a vector of indices that are known to be valid.
    pub fn trusted_index(&self, at: usize) -> usize {
        self.get(&[at]).to::<u64>() as usize
    }

    /// Checks every element against `0..limit`.
    pub fn check_indices(&self, limit: usize, what: &str) -> Result<()> {
        indices(self.shape()).try_for_each(|index| self.get_index(&index, limit, what).map(drop))
    }

    /// The floats along the last axis, at one index of all the others.
    pub fn row(&self, outer: &[usize]) -> Vec<f64> {
        let mut index = join(outer, &[0]);
        let element = |column| {
            index[outer.len()] = column;
            self.get(&index).to()
        };
        (0..self.rows_and_width().1).map(element).collect()
    }

    pub fn set_row(&self, outer: &[usize], values: &[f64]) {
        let mut index = join(outer, &[0]);
        for (column, &value) in values.iter().enumerate() {
            index[outer.len()] = column;
            self.set(&index, value);
        }
    }

    fn element(&self, index: &[usize]) -> *mut u8 {
        let inside = index.len() == self.desc.rank() && index.iter().zip(self.shape()).all(|(i, len)| i < len);
        assert!(inside, "index {index:?} is outside {}", self.desc);
        let offset: isize = index.iter().zip(self.desc.strides()).map(|(&i, stride)| i as isize * stride).sum();
        self.first.offset(offset * self.desc.dtype().size() as isize).0
    }
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Dims> {
    let mut next = join(shape, &[]);
    next.fill(0);
    (0..shape.iter().product::<usize>()).map(move |_| {
        let current = next;
        for (i, &len) in next.iter_mut().zip(shape).rev() {
            *i += 1;
            if *i < len {
                break;
            }
            *i = 0;
        }
        current
    })
}

/// `outer` followed by `inner`.
pub fn join(outer: &[usize], inner: &[usize]) -> Dims {
    let mut index = Dims::zeros(outer.len() + inner.len()).expect("an index has the rank of an operand");
    index.iter_mut().zip(outer.iter().chain(inner)).for_each(|(to, &from)| *to = from);
    index
}

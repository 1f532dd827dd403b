//! An operand's elements on the host.

use polykern::{Complex64, DType, Element, Result, Scalar, View, ViewMut, with_element};

use crate::layout::{Layout, Placement};

/// Every byte of what outputs are surrounded with. In each float type it makes a large finite number.
const SENTINEL: u8 = 0x7b;
/// Every byte of what inputs are surrounded with: NaN as a float, and out of range as an index.
const POISON: u8 = 0xff;

/// Elements in row-major order, and the layout that they are to have on a device.
#[derive(Clone)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    layout: Layout,
    /// Words, so that every element type is aligned.
    words: Vec<u64>,
}

impl Array {
    /// An output that is not written yet.
    pub fn blank(dtype: DType, shape: &[usize]) -> Self {
        Self::filled(dtype, shape, SENTINEL)
    }

    /// Elements that must have no effect.
    pub fn poison(dtype: DType, shape: &[usize]) -> Self {
        Self::filled(dtype, shape, POISON)
    }

    fn filled(dtype: DType, shape: &[usize], byte: u8) -> Self {
        // A bool has no value to spare, so bools get a pattern.
        let word = if dtype == DType::Bool { [1, 0, 0, 1, 1, 1, 0, 1] } else { [byte; 8] };
        let words = vec![u64::from_ne_bytes(word); (shape.iter().product::<usize>() * dtype.size()).div_ceil(8)];
        Self { dtype, shape: shape.to_vec(), layout: Layout::Contiguous, words }
    }

    /// Element number `i` is `value(i)`, cast.
    pub fn from_fn<V: Into<Scalar>>(dtype: DType, shape: &[usize], mut value: impl FnMut(usize) -> V) -> Self {
        let mut array = Self::blank(dtype, shape);
        (0..array.len()).for_each(|i| array.set_scalar(i, value(i).into()));
        array
    }

    pub fn vector<V: Into<Scalar> + Copy>(dtype: DType, values: &[V]) -> Self {
        Self::from_fn(dtype, &[values.len()], |i| values[i])
    }

    pub fn scalar(dtype: DType, value: impl Into<Scalar> + Copy) -> Self {
        Self::from_fn(dtype, &[], |_| value)
    }

    /// Sets the layout. Where that repeats elements, the array takes the values that a device would see.
    pub fn laid(mut self, layout: Layout) -> Self {
        self.layout = layout;
        if layout.repeats() {
            let placement = self.placement();
            let mut storage = Self::blank(self.dtype, &[placement.storage_len()]);
            placement.spread(&self, &mut storage);
            placement.collect(&storage, &mut self);
        }
        self
    }

    pub fn reshaped(self, shape: &[usize]) -> Self {
        assert_eq!(self.len(), shape.iter().product());
        Self { shape: shape.to_vec(), ..self }
    }

    pub fn cast(&self, dtype: DType) -> Self {
        Self { layout: self.layout, ..Self::from_fn(dtype, &self.shape, |i| self.get(i)) }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn placement(&self) -> Placement {
        self.layout.place(&self.shape)
    }

    pub fn get(&self, i: usize) -> Scalar {
        with_element!(self.dtype, T => self.elements::<T>()[i].to_scalar())
    }

    pub fn set(&mut self, i: usize, value: impl Into<Scalar>) {
        self.set_scalar(i, value.into());
    }

    fn set_scalar(&mut self, i: usize, value: Scalar) {
        with_element!(self.dtype, T => self.elements_mut::<T>()[i] = value.to());
    }

    pub fn floats(&self) -> Vec<f64> {
        (0..self.len()).map(|i| self.get(i).to()).collect()
    }

    pub fn magnitudes(&self) -> Vec<f64> {
        (0..self.len()).map(|i| self.get(i).to::<Complex64>().norm()).collect()
    }

    pub fn view(&self) -> Result<View<'_>> {
        View::from_bytes(self.bytes(), self.dtype, &self.shape)
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        let shape = self.shape.clone();
        with_element!(self.dtype, T => ViewMut::new(self.elements_mut::<T>(), shape))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold at least this many initialised bytes.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.len() * self.dtype.size()) }
    }

    pub fn element_bytes(&self, i: usize) -> &[u8] {
        &self.bytes()[i * self.dtype.size()..][..self.dtype.size()]
    }

    pub fn elements<T: Element>(&self) -> &[T] {
        assert_eq!(T::DTYPE, self.dtype);
        // SAFETY: the words are long and aligned enough. Any bits are an element, except that a bool is 0 or 1, and
        // arrays of bools are filled and written with bools only.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.len()) }
    }

    pub fn elements_mut<T: Element>(&mut self) -> &mut [T] {
        assert_eq!(T::DTYPE, self.dtype);
        // SAFETY: as in `elements`.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.len()) }
    }

    /// Takes its bits from `word`, eight bytes at a time.
    pub fn from_words(dtype: DType, shape: &[usize], mut word: impl FnMut() -> u64) -> Self {
        let valid = if dtype == DType::Bool { u64::from_ne_bytes([1; 8]) } else { u64::MAX };
        let mut array = Self::blank(dtype, shape);
        array.words.fill_with(|| word() & valid);
        array
    }
}

/// A shape as it is written in names: `3x4`, or `scalar`.
pub fn shape_name(shape: &[usize]) -> String {
    if shape.is_empty() { "scalar".into() } else { Vec::from_iter(shape.iter().map(usize::to_string)).join("x") }
}

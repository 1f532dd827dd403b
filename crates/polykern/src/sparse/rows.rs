//! Compressed rows: the form that every operation works on, and the primitives that bring a matrix into it.

use std::borrow::Cow;

use polykern_core::primitive::sparse::{
    Arrange, Assembly, Compressed, Convert, Coordinate, Expand, Keep, Sink, Source, Stage,
};
use polykern_core::primitive::{Operand, Primitive};
use polykern_core::{DType, Desc, Result, ensure};
use polykern_sparse::{Csr, Index, Pattern, Value};

use super::array::{Array, produce};
use crate::plan::Target;
use crate::{Device, TensorRef};

/// A CSR or BSR matrix whose indices are known to be valid.
#[derive(Clone)]
pub struct Rows<'a> {
    /// Counted in blocks.
    pub shape: [usize; 2],
    pub offsets: Array<'a>,
    pub indices: Array<'a>,
    /// `[entries]`, or `[entries, r, c]` with blocks of more than one element.
    pub values: Array<'a>,
    pub canonical: bool,
    pub device: Device,
}

/// A matrix as primitives take it, from operands that start with its [`arrays`](Rows::arrays).
pub fn compressed(shape: [usize; 2], operands: &[Operand]) -> Compressed {
    Compressed { shape, offsets: operands[0], indices: operands[1], values: as_blocks(&operands[2]) }
}

/// Values as `[entries, r, c]`.
pub fn as_blocks(values: &Operand) -> Operand {
    let blocks = || values.view(|desc| desc.unsqueeze(1)?.unsqueeze(2)).expect("a vector can take two more axes");
    if values.rank() == 1 { blocks() } else { *values }
}

/// Checks that sizes and counts fit indices of this type.
pub fn check_fits(index: DType, shape: [usize; 2], entries: usize) -> Result<()> {
    let (limit, bits) = (polykern_sparse::with_index!(index, I => I::LIMIT), 8 * index.size());
    for (count, what) in [(shape[0], "rows"), (shape[1], "columns"), (entries, "entries")] {
        ensure!(count <= limit, Overflow, "{count} {what} overflow {bits}-bit indices, which reach {limit}");
    }
    Ok(())
}

/// What a new matrix will be, before its entries are counted.
pub struct Outline<'d> {
    pub name: &'static str,
    pub device: &'d Device,
    /// Counted in blocks.
    pub shape: [usize; 2],
    pub block: [usize; 2],
    pub index: DType,
    pub dtype: DType,
}

impl Outline<'_> {
    pub fn values(&self, entries: usize) -> Result<Desc> {
        let [r, c] = self.block;
        if r * c == 1 { Desc::new(self.dtype, [entries]) } else { Desc::new(self.dtype, [entries, r, c]) }
    }

    /// The offsets of what `primitive` makes of `inputs`, and the number of its entries.
    pub fn count<P: Into<Primitive>>(
        &self,
        inputs: &[&TensorRef],
        primitive: impl Fn(Assembly, &[Operand]) -> P,
    ) -> Result<(Array<'static>, usize)> {
        let desc = Desc::new(self.index, [self.shape[0] + 1])?;
        let [offsets] = produce(self.name, self.device, [desc], inputs, |written, read| {
            primitive(Assembly { offsets: written[0], stage: Stage::Count }, read)
        })?;
        let last = offsets.select(0, self.shape[0])?;
        let entries = crate::with_element!(self.index, T => crate::Scalar::from(last.item::<T>()?).to::<u64>());
        Ok((offsets, entries as usize))
    }

    /// Counts, and then fills.
    pub fn assemble<P: Into<Primitive>>(
        &self,
        inputs: &[&TensorRef],
        primitive: impl Fn(Assembly, &[Operand]) -> P,
    ) -> Result<Rows<'static>> {
        let (offsets, entries) = self.count(inputs, &primitive)?;
        let descs = [Desc::new(self.index, [entries])?, self.values(entries)?];
        let [indices, values] =
            produce(self.name, self.device, descs, &[inputs, &[&offsets]].concat(), |written, read| {
                let stage = Stage::Fill { indices: written[0], values: Some(as_blocks(&written[1])) };
                primitive(Assembly { offsets: read[inputs.len()], stage }, read)
            })?;
        Ok(Rows { shape: self.shape, offsets, indices, values, canonical: true, device: self.device.clone() })
    }

    /// What `keep` leaves of a matrix of `shape` elements, which `source` finds among `inputs`.
    pub fn convert(
        &self,
        shape: [usize; 2],
        inputs: &[&TensorRef],
        source: impl Fn(&[Operand]) -> Source,
        keep: &Keep,
    ) -> Result<Rows<'static>> {
        check_fits(self.index, shape, 0).map_err(|error| error.within(self.name))?;
        self.assemble(inputs, |assembly, read| Convert {
            shape,
            from: source(read),
            keep: keep.clone(),
            to: Sink::Compressed { block: self.block, assembly },
        })
    }
}

/// One of the variants of [`Coordinate`].
type Kind = fn(Operand) -> Coordinate;

/// Sorts entries into rows, each of whose two coordinates is an array and what kind it is. With `sources`, it also says
/// where each entry came from.
pub fn arrange(
    device: &Device,
    shape: [usize; 2],
    coordinates: [(&TensorRef, Kind); 2],
    values: &TensorRef,
    sources: bool,
) -> Result<(Rows<'static>, Array<'static>)> {
    let ([(rows, rows_as), (cols, cols_as)], entries) = (coordinates, values.shape()[0]);
    let list = |len: usize| Desc::new(rows.dtype(), [len]);
    let (repeats, kept) = (Desc::scalar(DType::I64), list(if sources { entries } else { 0 })?);
    let descs = [list(shape[0] + 1)?, list(entries)?, *values.desc(), repeats, kept];
    let [offsets, indices, values, repeats, kept] =
        produce("sort", device, descs, &[rows, cols, values], |written, read| Arrange {
            output: compressed(shape, written),
            repeats: written[3],
            sources: sources.then_some(written[4]),
            coordinates: [rows_as(read[0]), cols_as(read[1])],
            values: as_blocks(&read[2]),
        })?;
    let canonical = repeats.item::<i64>()? == 0;
    Ok((Rows { shape, offsets, indices, values, canonical, device: device.clone() }, kept))
}

impl<'a> Rows<'a> {
    pub fn arrays(&self) -> [&TensorRef; 3] {
        [&self.offsets, &self.indices, &self.values]
    }

    pub fn block(&self) -> [usize; 2] {
        if let [_, r, c] = *self.values.shape() { [r, c] } else { [1, 1] }
    }

    /// Counted in elements.
    pub fn full_shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.shape[axis] * self.block()[axis])
    }

    /// The outline of a result like this matrix, with these blocks.
    pub fn outline(&self, name: &'static str, block: [usize; 2]) -> Outline<'_> {
        let shape = [0, 1].map(|axis| self.full_shape()[axis].div_ceil(block[axis]));
        Outline { name, device: &self.device, shape, block, index: self.indices.dtype(), dtype: self.values.dtype() }
    }

    pub fn with_values(&self, values: Array<'a>) -> Self {
        Self { values, ..self.clone() }
    }

    pub fn source(&self) -> impl Fn(&[Operand]) -> Source + use<> {
        let shape = self.shape;
        move |read| Source::Compressed(compressed(shape, read))
    }

    /// A canonical copy of what `keep` leaves, in these blocks.
    pub fn filtered(&self, name: &'static str, block: [usize; 2], keep: &Keep) -> Result<Rows<'static>> {
        self.outline(name, block).convert(self.full_shape(), &self.arrays(), self.source(), keep)
    }

    /// The canonical form with these blocks. It is this matrix itself, if that is.
    pub fn in_blocks(&self, block: [usize; 2]) -> Result<Self> {
        if self.canonical && self.block() == block {
            Ok(self.clone())
        } else {
            self.filtered("convert", block, &Keep::ALL)
        }
    }

    pub fn canonical(&self) -> Result<Self> {
        self.in_blocks(self.block())
    }

    /// The canonical form without blocks.
    pub fn scalar(&self) -> Result<Self> {
        self.in_blocks([1, 1])
    }

    pub fn transposed(&self) -> Result<Rows<'static>> {
        let coordinates = [(&*self.indices, Coordinate::Listed as _), (&*self.offsets, Coordinate::Offsets as _)];
        Ok(arrange(&self.device, [self.shape[1], self.shape[0]], coordinates, &self.values.t(), false)?.0)
    }

    /// Each entry's row.
    pub fn row_numbers(&self) -> Result<Array<'static>> {
        let expand = |written: &[Operand], read: &[Operand]| Expand { output: written[0], offsets: read[0] };
        produce("convert", &self.device, [*self.indices.desc()], &[&self.offsets], expand).map(|[rows]| rows)
    }

    /// With the same numbers in these types, which the caller has found wide enough.
    pub fn cast(&self, index: DType, dtype: DType) -> Result<Self> {
        let recast = |array: &Array<'a>| {
            array.cast(if array.dtype().size() == index.size() { array.dtype() } else { index }, &self.device)
        };
        let (offsets, indices) = (recast(&self.offsets)?, recast(&self.indices)?);
        Ok(Self { offsets, indices, values: self.values.cast(dtype, &self.device)?, ..self.clone() })
    }

    /// The rows to launch on `target`. A recording outlives the borrow that keeps validated indices as they are, so it
    /// gets indices that nobody can change.
    #[inline]
    pub fn for_target(&self, target: Target<'_>) -> Result<Cow<'_, Self>> {
        if !target.is_recording() {
            return Ok(Cow::Borrowed(self));
        }
        let (offsets, indices) = (self.offsets.detached(&self.device)?, self.indices.detached(&self.device)?);
        Ok(Cow::Owned(Self { offsets, indices, ..self.clone() }))
    }

    pub fn has_pattern_of(&self, other: &Rows<'_>) -> Result<bool> {
        Ok((self.shape, self.block()) == (other.shape, other.block())
            && self.offsets.has_same_indices(&other.offsets)?
            && self.indices.has_same_indices(&other.indices)?)
    }

    /// The same matrix where the host can read it, for [`pattern`](Self::pattern) and [`csr`](Self::csr) alone.
    pub fn on_host(&self) -> Result<Self> {
        let (offsets, indices) = (self.offsets.on_host()?, self.indices.on_host()?);
        Ok(Self { offsets, indices, values: self.values.on_host()?, ..self.clone() })
    }

    pub fn pattern<I: Index>(&self) -> Result<Pattern<'_, I>> {
        let [rows, cols] = self.shape;
        Ok(Pattern { rows, cols, offsets: self.offsets.indices()?, indices: self.indices.indices()? })
    }

    pub fn csr<T: Value, I: Index>(&self) -> Result<Csr<'_, T, I>> {
        Ok(Csr { pattern: self.pattern()?, values: self.values.as_slice()? })
    }
}

/// Evaluates `$body` with `$csr` standing for a host [`Csr`] of `$rows`, which has no blocks.
macro_rules! with_csr {
    ($rows:expr, $csr:ident => $body:expr) => {{
        let host = $rows.on_host()?;
        polykern_sparse::with_value!(host.values.dtype(), T => polykern_sparse::with_index!(host.indices.dtype(), I => {
            let $csr = host.csr::<T, I>()?;
            $body
        }))
    }};
}

pub(super) use with_csr;

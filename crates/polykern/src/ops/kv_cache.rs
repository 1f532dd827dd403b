//! Key-value caches.

use polykern_core::primitive::{self, Operand};
use polykern_core::{DType, Desc, Result, ensure, error};

use super::check;
use crate::operator::{Lower, needs_output};
use crate::plan::{Program, Target};
use crate::{Device, Operator, Stream, Tensor, TensorRef};

/// Stores new keys or values in a cache, at positions that a tensor gives, rounding them to the cache's type.
///
/// Inputs: rows as `[batch, kv_heads, tokens, d]`; integer positions that broadcast to `[batch, tokens]`; and, if
/// [paged](Self::paged), the page table. Outputs: the cache, in any form that [`Attention`](super::Attention) reads.
/// A position or page outside the cache is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CacheWrite {
    paged: bool,
}

impl CacheWrite {
    /// For a cache of `[batch, kv_heads, capacity, d]`.
    pub fn new() -> Self {
        Self::default()
    }

    /// For a cache of `[pages, kv_heads, page_size, d]`, with a table of `[batch, pages_per_sequence]`.
    #[must_use]
    pub fn paged(self) -> Self {
        Self { paged: true }
    }
}

impl Operator for CacheWrite {}

impl Lower for CacheWrite {
    fn name(&self) -> &'static str {
        "cache_write"
    }

    fn infer(&self, _: &[Operand]) -> Result<Vec<Desc>> {
        needs_output()
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let roles = [("rows", true), ("positions", true), ("page table", self.paged)];
        let [.., pages] = check::optional_inputs(inputs, roles)?;
        let (rows, [batch, heads, tokens, d]) = check::with_rank("the rows", &inputs[0], 2)?;
        let (cache, [sequences, kv_heads, _, width]) = check::with_rank("the cache", check::output(outputs)?, 2)?;
        check::one_precision([("the cache", Some(&cache)), ("the rows", Some(&rows))])?;
        let fits = (heads, d) == (kv_heads, width) && (self.paged || batch == sequences);
        ensure!(fits, Shape, "expected rows with the batch, heads and width of {}, got {}", cache.desc, rows.desc);
        let positions = check::integers("the positions", &inputs[1], &[batch, tokens])?;
        program.push(primitive::CacheWrite { cache, rows, positions, pages: page_table(pages, &cache, batch)?.0 })
    }

    fn checks_outputs(&self) -> bool {
        true
    }
}

/// The page table of a rank-4 `cache` as `[batch, pages_per_sequence]`, if it has one, and a sequence's capacity.
pub(super) fn page_table(table: Option<Operand>, cache: &Operand, batch: usize) -> Result<(Option<Operand>, usize)> {
    let rows = cache.shape()[2];
    let Some(table) = table else { return Ok((None, rows)) };
    ensure!(!cache.is_packed(), Shape, "expected a strided cache to go with a page table, got {}", cache.desc);
    let (table, [_, pages]) = check::with_rank("the page table", &table, 1)?;
    let capacity = pages.checked_mul(rows).filter(|&capacity| capacity <= isize::MAX as usize);
    let capacity = capacity.ok_or_else(|| error!(Overflow, "{pages} pages of {rows} rows exceed the address space"))?;
    Ok((Some(check::integers("the page table", &table, &[batch, pages])?), capacity))
}

/// Keys and values in the layout that a device's attention reads fastest.
///
/// ```
/// use polykern::{DType, Device, KvCache, Operator, ops::Attention};
///
/// let device = Device::best()?;
/// let stream = device.stream()?;
/// let mut cache = KvCache::new(&device, DType::F32, [1, 1, 256, 2])?;
///
/// let token = device.tensor(&[1.0f32, 2.0], [1, 1, 1, 2])?;
/// cache.write(&stream, &token, &token, &device.tensor(&[0u32], [1])?)?;
/// let length = device.tensor(&[1u32], [1])?;
/// let y = Attention::new().causal().lengths().call(&[&token, cache.keys(), cache.values(), &length])?;
/// assert_eq!(y.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Debug)]
pub struct KvCache {
    keys: Tensor,
    values: Tensor,
}

impl KvCache {
    /// A cache of zeros, with shape `[batch, kv_heads, capacity, d]`.
    pub fn new(device: &Device, dtype: DType, shape: [usize; 4]) -> Result<Self> {
        Self::with_value_width(device, dtype, shape, shape[3])
    }

    /// As [`new`](Self::new), with values of another width than the keys.
    pub fn with_value_width(device: &Device, dtype: DType, shape: [usize; 4], value_width: usize) -> Result<Self> {
        let [batch, heads, capacity, d] = shape;
        let zeros = |shape: [usize; 4], by_columns| {
            device.packed_zeros(dtype, &shape, by_columns).map_err(|error| error.within("KvCache"))
        };
        // Each is the right-hand side of a product: `q @ keys.t()`, and `weights @ values`.
        let keys = zeros([batch, heads, d, capacity], true)?.into_transposed();
        Ok(Self { keys, values: zeros([batch, heads, capacity, value_width], false)? })
    }

    /// Stores `keys` and `values`, `[batch, kv_heads, tokens, d]`, at `positions`. See [`CacheWrite`].
    pub fn write(
        &mut self,
        stream: &Stream,
        keys: &TensorRef,
        values: &TensorRef,
        positions: &TensorRef,
    ) -> Result<()> {
        // The values are checked before the keys are written, so that a refusal never leaves half a token behind.
        let (write, device) = (CacheWrite::new(), stream.device());
        let (outputs, inputs) = (&mut [&mut *self.values], &[values, positions]);
        let write_values = device.plans().get(&write, device, Some(outputs), inputs)?;
        ensure!(values.is_usable_on(device), Device, "cache_write: expected the values on {device}, got {values:?}");
        write.run(stream, &mut [&mut self.keys], &[keys, positions])?;
        write_values.run_checked(Target::stream(stream), outputs, inputs)
    }

    /// The keys, `[batch, kv_heads, capacity, d]`. They can be sliced along the first two axes, and copied out.
    pub fn keys(&self) -> &TensorRef {
        &self.keys
    }

    /// The values, likewise.
    pub fn values(&self) -> &TensorRef {
        &self.values
    }

    /// The keys and the values, to write one sequence of a batch or to copy a saved cache back in.
    pub fn parts_mut(&mut self) -> [&mut TensorRef; 2] {
        [&mut self.keys, &mut self.values]
    }
}

//! Attention.

use polykern_core::primitive::{self, MathMode, Operand};
use polykern_core::{DType, Desc, Dims, Format, Real, Result, ensure};

use super::{check, kv_cache};
use crate::Operator;
use crate::operator::Lower;
use crate::plan::Program;

/// `softmax(scale * q @ k^T + mask) @ v`, fused so that the scores are never stored.
///
/// Inputs, in this order:
/// - queries, `[batch, heads, tokens, d]`. Here and below, leading axes of length 1 may be left out;
/// - keys, `[batch, kv_heads, capacity, d]`, and values, `[batch, kv_heads, capacity, dv]`, of one type: tensors with
///   any strides, or those of a [`KvCache`](crate::KvCache). Each run of `heads / kv_heads` heads shares one of theirs;
/// - whichever of [lengths](Self::lengths), the [page table](Self::paged) and the [mask](Self::mask) are asked for.
///
/// Outputs: one, `[batch, heads, tokens, dv]`.
///
/// A key that a query does not see has no effect whatever it or its value holds, and a query that sees no key gives
/// zeros. Scores and sums are kept in `f32`, or `f64` if the operands are, with the errors of
/// [`Matmul`](super::Matmul) and [`Softmax`](super::Softmax). With `bf16` queries and keys the weights
/// are rounded to `bf16`, which adds an error of 2^-8 of the largest value, unless [`MathMode::Strict`] forbids it.
///
/// ```
/// use polykern::View;
///
/// let zeros = View::new(&[0.0f32; 2], [2, 1])?;
/// let y = polykern::causal_attention(&zeros, &zeros, &View::new(&[2.0f32, 4.0], [2, 1])?)?;
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), polykern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attention {
    causal: bool,
    lengths: bool,
    paged: bool,
    mask: bool,
    scale: Option<Real>,
    mode: MathMode,
}

impl Attention {
    /// Every query sees every key, and the scale is `1 / sqrt(d)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// The queries are the last tokens of their sequence, and each sees no key after its own position.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Takes `[batch]` integers: how many keys each sequence has so far, the queries' own included.
    #[must_use]
    pub fn lengths(self) -> Self {
        Self { lengths: true, ..self }
    }

    /// Keys and values are `[pages, kv_heads, page_size, d]`. It takes the lengths, and then a table of
    /// `[batch, pages_per_sequence]` integers that lists each sequence's pages in order.
    #[must_use]
    pub fn paged(self) -> Self {
        Self { paged: true, ..self.lengths() }
    }

    /// Takes a mask that broadcasts to `[batch, heads, tokens, capacity]`: bools that are true where a key is seen, or
    /// floats that are added to the scores, where minus infinity hides a key.
    #[must_use]
    pub fn mask(self) -> Self {
        Self { mask: true, ..self }
    }

    /// Sets what scores are multiplied by.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(Real(scale)), ..self }
    }

    /// Sets which shortcuts are allowed with `bf16`.
    #[must_use]
    pub fn mode(self, mode: MathMode) -> Self {
        Self { mode, ..self }
    }

    fn inputs(&self, inputs: &[Operand]) -> Result<[Option<Operand>; 6]> {
        let optional = [("lengths", self.lengths), ("page table", self.paged), ("mask", self.mask)];
        let [lengths, table, mask] = optional;
        check::optional_inputs(inputs, [("queries", true), ("keys", true), ("values", true), lengths, table, mask])
    }
}

impl Operator for Attention {}

impl Lower for Attention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn infer(&self, inputs: &[Operand]) -> Result<Vec<Desc>> {
        self.inputs(inputs)?;
        let queries = &inputs[0];
        let mut shape = Dims::new(queries.shape())?;
        shape[queries.axis(-1)?] = check::with_rank::<4>("the values", &inputs[2], 2)?.1[3];
        Ok(vec![Desc::new(queries.dtype(), shape)?])
    }

    fn lower(&self, program: &mut Program, outputs: &[Operand], inputs: &[Operand]) -> Result<()> {
        let [.., lengths, pages, mask] = self.inputs(inputs)?;
        let (queries, [batch, heads, tokens, d]) = check::with_rank("the queries", &inputs[0], 2)?;
        let (keys, [sequences, kv_heads, rows, key_width]) = check::with_rank("the keys", &inputs[1], 2)?;
        let (values, [.., dv]) = check::with_rank::<4>("the values", &inputs[2], 2)?;
        let output = outputs[0].broadcast(&[batch, heads, tokens, dv])?;

        let additive = mask.as_ref().filter(|mask| mask.dtype() != DType::Bool);
        let floats = [("the queries", Some(&queries)), ("the keys", Some(&keys)), ("the output", Some(&output))];
        check::one_precision(floats.into_iter().chain([("a mask that is not bool", additive)]))?;
        check::same_type("the values, like the keys", &values, keys.dtype())?;
        let (q, k, v) = (inputs[0].desc, inputs[1].desc, inputs[2].desc);
        ensure!(d > 0 && key_width == d, Shape, "expected queries and keys of one width above 0, got {q} and {k}");
        ensure!(values.shape()[..3] == keys.shape()[..3], Shape, "expected one value per key, got {k} and {v}");
        let grouped = kv_heads > 0 && heads.is_multiple_of(kv_heads);
        ensure!(grouped, Shape, "expected the {heads} query heads to be a multiple of the {kv_heads} key heads");
        let formats = (keys.format(), values.format());
        let packed = formats == (Format::Packed { transposed: true }, Format::Packed { transposed: false });
        let plain = formats == (Format::Strided, Format::Strided);
        // Values of width 0 are never packed, even in a `KvCache`, and leave nothing to compute.
        let one_form = plain || packed || dv == 0;
        ensure!(one_form, Shape, "expected strided keys and values, or those of a KvCache, got {k} and {v}");
        let scale = self.scale.map_or(1.0 / (d as f64).sqrt(), |scale| scale.0);
        ensure!(scale.is_finite(), Argument, "expected a finite scale, got {scale}");

        let (pages, capacity) = kv_cache::page_table(pages, &keys, batch)?;
        let sequences = if self.paged { sequences } else { batch };
        program.push(primitive::Attention {
            output,
            queries,
            keys: check::broadcast("the keys", &keys, &[sequences, kv_heads, rows, d])?,
            values: check::broadcast("the values", &values, &[sequences, kv_heads, rows, dv])?,
            lengths: lengths.map(|lengths| check::integers("the lengths", &lengths, &[batch])).transpose()?,
            pages,
            mask: mask
                .map(|mask| check::broadcast("the mask", &mask, &[batch, heads, tokens, capacity]))
                .transpose()?,
            causal: self.causal,
            scale,
            mode: self.mode,
        })
    }
}

shorthand! {
    /// Attention in which every query sees every key. See [`Attention`].
    attention, attention_into (queries, keys, values) => Attention::new()
}

shorthand! {
    /// Attention in which no query sees a key after its own position. See [`Attention`].
    causal_attention, causal_attention_into (queries, keys, values) => Attention::new().causal()
}

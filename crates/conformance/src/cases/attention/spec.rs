//! One attention call: its settings, its name and its operator.

use polykern::DType::{self, *};
use polykern::{ErrorKind, KvCache, MathMode, Operator, Result, Stream, TensorRef, ops::Attention};

use super::operands::Operands;
use crate::Case;
use crate::array::{Array, shape_name};
use crate::cases::{option, types_name};
use crate::data::Data;
use crate::layout::Layout::{self, Contiguous};
use crate::problem::Problem;

/// How keys and values are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    Packed,
    Plain(Layout),
    /// With pages of this size.
    Paged(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    None,
    /// Bools for each head and query. They hide everything from one query, and the first keys from another.
    Bool,
    /// The same as floats, with a bias where a key is seen.
    Float,
    /// Bools for each sequence, which hide the same keys from all its queries.
    Padding,
    /// Floats for each query that all heads share, hiding with a huge finite number as `transformers` does.
    Finite,
}

/// What is wrong with the data, or looks as if it were.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    None,
    /// A key that some queries see and others do not is NaN.
    NanKey,
    /// Such a key's value holds NaN and infinity.
    NanValue,
    /// Scores far above what `exp` can take, and far below.
    Extreme,
    BadLength,
    NegativeLength,
    BadPage,
}

#[derive(Clone)]
pub struct Spec {
    /// Of the queries, of the cache and of the output.
    pub types: [DType; 3],
    pub cache: Cache,
    pub batch: usize,
    pub kv_heads: usize,
    /// Query heads for each key-value head.
    pub group: usize,
    pub tokens: usize,
    /// The capacity, before it is rounded up to whole pages.
    pub keys: usize,
    /// `d` and `dv`.
    pub widths: [usize; 2],
    pub lengths: Option<Vec<usize>>,
    pub index_type: DType,
    pub causal: bool,
    pub mask: Mask,
    pub scale: Option<f64>,
    pub mode: MathMode,
    /// Of the queries, the mask and the output.
    pub layout: Layout,
    pub hazard: Hazard,
}

impl Spec {
    /// Causal, for one sequence with two heads that share their keys.
    pub fn new(types: [DType; 3], cache: Cache, tokens: usize, keys: usize, d: usize) -> Self {
        Self {
            types,
            cache,
            batch: 1,
            kv_heads: 1,
            group: 2,
            tokens,
            keys,
            widths: [d; 2],
            lengths: None,
            index_type: I32,
            causal: true,
            mask: Mask::None,
            scale: None,
            mode: MathMode::Fast,
            layout: Contiguous,
            hazard: Hazard::None,
        }
    }

    /// A sequence of each of these lengths.
    pub fn with_lengths(&self, lengths: &[usize]) -> Self {
        Self { batch: lengths.len(), lengths: Some(lengths.to_vec()), ..self.clone() }
    }

    pub fn length(&self, sequence: usize) -> usize {
        self.lengths.as_ref().map_or(self.keys, |lengths| lengths[sequence])
    }

    pub fn capacity(&self) -> usize {
        if let Cache::Paged(size) = self.cache { self.keys.next_multiple_of(size) } else { self.keys }
    }

    pub fn heads(&self) -> usize {
        self.kv_heads * self.group
    }

    pub fn case(self) -> Case {
        let cache = match self.cache {
            Cache::Packed => "packed".into(),
            Cache::Plain(layout) => layout.to_string(),
            Cache::Paged(size) => format!("paged-{size}"),
        };
        let size = shape_name(&[self.batch, self.heads(), self.tokens, self.widths[0]]);
        let lengths = self.lengths.iter().flatten().map(|length| format!("-{length}"));
        let name = [
            format!("attention/{}/{cache}/{size}/keys-{}x{}", types_name(&self.types), self.kv_heads, self.keys),
            option(self.widths[0] != self.widths[1], format_args!("dv-{}", self.widths[1])),
            option(self.lengths.is_some(), format_args!("lengths{}", String::from_iter(lengths))),
            option(self.index_type != I32, format_args!("as-{}", self.index_type)),
            option(self.causal, "causal"),
            option(self.mask != Mask::None, format_args!("{:?}-mask", self.mask)),
            option(self.scale.is_some(), format_args!("scale-{}", self.scale.unwrap_or(0.0))),
            option(self.mode == MathMode::Strict, "strict"),
            option(self.layout != Contiguous, format_args!("queries-{}", self.layout)),
            option(self.hazard != Hazard::None, format_args!("{:?}", self.hazard)),
        ];
        Case::new(name.concat().to_lowercase(), move |data| Ok(self.problem(data)))
    }

    fn problem(&self, data: &mut Data) -> Problem {
        let operands = Operands::new(self, data);
        let output = Array::blank(self.types[2], &[self.batch, self.heads(), self.tokens, self.widths[1]]);
        let bounds = [vec![operands.bound(self); output.len()]];
        let (outputs, inputs) = ([output.laid(self.layout)], operands.into_inputs(self, data));

        let attention = self.operator();
        let problem = match self.cache {
            Cache::Packed => Problem::calling(move |s, o, i| through_kv_cache(attention, s, o, i), outputs, inputs),
            _ => Problem::new(attention, outputs, inputs),
        };
        let fails = matches!(self.hazard, Hazard::BadLength | Hazard::NegativeLength | Hazard::BadPage);
        if fails { problem.failing(ErrorKind::Index) } else { problem.within(bounds) }
    }

    fn operator(&self) -> Attention {
        type Set = fn(Attention) -> Attention;
        let settings: [(bool, Set); 4] = [
            (self.causal, Attention::causal),
            (self.lengths.is_some(), Attention::lengths),
            (matches!(self.cache, Cache::Paged(_)), Attention::paged),
            (self.mask != Mask::None, Attention::mask),
        ];
        let plain = self.scale.map_or(Attention::new(), |scale| Attention::new().scale(scale)).mode(self.mode);
        settings.into_iter().filter(|(on, _)| *on).fold(plain, |attention, (_, set)| set(attention))
    }
}

fn through_kv_cache(
    attention: Attention,
    stream: &Stream,
    outputs: &mut [&mut TensorRef],
    inputs: &[&TensorRef],
) -> Result<()> {
    let (keys, values, device) = (inputs[1], inputs[2], stream.device());
    let shape: [usize; 4] = std::array::from_fn(|axis| keys.shape()[axis]);
    let mut cache = KvCache::with_value_width(device, keys.dtype(), shape, values.shape()[3])?;
    let positions = device.tensor(&Vec::from_iter(0..shape[2] as u32), [shape[2]])?;
    cache.write(stream, keys, values, &positions)?;
    attention.run(stream, outputs, &[&[inputs[0], cache.keys(), cache.values()], &inputs[3..]].concat())
}

//! What a dense case is. Its serialised fields are the words of the request that every contestant receives.

use serde::Serialize;

use crate::compare::words::{to_value, word, words};
use crate::record::Target;

/// Rotated operands are spread over this much memory, which no cache holds.
const ROTATION_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Family {
    pub name: &'static str,
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DType {
    F64,
    F32,
    Bf16,
    F16,
}

impl DType {
    pub fn size(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::Bf16 | Self::F16 => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Weights {
    /// Given as `n` by `k`. The contestant may rearrange them beforehand.
    Packed,
    /// `k` by `n`, used as they are.
    Plain,
    /// `n` by `k`, used as they are: `x @ w.t()`.
    Transposed,
}

/// `x` is `[batch, m, k]` with `x_stride` between rows, and the result is `[batch, m, n]`.
#[derive(Clone, Copy, Serialize)]
pub struct Matmul {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub x_stride: usize,
    pub weights: Weights,
    /// Adds `bias`, one value for each column, and applies the exact GELU.
    pub bias_gelu: bool,
}

/// Causal attention. `q` and the result are `[heads, queries, dim]`; `k` and `v` are `[kv_heads, keys, dim]`.
#[derive(Clone, Copy, Serialize)]
pub struct Attention {
    pub heads: usize,
    pub kv_heads: usize,
    pub dim: usize,
    /// One, or as many as there are keys.
    pub queries: usize,
    pub keys: usize,
    /// Whether the contestant may keep keys and values in a layout of its own.
    pub packed: bool,
}

/// `x` and the result are `[tokens, heads, dim]`.
#[derive(Clone, Copy, Serialize)]
pub struct Rope {
    pub tokens: usize,
    pub heads: usize,
    pub dim: usize,
    pub first_position: usize,
    pub base: f64,
    /// Pairs neighbours, instead of features half a head apart.
    pub interleaved: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    First,
    Last,
    All,
}

/// An operator on a matrix `x`. `other` has the same shape; `weight` and `bias` have a value for each column.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "op")]
pub enum MatrixOp {
    Softmax,
    LayerNorm {
        epsilon: f64,
    },
    RmsNorm {
        epsilon: f64,
    },
    /// The RMS norm of `x + other`. That sum is a second result.
    AddRmsNorm {
        epsilon: f64,
    },
    /// `silu(x) * other`.
    Swiglu,
    Gelu,
    Copy,
    Transpose,
    Add,
    /// `x * weight + bias`, where `bias` has a value for each row instead.
    ScaleShift,
    /// To bf16.
    Cast,
    Sum {
        axis: Axis,
    },
    Argmax,
    /// The rows that `ids` names.
    Gather {
        count: usize,
    },
    /// A `top_k` of 0 keeps every token.
    Sample {
        temperature: f64,
        top_k: usize,
        top_p: f64,
    },
}

#[derive(Clone, Copy, Serialize)]
pub struct Matrix {
    #[serde(flatten)]
    pub op: MatrixOp,
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case", tag = "op")]
pub enum Problem {
    Matmul(Matmul),
    Attention(Attention),
    Rope(Rope),
    #[serde(untagged)]
    Matrix(Matrix),
}

#[derive(Clone, Copy)]
pub struct Case {
    pub family: Family,
    pub dtype: DType,
    pub problem: Problem,
    pub rotation_bytes: usize,
}

impl Case {
    pub fn new(family: Family, (dtype, problem): (DType, Problem)) -> Self {
        Self { family, dtype, problem, rotation_bytes: ROTATION_BYTES }
    }

    /// Whether the time to queue the work is wanted, rather than the time to do it.
    pub fn times_host(&self) -> bool {
        matches!(self.family.target, Target::NearDriver { .. })
    }

    pub fn name(&self) -> String {
        let dtype = word(self.dtype);
        let when = |condition: bool, text: String| if condition { text } else { String::new() };
        let name = match self.problem {
            Problem::Matmul(Matmul { batch, m, n, k, x_stride, weights, bias_gelu }) => [
                format!("{dtype}-{m}x{n}x{k}-{}", word(weights)),
                when(batch > 1, format!("-batch{batch}")),
                when(x_stride != k, format!("-stride{x_stride}")),
                when(bias_gelu, "-bias-gelu".to_owned()),
            ]
            .concat(),
            Problem::Attention(Attention { heads, kv_heads, dim, queries, keys, packed }) => {
                let cache = if packed { "packed" } else { "plain" };
                format!("{dtype}-h{heads}-kv{kv_heads}-d{dim}-{queries}x{keys}-{cache}")
            }
            Problem::Rope(Rope { tokens, heads, dim, interleaved, .. }) => {
                format!("{dtype}-{tokens}x{heads}x{dim}-{}", if interleaved { "interleaved" } else { "halves" })
            }
            Problem::Matrix(Matrix { op, rows, columns }) => {
                let detail = match op {
                    MatrixOp::Sum { axis } => format!("-{}", word(axis)),
                    MatrixOp::Gather { count } => format!("-take{count}"),
                    MatrixOp::Sample { top_k, top_p, .. } => format!("-k{top_k}-p{top_p}"),
                    _ => String::new(),
                };
                format!("{}-{dtype}-{rows}x{columns}{detail}", word(&to_value(op)["op"]))
            }
        };
        format!("{}/{name}", self.family.name)
    }

    /// How many copies of the weights or of the key-value cache to take in turn. While a model decodes they come from
    /// memory, so one copy that stays in the cache would flatter every contestant.
    pub fn copies(&self) -> usize {
        let elements = match self.problem {
            Problem::Matmul(Matmul { m, n, k, .. }) if m <= 16 && n * k > 64 * 64 => n * k,
            Problem::Attention(Attention { kv_heads, dim, queries: 1, keys, .. }) => 2 * kv_heads * keys * dim,
            _ => return 1,
        };
        self.rotation_bytes.div_ceil(elements * self.dtype.size())
    }

    /// The case as `key=value` words.
    pub fn fields(&self) -> String {
        let (dtype, copies, host_time) = (word(self.dtype), self.copies(), self.times_host());
        format!("suite=dense dtype={dtype} copies={copies} host_time={host_time} {}", words(self.problem))
    }
}

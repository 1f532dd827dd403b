//! The one list of dense cases: the shapes of real models, and odd ones drawn from the seed.

use super::case::DType::{Bf16, F16, F32, F64};
use super::case::Weights::{Packed, Plain, Transposed};
use super::case::{Attention, Axis, Case, DType, Family, Matmul, Matrix, MatrixOp, Problem, Rope, Weights};
use crate::compare::random::Random;
use crate::record::Target;

pub const fn family(name: &'static str, ratio: f64) -> Family {
    Family { name, target: Target::Ratio { ratio } }
}

const BEYOND_PEERS_OR_AT_BANDWIDTH: Target = Target::RatioOrBandwidth { ratio: 1.2, share: 0.9 };

const MATMUL_LARGE: Family = Family { name: "matmul-large", target: Target::RatioAndPeak { ratio: 0.95, share: 0.88 } };
const MATMUL_TINY: Family = Family { name: "matmul-tiny", target: BEYOND_PEERS_OR_AT_BANDWIDTH };
const MATMUL_FEW_ROWS: Family = Family { name: "matmul-few-rows", target: BEYOND_PEERS_OR_AT_BANDWIDTH };
const MATMUL_F16: Family = Family { name: "matmul-f16", target: BEYOND_PEERS_OR_AT_BANDWIDTH };
const ATTENTION_PREFILL: Family = family("attention-prefill", 1.3);
const ATTENTION_DECODE: Family = family("attention-decode", 1.3);
const ATTENTION_PLAIN: Family = family("attention-plain", 0.9);
pub const ROW_ONE: Family = family("row-one", 2.0);
const ROW_CACHE: Family = family("row-cache", 0.9);
const ROW_MEMORY: Family = family("row-memory", 1.3);
const ROPE: Family = family("rope", 3.0);
const TRANSPOSE: Family = family("transpose", 2.0);
const OTHER: Family = family("other", 0.9);
pub const OVERHEAD: Family =
    Family { name: "overhead", target: Target::Latency { planned_seconds: 100e-9, eager_seconds: 500e-9 } };

pub fn all(seed: u64) -> Vec<Case> {
    type Draw = fn(&mut Random) -> Vec<(DType, Problem)>;
    let families: [(Family, Draw); 14] = [
        (MATMUL_LARGE, large_products),
        (MATMUL_TINY, tiny_products),
        (MATMUL_FEW_ROWS, few_row_products),
        (MATMUL_F16, f16_products),
        (ATTENTION_PREFILL, prefill_attention),
        (ATTENTION_DECODE, decode_attention),
        (ATTENTION_PLAIN, |_| plain_attention()),
        (ROW_ONE, |random| row_operators([[1, 4096], [1, random.prime(500..1500)]])),
        (ROW_CACHE, |random| row_operators([[512, 576], [random.prime(100..300), random.beside_tile(64, 8..20)]])),
        (ROW_MEMORY, |_| row_operators([[8192, 4096]])),
        (ROPE, rotations),
        (TRANSPOSE, large_transposes),
        (OTHER, other_operators),
        (OVERHEAD, |_| tiny_calls()),
    ];
    let cases = |(family, draw): (Family, Draw)| {
        let problems = draw(&mut Random::new(seed, family.name));
        problems.into_iter().map(move |problem| Case::new(family, problem))
    };
    families.into_iter().flat_map(cases).collect()
}

pub fn product([m, n, k]: [usize; 3], weights: Weights) -> Matmul {
    Matmul { batch: 1, m, n, k, x_stride: k, weights, bias_gelu: false }
}

pub fn products(dtypes: &[DType], products: &[Matmul]) -> Vec<(DType, Problem)> {
    dtypes.iter().flat_map(|&dtype| products.iter().map(move |&product| (dtype, Problem::Matmul(product)))).collect()
}

fn large_products(random: &mut Random) -> Vec<(DType, Problem)> {
    let primes = [(); 3].map(|()| random.prime(400..1200));
    let beside_tiles = [random.beside_tile(48, 6..16), random.beside_tile(64, 8..20), random.beside_tile(64, 8..20)];
    let tall = [random.prime(4000..9000), random.beside_tile(64, 2..4), random.prime(200..400)];
    let flat = [random.prime(40..100), random.prime(3000..6000), random.prime(600..1200)];
    let in_both_types = [
        product([512, 1536, 576], Packed),
        product([512, 576, 1536], Packed),
        product([128, 4096, 4096], Packed),
        product([2048; 3], Packed),
        product(primes, Packed),
        product(beside_tiles, Packed),
        product(tall, Packed),
        product(flat, Packed),
        Matmul { bias_gelu: true, ..product([512, 1536, 576], Packed) },
        product([1024; 3], Plain),
        product([512, 1536, 576], Transposed),
    ];
    let in_f32 = [
        product([256; 3], Plain),
        Matmul { x_stride: 2048, ..product(primes, Plain) },
        Matmul { batch: 12, ..product([128, 128, 64], Transposed) },
        Matmul { batch: 8, ..product([256; 3], Plain) },
    ];
    let in_f64 = [product([1024; 3], Plain), product(primes, Transposed)];
    [products(&[F32, Bf16], &in_both_types), products(&[F32], &in_f32), products(&[F64], &in_f64)].concat()
}

fn tiny_products(random: &mut Random) -> Vec<(DType, Problem)> {
    let primes = [(); 3].map(|()| random.prime(7..64));
    let beside_tiles = [(); 3].map(|()| random.beside_tile(16, 1..4));
    let squares = [16, 32, 64].map(|side| product([side; 3], Plain));
    let in_f32 = [product(primes, Plain), product(beside_tiles, Plain), product([32; 3], Transposed)];
    [
        products(&[F32, Bf16], &squares),
        products(&[F32], &in_f32),
        products(&[F32, Bf16], &[product([64; 3], Packed)]),
        products(&[F64], &[product([32; 3], Plain)]),
    ]
    .concat()
}

fn few_row_products(random: &mut Random) -> Vec<(DType, Problem)> {
    let odd = [random.prime(2..16), random.prime(1000..3000), random.beside_tile(64, 10..30)];
    let packed = [[1, 1536, 576], [4, 1536, 576], [16, 1536, 576], [1, 4096, 4096], [16, 4096, 4096], odd];
    let transposed = [[1, 4096, 4096], [8, 1536, 576]];
    [
        products(&[F32, Bf16], &packed.map(|shape| product(shape, Packed))),
        products(&[F32, Bf16], &transposed.map(|shape| product(shape, Transposed))),
    ]
    .concat()
}

fn f16_products(random: &mut Random) -> Vec<(DType, Problem)> {
    let odd_rows = [random.beside_tile(48, 4..10), 64 * random.within(8..20), 64 * random.within(8..20)];
    let packed = [[512, 1536, 576], odd_rows, [1, 4096, 4096], [8, 1536, 576]].map(|shape| product(shape, Packed));
    [products(&[F16], &packed), products(&[F16], &[product([512, 576, 1536], Transposed)])].concat()
}

/// Each shape is heads, key-value heads, dimension, queries and keys.
fn attention(shapes: &[[usize; 5]], packed: bool) -> Vec<(DType, Problem)> {
    let problem = move |&[heads, kv_heads, dim, queries, keys]: &[usize; 5]| {
        Problem::Attention(Attention { heads, kv_heads, dim, queries, keys, packed })
    };
    [F32, Bf16].into_iter().flat_map(|dtype| shapes.iter().map(move |shape| (dtype, problem(shape)))).collect()
}

fn prefill_attention(random: &mut Random) -> Vec<(DType, Problem)> {
    let tokens = random.prime(150..700);
    let odd = [14, 2, random.pick(&[64, 80, 96]), tokens, tokens];
    attention(&[[9, 3, 64, 512, 512], [32, 8, 128, 512, 512], [8, 2, 128, 2048, 2048], odd], true)
}

fn decode_attention(random: &mut Random) -> Vec<(DType, Problem)> {
    let odd = [14, 2, random.pick(&[64, 80, 96]), 1, random.prime(700..3000)];
    attention(&[[9, 3, 64, 1, 512], [9, 3, 64, 1, 2048], [32, 8, 128, 1, 4096], odd], true)
}

fn plain_attention() -> Vec<(DType, Problem)> {
    attention(&[[9, 3, 64, 512, 512], [32, 8, 128, 1, 4096]], false)
}

fn on_matrix(op: MatrixOp, [rows, columns]: [usize; 2]) -> (DType, Problem) {
    (F32, Problem::Matrix(Matrix { op, rows, columns }))
}

pub const EPSILON: f64 = 1e-5;

fn row_operators<const SHAPES: usize>(shapes: [[usize; 2]; SHAPES]) -> Vec<(DType, Problem)> {
    use MatrixOp::{Gelu, LayerNorm, RmsNorm, Softmax, Swiglu};
    let operators = [Softmax, LayerNorm { epsilon: EPSILON }, RmsNorm { epsilon: EPSILON }, Swiglu, Gelu];
    operators.into_iter().flat_map(|op| shapes.map(|shape| on_matrix(op, shape))).collect()
}

fn rotations(random: &mut Random) -> Vec<(DType, Problem)> {
    let odd = [random.prime(50..200), random.prime(5..20), random.pick(&[80, 96])];
    let halves = [[1, 32, 128], [512, 9, 64], [8192, 32, 128], odd].map(|shape| (shape, false));
    let interleaved = [[1, 32, 128], [512, 9, 64]].map(|shape| (shape, true));
    let rotation = |([tokens, heads, dim], interleaved): ([usize; 3], bool)| {
        (F32, Problem::Rope(Rope { tokens, heads, dim, first_position: 100, base: 10_000.0, interleaved }))
    };
    halves.into_iter().chain(interleaved).map(rotation).collect()
}

fn large_transposes(random: &mut Random) -> Vec<(DType, Problem)> {
    let primes = [(); 2].map(|()| random.prime(4000..6000));
    [[8192, 4096], primes].map(|shape| on_matrix(MatrixOp::Transpose, shape)).to_vec()
}

fn other_operators(random: &mut Random) -> Vec<(DType, Problem)> {
    use MatrixOp::{Add, Argmax, Cast, Gather, Sample, ScaleShift, Sum, Transpose};
    let [first, last, all] = [Axis::First, Axis::Last, Axis::All].map(|axis| Sum { axis });
    let odd = [random.prime(200..600), random.prime(300..900)];
    let thin = [random.prime(30_000..60_000), random.prime(3..14)];
    let sample = |top_k, top_p| Sample { temperature: 0.8, top_k, top_p };
    let shapes: [(&[MatrixOp], [usize; 2]); 7] = [
        (&[Add, ScaleShift, Cast, first, last, all, Transpose], odd),
        (&[Add, ScaleShift, Cast, first, last, all], [8192, 4096]),
        (&[ScaleShift, first, last], thin),
        (&[Argmax, sample(40, 0.95), sample(0, 0.9)], [1, 49_152]),
        (&[Argmax, sample(40, 0.95)], [8, 151_936]),
        (&[Gather { count: 512 }], [49_152, 576]),
        (&[Transpose], [512, 576]),
    ];
    shapes.iter().flat_map(|&(operators, shape)| operators.iter().map(move |&op| on_matrix(op, shape))).collect()
}

fn tiny_calls() -> Vec<(DType, Problem)> {
    let operators = [MatrixOp::Add, MatrixOp::Softmax, MatrixOp::RmsNorm { epsilon: EPSILON }];
    [operators.map(|op| on_matrix(op, [1, 16])).to_vec(), products(&[F32], &[product([4; 3], Plain)])].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn names(seed: u64) -> BTreeSet<String> {
        all(seed).iter().map(Case::name).collect()
    }

    #[test]
    fn every_case_has_its_own_name() {
        (0..20).for_each(|seed| assert_eq!(names(seed).len(), all(seed).len(), "seed {seed}"));
    }

    #[test]
    fn the_seed_decides_the_odd_shapes() {
        assert_eq!(names(1), names(1));
        assert_ne!(names(1), names(2));
    }
}

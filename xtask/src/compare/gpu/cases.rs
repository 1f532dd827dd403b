//! The one list of operator cases for a GPU: the shapes of real models, and odd ones drawn from the seed.

use crate::compare::dense::case::DType::{Bf16, F32};
use crate::compare::dense::case::MatrixOp::{self, Add, AddRmsNorm, Cast, Gelu, LayerNorm, RmsNorm, Softmax, Swiglu};
use crate::compare::dense::case::Weights::{Packed, Plain, Transposed};
use crate::compare::dense::case::{Attention, Case, DType, Family, Matrix, Problem, Rope};
use crate::compare::dense::cases::{EPSILON, family, product, products};
use crate::compare::random::Random;
use crate::record::Target;

/// In a small run, every long axis is this many times shorter.
const SHRINK: usize = 64;
/// Several times the size of a GPU's cache, even in bf16.
const LARGE: [usize; 2] = [32_768, 4096];

const fn at_bandwidth(name: &'static str) -> Family {
    Family { name, target: Target::Bandwidth { share: 0.85 } }
}

const fn fused(name: &'static str) -> Family {
    Family { name, target: Target::OverPytorch { eager: 2.0, graphs: None } }
}

const LAUNCH: Family = Family { name: "launch", target: Target::NearDriver { extra_seconds: 1e-6 } };

pub fn all(seed: u64, small: bool) -> Vec<Case> {
    let mut random = Random::new(seed, "gpu");
    let odd = [random.prime(25_000..35_000), random.prime(3000..5000)];
    let (odd_keys, odd_tokens) = (random.prime(40_000..60_000), random.prime(2500..3500));
    let odd_product = [random.prime(3000..5000), 64 * random.within(40..100), 64 * random.within(40..100)];

    let long = |len: usize| if small { len.div_ceil(SHRINK) } else { len };
    let matrix = |op, dtype, shape: [usize; 2]| on_matrix(op, dtype, shape.map(long));
    let rope = |dtype, tokens, heads| {
        let (tokens, first_position) = (long(tokens), 100);
        (dtype, Problem::Rope(Rope { tokens, heads, dim: 128, first_position, base: 10_000.0, interleaved: false }))
    };
    let attention = |dim, queries, keys| {
        let (queries, keys, packed) = (long(queries), long(keys), queries == 1);
        (Bf16, Problem::Attention(Attention { heads: 32, kv_heads: 8, dim, queries, keys, packed }))
    };
    let (decode, prefill) = (|dim, keys| attention(dim, 1, keys), |dim, tokens| attention(dim, tokens, tokens));
    let matmuls = [([8192; 3], Transposed), ([4096; 3], Plain), ([4096, 14_336, 4096], Packed), (odd_product, Packed)];
    let matmuls = matmuls.map(|(shape, weights)| product(shape.map(long), weights));
    let (rms, layer, add_rms) =
        (RmsNorm { epsilon: EPSILON }, LayerNorm { epsilon: EPSILON }, AddRmsNorm { epsilon: EPSILON });

    let families = [
        (at_bandwidth("copy"), vec![matrix(MatrixOp::Copy, Bf16, LARGE), matrix(MatrixOp::Transpose, F32, LARGE)]),
        (at_bandwidth("map"), vec![matrix(Add, F32, odd), matrix(Gelu, Bf16, LARGE), matrix(Cast, F32, LARGE)]),
        (at_bandwidth("norm"), vec![matrix(rms, Bf16, LARGE), matrix(rms, F32, odd), matrix(layer, Bf16, LARGE)]),
        (
            at_bandwidth("softmax"),
            vec![matrix(Softmax, Bf16, LARGE), matrix(Softmax, F32, odd), matrix(Softmax, F32, [1024, 128_256])],
        ),
        (at_bandwidth("rope"), vec![rope(Bf16, 32_768, 32), rope(F32, odd[0], 14)]),
        (at_bandwidth("attention-decode"), vec![decode(128, 8192), decode(128, 65_536), decode(64, odd_keys)]),
        (fused("fused-norm"), vec![matrix(add_rms, Bf16, [512, 4096]), matrix(add_rms, Bf16, LARGE)]),
        (fused("fused-swiglu"), vec![matrix(Swiglu, Bf16, [512, 8192]), matrix(Swiglu, Bf16, [8192, 14_336])]),
        (fused("fused-rope"), vec![rope(Bf16, 512, 32), rope(Bf16, 16_384, 32)]),
        (family("matmul-large", 0.95), products(&[Bf16], &matmuls)),
        (family("attention-prefill", 0.9), vec![prefill(128, 2048), prefill(128, 8192), prefill(64, odd_tokens)]),
        (LAUNCH, vec![on_matrix(Add, F32, [1, 16])]),
    ];
    let case = |family, problem| {
        let case = Case::new(family, problem);
        Case { rotation_bytes: long(case.rotation_bytes), ..case }
    };
    families.iter().flat_map(|(family, problems)| problems.iter().map(|&problem| case(*family, problem))).collect()
}

fn on_matrix(op: MatrixOp, dtype: DType, [rows, columns]: [usize; 2]) -> (DType, Problem) {
    (dtype, Problem::Matrix(Matrix { op, rows, columns }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_case_has_its_own_name_at_both_sizes() {
        for cases in (0..10).flat_map(|seed| [all(seed, false), all(seed, true)]) {
            assert_eq!(cases.iter().map(Case::name).collect::<BTreeSet<_>>().len(), cases.len());
        }
    }
}

//! The list. Each family of operators has a module with its fixed `cases`, and most can also make a `random` one.

mod attention;
mod banded;
mod cache_write;
mod cast;
mod copy;
mod exact_map;
mod float_map;
mod gather;
mod matmul;
mod normalize;
mod reduce;
mod rope;
mod sample;
mod scatter;
mod softmax;
mod sparse;
mod update;

use fastrand::Rng;
use polykern::DType::{self, *};

use crate::Case;

const FLOATS: [DType; 4] = [F32, BF16, F16, F64];
/// The types that linear algebra is done in.
const FIELDS: [DType; 4] = [F32, F64, C32, C64];
const INTEGERS: [DType; 8] = [U8, U16, U32, U64, I8, I16, I32, I64];
/// One type of each size, for kernels that only move elements.
const SIZES: [DType; 5] = [U8, BF16, F32, F64, C64];
/// As many axes as a tensor can have, none of which can be dropped.
const RANK_12: &[usize] = &[2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3];

/// Every case, in a fixed order. Names are unique.
pub fn cases() -> Vec<Case> {
    let families = [
        copy::cases,
        cast::cases,
        exact_map::cases,
        float_map::cases,
        reduce::cases,
        gather::cases,
        scatter::cases,
        matmul::cases,
        normalize::cases,
        softmax::cases,
        rope::cases,
        sample::cases,
        cache_write::cases,
        attention::cases,
        update::cases,
        banded::cases,
        sparse::cases,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

/// A small case beyond the list, whose operator, types, shapes, layouts and settings follow from `seed`.
pub fn random_case(seed: u64) -> Case {
    let families = [
        copy::random,
        exact_map::random,
        float_map::random,
        reduce::random,
        gather::random,
        scatter::random,
        matmul::random,
        normalize::random,
        softmax::random,
        rope::random,
        attention::random,
        update::random,
        banded::random,
        // Its cases are of ten families.
        sparse::random,
        sparse::random,
        sparse::random,
    ];
    let family = families[(seed % families.len() as u64) as usize];
    family(&mut Rng::with_seed(seed)).suffixed(format_args!("seed-{seed}"))
}

/// Each of `edges`, with the sizes just below and above it.
fn around(edges: &[usize]) -> impl Iterator<Item = usize> {
    edges.iter().flat_map(|&edge| [edge - 1, edge, edge + 1])
}

/// Lengths of a row that straddle the vector widths and the sizes of blocks.
fn row_lengths() -> impl Iterator<Item = usize> {
    [1, 2, 40, 100, 576, 5000].into_iter().chain(around(&[4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A float type that can share a call with `dtype`. More often than not it is the same.
fn companion(rng: &mut Rng, dtype: DType) -> DType {
    if dtype == F64 || rng.bool() { dtype } else { pick(rng, &[F32, BF16, F16]) }
}

/// A shape with at least `least_rank` axes, one of which may be long. None is empty.
fn random_shape(rng: &mut Rng, least_rank: usize) -> Vec<usize> {
    let mut shape = Vec::from_iter((0..rng.usize(least_rank..=4)).map(|_| rng.usize(1..=5)));
    if !shape.is_empty() {
        let (axis, longest) = (rng.usize(..shape.len()), pick(rng, &[5, 40, 300]));
        shape[axis] = rng.usize(1..=longest);
    }
    shape
}

/// The types of a call as they are written in names: each different one in turn, as in `f32-bf16-f32`, or just one.
fn types_name(types: &[DType]) -> String {
    let shown = if types.iter().all(|&dtype| dtype == types[0]) { &types[..1] } else { types };
    Vec::from_iter(shown.iter().map(|dtype| dtype.name())).join("-")
}

/// `/text` for a setting that is on, and nothing for one that is off.
fn option(on: bool, text: impl std::fmt::Display) -> String {
    if on { format!("/{text}") } else { String::new() }
}

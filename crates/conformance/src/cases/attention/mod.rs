//! Attention. Names give the queries' shape, `[batch, heads, tokens, d]`, and then `kv_heads` and the capacity.

mod operands;
mod spec;

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::MathMode;

use self::spec::{Cache, Hazard, Mask, Spec};
use super::{FLOATS, INTEGERS, around, companion, pick};
use crate::Case;
use crate::layout::Layout::{self, *};

/// Each type by itself, and `f32` activations with a 16-bit cache.
const TYPES: [[DType; 3]; 6] = [[F32; 3], [BF16; 3], [F16; 3], [F64; 3], [F32, BF16, F32], [F32, F16, F32]];
/// `[batch, tokens, heads, d]` in memory, as a projection leaves it.
const TOKEN_MAJOR: Layout = Order(&[0, 2, 1, 3]);
const CACHES: [Cache; 3] = [Cache::Packed, Cache::Plain(Contiguous), Cache::Paged(16)];
const MASKS: [Mask; 4] = [Mask::Bool, Mask::Float, Mask::Padding, Mask::Finite];

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for cache in CACHES {
        for types in TYPES {
            specs.extend([sizes, settings, hazards].into_iter().flat_map(|variants| variants(types, cache)));
        }
        for types in [[BF16, BF16, F32], [BF16, F32, BF16], [F16, BF16, F32], [F32, F32, BF16]] {
            specs.extend([1, 33].map(|tokens| Spec::new(types, cache, tokens, 77, 40)));
        }
        for types in [[F32; 3], [BF16; 3], [F32, BF16, F32]] {
            specs.extend(large(types, cache));
        }
        specs.extend(indices(cache));
    }
    specs.extend(layouts());
    specs.into_iter().map(Spec::case).collect()
}

fn sizes(types: [DType; 3], cache: Cache) -> Vec<Spec> {
    let sized = |tokens, keys, d| Spec::new(types, cache, tokens, keys, d);
    let mut specs = Vec::new();
    for tokens in [1, 19] {
        specs.extend([1, 7, 40, 64, 80, 128, 256].map(|d| sized(tokens, 67, d)));
        specs.extend([[64, 40], [7, 129], [192, 128], [8, 0]].map(|widths| Spec { widths, ..sized(tokens, 67, 1) }));
        specs.extend([1, 2].into_iter().chain(around(&[16, 64, 256, 512, 1024])).map(|keys| sized(tokens, keys, 24)));
    }
    for tokens in [1, 2, 5, 33] {
        specs.extend([1, 3, 4].map(|group| Spec { batch: 2, kv_heads: 2, group, ..sized(tokens, 45, 16) }));
    }
    for tokens in [2, 5, 33, 100, 200] {
        specs.extend([true, false].map(|causal| Spec { causal, ..sized(tokens, tokens, 16) }));
    }
    specs.extend([Spec { group: 20, ..sized(1, 77, 16) }, sized(100, 300, 16), sized(0, 5, 8), sized(3, 0, 8)]);
    specs
}

fn settings(types: [DType; 3], cache: Cache) -> Vec<Spec> {
    let mut specs = Vec::new();
    for tokens in [1, 5, 33] {
        let usual = Spec { group: 3, ..Spec::new(types, cache, tokens, 140, 24) };
        for causal in [true, false] {
            let spec = Spec { causal, ..usual.clone() };
            // With fewer keys than queries, the first causal queries see nothing.
            specs.push(spec.with_lengths(&[140, 0, 1, 33, 64, 77]));
            specs.extend(MASKS.map(|mask| Spec { mask, ..spec.with_lengths(&[140, 77]) }));
        }
        specs.push(Spec { mask: Mask::Bool, ..usual.clone() });
        specs.extend([0.0, 0.5, -0.25].map(|scale| Spec { scale: Some(scale), ..usual.clone() }));
        specs.push(Spec { mode: MathMode::Strict, ..usual });
    }
    specs
}

fn hazards(types: [DType; 3], cache: Cache) -> Vec<Spec> {
    let mut specs = Vec::new();
    for tokens in [5, 70] {
        let usual = Spec::new(types, cache, tokens, 77, 24);
        for hazard in [Hazard::NanKey, Hazard::NanValue] {
            specs.push(Spec { hazard, ..usual.clone() });
            specs.extend([Mask::Bool, Mask::Float].map(|mask| Spec { hazard, mask, causal: false, ..usual.clone() }));
        }
    }
    specs.extend([1, 19].map(|tokens| Spec { hazard: Hazard::Extreme, ..Spec::new(types, cache, tokens, 1100, 8) }));
    specs
}

/// Enough work to be split over threads: by sequence, by head, by query and by key.
fn large(types: [DType; 3], cache: Cache) -> Vec<Spec> {
    let sized = |tokens, keys, d| Spec::new(types, cache, tokens, keys, d);
    vec![
        Spec { kv_heads: 3, group: 3, ..sized(130, 130, 64) },
        Spec { group: 1, ..sized(200, 1025, 64) },
        Spec { mask: Mask::Bool, causal: false, ..sized(100, 531, 40) },
        Spec { kv_heads: 2, group: 4, ..sized(1, 1100, 64).with_lengths(&[1025, 3, 0, 513]) },
        Spec { group: 4, ..sized(1, 4200, 64).with_lengths(&[4099]) },
    ]
}

fn indices(cache: Cache) -> Vec<Spec> {
    let mut specs = Vec::new();
    for tokens in [1, 33] {
        let usual = Spec::new([F32; 3], cache, tokens, 77, 8).with_lengths(&[40, 70]);
        specs.extend(INTEGERS.map(|index_type| Spec { index_type, ..usual.clone() }));
        specs.extend([Hazard::BadLength, Hazard::NegativeLength].map(|hazard| Spec { hazard, ..usual.clone() }));
        specs.extend(matches!(cache, Cache::Paged(_)).then_some(Spec { hazard: Hazard::BadPage, ..usual }));
    }
    specs
}

fn layouts() -> Vec<Spec> {
    let mut specs = Vec::new();
    for types in TYPES {
        for tokens in [1, 33] {
            let usual = |cache| Spec { kv_heads: 2, ..Spec::new(types, cache, tokens, 77, 40).with_lengths(&[77, 66]) };
            let layouts = Layout::WRITABLE.into_iter().chain([TOKEN_MAJOR]);
            specs.extend(layouts.clone().map(Cache::Plain).chain([1, 5, 64].map(Cache::Paged)).map(usual));
            specs.extend(layouts.map(|layout| Spec { layout, mask: Mask::Float, ..usual(Cache::Packed) }));
            specs.push(Spec { layout: TOKEN_MAJOR, ..usual(Cache::Plain(TOKEN_MAJOR)) });
            specs.push(Spec::new(types, Cache::Plain(RepeatedRows), tokens, 77, 40));
        }
    }
    specs
}

pub fn random(rng: &mut Rng) -> Case {
    let dtype = pick(rng, &FLOATS);
    let caches = [Cache::Packed, Cache::Plain(Layout::random_output(rng)), Cache::Paged(rng.usize(1..40))];
    let (batch, keys, most_tokens) = (rng.usize(1..=3), rng.usize(1..150), pick(rng, &[1, 6, 40]));
    let types = [dtype, companion(rng, dtype), companion(rng, dtype)];
    let mask = if rng.bool() { Mask::None } else { pick(rng, &MASKS) };
    let mut spec = Spec {
        batch,
        kv_heads: rng.usize(1..=2),
        group: rng.usize(1..=4),
        lengths: rng.bool().then(|| (0..batch).map(|_| rng.usize(..=keys)).collect()),
        causal: rng.bool(),
        mask,
        mode: pick(rng, &[MathMode::Fast, MathMode::Strict]),
        layout: Layout::random_output(rng),
        hazard: pick(rng, &[Hazard::None, Hazard::None, Hazard::NanKey]),
        ..Spec::new(types, pick(rng, &caches), rng.usize(1..=most_tokens), keys, rng.usize(1..70))
    };
    if rng.bool() {
        spec.widths[1] = rng.usize(1..70);
    }
    spec.case()
}

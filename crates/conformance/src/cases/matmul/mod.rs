//! Matrix products. Sizes are `[m, n, k]`.

mod epilogue;
mod spec;

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::MathMode;

use self::spec::{Form, Spec, Values};
use super::{FLOATS, around, companion, pick};
use crate::Case;
use crate::layout::Layout::{self, *};

/// Each type by itself, and `f32` activations with 16-bit weights.
const TYPES: [[DType; 3]; 6] = [[F32; 3], [BF16; 3], [F16; 3], [F64; 3], [F32, BF16, F32], [F32, F16, F32]];
const FORMS: [Form; 3] = [Form::Packed, Form::Plain(Contiguous), Form::Plain(Transposed)];
/// One row, a few rows, tiny, and more than one tile each way: sizes that tend to have kernels of their own.
const KINDS: [[usize; 3]; 4] = [[1, 131, 67], [5, 131, 67], [7, 9, 5], [67, 83, 71]];

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for form in FORMS {
        for types in TYPES {
            let sized = |size| Spec::new(types, form, size);
            specs.extend(sizes().into_iter().map(sized));
            specs.extend([settings, edges, batches, large].into_iter().flat_map(|variants| variants(&sized)));
        }
        for types in
            [[BF16, BF16, F32], [F16, F16, F32], [BF16, F32, F32], [F16, BF16, BF16], [F32, F32, BF16], [F32, F32, F64]]
        {
            specs.extend(KINDS.into_iter().chain([[19, 35, 1025]]).map(|size| Spec::new(types, form, size)));
        }
    }
    specs.extend([layouts(), vectors()].concat());

    let mut cases = Vec::from_iter(specs.into_iter().map(Spec::case));
    cases.push(Spec::new([F32; 3], Form::Packed, [2051, 2063, 3]).case().heavy());
    cases
}

/// Each of the three sizes in turn crosses the edges of vectors, tiles and blocks.
fn sizes() -> Vec<[usize; 3]> {
    let rows = (0..=19).chain(around(&[24, 32, 48, 64, 96]));
    let mut sizes = Vec::from_iter(rows.map(|m| [m, 65, 33]));
    for m in [1, 5, 19] {
        sizes.extend([0, 1, 2].into_iter().chain(around(&[4, 8, 16, 32, 48, 64, 128, 256])).map(|n| [m, n, 18]));
        let depths = [0, 1, 2].into_iter().chain(around(&[4, 8, 16, 32, 64, 256, 512, 1024, 2048]));
        sizes.extend(depths.map(|k| [m, 35, k]));
    }
    sizes.extend([1, 2, 4, 8, 16, 32, 64].map(|len| [len; 3]));
    sizes.extend([[1, 1, 1001], [70, 1, 1001], [70, 3, 130]]);
    sizes
}

type OfSize<'a> = &'a dyn Fn([usize; 3]) -> Spec;

fn settings(sized: OfSize) -> Vec<Spec> {
    let mut specs = Vec::new();
    for spec in KINDS.map(sized) {
        specs.extend(epilogue::ALL.map(|epilogue| Spec { epilogue, ..spec }));
        specs.extend([(0.3, 0.0), (1.0, 1.0), (-2.0, 0.7)].map(|(alpha, beta)| Spec { alpha, beta, ..spec }));
    }
    // The epilogue must come once, after the last block of the depth, even if there is none.
    for spec in [[3, 35, 0], [1, 35, 2049], [21, 35, 2049], [37, 1, 70]].map(sized) {
        specs.push(Spec { epilogue: epilogue::BIAS, ..spec });
        specs.push(Spec { alpha: 0.5, beta: 1.0, epilogue: epilogue::BIAS_GELU_RESIDUAL, ..spec });
    }
    specs
}

fn edges(sized: OfSize) -> Vec<Spec> {
    let mut specs = Vec::new();
    for spec in KINDS.map(sized) {
        let subnormals = [Values::SubnormalA, Values::SubnormalB, Values::SubnormalProducts];
        // Only where both factors are `bf16` may the fast mode flush them.
        let mode = if spec.types[0] == BF16 { MathMode::Strict } else { MathMode::Fast };
        specs.extend(subnormals.map(|values| Spec { values, mode, ..spec }));
        specs.push(Spec { values: Values::Infinities, ..spec });
        specs.push(Spec { mode: MathMode::Strict, ..spec });
    }
    specs.extend([[5, 17, 1], [19, 33, 513]].map(|size| Spec { values: Values::Infinities, ..sized(size) }));
    specs.extend([[1, 1, 4], [19, 17, 4100]].map(|size| Spec { values: Values::Ones, ..sized(size) }));
    specs
}

fn batches(sized: OfSize) -> Vec<Spec> {
    let pairs: [[&[usize]; 2]; 6] = [
        [&[3], &[3]],
        [&[3], &[]],
        [&[], &[3]],
        [&[2, 1], &[3]],
        [&[0], &[]],
        [&[2, 1, 1, 1, 2, 1, 1, 1, 1, 2], &[2, 2]],
    ];
    let mut specs = Vec::new();
    for batches in pairs {
        specs.extend([[1, 35, 17], [19, 21, 17]].map(|size| Spec { batches, ..sized(size) }));
    }
    for batches in [pairs[1], pairs[3]] {
        let spec = Spec { batches, ..sized([5, 21, 17]) };
        specs.extend([epilogue::TRIANGLE, epilogue::BIAS_GELU_RESIDUAL].map(|epilogue| Spec { epilogue, ..spec }));
        specs.push(Spec { a_layout: Transposed, output_layout: Padded, beta: 1.0, ..spec });
    }
    specs
}

/// Enough work to be split over threads, in each of the directions that it can be.
fn large(sized: OfSize) -> Vec<Spec> {
    vec![
        sized([1, 1031, 521]),
        sized([9, 521, 515]),
        sized([1031, 1, 521]),
        sized([531, 40, 130]),
        Spec { beta: 1.0, epilogue: epilogue::BIAS, ..sized([101, 133, 1031]) },
        Spec { batches: [&[24], &[24]], ..sized([33, 47, 65]) },
    ]
}

fn layouts() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in FLOATS {
        for size in KINDS.into_iter().chain([[67, 1, 71]]) {
            for spec in FORMS.map(|form| Spec::new([dtype; 3], form, size)) {
                specs.extend(Layout::READABLE.map(|a_layout| Spec { a_layout, ..spec }));
                specs.extend(Layout::WRITABLE.map(|output_layout| Spec { output_layout, ..spec }));
            }
            let others = Layout::READABLE.into_iter().filter(|&layout| layout != Transposed);
            specs.extend(others.map(|layout| Spec::new([dtype; 3], Form::Plain(layout), size)));
            let fused =
                Spec { beta: 0.5, epilogue: epilogue::BIAS_GELU_RESIDUAL, ..Spec::new([dtype; 3], FORMS[1], size) };
            specs.extend([Transposed, Reversed].map(|output_layout| Spec { output_layout, ..fused }));
        }
        specs.extend(FORMS.map(|form| Spec { a_layout: Transposed, ..Spec::new([dtype; 3], form, [75, 70, 1027]) }));
    }
    specs
}

fn vectors() -> Vec<Spec> {
    let mut specs = Vec::new();
    for dtype in FLOATS {
        let spec = |form, vectors, size| Spec { vectors, ..Spec::new([dtype; 3], form, size) };
        let (row, column) =
            (spec(Form::Packed, [true, false], [1, 35, 67]), spec(FORMS[1], [false, true], [35, 1, 67]));
        specs.extend([row, column, spec(FORMS[1], [true; 2], [1, 1, 67])]);
        specs.push(Spec { batches: [&[], &[3]], epilogue: epilogue::TRIANGLE, ..row });
        specs.push(Spec { batches: [&[3], &[]], epilogue: epilogue::BIAS, ..column });
    }
    specs
}

pub fn random(rng: &mut Rng) -> Case {
    let dtype = pick(rng, &FLOATS);
    let size = [(); 3].map(|()| {
        let longest = pick(rng, &[4, 20, 100]);
        rng.usize(1..=longest)
    });
    let form = if rng.u8(..3) == 0 { Form::Plain(Layout::random_input(rng)) } else { pick(rng, &FORMS) };
    Spec {
        batches: [(); 2].map(|()| pick(rng, &[&[][..], &[], &[3], &[2, 1]])),
        a_layout: Layout::random_input(rng),
        output_layout: Layout::random_output(rng),
        alpha: pick(rng, &[1.0, 1.0, -0.3]),
        beta: pick(rng, &[0.0, 0.0, 1.0, 0.7]),
        epilogue: if rng.bool() { epilogue::NONE } else { pick(rng, &epilogue::ALL) },
        mode: pick(rng, &[MathMode::Fast, MathMode::Fast, MathMode::Strict]),
        ..Spec::new([dtype, companion(rng, dtype), companion(rng, dtype)], form, size)
    }
    .case()
}

//! Rotary position embedding.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{ErrorKind, Operator, Pairing, ops::Rope};

use super::{FLOATS, INTEGERS, companion, option, pick, types_name};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;

const POSITIONS: usize = 50;
/// `[batch, heads, tokens, d]` in memory, as attention takes it.
const HEAD_MAJOR: Layout = Order(&[0, 2, 1, 3]);

#[derive(Clone, Copy)]
struct Spec {
    pairing: Pairing,
    /// Of `x`, of the tables and of the output.
    types: [DType; 3],
    /// Likewise. The positions are laid out like the tables.
    layouts: [Layout; 3],
    /// `[batch, tokens, heads, d]`.
    shape: [usize; 4],
    pairs: usize,
    position_type: DType,
    in_place: bool,
    /// A value out of range for the last position.
    bad_position: Option<i64>,
}

impl Spec {
    fn new(pairing: Pairing, dtype: DType, shape: [usize; 4]) -> Self {
        Self {
            pairing,
            types: [dtype, dtype.compute(), dtype],
            layouts: [Contiguous; 3],
            shape,
            pairs: shape[3] / 2,
            position_type: U32,
            in_place: false,
            bad_position: None,
        }
    }

    fn case(self) -> Case {
        let ([x, tables, output], [x_type, table_type, output_type]) = (self.layouts, self.types);
        let usual_types = self.types == [x_type, x_type.compute(), x_type];
        let types = if usual_types { types_name(&[x_type]) } else { format!("{x_type}-{table_type}-{output_type}") };
        let name = [
            format!("rope/{types}/{:?}/{}", self.pairing, shape_name(&self.shape)),
            option(self.pairs != self.shape[3] / 2, format_args!("pairs-{}", self.pairs)),
            option(self.position_type != U32, format_args!("at-{}", self.position_type)),
            option(self.layouts != [Contiguous; 3], format_args!("{x}-and-{tables}-to-{output}")),
            option(self.in_place, "in-place"),
            option(self.bad_position.is_some(), format_args!("bad-position-{}", self.bad_position.unwrap_or(0))),
        ];
        Case::new(name.concat().to_lowercase(), move |data| Ok(self.problem(data)))
    }

    fn problem(self, data: &mut Data) -> Problem {
        let x = data.ordinary(self.types[0], &self.shape).laid(self.layouts[0]);
        let mut positions = data.indices(self.position_type, &self.shape[..2], POSITIONS);
        if let Some(bad) = self.bad_position {
            positions.set(positions.len() - 1, bad);
        }
        let angles = data.between(F64, &[POSITIONS, self.pairs], -4.0, 4.0);
        let [cos, sin] =
            [f64::cos, f64::sin].map(|f| Array::from_fn(self.types[1], angles.shape(), |i| f(angles.get(i).to())));
        let others = Vec::from([positions, cos, sin].map(|input| input.laid(self.layouts[1])));

        let bounds = [self.bounds(&x.floats())];
        let problem = if self.in_place {
            Problem::new(Rope(self.pairing).in_place(), [x], others)
        } else {
            let output = Array::blank(self.types[2], &self.shape).laid(self.layouts[2]);
            Problem::new(Rope(self.pairing), [output], [vec![x], others].concat())
        };
        if self.bad_position.is_some() { problem.failing(ErrorKind::Index) } else { problem.within(bounds) }
    }

    /// `3 * u` of the length of each pair. What follows the pairs is only copied.
    fn bounds(&self, x: &[f64]) -> Vec<f64> {
        let bound = |i: usize| {
            let column = i % self.shape[3];
            let partner = match self.pairing {
                _ if column >= 2 * self.pairs => return 0.0,
                Pairing::Halves => (column + self.pairs) % (2 * self.pairs),
                Pairing::Adjacent => column ^ 1,
            };
            3.0 * Precision::of(self.types[0]).unit() * x[i].hypot(x[i - column + partner])
        };
        (0..x.len()).map(bound).collect()
    }
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for pairing in [Pairing::Halves, Pairing::Adjacent] {
        for dtype in FLOATS {
            let sized = |shape| Spec::new(pairing, dtype, shape);
            for d in [1, 2, 6, 7, 8, 14, 16, 18, 30, 32, 34, 40, 62, 64, 66, 80, 128, 256, 2100] {
                specs.extend([false, true].map(|in_place| Spec { in_place, ..sized([1, 3, 2, d]) }));
            }
            specs.extend([[1, 1, 9, 64], [2, 0, 3, 8], [2, 3, 2, 0], [2, 131, 9, 128]].map(sized));
            let usual = sized([2, 5, 3, 80]);
            for in_place in [false, true] {
                specs.extend([0, 1, 10, 16].map(|pairs| Spec { pairs, in_place, ..usual }));
            }
            for layout in Layout::READABLE {
                let layouts = [[layout, Contiguous, Contiguous], [Contiguous, layout, Contiguous]];
                specs.extend(layouts.map(|layouts| Spec { layouts, ..usual }));
            }
            for layout in Layout::WRITABLE.into_iter().chain([HEAD_MAJOR]) {
                specs.push(Spec { layouts: [Contiguous, Contiguous, layout], ..usual });
                specs.push(Spec { layouts: [layout, Contiguous, layout], in_place: true, ..usual });
            }
        }
        let usual = Spec::new(pairing, F32, [2, 5, 3, 80]);
        specs.extend(
            [[BF16; 3], [F32, F16, F32], [F32, F32, BF16], [F16, F32, F32]].map(|types| Spec { types, ..usual }),
        );
        for position_type in INTEGERS {
            let bad_positions = [None, Some(POSITIONS as i64), Some(-1)];
            specs.extend(bad_positions.map(|bad_position| Spec { position_type, bad_position, ..usual }));
        }
        specs.push(Spec { bad_position: Some(-1), ..Spec::new(pairing, F32, [2, 131, 9, 128]) });
    }
    let mut cases = Vec::from_iter(specs.into_iter().map(Spec::case));
    let heavy = [
        Spec::new(Pairing::Halves, F32, [1, 1031, 32, 128]),
        // The padding leaves only some heads aligned.
        Spec {
            pairs: 32,
            layouts: [Contiguous, Contiguous, Padded],
            ..Spec::new(Pairing::Adjacent, F64, [2, 1031, 8, 96])
        },
    ];
    cases.extend(heavy.map(|spec| spec.case().heavy()));
    cases
}

pub fn random(rng: &mut Rng) -> Case {
    let (dtype, in_place) = (pick(rng, &FLOATS), rng.bool());
    let shape = [3, 6, 4, 140].map(|longest| rng.usize(1..=longest));
    let x = if in_place { Layout::random_output(rng) } else { Layout::random_input(rng) };
    Spec {
        types: [dtype, companion(rng, dtype), companion(rng, dtype)],
        layouts: [x, Layout::random_input(rng), Layout::random_output(rng)],
        pairs: if rng.bool() { shape[3] / 2 } else { rng.usize(..=shape[3] / 2) },
        position_type: pick(rng, &INTEGERS),
        in_place,
        ..Spec::new(pick(rng, &[Pairing::Halves, Pairing::Adjacent]), dtype, shape)
    }
    .case()
}

//! Expressions with one right answer: integers, bools, indices, comparisons and single float operations. Complex
//! numbers, which need only a simple bound, are here too.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{Complex64, Expr, Operator, ops::Map};

use super::{FLOATS, INTEGERS, RANK_12, pick, random_shape};
use crate::array::{Array, shape_name};
use crate::data::edge_pairs;
use crate::layout::Layout::{self, *};
use crate::precision::Precision;
use crate::problem::Problem;
use crate::{Case, oracle};

type Operation = (&'static str, fn(&Expr, &Expr) -> Expr);

const ARITHMETIC: [Operation; 4] =
    [("add", |a, b| a + b), ("sub", |a, b| a - b), ("mul", |a, b| a * b), ("neg", |a, _| -a)];
const BITWISE: [Operation; 4] =
    [("and", |a, b| a & b), ("or", |a, b| a | b), ("xor", |a, b| a ^ b), ("not", |a, _| !a)];
const EXTREMES: [Operation; 3] = [("min", |a, b| a.min(b)), ("max", |a, b| a.max(b)), ("relu", |a, _| a.relu())];
const EQUALITY: [Operation; 3] =
    [("equal", |a, b| a.equal(b)), ("not-equal", |a, b| a.not_equal(b)), ("select", |a, b| a.select(b, a))];
const ON_ANY_REAL: [Operation; 11] = [
    ("less", |a, b| a.lt(b)),
    ("less-equal", |a, b| a.le(b)),
    ("greater", |a, b| a.gt(b)),
    ("greater-equal", |a, b| a.ge(b)),
    ("select-less", |a, b| a.lt(b).select(a, b)),
    ("div", |a, b| a / b),
    ("abs", |a, _| a.abs()),
    ("sqrt", |a, _| a.sqrt()),
    ("floor", |a, _| a.floor()),
    ("ceil", |a, _| a.ceil()),
    ("round", |a, _| a.round()),
];

pub fn cases() -> Vec<Case> {
    [edges(), promotions(), indices(), combinations(), complex()].concat()
}

/// Every operation on every pair of edge values.
fn edges() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in [Bool].into_iter().chain(INTEGERS).chain(FLOATS) {
        let arithmetic = if dtype == Bool { &[][..] } else { &ARITHMETIC };
        let bitwise = if dtype.is_float() { &[][..] } else { &BITWISE };
        for (name, operation) in [arithmetic, bitwise, &EXTREMES, &EQUALITY, &ON_ANY_REAL].concat() {
            cases.push(Case::new(format!("map/{dtype}/{name}/edges"), move |_| {
                let [a, b] = Expr::inputs();
                let problem = Problem::inferring(Map::new(operation(&a, &b)), edge_pairs(dtype, dtype))?;
                Ok(if EXTREMES.iter().any(|extreme| extreme.0 == name) { problem.either_zero() } else { problem })
            }));
        }
    }
    // oneDNN's GELU gives NaN at infinity and infinity at 3e38, on some processors.
    type Gate = fn(&Expr) -> Expr;
    let gates: [(&str, Gate); 3] = [("gelu", Expr::gelu), ("gelu-tanh", Expr::gelu_tanh), ("silu", Expr::silu)];
    for (name, gate) in gates {
        cases.extend(FLOATS.map(|dtype| {
            Case::new(format!("map/{dtype}/{name}/limits"), move |_| {
                let limits = Array::vector(dtype, &[f64::INFINITY, f64::NEG_INFINITY, 3e38, f64::NAN]);
                Problem::inferring(Map::new(gate(&Expr::input(0))), [limits])
            })
        }));
    }
    cases
}

fn promotions() -> Vec<Case> {
    let pairs =
        [(Bool, I8), (U8, I8), (U32, I16), (U64, I64), (I8, F16), (I32, F32), (F16, BF16), (BF16, F64), (Bool, F32)];
    Vec::from(pairs.map(|(first, second)| {
        Case::new(format!("map/{first}-{second}/promotion"), move |_| {
            let [a, b] = Expr::inputs();
            Problem::inferring(Map::many([&a + &b, a.lt(&b), a.select(&a, &b)]), edge_pairs(first, second))
        })
    }))
}

/// Expressions of an element's position, which must survive any reordering or merging of axes.
fn indices() -> Vec<Case> {
    let mut cases = Vec::new();
    for shape in [&[2500][..], &[7, 3], &[3, 1, 4, 67], RANK_12, &[301, 1003]] {
        let layouts = if shape[0] == 301 { &[Transposed][..] } else { &Layout::WRITABLE };
        cases.extend([Contiguous].iter().chain(layouts).map(|&layout| {
            Case::new(format!("map/i64/index/{layout}/{}", shape_name(shape)), move |_| {
                let code = (0..shape.len()).fold(Expr::from(0), |code, axis| code * 1009 + Expr::index(axis));
                Ok(Problem::new(Map::new(code), [Array::blank(I64, shape).laid(layout)], []))
            })
        }));
    }
    cases.extend(FLOATS.map(|dtype| {
        Case::new(format!("map/{dtype}/lower-triangle"), move |data| {
            let lower = Expr::index(2).le(Expr::index(1)).select(Expr::input(0), f64::NEG_INFINITY);
            Problem::inferring(Map::new(lower), [data.floats(dtype, &[2, 35, 35])])
        })
    }));
    cases
}

fn combinations() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in DType::ALL {
        cases.push(Case::new(format!("map/{dtype}/fill"), move |_| {
            Ok(Problem::new(Map::new(Expr::from(3).cast(dtype)), [Array::blank(dtype, &[5, 41]).laid(Padded)], []))
        }));
        // The second output must get what the first held before it was overwritten.
        cases.push(Case::new(format!("map/{dtype}/exchange-in-place"), move |data| {
            let [a, b] = Expr::inputs();
            let outputs = [data.ordinary(dtype, &[2100]), Array::blank(dtype, &[2100])];
            Ok(Problem::new(Map::many([b, a]).in_place(), outputs, [data.ordinary(dtype, &[2100])]))
        }));
    }
    cases.extend([BF16, F16, I32, U8].map(|narrow| {
        Case::new(format!("map/f32/through-{narrow}"), move |data| {
            let x = Expr::input(0);
            Problem::inferring(Map::new(x.cast(narrow).cast(F32) - x), [data.between(F32, &[1000], -300.0, 300.0)])
        })
    }));
    cases.push(Case::new("map/i32/twenty-inputs", |data| {
        let total = (1..20).fold(Expr::input(0), |total, input| total * 3 + Expr::input(input));
        Problem::inferring(Map::new(total), Vec::from_iter((0..20).map(|_| data.ordinary(I32, &[3, 700]))))
    }));
    // Every term is needed again at the end, so all of them are alive at once.
    cases.push(Case::new("map/i64/many-live-values", |data| {
        let terms = Vec::from_iter((1..120).map(|i| Expr::input(0) * i));
        let total = terms.iter().fold(Expr::input(0), |total, term| total ^ term);
        Problem::inferring(
            Map::new(terms.iter().fold(total, |total, term| total * 3 + term)),
            [data.ordinary(I64, &[2100])],
        )
    }));
    // These overflow a 16-bit intermediate, as in oneDNN's int8 products on processors without VNNI.
    cases.push(Case::new("map/i8/widening-product", |_| {
        let [a, b] = Expr::inputs().map(|input| input.cast(I32));
        Problem::inferring(Map::new(&a * &b * 32), edge_pairs(I8, I8))
    }));
    cases
}

/// Each part is within `8 * u` of a size, which is the result's magnitude unless terms cancel.
fn complex() -> Vec<Case> {
    let exact: [Operation; 6] = [
        ARITHMETIC[0],
        ARITHMETIC[1],
        ARITHMETIC[3],
        ("conj", |a, _| a.conj()),
        ("real", |a, _| a.real()),
        ("imag", |a, _| a.imag()),
    ];
    let [a, b] = &Expr::inputs();
    let relative = |value: Expr| (value.clone(), value.abs());
    let bounded = [
        ("mul", relative(a * b)),
        ("div", relative(a / b)),
        ("abs", relative(a.abs())),
        ("sqrt", relative(a.sqrt())),
        ("exp", relative(a.exp())),
        ("log", (a.log(), a.log().abs() + 1)),
        ("mixed", (a.conj() * b + b.real() * Complex64::I, a.abs() * b.abs() + b.abs())),
    ];

    let mut cases = Vec::new();
    for dtype in [C32, C64] {
        cases.extend(exact.into_iter().chain(EQUALITY).map(|(name, operation)| {
            let map = Map::new(operation(a, b));
            Case::new(format!("map/{dtype}/{name}/edges"), move |_| {
                Problem::inferring(map.clone(), edge_pairs(dtype, dtype))
            })
        }));
        cases.extend(bounded.clone().map(|(name, (value, size))| {
            Case::new(format!("map/{dtype}/{name}"), move |data| {
                let (shape, error) = ([3, 371], &size * (8.0 * Precision::of(dtype).unit()));
                let inputs = [data.ordinary(dtype, &shape), data.ordinary(dtype, &shape).laid(Strided)];
                let bounds = oracle::map(&error, &shape, &inputs.each_ref())?;
                Ok(Problem::inferring(Map::new(&value), inputs)?.within([bounds]))
            })
        }));
    }
    cases
}

/// A random expression over integers of several types.
pub fn random(rng: &mut Rng) -> Case {
    // `u64` and a signed type would promote to a float.
    let choices = if rng.bool() { &[U8, U16, U32, U64][..] } else { &[U8, U16, U32, I8, I16, I32, I64] };
    let shape = random_shape(rng, 0);
    let inputs = [(); 3].map(|()| (pick(rng, choices), Layout::random_input(rng)));
    let output = (pick(rng, &DType::ALL), Layout::random_output(rng));

    let operations = [&ARITHMETIC[..], &BITWISE, &EXTREMES, &[EQUALITY[2], ON_ANY_REAL[4], ON_ANY_REAL[6]]].concat();
    let mut terms = Vec::from(Expr::inputs::<3>());
    terms.extend((0..shape.len()).map(|axis| Expr::index(axis).cast(pick(rng, choices))));
    let mut result = Expr::input(0);
    for _ in 0..rng.usize(1..12) {
        result = match rng.u8(..8) {
            0 => result.cast(pick(rng, choices)),
            1 => result * rng.i32(0..128),
            _ => pick(rng, &operations).1(&result, &terms[rng.usize(..terms.len())]),
        };
        terms.push(result.clone());
    }
    Case::new(format!("map/{}/random-integers/{}", output.0, shape_name(&shape)), move |data| {
        let inputs = inputs.map(|(dtype, layout)| data.ordinary(dtype, &shape).laid(layout));
        Ok(Problem::new(Map::new(result.cast(output.0)), [Array::blank(output.0, &shape).laid(output.1)], inputs))
    })
}

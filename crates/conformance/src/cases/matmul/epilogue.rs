//! The epilogues that products are tried with.

use polykern::Expr;

use crate::bounded::Bounded;

#[derive(Clone, Copy)]
pub struct Epilogue {
    pub name: &'static str,
    pub inputs: &'static [Extra],
    /// From the product, the extra inputs and the output's rank.
    pub apply: fn(&Bounded, &[Bounded], usize) -> Bounded,
}

/// How an extra input broadcasts to the output.
#[derive(Clone, Copy)]
pub enum Extra {
    Scalar,
    Row,
    Column,
    Full,
}

use Extra::*;

impl Extra {
    pub fn shape(self, output: &[usize]) -> Vec<usize> {
        let (outer, last) = output.split_at(output.len().saturating_sub(1));
        match self {
            Scalar => Vec::new(),
            Row => last.to_vec(),
            Column => [outer, &vec![1; last.len()]].concat(),
            Full => output.to_vec(),
        }
    }
}

pub const NONE: Epilogue = Epilogue { name: "none", inputs: &[], apply: |y, _, _| y.clone() };
pub const BIAS: Epilogue = Epilogue { name: "bias", inputs: &[Row], apply: |y, x, _| y + &x[0] };
pub const BIAS_GELU_RESIDUAL: Epilogue =
    Epilogue { name: "bias-gelu-residual", inputs: &[Row, Full], apply: |y, x, _| (y + &x[0]).gelu() + &x[1] };
pub const TRIANGLE: Epilogue = Epilogue {
    name: "triangle",
    inputs: &[],
    apply: |y, _, rank| {
        // Every axis counts, so that a wrong index of a batch shows too.
        let diagonal = (0..rank - 1).fold(Expr::from(0), |sum, axis| sum + Expr::index(axis));
        y.or_unless(&Expr::index(rank - 1).le(diagonal), &y.beside(-1.0))
    },
};

pub const ALL: [Epilogue; 8] = [
    BIAS,
    BIAS_GELU_RESIDUAL,
    TRIANGLE,
    Epilogue { name: "bias-relu", inputs: &[Row], apply: |y, x, _| (y + &x[0]).relu() },
    Epilogue { name: "silu", inputs: &[], apply: |y, _, _| y.silu() },
    Epilogue { name: "residual", inputs: &[Full], apply: |y, x, _| y + &x[0] },
    Epilogue { name: "gated", inputs: &[Full], apply: |y, x, _| x[0].silu() * y },
    Epilogue { name: "scales", inputs: &[Scalar, Column], apply: |y, x, _| y * &x[0] * &x[1] },
];

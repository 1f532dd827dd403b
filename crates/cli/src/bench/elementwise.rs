//! Maps and reductions.

use polykern::ops::{Map, Reduce};
use polykern::{Expr, Reduction, Result, Tensor};

use super::sizes::Array;
use super::{Bench, Workload};

#[derive(Clone, Copy, clap::ValueEnum)]
enum FunctionName {
    Add,
    Mul,
    Relu,
    Exp,
    Log,
    Tanh,
    Erf,
    Sigmoid,
    Gelu,
    GeluTanh,
    Silu,
    Swiglu,
}

#[derive(clap::Args)]
pub struct Function {
    /// What to compute.
    #[arg(value_enum, default_value = "add")]
    function: FunctionName,
    #[command(flatten)]
    array: Array,
}

impl Function {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let [x, y] = Expr::inputs();
        let expr = match self.function {
            FunctionName::Add => x + y,
            FunctionName::Mul => x * y,
            FunctionName::Relu => x.relu(),
            FunctionName::Exp => x.exp(),
            FunctionName::Log => x.log(),
            FunctionName::Tanh => x.tanh(),
            FunctionName::Erf => x.erf(),
            FunctionName::Sigmoid => x.sigmoid(),
            FunctionName::Gelu => x.gelu(),
            FunctionName::GeluTanh => x.gelu_tanh(),
            FunctionName::Silu => x.silu(),
            FunctionName::Swiglu => x.swiglu(y),
        };
        let mut inputs: Vec<Tensor> = Vec::new();
        for _ in 0..expr.input_count() {
            let input = bench.input(&self.array.shape)?;
            inputs.push(if matches!(self.function, FunctionName::Log) { polykern::abs(&input)? } else { input });
        }
        bench.call(&Map::new(expr), &Vec::from_iter(inputs.iter().map(|input| &**input)))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReductionName {
    Sum,
    Mean,
    Max,
    Min,
    Argmax,
    Argmin,
}

#[derive(clap::Args)]
pub struct Combine {
    /// What to compute.
    #[arg(value_enum, default_value = "sum")]
    reduction: ReductionName,
    #[command(flatten)]
    array: Array,
    /// The axis to reduce. Negative ones count from the end.
    #[arg(long, default_value_t = -1, allow_negative_numbers = true)]
    axis: isize,
}

impl Combine {
    pub fn set_up(&self, bench: &mut Bench) -> Result<Workload> {
        let reduction = match self.reduction {
            ReductionName::Sum => Reduction::Sum,
            ReductionName::Mean => Reduction::Mean,
            ReductionName::Max => Reduction::Max,
            ReductionName::Min => Reduction::Min,
            ReductionName::Argmax => Reduction::ArgMax,
            ReductionName::Argmin => Reduction::ArgMin,
        };
        let x = bench.input(&self.array.shape)?;
        bench.call(&Reduce::new(reduction, self.axis), &[&x])
    }
}

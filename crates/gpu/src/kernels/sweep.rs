//! A map and dot products in one pass.

use polykern_core::expr::{Binary, Formula, Node, NodeId, Op, Unary};
use polykern_core::primitive::{Dot, Operand, Sweep};
use polykern_core::{DType, Result};

use super::{formula, groups_to_fill, map, sum_type};
use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const SWEEP: &Skeleton = skeleton!("sweep": "formula.h", "sweep.c");
/// The bytes of each vector that a thread takes at a time: `OWN` in `sweep.c`.
const OWN_BYTES: usize = 16;

pub fn plan(gpu: &GpuDriver, steps: &mut Steps, sweep: &Sweep) -> Result<()> {
    let mut pass = match &sweep.map {
        Some(map) if sweep.dots.is_empty() => return map::plan(gpu, steps, &map.formula, &map.outputs, &map.inputs),
        Some(map) => Pass { formula: map.formula.clone(), outputs: &map.outputs, inputs: map.inputs.clone() },
        None => Pass { formula: Formula { nodes: Vec::new(), results: Vec::new() }, outputs: &[], inputs: Vec::new() },
    };
    let sums: Vec<_> = sweep.dots.iter().flat_map(|dot| pass.real_sums(dot)).collect();
    let Pass { formula, outputs, inputs } = pass;
    let (dtype, len) = (sweep.dots[0].left.dtype(), sweep.dots[0].left.len());
    let (total, groups) = (sum_type(gpu, dtype.real()), (len * dtype.size()).div_ceil(OWN_BYTES * GROUP));
    let groups = groups.min(groups_to_fill(gpu));
    let partials = if groups > 1 { steps.temporary(total, &[sums.len(), groups])? } else { sums[0].0 };

    let mut kernel = Builder::new(SWEEP);
    formula::print(gpu, &mut kernel, &formula, [outputs, &inputs], None)?;
    let mut terms = String::new();
    for (number, (output, term)) in sums.iter().enumerate() {
        kernel.pointer(format_args!("sum{number}"), output);
        terms += &format!(" X({number}, v{term})");
    }
    kernel.define("EACH_SUM(X)", terms).define("SUMS", sums.len()).define("VALUE_BYTES", dtype.size());
    kernel.define("REAL", dtype.real()).define("TOTAL", total);
    // Steps as arguments would cost a register for the address of each element in flight.
    let singles = outputs.iter().chain(&inputs).enumerate().filter(|(_, vector)| vector.strides() == [0]);
    let tests: String = singles.map(|(number, _)| format!(" || N == {number}")).collect();
    kernel.define("IS_SINGLE(N)", format_args!("(0{tests})"));
    kernel.pointer("workspace", &partials).number("len", len).number("groups", groups);

    let method = format_args!("{} updates and {} dot products", outputs.len(), sweep.dots.len());
    steps.push(kernel.clone().number("merging", false).finish(gpu, groups, method)?);
    if groups > 1 {
        steps.push(kernel.number("merging", true).finish(gpu, 1, "merging")?);
    }
    Ok(())
}

/// The map, whose formula grows by the terms of the dot products.
struct Pass<'a> {
    formula: Formula,
    outputs: &'a [Operand],
    inputs: Vec<Operand>,
}

impl Pass<'_> {
    /// For each real number in a dot product, where it goes and the node that is summed for it.
    fn real_sums(&mut self, dot: &Dot) -> Vec<(Operand, NodeId)> {
        let (dtype, mut term) = (dot.left.dtype(), self.element(&dot.left));
        if dtype.is_complex() {
            term = self.node(Op::Unary(Unary::Conj, term), dtype);
        }
        for factor in [&dot.right].into_iter().chain(&dot.weight) {
            let factor = self.element(factor);
            term = self.node(Op::Binary(Binary::Mul, term, factor), dtype);
        }
        if !dtype.is_complex() {
            return vec![(dot.output, term)];
        }
        let imaginary = Operand { offset: dot.output.offset + dtype.real().size() as isize, ..dot.output };
        let parts = [(dot.output, Unary::Real), (imaginary, Unary::Imag)];
        parts.map(|(output, part)| (output, self.node(Op::Unary(part, term), dtype.real()))).into()
    }

    /// The node with a vector's element, as it is after the map.
    fn element(&mut self, vector: &Operand) -> NodeId {
        match self.outputs.iter().position(|output| output == vector) {
            Some(output) => self.formula.results[output],
            None => {
                let input = number_in(&mut self.inputs, *vector);
                self.node(Op::Input(input), vector.dtype())
            }
        }
    }

    fn node(&mut self, op: Op, dtype: DType) -> NodeId {
        number_in(&mut self.formula.nodes, Node { op, dtype })
    }
}

/// Where `item` is in `list`, which gains it if need be.
fn number_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

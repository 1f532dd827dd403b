//! Turning a formula into passes, and giving its values registers.

use polykern_core::expr::{Binary, Formula, NodeId, Op, Unary};
use polykern_core::{DType, Scalar, host};
use polykern_simd::Isa;
use smallvec::{SmallVec, smallvec};

use super::float::{self, Fused};
use super::{Evaluator, Register, Step, plain};
use crate::blocks::{self, Block, Pass, Passes};

/// Where results go. Each axis whose index the formula reads is one more operand, after the inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// To the first operands, with the formula's inputs after them.
    Operands {
        /// Whether some output is also an input.
        aliased: bool,
        /// Whether to write with streaming stores, after which the task issues a fence.
        streamed: bool,
    },
    /// The only result stays wherever it is, with adjacent columns. The formula's inputs are the first operands.
    Anywhere,
}

/// How a node's value comes about.
struct Recipe {
    passes: Passes,
    arguments: SmallVec<[NodeId; 3]>,
    weight: usize,
    /// Whether the pass can read an argument that has one value for each row.
    repeats: bool,
}

impl Evaluator {
    /// Compiles `formula` for operands whose steps between rows and between columns are `layouts`.
    pub fn new(isa: Isa, formula: &Formula, layouts: &[Block], destination: Destination) -> Self {
        let fill = [1, 2, 4, 8, 16].map(|size| blocks::copy(isa, size));
        let (steps, registers, operands) = (Vec::with_capacity(formula.nodes.len()), Vec::new(), layouts.len());
        let mut compiler = Compiler {
            isa,
            layouts,
            free: SmallVec::new(),
            output: Self { steps, operands, registers, storages: 0, widest: 1, result: 0, fill, weight: 0 },
        };
        compiler.compile(formula, destination);
        compiler.output
    }
}

struct Compiler<'a> {
    isa: Isa,
    layouts: &'a [Block],
    /// Storage whose last reader has run.
    free: SmallVec<[usize; 8]>,
    output: Evaluator,
}

impl Compiler<'_> {
    fn compile(&mut self, formula: &Formula, destination: Destination) {
        let (nodes, results) = (&formula.nodes, &formula.results);
        let (first_input, direct, streamed) = match destination {
            // With several outputs, writing one early could destroy an input that another still needs.
            Destination::Operands { aliased, streamed } => (results.len(), !aliased || results.len() == 1, streamed),
            Destination::Anywhere => (0, false, false),
        };
        let (recipes, mut readers) = self.recipes(formula);
        let mut needs_rows: SmallVec<[bool; 16]> = smallvec![false; nodes.len()];
        let demanding = recipes.iter().flatten().filter(|recipe| !recipe.repeats).flat_map(|recipe| &recipe.arguments);
        demanding.chain(results).for_each(|&id| needs_rows[id] = true);
        let mut next_index = self.layouts.len() - formula.indexed_axes().len();
        let mut places: SmallVec<[usize; 16]> = smallvec![0; nodes.len()];

        for (id, node) in nodes.iter().enumerate() {
            next_index += usize::from(matches!(node.op, Op::Index(_)));
            if readers[id] == 0 {
                continue;
            }
            let size = node.dtype.size();
            let (passes, from): (Passes, SmallVec<[usize; 3]>) = match (node.op, &recipes[id]) {
                (_, Some(recipe)) => {
                    self.output.weight += recipe.weight;
                    (recipe.passes, recipe.arguments.iter().map(|&argument| places[argument]).collect())
                }
                (Op::Constant(value), _) => {
                    places[id] = self.constant(value, node.dtype, needs_rows[id]);
                    continue;
                }
                (Op::Input(input), _) => {
                    let operand = first_input + input;
                    let overwritten_early = !direct && results.len() > 1 && results.contains(&id);
                    let readable =
                        self.layouts[operand].is_dense(size) || (self.layouts[operand].col == 0 && !needs_rows[id]);
                    if readable && !overwritten_early {
                        places[id] = operand;
                        continue;
                    }
                    let streaming =
                        blocks::stream_transposed(self.isa, size).filter(|_| self.layouts[operand].t().is_dense(size));
                    (Passes { plain: blocks::copy(self.isa, size), streaming }, smallvec![operand])
                }
                _ => ((plain::indices as Pass).into(), smallvec![next_index - 1]),
            };

            let output = results.iter().position(|&result| result == id);
            // What has been streamed out is not to be read back.
            let storing = if streamed { passes.streaming.filter(|_| readers[id] == 1) } else { Some(passes.plain) };
            let output = output.filter(|&output| direct && storing.is_some() && self.layouts[output].is_dense(size));
            let pass = output.and(storing).unwrap_or(passes.plain);
            let one_row = output.is_none() && from.iter().all(|&place| self.has_one_row(place));
            places[id] = output.unwrap_or_else(|| self.allocate(node.dtype, one_row));
            self.emit(pass, places[id], &from, one_row);
            for &argument in recipes[id].iter().flat_map(|recipe| &recipe.arguments) {
                readers[argument] -= 1;
                if readers[argument] == 0 {
                    self.release(places[argument]);
                }
            }
        }

        self.output.result = places[results[0]];
        if destination == Destination::Anywhere {
            return;
        }
        for (output, &id) in results.iter().enumerate().filter(|&(output, &id)| places[id] != output) {
            let size = nodes[id].dtype.size();
            let streamed = streamed && self.layouts[output].is_dense(size);
            let pass = if streamed { blocks::stream(self.isa) } else { blocks::copy(self.isa, size) };
            self.emit(pass, output, &[places[id]], false);
        }
    }

    /// Each computed node's pass, and how many passes and outputs read each node. A node that nothing reads, or that
    /// was fused into its only reader, has neither.
    fn recipes(&self, formula: &Formula) -> (Vec<Option<Recipe>>, SmallVec<[usize; 16]>) {
        let nodes = &formula.nodes;
        let mut uses: SmallVec<[usize; 16]> = smallvec![0; nodes.len()];
        nodes.iter().flat_map(|node| node.op.arguments()).chain(formula.results.clone()).for_each(|id| uses[id] += 1);

        let mut readers: SmallVec<[usize; 16]> = smallvec![0; nodes.len()];
        formula.results.iter().for_each(|&id| readers[id] += 1);
        let mut recipes: Vec<_> = nodes.iter().map(|_| None).collect();
        for id in (0..nodes.len()).rev() {
            if readers[id] > 0 {
                recipes[id] = self.fused(formula, id, &uses).or_else(|| self.single(formula, id));
                recipes[id].iter().flat_map(|recipe| &recipe.arguments).for_each(|&argument| readers[argument] += 1);
            }
        }
        (recipes, readers)
    }

    /// One pass for a float node and for an argument that only it uses, if the pair is among the common ones.
    fn fused(&self, formula: &Formula, id: NodeId, uses: &[usize]) -> Option<Recipe> {
        let dtype = formula.nodes[id].dtype;
        let Op::Binary(outer, left, right) = formula.nodes[id].op else { return None };
        let (form, arguments) = [(left, right), (right, left)].into_iter().find_map(|(inner, other)| {
            let fusable = dtype.is_float() && uses[inner] == 1 && (inner == left || outer != Binary::Sub);
            match (outer, fusable.then_some(formula.nodes[inner].op)?) {
                (Binary::Add, Op::Binary(Binary::Mul, a, b)) => Some((Fused::MulAdd, smallvec![a, b, other])),
                (Binary::Sub, Op::Binary(Binary::Mul, a, b)) => Some((Fused::MulSub, smallvec![a, b, other])),
                (Binary::Add, Op::Binary(Binary::Add, a, b)) => Some((Fused::AddAdd, smallvec![a, b, other])),
                (Binary::Mul, Op::Binary(Binary::Add, a, b)) => Some((Fused::AddMul, smallvec![a, b, other])),
                (Binary::Mul, Op::Binary(Binary::Sub, a, b)) => Some((Fused::SubMul, smallvec![a, b, other])),
                (Binary::Max, Op::Binary(Binary::Add, a, b)) => Some((Fused::AddMax, smallvec![a, b, other])),
                (Binary::Min, Op::Binary(Binary::Max, a, b)) => Some((Fused::Clamp, smallvec![a, b, other])),
                (Binary::Mul, Op::Unary(Unary::Silu, gate)) => Some((Fused::Swiglu, smallvec![gate, other])),
                _ => None,
            }
        })?;
        let weight = if form == Fused::Swiglu { FUNCTION_WEIGHT } else { 3 };
        Some(Recipe { passes: float::fused(self.isa, dtype, form), arguments, weight, repeats: true })
    }

    fn single(&self, formula: &Formula, id: NodeId) -> Option<Recipe> {
        let (isa, node) = (self.isa, formula.nodes[id]);
        let source = formula.nodes[node.op.arguments().next()?].dtype;
        let (passes, weight) = match node.op {
            Op::Unary(op, _) if source.is_float() => {
                (float::unary(isa, source, op), if op as u8 > Unary::Round as u8 { FUNCTION_WEIGHT } else { 2 })
            }
            Op::Unary(op, _) => (plain::unary(source, op).into(), 4 * source.size()),
            Op::Binary(op, ..) if source.is_float() => (float::binary(isa, source, op), 2),
            Op::Binary(op, ..) => (plain::binary(source, op).into(), 2 * source.size()),
            Op::Select(..) => (plain::select(isa, node.dtype.size()).into(), 3),
            _ => (blocks::convert(isa, source, node.dtype), 4),
        };
        let repeats = source.is_float() && node.dtype == source && matches!(node.op, Op::Unary(..) | Op::Binary(..));
        Some(Recipe { passes, arguments: node.op.arguments().collect(), weight, repeats })
    }

    fn emit(&mut self, pass: Pass, to: usize, from: &[usize], one_row: bool) {
        let from = [0, 1, 2].map(|argument| *from.get(argument).unwrap_or(&from[0]));
        self.output.steps.push(Step { pass, to, from, one_row });
    }

    fn register(&self, place: usize) -> Option<&Register> {
        self.output.registers.get(place.checked_sub(self.layouts.len())?)
    }

    fn has_one_row(&self, place: usize) -> bool {
        self.register(place).map_or_else(|| self.layouts[place].row == 0, |register| register.one_row)
    }

    fn allocate(&mut self, dtype: DType, one_row: bool) -> usize {
        let storage = self.free.pop().unwrap_or(self.output.storages);
        self.output.storages = self.output.storages.max(storage + 1);
        self.add(Register { storage: Some(storage), dtype, one_row, constant: None })
    }

    fn constant(&mut self, value: Scalar, dtype: DType, needs_row: bool) -> usize {
        let mut bytes = [0u64; 2];
        // SAFETY: the array has the size and the alignment of the largest type.
        unsafe { host::write(dtype, bytes.as_mut_ptr().cast(), value) };
        // A row of it is filled once for all tiles, so its storage is never shared.
        let storage = needs_row.then_some(self.output.storages);
        self.output.storages += usize::from(needs_row);
        self.add(Register { storage, dtype, one_row: true, constant: Some(bytes) })
    }

    fn add(&mut self, register: Register) -> usize {
        self.output.widest = self.output.widest.max(register.dtype.size());
        self.output.registers.push(register);
        self.layouts.len() + self.output.registers.len() - 1
    }

    fn release(&mut self, place: usize) {
        if let Some(&Register { storage: Some(storage), constant: None, .. }) = self.register(place) {
            self.free.push(storage);
        }
    }
}

/// The weight of `exp` and its kin.
const FUNCTION_WEIGHT: usize = 20;

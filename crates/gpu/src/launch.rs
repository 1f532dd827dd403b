//! Describing one kernel launch, and running the steps of a planned primitive.
//!
//! Sizes, strides and constants are arguments, so a kernel is compiled once for its structure and serves every size.

use std::fmt::{Display, Write};
use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::Operand;
use polykern_core::walk::{Axis, byte_stride};
use polykern_core::{DType, Result, ensure};
use smallvec::SmallVec;

use crate::GpuDriver;
use crate::queue::GpuQueue;
use crate::vendor::{Function, GROUP};

/// Stands for a kernel's own workspace where an [`Operand`] has its slot.
pub const WORKSPACE: usize = usize::MAX;

/// Kernels loop over their work, so there is no need for more groups than any device can count.
const MOST_GROUPS: usize = 1 << 22;

/// Where an operand's first element is in a launch. It may be in the [`WORKSPACE`].
#[inline]
pub fn address(slot: usize, offset: isize, slots: &[Address]) -> Address {
    slots[slot.min(slots.len() - 1)].offset(offset)
}

/// One thing that a planned primitive queues.
pub trait Step: Send + Sync {
    fn explain(&self) -> String;

    /// # Safety
    /// The contract of [`Kernel::launch`].
    unsafe fn run(&self, queue: &GpuQueue, slots: &[Address]) -> Result<()>;
}

/// A planned primitive.
#[derive(Default)]
pub struct Steps {
    steps: Vec<Box<dyn Step>>,
    workspace: usize,
}

impl Steps {
    pub fn push(&mut self, step: impl Step + 'static) {
        self.steps.push(Box::new(step));
    }

    /// A contiguous tensor in the workspace.
    pub fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let (desc, offset) = (polykern_core::Desc::new(dtype, shape)?, self.workspace);
        self.workspace = offset.saturating_add((desc.len() * dtype.size()).next_multiple_of(256));
        ensure!(self.workspace <= isize::MAX as usize, Overflow, "the workspace exceeds the address space");
        Ok(Operand { desc, slot: WORKSPACE, offset: offset as isize })
    }
}

impl Kernel for Steps {
    fn explain(&self) -> String {
        self.steps.iter().map(|step| step.explain()).collect::<Vec<_>>().join("; then ")
    }

    fn workspace(&self) -> usize {
        self.workspace
    }

    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()> {
        let queue = GpuQueue::of(queue)?;
        // SAFETY: the caller's contract.
        self.steps.iter().try_for_each(|step| unsafe { step.run(queue, slots) })
    }
}

/// A kernel's fixed source.
pub struct Skeleton {
    pub name: &'static str,
    /// The files that it consists of, after the prelude.
    pub parts: &'static [&'static str],
}

/// Builds a launch: the generated part of the source, and the arguments, declared side by side so that they agree.
///
/// The kernel is `KERNEL(PARAMETERS)`. It sees each tensor as a byte pointer, and each number as a field of `p`.
#[derive(Clone)]
pub struct Builder {
    skeleton: &'static Skeleton,
    definitions: String,
    pointers: Vec<(String, usize, isize)>,
    fields: String,
    words: Vec<i64>,
    reports_faults: bool,
}

impl Builder {
    pub fn new(skeleton: &'static Skeleton) -> Self {
        let (definitions, fields) = Default::default();
        Self { skeleton, definitions, pointers: Vec::new(), fields, words: Vec::new(), reports_faults: false }
    }

    /// Defines a macro. Each different value is another kernel to compile.
    pub fn define(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        _ = writeln!(self.definitions, "#define {name} {value}");
        self
    }

    pub fn pointer(&mut self, name: impl Display, operand: &Operand) -> &mut Self {
        self.pointers.push((name.to_string(), operand.slot, operand.offset));
        self
    }

    pub fn number(&mut self, name: impl Display, value: impl TryInto<i64>) -> &mut Self {
        _ = write!(self.fields, " i64 {name};");
        self.words.push(value.try_into().unwrap_or(i64::MAX));
        self
    }

    /// An array of `len` numbers, of which those not given are 0.
    pub fn numbers(&mut self, name: impl Display, len: usize, values: impl IntoIterator<Item = i64>) -> &mut Self {
        _ = write!(self.fields, " i64 {name}[{len}];");
        self.words.extend(values.into_iter().chain(std::iter::repeat(0)).take(len));
        self
    }

    /// A float of the compute type `dtype`, which the kernel reads with `real_of`.
    pub fn real(&mut self, name: impl Display, dtype: DType, value: f64) -> &mut Self {
        self.number(name, if dtype == DType::F64 { value.to_bits() as i64 } else { (value as f32).to_bits().into() })
    }

    /// The pointer `NAME`, with its step in bytes along each axis as `NAME_step`.
    pub fn strided(&mut self, name: &str, operand: &Operand) -> &mut Self {
        let strides = (0..operand.rank()).map(|axis| byte_stride(operand, axis) as i64);
        self.pointer(name, operand).numbers(format_args!("{name}_step"), operand.rank(), strides)
    }

    /// The pointer `NAME`, with `NAME_type` and `RANK` steps in bytes as `NAME_step`. An absent one has type `NONE`,
    /// and points at `stand_in`.
    pub fn tensor<const RANK: usize>(
        &mut self,
        name: &str,
        operand: Option<&Operand>,
        stand_in: &Operand,
    ) -> &mut Self {
        let strides =
            operand.iter().flat_map(|operand| (0..operand.rank()).map(|axis| byte_stride(operand, axis) as i64));
        self.pointer(name, operand.unwrap_or(stand_in)).number(format_args!("{name}_type"), type_code(operand));
        self.numbers(format_args!("{name}_step"), RANK, strides)
    }

    /// Loops for `LOCATE`, innermost first: their lengths as `NAME_len`, and each operand's steps as `NAME_steps`. The
    /// number of loops is rounded up to `NAME_RANK`, so that few kernels are needed.
    pub fn loops<'a>(&mut self, name: &str, operands: usize, axes: impl IntoIterator<Item = &'a Axis>) -> &mut Self {
        let axes: Vec<_> = axes.into_iter().collect();
        let rank = axes.len().max(1).next_multiple_of(4);
        let lens = (0..rank).map(|axis| axes.get(axis).map_or(1, |axis| axis.len as i64));
        let steps = (0..operands * rank).map(|at| axes.get(at % rank).map_or(0, |axis| axis.steps[at / rank] as i64));
        self.define(format_args!("{name}_RANK"), rank).numbers(format_args!("{name}_len"), rank, lens);
        self.numbers(format_args!("{name}_steps"), operands * rank, steps)
    }

    /// Adds the pointer `fault`, for the kernel to report bad values to.
    pub fn reports_faults(&mut self) -> &mut Self {
        self.reports_faults = true;
        self
    }

    /// Compiles the kernel if need be. `method` is for the explanation.
    pub fn finish(&self, gpu: &GpuDriver, groups: usize, method: impl Display) -> Result<Launch> {
        let traits = gpu.traits();
        let pointer_bytes = 8 * (self.pointers.len() + 2);
        ensure!(pointer_bytes <= traits.argument_bytes, Unsupported, "it has too many operands");
        // Numbers that do not fit among the arguments go into the source, at the price of a kernel for each size.
        let fits = pointer_bytes + 8 * self.words.len() <= traits.argument_bytes;
        let (last_parameter, baked) = match fits {
            true => ("Numbers p", String::new()),
            false => ("Word unused", self.words.iter().map(|word| format!(" (i64){word:#x}ul,")).collect()),
        };

        let names = self.pointers.iter().map(|(name, ..)| name.as_str()).chain(self.reports_faults.then_some("fault"));
        let parameters: String = names.map(|name| format!("Bytes {name}, ")).collect();
        let Self { skeleton: Skeleton { name, parts }, definitions, fields, .. } = self;
        let key = format!(
            "// {name}\n{definitions}#define FIELDS{fields}\n#define PARAMETERS {parameters}{last_parameter}\n"
        );
        let key = if fits { key } else { format!("{key}#define BAKED_NUMBERS{baked}\n") };
        let source =
            || format!("{}{key}{}{}", crate::kernels::device_macros(traits), crate::kernels::PRELUDE, parts.concat());
        Ok(Launch {
            function: gpu
                .compiler
                .get(&key, source)
                .map_err(|error| error.within(format_args!("the {name} kernel")))?,
            groups: groups.clamp(1, MOST_GROUPS) as u32,
            pointers: self.pointers.iter().map(|&(_, slot, offset)| (slot, offset)).collect(),
            words: if fits { self.words.clone() } else { vec![0] },
            reports_faults: self.reports_faults,
            description: format!("{name}: {method}"),
        })
    }
}

/// What kernels know an operand's type by: the code of its [`DType`], or -1 if it is absent.
pub fn type_code(operand: Option<&Operand>) -> i64 {
    operand.map_or(-1, |operand| operand.dtype() as i64)
}

/// One launch of one kernel.
pub struct Launch {
    function: Arc<dyn Function>,
    groups: u32,
    pointers: Vec<(usize, isize)>,
    words: Vec<i64>,
    reports_faults: bool,
    description: String,
}

impl Step for Launch {
    fn explain(&self) -> String {
        format!("{}, groups {} of {GROUP} threads", self.description, self.groups)
    }

    unsafe fn run(&self, queue: &GpuQueue, slots: &[Address]) -> Result<()> {
        let mut pointers: SmallVec<[Address; 12]> =
            self.pointers.iter().map(|&(slot, offset)| address(slot, offset, slots)).collect();
        let mut launch = |fault: Option<Address>| {
            pointers.extend(fault);
            // SAFETY: the caller's contract; the builder declared just these parameters.
            unsafe { queue.stream.launch(&*self.function, self.groups, &pointers, &self.words) }
        };
        if self.reports_faults { queue.with_fault_record(|fault| launch(Some(fault))) } else { launch(None) }
    }
}

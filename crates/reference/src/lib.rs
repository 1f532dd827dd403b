//! The reference back end: every primitive in the plainest possible code, as the judge of all the others.
//!
//! Floats are computed in `f64` and complex numbers in `c64`, and rounded only at a cast or on storing. Integers are
//! exact. It runs on the calling thread, one element at a time, and is never chosen unless asked for by name.

mod array;
mod attention;
mod banded;
mod formula;
mod functions;
mod indexing;
mod matmul;
mod number;
mod pointwise;
mod rows;
mod sample;
mod sparse;

use std::sync::Arc;

use polykern_core::backend::{Address, Backend, DeviceInfo, Driver, Kernel, Memory, Planned, Queue};
use polykern_core::primitive::Primitive;
use polykern_core::{Result, error, host};

use crate::array::Launch;
use crate::number::in_kind_of;
use crate::sparse::{assembly, convert, products, solves};

const ALIGNMENT: usize = 64;

/// The back end of the place `reference`, and its only device.
pub struct ReferenceBackend;

impl Backend for ReferenceBackend {
    fn name(&self) -> &str {
        "reference"
    }

    fn device_count(&self) -> Result<usize> {
        Ok(1)
    }

    fn open(&self, _: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(Self))
    }
}

// SAFETY: memory comes from the host's allocator, and kernels reach it only through `Array`, which checks each index.
unsafe impl Driver for ReferenceBackend {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo {
            name: "Reference (plain f64 loops)".into(),
            memory: None,
            compute_units: 1,
            instruction_set: "scalar".into(),
            host_memory: true,
        }
    }

    fn allocate(&self, bytes: usize, _: Memory) -> Result<Address> {
        host::allocate(bytes, ALIGNMENT)
    }

    unsafe fn free(&self, address: Address, bytes: usize, _: Memory) {
        // SAFETY: the caller's contract.
        unsafe { host::free(address, bytes, ALIGNMENT) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(host::HostQueue))
    }

    fn plan(&self, primitive: &Primitive) -> Result<Planned> {
        if primitive.outputs().into_iter().chain(primitive.inputs()).any(|operand| operand.is_packed()) {
            return Ok(Planned::Declined("it has no packed layout".into()));
        }
        Ok(Planned::Kernel(Box::new(Loops(primitive.clone()))))
    }
}

/// There is nothing to choose, so a kernel is just its primitive.
struct Loops(Primitive);

impl Kernel for Loops {
    fn explain(&self) -> String {
        format!("reference {}: plain f64 loops, 1 thread", self.0.name())
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the caller's contract covers this primitive's operands, and no others are looked up.
        let launch = &unsafe { Launch::new(slots) };
        match &self.0 {
            Primitive::Map(map) => pointwise::map(map, launch),
            Primitive::Reduce(reduce) => pointwise::reduce(reduce, launch),
            Primitive::Copy(copy) => pointwise::copy(copy, launch),
            Primitive::Gather(gather) => indexing::gather(gather, launch)?,
            Primitive::Scatter(scatter) => indexing::scatter(scatter, launch)?,
            Primitive::Matmul(matmul) => matmul::matmul(matmul, launch),
            Primitive::Normalize(normalize) => rows::normalize(normalize, launch),
            Primitive::Softmax(softmax) => rows::softmax(softmax, launch),
            Primitive::Rotary(rotary) => rows::rotary(rotary, launch)?,
            Primitive::Sample(sample) => sample::sample(sample, launch)?,
            Primitive::Attention(attention) => attention::attention(attention, launch)?,
            Primitive::CacheWrite(write) => attention::cache_write(write, launch)?,
            Primitive::Sweep(sweep) => pointwise::sweep(sweep, launch),
            Primitive::SparseProduct(p) => in_kind_of!(p.output, products::product)(p, launch),
            Primitive::SampledProduct(p) => in_kind_of!(p.left, products::sampled_product)(p, launch),
            Primitive::SparseSoftmax(p) => products::softmax(p, launch),
            Primitive::Diagonal(p) => products::diagonal(p, launch),
            Primitive::SparseSum(p) => in_kind_of!(p.terms[0].values, assembly::sum)(p, launch)?,
            Primitive::SparseMatmul(p) => in_kind_of!(p.a.values, assembly::matmul)(p, launch)?,
            Primitive::Convert(p) => convert::convert(p, launch)?,
            Primitive::Arrange(p) => convert::arrange(p, launch),
            Primitive::Expand(p) => convert::expand(p, launch),
            Primitive::TriangularSolve(p) => in_kind_of!(p.output, solves::triangular_solve)(p, launch),
            Primitive::Factorize(p) => in_kind_of!(p.output, solves::factorize)(p, launch),
            Primitive::BandedSolve(p) => in_kind_of!(p.output, banded::banded_solve)(p, launch)?,
            Primitive::Pack(_) | Primitive::Unpack(_) => return Err(error!(Unsupported, "it has no packed layout")),
        }
        Ok(())
    }
}

//! The kernels: for each primitive, a planner here and a skeleton in `c/`.
//!
//! A planner's error of kind `Unsupported` declines the primitive.

/// A [`Skeleton`](crate::launch::Skeleton) made of files in `c/`.
macro_rules! skeleton {
    ($name:literal: $($file:literal),+) => {
        &$crate::launch::Skeleton {
            name: $name,
            parts: &[$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/c/", $file))),+],
        }
    };
}

pub mod attention;
mod ceilings;
mod formula;
mod indexing;
pub mod map;
mod matmul;
mod reduce;
pub mod rows;
pub mod sparse;
mod sweep;

pub use ceilings::measure as ceilings;
use polykern_core::primitive::Primitive;
use polykern_core::{DType, Result, ensure, error};

use crate::GpuDriver;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::{GROUP, Traits};

pub const PRELUDE: &str = include_str!("c/prelude.h");

/// The elements that a thread moves at a time: `RUN` in `real.h`.
const RUN: usize = 8;

/// What the prelude needs to know about the device.
pub fn device_macros(traits: &Traits) -> String {
    let (f64, emulated) = (u8::from(traits.f64), u8::from(traits.emulated));
    let warp = traits.warp.map(|warp| format!("#define WARP {warp}\n")).unwrap_or_default();
    format!("#define GROUP {GROUP}\n#define HAS_F64 {f64}\n#define EMULATED {emulated}\n{warp}")
}

pub fn plan(gpu: &GpuDriver, primitive: &Primitive) -> Result<Steps> {
    let mut all = Steps::default();
    let steps = &mut all;
    match primitive {
        Primitive::Map(map) => map::plan(gpu, steps, &map.formula, &map.outputs, &map.inputs),
        Primitive::Copy(copy) => map::plan_copy(gpu, steps, copy),
        Primitive::Reduce(reduce) => reduce::plan(gpu, steps, reduce),
        Primitive::Gather(gather) => indexing::plan_gather(gpu, steps, gather),
        Primitive::Scatter(scatter) => indexing::plan_scatter(gpu, steps, scatter),
        Primitive::Matmul(product) => matmul::plan(gpu, steps, product),
        Primitive::Normalize(normalize) => rows::plan_normalize(gpu, steps, normalize),
        Primitive::Softmax(softmax) => rows::plan_softmax(gpu, steps, softmax),
        Primitive::Rotary(rotary) => rows::plan_rotary(gpu, steps, rotary),
        Primitive::Sample(sample) => rows::plan_sample(gpu, steps, sample),
        Primitive::Attention(attention) => attention::plan(gpu, steps, attention),
        Primitive::CacheWrite(write) => attention::plan_write(gpu, steps, write),
        Primitive::Sweep(sweep) => sweep::plan(gpu, steps, sweep),
        Primitive::SparseProduct(product) => sparse::plan_product(gpu, steps, product),
        Primitive::SampledProduct(product) => sparse::plan_sampled(gpu, steps, product),
        Primitive::SparseSoftmax(softmax) => sparse::plan_softmax(gpu, steps, softmax),
        Primitive::Diagonal(diagonal) => sparse::plan_diagonal(gpu, steps, diagonal),
        Primitive::Expand(expand) => sparse::plan_expand(gpu, steps, expand),
        Primitive::TriangularSolve(solve) => sparse::plan_solve(gpu, steps, solve),
        Primitive::Pack(_) | Primitive::Unpack(_) => Err(error!(Unsupported, "it has no packed layout")),
        Primitive::SparseSum(_) | Primitive::SparseMatmul(_) | Primitive::Convert(_) | Primitive::Arrange(_) => {
            Err(error!(Unsupported, "it has no kernel that builds a sparse pattern"))
        }
        Primitive::Factorize(_) | Primitive::BandedSolve(_) => {
            Err(error!(Unsupported, "it has no kernel for elimination"))
        }
    }?;
    Ok(all)
}

fn require_f64(gpu: &GpuDriver, needed: bool) -> Result<()> {
    ensure!(!needed || gpu.traits().f64, Unsupported, "the device has no f64");
    Ok(())
}

/// The type in which a long sum of `dtype` is kept.
fn sum_type(gpu: &GpuDriver, dtype: DType) -> DType {
    if dtype == DType::F32 && gpu.traits().f64 { DType::F64 } else { dtype }
}

/// Starts a kernel that includes `real.h`, for operands of `dtype`.
fn real_kernel(gpu: &GpuDriver, skeleton: &'static Skeleton, dtype: DType) -> Result<Builder> {
    require_f64(gpu, dtype == DType::F64)?;
    let mut kernel = Builder::new(skeleton);
    kernel.define("REAL_BYTES", dtype.compute().size());
    Ok(kernel)
}

/// The number of threads, a power of two up to a group, that gives each about `each` of `work`.
fn threads_for(work: usize, each: usize) -> usize {
    work.div_ceil(each).min(GROUP).next_power_of_two()
}

/// About how many groups it takes to occupy the device.
fn groups_to_fill(gpu: &GpuDriver) -> usize {
    4 * gpu.traits().info.compute_units.max(1)
}

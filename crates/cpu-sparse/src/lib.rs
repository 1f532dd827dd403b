//! The sparse kernels of the CPU back end.
//!
//! Each algorithm is written once, over a value type, an index type and a shape of block. Work is shared out by
//! rows of the output, and one row's sum is never split by the number of threads, so results do not depend on it.

/// Runs a body compiled for `$isa`, with `$V` standing for the vectors of `$T`'s parts.
macro_rules! on_vectors {
    ($isa:expr, $T:ty, $V:ident => $body:expr) => {
        polykern_simd::with_vectors!($isa, S, D => {
            macro_rules! $V {
                () => { <$T as $crate::line::Number>::Vector<S, D> };
            }
            polykern_cpu_dense::vectorized!($V!(), $body)
        })
    };
}

/// The instance of a generic function for the types of these values and these indices.
macro_rules! instance {
    ($values:expr, $indices:expr, $($function:ident)::+) => {
        polykern_sparse::with_value!($values.dtype(), T => {
            polykern_sparse::with_index!($indices.dtype(), I => $($function)::+::<T, I> as _)
        })
    };
}

mod assembly;
mod block;
mod line;
mod product;
mod rowwise;
mod sampled;
mod sharing;
mod solve;
mod storage;
mod sweep;

use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::Primitive;
use polykern_core::primitive::sparse::{Analysis, Purpose, Study};
use polykern_cpu_dense::Cpu;
use polykern_sparse::{with_index, with_value};

/// The kernel for `primitive`, if it is a sparse one.
pub fn plan(cpu: &Arc<Cpu>, primitive: &Primitive) -> Option<Box<dyn Kernel>> {
    Some(match primitive {
        Primitive::Sweep(sweep) => sweep::plan(cpu, sweep),
        Primitive::SparseProduct(product) => product::plan(cpu, product),
        Primitive::TriangularSolve(solve) => solve::plan_triangular(cpu, solve),
        Primitive::SampledProduct(p) => direct(
            cpu,
            p,
            "sampled product: a dot product for each element",
            instance!(p.left, p.matrix.indices, sampled::run),
        ),
        Primitive::SparseSoftmax(p) => {
            direct(cpu, p, "sparse softmax: by rows", instance!(p.output, p.matrix.indices, rowwise::softmax))
        }
        Primitive::Diagonal(p) => {
            direct(cpu, p, "diagonal: by rows", instance!(p.output, p.matrix.indices, rowwise::diagonal))
        }
        Primitive::Expand(p) => {
            direct(cpu, p, "expand: by rows", with_index!(p.output.dtype(), I => rowwise::expand::<I>))
        }
        Primitive::SparseSum(p) => {
            direct(cpu, p, "sparse sum: merging rows", instance!(p.terms[0].values, p.output.offsets, assembly::sum))
        }
        Primitive::SparseMatmul(p) => direct(
            cpu,
            p,
            "sparse matmul: by rows, with a bit set",
            instance!(p.a.values, p.a.indices, assembly::matmul),
        ),
        Primitive::Convert(p) => direct(cpu, p, "convert: by rows", assembly::convert_instance(p)),
        Primitive::Arrange(p) => {
            direct(cpu, p, "arrange: by buckets of rows", instance!(p.values, p.output.indices, assembly::arrange))
        }
        Primitive::Factorize(p) => direct(
            cpu,
            p,
            "incomplete factorisation: in a pipeline",
            instance!(p.output, p.matrix.indices, solve::factorize),
        ),
        Primitive::BandedSolve(p) => {
            direct(cpu, p, "banded solve: by systems", with_value!(p.output.dtype(), T => solve::banded::<T>))
        }
        _ => return None,
    })
}

/// Looks at a matrix.
///
/// # Safety
/// As for [`Driver::analyse`](polykern_core::backend::Driver::analyse).
pub unsafe fn analyse(cpu: &Cpu, study: &Study<'_>) -> Result<Option<Arc<dyn Analysis>>> {
    let (values, indices) = (study.matrix.values, study.matrix.indices);
    let analyse: unsafe fn(&Cpu, &Study<'_>) -> _ = match study.purpose {
        Purpose::Product => instance!(values, indices, storage::choose),
        Purpose::Solve(_) => instance!(values, indices, solve::schedule),
    };
    // SAFETY: the caller's contract.
    unsafe { analyse(cpu, study) }
}

/// Runs a primitive, under the contract of [`Kernel::launch`].
type Run<P> = unsafe fn(&Cpu, &P, &[Address]) -> Result<()>;

/// A kernel that has nothing to choose until it sees the data.
struct Direct<P> {
    cpu: Arc<Cpu>,
    primitive: P,
    method: &'static str,
    run: Run<P>,
}

fn direct<P: Clone + Send + Sync + 'static>(
    cpu: &Arc<Cpu>,
    primitive: &P,
    method: &'static str,
    run: Run<P>,
) -> Box<dyn Kernel> {
    Box::new(Direct { cpu: cpu.clone(), primitive: primitive.clone(), method, run })
}

impl<P: Send + Sync> Kernel for Direct<P> {
    fn explain(&self) -> String {
        format!("{}; {}; threads up to {}", self.method, self.cpu.isa, self.cpu.pool.threads())
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // SAFETY: the launch's contract.
        unsafe { (self.run)(&self.cpu, &self.primitive, slots) }
    }
}

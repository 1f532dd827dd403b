//! NVIDIA's cuBLASLt. Names of constants are those of `cublasLt.h`, without their prefixes.

use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;
use std::ptr::{from_ref, null_mut};
use std::sync::OnceLock;

use polykern_core::backend::Address;
use polykern_core::{DType, Result, ensure};

use super::{Blas, Gemm, Matrix, Routine};
use crate::vendor::driver::{Gpu, Handle};
use crate::vendor::library::{FIRST, Origin, Search, functions, status_name};

/// What NVIDIA recommends for Hopper, which needs the most. A plan reserves only what its algorithms use.
const MOST_WORKSPACE: u64 = 32 << 20;
/// What the fastest algorithms need of their matrices.
const VECTOR_BYTES: usize = 16;

const COMPUTE_32F: i32 = 68;
const COMPUTE_64F: i32 = 70;
const TRANSA: i32 = 3;
const TRANSB: i32 = 4;
const BATCH_COUNT: i32 = 5;
const STRIDED_BATCH_OFFSET: i32 = 6;
const MAX_WORKSPACE_BYTES: i32 = 1;
const REDUCTION_SCHEME_MASK: i32 = 3;
/// Those of `B`, `C` and `D` follow it.
const MIN_ALIGNMENT_A_BYTES: i32 = 5;
const IMPL_MASK: i32 = 12;
/// The one scheme for a split depth that does not round partial sums to the output's type.
const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;
const ACCUMULATOR_16F: u64 = 1 << 8;
const INPUT_16F: u64 = 1 << 16;
const INPUT_16BF: u64 = 2 << 16;
const INPUT_TF32: u64 = 4 << 16;

/// `cublasLtMatmulAlgo_t`.
type Algorithm = [u64; 8];

/// `cublasLtMatmulHeuristicResult_t`.
#[derive(Default)]
#[repr(C)]
struct Choice {
    algorithm: Algorithm,
    workspace: usize,
    status: i32,
    waves: f32,
    reserved: [i32; 4],
}

type Value = *const c_void;

functions! {
    struct Calls {
        fn status_name(i32) -> *const c_char = "cublasLtGetStatusName";
        fn create(*mut Handle) -> i32 = "cublasLtCreate";
        fn create_layout(*mut Handle, i32, u64, u64, i64) -> i32 = "cublasLtMatrixLayoutCreate";
        fn create_operation(*mut Handle, i32, i32) -> i32 = "cublasLtMatmulDescCreate";
        fn create_preference(*mut Handle) -> i32 = "cublasLtMatmulPreferenceCreate";
        fn choose(Handle, Handle, Handle, Handle, Handle, Handle, Handle, i32, *mut Choice, *mut i32) -> i32
            = "cublasLtMatmulAlgoGetHeuristic";
        fn multiply(
            Handle, Handle, Value, Address, Handle, Address, Handle, Value, Address, Handle, Address, Handle,
            *const Algorithm, Address, usize, *mut c_void,
        ) -> i32 = "cublasLtMatmul";
    }
}

functions! {
    /// What is done to one kind of [`Descriptor`]: a layout, an operation or a preference.
    struct Kind {
        fn set(Handle, i32, Value, usize) -> i32 = "cublasLtMatrixLayoutSetAttribute"
            | "cublasLtMatmulDescSetAttribute" | "cublasLtMatmulPreferenceSetAttribute";
        fn destroy(Handle) -> i32 = "cublasLtMatrixLayoutDestroy"
            | "cublasLtMatmulDescDestroy" | "cublasLtMatmulPreferenceDestroy";
    }
}

struct Api {
    calls: Calls,
    layout: Kind,
    operation: Kind,
    preference: Kind,
}

impl Api {
    fn load(majors: RangeInclusive<i32>) -> Result<Self> {
        let name = |n| if cfg!(windows) { format!("cublasLt64_{n}.dll") } else { format!("libcublasLt.so.{n}") };
        let (names, remedy) = (&Vec::from_iter(majors.rev().map(name)), "install it with `pip install nvidia-cublas`");
        let library = Search { what: "cuBLASLt", names, companion: None, origin: Origin::Cuda, remedy }.load()?;
        let [layout, operation, preference] = std::array::from_fn(|column| Kind::bind(&library, column));
        Ok(Self {
            calls: Calls::bind(&library, FIRST)?,
            layout: layout?,
            operation: operation?,
            preference: preference?,
        })
    }
}

struct Descriptor {
    handle: Handle,
    kind: &'static Kind,
}

impl Descriptor {
    fn new(kind: &'static Kind, create: impl FnOnce(*mut Handle) -> i32) -> Option<Self> {
        let mut handle = Handle(null_mut());
        (create(&mut handle) == 0).then(|| Self { handle, kind })
    }

    /// `T` is the integer type that the attribute has.
    fn with<T: Into<i128>>(self, attribute: i32, value: T) -> Option<Self> {
        // SAFETY: the descriptor is alive, and the library copies no more than the size given.
        (unsafe { (self.kind.set)(self.handle, attribute, from_ref(&value).cast(), size_of::<T>()) } == 0)
            .then_some(self)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours, and queued work does not refer to it.
        unsafe { (self.kind.destroy)(self.handle) };
    }
}

/// The library on one device. Like the device, it stays open.
#[derive(Clone, Copy)]
pub struct CublasLt {
    api: &'static Api,
    gpu: Gpu,
    handle: Handle,
}

impl CublasLt {
    /// Opens the library if one is installed whose major version is among `majors`.
    pub fn open(gpu: Gpu, majors: RangeInclusive<i32>) -> Option<Self> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        let (api, mut handle) = (API.get_or_init(|| Api::load(majors).ok()).as_ref()?, Handle(null_mut()));
        // SAFETY: it writes one handle, which belongs to the current context.
        (gpu.enter(|_| unsafe { (api.calls.create)(&mut handle) }).ok()? == 0).then_some(Self { api, gpu, handle })
    }

    fn layout(&self, matrix: &Matrix, batch: usize) -> Option<Descriptor> {
        let (dtype, [rows, cols]) = (data_type(matrix.dtype)?, matrix.shape.map(|len| len as u64));
        // SAFETY: it writes one handle.
        let create = |to| unsafe { (self.api.calls.create_layout)(to, dtype, rows, cols, matrix.leading as i64) };
        let layout = Descriptor::new(&self.api.layout, create)?.with(BATCH_COUNT, i32::try_from(batch).ok()?)?;
        layout.with(STRIDED_BATCH_OFFSET, matrix.batch_step as i64)
    }

    fn operation(&self, [left, right, _]: &[Matrix; 3]) -> Option<Descriptor> {
        let compute = if left.dtype == DType::F64 { COMPUTE_64F } else { COMPUTE_32F };
        let scale = data_type(left.dtype.compute())?;
        // SAFETY: it writes one handle.
        let create = |to| unsafe { (self.api.calls.create_operation)(to, compute, scale) };
        let operation = Descriptor::new(&self.api.operation, create)?;
        operation.with(TRANSA, i32::from(left.transposed))?.with(TRANSB, i32::from(right.transposed))
    }

    /// Asks for algorithms that narrow nothing, for matrices whose first elements are `aligned` to vectors or not.
    fn preference(&self, [left, right, output]: &[Matrix; 3], aligned: bool) -> Option<Descriptor> {
        // The compute type alone would not do, since NVIDIA's environment variables can override it.
        let narrower = if left.dtype.size() == 2 { INPUT_TF32 } else { INPUT_TF32 | INPUT_16F | INPUT_16BF };
        // SAFETY: it writes one handle.
        let create = |to| unsafe { (self.api.calls.create_preference)(to) };
        let preference = Descriptor::new(&self.api.preference, create)?
            .with(MAX_WORKSPACE_BYTES, MOST_WORKSPACE)?
            .with(REDUCTION_SCHEME_MASK, REDUCTION_SCHEME_COMPUTE_TYPE)?
            .with(IMPL_MASK, !(narrower | ACCUMULATOR_16F))?;
        let mut attributes = [left, right, output, output].into_iter().zip(MIN_ALIGNMENT_A_BYTES..);
        attributes.try_fold(preference, |preference, (matrix, attribute)| {
            let size = matrix.dtype.size();
            let offsets = (matrix.batch_step * size) | if aligned { VECTOR_BYTES } else { size };
            preference.with(attribute, 1u32 << offsets.trailing_zeros())
        })
    }
}

/// The `cudaDataType`.
fn data_type(dtype: DType) -> Option<i32> {
    match dtype {
        DType::F32 => Some(0),
        DType::F64 => Some(1),
        DType::F16 => Some(2),
        DType::BF16 => Some(14),
        _ => None,
    }
}

impl Blas for CublasLt {
    fn name(&self) -> &'static str {
        "cuBLASLt"
    }

    fn plan(&self, Gemm { matrices, batch }: &Gemm) -> Option<Box<dyn Routine>> {
        let [left, right, output] = matrices.each_ref().map(|matrix| self.layout(matrix, *batch));
        let (operation, layouts) = (self.operation(matrices)?, [left?, right?, output?]);
        let choose = |aligned| {
            let (preference, mut choice, mut found) = (self.preference(matrices, aligned)?, Choice::default(), 0);
            let ([a, b, d], choose) = (layouts.each_ref().map(|layout| layout.handle), self.api.calls.choose);
            // SAFETY: the descriptors are alive, and it writes at most one choice.
            let status = self.gpu.enter(|_| unsafe {
                choose(self.handle, operation.handle, a, b, d, d, preference.handle, 1, &mut choice, &mut found)
            });
            (status == Ok(0) && found > 0 && choice.status == 0).then_some(choice)
        };
        let (aligned, unaligned) = (choose(true)?, choose(false)?);
        let is_f64 = matrices[0].dtype == DType::F64;
        Some(Box::new(Multiplication { library: *self, operation, layouts, aligned, unaligned, is_f64 }))
    }
}

/// Addresses are known only at a launch, so there is an algorithm for each case.
struct Multiplication {
    library: CublasLt,
    operation: Descriptor,
    layouts: [Descriptor; 3],
    aligned: Choice,
    unaligned: Choice,
    is_f64: bool,
}

impl Routine for Multiplication {
    fn workspace(&self) -> usize {
        self.aligned.workspace.max(self.unaligned.workspace)
    }

    unsafe fn run(&self, stream: *mut c_void, matrices: [Address; 3], workspace: Address) -> Result<()> {
        let CublasLt { api: Api { calls, .. }, gpu, handle } = self.library;
        let is_aligned = matrices.iter().all(|matrix| matrix.0.addr().is_multiple_of(VECTOR_BYTES));
        let choice = if is_aligned { &self.aligned } else { &self.unaligned };
        let ([a, b, d], [a_layout, b_layout, d_layout]) =
            (matrices, self.layouts.each_ref().map(|layout| layout.handle));
        // Zero has no bit set in either type. With it, the output's old values are not read.
        let (one, zero): (Value, Value) =
            (if self.is_f64 { from_ref(&1f64).cast() } else { from_ref(&1f32).cast() }, from_ref(&0f64).cast());
        // SAFETY: the caller's contract. The library only reads the descriptors, so threads may share them.
        let status = gpu.enter(|_| unsafe {
            (calls.multiply)(
                handle,
                self.operation.handle,
                one,
                a,
                a_layout,
                b,
                b_layout,
                zero,
                d,
                d_layout,
                d,
                d_layout,
                &choice.algorithm,
                workspace,
                choice.workspace,
                stream,
            )
        })?;
        // SAFETY: it gives a static string for any status.
        let name = || unsafe { status_name((calls.status_name)(status), status) };
        ensure!(status == 0, Backend, "cuBLASLt failed to queue a product: {}", name());
        Ok(())
    }
}

//! Measuring the device's peak rates, which benchmarks give their share of. Tensor cores are not measured.

use std::time::{Duration, Instant};

use polykern_core::backend::{Address, Ceilings, Direction, Kernel, Memory, Queue};
use polykern_core::{DType, Result};

use super::{groups_to_fill, real_kernel};
use crate::GpuDriver;
use crate::launch::{Skeleton, Steps};
use crate::queue::GpuQueue;
use crate::vendor::GROUP;

const PEAK: &Skeleton = skeleton!("peak": "real.h", "peak.c");
const CHAINS: usize = 16;
const TURNS: usize = 4096;
/// Far more than the caches hold.
const MEMORY_BYTES: usize = 512 << 20;

pub fn measure(gpu: &GpuDriver) -> Result<Ceilings> {
    let (queue, memory) = (gpu.new_queue()?, gpu.context.allocate(MEMORY_BYTES, Memory::Device)?);
    let measured = measure_in(gpu, &queue, memory);
    let done = queue.synchronize();
    // SAFETY: it was allocated above, and the work on it is over.
    unsafe { gpu.context.free(memory, Memory::Device) };
    done.and(measured)
}

fn measure_in(gpu: &GpuDriver, queue: &GpuQueue, memory: Address) -> Result<Ceilings> {
    // Interference only ever slows a run down, so the fastest one is the ceiling.
    let rate = |work: usize, run: &dyn Fn() -> Result<()>| -> Result<f64> {
        let (begun, mut best, mut runs) = (Instant::now(), Duration::MAX, 0);
        while runs < 3 || begun.elapsed() < Duration::from_millis(200) {
            let start = queue.mark()?;
            run()?;
            let end = queue.mark()?;
            queue.synchronize()?;
            (best, runs) = (best.min(end.elapsed_since(&*start)?), runs + 1);
        }
        Ok(work as f64 / best.as_secs_f64())
    };
    let flops = |dtype: DType| -> Result<f64> {
        let (mut steps, groups) = (Steps::default(), 4 * groups_to_fill(gpu));
        let mut kernel = real_kernel(gpu, PEAK, dtype)?;
        kernel.define("CHAINS", CHAINS).number("turns", TURNS).real("factor", dtype, 0.5);
        kernel.pointer("output", &steps.temporary(dtype, &[groups * GROUP])?);
        steps.push(kernel.finish(gpu, groups, "multiply-adds")?);
        // SAFETY: the memory is far larger than the workspace, which is all that the kernel touches.
        rate(2 * CHAINS * TURNS * groups * GROUP, &|| unsafe { steps.launch(queue, &[memory]) })
    };

    let (f32_flops, half) = (flops(DType::F32)?, MEMORY_BYTES / 2);
    // SAFETY: the two halves are disjoint parts of the allocation.
    let copy = || unsafe { queue.copy(memory.offset(half as isize), memory, half, Direction::DeviceToDevice) };
    let copy_bandwidth = rate(MEMORY_BYTES, &copy)?;
    let f64_flops = if gpu.traits().f64 { flops(DType::F64)? } else { 0.0 };
    // A GPU's memory serves reads and writes over the same lines, so one figure stands for both.
    Ok(Ceilings { f64_flops, f32_flops, bf16_flops: f32_flops, read_bandwidth: copy_bandwidth, copy_bandwidth })
}

//! Measuring the processor's peak rates, which benchmarks give their share of.

use std::hint::black_box;
use std::time::{Duration, Instant};

use polykern_core::Result;
use polykern_core::backend::{Address, Ceilings};
use polykern_simd::{Single, Vector, stream_fence, with_vectors};

use crate::blocks::{self, Block};
use crate::cpu::{Cpu, part_of};
use crate::memory::with_scratch;

/// Enough independent multiply-adds to fill two units of latency six, and few enough for sixteen registers.
const CHAINS: usize = 14;
const ROUNDS: usize = 200_000;
/// Far more than the caches hold.
const MEMORY_BYTES: usize = 512 << 20;

/// Measures the device's peak arithmetic and memory rates.
pub fn measure(cpu: &Cpu) -> Result<Ceilings> {
    let threads = cpu.pool.threads();
    // Interference only ever slows a run down, so the fastest one is the ceiling.
    let rate = |work: usize, task: &(dyn Fn(usize) + Sync)| {
        let (begun, mut best) = (Instant::now(), Duration::MAX);
        while begun.elapsed() < Duration::from_millis(120) {
            let start = Instant::now();
            cpu.pool.run(threads, task);
            best = best.min(start.elapsed());
        }
        work as f64 / best.as_secs_f64()
    };
    let flops = |lanes: usize, spin: fn()| rate(2 * lanes * CHAINS * ROUNDS * threads, &|_| spin());
    let (f32_flops, f64_flops, pair_flops) = with_vectors!(cpu.isa, S, D => (
        flops(S::LANES, multiply_adds::<S>),
        flops(D::LANES, multiply_adds::<D>),
        cpu.isa.has_bf16_pairs().then(|| flops(2 * S::LANES, pair_dots::<S>)),
    ));

    with_scratch(MEMORY_BYTES, |memory| {
        let share = |task| {
            let pages = part_of(MEMORY_BYTES / 8192, threads, task);
            (memory.offset(pages.start as isize * 8192), pages.len() * 8192)
        };
        let read = with_vectors!(cpu.isa, S, D => read::<S> as unsafe fn(Address, usize));
        let stream = blocks::stream(cpu.isa);
        // SAFETY: each task keeps to its share of the memory, and the instruction set is present.
        let read_bandwidth = rate(MEMORY_BYTES, &|task| unsafe { read(share(task).0, share(task).1) });
        let copy_bandwidth = rate(MEMORY_BYTES, &|task| {
            let (start, half) = (share(task).0, share(task).1 / 2);
            // SAFETY: as above.
            unsafe { stream(&Block::rows(start.offset(half as isize), 0, 1), [&Block::rows(start, 0, 1); 3], 1, half) };
            stream_fence();
        });
        let bf16_flops = pair_flops.map_or(f32_flops, |pairs| pairs.max(f32_flops));
        Ok(Ceilings { f64_flops, f32_flops, bf16_flops, read_bandwidth, copy_bandwidth })
    })
}

/// Only called for instruction sets that are present.
#[inline(always)]
fn spin<V: Vector>(step: impl Fn(V, V) -> V) {
    // SAFETY: see above.
    unsafe {
        vectorized!(V, {
            let (mut sums, factor) = (black_box([V::zero(); CHAINS]), black_box(V::zero().constant(1e-3)));
            for _ in 0..ROUNDS {
                for sum in &mut sums {
                    *sum = step(*sum, factor);
                }
            }
            black_box(sums);
        });
    }
}

fn multiply_adds<V: Vector>() {
    spin::<V>(
        #[inline(always)]
        |sum, factor| factor.mul_add(factor, sum),
    );
}

fn pair_dots<S: Single>() {
    spin::<S>(
        // SAFETY: only called where the instruction is present.
        #[inline(always)]
        |sum, factor| unsafe { sum.dot_pairs(factor, factor) },
    );
}

/// Reads four streams at once, which is the fastest way on some processors and no slower on the others.
unsafe fn read<S: Single>(start: Address, bytes: usize) {
    // SAFETY: the caller vouches for the instruction set and the memory.
    unsafe {
        vectorized!(S, {
            let (mut seen, quarter) = ([S::zero(); 4], bytes / 4 / 4);
            for at in (0..quarter).step_by(S::LANES) {
                for (stream, seen) in seen.iter_mut().enumerate() {
                    *seen = *seen | S::load(start.0.cast::<f32>().add(stream * quarter + at));
                }
            }
            black_box(seen);
        });
    }
}

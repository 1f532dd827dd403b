//! Vector updates and dot products, tile by tile, so that each vector comes from memory once.

use std::ops::Range;
use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::expr::Formula;
use polykern_core::primitive::{Dot, Sweep};
use polykern_core::{Complex64, Result, Scalar, host};
use polykern_cpu_dense::memory::with_scratch;
use polykern_cpu_dense::{Cpu, RowMap, part_of, pieces_of};
use polykern_simd::Isa;
use polykern_sparse::with_value;

use crate::line::{Line, Number, dot};
use crate::sharing::Shared;

/// A tile of each of several vectors stays in the first-level cache.
const TILE_BYTES: usize = 4096;
/// Sums are split by the length alone: into at most this many parts, of at least this many tiles.
const MOST_PARTS: usize = 128;
const FEWEST_TILES: usize = 2;

struct SweepKernel {
    cpu: Arc<Cpu>,
    maps: Vec<RowMap>,
    dots: Vec<Dot>,
    dot: unsafe fn(Isa, &Dot, &[Address], Range<usize>) -> Complex64,
    len: usize,
    tile: usize,
    parts: usize,
    tasks: usize,
    scratch: usize,
}

pub fn plan(cpu: &Arc<Cpu>, sweep: &Sweep) -> Box<dyn Kernel> {
    let maps = sweep.map.iter().flat_map(|map| {
        map.formula.results.iter().zip(&map.outputs).map(|(&result, output)| {
            let formula = Formula { nodes: map.formula.nodes.clone(), results: vec![result] };
            RowMap::new(cpu.isa, &formula, output, &map.inputs)
        })
    });
    let maps: Vec<_> = maps.collect();
    let leader = sweep.map.as_ref().map_or_else(|| sweep.dots[0].left, |map| map.outputs[0]);
    let (len, size) = (leader.len(), leader.dtype().size());
    let tile = TILE_BYTES / size;
    let parts = 1 << (len / (FEWEST_TILES * tile)).clamp(1, MOST_PARTS).ilog2();
    let bytes = (len * size).saturating_mul(3 * maps.len() + 2 * sweep.dots.len());
    Box::new(SweepKernel {
        cpu: cpu.clone(),
        scratch: maps.iter().map(RowMap::scratch_bytes).max().unwrap_or(0),
        maps,
        dots: sweep.dots.clone(),
        dot: with_value!(leader.dtype(), T => tile_dot::<T>),
        tasks: cpu.tasks(cpu.cost(bytes, 0.0), parts),
        len,
        tile,
        parts,
    })
}

unsafe fn tile_dot<T: Number>(isa: Isa, product: &Dot, slots: &[Address], tile: Range<usize>) -> Complex64 {
    let start = |operand| Shared::<T>::of(operand, slots).at(tile.start);
    let (left, right, weight, len) =
        (start(&product.left), start(&product.right), product.weight.as_ref().map(start), tile.len());
    // SAFETY: the caller vouches for the instruction set and the tile.
    let sum = unsafe {
        on_vectors!(isa, T, V => match weight {
            None => dot::<V!(), T>(len, #[inline(always)] |at, count| {
                [Line::load_first(left.add(at), count).conj(), Line::load_first(right.add(at), count)]
            }),
            Some(weight) => dot::<V!(), T>(len, #[inline(always)] |at, count| {
                let weighted = Line::load_first(right.add(at), count).times(Line::load_first(weight.add(at), count));
                [Line::load_first(left.add(at), count).conj(), weighted]
            }),
        })
    };
    Scalar::from(sum).to()
}

impl SweepKernel {
    /// Does one part, and leaves its share of each dot product in `sums`.
    unsafe fn run_part(&self, slots: &[Address], scratch: Address, part: usize, sums: &mut [Complex64]) {
        let tiles = part_of(self.len.div_ceil(self.tile), self.parts, part);
        sums.fill(Complex64::ZERO);
        for tile in pieces_of(tiles.start * self.tile..self.len.min(tiles.end * self.tile), self.tile) {
            // SAFETY: the caller vouches for the launch and the scratch memory, and parts have different tiles.
            unsafe {
                self.maps.iter().for_each(|map| map.run(slots, scratch, Address::EMPTY, tile.clone()));
                sums.iter_mut()
                    .zip(&self.dots)
                    .for_each(|(sum, dot)| *sum += (self.dot)(self.cpu.isa, dot, slots, tile.clone()));
            }
        }
    }
}

impl Kernel for SweepKernel {
    fn explain(&self) -> String {
        let (maps, dots, summary) = (self.maps.len(), self.dots.len(), self.cpu.summary(self.tasks, self.scratch));
        format!("sweep: updates {maps} and dot products {dots} over tiles of {}; {summary}", self.tile)
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        // Each part's sums have cache lines of their own.
        let stride = self.dots.len().next_multiple_of(4);
        with_scratch(self.parts * stride * size_of::<Complex64>(), |partial| {
            let partial = Shared::<Complex64>::at_address(partial);
            // SAFETY: the launch's contract, and each part has its own sums.
            unsafe {
                self.cpu.pool.try_run(self.tasks, |task| {
                    with_scratch(self.scratch, |scratch| {
                        for part in part_of(self.parts, self.tasks, task) {
                            self.run_part(
                                slots,
                                scratch,
                                part,
                                partial.part(part * stride..part * stride + self.dots.len()),
                            );
                        }
                        Ok(())
                    })
                })?;
                for (number, Dot { output, .. }) in self.dots.iter().enumerate() {
                    let sum: Complex64 = (0..self.parts).map(|part| *partial.at(part * stride + number)).sum();
                    host::write(output.dtype(), output.address(slots).0, sum.into());
                }
            }
            Ok(())
        })
    }
}

//! Moving a block to another layout and another type at once.

use std::mem::MaybeUninit;

use polykern_core::DType;
use polykern_core::backend::Address;
use polykern_simd::Isa;

use super::{Block, Pass, convert, copy};
use crate::cpu::pieces_of;

/// The size of the tile that goes through the stack when a cast meets strides.
const TILE: [usize; 2] = [16, 32];

/// A copy from one type to another, between any two layouts.
#[derive(Clone, Copy)]
pub struct Transfer {
    /// Copies of the source's type, and of the destination's.
    copies: [Pass; 2],
    sizes: [usize; 2],
    cast: Option<Pass>,
}

impl Transfer {
    pub fn new(isa: Isa, from: DType, to: DType) -> Self {
        let sizes = [from.size(), to.size()];
        Self {
            copies: sizes.map(|size| copy(isa, size)),
            sizes,
            cast: (from != to).then(|| convert(isa, from, to).plain),
        }
    }

    /// For rows of adjacent elements, with streaming stores if the cast has a way. A fence follows before the task ends.
    pub fn streaming(isa: Isa, from: DType, to: DType) -> Self {
        let plain = Self::new(isa, from, to);
        Self { cast: plain.cast.map(|cast| convert(isa, from, to).streaming.unwrap_or(cast)), ..plain }
    }

    /// # Safety
    /// The blocks hold `rows` by `cols` elements of the two types, and do not overlap.
    #[inline]
    pub unsafe fn run(&self, to: &Block, from: &Block, rows: usize, cols: usize) {
        // SAFETY: the caller's contract; the passes were chosen for an instruction set that is present.
        unsafe {
            match self.cast {
                None => self.copies[0](to, [from; 3], rows, cols),
                Some(cast) if from.is_dense(self.sizes[0]) && to.is_dense(self.sizes[1]) => {
                    cast(to, [from; 3], rows, cols)
                }
                Some(cast) => self.run_through_stack(cast, to, from, rows, cols),
            }
        }
    }

    unsafe fn run_through_stack(&self, cast: Pass, to: &Block, from: &Block, rows: usize, cols: usize) {
        let mut room = MaybeUninit::<[[[u128; TILE[1]]; TILE[0]]; 2]>::uninit();
        let room = Address(room.as_mut_ptr().cast());
        let width = TILE[0] * TILE[1] / rows.clamp(1, TILE[0]);
        let [gathered, cast_tile] = [0, 1].map(|half| {
            Block::rows(
                room.offset((half * TILE[0] * TILE[1] * 16) as isize),
                width * self.sizes[half],
                self.sizes[half],
            )
        });
        for (rows, cols) in
            pieces_of(0..rows, TILE[0]).flat_map(|rows| pieces_of(0..cols, width).map(move |c| (rows.clone(), c)))
        {
            let (to, from) = (to.at(rows.start, cols.start), from.at(rows.start, cols.start));
            let source = if from.is_dense(self.sizes[0]) { &from } else { &gathered };
            let target = if to.is_dense(self.sizes[1]) { &to } else { &cast_tile };
            // SAFETY: the caller's contract; each half of the room holds a tile of the largest type.
            unsafe {
                if !from.is_dense(self.sizes[0]) {
                    self.copies[0](source, [&from; 3], rows.len(), cols.len());
                }
                cast(target, [source; 3], rows.len(), cols.len());
                if !to.is_dense(self.sizes[1]) {
                    self.copies[1](&to, [target; 3], rows.len(), cols.len());
                }
            }
        }
    }
}

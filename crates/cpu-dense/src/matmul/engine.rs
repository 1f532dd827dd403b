//! The compiled tiles for one pair of types.

use polykern_core::DType;
use polykern_core::backend::Address;
use polykern_simd::{Isa, Vector, with_vectors};

use super::factor::{Factor, Native, Widened, WidenedPairs};
use super::{dots, tiles};
use crate::blocks::Block;

/// Memory that will be needed next, to be fetched a little at a time while a strip is computed.
#[derive(Clone, Copy)]
pub enum Prefetch {
    Nothing,
    /// This many bytes from an address.
    Run(Address, usize),
    /// The block that has the layout and size of the strip's `b`, but starts here.
    Like(Address),
}

/// One call's worth of a product: `c = a @ b`, or `c += a @ b`.
#[derive(Clone, Copy)]
pub struct Strip {
    /// `rows` by `depth`, of the engine's [left type](Engine::left). In `bf16`, its columns are adjacent.
    pub a: Block,
    /// `depth` by `cols`. With pairs, its rows are pairs of rows.
    pub b: Block,
    /// `rows` by `cols`, adjacent values of the compute type.
    pub c: Block,
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    pub accumulate: bool,
    pub prefetch: Prefetch,
}

type Multiply = unsafe fn(&Strip);

/// The functions that multiply by one storage format.
#[derive(Clone, Copy)]
pub struct Engine {
    /// By the number of vectors across, less one.
    tiles: [Multiply; 4],
    dots: Option<Multiply>,
    lane_shift: u32,
    /// The type that the left-hand side must have.
    pub left: DType,
    pub name: &'static str,
}

/// How many vectors wide a panel is, with this many vector registers.
pub const fn panel_vectors(registers: usize) -> usize {
    registers / 8
}

impl Engine {
    /// For a right-hand side of `dtype` in which each value stands alone.
    pub fn plain(isa: Isa, dtype: DType) -> Self {
        with_vectors!(isa, S, D => match dtype {
            DType::F64 => Self::of::<Native<D>>(DType::F64, "f64"),
            DType::F32 => Self::of::<Native<S>>(DType::F32, "f32"),
            DType::F16 => Self::of::<Widened<S, false>>(DType::F32, "f16 widened to f32"),
            _ => Self::of::<Widened<S, true>>(DType::F32, "bf16 widened to f32"),
        })
    }

    /// For a right-hand side of `dtype` as [`Panels`](super::Panels) lays it out. `dot_pairs` asks for the `bf16`
    /// instruction, if there is one; the left-hand side is then `bf16` too.
    pub fn packed(isa: Isa, dtype: DType, dot_pairs: bool) -> Self {
        #[cfg(target_arch = "x86_64")]
        if dtype == DType::BF16 && dot_pairs && isa.has_bf16_pairs() {
            return Self::of::<super::factor::DotPairs<polykern_simd::types::F32x16>>(DType::BF16, "bf16 dot products");
        }
        let _ = dot_pairs;
        match dtype {
            DType::BF16 => {
                with_vectors!(isa, S, D => Self::of::<WidenedPairs<S>>(DType::F32, "bf16 widened to f32"))
            }
            _ => Self::plain(isa, dtype),
        }
    }

    /// For [`multiply_transposed`](Self::multiply_transposed) over `k` values of `dtype`.
    pub fn transposed(isa: Isa, dtype: DType, dot_pairs: bool, k: usize) -> Self {
        let packed = Self::packed(isa, dtype, dot_pairs);
        if packed.left == DType::BF16 && k.is_multiple_of(2) { packed } else { Self::plain(isa, dtype) }
    }

    fn of<F: Factor>(left: DType, name: &'static str) -> Self {
        let (one, two) = (tiles::multiply::<F, 1> as Multiply, tiles::multiply::<F, 2> as Multiply);
        let tiles = if const { panel_vectors(F::Vector::REGISTERS) == 4 } {
            [one, two, tiles::multiply::<F, 3>, tiles::multiply::<F, 4>]
        } else {
            [one, two, two, two]
        };
        let dots = if const { F::PARTS == 1 } { Some(dots::multiply::<F> as Multiply) } else { None };
        Self { tiles, dots, lane_shift: F::Vector::LANES.ilog2(), left, name }
    }

    /// Multiplies by at most one panel's width of a right-hand side whose columns are adjacent. Pairs are padded to a
    /// whole vector.
    ///
    /// # Safety
    /// The blocks are as [`Strip`] describes, `c` overlaps neither factor, and there is at least one column.
    #[inline]
    pub unsafe fn multiply(&self, strip: &Strip) {
        // SAFETY: the caller's contract; the engine was made for an instruction set that is present.
        unsafe { self.tiles[((strip.cols - 1) >> self.lane_shift) % 4](strip) }
    }

    /// Multiplies by any number of columns, each of whose values are adjacent, as are those of each row of `a`. It
    /// does not accumulate, and prefetches the next columns by itself.
    ///
    /// # Safety
    /// As for [`multiply`](Self::multiply), on an engine from [`transposed`](Self::transposed).
    #[inline]
    pub unsafe fn multiply_transposed(&self, strip: &Strip) {
        // SAFETY: as above.
        self.dots.inspect(|dots| unsafe { dots(strip) });
    }
}

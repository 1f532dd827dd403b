//! The primitives that sum something along each row, tile by tile: the product with a dense operand, and the diagonal.

use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{Compressed, Diagonal, Prepared, SparseProduct};
use polykern_core::{DType, Result, ensure};

use super::tiling::{MOST_ENTRIES_EACH, Tiling};
use super::{declare_offsets, matrix_kernel};
use crate::GpuDriver;
use crate::kernels::formula;
use crate::launch::{Builder, Skeleton, Steps};
use crate::vendor::GROUP;

const CUTS: &Skeleton = skeleton!("sparse cuts": "sparse.h", "cuts.c");
const PRODUCT: &Skeleton =
    skeleton!("sparse product": "real.h", "formula.h", "field.h", "sparse.h", "sparse_product.h", "row_sums.c");
const DIAGONAL: &Skeleton =
    skeleton!("sparse diagonal": "real.h", "formula.h", "field.h", "sparse.h", "diagonal.h", "row_sums.c");
/// The most threads in a team: a warp, which then reads a row of the dense operand in one access.
const MOST_ACROSS: usize = 32;

pub fn plan_product(gpu: &GpuDriver, steps: &mut Steps, product: &SparseProduct) -> Result<()> {
    let SparseProduct { output, matrix, transposed, dense, epilogue, prepared } = product;
    ensure!(!transposed, Unsupported, "a product with the transpose would need atomic additions");
    let mut kernel = matrix_kernel(gpu, PRODUCT, matrix)?;
    let axes = formula::print_epilogue(gpu, &mut kernel, epilogue.as_ref(), output, output.dtype())?;
    let (has_blocks, lines) = (matrix.block() != [1, 1], matrix.block()[0] * output.shape()[1]);
    kernel.loops("main", axes[0].steps.len(), axes.iter().rev()).strided("dense", dense);
    kernel.define("BLOCKS", u8::from(has_blocks));
    kernel.define("STAGED", if has_blocks || lines > 1 { 0 } else { MOST_ENTRIES_EACH });
    sum_rows(gpu, steps, kernel, matrix, prepared.as_ref(), lines)
}

pub fn plan_diagonal(gpu: &GpuDriver, steps: &mut Steps, diagonal: &Diagonal) -> Result<()> {
    let Diagonal { output, matrix } = diagonal;
    let mut kernel = matrix_kernel(gpu, DIAGONAL, matrix)?;
    kernel.define("STAGED", 0).pointer("output", output).number("len", output.len());
    sum_rows(gpu, steps, kernel, matrix, None, matrix.block()[0])
}

/// Completes a kernel that ends with `row_sums.c`, and has this many sums for each row.
fn sum_rows(
    gpu: &GpuDriver,
    steps: &mut Steps,
    mut kernel: Builder,
    matrix: &Compressed,
    prepared: Option<&Prepared>,
    lines: usize,
) -> Result<()> {
    let known = prepared.and_then(|prepared| Some((*prepared.of::<Tiling>()?, prepared.table)));
    let (Tiling { tiles, tile_len, cuts_rows, .. }, cuts) = known.map_or_else(|| find_cuts(gpu, steps, matrix), Ok)?;
    let pieces = if cuts_rows { steps.temporary(matrix.values.dtype(), &[tiles, 2, lines])? } else { cuts };
    let across = lines.min(MOST_ACROSS);
    let (panels, merge_width) = (lines.div_ceil(across), MOST_ACROSS / across.next_power_of_two());

    kernel.pointer("cuts", &cuts).pointer("pieces", &pieces).number("tiles", tiles).number("tile_len", tile_len);
    kernel.number("lines", lines).number("across", across).number("panels", panels).number("merge_width", merge_width);
    let method = format_args!("tiles of {tile_len} entries and rows, {across} threads across");
    steps.push(kernel.clone().number("merging", false).finish(gpu, tiles * panels, method)?);
    if cuts_rows {
        let groups = (tiles * lines * merge_width).div_ceil(GROUP);
        steps.push(kernel.number("merging", true).finish(gpu, groups, "merging long rows")?);
    }
    Ok(())
}

/// Makes on the device, at each launch, the table that an analysis would have made once.
fn find_cuts(gpu: &GpuDriver, steps: &mut Steps, matrix: &Compressed) -> Result<(Tiling, Operand)> {
    let tiling @ Tiling { tiles, tile_len, longest_whole, .. } =
        Tiling::of(matrix.shape[0], matrix.entries(), matrix.block());
    let (mut kernel, cuts) = (Builder::new(CUTS), steps.temporary(DType::I64, &[tiles + 1, 2])?);
    declare_offsets(&mut kernel, &matrix.offsets, matrix.entries());
    kernel.pointer("cuts", &cuts).number("tiles", tiles);
    kernel.number("tile_len", tile_len).number("longest_whole", longest_whole);
    steps.push(kernel.finish(gpu, (tiles + 1).div_ceil(GROUP), "by bisection")?);
    Ok((tiling, cuts))
}

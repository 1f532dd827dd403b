//! Rotary position embedding.

use std::sync::Arc;

use polykern_core::Result;
use polykern_core::backend::{Address, Kernel};
use polykern_core::primitive::{Operand, Pairing, Rotary};
use polykern_simd::Vector;

use super::{Arithmetic, Rows, Shape};
use crate::blocks::{Block, Transfer, each_vector, element, value, write_row};
use crate::cpu::Cpu;
use crate::indexing::IndexCheck;

/// The operands are the output, the input, and the numbers of each row's sequence and token.
struct Rotator {
    run: unsafe fn(&Self, &Rows<'_>),
    pairing: Pairing,
    pairs: usize,
    /// The width of a head. A row is one head, or all of a token's if they follow one another.
    width: usize,
    positions: Operand,
    check: IndexCheck,
    /// The cosines and the sines, each with its steps, and its way into scratch memory if it needs one.
    tables: [(Operand, Block, Option<Transfer>); 2],
}

pub fn plan_rotary(cpu: &Arc<Cpu>, rotary: &Rotary) -> Box<dyn Kernel> {
    let Rotary { pairing, output, input, positions, cos, sin } = rotary;
    let compute = input.dtype().compute();
    let tables = [cos, sin].map(|table| {
        let direct = table.dtype() == compute && Block::matrix(table).is_dense(compute.size());
        (*table, Block::matrix(table), (!direct).then(|| Transfer::new(cpu.isa, table.dtype(), compute)))
    });
    let check = IndexCheck::new(cpu, positions, cos.shape()[0], "a position");
    let (run, pairs) = (instance!(cpu, compute, run), cos.shape()[1]);
    let &[batch, tokens, heads, width] = input.shape() else { unreachable!("a rotary's input has four axes") };
    let by_token = |operand: &Operand| operand.view(|desc| desc.reshape(&[batch, tokens, heads * width]));
    let [output, input] = match (by_token(output), by_token(input)) {
        (Ok(output), Ok(input)) => [output, input],
        _ => [*output, *input],
    };
    // One spare row holds both tables' entries, and two more hold them spread out for adjacent pairs.
    let shape = Shape { operands: &[&output, &input], outputs: 1, indices: &[0, 1], weight: 3.0, spare_rows: |_| 3 };
    super::plan(cpu, &shape, Rotator { run, pairing: *pairing, pairs, width, positions: *positions, check, tables })
}

impl Arithmetic for Rotator {
    fn name(&self) -> &'static str {
        "rotary"
    }

    unsafe fn check(&self, slots: &[Address]) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.check.run(slots) }
    }

    #[inline]
    unsafe fn run(&self, rows: &Rows<'_>) {
        // SAFETY: the caller's contract.
        unsafe { (self.run)(self, rows) }
    }
}

impl Rotator {
    /// A token's cosines and sines, as adjacent values of the compute type. They may be put in `spare`.
    #[inline(always)]
    unsafe fn angles<T>(&self, slots: &[Address], token: [usize; 2], spare: *mut T) -> [*mut T; 2] {
        // SAFETY: the caller vouches for the token and for room for both rows; positions have been checked.
        unsafe {
            let position = value(&self.positions, slots, &token).to::<u64>() as usize;
            let mut angles = [spare, spare.add(self.pairs)];
            for (angles, (table, steps, transfer)) in angles.iter_mut().zip(&self.tables) {
                let row = steps.moved_to(element(table, slots, &[position]));
                match transfer {
                    Some(transfer) => {
                        transfer.run(&Block::rows(Address(angles.cast()), 0, size_of::<T>()), &row, 1, self.pairs)
                    }
                    None => *angles = row.row(0),
                }
            }
            angles
        }
    }
}

unsafe fn run<V: Vector>(settings: &Rotator, rows: &Rows<'_>) {
    let ([output, input, sequence, token, ..], len, pairs) = (*rows.blocks, rows.tile.cols, settings.pairs);
    let (width, pairing) = (settings.width, settings.pairing);
    // SAFETY: the blocks are rows of adjacent elements, and there are three spare ones, each at least `2 * pairs` long.
    // In place, both values of a pair are read before either is written.
    unsafe {
        vectorized!(V, {
            let spare = rows.spare.0.cast::<V::Elem>();
            let (mut current, mut angles) = (None, [spare; 2]);
            for row in 0..rows.tile.rows {
                let number = [sequence.row::<u8>(row).addr(), token.row::<u8>(row).addr()];
                if current.replace(number) != Some(number) {
                    angles = settings.angles(rows.slots, number, spare);
                    if settings.pairing == Pairing::Adjacent {
                        angles = spread::<V>(angles, pairs, spare.add(2 * pairs));
                    }
                }
                let (x, y) = (input.row::<V::Elem>(row), output.row::<V::Elem>(row));
                let whole_vectors = (pairs | width).is_multiple_of(V::LANES) && y.cast::<V>().is_aligned();
                // One loop for each case, since a head is only a few vectors long.
                macro_rules! each_head {
                    ($turn:ident, $streamed:literal) => {
                        for head in (0..len).step_by(width) {
                            let (x, y) = (x.add(head), y.add(head));
                            $turn::<V>(y, x, angles, pairs, $streamed);
                            if width > 2 * pairs {
                                let (x, y) = (x.add(2 * pairs), y.add(2 * pairs));
                                write_row(
                                    y,
                                    width - 2 * pairs,
                                    $streamed,
                                    #[inline(always)]
                                    |at, n| V::load_some(x.add(at), n),
                                );
                            }
                        }
                    };
                }
                match (pairing, rows.streamed && whole_vectors) {
                    (Pairing::Halves, false) => each_head!(turn_halves, false),
                    (Pairing::Halves, true) => each_head!(turn_halves, true),
                    (Pairing::Adjacent, false) => each_head!(turn_adjacent, false),
                    (Pairing::Adjacent, true) => each_head!(turn_adjacent, true),
                }
            }
        });
    }
}

/// If `streamed`, both halves are whole, aligned vectors.
#[inline(always)]
unsafe fn turn_halves<V: Vector>(
    y: *mut V::Elem,
    x: *const V::Elem,
    [cos, sin]: [*mut V::Elem; 2],
    pairs: usize,
    streamed: bool,
) {
    each_vector::<V>(
        pairs,
        // SAFETY: the caller vouches for the instruction set, the head and the angles.
        #[inline(always)]
        |at, n| unsafe {
            let (cos, sin) = (V::load_some(cos.add(at), n), V::load_some(sin.add(at), n));
            let (a, b) = (V::load_some(x.add(at), n), V::load_some(x.add(pairs + at), n));
            for (at, turned) in [(at, a.mul_add(cos, (b * sin).neg())), (pairs + at, b.mul_add(cos, a * sin))] {
                if streamed { turned.stream(y.add(at)) } else { turned.store_some(y.add(at), n) }
            }
        },
    );
}

/// The angles have been [`spread`].
#[inline(always)]
unsafe fn turn_adjacent<V: Vector>(
    y: *mut V::Elem,
    x: *const V::Elem,
    [cos, sin]: [*mut V::Elem; 2],
    pairs: usize,
    streamed: bool,
) {
    // SAFETY: the caller vouches for the instruction set, the head and the angles.
    unsafe {
        write_row(
            y,
            2 * pairs,
            streamed,
            #[inline(always)]
            |at, n| {
                let both = V::load_some(x.add(at), n);
                both.mul_add(V::load_some(cos.add(at), n), both.swap_pairs() * V::load_some(sin.add(at), n))
            },
        );
    }
}

/// Writes `[c, c]` for each cosine and then `[-s, s]` for each sine to `to`, and returns where the two lists are.
#[inline(always)]
unsafe fn spread<V: Vector>([cos, sin]: [*mut V::Elem; 2], pairs: usize, to: *mut V::Elem) -> [*mut V::Elem; 2] {
    // SAFETY: the caller vouches for the instruction set, for the entries, and for room for `4 * pairs` values.
    unsafe {
        let lists = [to, to.add(2 * pairs)];
        each_vector::<V>(
            pairs,
            #[inline(always)]
            |at, n| {
                let (cos, sin) = (V::load_some(cos.add(at), n), V::load_some(sin.add(at), n));
                for (list, (low, high)) in [(lists[0], cos.interleave(cos)), (lists[1], sin.neg().interleave(sin))] {
                    low.store_some(list.add(2 * at), V::LANES.min(2 * n));
                    if 2 * n > V::LANES {
                        high.store_some(list.add(2 * at + V::LANES), 2 * n - V::LANES);
                    }
                }
            },
        );
        lists
    }
}

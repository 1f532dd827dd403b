//! The element-wise steps of attention: from scores to weights, and from one block's results to the running ones.
//!
//! A query's *state* is one row of the compute type: its weighted sum of values, then its highest score, then its total
//! weight. The sum and the total are relative to that score.

use polykern_core::DType;
use polykern_core::backend::Address;
use polykern_simd::{Float, Vector, math};

use crate::blocks::{Block, each_vector, highest};
use crate::cpu::Cpu;

/// The most queries in a strip.
pub const STRIP_ROWS: usize = 24;

/// One strip of queries against one block of keys.
pub struct Scores {
    pub scores: Block,
    pub weights: Block,
    pub state: Block,
    pub rows: usize,
    /// How many of the block's keys each query sees, from the first.
    pub seen: [usize; STRIP_ROWS],
    /// The most that any sees. Weights are zero from a query's own count to this one.
    pub keys: usize,
    pub value_width: usize,
    /// What differences of scores are multiplied by. It is positive.
    pub scale: f64,
}

/// Room for one number of the compute type per query of a strip, and a vector more.
#[repr(align(64))]
pub struct Decays(pub [f64; STRIP_ROWS + 16]);

/// The steps for one compute type. Callers vouch for the blocks, whose rows are padded to whole cache lines.
pub struct Weigher {
    /// `(state, rows, value width)`: makes it the state before any key.
    pub clear: unsafe fn(&Block, usize, usize),
    /// `(scores, mask, count, scale, whether the mask is of bools)`: scales one query's scores and applies any mask.
    pub adjust: unsafe fn(Address, Option<Address>, usize, f64, bool),
    /// Writes the weights, moves each state on to its new highest score, and gives the factor for its old sum.
    pub weigh: unsafe fn(&Scores, &mut Decays),
    /// `(scores, update, decays, first row)`: adds the block's weighted values to the states. It stops at the first
    /// update that is not finite although its weights were, and returns that row.
    pub absorb: unsafe fn(&Scores, &Block, &Decays, usize) -> Option<usize>,
    /// `(scores, decays, row, each key's value)`: redoes one row's update from the keys that it sees, and adds it.
    pub absorb_exactly: unsafe fn(&Scores, &Decays, usize, &dyn Fn(usize) -> Address),
    /// `(state, other state, rows, value width, scale)`.
    pub merge: unsafe fn(&Block, &Block, usize, usize, f64),
    /// `(state, rows, value width)`: divides each sum by its total weight.
    pub conclude: unsafe fn(&Block, usize, usize),
}

impl Weigher {
    /// `weights` is the type that weights are stored as: the compute type, or `bf16` where the processor can round to it.
    pub fn new(cpu: &Cpu, compute: DType, weights: DType) -> Self {
        #[allow(unused_mut)]
        let mut weigher =
            polykern_simd::with_vectors!(cpu.isa, S, D => if compute == DType::F64 { of::<D>() } else { of::<S>() });
        #[cfg(target_arch = "x86_64")]
        if weights == DType::BF16 {
            weigher.weigh = weigh::<polykern_simd::types::F32x16, Rounded>;
        }
        let _ = weights;
        weigher
    }
}

fn of<V: Vector>() -> Weigher {
    Weigher {
        clear: clear::<V::Elem>,
        adjust: adjust::<V>,
        weigh: weigh::<V, Exact>,
        absorb: absorb::<V>,
        absorb_exactly: absorb_exactly::<V::Elem>,
        merge: merge::<V>,
        conclude: conclude::<V>,
    }
}

/// How weights are stored.
trait Store<V> {
    /// `2^x`, as accurately as it is stored.
    fn weight(x: V) -> V;

    /// Stores two vectors' worth, starting at key `at`.
    unsafe fn store(weights: *mut u8, at: usize, pair: [V; 2]);
}

struct Exact;

impl<V: Vector> Store<V> for Exact {
    #[inline(always)]
    fn weight(x: V) -> V {
        math::exp2_of_negative(x)
    }

    #[inline(always)]
    unsafe fn store(weights: *mut u8, at: usize, [first, second]: [V; 2]) {
        // SAFETY: the caller vouches for the room.
        unsafe {
            first.store(weights.cast::<V::Elem>().add(at));
            second.store(weights.cast::<V::Elem>().add(at + V::LANES));
        }
    }
}

#[cfg(target_arch = "x86_64")]
struct Rounded;

#[cfg(target_arch = "x86_64")]
impl<S: polykern_simd::Single> Store<S> for Rounded {
    #[inline(always)]
    fn weight(x: S) -> S {
        math::rough_exp2_of_negative(x)
    }

    #[inline(always)]
    unsafe fn store(weights: *mut u8, at: usize, [first, second]: [S; 2]) {
        // SAFETY: the caller vouches for the room, and this is only chosen where the instruction is present.
        unsafe { first.round_pairs(second).store(weights.add(2 * at).cast()) }
    }
}

unsafe fn clear<T: Float>(state: &Block, rows: usize, width: usize) {
    for row in 0..rows {
        // SAFETY: the contract of a `Weigher`.
        let state = unsafe { std::slice::from_raw_parts_mut(state.row::<T>(row), width + 2) };
        state.fill(T::default());
        state[width] = T::of(f64::NEG_INFINITY);
    }
}

unsafe fn adjust<V: Vector>(scores: Address, mask: Option<Address>, count: usize, scale: f64, of_bools: bool) {
    let scores = scores.0.cast::<V::Elem>();
    // SAFETY: the contract of a `Weigher`.
    unsafe {
        vectorized!(V, {
            let zero = V::zero();
            let (scale, hidden) = (zero.constant(scale), zero.constant(f64::NEG_INFINITY));
            for at in (0..count).step_by(V::LANES) {
                let score = V::load(scores.add(at)) * scale;
                // Selecting, rather than adding, hides even a score that is NaN.
                let adjusted = match mask.map(|mask| mask.0.cast::<V::Elem>().add(at)) {
                    None => score,
                    Some(mask) if of_bools => hidden.select(V::load(mask).eq(zero), score),
                    Some(mask) => hidden.select(V::load(mask).eq(hidden), score + V::load(mask)),
                };
                adjusted.store(scores.add(at));
            }
        });
    }
}

/// What scores are measured from: the highest, or 0 while every key has been hidden.
#[inline(always)]
fn reference<V: Vector>(highest: V) -> V {
    highest.constant(0.0).select(highest.eq(highest.constant(f64::NEG_INFINITY)), highest)
}

unsafe fn weigh<V: Vector, W: Store<V>>(strip: &Scores, decays: &mut Decays) {
    // SAFETY: the contract of a `Weigher`. Rows are long enough for whole pairs of vectors.
    unsafe {
        vectorized!(V, {
            let (zero, decays) = (V::zero(), decays.0.as_mut_ptr().cast::<V::Elem>());
            let (scale, keys) = (zero.constant(strip.scale * std::f64::consts::LOG2_E), strip.keys);
            let mut totals = [V::Elem::default(); STRIP_ROWS];
            // All the highest scores come first, so that their latencies overlap.
            for row in 0..strip.rows {
                let top = strip.state.row::<V::Elem>(row).add(strip.value_width);
                let (old, own) = (*top, highest::<V>(strip.scores.row(row), strip.seen[row]));
                *top = if own > old { own } else { old };
                *decays.add(row) = if own > old { old - own } else { V::Elem::default() };
            }
            for (row, total) in totals.iter_mut().enumerate().take(strip.rows) {
                let (scores, weights, seen) =
                    (strip.scores.row::<V::Elem>(row), strip.weights.row(row), strip.seen[row]);
                let top = reference(V::splat(*strip.state.row::<V::Elem>(row).add(strip.value_width)));
                let (mut sums, mut at) = (zero, 0);
                macro_rules! weights {
                    () => {
                        [
                            W::weight((V::load(scores.add(at)) - top) * scale),
                            W::weight((V::load(scores.add(at + V::LANES)) - top) * scale),
                        ]
                    };
                }
                while at < keys {
                    let pair = if at + 2 * V::LANES <= seen {
                        weights!()
                    } else if at < seen {
                        let ([first, second], left) = (weights!(), seen - at);
                        [first.first_or(left.min(V::LANES), zero), second.first_or(left.saturating_sub(V::LANES), zero)]
                    } else {
                        [zero; 2]
                    };
                    W::store(weights, at, pair);
                    (sums, at) = (sums + (pair[0] + pair[1]), at + 2 * V::LANES);
                }
                *total = sums.sum();
            }
            for at in (0..strip.rows).step_by(V::LANES) {
                math::exp2_of_negative(V::load(decays.add(at)) * scale).store(decays.add(at));
            }
            for (row, &own) in totals.iter().enumerate().take(strip.rows) {
                let total = strip.state.row::<V::Elem>(row).add(strip.value_width + 1);
                *total = *total * *decays.add(row) + own;
            }
        });
    }
}

/// `sum = sum * kept + update * added`.
#[inline(always)]
unsafe fn blend<V: Vector>(sum: *mut V::Elem, kept: V, update: *const V::Elem, added: V, width: usize) {
    each_vector::<V>(
        width,
        // SAFETY: the caller vouches for both rows.
        #[inline(always)]
        |at, n| unsafe {
            V::load_some(sum.add(at), n)
                .mul_add(kept, V::load_some(update.add(at), n) * added)
                .store_some(sum.add(at), n)
        },
    );
}

unsafe fn absorb<V: Vector>(strip: &Scores, update: &Block, decays: &Decays, first: usize) -> Option<usize> {
    // SAFETY: the contract of a `Weigher`.
    unsafe {
        vectorized!(V, {
            let (zero, decays) = (V::zero(), decays.0.as_ptr().cast::<V::Elem>());
            for row in first..strip.rows {
                let (state, update) = (strip.state.row::<V::Elem>(row), update.row::<V::Elem>(row));
                let mut poison = zero;
                each_vector::<V>(
                    strip.value_width,
                    #[inline(always)]
                    |at, n| poison = poison | (V::load_some(update.add(at), n) * zero),
                );
                // A hidden key's weight is 0, which does not cancel a value that is infinite or NaN.
                let all_finite = zero.mask_bits(poison.eq(zero)).count_ones() as usize == V::LANES;
                if !all_finite && !(*state.add(strip.value_width + 1)).into().is_nan() {
                    return Some(row);
                }
                blend(state, V::splat(*decays.add(row)), update, zero.constant(1.0), strip.value_width);
            }
            None
        })
    }
}

unsafe fn absorb_exactly<T: Float>(strip: &Scores, decays: &Decays, row: usize, value: &dyn Fn(usize) -> Address) {
    let width = strip.value_width;
    // SAFETY: the contract of a `Weigher`; `value` gives a row of the compute type.
    unsafe {
        let (decay, top) = (*decays.0.as_ptr().cast::<T>().add(row), *strip.state.row::<T>(row).add(width));
        let sums = std::slice::from_raw_parts_mut(strip.state.row::<T>(row), width);
        sums.iter_mut().for_each(|sum| *sum = *sum * decay);
        let scores = std::slice::from_raw_parts(strip.scores.row::<T>(row), strip.seen[row]);
        for (key, &score) in scores.iter().enumerate().filter(|(_, score)| (**score).into() > f64::NEG_INFINITY) {
            let weight = T::of(((score - top).into() * strip.scale).exp());
            let values = std::slice::from_raw_parts(value(key).0.cast::<T>(), width);
            sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = *sum + weight * value);
        }
    }
}

unsafe fn merge<V: Vector>(state: &Block, other: &Block, rows: usize, width: usize, scale: f64) {
    // SAFETY: the contract of a `Weigher`.
    unsafe {
        vectorized!(V, {
            for row in 0..rows {
                let (state, other) = (state.row::<V::Elem>(row), other.row::<V::Elem>(row));
                let (ours, theirs) = (V::splat(*state.add(width)), V::splat(*other.add(width)));
                let (top, scale) = (ours.at_least(theirs), ours.constant(scale));
                let kept = math::exp_of_negative((ours - reference(top)) * scale);
                let added = math::exp_of_negative((theirs - reference(top)) * scale);
                // The blend runs over the total weight too. The highest score, between them, is then put right.
                blend(state, kept, other, added, width + 2);
                *state.add(width) = top.lanes()[0];
            }
        });
    }
}

unsafe fn conclude<V: Vector>(state: &Block, rows: usize, width: usize) {
    // SAFETY: the contract of a `Weigher`.
    unsafe {
        vectorized!(V, {
            for row in 0..rows {
                let state = state.row::<V::Elem>(row);
                let total: f64 = (*state.add(width + 1)).into();
                let factor = V::zero().constant(if total == 0.0 { 0.0 } else { 1.0 / total });
                each_vector::<V>(
                    width,
                    #[inline(always)]
                    |at, n| (V::load_some(state.add(at), n) * factor).store_some(state.add(at), n),
                );
            }
        });
    }
}

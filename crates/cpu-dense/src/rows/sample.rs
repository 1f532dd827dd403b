//! Drawing tokens. Nothing sorts the vocabulary: candidates are filtered with vectors, and then only partitioned.

use std::cmp::Ordering;
use std::sync::Arc;

use polykern_core::backend::{Address, Kernel, Queue};
use polykern_core::primitive::Sample;
use polykern_core::{Result, Scalar, host};
use polykern_simd::{Float, Vector, math};

use crate::blocks::{Block, Transfer, each_vector, element, highest, sum_of, value};
use crate::cpu::{Cpu, part_of};
use crate::memory::{Layout, with_scratch};

/// The draw first finds its run of this many tokens, with vectors, and then its token.
const RUN: usize = 256;

struct SampleKernel {
    cpu: Arc<Cpu>,
    sample: Sample,
    /// The way into scratch memory, for logits that need one.
    stage: Option<Transfer>,
    draw: unsafe fn(Address, usize, &Settings, [Address; 2]) -> usize,
    /// Of the staged logits, the weights and the candidates.
    offsets: [isize; 3],
    scratch: usize,
    tasks: usize,
}

struct Settings {
    temperature: f64,
    top_k: usize,
    top_p: f64,
    uniform: f64,
}

#[derive(Clone, Copy)]
struct Candidate<T> {
    logit: T,
    token: usize,
}

pub fn plan_sample(cpu: &Arc<Cpu>, sample: &Sample) -> Box<dyn Kernel> {
    let (logits, compute) = (&sample.logits, sample.logits.dtype().compute());
    let (rows, tokens) = (logits.shape()[0], logits.shape()[1]);
    let direct = logits.dtype() == compute && Block::matrix(logits).is_dense(compute.size());
    let mut layout = Layout::default();
    let sizes = [compute.size() * usize::from(!direct), compute.size(), size_of::<Candidate<f64>>()];
    Box::new(SampleKernel {
        cpu: cpu.clone(),
        sample: sample.clone(),
        stage: (!direct).then(|| Transfer::new(cpu.isa, logits.dtype(), compute)),
        draw: instance!(cpu, compute, draw),
        offsets: sizes.map(|size| layout.reserve(tokens, size)),
        scratch: layout.bytes(),
        tasks: cpu.tasks(cpu.cost(0, 40.0 * logits.len() as f64), rows),
    })
}

impl SampleKernel {
    unsafe fn settings(&self, slots: &[Address], row: usize) -> Result<Settings> {
        let Sample { temperature, top_k, top_p, seed, step, .. } = &self.sample;
        // SAFETY: the caller vouches for the launch and the row.
        let values = [temperature, top_k, top_p, seed, step].map(|operand| unsafe { value(operand, slots, &[row]) });
        let [temperature, top_k, top_p, seed, step] = values;
        Sample::check_settings(temperature.to(), top_k.to(), top_p.to())
            .map_err(|e| e.within(format_args!("row {row}")))?;
        let (top_k, uniform) = (top_k.to::<f64>() as usize, Sample::uniform(seed.to(), step.to()));
        Ok(Settings { temperature: temperature.to(), top_k, top_p: top_p.to(), uniform })
    }
}

impl Kernel for SampleKernel {
    fn explain(&self) -> String {
        format!("sample: by rows, without sorting; {}", self.cpu.summary(self.tasks, self.scratch))
    }

    unsafe fn launch(&self, _: &dyn Queue, slots: &[Address]) -> Result<()> {
        let Sample { output, logits, .. } = &self.sample;
        let (rows, tokens) = (logits.shape()[0], logits.shape()[1]);
        // SAFETY: the launch's contract; tasks get different rows, and the scratch memory is laid out for one.
        unsafe {
            (0..rows).try_for_each(|row| self.settings(slots, row).map(drop))?;
            self.cpu.pool.try_run(self.tasks, |task| {
                with_scratch(self.scratch, |scratch| {
                    let [staged, weights, candidates] = self.offsets.map(|offset| scratch.offset(offset));
                    for row in part_of(rows, self.tasks, task) {
                        let mut start = element(logits, slots, &[row]);
                        if let Some(stage) = &self.stage {
                            let to = Block::rows(staged, 0, logits.dtype().compute().size());
                            stage.run(&to, &Block::matrix(logits).moved_to(start), 1, tokens);
                            start = staged;
                        }
                        let token = (self.draw)(start, tokens, &self.settings(slots, row)?, [weights, candidates]);
                        host::write(output.dtype(), element(output, slots, &[row]).0, Scalar::Uint(token as u64));
                    }
                    Ok(())
                })
            })
        }
    }
}

/// The token drawn from `len` logits. `room` is for that many weights and that many candidates.
unsafe fn draw<V: Vector>(logits: Address, len: usize, settings: &Settings, room: [Address; 2]) -> usize {
    let (x, weights) = (logits.0.cast::<V::Elem>(), room[0].0.cast::<V::Elem>());
    // SAFETY: the caller vouches for the instruction set, the logits and the room. Any bits are a valid candidate.
    unsafe {
        vectorized!(V, {
            let top = highest::<V>(x, len);
            if settings.temperature == 0.0 || settings.top_k == 1 || !top.into().is_finite() {
                return first_equal::<V>(x, len, top);
            }
            // A temperature that rounded to infinity would give NaN for a logit of minus infinity.
            let (zero, peak) = (V::zero(), V::splat(top));
            let temperature = zero.constant(settings.temperature.min(V::Elem::LARGEST));
            let total = sum_of::<V>(
                len,
                #[inline(always)]
                |sums, at, n| {
                    // The peak is set apart because a temperature that rounds to 0 would make it NaN.
                    let logit = V::load_some(x.add(at), n);
                    let weight = math::exp_of_negative((logit - peak) / temperature).select(logit.lt(peak), zero);
                    let weight = zero.constant(1.0).select(logit.eq(peak), weight);
                    weight.store_some(weights.add(at), n);
                    sums + weight
                },
            );
            let weights = std::slice::from_raw_parts(weights, len);
            let limits_count = (1..len).contains(&settings.top_k);
            if !limits_count && settings.top_p == 1.0 {
                return pick::<V>(weights, settings.uniform * total);
            }

            let room = std::slice::from_raw_parts_mut(room[1].0.cast::<Candidate<V::Elem>>(), len);
            let weight_of = |candidate: &Candidate<V::Elem>| weights[candidate.token].into();
            let (mut kept, total) = if limits_count {
                let kept = best::<V>(x, settings.top_k, V::Elem::of(f64::NEG_INFINITY), room);
                let total = kept.iter().map(weight_of).sum();
                (kept, total)
            } else {
                // All tokens below this together weigh less than half of what top-p leaves out, so none is kept.
                let negligible = (0.5 * (1.0 - settings.top_p) * total / len as f64).min(0.5);
                let floor = top.into() + settings.temperature * negligible.ln() - top.into().abs() * 1e-6 - 1e-30;
                (best::<V>(x, len, V::Elem::of(floor), room), total)
            };
            if settings.top_p < 1.0 {
                kept = nucleus(kept, settings.top_p * total, weight_of);
            }
            let target = settings.uniform * kept.iter().map(weight_of).sum::<f64>();
            let by_token = |a: &Candidate<V::Elem>, b: &Candidate<V::Elem>| a.token.cmp(&b.token);
            let last = crossing(kept, by_token, weight_of, |before| before > target);
            kept[last].token
        })
    }
}

#[inline(always)]
unsafe fn first_equal<V: Vector>(x: *const V::Elem, len: usize, top: V::Elem) -> usize {
    // NaN counts as minus infinity, so if that is the highest value, every token ties.
    if top.into() > f64::NEG_INFINITY {
        for at in (0..len).step_by(V::LANES) {
            // SAFETY: the caller vouches for the instruction set and the logits. `top` comes before any padding lane.
            let logits = unsafe { V::load_some(x.add(at), V::LANES.min(len - at)) };
            let found = logits.mask_bits(logits.eq(logits.constant(top.into())));
            if found != 0 {
                return at + found.trailing_zeros() as usize;
            }
        }
    }
    0
}

/// The first token at which the running weight exceeds `target`, or else the last that has any weight.
#[inline(always)]
unsafe fn pick<V: Vector>(weights: &[V::Elem], mut target: f64) -> usize {
    let mut first = 0;
    for run in weights.chunks(RUN) {
        // SAFETY: the caller vouches for the instruction set.
        let weight = unsafe {
            sum_of::<V>(
                run.len(),
                #[inline(always)]
                |sums, at, n| sums + V::load_some(run.as_ptr().add(at), n),
            )
        };
        if weight > target {
            break;
        }
        (target, first) = (target - weight, first + run.len());
    }
    let crossing = weights[first..].iter().position(|&weight| {
        target -= weight.into();
        target < 0.0
    });
    crossing.map(|token| first + token).or_else(|| weights.iter().rposition(|&w| w.into() > 0.0)).unwrap_or(0)
}

fn by_rank<T: Float>(a: &Candidate<T>, b: &Candidate<T>) -> Ordering {
    b.logit.partial_cmp(&a.logit).unwrap_or(Ordering::Equal).then(a.token.cmp(&b.token))
}

/// The first-ranked `count`, or fewer, of the logits above `floor`, in no order. There are as many logits as `room` has.
#[inline(always)]
unsafe fn best<V: Vector>(
    x: *const V::Elem,
    count: usize,
    floor: V::Elem,
    room: &mut [Candidate<V::Elem>],
) -> &mut [Candidate<V::Elem>] {
    let trim = |candidates: &mut [Candidate<V::Elem>]| candidates.select_nth_unstable_by(count - 1, by_rank).1.logit;
    // SAFETY: the caller vouches for the instruction set and the logits.
    unsafe {
        let (mut floor, mut held) = (V::splat(floor), 0);
        each_vector::<V>(
            room.len(),
            #[inline(always)]
            |at, n| {
                let mut above = floor.mask_bits(floor.lt(V::load_some(x.add(at), n))) & ((1 << n) - 1);
                while above != 0 {
                    let token = at + above.trailing_zeros() as usize;
                    room[held] = Candidate { logit: *x.add(token), token };
                    (held, above) = (held + 1, above & (above - 1));
                }
                // A later token that only equals the last one kept would rank below it.
                if held >= 2 * count + 32 {
                    (floor, held) = (V::splat(trim(&mut room[..held])), count);
                }
            },
        );
        if held > count {
            trim(&mut room[..held]);
        }
        &mut room[..held.min(count)]
    }
}

/// The fewest first-ranked candidates, at least one, whose weight reaches `needed`.
fn nucleus<T: Float>(
    candidates: &mut [Candidate<T>],
    needed: f64,
    weight: impl Fn(&Candidate<T>) -> f64,
) -> &mut [Candidate<T>] {
    let last = crossing(candidates, by_rank, weight, |running| running >= needed);
    &mut candidates[..=last]
}

/// Rearranges `items`, which is not empty, just enough to find the first one in `order` at which the running weight is
/// `enough`, or else the last. Those before it in that order end up before it. The time is linear.
fn crossing<T>(
    items: &mut [T],
    order: impl Fn(&T, &T) -> Ordering,
    weight: impl Fn(&T) -> f64,
    enough: impl Fn(f64) -> bool,
) -> usize {
    let (mut start, mut end, mut before) = (0, items.len(), 0.0);
    while end - start > 1 {
        let middle = (start + end) / 2;
        items[start..end].select_nth_unstable_by(middle - start, &order);
        let through_first_half = before + items[start..middle].iter().map(&weight).sum::<f64>();
        if enough(through_first_half) { end = middle } else { (start, before) = (middle, through_first_half) }
    }
    start
}

//! Choosing a part of the cases that stands for all of them.

use std::num::NonZeroUsize;
use std::str::FromStr;

#[derive(clap::Args)]
pub struct Selection {
    /// Run only an even sample of N cases, the same ones each time.
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// Run only part I of N, counted from 1. Each part is an even sample, and together they hold every case once.
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
}

#[derive(Clone, Copy)]
struct Shard {
    number: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(number, count): (&str, &str)| Some(Self { number: number.parse().ok()?, count: count.parse().ok()? });
        let shard = text.split_once('/').and_then(parse).filter(|shard| (1..=shard.count).contains(&shard.number));
        shard.ok_or("expected I/N, with I from 1 to N")
    }
}

impl Selection {
    /// The chosen ones of `all`, in their order.
    pub fn of<T: Copy>(&self, all: &[T]) -> Vec<T> {
        // Cases cycle through types and layouts, so every twelfth one might always have the same type. Ordered by
        // multiples of the golden ratio, any stretch of positions is spread evenly and follows no cycle.
        let mut positions: Vec<usize> = (0..all.len()).collect();
        positions.sort_by_key(|&position| (position as u32).wrapping_mul(0x9e37_79b9));
        positions.truncate(self.sample.map_or(usize::MAX, NonZeroUsize::get));

        let (Shard { number, count }, len) = (self.shard, positions.len() as u64);
        let [start, end] = [number - 1, number].map(|part| (len * u64::from(part) / u64::from(count)) as usize);
        positions[start..end].sort_unstable();
        positions[start..end].iter().map(|&position| all[position]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(sample: usize, number: u32, count: u32) -> Vec<usize> {
        Selection { sample: NonZeroUsize::new(sample), shard: Shard { number, count } }.of(&Vec::from_iter(0..1200))
    }

    #[test]
    fn the_shards_hold_each_case_once() {
        for (sample, count) in [(0, 1), (0, 7), (100, 3), (2, 5)] {
            let mut together: Vec<_> = (1..=count).flat_map(|number| select(sample, number, count)).collect();
            together.sort_unstable();
            assert_eq!(together, select(sample, 1, 1));
            assert_eq!(together.len(), if sample == 0 { 1200 } else { sample });
        }
    }

    #[test]
    fn a_part_leaves_no_long_gap_and_follows_no_cycle() {
        for part in [select(100, 1, 1), select(0, 5, 12)] {
            assert!(part.windows(2).all(|pair| (1..=24).contains(&(pair[1] - pair[0]))), "{part:?}");
            assert!((0..12).all(|phase| part.iter().any(|position| position % 12 == phase)), "{part:?}");
        }
    }
}

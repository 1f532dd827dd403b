//! The result of one case: a line of `compare --json`, and the input of `report`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub case: String,
    pub family: String,
    /// Our median time for one planned call. Absent when `error` says why.
    pub seconds: Option<f64>,
    /// The fastest peer for this case.
    pub peer: String,
    pub peer_seconds: f64,
    /// `peer_seconds` over `seconds`: above 1, Polykern is faster.
    pub ratio: Option<f64>,
    pub target: Target,
    /// Our median time for one eager call, which also allocates its result.
    pub eager_seconds: Option<f64>,
    /// The limit of the machine that binds this case.
    pub ceiling: Option<Ceiling>,
    /// The time that the ceiling allows, over `seconds`.
    pub share: Option<f64>,
    /// Planning, and packing one copy of the weights.
    pub setup_seconds: Option<f64>,
    pub peer_setup_seconds: Option<f64>,
    /// Peak resident memory of the whole process, operands included.
    pub peak_bytes: Option<u64>,
    pub peer_peak_bytes: Option<u64>,
    /// What each side says that it ran.
    pub kernel: Option<String>,
    pub peer_kernel: Option<String>,
    /// The median time of every peer that took part.
    pub peers: BTreeMap<String, f64>,
    pub error: Option<String>,
    pub conditions: Conditions,
}

/// What a run must share with another for their figures to be comparable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub processor: String,
    pub threads: usize,
    pub isa: String,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ceiling {
    Arithmetic,
    Memory,
}

/// What a family of cases aims for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Target {
    Ratio { ratio: f64 },
    RatioAndPeak { ratio: f64, share: f64 },
    RatioOrBandwidth { ratio: f64, share: f64 },
    Latency { planned_seconds: f64, eager_seconds: f64 },
}

impl Default for Target {
    fn default() -> Self {
        Self::Ratio { ratio: 0.9 }
    }
}

impl Record {
    pub fn meets_target(&self) -> bool {
        let ratio_reaches = |floor| self.ratio.is_some_and(|ratio| ratio >= floor);
        let share_reaches = |floor| self.share.is_some_and(|share| share >= floor);
        match self.target {
            Target::Ratio { ratio } => ratio_reaches(ratio),
            Target::RatioAndPeak { ratio, share } => ratio_reaches(ratio) && share_reaches(share),
            Target::RatioOrBandwidth { ratio, share } => {
                ratio_reaches(ratio) || (self.ceiling == Some(Ceiling::Memory) && share_reaches(share))
            }
            Target::Latency { planned_seconds, eager_seconds } => {
                self.seconds.is_some_and(|seconds| seconds < planned_seconds)
                    && self.eager_seconds.is_some_and(|seconds| seconds < eager_seconds)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_memory_ceiling_excuses_a_low_ratio() {
        let target = Target::RatioOrBandwidth { ratio: 1.2, share: 0.9 };
        let record = |ceiling| Record { target, ratio: Some(1.0), share: Some(0.95), ceiling, ..Record::default() };
        assert!(record(Some(Ceiling::Memory)).meets_target());
        assert!(!record(Some(Ceiling::Arithmetic)).meets_target());
    }

    #[test]
    fn a_case_that_did_not_run_misses_its_target() {
        assert!(!Record::default().meets_target());
    }
}

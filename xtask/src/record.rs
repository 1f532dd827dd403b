//! The result of one case: a line of `compare --json`, and the input of `report`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The peers that a target can name.
pub const PYTORCH: &str = "pytorch";
pub const PYTORCH_GRAPHS: &str = "pytorch-graphs";
pub const CUDA_DRIVER: &str = "cuda-driver";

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
    /// In the GPU suite, where each side ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<String>,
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
    Bandwidth { share: f64 },
    OverPytorch { eager: f64, graphs: Option<f64> },
    NearDriver { extra_seconds: f64 },
}

impl Default for Target {
    fn default() -> Self {
        Self::Ratio { ratio: 0.9 }
    }
}

impl Record {
    /// A case that has no figures yet.
    pub fn new(case: String, family: &str, target: Target) -> Self {
        Self { case, family: family.to_owned(), target, ..Self::default() }
    }

    pub fn meets_target(&self) -> bool {
        let ratio_reaches = |floor| self.ratio.is_some_and(|ratio| ratio >= floor);
        let share_reaches = |floor| self.share.is_some_and(|share| share >= floor);
        let beside = |peer: &str| self.seconds.zip(self.peers.get(peer).copied());
        let beats = |peer, floor| beside(peer).is_some_and(|(ours, theirs)| theirs / ours >= floor);
        match self.target {
            Target::Bandwidth { share } => self.ceiling == Some(Ceiling::Memory) && share_reaches(share),
            Target::OverPytorch { eager, graphs } => {
                beats(PYTORCH, eager) && graphs.is_none_or(|floor| beats(PYTORCH_GRAPHS, floor))
            }
            Target::NearDriver { extra_seconds } => {
                beside(CUDA_DRIVER).is_some_and(|(ours, bare)| ours - bare <= extra_seconds)
            }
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
    fn a_target_is_judged_against_each_peer_that_it_names() {
        let meets = |target, peers: &[(&str, f64)]| {
            let peers = peers.iter().map(|&(name, seconds)| (name.to_owned(), seconds)).collect();
            Record { target, seconds: Some(1.0), peers, ..Record::default() }.meets_target()
        };
        let both = Target::OverPytorch { eager: 2.0, graphs: Some(1.2) };
        assert!(meets(both, &[(PYTORCH, 2.0), (PYTORCH_GRAPHS, 1.3)]));
        assert!(!meets(both, &[(PYTORCH, 9.0), (PYTORCH_GRAPHS, 1.1)]));
        assert!(!meets(both, &[(PYTORCH, 9.0)]));
        let near = Target::NearDriver { extra_seconds: 0.25 };
        assert!(meets(near, &[(CUDA_DRIVER, 0.8)]));
        assert!(!meets(near, &[(CUDA_DRIVER, 0.7)]));
        assert!(!meets(near, &[(PYTORCH, 9.0)]));
    }

    #[test]
    fn a_case_that_did_not_run_misses_its_target() {
        assert!(!Record::default().meets_target());
    }
}

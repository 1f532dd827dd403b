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
    /// How many steps each side's solver took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_iterations: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanCost>,
    /// Our costs on a small problem and on a large one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<[CostPerEntry; 2]>,
    /// The median time of every peer that took part.
    pub peers: BTreeMap<String, f64>,
    pub error: Option<String>,
    pub conditions: Conditions,
}

/// What our analysis of a sparse matrix costs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PlanCost {
    /// The set-up time, over that of one unplanned product with a vector.
    pub plain_products: f64,
    /// What the plan holds, over the bytes of the CSR arrays.
    pub bytes_over_csr: Option<f64>,
}

impl PlanCost {
    pub const MOST_PLAIN_PRODUCTS: f64 = 20.0;
    pub const MOST_BYTES_OVER_CSR: f64 = 1.25;

    pub fn is_within_limits(self) -> bool {
        self.plain_products <= Self::MOST_PLAIN_PRODUCTS
            && self.bytes_over_csr.is_none_or(|share| share <= Self::MOST_BYTES_OVER_CSR)
    }
}

/// Costs divided by the `entries` of a sparse matrix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CostPerEntry {
    pub entries: usize,
    pub seconds: f64,
    pub setup_seconds: Option<f64>,
    pub peak_bytes: Option<f64>,
}

impl CostPerEntry {
    /// The largest factor by which a cost has grown since `small`.
    pub fn growth_from(self, small: Self) -> f64 {
        let others = [self.setup_seconds.zip(small.setup_seconds), self.peak_bytes.zip(small.peak_bytes)];
        others.into_iter().flatten().map(|(large, small)| large / small).fold(self.seconds / small.seconds, f64::max)
    }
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
    Ratio {
        ratio: f64,
    },
    /// The geometric mean of the family's ratios, and a floor for each of them.
    Mean {
        ratio: f64,
        floor: Option<f64>,
    },
    /// The most that a cost for each entry may grow from a small problem to a large one.
    Linear {
        growth: f64,
    },
    RatioAndPeak {
        ratio: f64,
        share: f64,
    },
    RatioOrBandwidth {
        ratio: f64,
        share: f64,
    },
    Latency {
        planned_seconds: f64,
        eager_seconds: f64,
    },
    Bandwidth {
        share: f64,
    },
    OverPytorch {
        eager: f64,
        graphs: Option<f64>,
    },
    NearDriver {
        extra_seconds: f64,
    },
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

    /// Adds the share of the ceiling that binds, given the least time that it allows.
    pub fn bounded_by(self, least: Option<(Ceiling, f64)>) -> Self {
        let share = least.zip(self.seconds).map(|((_, least_seconds), seconds)| least_seconds / seconds);
        Self { ceiling: least.map(|(ceiling, _)| ceiling), share, ..self }
    }

    /// As far as this case alone can tell: a mean is for its family to judge.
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
            Target::Mean { floor, .. } => ratio_reaches(floor.unwrap_or(0.0)),
            Target::Linear { growth } => self.scaling.is_some_and(|[small, large]| large.growth_from(small) <= growth),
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

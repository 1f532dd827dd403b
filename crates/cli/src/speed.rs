//! Timing work, and judging the time against a device's ceilings.

use std::fmt;
use std::time::{Duration, Instant};

use polykern::{Ceilings, DType, Device, ErrorKind, Result, Stream, TensorRef};
use serde::Serialize;

/// Devices do not say how large their cache is. This is what one core of a recent processor can reach.
const CACHE_BYTES: f64 = (32 << 20) as f64;

/// The seconds that one call of `work`, which uses `stream`, takes on the device. Work that fails there has no time.
pub fn time(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = stream.event()?;
    work()?;
    let end = stream.event()?;
    stream.synchronize()?;
    Ok(end.elapsed_since(&start)?.as_secs_f64())
}

/// The median [`time`] of as many calls as `budget` allows, and at least three.
pub fn median_time(stream: &Stream, budget: Duration, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    // A first call also waits for its inputs to be made, and some drivers finish compiling only then.
    time(stream, &mut work)?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 3 || start.elapsed() < budget {
        samples.push(time(stream, &mut work)?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

/// The device's ceilings, if it can measure them.
pub fn ceilings(device: &Device) -> Result<Option<Ceilings>> {
    match device.ceilings() {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        measured => measured.map(Some),
    }
}

/// The size of the elements of all these tensors.
pub fn bytes(tensors: &[&TensorRef]) -> f64 {
    tensors.iter().map(|tensor| tensor.len() as f64 * tensor.dtype().size() as f64).sum()
}

/// The least that a computation has to do.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// In products only, counting a multiply-add as two.
    pub flops: f64,
    pub bytes_read: f64,
    pub bytes_written: f64,
}

/// Which ceiling binds, or why none can be named.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    Arithmetic,
    Memory,
    /// Moving the data is what takes time, but it never has to come from main memory.
    Cache,
    Unmeasured,
}

#[derive(Serialize)]
pub struct Speed {
    seconds: f64,
    flops_per_s: Option<f64>,
    bytes_per_s: f64,
    limit: Limit,
    /// In operations or bytes per second, as `limit` says.
    ceiling: Option<f64>,
    share_of_ceiling: Option<f64>,
}

impl Speed {
    /// `dtype` is the type of the factors of the products.
    pub fn new(work: Work, dtype: DType, seconds: f64, ceilings: Option<&Ceilings>) -> Self {
        let bytes = work.bytes_read + work.bytes_written;
        let (flops_per_s, bytes_per_s) = (work.flops / seconds, bytes / seconds);
        let (limit, rate_and_ceiling) = ceilings.map_or((Limit::Unmeasured, None), |ceilings| {
            let mostly_reads = work.bytes_written < work.bytes_read / 4.0;
            let bandwidth = if mostly_reads { ceilings.read_bandwidth } else { ceilings.copy_bandwidth };
            let peak = ceilings.flops(dtype);
            if work.flops / peak >= bytes / bandwidth {
                (Limit::Arithmetic, Some((flops_per_s, peak)))
            } else if bytes <= CACHE_BYTES || bytes_per_s > 1.5 * bandwidth {
                // Only a cache, though a larger one than usual, can beat main memory by that much.
                (Limit::Cache, None)
            } else {
                (Limit::Memory, Some((bytes_per_s, bandwidth)))
            }
        });
        Self {
            seconds,
            flops_per_s: (work.flops > 0.0).then_some(flops_per_s),
            bytes_per_s,
            limit,
            ceiling: rate_and_ceiling.map(|(_, ceiling)| ceiling),
            share_of_ceiling: rate_and_ceiling.map(|(rate, ceiling)| rate / ceiling),
        }
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", with_prefix(self.seconds, "s"))?;
        self.flops_per_s.map_or(Ok(()), |rate| write!(f, "{}, ", with_prefix(rate, "FLOP/s")))?;
        write!(f, "{}: ", with_prefix(self.bytes_per_s, "B/s"))?;
        let (percent, ceiling) = (100.0 * self.share_of_ceiling.unwrap_or(0.0), self.ceiling.unwrap_or(0.0));
        match self.limit {
            Limit::Arithmetic => write!(f, "{percent:.0}% of the arithmetic peak ({})", with_prefix(ceiling, "FLOP/s")),
            Limit::Memory => write!(f, "{percent:.0}% of the memory bandwidth ({})", with_prefix(ceiling, "B/s")),
            Limit::Cache => f.write_str("the data fits in cache, so the memory bandwidth is no measure of it"),
            Limit::Unmeasured => f.write_str("this device has no measured ceilings"),
        }
    }
}

/// Three significant digits and an SI prefix.
pub fn with_prefix(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 8] = ["n", "µ", "m", "", "k", "M", "G", "T"];
    let step = ((value.log10() / 3.0).floor() + 3.0).clamp(0.0, 7.0);
    let scaled = value / 1000f64.powf(step - 3.0);
    let decimals = usize::from(scaled < 100.0) + usize::from(scaled < 10.0);
    format!("{scaled:.decimals$} {}{unit}", PREFIXES[step as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    const CEILINGS: Ceilings =
        Ceilings { f64_flops: 1e11, f32_flops: 2e11, bf16_flops: 4e11, read_bandwidth: 4e10, copy_bandwidth: 2e10 };

    fn judge([flops, bytes_read, bytes_written]: [f64; 3], seconds: f64) -> Speed {
        Speed::new(Work { flops, bytes_read, bytes_written }, DType::BF16, seconds, Some(&CEILINGS))
    }

    #[test]
    fn the_ceiling_that_needs_longest_binds() {
        let cases = [
            (judge([2e11, 1e6, 1e6], 1.0), Limit::Arithmetic, Some(0.5)),
            (judge([1e10, 1e10, 0.0], 1.0), Limit::Memory, Some(0.25)),
            (judge([0.0, 5e9, 5e9], 1.0), Limit::Memory, Some(0.5)),
            (judge([0.0, 1e6, 1e6], 1.0), Limit::Cache, None),
            (judge([0.0, 1e8, 0.0], 1e-3), Limit::Cache, None),
        ];
        for (speed, limit, share) in cases {
            assert_eq!((speed.limit, speed.share_of_ceiling), (limit, share));
        }
    }

    #[test]
    fn figures_have_three_digits_and_a_prefix() {
        let printed = judge([4e6, 2e3, 0.0], 1.25e-5).to_string();
        assert_eq!(printed, "12.5 µs, 320 GFLOP/s, 160 MB/s: 80% of the arithmetic peak (400 GFLOP/s)");
    }
}

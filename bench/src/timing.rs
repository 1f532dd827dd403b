//! Timing, done the same way as in the peers' drivers.

use std::time::{Duration, Instant};

use polykern::Result;

/// The median time of one call. Calls are batched so that reading the clock does not show.
pub fn median_seconds(budget: Duration, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let (warm_up, mut warm_up_calls) = (Instant::now(), 0);
    while warm_up_calls == 0 || warm_up.elapsed() < budget / 4 {
        call()?;
        warm_up_calls += 1;
    }
    let batch = (warm_up_calls / 8).max(1);
    let (total, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 3 || total.elapsed() < budget {
        let sample = Instant::now();
        for _ in 0..batch {
            call()?;
        }
        samples.push(sample.elapsed().as_secs_f64() / f64::from(batch));
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

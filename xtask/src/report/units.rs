//! Figures as people read them. An absent figure is a dash.

use crate::record::{Ceiling, Record, Target};

pub fn or_dash<T>(figure: Option<T>, format: impl Fn(T) -> String) -> String {
    figure.map_or_else(|| "-".to_owned(), format)
}

/// Three significant digits, in the unit that fits.
pub fn duration(seconds: impl Into<Option<f64>>) -> String {
    or_dash(seconds.into(), |seconds| {
        let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
        let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= size).unwrap_or((1e-9, "ns"));
        let value = seconds / size;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$} {unit}")
    })
}

pub fn peer_time(record: &Record) -> String {
    duration((!record.peer.is_empty()).then_some(record.peer_seconds))
}

pub fn memory(bytes: Option<u64>) -> String {
    or_dash(bytes, |bytes| format!("{} MiB", bytes.div_ceil(1 << 20)))
}

pub fn ratio(ratio: Option<f64>) -> String {
    or_dash(ratio, |ratio| format!("{ratio:.2}"))
}

pub fn share(record: &Record) -> String {
    or_dash(record.share.zip(record.ceiling), |(share, ceiling)| match ceiling {
        Ceiling::Arithmetic => format!("{:.0}% of peak", share * 100.0),
        Ceiling::Memory => format!("{:.0}% of memory", share * 100.0),
    })
}

pub fn target(target: Target) -> String {
    match target {
        Target::Ratio { ratio } => format!("{ratio}"),
        Target::Mean { ratio, floor: None } => format!("mean of {ratio}"),
        Target::Mean { ratio, floor: Some(floor) } => format!("mean of {ratio}, none under {floor}"),
        Target::Linear { growth } => format!("costs per entry within {growth}x"),
        Target::RatioAndPeak { ratio, share } => format!("{ratio} and {:.0}% of peak", share * 100.0),
        Target::RatioOrBandwidth { ratio, share } => format!("{ratio} or {:.0}% of memory", share * 100.0),
        Target::Bandwidth { share } => format!("{:.0}% of memory", share * 100.0),
        Target::OverPytorch { eager, graphs: None } => format!("{eager} over eager"),
        Target::OverPytorch { eager, graphs: Some(graphs) } => format!("{eager} over eager, {graphs} over graphs"),
        Target::NearDriver { extra_seconds } => format!("within {} of the driver", duration(extra_seconds)),
        Target::Latency { planned_seconds, eager_seconds } => {
            format!("{} planned, {} eager", duration(planned_seconds), duration(eager_seconds))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits() {
        assert_eq!([7.5e-8, 1.234e-6, 0.25, 2.0].map(duration), ["75.0 ns", "1.23 µs", "250 ms", "2.00 s"]);
        assert_eq!(duration(None), "-");
    }
}

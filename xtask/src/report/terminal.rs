//! The table at the end of a comparison.

use super::table::Table;
use super::{units, worst_first};
use crate::record::Record;

pub fn table(records: &[Record]) -> String {
    let headings =
        ["case", "ratio", "planned", "eager", "best peer", "its time", "share", "set-up", "memory", "target"];
    let rows = worst_first(records).into_iter().map(|record| {
        [
            record.case.clone(),
            units::ratio(record.ratio),
            units::duration(record.seconds),
            units::duration(record.eager_seconds),
            record.peer.clone(),
            units::peer_time(record),
            units::share(record),
            units::duration(record.setup_seconds),
            units::memory(record.peak_bytes),
            if record.meets_target() { "met" } else { "MISSED" }.to_owned(),
        ]
    });
    let met = records.iter().filter(|record| record.meets_target()).count();
    format!("{}{met} of {} cases meet their target\n", Table::new(headings, rows).aligned(), records.len())
}

/// One line of progress, with every peer's time.
pub fn progress(record: &Record) -> String {
    let peers = record.peers.iter().map(|(peer, &seconds)| format!(", {peer} {}", units::duration(seconds)));
    let ours = match &record.error {
        Some(error) => format!("FAILED ({error})"),
        None => format!("polykern {}", units::duration(record.seconds)),
    };
    format!("{}: {ours}{}", record.case, peers.collect::<String>())
}

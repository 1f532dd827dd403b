//! The tables at the end of a comparison.

use super::table::Table;
use super::{Family, by_family, costs, summary, units, worst_first};
use crate::record::Record;

pub fn table(records: &[Record]) -> String {
    let families = by_family(records);
    let is_on_target =
        |record: &Record| families.iter().any(|family| family.name == record.family && family.is_on_target(record));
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
            if !is_judged(record) {
                "-"
            } else if is_on_target(record) {
                "met"
            } else {
                "MISSED"
            }
            .to_owned(),
        ]
    });
    let judged = records.iter().filter(|record| is_judged(record)).count();
    let tables = [
        costs::plans(records).map(|table| table.aligned()),
        costs::scaling(records).map(|table| table.aligned()),
        Some(Table::new(headings, rows).aligned()),
        (judged > 1).then(|| summary(&families).aligned()),
    ];
    let met: usize = families.iter().map(Family::count_on_target).sum();
    let tables = Vec::from_iter(tables.into_iter().flatten()).join("\n");
    if judged == 0 { tables } else { format!("{tables}{met} of {judged} cases meet their target\n") }
}

/// A case that ran alone has nothing to be compared with.
fn is_judged(record: &Record) -> bool {
    record.ratio.is_some() || record.scaling.is_some() || record.error.is_some()
}

/// One line of progress, with every peer's time.
pub fn progress(record: &Record) -> String {
    let peers = record.peers.iter().map(|(peer, &seconds)| format!(", {peer} {}", units::duration(seconds)));
    let ours = match &record.error {
        Some(error) => format!("FAILED ({error})"),
        None => format!("polykern {}", units::duration(record.seconds)),
    };
    let iterations = record.iterations.zip(record.peer_iterations);
    let iterations = iterations.map(|(ours, theirs)| format!("; {ours} iterations, and {theirs} for {}", record.peer));
    format!("{}: {ours}{}", record.case, peers.chain(iterations).collect::<String>())
}

//! The tables of `docs/performance.md`.

use std::collections::BTreeSet;

use super::table::Table;
use super::{Family, units};
use crate::record::{Conditions, Record};

/// One sentence for each distinct setting in which the records were measured.
pub fn conditions(records: &[Record]) -> String {
    let sentence = |Conditions { processor, threads, isa, seed, devices }: &Conditions| match devices {
        Some(devices) => format!("Measured with {devices}; host: {processor}; seed: {seed}.\n"),
        None => format!("Measured on {processor}; threads: {threads}; instruction set: {isa}; seed: {seed}.\n"),
    };
    records.iter().map(|record| sentence(&record.conditions)).collect::<BTreeSet<_>>().into_iter().collect()
}

pub fn cases(family: &Family) -> String {
    let headings = ["Case", "Ratio", "Planned", "Eager", "Best peer", "Its time", "Share", "Set-up", "Memory", "Met"];
    let rows = family.records.iter().map(|record| {
        [
            format!("`{}`", record.case.split_once('/').map_or(record.case.as_str(), |(_family, name)| name)),
            units::ratio(record.ratio),
            units::duration(record.seconds),
            units::duration(record.eager_seconds),
            record.peer.clone(),
            units::peer_time(record),
            units::share(record),
            units::duration(record.setup_seconds),
            units::memory(record.peak_bytes),
            if family.is_on_target(record) { "yes" } else { "**no**" }.to_owned(),
        ]
    });
    let target = units::target(family.records[0].target);
    format!("### `{}`\n\nTarget: {target}.\n\n{}", family.name, Table::new(headings, rows).markdown())
}

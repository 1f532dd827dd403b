//! Tables of what only the sparse suite records. Each is absent when no record has its figures.

use super::table::Table;
use super::units;
use crate::record::{PlanCost, Record};

pub fn plans(records: &[Record]) -> Option<Table<5>> {
    let row = |record: &Record| {
        let plan = record.plan?;
        Some([
            format!("`{}`", record.case),
            format!("{:.1}", plan.plain_products),
            units::ratio(plan.bytes_over_csr),
            if plan.is_within_limits() { "yes" } else { "NO" }.to_owned(),
            record.kernel.as_deref().unwrap_or_default().replace('\n', "; "),
        ])
    };
    let within = format!("Within {} and {}", PlanCost::MOST_PLAIN_PRODUCTS, PlanCost::MOST_BYTES_OVER_CSR);
    let headings = ["Case", "Set-up in plain SpMVs", "Bytes over CSR", &within, "Storage"];
    unless_empty(headings, records.iter().filter_map(row)).map(Table::ending_in_text)
}

pub fn scaling(records: &[Record]) -> Option<Table<6>> {
    let rows = records.iter().filter_map(|record| Some((record, record.scaling?))).flat_map(|(record, sizes)| {
        sizes.map(|cost| {
            [
                format!("`{}`", record.case),
                format!("{:.0} million", cost.entries as f64 / 1e6),
                units::duration(cost.seconds),
                units::duration(cost.setup_seconds),
                units::or_dash(cost.peak_bytes, |bytes| format!("{bytes:.1} B")),
                units::ratio(Some(cost.growth_from(sizes[0]))),
            ]
        })
    });
    unless_empty(["Case", "Entries", "Time per entry", "Set-up per entry", "Memory per entry", "Growth"], rows)
}

fn unless_empty<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<Table<N>> {
    let mut rows = rows.peekable();
    rows.peek().is_some().then(|| Table::new(headings, rows))
}

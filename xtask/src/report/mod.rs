//! `cargo xtask report`, and the tables that `compare` prints.

mod chart;
mod costs;
mod markdown;
mod table;
pub mod terminal;
mod units;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::record::{Record, Target};
use table::Table;

#[derive(clap::Args)]
pub struct Options {
    /// Files of JSON lines from `compare --json`. A later line for a case replaces an earlier one.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Also draw the ratios into this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Print only the table with one row for each family.
    #[arg(long)]
    summary: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut records: Vec<Record> = Vec::new();
    for file in &options.files {
        for record in read(file).with_context(|| format!("cannot read {}", file.display()))? {
            match records.iter_mut().find(|earlier| earlier.case == record.case) {
                Some(earlier) => *earlier = record,
                None => records.push(record),
            }
        }
    }
    ensure!(!records.is_empty(), "the files hold no results");

    let families = by_family(&records);
    if let Some(file) = &options.chart {
        fs::write(file, chart::draw(&families)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let mut sections = vec![markdown::conditions(&records), summary(&families).markdown()];
    if !options.summary {
        sections.extend(families.iter().map(markdown::cases));
        sections.extend(costs::plans(&records).map(|table| format!("### Plans\n\n{}", table.markdown())));
        sections.extend(costs::scaling(&records).map(|table| format!("### Scaling\n\n{}", table.markdown())));
    }
    Ok(write!(io::stdout(), "{}", sections.join("\n"))?)
}

fn read(file: &Path) -> Result<Vec<Record>> {
    let records: Vec<Record> =
        serde_json::Deserializer::from_slice(&fs::read(file)?).into_iter().collect::<Result<_, _>>()?;
    ensure!(records.iter().all(|record| !record.case.is_empty()), "a line names no case");
    Ok(records)
}

/// The records of one family, worst ratio first. There is at least one.
struct Family<'a> {
    name: &'a str,
    records: Vec<&'a Record>,
}

impl Family<'_> {
    /// In ascending order.
    fn ratios(&self) -> Vec<f64> {
        self.records.iter().filter_map(|record| record.ratio).collect()
    }

    fn geometric_mean(&self) -> Option<f64> {
        let ratios = self.ratios();
        (!ratios.is_empty()).then(|| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp())
    }

    /// Where the target is a mean and the family falls short of it, the cases below it are the ones that miss.
    fn is_on_target(&self, record: &Record) -> bool {
        let mean_holds = match record.target {
            Target::Mean { ratio, .. } => record.ratio >= Some(ratio) || self.geometric_mean() >= Some(ratio),
            _ => true,
        };
        mean_holds && record.meets_target()
    }

    fn count_on_target(&self) -> usize {
        self.records.iter().filter(|record| self.is_on_target(record)).count()
    }
}

/// Families come in the order in which they first appear.
fn by_family(records: &[Record]) -> Vec<Family<'_>> {
    let mut families: Vec<Family> = Vec::new();
    for record in records {
        if families.iter().all(|family| family.name != record.family) {
            let members = records.iter().filter(|member| member.family == record.family);
            families.push(Family { name: &record.family, records: worst_first(members) });
        }
    }
    families
}

/// One row for each family.
fn summary(families: &[Family]) -> Table<6> {
    let rows = families.iter().map(|family| {
        let ratios = family.ratios();
        [
            format!("`{}`", family.name),
            units::ratio(ratios.first().copied()),
            units::ratio(family.geometric_mean()),
            units::ratio(ratios.last().copied()),
            units::target(family.records[0].target),
            format!("{} of {}", family.count_on_target(), family.records.len()),
        ]
    });
    Table::new(["Family", "Worst ratio", "Geometric mean", "Best ratio", "Target", "Cases on target"], rows)
}

fn worst_first<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<&'a Record> {
    let mut sorted = Vec::from_iter(records);
    sorted.sort_by(|a, b| a.ratio.unwrap_or(0.0).total_cmp(&b.ratio.unwrap_or(0.0)));
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_excuses_slow_cases_down_to_the_floor() {
        let on_target = |ratios: &[f64]| {
            let target = Target::Mean { ratio: 1.1, floor: Some(0.9) };
            let record = |&ratio| Record { target, ratio: Some(ratio), ..Record::default() };
            by_family(&Vec::from_iter(ratios.iter().map(record)))[0].count_on_target()
        };
        assert_eq!(on_target(&[0.95, 2.0]), 2);
        assert_eq!(on_target(&[0.95, 1.2]), 1);
        assert_eq!(on_target(&[0.8, 9.0]), 1);
    }
}

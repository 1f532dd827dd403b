//! Rows of text, laid out for a terminal or as Markdown.

pub struct Table<const COLUMNS: usize> {
    /// The headings, then the data.
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS], rows: impl IntoIterator<Item = [String; COLUMNS]>) -> Self {
        Self { rows: [headings.map(str::to_owned)].into_iter().chain(rows).collect() }
    }

    /// The first column is aligned left and the others right.
    pub fn aligned(&self) -> String {
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let line = |row: &[String; COLUMNS]| {
            let figures = row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
            format!(
                "{:<width$}{}\n",
                row[0].replace('`', ""),
                figures.collect::<String>().trim_end(),
                width = widths[0]
            )
        };
        self.rows.iter().map(line).collect()
    }

    pub fn markdown(&self) -> String {
        let mut lines: Vec<String> = self.rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
        lines.insert(1, format!("|---|{}\n", "--:|".repeat(COLUMNS - 1)));
        lines.concat()
    }
}

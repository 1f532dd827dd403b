//! Rows of text, laid out for a terminal or as Markdown.

pub struct Table<const COLUMNS: usize> {
    /// The headings, then the data.
    rows: Vec<[String; COLUMNS]>,
    /// The columns after the first and up to this one hold figures, which are aligned right. The others hold text.
    last_figure: usize,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS], rows: impl IntoIterator<Item = [String; COLUMNS]>) -> Self {
        Self { rows: [headings.map(str::to_owned)].into_iter().chain(rows).collect(), last_figure: COLUMNS - 1 }
    }

    pub fn ending_in_text(self) -> Self {
        Self { last_figure: COLUMNS - 2, ..self }
    }

    fn holds_figures(&self, column: usize) -> bool {
        (1..=self.last_figure).contains(&column)
    }

    pub fn aligned(&self) -> String {
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let line = |row: &[String; COLUMNS]| {
            let cell = |column: usize| {
                let (text, width) = (row[column].replace('`', ""), widths[column]);
                if self.holds_figures(column) { format!("{text:>width$}") } else { format!("{text:<width$}") }
            };
            Vec::from_iter((0..COLUMNS).map(cell)).join("  ").trim_end().to_owned() + "\n"
        };
        self.rows.iter().map(line).collect()
    }

    pub fn markdown(&self) -> String {
        let mut lines: Vec<String> = self.rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
        let rule: String =
            (0..COLUMNS).map(|column| if self.holds_figures(column) { "--:|" } else { "---|" }).collect();
        lines.insert(1, format!("|{rule}\n"));
        lines.concat()
    }
}

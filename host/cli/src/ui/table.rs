//! Columns, two spaces apart, as Juju prints them.

use std::fmt::{self, Display};

use console::{Style, measure_text_width};
use coven_model::text::printable;

/// One printable line. Anything with `Display` converts into it.
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    /// The style shows only on a terminal, and not under `NO_COLOR`.
    pub fn styled(text: impl Display, style: Style) -> Self {
        Self { text: printable(&text.to_string()).replace(['\n', '\t'], " "), style }
    }
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text, Style::new())
    }
}

pub struct Table {
    rows: Vec<Vec<Cell>>,
    right: Vec<bool>,
}

impl Table {
    /// A heading that starts with `>` marks a column that is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let right = headings.iter().map(|heading| heading.starts_with('>')).collect();
        let headings = headings.iter().map(|heading| heading.trim_start_matches('>').into());
        Self { rows: vec![headings.collect()], right }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = vec![0; self.right.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure_text_width(&cell.text).max(*width);
            }
        }
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, width), right) in row.iter().zip(&widths).zip(&self.right) {
                let padding = " ".repeat(width - measure_text_width(&cell.text));
                let text = cell.style.apply_to(&cell.text);
                line += &match right {
                    true => format!("{padding}{text}  "),
                    false => format!("{text}{padding}  "),
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_is_in_them() {
        let mut table = Table::new(&["Name", ">Units", "Message"]);
        table.row(["数据库".into(), 12.into(), "two\nlines\x1b[2J".into()]);
        table.row(["a".into(), 1.into(), "".into()]);
        let expected =
            "Name    Units  Message\n数据库     12  two lines\\u{1b}[2J\na           1\n";
        assert_eq!(table.to_string(), expected);
    }
}

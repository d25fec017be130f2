//! Tables for people. Every cell is escaped.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::escape;

const HEADING: Style = Style::new().bold();

/// Rows in aligned columns, under a heading.
pub(crate) fn columns<const N: usize>(heading: [&str; N], rows: &[[String; N]]) -> String {
    grid(&heading.map(String::from), rows)
}

/// The same, for any number of columns. Each row is as long as the heading.
pub(crate) fn grid(heading: &[String], rows: &[impl AsRef<[String]>]) -> String {
    let escaped = |row: &[String]| row.iter().map(|it| escape::line(it)).collect::<Vec<_>>();
    let heading = escaped(heading);
    let rows: Vec<_> = rows.iter().map(|row| escaped(row.as_ref())).collect();
    let widest = |column: usize| {
        rows.iter().map(|row| row[column].width()).fold(heading[column].width(), usize::max)
    };
    let widths: Vec<_> = (0..heading.len()).map(widest).collect();
    let line = |cells: &[String]| {
        let pad =
            |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.width());
        let cells: Vec<_> = cells.iter().zip(&widths).map(pad).collect();
        cells.join("  ").trim_end().to_owned()
    };
    let body = rows.iter().map(|row| line(row) + "\n");
    format!("{HEADING}{}{HEADING:#}\n{}", line(&heading), body.collect::<String>())
}

/// One labelled value a line. Further lines of a value stand under its first.
pub(crate) fn record(fields: &[(&str, String)]) -> String {
    let width = fields.iter().map(|(label, _)| label.len() + 2).max().unwrap_or_default();
    let field = |(label, value): &(&str, String)| {
        let lines: Vec<_> = value.lines().map(escape::line).collect();
        format!("{HEADING}{label:width$}{HEADING:#}{}\n", lines.join(&format!("\n{:width$}", "")))
    };
    fields.iter().map(field).collect()
}

/// The start of `text`, escaped, in at most `width` columns.
pub(crate) fn clip(text: &str, width: usize) -> String {
    // Characters of no width would otherwise fit without end.
    let start: String = text.chars().take(4 * width).collect();
    let escaped = escape::line(&start);
    if start.len() == text.len() && escaped.width() <= width {
        return escaped;
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or_default();
        used < width
    };
    escaped.chars().take_while(fits).chain(['…']).collect()
}

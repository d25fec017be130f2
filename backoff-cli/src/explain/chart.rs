//! One policy's waits, as a chart.

use std::path::Path;

use plotters::prelude::*;

use super::{Report, text};
use crate::exit::Outcome;
use crate::output::chart::{self, FIRST, GRID, INK, font};

const MAX_BARS: usize = 50;

/// A bar for each retry: solid as far as its shortest wait, and pale from there to its longest.
pub(super) fn save(path: &Path, report: &Report) -> Outcome {
    let waits = &report.waits[..report.waits.len().min(MAX_BARS)];
    let title = match (&report.name, &report.environment) {
        (Some(name), Some(environment)) => format!("The waits of {name}, in {environment}"),
        (Some(name), None) => format!("The waits of {name}"),
        (None, _) => "The wait before each retry".into(),
    };
    let cut = report.truncated || waits.len() < report.waits.len();
    let summary = format!(
        "Retries: {}{}. Worst case: {}.",
        text::retries(&report.outlook),
        if cut { format!(" (the first {} are drawn)", waits.len()) } else { String::new() },
        text::worst_case(&report.outlook),
    );

    chart::save(path, &title, if waits.is_empty() { 56 } else { 420 }, |area| {
        let (head, area) = area.split_vertically(76);
        head.draw_text(&chart::text(&report.policy.to_string(), 130), &font(15), (16, 0))?;
        head.draw_text(&summary, &font(15), (16, 22))?;
        let Some(longest) = waits.iter().map(|it| it.max).max() else { return Ok(()) };

        let (solid, pale) = (FIRST.filled(), FIRST.mix(0.3).filled());
        for (left, style, label) in [(16, solid, "shortest wait"), (150, pale, "longest wait")] {
            head.draw(&Rectangle::new([(left, 48), (left + 24, 62)], style))?;
            head.draw_text(label, &font(15), (left + 30, 50))?;
        }
        let (unit, suffix) = longest.unit();
        let height = |nanos: u128| nanos as f64 / unit as f64;
        let mut plot = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(24)
            .x_label_area_size(44)
            .y_label_area_size(76)
            .build_cartesian_2d(
                0.4..waits.len() as f64 + 0.6,
                0.0..1.05 * height(longest.0).max(1.0),
            )?;
        plot.configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font(14))
            .x_desc("Retry")
            .x_labels(waits.len().min(25) + 1)
            .x_label_formatter(&|x| if x.fract() == 0.0 { x.to_string() } else { String::new() })
            .y_desc("Wait")
            .y_labels(8)
            .y_label_formatter(&|y| match *y < 1e6 {
                true => format!("{}{suffix}", (y * 1e3).round() / 1e3),
                false => format!("{y:.1e}{suffix}"),
            })
            .draw()?;
        plot.draw_series((1..).zip(waits).flat_map(|(retry, wait)| {
            let (x, min, max) = (f64::from(retry), height(wait.min.0), height(wait.max.0));
            [(0.0, min, solid), (min, max, pale)].map(|(low, high, style)| {
                Rectangle::new([(x - 0.35, low), (x + 0.35, high)], style)
            })
        }))?;
        Ok(())
    })
}

//! The simulator's charts.

use std::path::Path;

use plotters::prelude::*;

use super::model::Row;
use super::outage::{self, Outage, WINDOW};
use super::process::{SECOND, Time};
use super::{contention, limit, milliseconds};
use crate::exit::Outcome;
use crate::output::chart::{self, Area, Drawn, FIRST, GRID, INK, WIDTH, font};

/// For each policy, a bar of its calls beside a bar of its time.
pub(super) fn contention(
    path: &Path,
    clients: u32,
    rows: &[Row<'_, contention::Results>],
) -> Outcome {
    const ROW: i32 = 54;
    const COLUMN: i32 = WIDTH as i32 / 2;
    const LONGEST_BAR: f64 = 250.0;
    let most = |of: fn(&contention::Results) -> f64| {
        rows.iter().map(|it| of(&it.results)).fold(0.0, f64::max)
    };
    let (most_calls, longest) = (most(|it| it.calls), most(|it| it.time_ms));

    let title = format!("{clients} clients contend for one row (shorter bars are better)");
    chart::save(path, &title, (36 + ROW * rows.len() as i32) as u32, |area| {
        area.draw_text("Writes sent", &font(17).color(&FIRST), (16, 4))?;
        area.draw_text(
            "Time until the last client finishes",
            &font(17).color(&chart::SECOND),
            (16 + COLUMN, 4),
        )?;
        for (top, Row { policy, results: it }) in (36..).step_by(ROW as usize).zip(rows) {
            area.draw_text(&chart::text(policy, 130), &font(15), (16, top))?;
            let gave_up = if it.gave_up > 0.0 {
                format!(", and {:.1} clients gave up", it.gave_up)
            } else {
                String::new()
            };
            for (left, share, colour, label) in [
                (16, it.calls / most_calls, FIRST, format!("{:.0}{gave_up}", it.calls)),
                (16 + COLUMN, it.time_ms / longest, chart::SECOND, milliseconds(it.time_ms)),
            ] {
                let right = left + (share * LONGEST_BAR).ceil() as i32;
                area.draw(&Rectangle::new([(left, top + 18), (right, top + 36)], colour.filled()))?;
                area.draw_text(&label, &font(15), (right + 6, top + 22))?;
            }
        }
        Ok(())
    })
}

/// For each policy, a panel of load over time. All have one scale.
pub(super) fn outage(path: &Path, model: &Outage, rows: &[Row<'_, outage::Results>]) -> Outcome {
    let seconds = |time: Time| time as f64 / SECOND as f64;
    let (end, down) = (seconds(model.end()), model.down());
    let loads = rows.iter().flat_map(|row| &row.results.load);
    let top = 1.08 * loads.fold(model.capacity, |top, &load| top.max(load));
    let panels = rows.iter().map(|Row { policy, results }| Panel {
        title: format!("{:.1}% succeed: {policy}", 100.0 * results.success_rate),
        corner: (end, top),
        unit: "×",
        load: (0..)
            .zip(&results.load)
            .map(|(window, &load)| (seconds(window * WINDOW), load))
            .collect(),
        capacity: vec![(0.0, model.capacity), (end, model.capacity)],
        shaded: vec![(seconds(down.start), top), (seconds(down.end), top)],
    });
    let title = "Requests sent, as a multiple of the steady load";
    over_time(
        path,
        title,
        ["load", "the server's capacity", "the server is down"],
        panels.collect(),
    )
}

/// For each server and policy, a panel of requests over time. Those of one server have one scale.
pub(super) fn limit(path: &Path, rows: &[Row<'_, limit::Results>]) -> Outcome {
    let panels = rows.iter().map(|Row { policy, results }| {
        let alike = || rows.iter().map(|row| &row.results).filter(|it| it.server == results.server);
        let end = alike().map(|it| it.time_ms / 1000.0).fold(0.0, f64::max);
        let top =
            1.08 * alike().flat_map(|it| &it.spans).map(|span| span.sent).fold(1e-9, f64::max);
        let series = |of: fn(&limit::Span) -> Option<f64>| {
            let times = (0..).map(|index| f64::from(index) * results.span_ms / 1000.0);
            times.zip(&results.spans).filter_map(|(time, span)| Some((time, of(span)?))).collect()
        };
        Panel {
            title: format!(
                "{}, {:.1}% succeed: {policy}",
                results.server,
                100.0 * results.success_rate
            ),
            corner: (end, top),
            unit: "/s",
            load: series(|span| Some(span.sent)),
            capacity: series(|span| span.limit),
            shaded: series(|span| Some(span.served)),
        }
    });
    over_time(path, "Requests a second", ["sent", "the server's rate", "served"], panels.collect())
}

/// Its points are a time in seconds, and a load.
struct Panel {
    title: String,
    /// The top right.
    corner: (f64, f64),
    unit: &'static str,
    load: Vec<(f64, f64)>,
    capacity: Vec<(f64, f64)>,
    /// The upper edge of what is shaded.
    shaded: Vec<(f64, f64)>,
}

/// `labels` are those of the load, the capacity and the shade.
fn over_time(path: &Path, title: &str, labels: [&str; 3], panels: Vec<Panel>) -> Outcome {
    const KEY: u32 = 28;
    const PANEL: u32 = 190;
    chart::save(path, title, KEY + PANEL * panels.len() as u32, |area| {
        let (key, area) = area.split_vertically(KEY);
        let marks = [(16, 1, FIRST.filled()), (100, 1, chart::SECOND.filled()), (280, 7, shade())];
        for ((left, half_height, style), label) in marks.into_iter().zip(labels) {
            key.draw(&Rectangle::new(
                [(left, 7 - half_height), (left + 24, 7 + half_height)],
                style,
            ))?;
            key.draw_text(label, &font(15), (left + 30, 2))?;
        }
        area.split_evenly((panels.len(), 1))
            .iter()
            .zip(panels)
            .try_for_each(|(area, panel)| panel.draw(area))
    })
}

impl Panel {
    fn draw(self, area: &Area<'_>) -> Drawn {
        area.draw_text(&chart::text(&self.title, 130), &font(15), (16, 4))?;
        let mut plot = ChartBuilder::on(area)
            .margin_top(24)
            .margin_right(24)
            .x_label_area_size(34)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..self.corner.0, 0.0..self.corner.1)?;
        plot.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font(14))
            .x_label_formatter(&|time| format!("{} s", *time as f32))
            .y_labels(5)
            .y_label_formatter(&|load| format!("{}{}", *load as f32, self.unit))
            .draw()?;
        let (first, last) = (self.shaded.first().copied(), self.shaded.last().copied());
        let feet = [last, first].into_iter().flatten().map(|(time, _)| (time, 0.0));
        plot.draw_series([Polygon::new(
            self.shaded.iter().copied().chain(feet).collect::<Vec<_>>(),
            shade(),
        )])?;
        plot.draw_series(LineSeries::new(self.capacity, chart::SECOND))?;
        plot.draw_series(LineSeries::new(self.load, FIRST.stroke_width(2)))?;
        Ok(())
    }
}

fn shade() -> ShapeStyle {
    INK.mix(0.12).filled()
}
